"""Writes a tuning database that chooses a given candidate, with no tuning."""

import json
import sqlite3
from contextlib import closing

from tool_runner import ROOT


class Choices:
    """For the one kernel of the folder's program.mlir, in its tuning.db."""

    def __init__(self, tools):
        tools.call("luminal-compile", "program.mlir", "--emit=candidates", "-o", "listing.json")
        self.listing = json.loads((tools.folder / "listing.json").read_text())
        (self.kernel,) = self.listing["kernels"]
        self.candidates = [own for own in self.kernel["candidates"] if own["recipe"] != "cublaslt"]
        self.path = tools.folder / "tuning.db"
        with closing(sqlite3.connect(self.path)) as database:
            database.executescript((ROOT / "python/luminal/_tune/schema.sql").read_text())

    def add(self, number, microseconds, device="a card"):
        recipe = self.candidates[number]["recipe"]
        row = {name: self.listing[name] for name in ("compiler", "chip", "multiprocessors")} | {
            "kernel": self.kernel["key"],
            "recipe": recipe,
            "baseline": recipe,
            "device": device,
            "measured": device != "emulator",
            "outcome": "right",
            "microseconds": microseconds,
            "noise": 0,
            "modelled_cycles": 0,
            **dict.fromkeys(["location", "description", "detail"], ""),
        }
        marks = ", ".join("?" * len(row))
        with closing(sqlite3.connect(self.path)) as database, database:
            database.execute(
                f"INSERT INTO results ({', '.join(row)}) VALUES ({marks})", [*row.values()]
            )
