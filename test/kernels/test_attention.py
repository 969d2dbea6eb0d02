"""Attention and its variants never store their scores, though no rule knows of attention."""

import math

import pytest
from luminal._graphs import Symbol, argument, bf16, f16, f32, i32, iota, layers

MODIFIERS = {
    "plain": None,
    "causal": layers.causal,
    # The first tiles of most rows are wholly masked.
    "window": lambda scores: layers.sliding_window(scores, 70),
    "capped": lambda scores: layers.soft_cap(scores, 2),
    "sloped": lambda scores: layers.causal(scores - layers.distance(scores).cast(f32) / 64),
    "huge": lambda scores: scores - iota(scores.shape, -1, f32) % 7 * -4096,
}


def heads(count, queries, keys, depth, dtype=bf16, groups=None):
    shared = (groups or count, keys, depth)
    return [argument(shape, dtype) for shape in ((count, queries, depth), shared, shared)]


def assert_flash(run, count, queries, keys, depth, padding=1):
    """Both products are on tensor cores, and each is computed once."""
    run.assert_one_kernel()
    assert 1 <= run.total("mma_flops") / (4 * count * queries * keys * depth) <= padding


@pytest.mark.parametrize("name", MODIFIERS)
def test_any_score_modifier(check, name):
    qkv = heads(2, 512, 512, 64)
    run = check(qkv, [layers.attention(*qkv, MODIFIERS[name])])
    run.assert_one_kernel()
    # A mask may save work, but nothing may add any.
    assert 0 < run.total("mma_flops") <= 4 * 2 * 512 * 512 * 64
    assert run.total("bank_conflicts") == 0


@pytest.mark.parametrize("depth, dtype", [(32, f16), (96, bf16), (128, f16)], ids=str)
def test_depths(check, depth, dtype):
    qkv = heads(2, 256, 1024, depth, dtype)
    assert_flash(check(qkv, [layers.attention(*qkv)]), 2, 256, 1024, depth)


def test_grouped_heads(check):
    qkv = heads(8, 64, 1024, 64, groups=2)
    assert_flash(check(qkv, [layers.attention(*qkv)]), 8, 64, 1024, 64)


def test_ragged_lengths(check):
    qkv = heads(2, 250, 999, 64)
    assert_flash(check(qkv, [layers.attention(*qkv)]), 2, 250, 999, 64, padding=1.25)


@pytest.mark.parametrize("length", [1, 333])
def test_dynamic_length(check, length):
    qkv = heads(2, Symbol("length"), Symbol("length"), 64)
    run = check(qkv, [layers.attention(*qkv, layers.causal)], length=length)
    run.assert_one_kernel()
    assert run.total("mma_flops") > 0


def test_a_bias_from_memory(check):
    qkv, bias = heads(2, 256, 1024, 64), argument((256, 1024))
    run = check([*qkv, bias], [layers.attention(*qkv, lambda scores: scores + bias)])
    assert_flash(run, 2, 256, 1024, 64)


@pytest.mark.parametrize("count", [2, 8], ids=["own_heads", "grouped"])
def test_decoding_is_split_across_the_chip(check, count):
    qkv = heads(count, 1, 16000, 64, groups=2)
    run = check(qkv, [layers.attention(*qkv)], sms=108)
    assert len(run.launches) == 2
    assert run.launches[0]["grid"] >= 54
    assert run.loaded < 1.15 * run.input_bytes
    assert run.workspace_bytes < run.input_bytes / 16


def test_decoding_with_wholly_masked_parts(check):
    qkv, filled = heads(2, 1, 16000, 64), argument((), i32, values=900)

    def mask(scores):
        return (iota(scores.shape, -1) < filled).select(scores, -math.inf)

    run = check([*qkv, filled], [layers.attention(*qkv, mask)], sms=108)
    assert run.launches[0]["grid"] >= 54


def test_llama_layer(check):
    length, width, shared, hidden = 256, 256, 128, 512

    def weight(outputs, inputs):
        return argument((outputs, inputs), bf16, scale=inputs**-0.5)

    x = argument((length, width), bf16)
    weights = [argument((width,), bf16, values=1)]
    weights += [weight(outputs, width) for outputs in (width, shared, shared, width)]
    weights += [argument((width,), bf16, values=1)]
    weights += [weight(hidden, width), weight(hidden, width), weight(width, hidden)]
    # The roundings of nine products compound.
    run = check([x, *weights], [layers.llama_layer(x, weights, 64)], tolerance=2**-5)
    projections = 2 * length * width * (2 * width + 2 * shared + 3 * hidden)
    assert projections < run.total("mma_flops") < 1.5 * (projections + 4 * length * length * width)
    assert len(run.launches) <= 11
    # Less than the scores of its four heads.
    assert run.workspace_bytes < 4 * length * length * 4
