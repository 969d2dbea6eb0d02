"""The device "cuda". test_package_cuda.py runs these with the emulator as the system's driver.

The emulator finishes all work at once, so only a capture can show which stream was used.
"""

import ctypes
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from ctypes import POINTER, PYFUNCTYPE, byref, c_char_p, c_int, c_void_p, py_object
from threading import Timer

import luminal
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from package_programs import ADD, APPEND, ELEMENTS, PAIRS, OldProducer, compiled, identity

A = np.arange(12, dtype=np.float32).reshape(3, 4)
AT, ROW = np.array([2], np.int32), np.array([[1, 2, 3]], np.float32)
DRIVER = ctypes.CDLL("libcuda.so.1")
PYTHON = ctypes.PyDLL(None)
PYTHON.PyCapsule_New.restype = py_object
PYTHON.PyCapsule_GetPointer.restype = c_void_p


def cuda(entry_point, *arguments):
    assert getattr(DRIVER, entry_point)(*arguments) == 0, entry_point


def free_bytes():
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    cuda("cuMemGetInfo_v2", byref(free), byref(total))
    return free.value


def on_gpu(values, dtype=None):
    return luminal.Array(values, dtype, "cuda")


@pytest.fixture
def stream():
    context, handle = c_void_p(), c_void_p()
    cuda("cuInit", 0)
    cuda("cuDevicePrimaryCtxRetain", byref(context), 0)
    cuda("cuCtxPushCurrent_v2", context)
    cuda("cuStreamCreate", byref(handle), 1)
    yield handle.value
    cuda("cuStreamDestroy_v2", handle)
    cuda("cuCtxPopCurrent_v2", byref(context))


@contextmanager
def captured(stream):
    """Gives a function that, after the block, runs what was queued on the stream."""
    graph, runnable, handle = c_void_p(), c_void_p(), c_void_p(stream)

    def replay():
        cuda("cuGraphInstantiateWithFlags", byref(runnable), graph, ctypes.c_uint64(0))
        cuda("cuGraphLaunch", runnable, handle)
        cuda("cuStreamSynchronize", handle)

    cuda("cuStreamBeginCapture_v2", handle, 0)
    try:
        yield replay
    finally:
        cuda("cuStreamEndCapture", handle, byref(graph))


class Description(ctypes.Structure):
    """The start of a DLTensor."""

    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", c_int),
        ("device", c_int),
        ("rank", c_int),
        ("dtype", c_int),
        ("shape", POINTER(ctypes.c_int64)),
        ("strides", POINTER(ctypes.c_int64)),
    )


class Foreign:
    """Another library's tensor, which notes the streams that it was asked to be ready for."""

    def __init__(self, array, edit=lambda tensor: None):
        self.array, self.edit, self.streams = array, edit, []

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, stream=None, max_version=None):
        self.streams.append(stream)
        capsule = self.array.__dlpack__(stream=-1, max_version=max_version)
        self.edit(Description.from_address(pointer_in(capsule) + 32))  # After the managing fields.
        return capsule


def pointer_in(capsule):
    return PYTHON.PyCapsule_GetPointer(py_object(capsule), b"dltensor_versioned")


SET_ERROR = PYFUNCTYPE(None, c_void_p, c_char_p, c_char_p)
USED, API_NAME = c_char_p(b"used_dltensor_versioned"), c_char_p(b"dlpack_exchange_api")


def library_on(stream, pool):
    """A tensor type with DLPack's exchange API, as PyTorch's, and this stream and pool."""

    @PYFUNCTYPE(c_int, py_object, POINTER(c_void_p))
    def export(tensor, out):
        capsule = tensor.array.__dlpack__(stream=-1, max_version=(1, 0))
        out[0] = pointer_in(capsule)
        return PYTHON.PyCapsule_SetName(py_object(capsule), USED)

    @PYFUNCTYPE(c_int, c_int, c_int, POINTER(c_void_p))
    def current_stream(device_type, device, out):
        out[0] = stream
        return 0

    @PYFUNCTYPE(c_int, POINTER(Description), POINTER(c_void_p), c_void_p, SET_ERROR)
    def allocate(wanted, out, context, set_error):
        if not pool or pool[-1].shape != tuple(wanted[0].shape[: wanted[0].rank]):
            set_error(context, b"MemoryError", b"the pool is empty")
            return -1
        return export(Foreign(pool.pop()), out)

    functions = [ctypes.cast(function, c_void_p) for function in (allocate, export, current_stream)]
    table = (c_void_p * 7)(1, None, *functions[:2], None, None, functions[2])

    class Tensor(Foreign):
        __dlpack_c_exchange_api__ = PYTHON.PyCapsule_New(table, API_NAME, None)
        kept = (table, allocate, export, current_stream)

    return Tensor


