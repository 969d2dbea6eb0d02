"""The CUDA driver through ctypes, for the tuner, the benchmarks and the tests."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from ctypes import byref, c_char_p, c_float, c_int, c_int64, c_size_t, c_uint64, c_void_p
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
# CUdevice_attribute in cuda.h.
MULTIPROCESSORS, MAJOR, MINOR, SHARED_BYTES_PER_BLOCK = 16, 75, 76, 97
# The fields of LuminalEmulatorCounters.
COUNTERS = (
    "warp_instructions",
    "mma_flops",
    "global_load_bytes",
    "global_store_bytes",
    "bank_conflicts",
)


class LuminalError(Exception):
    pass


@dataclass
class Gpu:
    name: str
    capability: int
    multiprocessors: int
    shared_bytes: int
    emulated: bool


class Driver:
    """Its work goes to the first GPU, on the default stream of the current context."""

    def __init__(self, path: str | Path = "libcuda.so.1") -> None:
        try:
            self.library = ctypes.CDLL(str(path))
        except OSError as error:
            raise LuminalError(f"cannot load the CUDA driver: {error}") from None

    def call(self, entry_point: str, *arguments: object) -> None:
        if code := getattr(self.library, entry_point)(*arguments):
            name = c_char_p()
            self.library.cuGetErrorName(code, byref(name))
            raise LuminalError(self.explain(entry_point, (name.value or b"").decode() or str(code)))

    def explain(self, entry_point: str, result: str) -> str:
        return f"{entry_point} failed with {result}"

    def get(self, kind: Callable[[], Any], entry_point: str, *arguments: object) -> Any:
        """Calls a function whose first argument receives its answer."""
        answer = kind()
        self.call(entry_point, byref(answer), *arguments)
        return answer

    def attribute(self, number: int) -> int:
        return int(self.get(c_int, "cuDeviceGetAttribute", number, 0).value)

    @property
    def capability(self) -> int:
        return 10 * self.attribute(MAJOR) + self.attribute(MINOR)

    def use_primary_context(self) -> None:
        self.call("cuInit", 0)
        self.call("cuCtxSetCurrent", self.get(c_void_p, "cuDevicePrimaryCtxRetain", 0))

    def load_module(self, ptx: str) -> Any:
        return self.get(c_void_p, "cuModuleLoadData", ptx.encode())

    def load(self, ptx: str, name: str) -> Any:
        return self.get(c_void_p, "cuModuleGetFunction", self.load_module(ptx), name.encode())

    def launch_kernel(
        self,
        kernel: c_void_p,
        grid: Sequence[int],
        block: Sequence[int],
        values: Sequence[Any],
        shared_bytes: int = 0,
    ) -> None:
        """Waits for the kernel. `values` are its parameters, as ctypes objects."""
        pointers = (c_void_p * len(values))(*map(ctypes.addressof, values))
        sizes = (*(*grid, 1, 1)[:3], *(*block, 1, 1)[:3])
        self.call("cuLaunchKernel", kernel, *sizes, shared_bytes, None, pointers, None)
        self.wait()

    def wait(self) -> None:
        self.call("cuCtxSynchronize")

    def allocate(self, size: int, byte: int | None = None) -> int:
        pointer = self.get(c_uint64, "cuMemAlloc_v2", c_size_t(max(size, 1)))
        if byte is not None:
            self.call("cuMemsetD8_v2", pointer, byte, c_size_t(size))
        return int(pointer.value)

    def free(self, pointer: int) -> None:
        self.call("cuMemFree_v2", c_uint64(pointer))

    def poison(self, pointer: int, size: int) -> None:
        """With bytes that are NaN in every float type, and -1 in every integer type."""
        if size:
            self.call("cuMemsetD8Async", c_uint64(pointer), 0xFF, c_size_t(size), None)

    def copy(self, target: int, source: int, size: int) -> None:
        if size:
            pointers = c_uint64(target), c_uint64(source)
            self.call("cuMemcpyDtoDAsync_v2", *pointers, c_size_t(size), None)

    def fill(self, pointer: int, size: int, pattern: Array) -> None:
        """Repeats the pattern by doubling it on the device."""
        filled = min(size, pattern.nbytes)
        if filled:
            self.call("cuMemcpyHtoD_v2", c_uint64(pointer), pattern.ctypes, c_size_t(filled))
        while filled < size:
            self.copy(pointer + filled, pointer, min(filled, size - filled))
            filled *= 2

    def write(self, pointer: int, array: Array) -> None:
        self.call("cuMemcpyHtoD_v2", c_uint64(pointer), array.ctypes, c_size_t(array.nbytes))

    def read(self, pointer: int, array: Array) -> Array:
        self.call("cuMemcpyDtoH_v2", array.ctypes, c_uint64(pointer), c_size_t(array.nbytes))
        return array

    @cached_property
    def events(self) -> list[c_void_p]:
        return [self.get(c_void_p, "cuEventCreate", 0) for _ in range(2)]

    def time(self, queue_work: Callable[[], None]) -> float:
        """In microseconds. The device must be busy already, or the host's delay counts too."""
        start, end = self.events
        self.call("cuEventRecord", start, None)
        queue_work()
        self.call("cuEventRecord", end, None)
        self.call("cuEventSynchronize", end)
        return 1000 * float(self.get(c_float, "cuEventElapsedTime", start, end).value)


class Emulator(Driver):
    """With the functions of include/Luminal/Emulator/Extensions.h."""

    def explain(self, entry_point: str, result: str) -> str:
        self.library.luminalEmulatorLastError.restype = c_char_p
        return f"{result}: {self.library.luminalEmulatorLastError().decode(errors='replace')}"

    def configure(
        self, capability: int = 0, multiprocessors: int = 0, shared_bytes: int = 0
    ) -> None:
        self.call(
            "luminalEmulatorConfigure", (c_int * 3)(capability, multiprocessors, shared_bytes)
        )

    def open(self, capability: int, multiprocessors: int = 0) -> None:
        """Makes a context of its own current, on such a chip."""
        self.configure(capability, multiprocessors)
        self.call("cuInit", 0)
        self.context = self.get(c_void_p, "cuCtxCreate_v2", 0, 0)

    def close(self) -> None:
        self.choose_blocks([])
        self.call("cuCtxDestroy_v2", self.context)

    def choose_blocks(self, blocks: Sequence[int]) -> None:
        chosen = (c_int64 * len(blocks))(*blocks)
        self.call("luminalEmulatorChooseBlocks", chosen, c_uint64(len(blocks)))

    def counters(self) -> dict[str, int]:
        """Of the last launch."""
        values = self.get(c_uint64 * len(COUNTERS), "luminalEmulatorLastCounters")
        return dict(zip(COUNTERS, values, strict=True))


def find_gpu() -> Gpu:
    """The first GPU of the system's driver."""
    driver, name = Driver(), ctypes.create_string_buffer(256)
    driver.call("cuInit", 0)
    driver.call("cuDeviceGetName", name, len(name), 0)
    return Gpu(
        name=name.value.decode(errors="replace"),
        capability=driver.capability,
        multiprocessors=driver.attribute(MULTIPROCESSORS),
        shared_bytes=driver.attribute(SHARED_BYTES_PER_BLOCK),
        emulated=hasattr(driver.library, "luminalEmulatorConfigure"),
    )
