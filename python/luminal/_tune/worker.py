"""The process that touches the device. A fault ends its use of the device, and so the process.

Before each step it tells the supervisor whose code is about to run.
"""

from __future__ import annotations

import math
import os
import shutil
import signal
import sys
import threading
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from multiprocessing.connection import Connection
from pathlib import Path

from luminal._c_api import Program
from luminal._driver import Driver, LuminalError

from .data import DATA, Data
from .jobs import EMULATOR, LIBRARY_RECIPE, Candidate, Job, Outcome, Result, make_result
from .scores import Score, count_work, estimate, race
from .scratch import Scratch, load

# Several times the L2 cache of any GPU. Writing it also lets the host run ahead of the device.
FLUSH_BYTES = 512 << 20
LEAST_TELLING_SHARE = 0.2


class Worker:
    def __init__(self, connection: Connection, folder: Path, device: str) -> None:
        self.connection, self.folder, self.driver = connection, folder, Driver()
        self.driver.use_primary_context()
        self.device, self.emulated = device, device == EMULATOR
        self.flush = 0 if self.emulated else self.driver.allocate(FLUSH_BYTES)
        self.find_comparer = cache(self.load_comparer)

    def save(self, bundle: bytes) -> Path:
        path = self.folder / "program.bundle"
        path.write_bytes(bundle)
        return path

    def load_comparer(self, bundle: bytes, function: str) -> Program:
        return load(self.save(bundle), function)

    def enter(self, recipe: str | None) -> None:
        """None stands for the reference, and for the worker's own steps."""
        self.connection.send(("at", recipe))


class Trial:
    """One job."""

    def __init__(self, worker: Worker, job: Job, cleanup: ExitStack) -> None:
        self.worker, self.job, self.cleanup = worker, job, cleanup
        self.programs: dict[str, Program] = {}
        find_comparer = partial(worker.find_comparer, job.comparer)
        self.scratch = Scratch(worker.driver, self.load(job.reference), find_comparer, cleanup)
        self.data = self.choose_data()

    def load(self, bundle: bytes) -> Program:
        program = load(self.worker.save(bundle))
        self.cleanup.callback(program.unload)
        return program

    def choose_data(self) -> Data | None:
        for data in DATA:
            self.worker.enter(None)
            if self.scratch.prepare(data, self.job) >= LEAST_TELLING_SHARE:
                return data
        return None

    def result(self, candidate: Candidate, outcome: Outcome, why: str = "") -> Result:
        return make_result(self.job, candidate, self.worker.device, outcome, why)

    def find_objection(self, candidate: Candidate) -> tuple[Outcome, str] | None:
        if self.data is None:
            return (
                Outcome.UNCHECKED,
                "on all data tried, the reference is mostly zero or not finite",
            )
        is_library = candidate.recipe == LIBRARY_RECIPE
        if is_library and self.worker.emulated:
            return Outcome.UNAVAILABLE, "the emulator cannot run cuBLASLt"
        self.worker.enter(candidate.recipe)
        try:
            program = self.load(candidate.bundle)
            self.scratch.admit(program)
            if is_library:
                self.scratch.launch(program)
        except LuminalError as error:
            self.worker.driver.wait()
            return Outcome.UNAVAILABLE, str(error)
        # A second run catches a race that the first escaped, and a store into the inputs. The
        # emulator sees races by itself.
        for _ in range(1 if self.worker.emulated else 2):
            if not (error_found := self.scratch.check(program)) <= self.job.tolerance:
                allowed = f"{self.job.tolerance:.2g} is allowed"
                return Outcome.WRONG, f"an error of {error_found:.2g}, where {allowed}"
        self.programs[candidate.recipe] = program
        return None

    def time_once(self, recipe: str) -> float:
        self.worker.enter(recipe)
        self.worker.driver.poison(self.worker.flush, FLUSH_BYTES)
        return self.worker.driver.time(partial(self.scratch.launch, self.programs[recipe]))

    def estimate_all(self, candidates: list[Candidate]) -> dict[str, Score]:
        inputs, scores = self.scratch.save_inputs(self.worker.folder), {}
        for candidate in candidates:
            self.worker.enter(candidate.recipe)
            bundle = self.worker.save(candidate.bundle)
            launches = count_work(bundle, inputs, len(self.scratch.results))
            scores[candidate.recipe] = estimate(launches, self.job.target)
        return scores

    def run(self, passed_over: set[str]) -> None:
        right = []
        for candidate in self.job.candidates:
            if candidate.recipe in passed_over:
                continue
            if not (objection := self.find_objection(candidate)):
                right.append(candidate)
                continue
            self.worker.connection.send(("results", [self.result(candidate, *objection)]))
            if objection[0] == Outcome.WRONG and self.data:
                # It may have written anywhere, and the next must not be blamed for that.
                self.worker.enter(None)
                self.scratch.prepare(self.data, self.job)

        if self.worker.emulated:
            scores = self.estimate_all(right)
        else:
            scores = race([candidate.recipe for candidate in right], self.time_once)
        baseline, results = scores.get(self.job.candidates[0].recipe), []
        for candidate in right:
            score = scores[candidate.recipe]
            results.append(
                replace(
                    self.result(candidate, Outcome.RIGHT),
                    microseconds=score.microseconds,
                    baseline_microseconds=baseline.microseconds if baseline else None,
                    noise=math.hypot(score.noise, baseline.noise if baseline else 0),
                )
            )
        self.worker.connection.send(("results", results))
        self.worker.enter(None)


def end_with_supervisor(folder: Path) -> None:
    """Standard input closes however the supervisor ends."""
    os.read(sys.stdin.fileno(), 1)
    shutil.rmtree(folder, ignore_errors=True)
    os.killpg(os.getpid(), signal.SIGKILL)


def main() -> None:
    connection, folder = Connection(int(sys.argv[1])), Path(sys.argv[2])
    watcher = threading.Thread(target=end_with_supervisor, args=[folder], daemon=True)
    watcher.start()
    try:
        try:
            worker = Worker(connection, folder, device=sys.argv[3])
        except LuminalError as error:
            raise OSError(str(error)) from None
        while True:
            job, passed_over = connection.recv()
            # After a fault, nothing can be freed.
            cleanup = ExitStack()
            Trial(worker, job, cleanup).run(passed_over)
            cleanup.close()
            connection.send(("done", None))
    except (EOFError, ConnectionError):
        pass
    except LuminalError as error:
        connection.send(("fault", str(error)))
    except Exception as error:  # A full disk, say, which is no candidate's doing.
        connection.send(("error", f"{type(error).__name__}: {error}"))
    watcher.join()


if __name__ == "__main__":
    main()
