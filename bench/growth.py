"""Measures how a command's CPU time and memory grow with its program."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from large_programs import GRAPHS, donations, plan_of, save_inputs
from luminal._graphs import Program, argument, f32, layers
from toolchain import call

SMALL, LARGE = 10_000, 100_000
# A child's peak memory starts at its parent's size, so a small process is the command's parent.
_METER = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print("", usage.ru_utime + usage.ru_stime, usage.ru_maxrss << 10)
sys.exit(status)
"""


class Cost(NamedTuple):
    seconds: float
    peak_bytes: float


class Growth(NamedTuple):
    name: str
    small: Cost
    large: Cost


def cost_of(*command: str | Path) -> Cost:
    """Of a command and of those that it starts."""
    printed = call(sys.executable, "-S", "-c", _METER, *command, LUMINAL_CACHE_DIR="")
    return Cost(*map(float, printed.split()[-2:]))


def _measure(name: str, texts: list[str], words: Callable[[Path], list[str | Path]]) -> Growth:
    """A machine's speed wanders, so the small case is repeated while the large one runs."""
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(1) as beside:
        commands = []
        for number, text in enumerate(texts):
            folder = Path(scratch) / str(number)
            folder.mkdir()
            (folder / "program.mlir").write_text(text)
            commands.append([*words(folder), folder / "program.mlir"])
        small, large = commands
        pending = beside.submit(cost_of, *large)
        repeats = [cost_of(*small)]
        while not pending.done():
            repeats.append(cost_of(*small))
        return Growth(name, Cost(*map(fmean, zip(*repeats, strict=True))), pending.result())


def _compiling(build: Path, folder: Path) -> list[str | Path]:
    return [build / "bin/luminal-compile", "-o", folder / "program.bundle"]


def measure_kernels(build: Path) -> Growth:
    """Of softmaxes that all differ in width, and so each need a kernel of their own."""
    texts = []
    for count in (100, 1000):
        rows = [argument((64, 100 + number * 3001 % 4001), f32) for number in range(count)]
        texts.append(Program(rows, [layers.softmax(x) for x in rows]).mlir())
    return _measure("softmaxes", texts, partial(_compiling, build))


def measure(build: Path) -> Iterator[Growth]:
    compiling = partial(_compiling, build)

    def on_the_cpu(folder: Path) -> list[str | Path]:
        return [build / "bin/luminal-run", "--device=cpu", *save_inputs(folder)]

    for graph in GRAPHS:
        name, texts = graph.__name__.replace("_", " "), [graph(ops)[0] for ops in (SMALL, LARGE)]
        yield _measure(f"{name}, compiled", texts, compiling)
        yield _measure(f"{name}, on the CPU", texts, on_the_cpu)
    for name, program in (("temporaries", plan_of), ("donations", donations)):
        yield _measure(f"{name}, compiled", [program(SMALL // 2), program(LARGE // 2)], compiling)
