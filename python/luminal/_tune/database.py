"""The tuning database. schema.sql has its table, and the rule that chooses a recipe.

It keeps SQLite's rollback journal and not a write-ahead log, so that between writes it is one file,
which opens in a read-only folder too.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path

from .jobs import Outcome, Result, TuneError

APPLICATION_ID, VERSION = 0x4C554D54, 1
SECONDS_TO_WAIT = 60
COLUMNS = [field.name for field in fields(Result)]

# The first verdict stands, so results that come twice count once. But a failure always shows.
STORE = f"""
INSERT INTO results ({", ".join(COLUMNS)}) VALUES ({", ".join(f":{name}" for name in COLUMNS)})
ON CONFLICT (compiler, chip, kernel, multiprocessors, recipe, device)
DO UPDATE SET {", ".join(f"{name} = excluded.{name}" for name in COLUMNS)}
WHERE (outcome IN ('unavailable', 'unchecked') AND excluded.outcome != outcome)
   OR (outcome = 'hung' AND NOT measured AND excluded.outcome IN ('right', 'wrong', 'faulted'))
   OR (outcome = 'right' AND (excluded.outcome IN ('wrong', 'faulted')
                              OR (excluded.outcome = 'hung' AND measured)))
"""


def split_statements(script: str) -> Iterator[str]:
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""


class Database:
    def __init__(self, path: Path | None, create: bool = True) -> None:
        """Without a path it is in memory."""
        self.path = path
        if path and not create and not path.exists():
            raise TuneError(f"there is no tuning database {path}")
        with self.explaining():
            name = path.absolute() if path else ":memory:"
            self.connection = sqlite3.connect(name, SECONDS_TO_WAIT, isolation_level=None)
        self.connection.row_factory = sqlite3.Row
        with self.transaction(writes=create):
            application, version, changes = (
                self.connection.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("application_id", "user_version", "schema_version")
            )
            if create and (application, version, changes) == (0, 0, 0):
                # `executescript` would end the transaction.
                for each in split_statements(Path(__file__).with_name("schema.sql").read_text()):
                    self.connection.execute(each)
            elif application != APPLICATION_ID:
                raise TuneError(f"{path} is not a Luminal tuning database")
            elif version != VERSION:
                raise TuneError(f"{path} has format version {version}; expected {VERSION}")

    def close(self) -> None:
        self.connection.close()

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, UnicodeError) as error:
            raise TuneError(f"cannot use the tuning database {self.path}: {error}") from None

    @contextmanager
    def transaction(self, writes: bool) -> Iterator[None]:
        with self.explaining(), self.connection:
            # Two writers that both began as readers would wait for each other.
            self.connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            yield

    def store(self, results: Iterable[Result]) -> int:
        """All or none. The number that were news."""
        with self.transaction(writes=True):
            return self.connection.executemany(STORE, map(vars, results)).rowcount

    def results(self) -> list[Result]:
        with self.explaining():
            rows = self.connection.execute("SELECT * FROM results").fetchall()
        return [
            replace(Result(**row), measured=bool(row["measured"]), outcome=Outcome(row["outcome"]))
            for row in rows
        ]

    def choices(self) -> list[sqlite3.Row]:
        with self.explaining():
            return self.connection.execute("SELECT * FROM choices").fetchall()
