"""A plan's tensor maps reach the kernel, and are encoded only when something changed."""

import ctypes
from ctypes import byref, c_int64, c_uint64, c_void_p

import numpy as np
import pytest
from api_caller import LIBRARY, REMEMBERED, Recorder
from luminal._driver import LuminalError
from numpy.testing import assert_array_equal
from tool_runner import PLANS, Tools

SOURCE = PLANS.with_name("tensor-maps.mlir").read_text()


@pytest.fixture(scope="module")
def plans(tmp_path_factory):
    return Tools(tmp_path_factory.mktemp("maps")).compile(SOURCE)


def table(rows, columns=32, start=1):
    return np.arange(start, start + rows * columns, dtype=np.float32).reshape(rows, columns)


def once(x):
    return np.pad(x[:, 4:28], ((0, 0), (0, 8)))


def twice(x):
    """The 128-byte swizzle moves a row's 16-byte chunk c to c xor (row mod 8)."""
    rows = np.arange(len(x))[:, None]
    return once(once(x)).reshape(-1, 8, 4)[rows, np.arange(8) ^ rows % 8].reshape(-1, 32)


@pytest.mark.parametrize("shape", [(0, 32), (0, 33), (1, 32), (19, 44)])
def test_offset_sizes_and_strides(tools, plans, shape):
    (got,) = tools.run(plans, table(*shape), flags=["--function=once"])
    assert_array_equal(got, once(table(*shape)))
    assert len(tools.report["launches"]) == 1


def test_a_stride_that_no_map_holds_is_refused_unless_the_launch_is_skipped(tools, plans):
    errors = tools.refuse(plans, table(2, 33), flags=["--function=once"])
    assert "kernel move has a stride of 33 elements; expected a multiple of 4" in errors
    tools.run(plans, table(2, 31), flags=["--function=once"])
    assert tools.report["launches"] == []


@pytest.mark.parametrize(
    ("function", "expected", "maps", "replay"),
    [("once", once, 2, "cuLaunchKernel"), ("twice", twice, 4, "cuGraphLaunch")],
)
def test_a_repeated_run_encodes_nothing(caller, recorder, function, expected, maps, replay):
    program, arguments, results = caller.prepare(function, table(11))
    assert recorder.run(program, arguments, results)["cuTensorMapEncodeTiled"] == maps
    caller.call("cuMemsetD8_v2", c_uint64(results[0].data), 0, c_uint64(table(11).nbytes))
    assert recorder.run(program, arguments, results) == {replay: 1}
    assert_array_equal(caller.get(results[0]), expected(table(11)))


def test_an_updated_graph_has_new_maps(caller, recorder):
    program = caller.load("twice")
    for start, rows in enumerate([20] + [1] * (REMEMBERED - 1) + [9, 0, 17]):
        x = table(rows, start=start)
        arguments, results = caller.buffers(program, x)
        calls = recorder.run(program, arguments, results)
        assert_array_equal(caller.get(results[0]), twice(x))
    assert calls == {
        "cuTensorMapEncodeTiled": 4,
        "cuGraphExecKernelNodeSetParams": 2,
        "cuGraphLaunch": 1,
    }


def test_a_map_describes_the_aligned_copy_of_a_buffer(caller):
    program, arguments, results = caller.prepare("twice", table(3), offset=4)
    program.run(arguments, results)
    assert_array_equal(caller.get(results[0]), twice(table(3)))


@pytest.mark.parametrize(
    ("driver", "message"),
    [
        ("RecordingDriver", "cuTensorMapEncodeTiled failed"),
        ("OldRecordingDriver", "no cuTensorMapEncodeTiled; expected a driver for CUDA 12 or later"),
    ],
)
def test_a_failed_encode_launches_nothing(caller, driver, message):
    recorder = Recorder(caller, driver)
    program, arguments, results = caller.prepare("twice", table(3))
    recorder.library.refuse(b"cuTensorMapEncodeTiled")
    with pytest.raises(LuminalError, match=message):
        program.run(arguments, results)
    assert b"Launch" not in recorder.library.takeCalls()


def test_the_encoder_of_host_functions(caller, tools):
    _, (x,), (y,) = caller.prepare("once", table(8))
    api = ctypes.CDLL(LIBRARY)
    api.luminalLastError.restype = ctypes.c_char_p

    def encode(address, columns, element_bytes=4, rank=2):
        encoded = ctypes.create_string_buffer(128)
        lists = ((c_int64 * 2)(*pair) for pair in [(columns, 8), (1, 32), (32, 8)])
        if api.luminalEncodeTensorMap(encoded, c_uint64(address), element_bytes, rank, *lists, 128):
            raise LuminalError(api.luminalLastError().decode())
        return encoded

    module, kernel = c_void_p(), c_void_p()
    caller.call("cuModuleLoadData", byref(module), tools.compile(SOURCE, "--emit=ptx").read_bytes())
    caller.call("cuModuleGetFunction", byref(kernel), module, b"move")
    values = [c_int64(8), c_uint64(), c_uint64(), encode(x.data + 16, 24), encode(y.data, 32)]
    parameters = (c_void_p * 5)(*map(ctypes.addressof, values))
    caller.call("cuLaunchKernel", kernel, 2, 1, 1, 1, 1, 1, 1032, None, parameters, None)
    assert_array_equal(caller.get(y), once(table(8)))
    with pytest.raises(LuminalError, match="has 6 axes"):
        encode(x.data, 24, rank=6)
    with pytest.raises(LuminalError, match="elements of 3 bytes"):
        encode(x.data, 24, element_bytes=3)
