"""Checks the compiler's values on this machine's GPU, and times it beside its peers.

The run has parts, and each stops within --seconds. Later runs add to the same results.
"""

import argparse
import os
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

from luminal._driver import LuminalError, find_gpu
from verdicts import judge_speeds, list_misses, markdown, verdict_table, with_targets

from gpu import parts
from gpu.isolation import Isolation, Row
from gpu.machine import Machine
from gpu.report import Results, describe, outcome_of

SECONDS_PER_CHECK = 150
# Of a part's time, the most that filling the compilers' caches may take.
SHARE_FOR_COMPILING = 0.35
# A benchmark may take this many times its equal share of the time left, but must leave the others
# enough to time Luminal and the libraries.
MOST_SHARES, RESERVED_SECONDS = 2, 10
MOST_PROCESSES = 8

Item = TypeVar("Item")


def allowance(seconds: float, benchmarks: int) -> float:
    """For the first of that many benchmarks."""
    share = seconds / benchmarks
    return min(MOST_SHARES * share, seconds - min(share, RESERVED_SECONDS) * (benchmarks - 1))


class Session:
    def __init__(self, machine: Machine, results: Results, with_compilers: bool) -> None:
        self.machine, self.results, self.with_compilers = machine, results, with_compilers
        self.outcomes: Counter[str] = Counter()
        self.isolation = Isolation(forks=True)
        probe = partial(parts.probe, machine)
        if why := self.isolation.run(probe, time.monotonic() + SECONDS_PER_CHECK)["failure"]:
            print(f"A fork cannot use the GPU, so each job imports PyTorch itself: {why}")
            self.isolation = Isolation(forks=False)

    def _side_by_side(self, run: Callable[[Item], Row], items: Iterable[Item]) -> Iterable[Row]:
        pool = ThreadPoolExecutor(min(MOST_PROCESSES, len(os.sched_getaffinity(0))))
        try:
            yield from pool.map(run, items)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _record(self, part: str, name: str, row: Row) -> None:
        if row["failure"] and (peer := row.pop("waits_for", None)) and "error" in row:
            # The peer's compiler hung or crashed, after Luminal had passed.
            row["absent"][peer], row["failure"] = row["failure"], None
        row = {"name": name, "outcome": outcome_of(name, row)} | row
        self.outcomes[row["outcome"]] += 1
        self.results.add(part, row)
        print(describe(row, self.machine.gpu.emulated), flush=True)

    def check(self, names: list[str], deadline: float) -> None:
        def run(name: str) -> Row:
            limit = min(deadline, time.monotonic() + SECONDS_PER_CHECK)
            return self.isolation.run(partial(parts.check, self.machine, name), limit)

        for name, row in zip(names, self._side_by_side(run, names), strict=True):
            self._record(parts.CHECKS, name, row)

    def time(self, part: str, names: list[str], deadline: float) -> None:
        """Compiles side by side. Then each benchmark has the GPU alone."""
        if self.with_compilers and part in parts.RACES:
            now = time.monotonic()
            limit = now + SHARE_FOR_COMPILING * (deadline - now)
            fill = partial(parts.fill_caches, self.machine, part)
            jobs = [partial(fill, name, tunes) for tunes in (False, True) for name in names]
            list(self._side_by_side(partial(self.isolation.run, deadline=limit), jobs))
        for done, name in enumerate(names):
            now = time.monotonic()
            job = partial(parts.time, self.machine, part, name, self.with_compilers)
            limit = now + allowance(deadline - now, len(names) - done)
            self._record(part, name, self.isolation.run(job, limit))


def parse_options(folder: Path) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"by default all of {', '.join(parts.NAMES)}")
    add("--only", nargs="+", default=[], metavar="NAME", help="just these programs and checks")
    add("--seconds", type=float, default=450, help="the most that a part may take")
    add("--no-compilers", action="store_true", help="leave out torch.compile and Triton")
    add("--output", type=Path, default=folder, help="the folder to write in")
    options = parser.parse_args()
    if unknown := [part for part in options.parts if part not in parts.NAMES]:
        parser.error(f"no part is called {', '.join(unknown)}; there are {', '.join(parts.NAMES)}")
    options.parts = options.parts or list(parts.NAMES)
    known = {name for part in options.parts for name in parts.NAMES[part]}
    if unknown := [name for name in options.only if name not in known]:
        parser.error(f"nothing is called {', '.join(unknown)} in {', '.join(options.parts)}")
    if not options.seconds > 0:
        parser.error(f"--seconds is {options.seconds}; expected more than 0")
    return options


def run_parts(session: Session, options: argparse.Namespace) -> None:
    for part in options.parts:
        names = [name for name in parts.NAMES[part] if name in options.only or not options.only]
        if not names:
            continue
        print(f"\n{part.capitalize()}", flush=True)
        deadline = time.monotonic() + options.seconds
        if part == parts.CHECKS:
            session.check(names, deadline)
        else:
            session.time(part, names, deadline)


def main(commit: str, folder: Path) -> int:
    options = parse_options(folder)
    try:
        machine = Machine(find_gpu(), commit)
    except LuminalError as error:
        sys.exit(f"error: {error}")
    try:
        results = Results(machine, options.output)
    except (OSError, ValueError) as error:
        sys.exit(f"error: cannot add to {options.output}/results.json: {error}; see --output")
    print(f"{machine.card}, {machine.gpu.multiprocessors} multiprocessors, at commit {commit}")
    if machine.gpu.emulated:
        print("This GPU is emulated: the sizes are small, and no time says anything of a GPU.")

    with tempfile.TemporaryDirectory(prefix="luminal-", ignore_cleanup_errors=True) as scratch:
        # A job that is stopped cannot remove its files.
        os.environ["TMPDIR"] = scratch
        # Inductor would keep Triton's cache inside its own.
        os.environ.setdefault("TRITON_CACHE_DIR", f"{scratch}/triton")
        session = Session(machine, results, not options.no_compilers)
        try:
            run_parts(session, options)
        finally:
            session.isolation.stop_all()

    if not machine.gpu.emulated and (raced := with_targets(results.parts)):
        verdicts = {machine.card: judge_speeds(raced)}
        print("", markdown(verdict_table("On a GPU", verdicts)), *list_misses(verdicts), sep="\n")
    print("\n" + ", ".join(f"{count} {outcome}" for outcome, count in session.outcomes.items()))
    print(f"Wrote {results.path}, and {results.measurements.name} for ./dev fit")
    return int(session.outcomes["failed"] > 0)
