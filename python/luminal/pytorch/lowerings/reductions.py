"""Reductions, scans and sorts."""

from collections.abc import Callable
from typing import Any

from luminal import _graph
from luminal._graph import Tensor

from .table import Call, lowers, with_axis


def _axes(x: Tensor, axes: Any) -> Any:
    """To PyTorch, no axes means all of them."""
    return None if axes == [] or not x.ndim else axes


def _reduction(method: str, converts: bool = True) -> Callable[..., Tensor]:
    def lowering(call: Call, x: Tensor, axes: Any = None, *_: Any) -> Tensor:
        x = x.astype(call.dtype) if converts else x
        # Where an overload has no axes, this argument is a dtype.
        chosen = _axes(x, axes if isinstance(axes, int | list) else None)
        result: Tensor = getattr(x, method)(chosen).reshape(call.shape)
        return result

    return lowering


lowers("sum.dim_IntList prims::sum")(_reduction("sum"))
lowers("mean mean.dim")(_reduction("mean"))
lowers("prod prod.dim_int prims::prod")(_reduction("prod"))
lowers("amax max")(_reduction("max"))
lowers("amin min")(_reduction("min"))
lowers("any any.dim")(_reduction("any"))
lowers("argmax")(_reduction("argmax", converts=False))
lowers("argmin")(_reduction("argmin", converts=False))
lowers("any.dims")(lambda call, x, axes, _: x.any(axes if x.ndim else None).reshape(call.shape))


def _extreme(method: str) -> Callable[..., Any]:
    def lowering(call: Call, x: Tensor, axis: int, _: bool) -> list[Tensor]:
        methods = (method, f"arg{method}")
        return [getattr(with_axis(x), name)(axis).reshape(call.shape) for name in methods]

    return lowering


lowers("max.dim")(_extreme("max"))
lowers("min.dim")(_extreme("min"))


@lowers("var.correction")
def _var(call: Call, x: Tensor, axes: Any, correction: float | None, *_: Any) -> Tensor:
    return x.var(_axes(x, axes), ddof=1 if correction is None else correction).reshape(call.shape)


@lowers("var_mean.correction")
def _var_mean(call: Call, x: Tensor, axes: Any, correction: float | None, _: bool) -> Any:
    return _var(call, x, axes, correction), x.mean(_axes(x, axes)).reshape(call.shape)


@lowers("prims::var")
def _prims_var(call: Call, x: Tensor, axes: Any, correction: float | None, *_: Any) -> Tensor:
    return x.var(axes, ddof=1 if correction is None else correction)


@lowers("cumsum")
def _cumsum(call: Call, x: Tensor, axis: int, _: Any) -> Tensor:
    return with_axis(x).astype(call.dtype).cumsum(axis).reshape(call.shape)


@lowers("cumprod")
def _cumprod(call: Call, x: Tensor, axis: int, _: Any) -> Tensor:
    return with_axis(x).astype(call.dtype).cumprod(axis).reshape(call.shape)


@lowers("logsumexp")
def _logsumexp(call: Call, x: Tensor, axes: Any, _: bool) -> Tensor:
    x = with_axis(x).astype(call.dtype)
    return _graph.logsumexp(x, axes or list(range(x.ndim))).reshape(call.shape)


@lowers("logcumsumexp")
def _logcumsumexp(call: Call, x: Tensor, axis: int) -> Tensor:
    return _graph.logcumsumexp(with_axis(x), axis).reshape(call.shape)


@lowers("sort")
def _sort(call: Call, x: Tensor, axis: int, descending: bool) -> list[Tensor]:
    return [part.reshape(call.shape) for part in _graph.sort(with_axis(x), axis, descending)]


lowers("sort.stable")(lambda call, x, _, *rest: _sort(call, x, *rest))


@lowers("topk")
def _topk(call: Call, x: Tensor, count: Any, axis: int, largest: bool, _: bool) -> list[Tensor]:
    if not x.ndim:
        return _sort(call, x, axis, largest)
    return list(_graph.topk(x, count, axis, largest))


@lowers("_softmax")
def _softmax(call: Call, x: Tensor, axis: int, _: Any) -> Tensor:
    return _graph.softmax(with_axis(x).astype(call.dtype), axis).reshape(call.shape)


@lowers("_log_softmax")
def _log_softmax(call: Call, x: Tensor, axis: int, _: bool) -> Tensor:
    return _graph.log_softmax(with_axis(x).astype(call.dtype), axis).reshape(call.shape)


@lowers("_safe_softmax")
def _safe_softmax(call: Call, x: Tensor, axis: int, _: Any) -> Tensor:
    return _graph.masked_softmax(with_axis(x).astype(call.dtype), axis).reshape(call.shape)


def _running(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda call, x, axis: [part.reshape(call.shape) for part in function(with_axis(x), axis)]


lowers("cummax")(_running(_graph.cummax))
lowers("cummin")(_running(_graph.cummin))
lowers("_cdist_forward")(lambda _, a, b, power, _mode: _graph.distances(a, b, power))
