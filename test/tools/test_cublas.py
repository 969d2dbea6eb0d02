"""--use-cublas, with a stand-in that computes what the arguments of each call mean to cuBLASLt."""

import ctypes
import os
import subprocess
import sys
from ctypes import c_int64, c_uint64

import numpy as np
import pytest
from api_caller import LIBRARY, REMEMBERED, Caller, Recorder
from luminal._driver import LuminalError
from luminal._graphs import Program, Symbol, argument, bf16, f16, f32, f64, i32, layers
from numpy.testing import assert_array_equal
from tool_runner import BUILD, EMULATED_GPU, ROOT

STAND_IN = BUILD / "test/unit/Runtime/libStandInCublas.so"


@pytest.fixture(autouse=True)
def stand_in(monkeypatch):
    monkeypatch.setenv("LUMINAL_CUBLASLT", str(STAND_IN))


def text_of(function, *arguments):
    results = function(*arguments)
    return Program(arguments, results if isinstance(results, list) else [results]).mlir()


def product_of(first, second, dtype=f32):
    return text_of(lambda a, b: a @ b, argument(first, dtype), argument(second, dtype))


def library_calls(tools):
    return [launch for launch in tools.report["launches"] if "library" in launch]


def test_every_kind_of_contraction_directly_and_in_graphs(tmp_path):
    command = [sys.executable, ROOT / "bench/run.py", "checks", "--only", "cublas"]
    done = subprocess.run(
        [*command, f"--output={tmp_path}"],
        env=os.environ | EMULATED_GPU,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0 and "\n1 passed\n" in done.stdout, done.stdout + done.stderr


def test_the_reports_name_the_call_and_count_its_scratch(tools):
    text = product_of((2, Symbol("n"), 5), (2, 5, 3))
    bundle = tools.compile(text, "--use-cublas", "--chip=sm_90a", "--report=report.json")
    call = {
        "kernel": "cublasLtMatmul",
        "library": "cuBLASLt",
        "batch": 2,
        "m": 3,
        "n": None,
        "k": 5,
        "modelled_ns": pytest.approx(2500, rel=0.5),
        "floor_ns": pytest.approx(2000, rel=0.5),
        "limit": "launch",
        "assumes_sizes": True,
        "lines": {"program.mlir": [6, 7]},
    }
    assert tools.report["launches"] == [call]
    tools.run(bundle, np.ones((2, 4, 5)), np.ones((2, 5, 3)))
    assert tools.report["launches"] == [call | {"n": 4}]
    assert tools.report["workspace_bytes"] == 32 << 20


def test_a_long_sum_is_not_kept_in_16_bits(tools):
    bundle = tools.compile(product_of((2, 1024), (1024, 2), bf16), "--use-cublas")
    [got] = tools.run(bundle, np.ones((2, 1024)), np.ones((1024, 2)))
    assert library_calls(tools) and got.tolist() == [[1024, 1024]] * 2


@pytest.mark.parametrize(("flags", "expected"), [([], 2 + 2**-19), (["--allow-tf32"], 2)])
def test_tf32_only_where_it_is_allowed(tools, flags, expected):
    bundle = tools.compile(product_of((2, 2), (2, 2)), "--use-cublas", *flags)
    [got] = tools.run(bundle, np.full((2, 2), 1 + 2**-20), np.ones((2, 2)))
    assert library_calls(tools) and got.tolist() == [[expected] * 2] * 2


def test_an_empty_sum_is_zero(tools):
    k = Symbol("k")
    bundle = tools.compile(product_of((3, k), (k, 5), f16), "--use-cublas")
    [got] = tools.run(bundle, np.ones((3, 0)), np.ones((0, 5)))
    assert library_calls(tools) and got.tolist() == [[0] * 5] * 3


def test_a_maximum_sees_the_bits_that_the_library_stored(tools):
    def find_largest(a, b):
        scores = a @ b
        return [scores, scores < scores.max(1, keep=True)]

    a, b = argument((3, 40), bf16), argument((40, 200), bf16)
    program = Program([a, b], find_largest(a, b))
    bundle = tools.compile(program.mlir(), "--use-cublas")
    scores, below = tools.run(bundle, *program.random_inputs(), results=2)
    assert_array_equal(below, scores < scores.max(1, keepdims=True))


NOT_PLAIN = {
    "overlapping_columns": (lambda x, w: x.window(0, 4, 2) @ w, f32, (20,), (4, 3)),
    "reversed": (lambda a, b: a.slice([3, 0], (4, 5), [-1, 1]) @ b, f32, (4, 5), (5, 3)),
    "no_unit_stride": (lambda a, b: a.slice([0, 0], (4, 5), [1, 2]) @ b, f32, (4, 10), (5, 3)),
    "padded": (lambda a, b: a.pad([1, 0], [0, 0]) @ b, f32, (4, 5), (5, 3)),
    "two_batch_strides": (lambda a, b: a.permute(0, 2, 1, 3) @ b, f32, (2, 3, 4, 5), (2, 4, 5, 6)),
    "integers": (lambda a, b: a @ b, i32, (4, 5), (5, 3)),
    "f32_into_f16": (lambda a, b: (a @ b).cast(f16), f32, (4, 5), (5, 3)),
    "f16_into_bf16": (lambda a, b: (a.cast(f32) @ b.cast(f32)).cast(bf16), f16, (4, 5), (5, 3)),
    "summed_in_f64": (lambda a, b: a.cast(f64) @ b.cast(f64), f16, (4, 5), (5, 3)),
    "rounded_factors": (lambda a, b: a.cast(f16) @ b.cast(f16), f32, (4, 5), (5, 3)),
    "epilogue": (lambda a, b: layers.relu(a @ b), f32, (4, 5), (5, 3)),
}


@pytest.mark.parametrize("name", NOT_PLAIN)
def test_what_the_library_cannot_do_is_still_right(tools, name):
    function, dtype, *shapes = NOT_PLAIN[name]
    arguments = [argument(shape, dtype) for shape in shapes]
    program = Program(arguments, [function(*arguments)])
    rng = np.random.default_rng(0)
    inputs = [dtype.round(rng.integers(-5, 6, shape)) for shape in shapes]
    [got] = tools.run(tools.compile(program.mlir(), "--use-cublas"), *inputs)
    assert_array_equal(got, program.evaluate(inputs)[0])
    assert any("library" not in launch for launch in tools.report["launches"])


@pytest.mark.parametrize(
    ("library", "message"),
    [
        ("", "the program calls cuBLASLt, which does not run on the emulator"),
        ("./absent.so", "cannot load the cuBLASLt that LUMINAL_CUBLASLT names: ./absent.so"),
        (str(LIBRARY), "this cuBLASLt has no cublasLtMatmulDescCreate"),
    ],
)
def test_a_missing_library_is_an_error_at_the_product(tools, library, message):
    bundle = tools.compile(product_of((2, 2), (2, 2)), "--use-cublas")
    errors = tools.refuse(bundle, np.eye(2), np.eye(2), env={"LUMINAL_CUBLASLT": library})
    assert message in errors and "program.mlir:" in errors


@pytest.fixture
def pair(tools):
    """Two batched products."""
    n = Symbol("n")
    arguments = [argument(shape) for shape in ((2, n, 3), (2, 3, 4), (2, 4, 5))]
    caller = Caller(
        tools.compile(text_of(lambda a, b, c: [a @ b, b @ c], *arguments), "--use-cublas")
    )
    yield caller
    caller.close()
    assert ctypes.CDLL(STAND_IN).standInLiveObjects() == 0


def run_pair(caller, recorder, program, n, offset=0):
    rng = np.random.default_rng(n)
    a, b, c = (rng.integers(9, size=shape) for shape in ((2, n, 3), (2, 3, 4), (2, 4, 5)))
    buffers = caller.buffers(program, a, b, c, offset=offset)
    calls = recorder.run(program, *buffers)
    assert_array_equal(caller.get(buffers[1][0]), a @ b)
    assert_array_equal(caller.get(buffers[1][1]), b @ c)
    return buffers, calls


def test_a_repeated_run_is_one_graph_launch(pair):
    recorder = Recorder(pair)
    program = pair.load(None)
    buffers, calls = run_pair(pair, recorder, program, 3)
    assert calls["cuStreamEndCapture"] == calls["cuStreamDestroy_v2"] == calls["cuGraphLaunch"] == 1
    assert recorder.run(program, *buffers) == {"cuGraphLaunch": 1}
    # Past the calls that are remembered, a graph must not be taken over with its old arguments.
    for n in range(REMEMBERED + 2):
        run_pair(pair, recorder, program, 1 + n % 2)
    assert "cuGraphLaunch" not in run_pair(pair, recorder, program, 2, offset=4)[1]


@pytest.mark.parametrize(
    "failing",
    [
        "cublasLtCreate",
        "cublasLtMatmulDescCreate",
        "cublasLtMatmulDescSetAttribute",
        "cublasLtMatrixLayoutCreate",
        "cublasLtMatrixLayoutSetAttribute",
        "cublasLtMatmulPreferenceCreate",
        "cublasLtMatmulPreferenceSetAttribute",
        "cublasLtMatmulAlgoGetHeuristic",
        "cublasLtMatmul",
        "every algorithm",
    ],
)
def test_a_failure_is_reported_and_leaves_the_program_usable(pair, monkeypatch, failing):
    recorder = Recorder(pair)
    program = pair.load(None)
    monkeypatch.setenv("STAND_IN_FAILS", failing)
    message = (
        f"{failing} failed with CUBLAS_STATUS_EXECUTION_FAILED"
        if "cublas" in failing
        else "no algorithm for the f32 matmul"
    )
    with pytest.raises(LuminalError, match=f"program.mlir:.*{message}"):
        run_pair(pair, recorder, pair.load(None) if failing == "cublasLtCreate" else program, 2)
    monkeypatch.delenv("STAND_IN_FAILS")
    run_pair(pair, recorder, program, 2)


def test_the_entry_point_of_host_functions(pair):
    a, b = np.arange(6).reshape(2, 3), np.arange(12).reshape(4, 3)
    program = pair.load(None)
    tensors = program.arguments()
    for tensor, values in zip(tensors, (b, a, np.full((2, 4), np.nan)), strict=True):
        tensor.rank = 2
        pair.put(tensor, values)

    def call(leading):
        pointers = [c_uint64(tensor.data) for tensor in tensors]
        layouts = (c_int64 * 9)(0, leading, 0, 0, 3, 0, 0, 4, 0)
        sizes = (c_int64 * 4)(1, 4, 2, 3)
        program.check(
            program.api.luminalCallCublas(
                *pointers, c_uint64(0), c_int64(0), sizes, layouts, 1, 1, 1, 0, 0
            )
        )

    call(3)
    assert_array_equal(pair.get(tensors[2]), a @ b.T)
    with pytest.raises(LuminalError, match="columns of 3 elements that are only 2 apart"):
        call(2)
