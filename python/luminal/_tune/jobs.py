"""The work that goes to a device, and what comes back."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum

LIBRARY_RECIPE = "cublaslt"
# The comparer takes buffers in rows of this many elements.
ROW = 256


class TuneError(Exception):
    """Ends the command with its message."""


class Outcome(StrEnum):
    RIGHT = "right"
    WRONG = "wrong"
    FAULTED = "faulted"
    HUNG = "hung"
    # These two say nothing of the candidate: it could not be loaded, or had nothing to equal.
    UNAVAILABLE = "unavailable"
    UNCHECKED = "unchecked"


DROPPED = (Outcome.WRONG, Outcome.FAULTED, Outcome.HUNG)


@dataclass(frozen=True)
class Target:
    compiler: str
    chip: str
    multiprocessors: int

    @property
    def capability(self) -> int:
        return int(self.chip.removeprefix("sm_").removesuffix("a"))


@dataclass(frozen=True)
class Candidate:
    recipe: str
    description: str
    modelled_cycles: float
    bundle: bytes


@dataclass(frozen=True)
class Job:
    """Candidates for one kernel. The first is the model's choice, which the others race."""

    target: Target
    kernel: str
    location: str
    tolerance: float
    # Whether it gathers or scatters, so that its integers may be indices.
    indexes: bool
    reference: bytes
    # A bundle with a function for each type of result.
    comparer: bytes
    candidates: tuple[Candidate, ...]


@dataclass(frozen=True)
class Result:
    """A row of the database."""

    compiler: str
    chip: str
    multiprocessors: int
    kernel: str
    recipe: str
    # The card's model, or EMULATOR.
    device: str
    # If not, the time is an estimate from the emulator's counters.
    measured: bool
    outcome: Outcome
    location: str
    description: str
    modelled_cycles: float
    # The model's choice, and its time in the same race if it was right.
    baseline: str
    baseline_microseconds: float | None = None
    microseconds: float | None = None
    # The standard error of the difference between the two times.
    noise: float | None = None
    detail: str = ""

    @property
    def target(self) -> Target:
        return Target(self.compiler, self.chip, self.multiprocessors)

    @property
    def is_settled(self) -> bool:
        """Whether a resumed run passes over it."""
        is_hopeless = self.recipe == LIBRARY_RECIPE and self.device == EMULATOR
        return self.outcome == Outcome.RIGHT or self.outcome in DROPPED or is_hopeless


EMULATOR = "emulator"
# Kernels with recipes.
Settled = Collection[tuple[str, str]]


def make_result(job: Job, candidate: Candidate, device: str, outcome: Outcome, why: str) -> Result:
    return Result(
        **vars(job.target),
        kernel=job.kernel,
        recipe=candidate.recipe,
        device=device,
        measured=device != EMULATOR,
        outcome=outcome,
        location=job.location,
        description=candidate.description,
        modelled_cycles=candidate.modelled_cycles,
        baseline=job.candidates[0].recipe,
        detail=why,
    )


def find_settled(results: Iterable[Result], target: Target, device: str) -> set[tuple[str, str]]:
    return {
        (result.kernel, result.recipe)
        for result in results
        if result.target == target and result.device == device and result.is_settled
    }


def divide(jobs: Iterable[Job], settled: Settled, size: int) -> Iterator[Job]:
    """What is left to do, in jobs of the model's choice and at most `size` others."""
    for job in jobs:
        first, *others = job.candidates
        left = [each for each in others if (job.kernel, each.recipe) not in settled]
        if not left and (job.kernel, first.recipe) not in settled:
            yield replace(job, candidates=(first,))
        for start in range(0, len(left), size):
            yield replace(job, candidates=(first, *left[start : start + size]))
