"""Matmuls and convolutions: their values, and that they take the tuned path."""

import pytest
from luminal._graphs import Symbol, argument, bf16, f16, f32, i8, layers


def operand(rows, columns, dtype, transposed):
    stored = argument((columns, rows) if transposed else (rows, columns), dtype)
    return stored, stored.transpose() if transposed else stored


@pytest.mark.parametrize("dtype", [f16, bf16], ids=str)
@pytest.mark.parametrize("orientation", ["nn", "nt", "tn", "tt"])
def test_matmul(check, orientation, dtype):
    m, n, k = 256, 256, 320
    a, left = operand(m, k, dtype, orientation[0] == "t")
    b, right = operand(k, n, dtype, orientation[1] == "t")
    run = check([a, b], [left @ right])
    run.assert_one_kernel()
    assert run.total("mma_flops") == 2 * m * n * k
    assert run.total("bank_conflicts") == 0
    # As little as tiles of 64 by 64 would load.
    assert run.loaded <= 2 * 2 * m * n * k // 64


@pytest.mark.parametrize("m, n, k", [(203, 152, 264), (131, 77, 201)], ids=["aligned", "odd"])
def test_ragged_matmul(check, m, n, k):
    a, b = argument((m, k), f16), argument((k, n), f16)
    run = check([a, b], [a @ b])
    assert 1 <= run.total("mma_flops") / (2 * m * n * k) < 3


@pytest.mark.parametrize("k", [0, 1, 136, 139])
def test_one_variant_runs_for_a_dynamic_depth(check, k):
    rows, depth = Symbol("rows"), Symbol("k")
    x, weight = argument((rows, depth), bf16), argument((192, depth), bf16)
    run = check([x, weight], [layers.linear(x, weight)], rows=70, k=k)
    run.assert_one_kernel()
    assert run.total("mma_flops") >= 2 * 70 * 192 * k


def test_batched_matmul(check):
    a, b = argument((6, 64, 96), bf16), argument((6, 96, 128), bf16)
    run = check([a, b], [a @ b])
    run.assert_one_kernel()
    assert run.total("mma_flops") == 2 * 6 * 64 * 96 * 128


def test_f32_products_are_register_tiled_and_keep_their_bits(check):
    a, b = argument((256, 128)), argument((128, 256))
    run = check([a, b], [a @ b])
    run.assert_one_kernel()
    assert run.total("mma_flops") == 0
    assert run.total("warp_instructions") < 1.5 * 256 * 256 * 128 / 32


def test_tf32_on_request(check):
    a, b = argument((256, 128)), argument((128, 256))
    run = check([a, b], [a @ b], flags=["--allow-tf32"], tolerance=2**-9)
    assert run.total("mma_flops") == 2 * 256 * 256 * 128


def test_an_epilogue_stays_in_the_products_kernel(check):
    x, residual = argument((256, 192), bf16), argument((256, 128), bf16)
    weight, bias = argument((128, 192), bf16, scale=0.1), argument((128,), bf16)
    y = layers.gelu(layers.linear(x, weight) + bias) + residual
    run = check([x, weight, bias, residual], [y])
    run.assert_one_kernel()
    assert run.total("mma_flops") == 2 * 256 * 128 * 192


def test_two_products_of_one_input_share_a_kernel(check):
    x = argument((128, 256), bf16)
    gate, up = (argument((256, 256), bf16, scale=1 / 16) for _ in range(2))
    run = check([x, gate, up], [layers.swiglu(x, gate, up)])
    run.assert_one_kernel()
    assert run.total("mma_flops") == 2 * 2 * 128 * 256 * 256


def test_quantised_weights_are_read_once_as_bytes(check):
    x, codes, scale = argument((16, 1024), f16), argument((512, 1024), i8), argument((512,), f16)
    weight = codes.cast(f16) * scale.expand(codes.shape, [0])
    run = check([x, codes, scale], [(layers.linear(x, weight).cast(f32) / 1024).cast(f16)])
    run.assert_one_kernel()
    assert run.loaded < 2 * 512 * 1024


def test_a_deep_product_of_few_results_is_split(check):
    a, b = argument((32, 32768), f16), argument((32768, 32), f16)
    run = check([a, b], [a @ b], sms=108)
    assert len(run.launches) == 2
    assert run.launches[0]["grid"] >= 54
    assert run.total("mma_flops") == 2 * 32 * 32 * 32768


@pytest.mark.parametrize("side, stride, padding", [(3, 1, 1), (3, 2, 1), (5, 1, 0), (1, 1, 0)])
def test_convolution_has_no_unfolded_copy(check, side, stride, padding):
    x, filters = argument((2, 20, 20, 32), f16), argument((64, side, side, 32), f16)
    y = layers.conv2d(x, filters, stride, padding)
    run = check([x, filters], [layers.relu(y)])
    run.assert_one_kernel()
    flops = 2 * (2 * y.shape[1] * y.shape[2]) * 64 * (side * side * 32)
    assert 1 <= run.total("mma_flops") / flops < 1.75
