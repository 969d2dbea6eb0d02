"""Runs jobs in a worker process, so that a fault or a hang loses one candidate and no more."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

from luminal._driver import Gpu, LuminalError, find_gpu
from luminal._home import HOME

from .jobs import (
    EMULATOR,
    LIBRARY_RECIPE,
    Job,
    Outcome,
    Result,
    Target,
    TuneError,
    make_result,
)

# The reference is slow, and a context or a library takes a while to start. They get this many
# times a candidate's limit, and at least these seconds.
PATIENCE, LEAST_PATIENCE = 6, 60
MOST_KILLS = 2


@dataclass(frozen=True)
class Device:
    name: str
    # None for the emulator, which plays any chip.
    gpu: Gpu | None = None

    @staticmethod
    def find(kind: str) -> Device:
        """Of the kind `auto`, `cuda` or `emulator`."""
        has_emulator = (HOME / "lib/emulator/libcuda.so.1").exists()
        if kind == "emulator":
            if not has_emulator:
                raise TuneError(f"there is no emulator in {HOME / 'lib'}")
            return Device(EMULATOR)
        try:
            gpu = find_gpu()
        except LuminalError as error:
            if kind == "cuda" or not has_emulator:
                raise TuneError(f"there is no GPU: {error}") from None
            return Device(EMULATOR)
        # The system's driver may be the emulator too.
        return Device(EMULATOR) if gpu.emulated else Device(gpu.name, gpu)

    def require_fit(self, target: Target) -> None:
        """A time is stored under its target, so it must come from such a chip."""
        if (gpu := self.gpu) and (gpu.capability, gpu.multiprocessors) != (
            target.capability,
            target.multiprocessors,
        ):
            raise TuneError(
                f"the candidates are for {target.chip} with {target.multiprocessors} "
                f"multiprocessors, but {gpu.name} wants {' '.join(self.compiler_flags())}"
            )

    def compiler_flags(self) -> list[str]:
        if not self.gpu:
            return []
        chip = f"sm_{self.gpu.capability}{'a' * (self.gpu.capability == 90)}"
        return [f"--chip={chip}", f"--sm-count={self.gpu.multiprocessors}"]


class WorkerProcess:
    def __init__(self, device: Device, target: Target) -> None:
        def prepend(name: str, folder: Path) -> dict[str, str]:
            return {name: os.pathsep.join(filter(None, [str(folder), os.environ.get(name)]))}

        environment = os.environ | prepend("PYTHONPATH", Path(__file__).resolve().parents[2])
        if not device.gpu:
            environment.pop("LUMINAL_EMULATOR_BLOCKS", None)
            environment |= prepend("LD_LIBRARY_PATH", HOME / "lib/emulator") | {
                "LUMINAL_EMULATOR_CAPABILITY": str(target.capability),
                "LUMINAL_EMULATOR_MULTIPROCESSORS": str(target.multiprocessors),
                # Reaching the limit would look like a fault.
                "LUMINAL_EMULATOR_INSTRUCTION_LIMIT": str(1 << 62),
            }
        self.folder = tempfile.TemporaryDirectory(prefix="luminal-tune-")
        self.connection, theirs = Pipe()
        command = [sys.executable, "-P", "-m", f"{__package__}.worker"]
        with theirs:
            self.process = subprocess.Popen(
                [*command, str(theirs.fileno()), self.folder.name, device.name],
                stdin=subprocess.PIPE,
                env=environment,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    def send(self, request: object) -> None:
        # If it has ended, `receive` tells why.
        with suppress(ConnectionError):
            self.connection.send(request)

    def receive(self, seconds: float) -> tuple[str, Any]:
        try:
            if not self.connection.poll(seconds):
                return "hang", f"it was stopped after {seconds:g} s"
            message: tuple[str, Any] = self.connection.recv()
        except (EOFError, OSError):
            status = self.process.wait()
            if status >= 0:
                return "error", f"it ended with status {status}"
            # No kernel can send these, so the candidate is not to blame.
            is_killed = -status in (signal.SIGKILL, signal.SIGTERM)
            return (
                "kill" if is_killed else "fault",
                f"the worker got {signal.Signals(-status).name}",
            )
        return message

    def stop(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()
        self.connection.close()
        self.folder.cleanup()


class Supervisor:
    """For one device, and jobs of one target."""

    def __init__(self, device: Device, timeout: float | None) -> None:
        self.device, self.timeout = device, timeout or (10 if device.gpu else 120)
        self.worker: WorkerProcess | None = None

    def close(self) -> None:
        if self.worker:
            self.worker.stop()
            self.worker = None

    def attempt(self, job: Job, results: dict[str, Result]) -> tuple[str, str | None, str]:
        """Adds to the results. How it ended, whose code was running then, and why."""
        self.worker = self.worker or WorkerProcess(self.device, job.target)
        self.worker.send((job, set(results)))
        running, patience = None, max(LEAST_PATIENCE, PATIENCE * self.timeout)
        while True:
            is_slow = running in (None, LIBRARY_RECIPE)
            kind, contents = self.worker.receive(patience if is_slow else self.timeout)
            if kind == "at":
                running = contents
            elif kind == "results":
                results |= {result.recipe: result for result in contents}
            else:
                return kind, running, contents

    def run(self, job: Job) -> list[Result]:
        """One result for each candidate."""
        self.device.require_fit(job.target)
        results, kills = dict[str, Result](), 0
        while left := [each for each in job.candidates if each.recipe not in results]:
            ending, running, why = self.attempt(job, results)
            if ending == "done":
                break
            self.close()
            kills += ending == "kill"
            if ending == "error":
                raise TuneError(f"the worker failed: {why}")
            if ending == "kill" and kills < MOST_KILLS:
                continue
            outcome = {"fault": Outcome.FAULTED, "hang": Outcome.HUNG}.get(ending)
            if running is None:
                outcome, why = None, f"the reference did not run: {why}"
            for each in left:
                if running in (None, each.recipe) and each.recipe not in results:
                    verdict = outcome or Outcome.UNCHECKED, why
                    results[each.recipe] = make_result(job, each, self.device.name, *verdict)
        return [results[each.recipe] for each in job.candidates]


class LocalPool:
    """The first GPU, or one emulator. `cluster.RayPool` has the same members."""

    def __init__(self, kind: str, timeout: float | None) -> None:
        self.devices = [Device.find(kind)]
        self.supervisor = Supervisor(self.devices[0], timeout)

    def run(self, jobs: Iterable[Job], device: str) -> Iterator[list[Result]]:
        return map(self.supervisor.run, jobs)

    def close(self) -> None:
        self.supervisor.close()
