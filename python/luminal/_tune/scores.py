"""A candidate's time: measured in a race on a GPU, or estimated from the emulator's counters."""

from __future__ import annotations

import json
import math
import os
import random
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from luminal._home import HOME

from .jobs import Target

FEWEST_ROUNDS, MOST_ROUNDS = 5, 31
# After the fewest rounds a race ends in this time, and those this much behind leave it.
SECONDS_PER_RACE, HOPELESS = 1.0, 1.25


class Score(NamedTuple):
    microseconds: float
    # Its standard error.
    noise: float


def summarise(samples: Sequence[float]) -> Score:
    median = statistics.median(samples)
    # For normal noise, 1.48 median deviations are a standard one, and a median errs 1.25 times as
    # much as a mean.
    deviation = 1.48 * statistics.median(abs(sample - median) for sample in samples)
    return Score(median, 1.25 * deviation / math.sqrt(len(samples)))


def race(recipes: Sequence[str], time_once: Callable[[str], float]) -> dict[str, Score]:
    """They take turns in changing order, so that a drifting clock touches all alike.

    The first stays to the end, as the others are judged against it.
    """
    samples: dict[str, list[float]] = {recipe: [] for recipe in recipes}
    for recipe in recipes:
        time_once(recipe)
    running, rng, deadline = list(recipes), random.Random(0), time.monotonic() + SECONDS_PER_RACE
    for rounds in range(1, MOST_ROUNDS + 1):
        for recipe in rng.sample(running, len(running)):
            samples[recipe].append(time_once(recipe))
        if rounds < FEWEST_ROUNDS or not running:
            continue
        medians = {recipe: statistics.median(samples[recipe]) for recipe in running}
        limit = HOPELESS * min(medians.values())
        running = [each for each in running if each == recipes[0] or medians[each] <= limit]
        if time.monotonic() > deadline:
            break
    return {recipe: summarise(each) for recipe, each in samples.items()}


# Round figures for one multiprocessor. They rank candidates, and are no forecast of a time.
CYCLES_PER_MICROSECOND, CYCLES_PER_LAUNCH = 1500, 3000
BYTES_PER_CYCLE, TENSOR_FLOPS_PER_CYCLE = 32, 2048
# A warp issues an instruction every few cycles, so it takes several to keep the four ports busy.
ISSUE_PORTS, WARPS_TO_FILL_PORTS = 4, 16


def estimate(launches: Sequence[dict[str, Any]], target: Target) -> Score:
    """A launch lasts as long as the busiest unit of its busiest multiprocessor."""
    cycles = 0.0
    for launch in launches:
        blocks = math.ceil(launch["grid"] / target.multiprocessors)
        warps = blocks * math.ceil(launch["threads"] / 32)
        issued = launch["warp_instructions"] / ISSUE_PORTS * max(1, WARPS_TO_FILL_PORTS / warps)
        work = max(
            issued + launch["bank_conflicts"],
            launch["mma_flops"] / TENSOR_FLOPS_PER_CYCLE / (2 if target.chip == "sm_90a" else 1),
            (launch["global_load_bytes"] + launch["global_store_bytes"]) / BYTES_PER_CYCLE,
        )
        cycles += CYCLES_PER_LAUNCH + work * blocks / launch["grid"]
    return Score(max(cycles, CYCLES_PER_LAUNCH) / CYCLES_PER_MICROSECOND, 0.0)


def count_work(bundle: Path, inputs: Sequence[Path], results: int) -> list[dict[str, Any]]:
    """Each launch's counters, which luminal-run reports and the C API does not."""
    report = bundle.with_name("report.json")
    words = ["--device=cuda", f"--report={report}", *(f"--input={path}" for path in inputs)]
    words += [f"--output={bundle.with_name(f'result{index}.npy')}" for index in range(results)]
    done = subprocess.run(
        [str(HOME / "bin/luminal-run"), str(bundle), *words],
        env=os.environ | {"LUMINAL_EMULATOR_SANITIZE": "0"},
        capture_output=True,
        check=False,
    )
    if done.returncode != 0:
        raise OSError(f"luminal-run failed: {done.stderr.decode(errors='replace').strip()}")
    launches: list[dict[str, Any]] = json.loads(report.read_text())["launches"]
    return launches
