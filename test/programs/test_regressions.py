"""Each kind of program that the compiler once got wrong, with its right value."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from graph_fuzzer.cases import Case, Options
from graph_fuzzer.spellings import decayed
from luminal._graphs import (
    DTYPES,
    Program,
    Symbol,
    argument,
    bf16,
    concat,
    f16,
    f32,
    i1,
    i32,
    i64,
    iota,
)
from program_runner import BUILD, RunError, assert_close, assert_same


def given(values, dtype=f32):
    return argument(np.shape(values), dtype, values=values)


def assert_exact(run, arguments, results, **sizes):
    program = Program(arguments, results)
    inputs = program.random_inputs(**sizes)
    got = run(program.mlir(), *inputs, results=len(results))
    got = got if len(results) > 1 else [got]
    for actual, expected in zip(got, program.evaluate(inputs), strict=True):
        assert_same(actual, expected)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("width", [3, 64])
def test_equal_scatter_indices_are_no_race(emulator, rng, dtype, width):
    target, row = argument((5, width), dtype), argument([width], dtype)
    indices = given(rng.integers(0, 4, 300), i32)
    updated = target.scatter(indices, row.expand((300, width), [1]))
    assert_exact(emulator, [target, row, indices], [updated])


@pytest.mark.parametrize("dtype", [f32, bf16], ids=str)
@pytest.mark.parametrize("donated_to", [None, 0])
def test_accumulating_keeps_subnormal_values_and_the_sign_of_zero(run, dtype, donated_to):
    tiny, least = 2.0**-130, 2.0**-126
    # A target, and the two terms that it gets.
    sums = np.array(
        [
            [0, tiny, tiny],
            [tiny, 0, -0.0],
            [tiny, 1, 2],
            [least, -tiny, -tiny],
            [3 * least, -1.5 * least, -least],
            [2.0**-100, -(2.0**-100), 0],
            [-0.0, 0, -0.0],
            [-0.0, -0.0, -0.0],
            [5, 0, tiny],
        ]
    )
    target = argument((1, len(sums)), dtype, donated_to=donated_to, values=sums[:, 0])
    indices, rows = given([0, 0], i32), given(sums[:, 1:].T, dtype)
    assert_exact(run, [target, indices, rows], [target.scatter(indices, rows, accumulate=True)])


@pytest.mark.parametrize("dtype", [f16, bf16], ids=str)
def test_accumulating_into_an_odd_number_of_halves(emulator, dtype):
    target = argument((3, 3), dtype, donated_to=0, values=1)
    indices, rows = given([2, 0, 2, 2], i32), given(np.arange(12).reshape(4, 3), dtype)
    updated = target.scatter(indices, rows, accumulate=True)
    assert_exact(emulator, [target, indices, rows], [updated])


@pytest.mark.parametrize(("dtype", "power"), [(i32, 24), (i32, 30), (i64, 24), (i64, 60)])
def test_an_integer_rounds_to_bf16_once(run, dtype, power):
    tie = 2**power + 2 ** (power - 8)
    x = given([tie - 1, tie, tie + 1, -tie - 1], dtype)
    below, above = 2.0**power, 2.0**power + 2.0 ** (power - 7)
    got = run(Program([x], [x.cast(bf16)]).mlir(), dtype.round(x.attributes["values"]))
    assert_same(got, [below, below, above, -above])


@pytest.mark.parametrize("choices", range(5))
def test_a_stored_normaliser_stays_inside_its_square(checker, rng, choices):
    x, weights = given(rng.uniform(1, 2, (64, 1024)) * 1e25), given(rng.uniform(1, 2, 1024))
    unit = x / x.max(keep=True)
    case = Case([(unit * weights * unit).sum(1)], {}, Options(choices=choices))
    program = case.program()
    checker.check(case, ["emulator"])
    # The fuzzer's bounds give up where regrouped factors could overflow.
    (expected,) = program.evaluate([each.attributes["values"] for each in program.arguments])
    np.testing.assert_allclose(np.load(checker.folder / "emulator0.npy"), expected, rtol=2e-5)


def test_an_indexed_axis_that_is_too_long_at_run_time_is_refused(emulator):
    n = Symbol("n")
    x, indices = argument([n], i32), given([2, 2_400_000_000], i64)
    sums = (x.expand((n, n), [0]) + x.expand((n, n), [1])).reshape(n * n)
    program = Program([x, indices], [sums.gather(indices)])
    assert_exact(emulator, [x, indices], program.results, n=100)
    with pytest.raises(RunError, match="at most"):
        emulator(program.mlir(), *program.random_inputs(n=50_000))


def test_a_size_that_can_only_be_zero(run):
    x = argument([Symbol("n")])
    assert_exact(run, [x], [x + x, x.reshape(0, 3)], n=0)


def test_a_long_chain_of_views(emulator):
    x = y = argument([210])
    for step in range(20):
        rows = (6, 10, 14, 15)[step % 4]
        y = y.reshape(rows, 210 // rows).transpose().reshape(210)
        y = y.pad([1], [0]).narrow(0, 0, 210) if step % 5 == 0 else y
    assert_exact(emulator, [x], [y])


def test_a_concat_of_hundreds(emulator):
    x = argument([700, 2])
    rows = [x.narrow(0, row * 3 % 700, 1) for row in range(700)]
    assert_exact(emulator, [x], [concat(rows, 0)])


def test_a_concat_of_hundreds_of_arguments(emulator):
    parts = [argument([2]) for _ in range(450)]
    assert_exact(emulator, parts, [concat(parts, 0)])


@pytest.mark.parametrize("number", [1, 2, 3, 4, 5])
def test_dynamic_sizes_do_not_stall_the_compiler(tmp_path, number):
    """These met an endless search, unrolling or LLVM pass, under their first line's flags."""
    path = Path(__file__).parent / f"Inputs/stalled_{number}.mlir"
    flags = path.read_text().splitlines()[0].split()[1:]
    command = [BUILD / "bin/luminal-compile", path, *flags, "--emit=ptx", "-o", tmp_path / "k.ptx"]
    subprocess.run(command, check=True, timeout=300)
    assert ".entry" in (tmp_path / "k.ptx").read_text()


