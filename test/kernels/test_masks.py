"""A mask that follows from positions and run-time scalars spares the tiles that it hides."""

import math

import numpy as np
import pytest
from luminal._graphs import Program, Symbol, argument, bf16, f32, i32, i64, iota, layers
from program_runner import Runner

pytestmark = pytest.mark.parametrize("chip", ["sm_80", "sm_90a"])
LENGTH, DEPTH = 2048, 64


def attend(check, chip, modify, *, more=(), heads=1, groups=1, length=LENGTH, **options):
    """The share of the unmasked products' work that the tensor cores did."""
    qkv = [argument((count, length, DEPTH), bf16) for count in (heads, groups, groups)]
    results = [layers.attention(*qkv, modify)]
    run = check([*qkv, *more], results, flags=[f"--chip={chip}"], **options)
    run.assert_one_kernel()
    return run.total("mma_flops") / (4 * heads * options.get("n", length) ** 2 * DEPTH)


def row_and_column(scores):
    return iota(scores.shape, -2), iota(scores.shape, -1)


def keep(mask, scores):
    return mask.select(scores, -math.inf)


def both_sides(scores):
    row, column = row_and_column(scores)
    return keep((column < row + 100) * (row < column + 100), scores)


# The share of positions that each leaves, and what its edges may add.
MASKS = {
    "causal": (layers.causal, 0.5, 0.55),
    "anticausal": (lambda s: keep(layers.distance(s) < 1, s), 0.5, 0.55),
    "window": (lambda s: layers.sliding_window(s, 256), 0.11, 0.2),
    "band": (both_sides, 0.09, 0.2),
    "steep": (lambda s: keep(iota(s.shape, -1) * 2 < iota(s.shape, -2) + 1, s), 0.25, 0.3),
    "scaled_after": (lambda s: layers.causal(s) * 0.3, 0.5, 0.55),
    # A finite fill still counts.
    "finite": (lambda s: (layers.distance(s) < 0).select(-3, s), 1, 1),
}


@pytest.mark.parametrize("name", MASKS)
def test_dead_tiles_are_skipped(check, chip, name):
    modify, least, most = MASKS[name]
    assert least <= attend(check, chip, modify) <= most


@pytest.mark.parametrize("length", [1000, Symbol("n")], ids=["ragged", "dynamic"])
def test_grouped_heads(check, chip, length):
    assert attend(check, chip, layers.causal, heads=4, groups=2, length=length, n=1000) <= 0.66


@pytest.mark.parametrize("size", [1, 129, 1500])
def test_a_run_time_length(check, chip, size):
    share = attend(check, chip, layers.causal, length=Symbol("n"), n=size)
    assert size < 1000 or share <= 0.65


@pytest.mark.parametrize("dtype", [i32, i64], ids=str)
@pytest.mark.parametrize("filled, most", [(1, 0.13), (500, 0.51), (1024, 1), (2**31 - 1, 1)])
def test_a_caches_length(check, chip, dtype, filled, most):
    count = argument((), dtype, values=filled)

    def modify(scores):
        return keep(iota(scores.shape, -1, dtype) < count, scores)

    assert attend(check, chip, modify, more=[count], length=1024) <= most


def test_a_length_for_each_sequence(check, chip):
    counts = argument((4,), i32, values=[1024, 1, 128, 250])

    def modify(scores):
        return keep(iota(scores.shape, -1) < counts.expand(scores.shape, [0]), scores)

    assert attend(check, chip, modify, more=[counts], heads=4, groups=4, length=1024) <= 0.4


@pytest.mark.parametrize("shift", [0, 300, -300, 2**31 - 200])
def test_a_shifted_diagonal_wraps_as_integers_do(check, chip, shift):
    offset = argument((), i32, values=shift)
    x, y = argument((512, 512), bf16), argument((512, 64), bf16)
    row, column = row_and_column(x)
    product = (column < row + offset).select(x, 0) @ y
    check([x, y, offset], [product], flags=[f"--chip={chip}"])


