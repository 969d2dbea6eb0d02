"""Files that an earlier Luminal wrote still load, and give the same values."""

import re
import subprocess

import numpy as np
import pytest
from freeze import INPUTS, commands
from numpy.lib.stride_tricks import sliding_window_view
from program_runner import BUILD, ROOT, RunError, Runner, assert_close, assert_same, to_bf16

TEXT, BYTECODE = INPUTS / "every-op.mlir", INPUTS / "every-op-1.mlirbc"
OTHERS = INPUTS.with_name("Frozen")
F32 = 2**-18


@pytest.fixture(params=sorted(path.name for path in INPUTS.iterdir()))
def call(request, tmp_path):
    def run(function, *inputs, results):
        flags = [f"--function={function}"]
        if not request.param.endswith(".bundle"):
            flags.append("--sm-count=2")
        runner = Runner("emulator", tmp_path)
        return runner(INPUTS / request.param, *inputs, results=results, flags=flags)

    return run


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def print_program(path):
    command = [BUILD / "bin/luminal-opt", path]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_the_present_versions_have_their_files():
    missing = [name for name in commands() if not (INPUTS / name).exists()]
    assert missing == [], "run test/embedding/freeze.py"


def test_they_hold_every_op():
    ops = re.findall(r"^#### `(luminal\.\w+)`", (ROOT / "docs/reference.md").read_text(), re.M)
    assert len(ops) == 26
    texts = "".join(map(print_program, [TEXT, *OTHERS.glob("*.mlirbc")]))
    assert set(ops) == set(re.findall(r"(?:= |  )(luminal\.\w+)", texts))
    assert print_program(BYTECODE) == print_program(TEXT)


def test_arithmetic(call, rng):
    x, y = np.float32(rng.normal(size=(4, 8))), np.float32(rng.uniform(0.1, 2, (4, 8)))
    chosen, quotient, total, largest, rest = call("arithmetic", x, y, results=5)
    assert_close(chosen, np.where(x < y, np.exp2(x), np.log2(y)), F32)
    assert_same(quotient, x / y)
    assert_close(total, (2 * np.sin(np.float64(x)) * np.sqrt(y)).sum(1), F32)
    assert_same(largest, x.max(0))
    assert_same(rest, y.view(np.int32) % np.maximum(np.arange(8), 1))


def test_movement(call, rng):
    x, table = np.float32(rng.normal(size=(2, 4, 8)))
    windows, wide, added, updated = call("movement", x, np.int32([2, 9, 0]), table, results=4)
    padded = np.pad(x[::-1, 2::2], [(1, 0), (0, 2)], constant_values=-1)
    assert_same(windows, sliding_window_view(padded, 3, 1)[:, ::2])
    assert_same(wide, np.vstack([x.T, [1, 2, 3, 4]]))
    assert_same(added, x * np.float32([[2], [1], [2], [1]]))
    assert_same(updated, [x[0], table[1], x[2], table[3]])


def test_sizes(call, rng):
    x = rng.integers(-128, 128, (5, 2), np.int8)
    total, padded = call("sizes", x, results=2)
    assert_same(total, x.ravel() + 5 * np.arange(10))
    assert_same(padded, np.pad(x[::-1], [(5, 4), (0, 0)], constant_values=7))


def test_product(call, rng):
    a, b = np.float16(rng.integers(-2, 3, (2, 256, 256)))
    assert_same(call("product", a, b, results=1), to_bf16(np.float64(a) @ b))


def test_a_check(tmp_path):
    run, program = Runner("emulator", tmp_path), OTHERS / "check-1.mlirbc"
    assert_same(run(program, np.array([True, True]), np.int32([3, 7])), [3, 7])
    with pytest.raises(RunError, match="there is no token 7"):
        run(program, np.array([True, False]), np.int32([3, 7]))


def test_random_bits(tmp_path):
    bits = Runner("emulator", tmp_path)(OTHERS / "random-1.mlirbc", np.int64(0))
    assert_same(bits, [102718491, -1685161514, 2030683823])


def test_a_metal_manifest_of_version_1(tmp_path, rng):
    x = np.float32(rng.normal(size=(3, 5)))
    assert_close(Runner("metal-host", tmp_path)(OTHERS / "row-sums-1.metal", x), x.sum(1), F32)


def test_bytecode_of_a_newer_dialect_is_refused_by_its_version(tmp_path):
    # A section of the kind 7 and of one byte holds the version. MLIR writes n as 2n + 1.
    section = bytes([7, 3, 3])
    written = subprocess.check_output([BUILD / "bin/luminal-opt", TEXT, "--emit-bytecode"])
    start = written.index(section)
    newer = tmp_path / "newer.mlirbc"
    newer.write_bytes(written[: start + 2] + bytes([5]) + written[start + 3 :])
    message = "newer.mlirbc.*has version 2 of the luminal dialect, but .* reads up to version 1"
    with pytest.raises(RunError, match=message):
        Runner("emulator", tmp_path)(newer)