def test_auto_compiles_for_the_gpu_at_hand(tmp_path):
    run = luminal.parse(ADD).compile()
    assert (run.device, run.report["chip"], run.report["multiprocessors"]) == ("cuda:0", "sm_86", 5)
    run.save(tmp_path / "add.bundle")
    assert luminal.load(tmp_path / "add.bundle").device == "cuda:0"
    with pytest.raises(luminal.Error, match=r"needs compute capability 9\.0"):
        luminal.parse(ADD).compile("cuda", chip="sm_90a")
    assert_array_equal(luminal.parse(ADD).compile("emulator", chip="sm_90a")(A, A), 2 * A)
    assert_array_equal(run(A, A), 2 * A)


def test_results_stay_on_the_gpu_and_host_tensors_are_copied():
    run = compiled(ADD, "cuda")
    twice = run(on_gpu(A), np.asfortranarray(A))
    assert (twice.device, twice.__dlpack_device__()) == ("cuda:0", (2, 0))
    assert_array_equal(run(twice, OldProducer(twice)), 4 * A)
    assert_array_equal(np.from_dlpack(twice, device="cpu"), 2 * A)
    assert_array_equal(luminal.Array(Foreign(twice)), 2 * A)
    assert run.report["launches"][0]["grid"] >= 1


@pytest.mark.parametrize("values", [1, [], [[0, 1, 1], [1, 0, 0]]])
def test_every_type(values):
    sizes = "".join(f"{size}x" for size in np.shape(values))
    run = compiled(identity(*(sizes + element for element in ELEMENTS.values())), "cuda")
    results = run(*(Foreign(on_gpu(values, dtype)) for dtype in ELEMENTS))
    assert [result.dtype for result in results] == list(ELEMENTS)
    for result in results:
        assert_array_equal(result, np.array(values))


@pytest.mark.parametrize("place", [np.array, on_gpu, lambda x: Foreign(on_gpu(x))])
def test_donation_and_out(place):
    cache, sums = place(np.ones((4, 3), np.float32)), place(np.zeros(3, np.float32))
    flat, returned = compiled(APPEND, "cuda").run([cache, AT, ROW], out=[None, sums])
    assert returned is sums
    assert_array_equal(luminal.Array(sums), [4, 5, 6])
    assert_array_equal(luminal.Array(cache).numpy()[2], [1, 2, 3])
    compiled(APPEND, "cuda")(cache, AT - 2, 2 * ROW)
    assert_array_equal(flat.numpy()[:3], [2, 4, 6])


def test_a_misaligned_tensor_works_and_a_strided_one_is_refused():
    def drop_first_row(tensor):
        tensor.data += 12
        tensor.shape[0] -= 1

    def transpose(tensor):
        tensor.strides[0], tensor.strides[1] = 1, 3

    rows, run = A.reshape(4, 3), compiled(ADD, "cuda")
    assert_array_equal(run(Foreign(on_gpu(rows), drop_first_row), rows[1:]), 2 * rows[1:])
    with pytest.raises(luminal.Error, match="argument 0 of @main is on a GPU and not contiguous"):
        run(Foreign(on_gpu(A), transpose), A)


def test_a_tensor_on_the_wrong_device_is_refused():
    def on_second_gpu(tensor):
        tensor.device = 1

    for device in ("cpu", "emulator"):
        with pytest.raises(luminal.Error, match=r"is on cuda:0, but .* takes tensors on cpu"):
            compiled(ADD, device)(on_gpu(A), A)
    with pytest.raises(luminal.Error, match=r"is on cuda:1, but .* takes tensors on cuda:0"):
        compiled(ADD, "cuda")(Foreign(on_gpu(A), on_second_gpu), A)
    x = on_gpu(A)
    with pytest.raises(luminal.Error, match="overlaps"):
        compiled(ADD, "cuda").run([x, x], out=[x])


