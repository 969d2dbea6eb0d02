"""What `luminal.plan` gives."""

import collections
import itertools
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from luminal.module import CompileOptions, Module

# A file, and the number of a line in it.
Line = tuple[str, int]


@dataclass(frozen=True)
class Launch:
    kernel: str
    modelled_seconds: float
    # What takes most of that time, such as "tensor cores" or "memory".
    limit: str
    # The user's lines that it computes.
    lines: tuple[Line, ...]
    is_backward: bool
    # PyTorch runs it, outside the compiled programs. Its time counts only the bytes that it moves.
    is_eager: bool = False
    # What a launch and its matmuls or its bytes alone would take, where that is known.
    floor_seconds: float | None = None


@dataclass(frozen=True)
class Plan:
    chip: str
    launches: tuple[Launch, ...] = field(repr=False)
    # The peak of device memory beyond arguments, results and gradients.
    extra_bytes: int
    # Each program that the backend would compile, with its options.
    programs: tuple[tuple[Module, CompileOptions], ...] = field(repr=False)

    @property
    def modelled_seconds(self) -> float:
        return sum(launch.modelled_seconds for launch in self.launches)

    def explain(self, path: str | os.PathLike[str]) -> list[Path]:
        """Writes each program's explanation page: "page.html", then "page-2.html" and so on."""
        first = Path(path)
        paths = [
            first.with_stem(f"{first.stem}-{number + 1}") if number else first
            for number in range(len(self.programs))
        ]
        for page, (module, options) in zip(paths, self.programs, strict=True):
            module._compile({**options, "emit": "report", "explain": page})
        return paths

    def __str__(self) -> str:
        rows = [("Kernel", "Runs", "Modelled µs", "Limit", "Lines")]
        for is_backward, launches in itertools.groupby(self.launches, lambda x: x.is_backward):
            rows += [("Backward:", "", "", "", "")] * is_backward
            rows += itertools.starmap(_row, collections.Counter(launches).items())
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = "{:<{w[0]}}  {:>{w[1]}}  {:>{w[2]}}  {:<{w[3]}}  {}"
        total = (
            f"On {self.chip}: {self.modelled_seconds * 1e6:,.1f} µs modelled, "
            f"{len(self.launches)} launch{'es' * (len(self.launches) != 1)}, "
            f"{self.extra_bytes / 2**20:,.1f} MiB beyond arguments, results and gradients"
        )
        return "\n".join([*(table.format(*row, w=widths).rstrip() for row in rows), total])


def _row(launch: Launch, runs: int) -> tuple[str, str, str, str, str]:
    name = launch.kernel + " (eager)" * launch.is_eager
    time = f"{runs * launch.modelled_seconds * 1e6:,.1f}"
    return name, str(runs), time, launch.limit, _describe_lines(launch.lines)


def _describe_lines(lines: Iterable[Line]) -> str:
    """Such as "model.py:3-5,9 loss.py:12"."""

    def ranges(numbers: Iterable[int]) -> Iterable[str]:
        for _, run in itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
            first, *rest = (number for _, number in run)
            yield f"{first}-{rest[-1]}" if rest else str(first)

    return " ".join(
        f"{Path(file).name}:{','.join(ranges(number for _, number in group))}"
        for file, group in itertools.groupby(sorted(lines), lambda line: line[0])
    )