@pytest.mark.parametrize("chip", ["sm_80", "sm_90a"])
@pytest.mark.parametrize(("source", "target"), [(f16, bf16), (bf16, f16)], ids=str)
def test_one_half_type_as_the_other(emulator, chip, source, target):
    x, y = given([1, 2, -0.0, 3], source), given([-1, 2, -0.0, -4], source)
    program = Program([x, y], [(x + y).bitcast(target).cast(i1)])
    got = emulator(program.mlir(), *program.random_inputs(), flags=[f"--chip={chip}"])
    assert_same(got, [False, True, False, True])


def test_subnormal_bf16_passes_through_a_choice(run):
    x = given(np.arange(-32, 32).reshape(2, 32) * 2.0**-133, bf16)
    y = given(np.full((2, 3), 2.0**-133), bf16)
    assert_exact(run, [x, y], [concat([x, x, x, y, y], 1)])


def test_loads_stay_within_an_odd_shared_buffer(emulator):
    """Six bytes of partial totals must not be read in one load of eight."""
    x, y = argument((3, 3, 2048), i1), given([[1, 0, 0], [0, 0, 1], [1, 0, 0]], i1)
    program = Program([x, y], [(x * y.expand(x.shape, [0, 1])).sum(0, 2)])
    got = emulator(
        program.mlir(), *program.random_inputs(), flags=["--chip=sm_86", "--sm-count=108"]
    )
    assert_same(got, [True, False, True])


def test_a_dynamic_size_that_folds_to_zero(run):
    program = """func.func @main(%x: tensor<3x?xf32>) -> (tensor<3x2x?xf32>, tensor<3xf32>) {
      %none = arith.constant 0 : index
      %y = luminal.expand %x axes [0, 2] sizes(%none) : tensor<3x?xf32> -> tensor<3x2x?xf32>
      %sums = luminal.sum_reduce %y axes [1, 2] : tensor<3x2x?xf32> -> tensor<3xf32>
      return %y, %sums : tensor<3x2x?xf32>, tensor<3xf32>
    }"""
    y, sums = run(program, np.zeros((3, 0), np.float32), results=2)
    assert y.shape == (3, 2, 0)
    assert_same(sums, np.zeros(3, np.float32))


def test_a_masked_factor_has_room_to_change_its_layout_inside_a_loop(emulator):
    shapes = (Symbol("n"), 4), (64, 4), (64, 130), (130, 130)
    x, a, b, c = (argument(shape, i32) for shape in shapes)
    program = Program([x, a, b, c], [(x @ (a.transpose() @ b @ c)).sum(1)])
    inputs = program.random_inputs(n=5)
    got = emulator(program.mlir(), *inputs, flags=["--chip=sm_86", "--sm-count=2"])
    assert_same(got, program.evaluate(inputs)[0])


def test_a_load_that_is_rounded_to_tf32_has_room_for_its_stages(emulator):
    q, k, v = (argument((200, 32)) for _ in range(3))
    distances = (iota((200, 200), 0) - iota((200, 200), 1)).cast(f32)
    y = decayed(q @ k.transpose(), distances * -0.01, masks_first=False) @ v
    program = Program([q, k, v], [y.expand((200, 3, 32), [0, 2])])
    inputs = [np.sign(each) for each in program.random_inputs()]
    flags = ["--chip=sm_90a", "--sm-count=132", "--allow-tf32", "--random-choices=9799323"]
    got, [want] = emulator(program.mlir(), *inputs, flags=flags), program.evaluate(inputs)
    assert_close(got, want, 2e-3)
