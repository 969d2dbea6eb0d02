"""Calls libLuminalRuntime as a program would, with the emulator as the driver."""

import ctypes
from collections import Counter
from ctypes import byref, c_size_t, c_uint64, c_void_p

import numpy as np
from luminal_runtime import Program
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
        self.bundle, self.driver, self.programs = bundle, ctypes.CDLL(DRIVER), []
        self.context, self.stream = c_void_p(), c_void_p()
        self.programs_driver = DRIVER
        self.call("luminalEmulatorConfigure", (ctypes.c_int32 * 3)(90))
        self.call("cuInit", 0)
        self.call("cuCtxCreate_v2", byref(self.context), 0, 0)
        self.call("cuStreamCreate", byref(self.stream), 0)

    def close(self):
        for program in self.programs:
            program.unload()
        self.call("cuCtxDestroy_v2", self.context)

    def call(self, name, *arguments):
        assert getattr(self.driver, name)(*arguments) == 0, name

    def load(self, function):
        self.programs.append(Program(LIBRARY, self.bundle, function, self.programs_driver))
        return self.programs[-1]

    def put(self, tensor, values, offset=0):
        array, pointer = np.array(values, np.float32), c_uint64()
        self.call("cuMemAlloc_v2", byref(pointer), c_size_t(max(array.nbytes, 1) + offset))
        tensor.data, tensor.sizes[: array.ndim] = pointer.value + offset, array.shape
        self.call("cuMemcpyHtoD_v2", c_uint64(tensor.data), array.ctypes, c_size_t(array.nbytes))

    def get(self, tensor):
        array = np.empty(tensor.shape, np.float32)
        self.call("cuStreamSynchronize", self.stream)
        self.call("cuMemcpyDtoH_v2", array.ctypes, c_uint64(tensor.data), c_size_t(array.nbytes))
        return array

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
