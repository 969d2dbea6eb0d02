"""The CPU reference's faster forms of a reduction: contractions and scans."""

import math

import numpy as np
import pytest
from luminal._graphs import Program, Symbol, argument, bf16, f32, f64, i32, i64, iota, layers
from program_runner import assert_close, assert_same

N = Symbol("n")


def whole(*shape, dtype=f32):
    """Small whole numbers, whose sums are exact in any order."""
    return argument(shape, i32, between=(-4, 5)).cast(dtype)


def check(cpu, *results, **sizes):
    arguments, pending = {}, list(results)
    while pending:
        tensor = pending.pop()
        pending += tensor.operands
        if tensor.op == "argument":
            arguments[tensor] = None
    program = Program(list(arguments), results)
    inputs = program.random_inputs(**sizes)
    got = cpu(program.mlir(), *inputs, results=len(results))
    wanted = program.evaluate(inputs)
    for array, want in zip(got if len(results) > 1 else [got], wanted, strict=True):
        assert array.shape == want.shape and not np.isnan(want).any()
        np.testing.assert_array_equal(array, want)


@pytest.mark.parametrize(
    ("m", "k", "n"), [(1, 300, 270), (270, 300, 1), (9, 513, 33), (37, 1, 290), (40, 5, 3)]
)
def test_a_product_in_every_layout(cpu, m, k, n):
    lefts = whole(m, k), whole(k, m).transpose()
    rights = whole(k, n), whole(n, k).transpose()
    check(cpu, *(left @ right for left in lefts for right in rights))


@pytest.mark.parametrize("n", [0, 1, 19])
def test_products_of_run_time_sizes(cpu, n):
    x = whole(N, 20)
    unit = x.reshape(1, N, 20) @ whole(20, 18)
    check(cpu, x @ x.transpose(), x.transpose() @ x, unit, (x @ whole(20, 3)).sum(0), n=n)


@pytest.mark.parametrize("dtype", [f64, bf16])
def test_products_of_other_floats(cpu, dtype):
    left = whole(5, 7, dtype=dtype)
    check(cpu, left @ whole(7, 18, dtype=dtype), left.cast(f64) @ whole(7, 18).cast(f64))


def test_a_chain_of_batched_products_with_shared_heads(cpu):
    keys = layers.share_heads(whole(2, N, 5), 6)
    check(cpu, whole(6, 3, 5) @ keys.transpose() @ keys, n=17)


@pytest.mark.parametrize(
    ("size", "kernel", "stride", "padding"),
    [(9, 3, 1, 1), (9, 3, 2, 0), (6, 1, 2, 0), (4, 3, 2, 0)],
)
def test_a_convolution(cpu, size, kernel, stride, padding):
    filters = whole(17, kernel, kernel, 3)
    check(cpu, layers.conv2d(whole(N, size, size, 3), filters, stride, padding), n=2)


def test_a_sum_over_fewer_windows_than_their_axis_has_elements(cpu):
    windows = whole(3, 5).window(1, 4, 2).reshape(3, 4)
    check(cpu, windows @ whole(4, 2), whole(2, 3) @ windows)


def test_factors_behind_views_that_are_not_linear(cpu):
    repeated = whole(7).expand((4, 30, 7), [2]).reshape(120, 7)
    dilated = whole(3, 200).window(1, 81, 1).slice([0, 0, 0], (3, 120, 3), [1, 1, 40])
    check(cpu, repeated @ whole(7, 5), repeated.transpose() @ dilated, dilated @ whole(3, 2))


def test_a_product_accumulates_in_f64_and_keeps_nan(cpu):
    x, w = argument((3, 1002)), argument((1002, 2))
    rows = np.float32([[2**30, *[1] * 1000, -(2**30)], [np.inf, *[0] * 1001], [np.nan] * 1002])
    columns = np.float32([[1, 0]] * 1002)
    got = cpu(Program([x, w], [x @ w]).mlir(), rows, columns)
    assert_same(got, np.float32([[1000, 0], [np.inf, np.nan], [np.nan, np.nan]]))


def test_a_product_of_three_broadcasts_is_not_stored(cpu):
    shape = (4, 5, 6, 7)
    a, b, c = (whole(shape[i], shape[i + 1]).expand(shape, [i, i + 1]) for i in range(3))
    check(cpu, (a * b * c).sum(1, 2))


MASKS = {
    "before": lambda i, j: j < i,
    "up to": lambda i, j: j < i + 1,
    "after": lambda i, j: i < j,
    "not after": lambda i, j: (i < j) < True,
    "beyond both ends": lambda i, j: i * 3 - 9 < j,
    "depends on the term": lambda i, j: j < i - j,
}


def masked(x, mask, fill, swap=False):
    """Pairs each position i of the last axis with each term j."""
    pairs = x.expand((*x.shape, x.shape[-1]), [*range(x.rank - 1), x.rank])
    holds = mask(iota(pairs.shape, -2, i64), iota(pairs.shape, -1, i64))
    return holds.select(fill, pairs) if swap else holds.select(pairs, fill)


@pytest.mark.parametrize("n", [0, 11])
@pytest.mark.parametrize("mask", MASKS.values(), ids=MASKS)
def test_a_scan(cpu, mask, n):
    x = whole(3, N)
    sums = [masked(x, mask, 0, swap).sum(-1) for swap in (False, True)]
    largest = masked(x, mask, -math.inf).max(-1)
    check(
        cpu, *sums, largest, masked(x, mask, 1).sum(-1), masked(x.cast(i32), mask, 0).sum(-1), n=n
    )


def test_a_masked_sum_whose_terms_depend_on_the_row_is_no_scan(cpu):
    square = whole(9).expand((9, 9), [0]) * whole(9).expand((9, 9), [1])
    check(cpu, (iota((9, 9), 1) < iota((9, 9), 0)).select(square, 0).sum(1))


def test_a_scan_keeps_later_terms_out(cpu):
    x = argument((4,))
    text = Program([x], [masked(x, MASKS["up to"], 0).sum(-1)]).mlir()
    got = cpu(text, np.float32([1, np.inf, -np.inf, 2]))
    assert_same(got, np.float32([1, np.inf, np.nan, np.nan]))


@pytest.mark.parametrize("mask", ["up to", "not after"])
def test_a_prefix_sum_takes_linear_work(cpu, rng, mask):
    """Term by term, these would be 4e12 additions."""
    x, values = argument((N,)), rng.random(2_000_000, np.float32)
    text = Program([x], [masked(x, MASKS[mask], 0).sum(-1)]).mlir()
    assert_close(cpu(text, values), np.cumsum(values, dtype=np.float64), 1e-7)
