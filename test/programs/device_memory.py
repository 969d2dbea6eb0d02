"""Runs a program through the C API on the emulator, on buffers that the test lays out itself."""

import json
import math
import subprocess
from dataclasses import dataclass

import numpy as np
from luminal._c_api import Program
from luminal._driver import Emulator
from luminal._graphs import DType
from program_runner import BUILD

LIBRARY, DRIVER = BUILD / "lib/libLuminalRuntime.so", BUILD / "lib/emulator/libcuda.so.1"


class Device(Emulator):
    def __init__(self, folder):
        super().__init__(DRIVER)
        self.folder = folder
        self.open(80)

    def buffer(self, shape, dtype, skipped=0, zeroed=True):
        """It starts `skipped` elements into its allocation. Untouched pages take no room."""
        pointer = self.allocate(
            (math.prod(shape) + skipped) * dtype.itemsize, 0 if zeroed else None
        )
        return Buffer(self, pointer + skipped * dtype.itemsize, tuple(shape), dtype)

    def run(self, graph, *inputs, skipped=0):
        """Gives the results' buffers, and leaves the compiler's report in `launches`."""
        bundle, report = self.folder / "program.bundle", self.folder / "report.json"
        command = [BUILD / "bin/luminal-compile", "-", "-o", bundle, f"--report={report}"]
        subprocess.run(command, input=graph.mlir(), text=True, timeout=120, check=True)
        self.launches = json.loads(report.read_text())["launches"]
        program = Program(LIBRARY, bundle, None, DRIVER)
        try:
            arguments, outputs = program.arguments(), []
            for argument, buffer in zip(arguments, inputs, strict=True):
                argument.data, argument.sizes[: argument.rank] = buffer.address, buffer.shape
            results, _ = program.infer(arguments)
            for result, tensor in zip(results, graph.results, strict=True):
                if not result.data:
                    result.data = self.buffer(result.shape, tensor.dtype, skipped, False).address
                outputs.append(Buffer(self, result.data, result.shape, tensor.dtype))
            program.run(arguments, results)
        finally:
            program.unload()
        return outputs


@dataclass
class Buffer:
    """It is read and written in runs of elements. A negative coordinate counts from the end."""

    device: Device
    address: int
    shape: tuple[int, ...]
    dtype: DType

    def pointer(self, place):
        place = [at % size for at, size in zip(place, self.shape, strict=True)]
        offset = int(np.ravel_multi_index(place, self.shape))
        return self.address + offset * self.dtype.itemsize

    def write(self, place, values):
        bits = np.ascontiguousarray(self.dtype.to_bits(values))
        self.device.write(self.pointer(place), bits)

    def read(self, place, shape):
        bits = np.empty(shape, f"u{self.dtype.itemsize}")
        self.device.read(self.pointer(place), bits)
        return self.dtype.from_bits(bits)
