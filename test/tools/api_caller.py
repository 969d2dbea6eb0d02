"""Calls libLuminalRuntime as a program would, with the emulator as the driver."""

import ctypes
from collections import Counter
from ctypes import c_void_p

import numpy as np
from luminal._c_api import Program
from luminal._driver import Emulator
from tool_runner import BUILD

LIBRARY, DRIVER = BUILD / "lib/libLuminalRuntime.so", BUILD / "lib/emulator/libcuda.so.1"
# How many calls of a short plan the runtime remembers.
REMEMBERED = 128
AROUND_A_RUN = (
    "cuCtxGetCurrent",
    "cuThread",
    "cuStreamIsCapturing",
    "cuEvent",
    "cuStreamWaitEvent",
)


class Caller:
    """A program that has its own context and stream."""

    def __init__(self, bundle):
        self.driver = Emulator(DRIVER)
        self.call = self.driver.call
        self.bundle, self.programs, self.programs_driver = bundle, [], DRIVER
        self.driver.open(90)
        self.context = self.driver.context
        self.stream = self.driver.get(c_void_p, "cuStreamCreate", 0)

    def close(self):
        for program in self.programs:
            program.unload()
        self.driver.close()

    def load(self, function):
        self.programs.append(Program(LIBRARY, self.bundle, function, self.programs_driver))
        return self.programs[-1]

    def put(self, tensor, values, offset=0):
        array = np.array(values, np.float32)
        tensor.data = self.driver.allocate(max(array.nbytes, 1) + offset) + offset
        tensor.sizes[: array.ndim] = array.shape
        self.driver.write(tensor.data, array)

    def get(self, tensor):
        self.call("cuStreamSynchronize", self.stream)
        return self.driver.read(tensor.data, np.empty(tensor.shape, np.float32))

    def prepare(self, function, *inputs, offset=0):
        program = self.load(function)
        return program, *self.buffers(program, *inputs, offset=offset)

    def buffers(self, program, *inputs, offset=0):
        arguments = program.arguments()
        for argument, values in zip(arguments, inputs, strict=True):
            self.put(argument, values, offset)
        results, _ = program.infer(arguments)
        for result in results:
            if not result.data:
                self.put(result, np.full(result.shape, np.nan), offset)
        return arguments, results


class Recorder:
    """Stands between the runtime and the emulator."""

    def __init__(self, caller, name="RecordingDriver"):
        caller.programs_driver = BUILD / f"test/unit/Runtime/lib{name}.so"
        self.library = ctypes.CDLL(caller.programs_driver)
        self.library.takeCalls.restype = ctypes.c_char_p
        self.library.refuse(b"")
        self.caller = caller

    def run(self, program, arguments, results, *workspace):
        """The driver calls that queue a run's steps. `calls` has the others too, in order."""
        self.library.takeCalls()
        program.run(arguments, results, *workspace, stream=self.caller.stream.value)
        self.calls = self.library.takeCalls().decode().split()
        return Counter(call for call in self.calls if not call.startswith(AROUND_A_RUN))
