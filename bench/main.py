"""Measures the benchmarks beside their peers, and the limits on time and memory.

docs/performance.md has the method.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Any

import architectures
import calls
import figures
import limits
import model_figures
import page
import plans
import tables
from architectures import ARCHITECTURES, Planned
from figures import COMPILERS, Key, Results
from limits import Limit
from luminal._driver import LuminalError, find_gpu
from measure import measure, triton_kinds
from models import MODELS
from programs import KERNELS
from run import current_commit
from toolchain import CHIPS, ROOT, BenchError, versions, write_whole
from verdicts import markdown
from workloads import GROUPS, WORKLOADS

RESULTS_VERSION = 1
# One interruption is a large share of so short a compilation, so both sides get their best run.
BRIEF_SECONDS, BRIEF_RUNS = 0.25, 5


def parse_options() -> argparse.Namespace:
    names = [
        *KERNELS,
        *GROUPS,
        *WORKLOADS,
        *MODELS,
        *limits.GROUPS,
        "architectures",
        *ARCHITECTURES,
    ]
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"by default all of {', '.join(names)}")
    add("--chip", action="append", choices=CHIPS, help="by default both")
    add("--no-peers", action="store_true", help="take Triton's figures from the file; time no GPU")
    add("--update", action="store_true", help="record the figures in figures.json and the docs")
    add("--build", type=Path, default=ROOT / "build", help="the folder with bin and lib")
    add("--output", type=Path, default=ROOT / "build/bench", help="the folder to write in")
    add("--jobs", type=int, default=min(os.cpu_count() or 1, 8), help="processes at a time")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in names]:
        parser.error(f"no benchmark is called {', '.join(unknown)}; there are {', '.join(names)}")
    if options.jobs < 1:
        parser.error(f"--jobs is {options.jobs}; expected 1 or more")
    if not (options.build / "bin/luminal-compile").exists():
        parser.error(f"there is no bin/luminal-compile in {options.build}")
    options.build = options.build.resolve()
    groups: dict[str, Iterable[str]] = {**GROUPS, "architectures": ARCHITECTURES}
    options.names = [each for name in options.names for each in groups.get(name, [name])]
    return options


def in_order(results: Results) -> Results:
    """It drops the figures of benchmarks that are gone."""
    names = [*KERNELS, *WORKLOADS]
    keys = [Key(chip, name, each) for chip in CHIPS for name in names for each in COMPILERS]
    return {key: results[key] for key in keys if key in results}


def measure_jobs(jobs: list[Key], options: argparse.Namespace) -> tuple[Results, dict[Key, str]]:
    results, failures = {}, {}
    with ProcessPoolExecutor(options.jobs) as pool:
        futures = {key: pool.submit(measure, key, options.build, options.output) for key in jobs}
        for number, (key, future) in enumerate(futures.items(), 1):
            if sys.stderr.isatty():
                print(f"{number}/{len(jobs)} {' '.join(key)}\x1b[K", end="\r", file=sys.stderr)
            try:
                results[key] = future.result()
            except BenchError as error:
                failures[key] = str(error)
    return results, failures


def measure_all(options: argparse.Namespace) -> tuple[Results, dict[Key, str]]:
    """The figures, and why some are missing. One failure does not stop the rest."""
    chips, jobs = options.chip or CHIPS, []
    for chip, name in product(chips, KERNELS):
        peers = {} if options.no_peers else triton_kinds(KERNELS[name].real(), CHIPS[chip])
        jobs += [Key(chip, name, compiler) for compiler in ("luminal", *peers)]
    jobs += [
        Key(plans.CHIP.name, name, "luminal") for name in WORKLOADS if plans.CHIP.name in chips
    ]
    jobs = [key for key in jobs if not options.names or key.benchmark in options.names]
    results, failures = measure_jobs(jobs, options)

    def is_brief(key: Key) -> bool:
        peer = results.get(key._replace(compiler="triton"))
        return peer is not None and peer["compile_seconds"] < BRIEF_SECONDS

    brief = list(filter(is_brief, results))
    for _ in range(BRIEF_RUNS - 1):
        for key, again in measure_jobs(brief, options)[0].items():
            results[key] = min(results[key], again, key=lambda each: each["compile_seconds"])
    return results, failures


def time_on_gpu(options: argparse.Namespace) -> tuple[dict[str, Any] | None, bool]:
    """Runs what the kit runs, if this machine has a GPU. Its results, and whether all passed."""
    names = [name for name in options.names if name not in {*limits.GROUPS, *ARCHITECTURES}]
    names += calls.SUBJECTS if "calls" in options.names else []
    if options.names and not names:
        return None, True
    try:
        gpu = find_gpu()
    except LuminalError:
        return None, True
    if gpu.emulated or gpu.capability < 80:
        return None, True
    results = options.output / "gpu" / current_commit() / "results.json"
    words = [f"--output={results.parent}", *(["--only", *names] if names else [])]
    done = subprocess.run([sys.executable, ROOT / "bench/run.py", *words], check=False)
    return json.loads(results.read_text()) if results.exists() else None, done.returncode == 0


def measure_models(
    options: argparse.Namespace,
) -> tuple[dict[str, model_figures.Figures], dict[Key, str]]:
    """One at a time, since they are timed."""
    chip = (options.chip or list(CHIPS))[-1]
    results, failures = {}, {}
    for name in MODELS:
        if not options.names or name in options.names:
            try:
                results[name] = model_figures.measure(name, chip, options.build)
            except BenchError as error:
                failures[Key(chip, name, "luminal")] = str(error)
    return results, failures


def measure_limits(options: argparse.Namespace) -> tuple[dict[str, list[Limit]], dict[Key, str]]:
    """One at a time, since they are timed."""
    results, failures = {}, {}
    for name, measure_group in limits.GROUPS.items():
        if not options.names or name in options.names:
            try:
                results[name] = list(measure_group(options.build))
            except BenchError as error:
                failures[Key("host", name, "luminal")] = str(error)
    return results, failures


def plan_architectures(options: argparse.Namespace) -> tuple[dict[str, Planned], dict[Key, str]]:
    """One at a time, since they are timed."""
    results, failures = {}, {}
    for name in ARCHITECTURES:
        if not options.names or name in options.names:
            try:
                results[name] = architectures.measure(name, options.build)
            except BenchError as error:
                failures[Key(plans.CHIP.name, name, "luminal")] = str(error)
    return results, failures


def record(
    recorded: Results,
    measured: Results,
    is_whole: bool,
    models: dict[str, model_figures.Figures],
    limited: dict[str, list[Limit]],
    networks: dict[str, Planned],
) -> None:
    """Only a whole run has all the times."""
    merged = in_order(figures.exact(recorded | measured))
    sections = tables.exact_sections(merged) | (tables.time_section(measured) if is_whole else {})
    if models.keys() == MODELS.keys():
        sections["models"] = markdown(model_figures.table_of(models))
    if limited.keys() == limits.GROUPS.keys():
        sections["limits"] = markdown(limits.table_of(limited))
    if networks.keys() == ARCHITECTURES.keys():
        sections["architectures"] = architectures.describe(networks)
    document = tables.with_sections(tables.DOCUMENT.read_text(encoding="utf-8"), sections)
    figures.save(merged, versions())
    write_whole(tables.DOCUMENT, document)
    print(f"Updated {figures.RECORDED} and {tables.DOCUMENT}")


def main() -> bool:
    options, recorded = parse_options(), figures.load()
    options.output.mkdir(parents=True, exist_ok=True)
    measured, failures = measure_all(options)
    models, model_failures = measure_models(options)
    limited, limit_failures = measure_limits(options)
    networks, network_failures = plan_architectures(options)
    failures |= model_failures | limit_failures | network_failures
    recorded_peers = {
        key: each
        for key, each in recorded.items()
        if options.no_peers and key._replace(compiler="luminal") in measured
    }
    results = in_order(recorded_peers | measured)

    if tables.chips_of(results):
        print("Luminal's figures (Triton's with plain loads, with TMA)\n")
    for chip in tables.chips_of(results):
        print(markdown(tables.figure_table(results, chip)), end="\n\n")
    verdicts = tables.verdicts_of(results)
    if verdicts:
        print(tables.describe_verdicts(verdicts), end="\n\n")
    if len(planned := tables.workload_table(results)) > 1:
        print(markdown(planned), end="\n\n")
    if models:
        print(markdown(model_figures.table_of(models)), end="\n\n")
    if networks:
        print(architectures.describe(networks), end="\n\n")
    if limited:
        print(markdown(limits.table_of(limited)), end="\n\n")
    for key, now in measured.items():
        if worse := figures.regressions(recorded.get(key, {}), now):
            print(f"Worse than recorded, {' '.join(key)}: {'; '.join(worse)}")
    for key, why in failures.items():
        print(f"error: {' '.join(key)}: {why}", file=sys.stderr)

    sys.stdout.flush()
    timings, gpu_passed = (None, True) if options.no_peers else time_on_gpu(options)
    contents = {
        "version": RESULTS_VERSION,
        "tools": versions(),
        "figures": figures.as_rows(results),
        "failures": [key._asdict() | {"error": why} for key, why in failures.items()],
        "targets": {
            chip: [asdict(verdict) | {"outcome": verdict.outcome} for verdict in each]
            for chip, each in verdicts.items()
        },
        "models": models,
        "architectures": {name: asdict(each) for name, each in networks.items()},
        "limits": {
            name: [asdict(limit) | {"outcome": limit.outcome} for limit in group]
            for name, group in limited.items()
        },
        "timings": timings,
    }
    write_whole(options.output / "results.json", json.dumps(contents, indent=1) + "\n")
    html = page.render(results, figures.history(), versions(), timings, limited)
    write_whole(options.output / "index.html", html)
    if timings is None:
        print("No speed was measured on a GPU.")
    print(f"Wrote results.json, index.html and each kernel's PTX and SASS in {options.output}")
    if options.update and failures:
        raise BenchError("nothing was updated, because of the errors above")
    if options.update:
        has_all = not options.names or KERNELS.keys() <= set(options.names)
        is_whole = has_all and not (options.chip or options.no_peers)
        record(recorded, measured, is_whole, models, limited, networks)
    return gpu_passed and not failures


if __name__ == "__main__":
    try:
        sys.exit(0 if main() else 1)
    except (BenchError, OSError) as error:
        sys.exit(f"error: {error}")
