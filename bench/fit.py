"""Fits the cost model's rates to measured times, and reports its error.

docs/performance.md has the method.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import measurements
import numpy as np
import tables
from measurements import Measurement
from numpy.typing import NDArray
from programs import KERNELS
from scipy.optimize import least_squares
from toolchain import ROOT, BenchError, write_whole
from verdicts import markdown

Rates = dict[str, float]
Ratios = NDArray[np.float64]

RATES_FILE = ROOT / "lib/Target/HopperRates.def"
CHIPS = ("sm_90", "sm_90a")
# Each rate's least value, first guess and greatest value, in the order of Rates.def.
FITTED = {
    "memoryShare": (0.5, 0.9, 1),
    "tensorSlowdown": (0.01, 0.2, 1),
    "specialExposure": (0.01, 0.3, 2),
}
# A measurement also holds its events and the start from an idle GPU, once however many launches it
# has. The fit takes that out, in microseconds, or short programs would bend the rates.
OVERHEAD = (0.1, 3, 20)
# The programs are dealt into this many sets at most, and each set is left out of one fit.
MOST_FOLDS = 20
# Errors beyond this share count in proportion, and not by their square.
ROBUST_ERROR = 0.1


class Model:
    """The compiler's own pricing of counted work, at any rates."""

    def __init__(self, build: Path) -> None:
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(build / "bin/luminal-price", stdin=pipe, stdout=pipe)

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *failure: Any) -> None:
        self._process.communicate()

    def seconds(self, measured: Measurement, rates: Mapping[str, float]) -> float:
        """Rates that are not given are those that the compiler was built with."""
        launches = measured["launches"]
        request = {**measured, "rates": rates, "launches": [each["counts"] for each in launches]}
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(json.dumps(request).encode() + b"\n")
        self._process.stdin.flush()
        answer = json.loads(self._process.stdout.readline())
        if "error" in answer:
            raise BenchError(f"cannot price {measured['name']}: {answer['error']}")
        return 1e-9 * float(np.dot(answer["nanoseconds"], [each["runs"] for each in launches]))

    def ratios(self, kept: Sequence[Measurement], rates: Rates) -> Ratios:
        """Modelled times over measured ones."""
        return np.array([self.seconds(each, rates) / each["seconds"] for each in kept])


@dataclass(frozen=True)
class Fit:
    rates: Rates
    overhead_seconds: float


def can_price(measured: Measurement) -> bool:
    counts = [launch["counts"] for launch in measured["launches"]]
    return measured["chip"] in CHIPS and bool(counts) and all(counts)


def can_fit(measured: Measurement) -> bool:
    """Workloads and models are held out, so they show the error on programs of other kinds."""
    return can_price(measured) and measured["name"] in KERNELS


def _ratios_with_overhead(model: Model, kept: Sequence[Measurement], found: Fit) -> Ratios:
    seconds = np.array([each["seconds"] for each in kept])
    return np.asarray(model.ratios(kept, found.rates) + found.overhead_seconds / seconds)


def fit(model: Model, kept: Sequence[Measurement]) -> Fit:
    def fit_of(values: Sequence[float]) -> Fit:
        return Fit(dict(zip(FITTED, values[:-1], strict=True)), 1e-6 * values[-1])

    least, first, most = np.log([*FITTED.values(), OVERHEAD]).T
    found = least_squares(
        lambda x: np.log(_ratios_with_overhead(model, kept, fit_of(np.exp(x).tolist()))),
        first,
        bounds=(least, most),
        loss="soft_l1",
        f_scale=ROBUST_ERROR,
    )
    return fit_of([float(f"{value:.2g}") for value in np.exp(found.x)])


def left_out_ratios(model: Model, kept: Sequence[Measurement]) -> Ratios:
    """Each by a fit that has not seen its program, on any card or at any commit."""
    names = sorted({each["name"] for each in kept})
    folds = np.array([names.index(each["name"]) % MOST_FOLDS for each in kept])
    ratios = np.empty(len(kept))
    for fold in set(folds):
        others, own = (list(compress(kept, mask)) for mask in (folds != fold, folds == fold))
        ratios[folds == fold] = model.ratios(own, fit(model, others).rates)
    return ratios


