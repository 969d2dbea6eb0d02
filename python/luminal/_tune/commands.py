"""What luminal-tune's commands do. Each gives the exit status."""

from __future__ import annotations

import sys
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from . import files
from .database import Database
from .jobs import DROPPED, Job, Outcome, Result, Settled, Target, TuneError, divide, find_settled
from .outputs import refuse_overwrite, write_whole
from .progress import Progress
from .report import describe_choices, describe_job
from .supervisor import LocalPool

if TYPE_CHECKING:
    from .candidates import Compiler
    from .cluster import RayPool

    Pool = LocalPool | RayPool

# A job is what a kill loses, and what one device takes at a time. Each runs the reference anew.
CANDIDATES_PER_JOB = 32


def open_pool(options: Namespace) -> Pool:
    pool: Pool
    if options.ray is None:
        pool = LocalPool(options.device, options.timeout)
    else:
        from .cluster import RayPool

        pool = RayPool(options.ray, options.device, options.workers, options.timeout)
    names = ", ".join(sorted({device.name for device in pool.devices}))
    print(f"luminal-tune: using {len(pool.devices)} x {names}", file=sys.stderr, flush=True)
    return pool


def open_compiler(flags: Sequence[str]) -> Compiler:
    try:
        from .candidates import Compiler
    except ModuleNotFoundError:
        raise TuneError("this copy has no compiler; export the candidates where there is") from None
    return Compiler(flags)


def list_settled(database: Database, target: Target, pool: Pool) -> dict[str, set[tuple[str, str]]]:
    """For each card model. Every model times every candidate, as a choice must win on all."""
    results = database.results()
    return {device.name: find_settled(results, target, device.name) for device in pool.devices}


def run_jobs(
    pool: Pool,
    jobs: Sequence[Job],
    settled: Mapping[str, Settled],
    seconds: float,
    store: Callable[[list[Result]], object],
) -> None:
    size, cards = CANDIDATES_PER_JOB, len(pool.devices) // len(settled)
    if cards > 1:
        # Several jobs for each, so that all end at about the same time.
        size = max(2, min(size, sum(len(job.candidates) for job in jobs) // (3 * cards)))
    shares = {device: list(divide(jobs, done, size)) for device, done in settled.items()}
    left = sum(len(job.candidates) for share in shares.values() for job in share)
    if not left:
        print("luminal-tune: every candidate has a result already", file=sys.stderr)
        return
    deadline = time.monotonic() + seconds
    with Progress("Running", left, "candidates") as progress:
        for device, share in shares.items():
            for results in pool.run((job for job in share if time.monotonic() < deadline), device):
                store(results)
                progress.say(describe_job(results))
                progress.advance(len(results))
                left -= len(results)
    if left:
        print("luminal-tune: the time is up; the same command does the rest", file=sys.stderr)


def conclude(database: Database, kernels: set[tuple[Target, str]]) -> int:
    """A script should hear of a candidate that failed, and of a kernel that was not checked."""
    for line in describe_choices(database, kernels):
        print(line)
    failures = Counter(
        result.outcome
        for result in database.results()
        if result.outcome in (*DROPPED, Outcome.UNCHECKED)
        and (result.target, result.kernel) in kernels
    )
    if failures:
        tally = ", ".join(f"{count} {outcome}" for outcome, count in failures.items())
        print(f"luminal-tune: not all candidates passed: {tally}", file=sys.stderr)
    return 3 if failures else 0


def tune(options: Namespace) -> int:
    refuse_overwrite(options.tuning_db, options.programs)
    with closing(open_pool(options)) as pool:
        # Of two flags, the later counts.
        compiler = open_compiler(pool.devices[0].compiler_flags() + options.flags)
        target, kernels = compiler.list_kernels(options.programs)
        for device in pool.devices:
            device.require_fit(target)
        with closing(Database(options.tuning_db)) as database:
            settled = list_settled(database, target, pool)
            jobs = compiler.make_jobs(target, kernels, set.intersection(*settled.values()))
            run_jobs(pool, jobs, settled, options.seconds, database.store)
            return conclude(database, {(target, kernel["key"]) for kernel in kernels})


def export(options: Namespace) -> int:
    refuse_overwrite(options.output, options.programs)
    compiler = open_compiler(options.flags)
    jobs = compiler.make_jobs(*compiler.list_kernels(options.programs), settled=())
    contents = files.pack(jobs)
    write_whole(options.output, contents)
    count = sum(len(job.candidates) for job in jobs)
    size = f"{len(contents) / 2**20:.1f} MiB"
    print(f"Wrote {count} candidates for {len(jobs)} kernels to {options.output} ({size})")
    return 0


def time_exported(options: Namespace) -> int:
    refuse_overwrite(options.output, [options.candidates])
    jobs = files.read_candidates(options.candidates)
    with closing(Database(None)) as database, closing(open_pool(options)) as pool:

        def store(results: list[Result]) -> None:
            database.store(results)
            files.write_results(options.output, database.results())

        store(files.read_results(options.output) if options.output.exists() else [])
        if jobs:
            settled = list_settled(database, jobs[0].target, pool)
            run_jobs(pool, jobs, settled, options.seconds, store)
        return conclude(database, {(job.target, job.kernel) for job in jobs})


def import_results(options: Namespace) -> int:
    refuse_overwrite(options.tuning_db, options.results)
    results = [result for path in options.results for result in files.read_results(path)]
    with closing(Database(options.tuning_db)) as database:
        print(
            f"Imported {len(results)} results, of which {max(0, database.store(results))} are new"
        )
        for line in describe_choices(database, {(each.target, each.kernel) for each in results}):
            print(line)
    return 0


def show(options: Namespace) -> int:
    with closing(Database(options.tuning_db, create=False)) as database:
        for line in describe_choices(database, everything=options.all):
            print(line)
    return 0
