"""The limits on the host's time and memory. No test holds them, since a busy machine would fail."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import calls
import emulator_memory
import growth
import package_times
from tables import spell
from toolchain import ROOT
from verdicts import Table

MOST_GROWTH = 15
MOST_KERNEL_GROWTH, MOST_KERNEL_MIB = 11, 1024
MOST_TOKEN_SECONDS, MOST_INTERRUPT_SECONDS, MOST_STALLED_SECONDS = 30, 10, 20
MOST_REGISTER_MIB, MOST_BUFFER_MIB = 200, 32


@dataclass(frozen=True)
class Limit:
    subject: str
    value: float
    most: float
    unit: str
    # What the value was computed from.
    detail: str = ""

    @property
    def outcome(self) -> str:
        return "met" if self.value <= self.most else "not met"


def _growth(build: Path) -> Iterator[Limit]:
    for name, small, large in growth.measure(build):
        seconds = f"{spell(small.seconds)} to {spell(large.seconds)} s"
        yield Limit(f"Time: {name}", large.seconds / small.seconds, MOST_GROWTH, "times", seconds)
        peaks = f"{small.peak_bytes / 1e6:.0f} to {large.peak_bytes / 1e6:.0f} MB"
        ratio = large.peak_bytes / small.peak_bytes
        yield Limit(f"Memory: {name}", ratio, MOST_GROWTH, "times", peaks)


def _kernels(build: Path) -> Iterator[Limit]:
    _, small, large = growth.measure_kernels(build)
    seconds = f"{spell(small.seconds)} to {spell(large.seconds)} s"
    ratio = large.seconds / small.seconds
    yield Limit(
        "Time: 1000 different softmaxes, over 100", ratio, MOST_KERNEL_GROWTH, "times", seconds
    )
    yield Limit(
        "Memory: 1000 different softmaxes", large.peak_bytes / 2**20, MOST_KERNEL_MIB, "MiB"
    )


def _stalls(build: Path) -> Iterator[Limit]:
    """Each file has its flags in its first line."""
    seconds = {}
    with tempfile.TemporaryDirectory() as scratch:
        compiler = [build / "bin/luminal-compile", "--emit=ptx", "-o", f"{scratch}/kernels.ptx"]
        for path in (ROOT / "test/programs/Inputs").glob("stalled_*.mlir"):
            flags = path.read_text().splitlines()[0].split()[1:]
            seconds[path.name] = growth.cost_of(*map(str, compiler), path, *flags).seconds
    slowest = max(seconds, key=seconds.__getitem__)
    subject = "Compiling the slowest program of dynamic sizes"
    yield Limit(subject, seconds[slowest], MOST_STALLED_SECONDS, "s", slowest)


def _token(build: Path) -> Iterator[Limit]:
    for device, seconds in package_times.measure("token", build).items():
        yield Limit(f"A token of GPT-2, {device}", seconds, MOST_TOKEN_SECONDS, "s")


def _interrupt(build: Path) -> Iterator[Limit]:
    for work, seconds in package_times.measure("interrupt", build).items():
        yield Limit(f"Ctrl-C stops {work}", seconds, MOST_INTERRUPT_SECONDS, "s")


def _calls(build: Path) -> Iterator[Limit]:
    seconds = package_times.measure("calls", build)
    for subject in calls.SUBJECTS:
        ours, theirs = (1e6 * seconds[f"{name}: {subject}"] for name in calls.Microseconds._fields)
        detail = f"{spell(ours)} to {spell(theirs)} µs"
        title = f"A call of a {subject.replace('_', ' ')}, over Inductor's"
        yield Limit(title, ours / theirs, calls.MOST_RATIO, "times", detail)


def _emulator(build: Path) -> Iterator[Limit]:
    mebibytes = emulator_memory.measure(build)
    for work, subject, most in (
        ("registers", "Memory: 40,000 registers in 12,800 threads", MOST_REGISTER_MIB),
        ("buffers", "Memory: 32 GiB of buffers, barely touched", MOST_BUFFER_MIB),
    ):
        yield Limit(subject, mebibytes[work], most, "MiB")


# By their names on the command line.
GROUPS: dict[str, Callable[[Path], Iterator[Limit]]] = {
    "calls": _calls,
    "growth": _growth,
    "softmaxes": _kernels,
    "stalls": _stalls,
    "token": _token,
    "interrupt": _interrupt,
    "emulator": _emulator,
}


def table_of(groups: Mapping[str, Sequence[Limit]]) -> Table:
    def row(limit: Limit) -> list[str]:
        figure = f"{spell(float(limit.value))} {limit.unit}"
        figure += f" ({limit.detail})" if limit.detail else ""
        return [limit.subject, figure, f"{limit.most} {limit.unit}", limit.outcome]

    return [["Name", "Subject", "Measured", "At most", "Outcome"]] + [
        [name, *row(limit)] for name, group in groups.items() for limit in group
    ]
