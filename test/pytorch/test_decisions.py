"""A gradient decides as its forward pass did, whatever the backward program recomputes."""

import math

import pytest
import torch
from comparing import luminal_compile
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

BOTH = [torch.float32, torch.bfloat16]


def grouped(y, how):
    groups = torch.arange(y.size(1)).remainder(3).expand(y.shape)
    return y.new_zeros(len(y), 3).scatter_reduce(1, groups, y, how, include_self=False)


# Each passes on one element of a row or a group, so its gradient's magnitudes add up to its size.
EXTREMES = {
    "amax": lambda y: y.amax(1),
    "amin": lambda y: y.amin(1),
    "max": lambda y: y.max(),
    "aminmax": lambda y: torch.stack(torch.aminmax(y, dim=1)),
    "norm": lambda y: torch.linalg.vector_norm(y, math.inf, 1),
    "least_norm": lambda y: torch.linalg.vector_norm(y, -math.inf, 1),
    "dist": lambda y: torch.dist(y, torch.full_like(y, 0.3), math.inf),
    "scatter_amax": lambda y: grouped(y, "amax"),
    "scatter_amin": lambda y: grouped(y, "amin"),
}


def checkpointed(function):
    return lambda *arguments: checkpoint(function, *arguments, use_reentrant=False)


def run(function, device, *arguments):
    """The result, and the gradient of its sum by the last argument."""
    leaves = [argument.clone().requires_grad_() for argument in arguments]
    result = luminal_compile(function, device)(*leaves)
    return result.detach(), torch.autograd.grad(result.sum(), leaves)[-1]


@pytest.mark.parametrize("dtype", BOTH)
@pytest.mark.parametrize("name", EXTREMES)
def test_an_extreme_finds_its_element(device, name, dtype):
    def function(x, w, b):
        return EXTREMES[name](x * w + b)

    if name == "aminmax" and torch.__version__ < "2.12":
        pytest.skip("PyTorch has no derivative of it")
    result, gradient = run(function, device, *torch.randn(3, 16, 32).to(dtype))
    if name == "aminmax":
        assert (gradient.sum(1) == 2).all()
    assert gradient.float().abs().sum() == pytest.approx(result.numel(), rel=0.01)


@pytest.mark.parametrize("dtype", BOTH)
def test_under_a_checkpoint_too(device, dtype):
    function = checkpointed(lambda x, w, b: (x * w + b).amax(1))
    _, gradient = run(function, device, *torch.randn(3, 16, 32).to(dtype))
    torch.testing.assert_close(gradient.sum(1), torch.ones(16, dtype=dtype))


@pytest.mark.parametrize("wrap", [lambda function: function, checkpointed])
@pytest.mark.parametrize("dtype", BOTH)
@pytest.mark.parametrize(
    "gate",
    [
        torch.relu,
        lambda y: F.hardtanh(y, 0, 1),
        lambda y: torch.where(y > 0, y, 0),
        lambda y: y.clamp(min=2**-30) - 2**-30,
    ],
)
def test_a_mask_is_the_forward_pass_s(device, gate, dtype, wrap):
    # Only the product's rounding error is left, and whether there is one depends on the fusion.
    x, w = torch.randn(2, 64, 32).to(dtype)
    result, gradient = run(wrap(lambda x, w, b: gate(x * w + b) * x), device, x, w, -(x * w))
    assert torch.equal(gradient != 0, result != 0)


def test_a_rounded_value_is_the_forward_pass_s(device):
    x = torch.rand(64, 32).bfloat16() + 1
    scale = torch.ones_like(x)
    result, gradient = run(lambda x, w, scale: (x * w).floor() * scale, device, x, 7 / x, scale)
    assert torch.equal(gradient, result)


@pytest.mark.parametrize("dtype", BOTH)
def test_a_value_equals_its_own_copy(device, dtype):
    def function(x, w, z):
        y = x * w + x
        larger = torch.maximum(y, z)
        return larger, ((larger == y) | (larger == z)).float()

    _, found = luminal_compile(function, device)(*torch.randn(3, 16, 32).to(dtype))
    assert found.all()


def test_a_mask_is_saved_only_where_its_operand_is_recomputed(compiled):
    x, w = (torch.randn(320, 320, requires_grad=True) for _ in range(2))
    luminal_compile(lambda x, w: torch.relu(x @ w) @ w)(x, w)
    assert "bool" not in [result.dtype for result in compiled[0].executable.results]
