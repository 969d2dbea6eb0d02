"""Kernels that memory bounds: their values, and that they move no more bytes than they must."""

import numpy as np
import pytest
from luminal._graphs import Symbol, argument, bf16, f16, f32, i32, iota, layers


def test_a_pointwise_chain_moves_each_byte_once(check):
    x, y = argument((96, 1000), f16), argument((96, 1000), f16)
    run = check([x, y], [layers.silu(x) * y + x])
    run.assert_one_kernel()
    assert run.loaded == run.input_bytes


@pytest.mark.parametrize("dtype", [f16, f32], ids=str)
def test_a_transpose_moves_each_byte_once(check, dtype):
    x = argument((264, 392), dtype)
    run = check([x], [x.transpose()], tolerance=0)
    run.assert_one_kernel()
    assert run.loaded == run.input_bytes


@pytest.mark.parametrize("shape", [(512, 64), (96, 1000), (48, 4096)], ids=str)
@pytest.mark.parametrize("dtype", [bf16, f32], ids=str)
def test_softmax_reads_a_row_once(check, shape, dtype):
    x = argument(shape, dtype, scale=4)
    run = check([x], [layers.softmax(x)])
    run.assert_one_kernel()
    assert run.loaded == run.input_bytes


def test_softmax_reads_a_row_too_long_for_registers_twice(check):
    x = argument((2, 300_000), scale=4)
    run = check([x], [layers.softmax(x)])
    # The graph as written has three passes. The rest is each thread's load of the partial totals.
    assert run.loaded < 2.5 * run.input_bytes
    assert run.workspace_bytes < run.input_bytes / 100


def test_softmax_over_columns(check):
    x = argument((100, 512), scale=4)
    check([x], [layers.softmax(x, 0)]).assert_one_kernel()


@pytest.mark.parametrize("length", [1, 777, 5000])
def test_softmax_of_a_dynamic_length(check, length):
    x = argument((24, Symbol("length")), scale=4)
    run = check([x], [layers.softmax(x)], length=length)
    assert run.workspace_bytes < 4096


@pytest.mark.parametrize("norm, parameters", [(layers.rms_norm, 1), (layers.layer_norm, 2)])
def test_a_norm_reads_a_row_once(check, norm, parameters):
    x, *rest = argument((128, 1536), bf16), *(argument((1536,), bf16) for _ in range(parameters))
    run = check([x, *rest], [norm(x, *rest)])
    run.assert_one_kernel()
    # At worst each row loads the parameters for itself.
    assert run.loaded <= (1 + parameters) * run.result_bytes


def test_layer_norm_is_right_far_from_zero(check):
    values = 4096 + np.random.default_rng(0).integers(-3, 4, (32, 512))
    x, gain, bias = argument((32, 512), values=values), argument((512,)), argument((512,))
    check([x, gain, bias], [layers.layer_norm(x, gain, bias)])


def test_a_residual_and_its_norm_are_one_kernel(check):
    x, update = argument((128, 1024), bf16), argument((128, 1024), bf16)
    gain, total = argument((1024,), bf16), x + update
    check([x, update, gain], [total, layers.rms_norm(total, gain)]).assert_one_kernel()


@pytest.mark.parametrize("axes", [(0,), (0, 1)], ids=["columns", "everything"])
def test_a_long_sum_fills_the_chip(check, axes):
    x = argument((32771, 64), i32)
    run = check([x], [x.sum(*axes)], sms=108)
    assert run.launches[0]["grid"] >= 54
    assert run.loaded < 1.05 * run.input_bytes


@pytest.mark.parametrize("rows", [96, Symbol("rows")], ids=["static", "dynamic"])
@pytest.mark.parametrize("dtype", [bf16, f32], ids=str)
def test_a_loss_over_all_rows_reads_each_once(check, rows, dtype):
    x, labels = argument((2, rows, 1000), dtype), argument((2, rows, 1000), dtype)
    run = check([x, labels], [(layers.softmax(x) * labels).sum(0, 1, 2)], rows=96)
    assert run.loaded < 1.05 * run.input_bytes


@pytest.mark.parametrize("axis, axes", [(2, (1, 2)), (1, (0, 1)), (1, (1, 2))], ids=str)
def test_the_largest_of_several_rows_of_a_softmax(check, axis, axes):
    x = argument((8, 96, 256), scale=4)
    run = check([x], [layers.softmax(x, axis).max(*axes)])
    assert run.loaded < 1.05 * run.input_bytes


@pytest.mark.parametrize("dtype", [bf16, f32], ids=str)
def test_argmax_of_a_product_finds_its_maximum(check, dtype):
    """The maximum and the comparison must see the same bits, or some row finds nothing."""
    x, weight = argument((48, 64), dtype), argument((3000, 64), dtype)
    scores = layers.linear(x, weight) * 0.3 + 0.1
    position = (scores < scores.max(1, keep=True)).select(-1, iota(scores.shape, 1)).max(1)
    check([x, weight], [position < 0])


def test_a_cache_update_writes_only_its_rows(check):
    cache = argument((64, 16, 128), f16, donated_to=0)
    slots, rows = argument((4,), i32, values=[1023, 7, -1, 512]), argument((4, 128), f16)
    updated = cache.reshape(1024, 128).scatter(slots, rows).reshape(64, 16, 128)
    run = check([cache, slots, rows], [updated], tolerance=0)
    assert (len(run.launches), run.workspace_bytes) == (1, 0)
    assert run.stored == 3 * 128 * 2


def test_an_embedding_reads_only_its_rows(check):
    table, ids = argument((5000, 256), bf16), argument((3, 20), i32, between=(0, 5000))
    run = check([table, ids], [table.gather(ids)], tolerance=0)
    run.assert_one_kernel()
    # Every thread loads its row's index, too.
    assert run.loaded <= 2 * run.result_bytes
