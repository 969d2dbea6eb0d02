"""Checks the values of the kit's programs on this GPU, then times the benchmarks beside peers."""

from __future__ import annotations

import argparse
import json
import math
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import manifest
from forker import Fork, Forker
from luminal_runtime import Gpu, LuminalError, find_gpu
from luminal_tune.outputs import write_whole
from manifest import DECODING, KIT
from values import worst_error
from verdicts import judge_speeds, list_misses, markdown, verdict_table

RESULTS_VERSION = 2
SECONDS_PER_PROGRAM = 90
# Of the time that the checks leave, the most that filling the peers' caches may take.
SHARE_FOR_PREPARING = 0.3
# Kept for each benchmark that is yet to run: enough to time Luminal and the libraries.
RESERVED_SECONDS = 10
# What takes a benchmark longest to import, the likeliest to start CUDA last.
SLOW_IMPORTS = (
    "torch",
    "triton.language",
    "triton.compiler",
    "torch._dynamo",
    "torch._inductor.codecache",
    "torch._inductor.compile_fx",
    "torch._inductor.codegen.triton",
    "torch._inductor.select_algorithm",
)

Row = dict[str, Any]


class ProgramError(Exception):
    def __init__(self, why: str, printed: str = "") -> None:
        super().__init__(why)
        self.printed = printed


