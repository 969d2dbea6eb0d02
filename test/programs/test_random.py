"""`luminal.random` against its formula in NumPy."""

import numpy as np
import pytest
from luminal._graphs import Program, Symbol, argument, i8, i64
from luminal._graphs.evaluator import random_bits
from program_runner import Runner, assert_same


@pytest.fixture(params=["cpu", "emulator", "metal-host"])
def run(request, tmp_path):
    return Runner(request.param, tmp_path)


def test_the_formula_gives_the_documented_values():
    assert random_bits(0, np.arange(3)).tolist() == [102718491, -1685161514, 2030683823]


@pytest.mark.parametrize("number", [0, -1, 2**63 - 1])
def test_bits_under_views_and_at_dynamic_sizes(run, number):
    seed, rows = argument((), i64), Symbol("rows")
    bits = seed.random([rows, 67])
    program = Program([seed, argument([rows], i8)], [bits.transpose(), bits.max(1)])
    inputs = [np.int64(number), np.zeros(35, np.int8)]
    for got, want in zip(
        run(program.mlir(), *inputs, results=2), program.evaluate(inputs), strict=True
    ):
        assert_same(got, want)


def test_positions_past_32_bits(run):
    seed, side = argument((), i64), 100_000
    corner = seed.random([side, side]).slice([side - 2, 5], [2, 40])
    positions = np.arange(side - 2, side)[:, None] * side + np.arange(5, 45)
    assert_same(run(Program([seed], [corner]).mlir(), np.int64(7)), random_bits(7, positions))
