"""Attention and its relatives, as front ends and people spell them."""

import math

from luminal._graphs import DType, Tensor, bf16, constant, f16, f32, iota, layers

from .builder import Builder

LOWEST = -3.4028234663852886e38


def rounded_softmax(x: Tensor) -> Tensor:
    """As JAX has it in 16 bits: the powers, their sum and the quotients each round."""
    powers = layers.exp(x.cast(f32) - x.max(-1, keep=True).cast(f32)).cast(x.dtype).cast(f32)
    total = powers.sum(-1, keep=True).cast(x.dtype).cast(f32)
    return powers.divide_exactly(total).cast(x.dtype)


def guarded_softmax(x: Tensor) -> Tensor:
    """As PyTorch has it: a row that is all -inf gives zeros."""
    is_number = (x < math.inf) + (x > 0)
    counts = (x > -math.inf) + is_number.select(0, is_number + 1)
    return counts.max(-1, keep=True).select(layers.softmax(x), 0)


def finite_or(top: Tensor, number: float) -> Tensor:
    """As JAX's and SciPy's logsumexp guard their maximum."""
    return ((top < 0).select(-top, top) < math.inf).select(top, number)


def unless_empty(top: Tensor, number: float) -> Tensor:
    """As hand-written attention guards it."""
    return ((top > -math.inf) + ((top < 0).select(0, (top < 0) + 1))).select(top, number)


def softly_masked(scores: Tensor, hidden: Tensor, fill: float, is_added: bool) -> Tensor:
    """`hidden` has the last two axes."""
    if not is_added:
        return hidden.broadcast_to(scores.shape).select(fill, scores)
    return scores + hidden.select(constant(fill, scores.dtype), 0)


def factors(build: Builder, dtype: DType, square: bool = False) -> list[Tensor]:
    batch, depth = build.shape(build.pick([0, 0, 1]), 2), build.pick([8, 16, 32, 32, 64])
    rows = build.size((64, 130, 200, 256) if square else (5, 16, 64, 72, 128))
    length = rows if square else build.size((40, 64, 128, 130, 256, 300))
    return [build.fresh((*batch, size, depth), dtype) for size in (rows, length, length)]


def scores_of(build: Builder, q: Tensor, k: Tensor) -> Tensor:
    match build.between(0, 2):
        case 0:
            scores = (layers.widen(q) * 0.35) @ (layers.widen(k) * 0.35).transpose()
        case 1:
            scores = ((q @ k.transpose()).cast(f32) * 0.18).cast(q.dtype)
        case _:
            scores = layers.widen(q @ k.transpose()) * 0.125
    if build.chance(0.2):
        scores = scores + build.fresh(scores.shape[-2:], scores.dtype)
    for _ in range(build.pick([0, 1, 1, 1, 2])):
        square = scores.shape[-2:]
        distance = iota(square, 0) - iota(square, 1)
        hidden = build.pick(
            [distance < 0, distance < 0, distance < 1, distance > 50, distance < -9]
        )
        fill = build.pick([-math.inf, -math.inf, -65504 if scores.dtype == f16 else -1e9, -1e4])
        fill = LOWEST if scores.dtype == f32 and build.chance(0.3) else fill
        scores = softly_masked(scores, hidden, fill, build.chance(0.6))
    return scores


def attention(build: Builder) -> Tensor:
    dtype = build.pick([bf16, bf16, f16, f16, f32])
    q, k, v = factors(build, dtype)

    def weights_of(scores: Tensor) -> Tensor:
        if scores.dtype != f32 and build.chance(0.5):
            return rounded_softmax(scores)
        return build.pick([layers.softmax, guarded_softmax])(layers.widen(scores))

    weights = weights_of(scores_of(build, q, k))
    if build.chance(0.25):
        other = weights_of(scores_of(build, build.fresh(q.shape, dtype), k)).cast(dtype)
        weights = weights.cast(dtype) - other * build.pick([0.5, 0.3])
    if build.chance(0.4):
        return weights.cast(f32) @ v.cast(f32)
    return weights.cast(dtype) @ v


def decayed(scores: Tensor, exponents: Tensor, masks_first: bool = True) -> Tensor:
    """Under a causal mask, which hides the powers that grow."""
    hidden = iota(scores.shape, -2) < iota(scores.shape, -1)
    if masks_first:
        return scores * layers.exp(hidden.select(-math.inf, exponents))
    return hidden.select(0, scores * layers.exp(exponents))


def differences(times: Tensor) -> Tensor:
    shape, lead = (*times.shape, times.shape[-1]), range(times.rank - 1)
    return times.expand(shape, [*lead, times.rank - 1]) - times.expand(shape, [*lead, times.rank])


def recurrence(build: Builder) -> Tensor:
    q, k, v = factors(build, build.pick([f32, f32, bf16]), square=True)
    scores = layers.widen(q) @ layers.widen(k).transpose()
    if build.chance(0.4):
        exponents = layers.distance(scores).cast(f32) * build.pick([-0.01, -0.3, -5, 0.02])
    else:
        steps = build.arrays.random([build.value(size) for size in q.shape[:-1]])
        times = -steps.cumsum(-1) * build.pick([0.01, 0.3, 20])
        exponents = differences(build.given(q.shape[:-1], f32, times))
    return decayed(scores, exponents, build.chance(0.7)) @ layers.widen(v)
