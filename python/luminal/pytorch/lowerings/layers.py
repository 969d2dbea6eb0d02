"""Products, normalisations, convolutions and pools."""

import functools
import math
from typing import Any

from luminal import _graph
from luminal._graph import Tensor
from luminal.errors import Error

from .table import Call, lowers

lowers("mm bmm mv dot")(lambda _, a, b: a @ b)
lowers("mm.dtype bmm.dtype _int_mm")(
    lambda call, a, b, *_: a.astype(call.dtype) @ b.astype(call.dtype)
)


@lowers("addmm baddbmm")
def _addmm(call: Call, bias: Tensor, a: Tensor, b: Tensor, beta: Any, alpha: Any) -> Tensor:
    if "f" not in call.dtype:
        beta, alpha = int(beta), int(alpha)
    # With a factor of 0, not even a NaN counts.
    return _graph.matmul_add(a, b, 0 if beta == 0 else bias * beta, alpha)


@lowers("addbmm")
def _addbmm(call: Call, bias: Tensor, a: Tensor, b: Tensor, *factors: Any) -> Tensor:
    (count, rows, depth), columns = a.shape, b.shape[2]
    joined = a.swapaxes(0, 1).reshape(rows, count * depth), b.reshape(count * depth, columns)
    return _addmm(call, bias, *joined, *factors)


@lowers("native_layer_norm")
def _layer_norm(_: Call, x: Tensor, shape: list[Any], weight: Any, bias: Any, eps: float) -> Any:
    return _graph.layer_norm_parts(x, len(shape), weight, bias, eps)


@lowers("scaled_dot_product_attention")
def _attention(
    _: Call,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Any,
    dropout: float,
    causal: bool,
    scale: Any,
    _gqa: bool,
) -> Tensor:
    if dropout:
        raise Error("attention with dropout cannot be exported; call the model's eval() first")
    return _graph.attention(q, k, v, mask, causal, scale)


@lowers("convolution")
def _convolution(call: Call, x: Tensor, filters: Tensor, bias: Any, *settings: Any) -> Tensor:
    stride, padding, dilation, is_transposed, _, groups = settings
    sliding = _graph.Sliding(stride, padding, dilation)
    if is_transposed:
        return _graph.convolve_transposed(x, filters, bias, sliding, groups, call.shape[2:])
    return _graph.convolve(x, filters, bias, sliding, groups)


@lowers("convolution_backward")
def _convolution_backward(_: Call, dy: Tensor, x: Tensor, filters: Tensor, *settings: Any) -> Any:
    _, stride, padding, dilation, is_transposed, _, groups, _ = settings
    sliding, taps = _graph.Sliding(stride, padding, dilation), filters.shape[2:]
    by_bias = dy.sum([0, *range(2, dy.ndim)])
    if not is_transposed:
        by_image = _graph.convolve_transposed(dy, filters, None, sliding, groups, x.shape[2:])
        return by_image, _graph.filter_gradient(x, dy, taps, sliding, groups), by_bias
    by_image = _graph.convolve(dy, filters, None, sliding, groups)
    for axis in range(2, x.ndim):
        by_image = _graph.narrow(by_image, axis, 0, x.shape[axis], 1)
    return by_image, _graph.filter_gradient(dy, x, taps, sliding, groups), by_bias


def _pooling(
    count: int, taps: Any, stride: Any, padding: Any, dilation: Any, rounds_up: bool
) -> Any:
    taps, stride, padding, dilation = (
        [given] if isinstance(given, int) else given for given in (taps, stride, padding, dilation)
    )
    sliding = _graph.Sliding(stride or taps, padding, dilation)
    return _graph.Pooling(taps * count if len(taps) == 1 else taps, sliding, rounds_up)


def _max_pool(count: int, _: Call, x: Tensor, *settings: Any) -> Any:
    return _graph.max_pool(x, _pooling(count, *settings))


def _max_pool_backward(count: int, call: Call, dy: Tensor, x: Tensor, *settings: Any) -> Tensor:
    def flat(t: Tensor) -> Tensor:
        return t.reshape(*t.shape[:-count], math.prod(t.shape[-count:]))

    zeros = flat(_graph.full(x.shape, 0, dy.dtype))
    winners, rules = flat(settings[-1]), call.indexing(is_trusted=True)
    return _graph.put_along_axis(zeros, winners, flat(dy), -1, True, rules).reshape(x.shape)


def _averaging(
    count: int, taps: Any, stride: Any, padding: Any, rounds_up: bool, *rest: Any
) -> Any:
    return _pooling(count, taps, stride, padding, 1, rounds_up), *rest


def _average_pool(count: int, _: Call, x: Tensor, *settings: Any) -> Tensor:
    return _graph.average_pool(x, *_averaging(count, *settings))


def _average_pool_backward(count: int, _: Call, dy: Tensor, x: Tensor, *settings: Any) -> Tensor:
    return _graph.average_pool_gradient(dy, x.shape, *_averaging(count, *settings))


def _adaptive_pool(count: int, call: Call, x: Tensor, _: Any) -> Tensor:
    return _graph.adaptive_average_pool(x, call.shape[-count:])


def _adaptive_pool_backward(count: int, _: Call, dy: Tensor, x: Tensor) -> Tensor:
    return _graph.adaptive_average_pool_gradient(dy, x.shape[-count:])


_POOLS: dict[str, Any] = {
    "max_pool{}d_with_indices": _max_pool,
    "max_pool{}d_with_indices_backward": _max_pool_backward,
    "avg_pool{}d": _average_pool,
    "avg_pool{}d_backward": _average_pool_backward,
    "_adaptive_avg_pool{}d": _adaptive_pool,
    "_adaptive_avg_pool{}d_backward": _adaptive_pool_backward,
}
for _count in (2, 3):
    for _name, _lowering in _POOLS.items():
        lowers(_name.format(_count))(functools.partial(_lowering, _count))
