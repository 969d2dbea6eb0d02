"""Values that are scaled around their maximum, at sizes where one rounding changes a power."""

import math

import numpy as np
import pytest
from luminal._graphs import Program, Symbol, argument, bf16, f32, f64, iota, layers
from program_runner import assert_close, assert_same

# In registers, in one block's loop, and split across blocks.
LENGTHS = [100, 3000, 70_000]


def shares(weights):
    return weights / weights.sum(1, keep=True)


def less_top(x):
    return x - x.max(1, keep=True)


def large_rows(rng, length):
    """The first row's two largest values are neighbours whose products with 0.3 round alike."""
    x = rng.standard_normal((4, length)) * [[1], [10], [1e11], [1e30]] + [[0], [1e6], [0], [0]]
    near = np.float32(1.5e10) + np.arange(64, dtype=np.float32) * 1024
    first = np.flatnonzero(np.diff(near * np.float32(0.3)) == 0)[0]
    x[0, [5, -9]] = near[first : first + 2]
    return x.astype(np.float32)


SPELLINGS = {
    "before": lambda x, _: layers.softmax(x * 0.3),
    "negative": lambda x, _: layers.softmax(-x * -0.3 + 7),
    "masked": lambda x, _: layers.softmax((iota(x.shape, 1) < 3).select(-math.inf, x * 0.3)),
    "through_a_view": lambda x, _: layers.softmax((x * 0.3).transpose(), 0).transpose(),
    "through_the_logarithm": lambda x, _: layers.exp(
        less_top(x * 0.3) - layers.log(layers.exp(less_top(x * 0.3)).sum(1, keep=True))
    ),
    "after": lambda x, _: shares((x * 0.3 - x.max(1, keep=True) * 0.3).exp2()),
    "after_in_rows": lambda x, _: shares((x * 0.3 + (x.max(1) * -0.3).expand(x.shape, [0])).exp2()),
    "after_with_a_bias": lambda x, _: shares((x * 0.3 - x.max(1, keep=True) * 0.3 + 2).exp2()),
    "after_at_run_time": lambda x, rate: shares((x * rate - x.max(1, keep=True) * rate).exp2()),
}


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_shares_add_up_to_one(emulator, rng, spelling, length):
    x, rate = argument((4, length)), argument((4,))
    program = Program([x, rate], [SPELLINGS[spelling](x, rate.expand(x.shape, [0]))])
    got = emulator(program.mlir(), large_rows(rng, length), np.full(4, 0.3, np.float32))
    assert_close(got.sum(1, dtype=np.float64), np.ones(4), 1e-5)


@pytest.mark.parametrize("dtype", [bf16, f32, f64], ids=str)
def test_a_scaled_maximum_meets_its_scaled_element(emulator, rng, dtype):
    """The scaled maximum of everything is stored, and its element's product is not."""
    x = argument((64, 4096), dtype)
    top = (x.max() * 0.3).broadcast_to(x.shape)
    results = [(x * 0.3 - top).max(), (x * 0.3 < top).select(0, iota(x.shape, 1)).max(1)]
    data = dtype.round(rng.uniform(0, 1e20, x.shape))
    data[9, 77] = dtype.round(1.7e20)
    data = data.astype(np.float64 if dtype == f64 else np.float32)
    difference, places = emulator(Program([x], results).mlir(), data, results=2)
    assert difference == 0
    assert_same(places, np.where(np.arange(64) == 9, 77, 0))


@pytest.mark.parametrize("length", [3000, 70_000, Symbol("n")], ids=str)
def test_a_small_maximum_that_is_fused_leaves_no_trace_of_its_rounding(emulator, rng, length):
    """Each row has one term of exactly 1. Its scaled maximum rounds by up to 3e-5."""
    x = argument((32, length))
    small = (iota(x.shape, 1) < 2000).select(-math.inf, x.sin())
    program = Program([x], [(less_top(small) * 1000).exp2().sum(1)])
    data = np.zeros((32, length if isinstance(length, int) else 2500), np.float32)
    data[:, 2222] = rng.uniform(0.6, 1.5, 32)
    assert_close(emulator(program.mlir(), data), np.ones(32), 5e-7)


def test_a_difference_that_is_seen_does_not_overflow(emulator):
    x = argument((1, 2))
    shifted = less_top(x * 0.25)
    program = Program([x], [shifted - shifted.exp2().sum(1, keep=True).log2()])
    got = emulator(program.mlir(), np.array([[-(2.0**127), 2.0**127]], np.float32))
    assert_same(got, np.array([[-(2.0**126), 0]], np.float32))


def test_a_maximum_that_is_a_result_keeps_its_scale_and_offset(emulator, rng):
    x = argument((Symbol("rows"), Symbol("n")))
    scores = (x * -0.3 + 5).pad([0, 0], [0, 3], -math.inf) * 2
    program = Program([x], [scores.max(1), layers.exp(less_top(scores)).sum(1)])
    data = rng.standard_normal((7, 3000)).astype(np.float32)
    results = emulator(program.mlir(), data, results=2)
    for got, want in zip(results, program.evaluate([data]), strict=True):
        assert_close(got, want, 1e-5)