def test_a_triangular_product(check, chip):
    x, y = argument((2048, 2048), bf16), argument((2048, 64), bf16)
    product = (layers.distance(x) < 0).select(0, x) @ y
    run = check([x, y], [product], flags=[f"--chip={chip}"])
    assert run.total("mma_flops") <= 0.57 * 2 * 2048 * 2048 * 64


def test_a_triangle_summed_over_both_axes_fills_the_chip(check, chip):
    """Along the one merged axis no tile is dead, though the first and the last may look so."""
    x = argument((1024, 1024))
    total = (layers.distance(x) < 0).select(0, x).sum(0, 1)
    run = check([x], [total], sms=108, flags=[f"--chip={chip}"])
    assert run.launches[0]["grid"] >= 54
    assert run.loaded < 1.05 * run.input_bytes


def test_a_mask_on_one_of_two_sums_spares_no_tile(check, chip):
    x = argument((4, 2**18))
    head = (iota(x.shape, 1) < 100).select(x, 0).sum(1)
    run = check([x], [head + x.sum(1)], sms=108, flags=[f"--chip={chip}"])
    assert run.launches[0]["grid"] >= 54
    assert run.loaded < 1.05 * run.input_bytes


def test_decoding_reads_only_the_filled_part_of_a_cache(check, chip):
    qkv = [argument((2, rows, 64), bf16) for rows in (1, 16384, 16384)]
    filled = argument((), i32, values=900)
    y = layers.attention(*qkv, lambda s: keep(iota(s.shape, -1) < filled, s))
    run = check([*qkv, filled], [y], sms=108, flags=[f"--chip={chip}"])
    # Every block still asks for the query.
    assert run.loaded < 0.25 * run.input_bytes


def test_a_row_that_is_all_masked_stays_nan(tmp_path, chip):
    x = argument((256, 8000), f32)
    y = layers.softmax(keep(iota(x.shape, 1) + 100 < iota(x.shape, 0), x)).sum(1)
    program, flags = Program([x], [y]), [f"--chip={chip}", "--sm-count=2"]
    got = Runner("emulator", tmp_path)(program.mlir(), *program.random_inputs(), flags=flags)
    assert np.isnan(got[:101]).all()
    np.testing.assert_allclose(got[101:], 1, rtol=1e-5, equal_nan=False)


@pytest.mark.parametrize("name", ["causal", "anticausal"])
def test_the_long_blocks_of_every_head_come_before_the_short_ones(
    tmp_path, monkeypatch, chip, name
):
    qkv = [argument((6, 1024, DEPTH), bf16) for _ in range(3)]
    program, run = (
        Program(qkv, [layers.attention(*qkv, MASKS[name][0])]),
        Runner("emulator", tmp_path),
    )

    def work_of(blocks):
        monkeypatch.setenv("LUMINAL_EMULATOR_BLOCKS", ",".join(map(str, blocks)))
        run(program.mlir(), *program.random_inputs(), flags=[f"--chip={chip}", "--sm-count=4"])
        return run.report["launches"][0]["mma_flops"]

    longest, shortest = work_of([0]), work_of([-1])
    assert longest >= 4 * shortest
    assert (work_of(range(6)), work_of(range(-6, 0))) == (6 * longest, 6 * shortest)


@pytest.mark.parametrize("heads", [140, Symbol("h")])
def test_heads_that_fill_several_waves_each_get_their_blocks(check, chip, heads):
    x = argument((heads, 256), i32)
    pairs = (heads, 256, 256)
    is_less = (x.expand(pairs, [0, 2]) < x.expand(pairs, [0, 1])).cast(i32)
    ranks = (iota(pairs, 1) < iota(pairs, 2)).select(0, is_less).sum(2)
    sizes = {"h": 3} if isinstance(heads, Symbol) else {}
    check([x], [ranks], flags=[f"--chip={chip}"], **sizes).assert_one_kernel()