def choose_chip(shared_bytes: dict[str, int], gpu: Gpu) -> str:
    """Of the chips whose programs the GPU runs: the nearest of its family, or else the largest."""

    def capability(chip: str) -> int:
        return int(chip.removeprefix("sm_").removesuffix("a"))

    def fits(chip: str) -> bool:
        later = capability(chip) < gpu.capability and not chip.endswith("a")
        return (later or capability(chip) == gpu.capability) and shared_bytes[
            chip
        ] <= gpu.shared_bytes

    usable = list(filter(fits, shared_bytes))
    if not usable:
        raise LuminalError(
            f"the kit is for {', '.join(shared_bytes)}, but {gpu.name} is sm_{gpu.capability} "
            f"with {gpu.shared_bytes} bytes of shared memory; see ./dev kit --chips"
        )
    if family := [chip for chip in usable if capability(chip) // 10 == gpu.capability // 10]:
        return max(family, key=lambda chip: (capability(chip), chip))
    return max(usable, key=lambda chip: shared_bytes[chip])


def call(
    *command: str | Path,
    deadline: float,
    forker: Forker | None = None,
    most: float = SECONDS_PER_PROGRAM,
) -> str:
    """What it printed. It has its own process group, so that its compilers end when it does.

    With a forker, the command is Python and a script.
    """
    seconds = min(most, deadline - time.monotonic())
    if seconds <= 0:
        raise ProgramError("not run: the time is up")
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        process: Fork | subprocess.Popen[bytes]
        try:
            if forker:
                process = forker.start(command[1:], output, errors, seconds)
            else:
                process = subprocess.Popen(
                    command, stdout=output, stderr=errors, start_new_session=True
                )
        except OSError as error:
            raise ProgramError(str(error)) from None
        try:
            status = process.wait(seconds)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        output.seek(0)
        errors.seek(0)
        printed, log = (file.read().decode(errors="replace").strip() for file in (output, errors))
    if status is None:
        raise ProgramError(f"it was stopped after {seconds:.0f} s", printed)
    if status != 0:
        raise ProgramError(log[-4000:] or f"it ended with status {status}", printed)
    return printed


class Session:
    def __init__(self, chip: str, seconds: float) -> None:
        self.chip = chip
        self.deadline = time.monotonic() + seconds
        self.benchmarks_left = 1
        self.forker: Forker | None = None

    def check(self, entry: Row, row: Row) -> None:
        folder = KIT / "checks" / entry["name"]
        for run in entry["runs"]:
            with tempfile.TemporaryDirectory() as scratch:
                outputs = [Path(scratch) / name for name in run["expected"]]
                options = ["--device=cuda", *(f"--input={folder / name}" for name in run["inputs"])]
                options += [f"--output={path}" for path in outputs]
                bundle = folder / f"{self.chip}.bundle"
                call(KIT / "bin/luminal-run", bundle, *options, deadline=self.deadline)
                for path, tolerance in zip(outputs, entry["tolerances"], strict=True):
                    error = worst_error(path, folder / path.name)
                    row["error"] = max(error, row.get("error", 0))
                    require_close(error, tolerance)

    def run_timing(self, entry: Row, option: str, deadline: float) -> str:
        words = (KIT / "timing.py", entry["name"], self.chip, option)
        return call(sys.executable, *words, deadline=deadline, forker=self.forker)

    def try_forks(self) -> None:
        try:
            call(sys.executable, KIT / "probe.py", deadline=self.deadline, forker=self.forker)
        except ProgramError as error:
            why = str(error).splitlines()[-1][:200]
            print(f"A fork cannot use the GPU, so each benchmark imports PyTorch itself: {why}")
            self.stop_forking()

    def stop_forking(self) -> None:
        if self.forker:
            self.forker.close()
            self.forker = None

    def prepare(self, entries: list[Row]) -> None:
        """Compiles the peers side by side into their caches on disk, before anything is timed."""
        now = time.monotonic()
        deadline = now + SHARE_FOR_PREPARING * (self.deadline - now)
        self.benchmarks_left = len(entries)

        def fill_caches(entry: Row) -> None:
            # What fails here is tried again, and reported, when it is timed.
            with suppress(ProgramError):
                self.run_timing(entry, "--prepare", deadline)

        with ThreadPoolExecutor(max(1, min(8, len(os.sched_getaffinity(0)) // 2))) as pool:
            list(pool.map(fill_caches, entries))

    def benchmark(self, entry: Row, row: Row) -> None:
        share = (self.deadline - time.monotonic()) / self.benchmarks_left
        self.benchmarks_left -= 1
        deadline = self.deadline - min(share, RESERVED_SECONDS) * self.benchmarks_left
        row.update(peer=entry["peer"], flops=entry["flops"])
        self.read_figures(
            entry, row, lambda: self.run_timing(entry, f"--seconds={share}", deadline)
        )

    def model(self, entry: Row, row: Row) -> None:
        """A real model, or the decoding of one token."""
        share = (self.deadline - time.monotonic()) / self.benchmarks_left
        self.benchmarks_left -= 1
        script: list[str | Path] = [KIT / "model_timing.py", entry["name"]]
        if entry["name"] == DECODING:
            script = [KIT / "decode_timing.py"]
        words = (sys.executable, *script, self.chip)
        self.read_figures(
            entry, row, lambda: call(*words, deadline=self.deadline, forker=self.forker, most=share)
        )

    @staticmethod
    def read_figures(entry: Row, row: Row, run: Callable[[], str]) -> None:
        try:
            printed = run()
        except ProgramError as error:
            if manifest.FIGURES_MARK not in error.printed:
                raise
            printed, row["interruption"] = error.printed, str(error)
        row.update(json.loads(printed.rpartition(manifest.FIGURES_MARK)[2].splitlines()[0]))
        require_close(row["error"], entry["tolerances"][0])
        if not row["repeatable"]:
            raise ProgramError("the result changes from run to run")


def require_close(error: float, tolerance: float) -> None:
    if not error <= tolerance:
        raise ProgramError(
            f"wrong values: an error of {error:.2g}, where {tolerance:.2g} is allowed"
        )


def attempt(step: Callable[[Row, Row], None], entry: Row) -> Row:
    """A program that fails does not stop the others."""
    row = {"name": entry["name"], "failure": None}
    try:
        step(entry, row)
    except ProgramError as failure:
        row["failure"] = str(failure)
    print(format_row(row), flush=True)
    # JSON has no infinity.
    return {key: None if value == math.inf else value for key, value in row.items()}


def format_row(row: Row) -> str:
    if row["failure"]:
        return f"{row['name']:20} FAILED: {row['failure'].splitlines()[-1][:200]}"
    text = f"{row['name']:20} {row['error']:9.1e}"
    if "milliseconds" not in row:
        return text
    peers = dict(row["milliseconds"])
    ours = peers.pop("Luminal")
    lines = [f"{text} {ours:9.4f} ms"]
    if "flops" in row:
        tflops, terabytes = (row[work] / ours / 1e9 for work in ("flops", "bytes"))
        lines[0] += f" {tflops:8.1f} TFLOP/s {terabytes:6.2f} TB/s"
    if "bandwidth_share" in row:
        lines[0] += f" {row['bandwidth_share']:8.0%} of a copy's bandwidth; the target is 80%"
    lines += [f"  {name:28} {ms:9.4f} ms {ms / ours:8.2f} of ours" for name, ms in peers.items()]
    lines += [f"  {name:28} {why.splitlines()[0][:100]}" for name, why in row["absent"].items()]
    if "interruption" in row:
        lines.append(f"  interrupted: {row['interruption'].splitlines()[-1][:200]}")
    return "\n".join(lines)


def tune(chip: str, output: Path, seconds: float) -> int:
    candidates = KIT / "candidates" / f"{chip}.zip"
    if not candidates.exists():
        sys.exit(f"error: the kit has no candidates for {chip}; see ./dev kit --candidates")
    if not find_spec("numpy"):
        sys.exit("error: --tune needs NumPy")
    from luminal_tune.__main__ import main as luminal_tune

    status = luminal_tune(["time", str(candidates), f"--output={output}", f"--seconds={seconds}"])
    if output.exists():
        print(f"\nBeside the compiler, run: luminal-tune import {output.name} --tuning-db=FILE")
    return status


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--output", type=Path, help="by default results.json, models.json or tuning.json"
    )
    parser.add_argument("--tune", action="store_true", help="time the candidates instead")
    parser.add_argument(
        "--models", action="store_true", help="time decoding and the real models instead"
    )
    parser.add_argument("--only", nargs="+", default=[], metavar="NAME", help="just these programs")
    parser.add_argument("--checks-only", action="store_true", help="time nothing; needs no PyTorch")
    parser.add_argument("--no-fork", action="store_true", help="start each benchmark afresh")
    parser.add_argument("--seconds", type=float, default=470, help="the time for everything")
    options = parser.parse_args()
    default = "tuning.json" if options.tune else "models.json" if options.models else "results.json"
    options.output = options.output or KIT / default
    if options.models and options.checks_only:
        parser.error("--models needs PyTorch, and does not go with --checks-only")
    if options.tune and (options.only or options.checks_only or options.models):
        parser.error("--tune takes only --output and --seconds")
    contents = manifest.load()
    if not os.access(options.output.parent, os.W_OK):
        parser.error(f"cannot write in {options.output.parent}; name another file with --output")
    kinds = [DECODING, "models"] if options.models else ["checks", "benchmarks"]
    names = {entry["name"] for kind in kinds for entry in contents[kind]}
    if unknown := set(options.only) - names:
        parser.error(f"no program is called {', '.join(sorted(unknown))}")
    try:
        gpu = find_gpu()
        session = Session(choose_chip(contents["shared_bytes"], gpu), options.seconds)
    except LuminalError as error:
        sys.exit(f"error: {error}")
    if options.tune:
        return tune(session.chip, options.output, options.seconds)

    rows: dict[str, list[Row]] = {kind: [] for kind in kinds}

    def chosen(kind: str) -> list[Row]:
        return [each for each in contents[kind] if not options.only or each["name"] in options.only]

    def run_all(kind: str, step: Callable[[Row, Row], None]) -> None:
        print(f"\n{kind:20} {'error':>9}", flush=True)
        for entry in chosen(kind):
            rows[kind].append(attempt(step, entry))
            # What is known so far survives an interruption.
            results = {"version": RESULTS_VERSION, "gpu": asdict(gpu), "chip": session.chip}
            text = json.dumps(results | rows, indent=1, allow_nan=False) + "\n"
            write_whole(options.output, text.encode())

    print(f"{gpu.name}, {gpu.multiprocessors} multiprocessors; programs for {session.chip}")
    if not (gpu.emulated or options.checks_only or options.no_fork):
        session.forker = Forker(SLOW_IMPORTS)
    if not options.models:
        run_all("checks", session.check)
    if gpu.emulated:
        print("\nThis GPU is emulated, so nothing is timed.")
    elif not options.checks_only:
        if session.forker:
            session.try_forks()
        if options.models:
            session.benchmarks_left = len(chosen(DECODING) + chosen("models"))
            run_all(DECODING, session.model)
            run_all("models", session.model)
        else:
            print("\nCompiling the peers", flush=True)
            session.prepare(chosen("benchmarks"))
            run_all("benchmarks", session.benchmark)
        session.stop_forking()
    if not options.models:
        verdicts = {gpu.name: judge_speeds(rows["benchmarks"])}
        print("", markdown(verdict_table("On a GPU", verdicts)), *list_misses(verdicts), sep="\n")
    failures = [row["failure"] or row.get("interruption") for each in rows.values() for row in each]
    passed = failures.count(None)
    print(f"\n{passed} of {len(failures)} passed. The figures are in {options.output}")
    return 0 if 0 < passed == len(failures) else 1


if __name__ == "__main__":
    sys.exit(main())
