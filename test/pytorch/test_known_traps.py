"""What compilers of few ops are known to get wrong."""

import math

import torch
import torch.nn.functional as F
from comparing import luminal_compile

T = torch.tensor
INF, NAN = math.inf, math.nan

# The function, its operands, and its exact result.
EXACT = {
    "pow": (torch.pow, [T([-2.0, 0, 3]), T([3.0, 0, 2])], [-8, 1, 9]),
    "pow of a number": (lambda x: x**3, [T([-2.0])], [-8]),
    "tanh": (torch.tanh, [T([50, -50, 1e-8])], [1, -1, 1e-8]),
    "softplus": (F.softplus, [T([200.0])], [200]),
    "erf": (lambda x: torch.erf(x).abs().max(), [torch.linspace(-30, 30, 9001)], 1),
    "divide": (
        lambda x, y: (x / y == 1).all(),
        [torch.arange(1.0, 999), torch.arange(1.0, 999)],
        1,
    ),
    "divide by a number": (lambda x: x / 41, [T([41.0])], [1]),
    "round": (torch.round, [T([0.5, 1.5, 2.5, -2.6, 2.0**23 + 1])], [0, 2, 2, -3, 2**23 + 1]),
    "round in bf16": (lambda x: (x * 3).round() * 2, [T([0.5, 0.875, 1.5]).bfloat16()], [4, 6, 8]),
    "floor division": (torch.floor_divide, [T([1, -1, 7]), T([-2, 2, 2])], [-1, -1, 3]),
    "floor division of floats": (torch.floor_divide, [T([1.0, 1]), T([-2, 0.1])], [-1, 9]),
    "prod": (lambda x: x.prod(1), [T([[-2.0, 3], [0, -5], [-7, -9]])], [-6, 0, 63]),
    "maximum": (torch.maximum, [T([-INF, NAN, 1]), T([3, 1, NAN])], [3, NAN, NAN]),
    "relu": (torch.relu, [T([NAN, -INF])], [NAN, 0]),
    "argmax": (lambda x: x.argmax(1), [T([[1, 5, 5], [2, NAN, NAN], [-INF] * 3])], [1, 1, 0]),
    "masked row": (
        F.scaled_dot_product_attention,
        [
            *[torch.ones(1, 1, 2, 1)] * 2,
            torch.full((1, 1, 2, 1), 4.0),
            T([[False, False], [True, False]]),
        ],
        [[[[0], [4]]]],
    ),
}


def test_exact_values(device):
    def every(operands):
        return [
            function(*each) for (function, _, _), each in zip(EXACT.values(), operands, strict=True)
        ]

    results = luminal_compile(every, device)([operands for _, operands, _ in EXACT.values()])
    for (name, (_, _, want)), got in zip(EXACT.items(), results, strict=True):
        torch.testing.assert_close(
            got, T(want).to(got.dtype), rtol=0, atol=0, equal_nan=True, msg=name
        )


def test_cos_of_a_large_angle(device):
    assert abs(luminal_compile(torch.cos, device)(T(1e8)) - math.cos(1e8)) < 1e-7


def test_cumsum_is_not_quadratic(compiled):
    function, counts = luminal_compile(lambda x: x.cumsum(0), "emulator", dynamic=False), []
    for length in (1 << 15, 1 << 17):
        assert torch.equal(function(torch.ones(length)), torch.arange(1.0, length + 1))
        counts.append(
            sum(each["warp_instructions"] for each in compiled[-1].executable.report["launches"])
        )
    assert counts[1] < 6 * counts[0]
    # Quadratic work would take hours here.
    assert luminal_compile(lambda x: x.cumsum(0))(torch.ones(1 << 22))[-1] == 1 << 22


def test_a_difference_of_bf16_norms_is_as_accurate_as_eager_s(device):
    # One row shows only which way its norms happened to round.
    def loss(anchor, positive, negative):
        return F.triplet_margin_loss(anchor, positive, negative, reduction="none")

    rows = [part.bfloat16() for part in torch.rand(3, 4000, 10) * 18 - 9]
    exact = loss(*(part.double() for part in rows))
    ours, eager = ((f(*rows) - exact).abs().mean() for f in (luminal_compile(loss, device), loss))
    assert ours <= eager
