"""Programs whose cheapest algebraic form is unstable, on data that would show it."""

import re
import subprocess

import numpy as np
import pytest
from luminal._graphs import Program, Symbol, argument, bf16, f16, f32, layers
from program_runner import BUILD, assert_close


def search(program, options=""):
    command = [BUILD / "bin/luminal-opt", f"--luminal-search={options}"]
    return subprocess.check_output(command, input=program.mlir(), text=True, timeout=120)


def rules_of(program, options=""):
    found = re.findall(r"rules = \[(.*?)\]", search(program, options))
    return set(re.findall(r"[\w-]+", " ".join(found)))


def program_of(function, *shapes, dtype=f32):
    arguments = [argument(shape, dtype) for shape in shapes]
    return Program(arguments, [function(*arguments)])


def bytes_loaded(runner):
    return sum(launch["global_load_bytes"] for launch in runner.report["launches"])


def test_the_maximum_stays_inside_its_power(emulator, rng):
    program = program_of(lambda x: (x - x.max(1, keep=True)).exp2().sum(1), (2, 40_000))
    x = (rng.standard_normal((2, 40_000)) + np.array([[1000], [-1000]])).astype(np.float32)
    assert rules_of(program) == {"online-sum", "split-reduction"}
    want = np.exp2(x.astype(np.float64) - x.max(1, keepdims=True)).sum(1)
    assert_close(emulator(program.mlir(), x), want, 1e-5)


@pytest.mark.parametrize("multiprocessors", [1, 108])
def test_the_maximum_stays_inside_its_square(emulator, rng, multiprocessors):
    def squared_shares(x):
        shares = x / (x < 0).select(-x, x).max(1, keep=True)
        return (shares * shares).sum(1)

    program = program_of(squared_shares, (5, 40_000))
    scales = [[1e30, 1], [1e-30, 1e-30], [0, 1e25], [1e-42, 1e-3], [0, 0]]
    x = (rng.standard_normal((5, 40_000)) * np.repeat(scales, 20_000, 1)).astype(np.float32)
    rules = rules_of(program, f"sm-count={multiprocessors}")
    assert rules - {"split-reduction"} == {"online-sum"}
    got = emulator(program.mlir(), x, flags=[f"--sm-count={multiprocessors}"])
    shares = x[:4].astype(np.float64) / np.abs(x[:4]).max(1, keepdims=True)
    assert_close(got[:4, None], (shares**2).sum(1, keepdims=True), 1e-5)
    assert np.isnan(got[4])
    assert bytes_loaded(emulator) < 1.1 * x.nbytes


def variance(x):
    centred = x - layers.mean(x, keep=True)
    return layers.mean(centred * centred)


@pytest.mark.parametrize(
    ("length", "multiprocessors"), [(70_001, 1), (70_001, 108), (Symbol("n"), 108)]
)
def test_variance_takes_one_pass_beside_a_huge_mean(emulator, rng, length, multiprocessors):
    program = program_of(variance, (4, length))
    x = rng.standard_normal((4, 70_001))
    x[1].sort()
    x[2, 0] = 3000
    # In f32 the squares are only known to within 8, and the variance is 1.
    x = (x + 10_000).astype(np.float32)
    x[3] = 12345.678
    rules = rules_of(program, f"sm-count={multiprocessors}")
    assert "expand-square" not in rules
    got = emulator(program.mlir(), x, flags=[f"--sm-count={multiprocessors}"])
    assert_close(got[:3, None], x[:3].astype(np.float64).var(1, keepdims=True), 1e-3)
    assert 0 <= got[3] < 1e-3
    if isinstance(length, int):
        assert "online-variance" in rules
        assert bytes_loaded(emulator) < 1.1 * x.nbytes


def test_a_rounding_that_would_overflow_is_not_rescaled(emulator, rng):
    def mix(x, v, shifted):
        weights = (x - x.max(1, keep=True) if shifted else x).exp2()
        return (weights / weights.sum(1, keep=True)).cast(f16).cast(f32) @ v.cast(f16).cast(f32)

    shapes = (32, 1500), (1500, 16)
    safe = program_of(lambda x, v: mix(x, v, True), *shapes)
    program = program_of(lambda x, v: mix(x, v, False), *shapes)
    assert "factor-out-of-rounding" in rules_of(safe, "sm-count=1")
    assert "factor-out-of-rounding" not in rules_of(program, "sm-count=1")
    x = (rng.standard_normal(shapes[0]) + 30).astype(np.float32)
    v = rng.uniform(1, 2, shapes[1]).astype(np.float32)
    (want,) = program.evaluate([x, v])
    assert_close(emulator(program.mlir(), x, v, flags=["--sm-count=1"]), want, 1e-3)


LOW_RANK = (512, 16), (16, 512), (512, 16)


def test_a_chain_in_f16_does_not_round_its_new_inner_sum(emulator):
    program = program_of(lambda a, b, c: a @ b @ c, *LOW_RANK, dtype=f16)
    assert "reorder-contractions" in rules_of(program, "sm-count=1")
    # b @ c is 2 ** 21, far beyond f16.
    a, b, c = (np.full(s, v, np.float16) for s, v in zip(LOW_RANK, [2**-14, 64, 64], strict=True))
    assert (emulator(program.mlir(), a, b, c, flags=["--sm-count=1"]) == 2048).all()


def test_a_chain_in_bf16_keeps_its_tensor_cores(emulator):
    program = program_of(lambda a, b, c: a @ b @ c, *LOW_RANK, dtype=bf16)
    ones = [np.ones(shape, np.float32) for shape in LOW_RANK]
    assert (emulator(program.mlir(), *ones, flags=["--sm-count=1"]) == 8192).all()
    flops = sum(launch["mma_flops"] for launch in emulator.report["launches"])
    assert 2 * (2 * 512 * 16 * 16) <= flops < 2 * 512 * 512 * 16


def test_a_chain_is_not_reordered_through_a_cast():
    program = program_of(lambda a, b, c: (a @ b).cast(bf16).cast(f32) @ c, *LOW_RANK)
    assert "reorder-contractions" not in rules_of(program)
    assert "reorder-contractions" in rules_of(program_of(lambda a, b, c: a @ b @ c, *LOW_RANK))
