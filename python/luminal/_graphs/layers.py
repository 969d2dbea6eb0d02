"""Familiar functions in terms of the primitives. Narrow floats are computed in f32."""

import math
from collections.abc import Callable, Sequence

from .dtypes import f32, f64
from .sizes import Size
from .tensor import Tensor, concat, iota, size_tensor

Scores = Callable[[Tensor], Tensor]


def widen(x: Tensor) -> Tensor:
    return x if x.dtype == f64 else x.cast(f32)


def exp(x: Tensor) -> Tensor:
    return (x * math.log2(math.e)).exp2()


def log(x: Tensor) -> Tensor:
    return x.log2() * math.log(2)


def relu(x: Tensor) -> Tensor:
    return (x < 0).select(0, x)


def sigmoid(x: Tensor) -> Tensor:
    return (1 + exp(-x)).recip()


def tanh(x: Tensor) -> Tensor:
    """Its error is absolute, so it is poor near zero."""
    return 2 * sigmoid(2 * x) - 1


def silu(x: Tensor) -> Tensor:
    wide = widen(x)
    return (wide * sigmoid(wide)).cast(x.dtype)


def gelu(x: Tensor) -> Tensor:
    """The approximation by tanh."""
    wide = widen(x)
    cubic = wide * (1 + 0.044715 * (wide * wide))
    return (wide * sigmoid(cubic * math.sqrt(8 / math.pi))).cast(x.dtype)


def mean(x: Tensor, axis: int = -1, keep: bool = False) -> Tensor:
    count = x.shape[axis]
    total = x.sum(axis, keep=keep)
    if isinstance(count, int) and count > 0:
        return total / count
    return total / size_tensor(count).cast(x.dtype)


def softmax(x: Tensor, axis: int = -1) -> Tensor:
    wide = widen(x)
    weights = exp(wide - wide.max(axis, keep=True))
    return (weights / weights.sum(axis, keep=True)).cast(x.dtype)


def rms_norm(x: Tensor, gain: Tensor, epsilon: float = 1e-5) -> Tensor:
    wide = widen(x)
    factor = (mean(wide * wide) + epsilon).sqrt().recip()
    return (wide * factor.expand(x.shape, range(x.rank - 1)) * widen(gain)).cast(x.dtype)


def layer_norm(x: Tensor, gain: Tensor, bias: Tensor, epsilon: float = 1e-5) -> Tensor:
    wide = widen(x)
    centred = wide - mean(wide, keep=True)
    return (rms_norm(centred, gain, epsilon) + widen(bias)).cast(x.dtype)


def linear(x: Tensor, weight: Tensor) -> Tensor:
    """`weight` is (outputs, inputs), as PyTorch keeps it."""
    return x @ weight.transpose()


def swiglu(x: Tensor, gate: Tensor, up: Tensor) -> Tensor:
    return (silu(widen(linear(x, gate))) * widen(linear(x, up))).cast(x.dtype)


def conv2d(x: Tensor, filters: Tensor, stride: int = 1, padding: int = 0) -> Tensor:
    """`x` is (batch, height, width, in), and `filters` is (out, height, width, in)."""
    outputs, height, width, _ = filters.shape
    assert isinstance(height, int) and isinstance(width, int)
    border = [0, padding, padding, 0]
    patches = x.pad(border, border).window(1, height, stride).window(2, width, stride)
    patches = patches.permute(0, 1, 2, 4, 5, 3)
    shape = (*patches.shape[:3], outputs, *filters.shape[1:])
    return (patches.expand(shape, [0, 1, 2, 4, 5, 6]) * filters).sum(4, 5, 6)


def distance(scores: Tensor) -> Tensor:
    """How many positions each key lies before its query."""
    return iota(scores.shape, -2) - iota(scores.shape, -1)


def causal(scores: Tensor) -> Tensor:
    return (iota(scores.shape, -2) < iota(scores.shape, -1)).select(-math.inf, scores)


def sliding_window(scores: Tensor, width: int) -> Tensor:
    return (distance(scores) < width).select(causal(scores), -math.inf)


def soft_cap(scores: Tensor, limit: float) -> Tensor:
    return tanh(scores / limit) * limit


def share_heads(x: Tensor, heads: Size) -> Tensor:
    """Repeats each of the (groups, length, depth) tensor's groups, to make that many heads."""
    groups, length, depth = x.shape
    if groups == heads:
        return x
    assert isinstance(groups, int)
    repeated = x.expand((groups, heads // groups, length, depth), [0, 2, 3])
    return repeated.reshape(heads, length, depth)


def attention(q: Tensor, k: Tensor, v: Tensor, modify: Scores | None = None) -> Tensor:
    """Each is (heads, length, depth); `k` and `v` may have fewer heads."""
    heads, _, depth = q.shape
    assert isinstance(depth, int)
    scores = widen(q) @ widen(share_heads(k, heads)).transpose() / math.sqrt(depth)
    return softmax(modify(scores) if modify else scores).cast(v.dtype) @ share_heads(v, heads)


def rotary(x: Tensor, base: float = 10000) -> Tensor:
    """Rotates the two halves of the last axis by angles that grow along the axis before it."""
    length, half = x.shape[-2], x.shape[-1] // 2
    assert isinstance(half, int)
    frequency = (iota((length, half), 1, f32) * (-math.log2(base) / half)).exp2()
    angle = iota((length, half), 0, f32) * frequency
    sin, cos = angle.sin(), (angle + math.pi / 2).sin()
    first, second = (widen(x.narrow(-1, start, half)) for start in (0, half))
    return concat([first * cos - second * sin, second * cos + first * sin], -1).cast(x.dtype)


def llama_layer(x: Tensor, weights: Sequence[Tensor], depth: int) -> Tensor:
    """One layer over a (length, width) prompt, with heads of that depth."""
    first_gain, query, key, value, mix, second_gain, gate, up, down = weights
    length, normed = x.shape[0], rms_norm(x, first_gain)
    q, k, v = (
        linear(normed, weight).reshape(length, weight.shape[0] // depth, depth).permute(1, 0, 2)
        for weight in (query, key, value)
    )
    heads = attention(rotary(q), rotary(k), v, causal)
    x = x + linear(heads.permute(1, 0, 2).reshape(length, query.shape[0]), mix)
    return x + linear(swiglu(rms_norm(x, second_gain), gate, up), down)
