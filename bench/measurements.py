"""Times that were measured on a GPU, each with the work that was timed. bench/fit.py reads them.

A file has one JSON object to a line, so files merge by concatenation. A measurement keeps what the
cost model counted of its launches, so it still holds when the compiler chooses other kernels.
"""

import collections
import json
import math
import re
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

import luminal

KEPT = Path(__file__).with_name("measurements.jsonl")


class Launch(TypedDict):
    schedule: str
    # See include/Luminal/Search/Cost/Work.h. A megakernel's task or a library's call has none.
    counts: dict[str, Any] | None
    runs: int


class Measurement(TypedDict):
    name: str
    # As the driver names it, such as "NVIDIA H200".
    card: str
    commit: str
    seconds: float
    chip: str
    multiprocessors: int
    launches: list[Launch]


def count_launches(modules: Sequence[luminal.Module], options: Mapping[str, Any]) -> list[Launch]:
    runs: collections.Counter[str] = collections.Counter()
    with tempfile.TemporaryDirectory(prefix="luminal-") as folder:
        path = Path(folder, "counts.json")
        for module in modules:
            module._compile({**options, "emit": "report", "counts": path})
            # A schedule's modelled cycles would not outlast the next fit.
            text = re.sub(r" \([\d,]+ modelled cycles\)", "", path.read_text())
            runs.update(map(json.dumps, json.loads(text)))
    return [json.loads(launch) | {"runs": count} for launch, count in runs.items()]


def measurement(
    name: str,
    modules: Sequence[luminal.Module],
    options: Mapping[str, Any],
    seconds: float,
    card: str,
    commit: str,
) -> Measurement:
    """Records that the kernels of `modules`, each run once after a flush of L2, took `seconds`.

    `options` are those of `Module.compile`, with the `chip` and `sm_count` that it compiled for.
    """
    return Measurement(
        name=name,
        card=card,
        commit=commit,
        seconds=seconds,
        chip=options["chip"],
        multiprocessors=options["sm_count"],
        launches=count_launches(modules, options),
    )


def _parse(line: str) -> Measurement:
    found: Measurement = json.loads(line)
    if missing := sorted(Measurement.__annotations__.keys() - set(found)):
        raise ValueError(f"it lacks {', '.join(missing)}")
    if not 0 < found["seconds"] < math.inf:
        raise ValueError(f"it took {found['seconds']} seconds; expected a positive time")
    if not all(Launch.__annotations__.keys() <= set(launch) for launch in found["launches"]):
        raise ValueError(f"a launch lacks one of {', '.join(Launch.__annotations__)}")
    return found


def read(path: Path = KEPT) -> list[Measurement]:
    found = []
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), 1):
        try:
            found += [_parse(line)] if line.strip() else []
        except (TypeError, ValueError) as error:
            raise ValueError(f"{path}:{number}: this is no measurement: {error}") from None
    return found


def append(path: Path, measurements: Iterable[Measurement]) -> None:
    """Adds to a file, or starts it."""
    lines = "".join(json.dumps(each) + "\n" for each in measurements)
    with path.open("a") as file:
        file.write(lines)
