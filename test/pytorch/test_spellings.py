"""However attention is spelled, it is one kernel on tensor cores that skips dead tiles."""

import pytest
import torch
from comparing import counted, run_on_emulator

LENGTH = 1024


def kept():
    return torch.ones(LENGTH, LENGTH, dtype=torch.bool).tril()


def scores(q, k):
    return q @ k.mT * q.size(-1) ** -0.5


def pytorchs_decomposition(q, k, v):
    return torch.ops.aten._scaled_dot_product_attention_math(q, k, v, is_causal=True)[0]


def added_infinity(q, k, v):
    mask = torch.full((LENGTH, LENGTH), -torch.inf, dtype=q.dtype).triu(1)
    return (scores(q, k) + mask).softmax(-1) @ v


def added_lowest_number(q, k, v):
    mask = (1 - kept().to(q.dtype)) * torch.finfo(q.dtype).min
    return (scores(q, k) + mask).softmax(-1, dtype=torch.float32).to(q.dtype) @ v


def filled_with_a_large_number(q, k, v):
    return scores(q, k).float().masked_fill(~kept(), -1e9).softmax(-1).to(q.dtype) @ v


def two_softmaxes(q, k, v):
    first, second = (
        scores(*halves).masked_fill(~kept(), -torch.inf).softmax(-1)
        for halves in zip(q.chunk(2, -1), k.chunk(2, -1), strict=True)
    )
    return (first - 0.3 * second) @ v


@pytest.mark.parametrize("chip", ["sm_80", "sm_90a"])
@pytest.mark.parametrize(
    ("attention", "products"),
    [
        # Its weights are f32, and take two products.
        (pytorchs_decomposition, 3),
        (added_infinity, 2),
        (added_lowest_number, 2),
        (filled_with_a_large_number, 2),
        (two_softmaxes, 3),
    ],
)
def test_one_kernel_that_skips_dead_tiles(compiled, chip, attention, products):
    run_on_emulator(attention, torch.randn(3, 1, 2, LENGTH, 64).bfloat16(), chip)
    report = compiled[-1].executable.report
    assert (len(report["launches"]), report["workspace_bytes"]) == (1, 0)
    assert 0.5 <= counted(compiled, "mma_flops") / (products * 2 * 2 * LENGTH**2 * 64) < 0.7


@pytest.mark.parametrize("depth", [32, 80, 256])
def test_a_bias_and_a_gate_at_any_depth(compiled, depth):
    def gated(q, k, v, gate, bias):
        return gate.sigmoid() * ((scores(q, k) + bias).softmax(-1) @ v)

    operands = *torch.randn(4, 4, 2, 256, depth).bfloat16(), torch.randn(2, 256, 256).bfloat16()
    run_on_emulator(gated, operands, bound=3e-2)
    assert compiled[-1].executable.report["workspace_bytes"] == 0


def test_a_row_that_a_finite_mask_hides_whole_keeps_its_weights():
    def strictly_earlier(q, k, v):
        return scores(q, k).masked_fill(~kept().tril(-1), -1e9).softmax(-1) @ v

    run_on_emulator(strictly_earlier, torch.randn(3, 1, LENGTH, 16))
