"""Ops of each element by itself."""

import operator
from collections.abc import Callable
from typing import Any

import torch._inductor.inductor_prims  # noqa: F401  It defines prims::fma.

from luminal import _graph
from luminal._graph import Tensor

from .table import Call, is_float, lowers, promoted, typed, wide

_OF_FLOATS = """
    exp exp2 expm1 log log2 log10 log1p sqrt rsqrt sin cos tan asin acos atan sinh cosh tanh asinh
    acosh atanh erf erfc sigmoid silu
"""
_OF_ANY_TYPE = "sign signbit isnan isinf trunc floor ceil round relu"
_COMPARISONS = "eq ne lt le gt ge"


def _unary(function: Callable[[Tensor], Tensor], converts: bool = False) -> Callable[..., Tensor]:
    return lambda call, x: function(x.astype(call.dtype) if converts else x)


def _operands(call: Call, *operands: Any) -> list[Any]:
    """In the result's type. But PyTorch does not round a tensor of rank 0 to 16 bits first."""
    is_scalar = any(
        isinstance(x, Tensor) and not x.ndim and x.dtype != call.dtype for x in operands
    )
    if not any(isinstance(x, Tensor) for x in operands):
        return [Tensor(x).astype(call.dtype) for x in operands]
    return typed(wide(call.dtype) if is_scalar else call.dtype, *operands)


def _binary(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda call, a, b: function(*_operands(call, a, b))


def _comparison(compare: Callable[..., Any]) -> Callable[..., Any]:
    return lambda _, a, b: compare(*promoted(a, b))


def _logical(combine: Callable[..., Any]) -> Callable[..., Any]:
    return lambda _, a, b: combine(a.astype("i1"), b.astype("i1"))


for _name in _OF_FLOATS.split():
    lowers(_name)(_unary(getattr(_graph, _name), converts=True))
for _name in _OF_ANY_TYPE.split():
    lowers(_name)(_unary(getattr(_graph, _name)))
for _name in _COMPARISONS.split():
    lowers(f"{_name}.Tensor {_name}.Scalar")(_comparison(getattr(operator, _name)))
for _name, _combine in {"and": operator.and_, "or": operator.or_, "xor": operator.xor}.items():
    _op = f"bitwise_{_name}"
    lowers(f"{_op}.Tensor {_op}.Scalar {_op}.Scalar_Tensor")(_binary(_combine))
    lowers(f"logical_{_name}")(_logical(_combine))
for _side, _shift in {"left": operator.lshift, "right": operator.rshift}.items():
    _op, _short = f"bitwise_{_side}_shift", f"__{_side[0]}shift__"
    lowers(f"{_op}.Tensor {_op}.Tensor_Scalar {_op}.Scalar_Tensor")(_binary(_shift))
    lowers(f"{_short}.Tensor {_short}.Scalar")(_binary(_shift))

lowers("neg")(_unary(operator.neg))
lowers("abs")(_unary(abs))
lowers("bitwise_not")(_unary(operator.invert))
lowers("logical_not")(_unary(operator.invert, converts=True))
lowers("reciprocal")(_unary(lambda x: 1 / x, converts=True))
lowers("mul.Tensor mul.Scalar")(_binary(operator.mul))
lowers("div.Tensor div.Scalar")(_binary(operator.truediv))
lowers("floor_divide floor_divide.Scalar")(_binary(operator.floordiv))
lowers("remainder.Tensor remainder.Scalar remainder.Scalar_Tensor")(_binary(operator.mod))
lowers("fmod.Tensor fmod.Scalar")(_binary(_graph.fmod))
lowers("pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar")(_binary(operator.pow))
lowers("maximum")(_binary(_graph.maximum))
lowers("minimum")(_binary(_graph.minimum))
lowers("atan2")(_binary(_graph.atan2))
lowers("hypot")(lambda call, *sides: _graph.hypot(*typed(wide(call.dtype), *sides)))
# These give their second operand in a tie, and PyTorch gives its first.
lowers("fmax")(_binary(lambda a, b: _graph.maximum_number(b, a)))
lowers("fmin")(_binary(lambda a, b: _graph.minimum_number(b, a)))
lowers("round.decimals")(lambda _, x, decimals: _graph.round_to_decimals(x, decimals))
lowers("copysign.Tensor copysign.Scalar")(_binary(_graph.copysign))


def _scaled_sum(combine: Callable[..., Any]) -> Callable[..., Any]:
    def lowering(call: Call, a: Any, b: Any, alpha: Any) -> Any:
        if call.dtype == "i1":
            return Tensor(a).astype("i1") | (Tensor(b).astype("i1") & bool(alpha))
        if isinstance(alpha, int | float) and alpha == 1:
            return combine(*_operands(call, a, b))
        a, b, alpha = (Tensor(x).astype(wide(call.dtype)) for x in (a, b, alpha))
        return combine(a, b * alpha)

    return lowering


lowers("add.Tensor add.Scalar")(_scaled_sum(operator.add))
lowers("sub.Tensor sub.Scalar")(_scaled_sum(operator.sub))


@lowers("div.Tensor_mode div.Scalar_mode")
def _divide(call: Call, a: Any, b: Any, mode: str | None) -> Any:
    ways = {None: operator.truediv, "floor": operator.floordiv, "trunc": _graph.trunc_divide}
    return ways[mode](*_operands(call, a, b))


@lowers("prims::fma")
def _multiply_add(call: Call, *operands: Any) -> Tensor:
    a, b, c = (Tensor(x).astype(wide(call.dtype)) for x in operands)
    return a * b + c


@lowers("gelu")
def _gelu(_: Call, x: Tensor, approximate: str) -> Tensor:
    return _graph.gelu(x, approximate == "tanh")


@lowers("gelu_backward")
def _gelu_backward(call: Call, dy: Tensor, x: Tensor, approximate: str) -> Tensor:
    return _graph.gelu_gradient(dy, x.astype(call.dtype), approximate == "tanh")


@lowers("silu_backward")
def _silu_backward(call: Call, dy: Tensor, x: Tensor) -> Tensor:
    return _graph.silu_gradient(dy, x.astype(call.dtype))


@lowers("clamp clamp.Tensor")
def _clamp(call: Call, x: Tensor, low: Any, high: Any) -> Tensor:
    x, low, high = typed(call.dtype, x, low, high)
    if low is not None:
        x = _graph.maximum(x, low)
    return x if high is None else _graph.minimum(x, high)


@lowers("where.self")
def _where(call: Call, mask: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return _graph.where(mask, *typed(call.dtype, a, b))


@lowers("native_dropout_backward")
def _scaled_where_kept(call: Call, x: Tensor, mask: Tensor, scale: Any) -> Tensor:
    """A dropped NaN stays one, as in eager."""
    dtype = wide(call.dtype)
    return x.astype(dtype) * _graph.where(mask, Tensor(scale).astype(dtype), 0)


@lowers("native_dropout")
def _dropout(call: Call, x: Tensor, p: float, train: bool | None, mask: Tensor) -> Any:
    if train is False or not is_float(call.dtype):
        return x, mask
    return _scaled_where_kept(call, x, mask, 0.0 if p == 1 else 1 / (1 - p)), mask
