"""A run's rows, as text and as results.json."""

import json
from dataclasses import asdict
from pathlib import Path

import measurements
import torch
from luminal._tune.outputs import write_whole

from gpu.contestants import COPY, OURS
from gpu.isolation import Row
from gpu.machine import Machine
from gpu.parts import is_excused

VERSION = 3


def outcome_of(name: str, row: Row) -> str:
    if row["failure"]:
        return "not covered" if is_excused(name, row) else "failed"
    return "needs hardware" if row.get("needs_hardware") else "passed"


def _rates(row: Row, ours: float) -> str:
    text = f"{row['flops'] / ours / 1e9:7.1f} TFLOP/s {row['bytes'] / ours / 1e9:5.2f} TB/s"
    if copy := row["milliseconds"].get(COPY):
        text += f", {row['bytes'] / ours / (row['copied_bytes'] / copy):.0%} of a copy's bandwidth"
    return text


def describe(row: Row, is_emulated: bool) -> str:
    lines = [f"{row['name']:48} {row['outcome']}"]
    if row["failure"]:
        lines[0] += f": {row['failure'].splitlines()[0][:200]}"
    elif row.get("error") is not None:
        lines[0] += f", with an error of {row['error']:.1e}"
    times = row.get("milliseconds", {})
    for name, time in times.items():
        text = "ran" if is_emulated else f"{time:9.4f} ms"
        if name in row.get("modelled_ms", {}) and not is_emulated:
            text += f" ({row['modelled_ms'][name]:.4f} modelled) {_rates(row, time)}"
        elif OURS in times and name != COPY and not is_emulated:
            text += f" {time / times[OURS]:6.2f} of ours"
        lines.append(f"  {name:32} {text}")
    for name, time in row.get("host_microseconds", {}).items():
        lines.append(f"  {name:32} {time:9.1f} µs of the host's time")
    absent = row.get("absent", {})
    lines += [f"  {name:32} {why.splitlines()[0][:100]}" for name, why in absent.items()]
    return "\n".join(lines)


class Results:
    """Each row is written at once, so that an interruption loses nothing."""

    def __init__(self, machine: Machine, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.path, self.measurements = folder / "results.json", folder / "measurements.jsonl"
        self.heading = {
            "version": VERSION,
            "gpu": asdict(machine.gpu),
            "commit": machine.commit,
            "pytorch": torch.__version__,
        }
        self.parts: dict[str, dict[str, Row]] = {}
        if self.path.exists():
            earlier = json.loads(self.path.read_text())
            if not self.heading.items() <= earlier.items():
                raise ValueError("it is of another card, commit or PyTorch")
            self.parts = earlier["parts"]

    def add(self, part: str, row: Row) -> None:
        measurements.append(self.measurements, row.pop("measurements", []))
        self.parts.setdefault(part, {})[row["name"]] = row
        text = json.dumps(self.heading | {"parts": self.parts}, indent=1, allow_nan=False)
        write_whole(self.path, f"{text}\n".encode())