def test_a_producer_is_told_the_stream(stream):
    class TorchStream:
        cuda_stream = stream

    class ProtocolStream:
        def __cuda_stream__(self):
            return 0, stream

    x = Foreign(on_gpu(A))
    for given in (None, 0, stream, TorchStream(), ProtocolStream()):
        assert_array_equal(compiled(ADD, "cuda").run([x, A], given)[0], 2 * A)
    assert x.streams == [1, 1, stream, stream, stream]
    with pytest.raises(luminal.Error, match="the stream is 'fast'"):
        compiled(ADD, "cuda").run([x, A], "fast")


def test_work_goes_to_the_given_stream(stream):
    run, x, y = compiled(ADD, "cuda"), on_gpu(A), on_gpu(0 * A)
    with captured(stream) as replay:
        run.run([x, x], stream, [y])
        with pytest.raises(luminal.Error, match="needs a GPU's tensor in `out`"):
            run.run([x, x], stream)
        with pytest.raises(luminal.Error, match="argument 1 of @main must be on the GPU"):
            run.run([x, A], stream, [y])
    assert_array_equal(y, 0)
    replay()
    assert_array_equal(y, 2 * A)


def test_the_library_s_current_stream_and_pool_are_used(stream):
    run, pooled = compiled(ADD, "cuda"), [on_gpu(0 * A), on_gpu(0 * A)]
    other, x = Foreign(on_gpu(A)), library_on(stream, pooled.copy())(on_gpu(A))
    with captured(stream) as replay:
        y = run(other, x)
    assert (other.streams, x.streams) == ([stream], [])
    assert_array_equal(y, 0)
    replay()
    assert_array_equal(y, 2 * A)
    assert_array_equal(run(x, y), 3 * A)
    assert_array_equal(pooled, [3 * A, 2 * A])
    with pytest.raises(luminal.Error, match="cannot allocate tensor<3x4xf32>: the pool is empty"):
        run(x, x)
    # Any other stream waits for the library's. It is not asked to, as PyTorch refuses stream 2.
    for another in (0, 2):
        assert_array_equal(run.run([x, A], stream=another)[0], 2 * A)
    assert x.streams == []


def test_the_workspace_comes_from_the_library_too(stream):
    x = luminal.input("x", (3, 4))
    run = luminal.build([x], luminal.sort(x, 1)[0]).compile("cuda")
    size = run.report["workspace_bytes"]
    assert size > 0
    pool = [on_gpu(0 * A), on_gpu(np.zeros(size, np.int8))]
    y = run(library_on(stream, pool)(on_gpu(A[:, ::-1])))
    assert pool == []
    assert_array_equal(y, A)


def test_freeing_leaves_a_capture_valid(stream):
    run, x, y = compiled(ADD, "cuda"), on_gpu(A), on_gpu(0 * A)
    other = luminal.parse(APPEND).compile("cuda")
    doomed = [other, other(on_gpu(np.ones((4, 3), np.float32)), AT, ROW), on_gpu(A)]
    del other
    with captured(stream) as replay:
        doomed.clear()
        run.run([x, x], stream, [y])
    replay()
    assert_array_equal(y, 2 * A)


@pytest.mark.parametrize("has_exchange_api", [False, True])
def test_a_borrowed_tensor_lives_until_its_run_has_ended(stream, has_exchange_api):
    lend = library_on(stream, []) if has_exchange_api else Foreign

    def free_bytes_after(release):
        before = free_bytes()
        release()
        return free_bytes() - before

    run, x, y = luminal.parse(ADD).compile("cuda"), on_gpu(A), on_gpu(A)
    borrowed = [lend(on_gpu(A)), on_gpu(A)]
    DRIVER.luminalEmulatorHoldEvents(1)
    try:
        run.run(borrowed, stream, [y])
        assert free_bytes_after(borrowed.clear) == 0
    finally:
        DRIVER.luminalEmulatorHoldEvents(0)
    assert free_bytes_after(lambda: run.run([x, x], stream, [y])) == 2 * A.nbytes


def test_memory_is_given_back(stream):
    before = free_bytes()
    result = luminal.parse(ADD).compile("cuda")(A, on_gpu(A))
    assert free_bytes() == before - A.nbytes
    del result
    assert free_bytes() == before


def test_threads_share_an_executable():
    def work(size):
        x = np.full((2, size), size, np.float32)
        return np.array_equal(compiled(ADD, "cuda")(on_gpu(x), x), 2 * x)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(200)))


def test_ctrl_c():
    run, x = compiled(PAIRS, "cuda"), on_gpu(np.ones(2_000_000, np.float32))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        run(x)
    assert_array_equal(run(on_gpu([0, 1, 2], "float32")), [2, 3, 4])
