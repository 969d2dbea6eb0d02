"""Checks matmuls through cuBLASLt against NumPy: launched directly, replayed, and captured."""

import json
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from ctypes import byref, c_size_t, c_uint64, c_void_p
from pathlib import Path

import luminal
import numpy as np
from luminal._c_api import Program
from luminal._driver import Driver, LuminalError
from luminal._graphs.dtypes import Array
from luminal._home import HOME

from gpu.contractions import TF32_TOLERANCE, TOLERANCES, Contraction, contractions
from gpu.isolation import Row
from gpu.machine import Machine


class CheckError(Exception):
    pass


def call(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    if done.returncode != 0:
        raise CheckError(done.stderr.strip() or f"{command[0]} ended with {done.returncode}")


def worst_error(got: Array, want: Array) -> float:
    """Over an element's own size plus its row's mean size. NaN counts as infinite."""
    if got.shape != want.shape or not np.isfinite(got).all():
        return np.inf
    if want.size == 0:
        return 0
    got, want = (np.atleast_1d(each).astype(np.float64) for each in (got, want))
    size = np.abs(want) + np.abs(want).mean(-1, keepdims=True)
    return float((np.abs(got - want) / np.maximum(size, 1e-300)).max())


def run_directly(case: Contraction, bundle: Path, inputs: Sequence[Array]) -> list[Array]:
    with tempfile.TemporaryDirectory() as scratch:
        folder, words = Path(scratch), []
        for index, values in enumerate(inputs):
            np.save(folder / f"in{index}.npy", values)
            words.append(f"--input={folder}/in{index}.npy")
        outputs = [folder / f"out{index}.npy" for index in range(len(case.program.results))]
        words += [*(f"--output={path}" for path in outputs), f"--report={folder}/report.json"]
        call(HOME / "bin/luminal-run", bundle, "--device=cuda", *words)
        results = [np.load(path) for path in outputs]
        launches = json.loads((folder / "report.json").read_text())["launches"]
    calls = sum("library" in launch for launch in launches)
    if calls != (case.calls if results[0].size else 0):
        raise CheckError(f"it made {calls} calls of the library")
    return results


class Caller(Driver):
    """A user of the C API, with a context and a stream of its own."""

    def __init__(self) -> None:
        super().__init__()
        self.use_primary_context()
        self.stream = self.get(c_void_p, "cuStreamCreate", 1)

    def upload(self, array: Array) -> int:
        """At an address that is aligned to 16 bytes and no more."""
        pointer = self.allocate(array.nbytes + 16) + 16
        self.write(pointer, array)
        return pointer

    def capture(self, work: Callable[[], None]) -> Callable[[], None]:
        graph, executable = c_void_p(), c_void_p()
        self.call("cuStreamBeginCapture_v2", self.stream, 0)
        try:
            work()
        finally:
            self.call("cuStreamEndCapture", self.stream, byref(graph))
        self.call("cuGraphInstantiateWithFlags", byref(executable), graph, c_uint64(0))
        return lambda: self.call("cuGraphLaunch", executable, self.stream)

    def require_same_bits(
        self, case: Contraction, program: Program, inputs: Sequence[Array], direct: Sequence[Array]
    ) -> None:
        arguments = program.arguments()
        for argument, tensor, values in zip(arguments, case.program.arguments, inputs, strict=True):
            argument.data = self.upload(tensor.dtype.to_bits(values))
            argument.sizes[: values.ndim] = values.shape
        results, _ = program.infer(arguments)
        wanted = [t.dtype.to_bits(x) for t, x in zip(case.program.results, direct, strict=True)]
        for result, bits in zip(results, wanted, strict=True):
            result.data = self.upload(bits)

        def run() -> None:
            program.run(arguments, results, stream=self.stream.value or 0)

        for way in ("as a new graph", "replayed", "in the caller's graph"):
            for result, bits in zip(results, wanted, strict=True):
                self.call("cuMemsetD8_v2", c_uint64(result.data), 0xFF, c_size_t(bits.nbytes))
            self.call("cuCtxSynchronize")
            (self.capture(run) if "caller" in way else run)()
            self.call("cuStreamSynchronize", self.stream)
            for result, bits in zip(results, wanted, strict=True):
                if not np.array_equal(self.read(result.data, np.empty_like(bits)), bits):
                    raise CheckError(f"{way}, it gives other bits than launched directly")


def check(case: Contraction, bundle: Path, sizes: dict[str, int], caller: Caller) -> float:
    inputs = case.program.random_inputs(0, **sizes)
    direct, worst = run_directly(case, bundle, inputs), 0.0
    for tensor, got, want in zip(
        case.program.results, direct, case.program.evaluate(inputs), strict=True
    ):
        error, tolerance = (
            worst_error(got, want),
            TF32_TOLERANCE if case.tf32 else TOLERANCES[tensor.dtype],
        )
        if not error <= tolerance:
            raise CheckError(f"an error of {error:.2g}, where {tolerance:.2g} is allowed")
        worst = max(worst, error)
    program = Program(HOME / "lib/libLuminalRuntime.so", bundle)
    try:
        caller.require_same_bits(case, program, inputs, direct)
    finally:
        program.unload()
    return worst


def check_all(machine: Machine) -> Iterator[Row]:
    caller, errors, failures = Caller(), [], []
    for case in contractions():
        options = machine.options(use_cublas=True, allow_tf32=case.tf32)
        with tempfile.NamedTemporaryFile(suffix=".bundle") as bundle:
            luminal.parse(case.program.mlir()).compile("cuda", **options).save(bundle.name)
            for sizes in case.sizes + (() if machine.gpu.emulated else case.gpu_sizes):
                try:
                    errors.append(check(case, Path(bundle.name), sizes, caller))
                except (CheckError, LuminalError) as error:
                    failures.append(f"{case.name} {sizes}: {error}")
    yield {"error": max(errors, default=None), "failure": "\n".join(failures) or None}