def mean_error(ratios: Ratios) -> float:
    return float(np.abs(ratios - 1).mean())


def describe(model: Model, kept: Sequence[Measurement], found: Fit) -> str:
    fitted, left_out = model.ratios(kept, found.rates), left_out_ratios(model, kept)
    table = [["Program", "Card", "Commit", "Measured µs", "Modelled µs", "Error", "Left out"]]
    for each, ratio, unseen in zip(kept, fitted, left_out, strict=True):
        times = (tables.spell(1e6 * each["seconds"] * factor) for factor in (1, ratio))
        errors = (f"{round(100 * (value - 1)):+d}%" for value in (ratio, unseen))
        table.append([each["name"], each["card"], each["commit"], *times, *errors])
    values = ", ".join(f"`{name}` {value:g}" for name, value in found.rates.items())
    return (
        f"The mean error on {len(kept)} measurements is **{mean_error(fitted):.1%}**, and "
        f"{mean_error(left_out):.1%} where each is left out of the fit.\n"
        f"The fitted rates are {values}.\n"
        f"The fit finds {1e6 * found.overhead_seconds:g} µs of overhead in each measurement, which "
        "modelled times do not include.\nWith it, the mean error would be "
        f"{mean_error(_ratios_with_overhead(model, kept, found)):.1%}.\n\n{markdown(table)}"
    )


def describe_held_out(model: Model, every: Sequence[Measurement], found: Fit) -> str:
    others = [each for each in every if can_price(each) and not can_fit(each)]
    ratios = model.ratios(others, found.rates)
    table = [["Program", "Card", "Commit", "Measured µs", "Modelled µs", "Error"]]
    for each, ratio in zip(others, ratios, strict=True):
        times = (tables.spell(1e6 * each["seconds"] * factor) for factor in (1, ratio))
        error = f"{round(100 * (ratio - 1)):+d}%"
        table.append([each["name"], each["card"], each["commit"], *times, error])
    median = np.median(np.abs(ratios - 1))
    return (
        f"On {len(others)} measurements of workloads and models, which the fit never sees, the\n"
        f"mean error is **{mean_error(ratios):.1%}** and the median {median:.1%}."
        f"\n\n{markdown(table)}"
    )


def describe_all(model: Model, every: Sequence[Measurement], found: Fit) -> str:
    fitted = describe(model, list(filter(can_fit, every)), found)
    return f"{fitted.rstrip()}\n\n{describe_held_out(model, every, found)}"


def rates_text(rates: Rates) -> str:
    heading = "// `./dev fit --update` writes this file from bench/measurements.jsonl.\n"
    return heading + "".join(f".{name} = {value:g},\n" for name, value in rates.items())


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev fit", description=__doc__)
    add = parser.add_argument
    add("files", nargs="*", type=Path, metavar="FILE", help="more measurements, as from the kit")
    add("--update", action="store_true", help="keep those, and rewrite the rates and the docs")
    add("--build", type=Path, default=ROOT / "build", help="the folder with bin")
    options = parser.parse_args()
    every = measurements.read()
    known = len(every)
    for path in options.files:
        every += [each for each in measurements.read(path) if each not in every]
    kept = list(filter(can_fit, every))
    with Model(options.build) as model:
        # An emulated card has no record, so a rehearsal's times are refused here.
        found = fit(model, kept)
        text = describe_all(model, every, found)
    print(text)
    if left := [each["name"] for each in every if not can_price(each)]:
        print(f"\nNot priced, for another chip or a launch without counts: {', '.join(left)}")
    if options.update:
        document = tables.DOCUMENT.read_text(encoding="utf-8")
        write_whole(tables.DOCUMENT, tables.with_sections(document, {"error": text}, "fit"))
        write_whole(RATES_FILE, rates_text(found.rates))
        measurements.append(measurements.KEPT, every[known:])
        print("\nUpdated the rates. They may change plans, so run ./dev bench --update next.")


if __name__ == "__main__":
    try:
        main()
    except (BenchError, OSError, ValueError) as error:
        sys.exit(f"error: {error}")
