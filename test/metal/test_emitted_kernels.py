"""The compiler's Metal source gives the right values on metal-host, within Metal's limits."""

import json
import math
import re

import numpy as np
import pytest
from graph_fuzzer.cases import Case, Options, for_metal, generate
from graph_fuzzer.checker import Checker
from luminal._graphs import (
    Program,
    Symbol,
    argument,
    bf16,
    concat,
    constant,
    f16,
    f32,
    i1,
    i8,
    i32,
    i64,
    layers,
)
from program_runner import BUILD, RunError, Runner, assert_close, assert_same

TOLERANCES = {f32: 2**-16, f16: 2**-9, bf16: 2**-6}


@pytest.fixture
def metal(tmp_path):
    return Runner("metal-host", tmp_path)


def check(metal, arguments, result, *, exact=False, **sizes):
    """Gives the launches. Two cores are as full with a small shape as many with a large one."""
    program = Program(arguments, [result])
    inputs = program.random_inputs(**sizes)
    got = metal(program.mlir(), *inputs, flags=["--sm-count=2"])
    (expected,) = program.evaluate(inputs)
    if exact:
        assert_same(got, expected)
    else:
        assert_close(got, expected, TOLERANCES[result.dtype])
    assert metal.report["device"] == "metal-host"
    return metal.report["launches"]


def check_exactly(metal, result, *arguments):
    """The arguments have their values."""
    program = Program(arguments, [result])
    inputs = [each.dtype.round(each.attributes["values"]) for each in arguments]
    assert_same(metal(program.mlir(), *inputs), program.evaluate(inputs)[0])


def given(values, dtype=f32, **attributes):
    return argument(np.shape(values), dtype, values=values, **attributes)


@pytest.mark.parametrize(
    ("dtype", "turn_left", "turn_right"),
    [(f32, False, False), (f16, True, False), (bf16, False, True)],
    ids=str,
)
def test_ragged_product(metal, dtype, turn_left, turn_right):
    a = argument((203, 70) if turn_left else (70, 203), dtype)
    b = argument((52, 203) if turn_right else (203, 52), dtype)
    check(metal, [a, b], (a.transpose() if turn_left else a) @ (b.transpose() if turn_right else b))


@pytest.mark.parametrize("depth", [64, 128])
def test_causal_attention_is_one_kernel(metal, depth):
    qkv = [argument((2, 203, depth), bf16) for _ in range(3)]
    assert len(check(metal, qkv, layers.attention(*qkv, layers.causal))) == 1


@pytest.mark.parametrize(("rows", "width"), [(0, 4), (3, 5), (2, 9001)])
def test_dynamic_sizes(metal, rows, width):
    x = argument((Symbol("rows"), Symbol("width")), f32)
    check(metal, [x], layers.softmax(x), rows=rows, width=width)


def test_sizes_are_checked_before_a_launch(metal):
    x, y = (argument((Symbol("n"),), f32) for _ in range(2))
    with pytest.raises(RunError, match=r"program.mlir:\d+:\d+: error: .*\(3 is not 4\)"):
        metal(Program([x, y], [x + y]).mlir(), np.zeros(3), np.zeros(4))


def test_constants_and_copies(metal):
    rows, updates = given([2, 0], i32), given(np.ones((2, 3)))
    table = constant(np.arange(12).reshape(4, 3))
    check_exactly(metal, table.scatter(rows, updates), rows, updates)


@pytest.mark.parametrize("join", [lambda xs: concat(xs, 0), lambda xs: sum(xs[1:], xs[0])])
def test_more_inputs_than_a_kernel_has_buffers(metal, join):
    xs = [argument((Symbol("n"),), i32) for _ in range(40)]
    assert len(check(metal, xs, join(xs), exact=True, n=3)) > 1


def test_a_maximum_keeps_nan_and_infinities(metal):
    x = np.full((4, 300), -math.inf)
    x[1, 7], x[2, 299], x[3, :2] = math.nan, math.inf, (-0.0, -1)
    x = given(x)
    check_exactly(metal, x.max(1), x)


@pytest.mark.parametrize("dtype", [i8, i32, i64, i1], ids=str)
def test_casts_to_integers_saturate(metal, dtype):
    x = given([math.nan, math.inf, -math.inf, 2.0**31, -(2.0**63), 127.9, -128.9, -1.9, 0])
    check_exactly(metal, x.cast(dtype), x)


@pytest.mark.parametrize(("dtype", "bits"), [(i32, 31), (i64, 63)], ids=str)
def test_integers_round_once_to_bf16(metal, dtype, bits):
    ties = [2**top + 2 ** (top - 8) for top in range(9, bits)]
    x = given([sign * (tie + by) for tie in ties for by in (-1, 0, 1) for sign in (1, -1)], dtype)
    check_exactly(metal, x.cast(bf16), x)


def test_remainders_of_negative_integers(metal):
    a, b = given([5, -5, -5, 7, -(2**31)], i32), given([-3, 3, -3, 0, -1], i32)
    check_exactly(metal, a % b, a, b)


@pytest.mark.parametrize(
    ("dtype", "unit"), [(f16, 1), (bf16, 1), (f32, 1), (i64, 2**31 + 1)], ids=str
)
def test_accumulating_scatter(metal, dtype, unit):
    target = given(np.zeros((3, 5), int), dtype, donated_to=0)
    rows = given(np.arange(40) % 4, i32)
    updates = given((np.arange(200).reshape(40, 5) % 7 - 2) * unit, dtype)
    check_exactly(metal, target.scatter(rows, updates, accumulate=True), target, rows, updates)


@pytest.mark.parametrize("choices", range(1, 7))
def test_random_schedules_of_products(tmp_path, choices):
    rng = np.random.default_rng(choices)
    q, k, v = (given(rng.integers(-2, 3, (2, 70, 48)), f16) for _ in range(3))
    result = layers.attention(q, k, v) if choices % 2 else q @ k.transpose()
    case = Case([result], {}, Options("apple", choices=choices))
    Checker(BUILD / "bin", tmp_path).check(case, ["metal-host"])


@pytest.mark.parametrize("seed", [seed for seed in range(30) if for_metal(generate(seed))])
def test_random_graph(tmp_path, seed):
    Checker(BUILD / "bin", tmp_path).check(for_metal(generate(seed)), ["metal-host"])
    source = (tmp_path / "program.metal").read_text()
    launches = json.loads((tmp_path / "program.metal.json").read_text())["functions"][0]["steps"]
    kernels = {step["kernel"] for step in launches if "kernel" in step}
    assert kernels == set(re.findall(r"^kernel void (\w+)", source, re.M))
