"""Results in words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from .database import Database
from .jobs import Outcome, Result, Target


def describe_result(result: Result) -> str:
    if result.microseconds is None:
        return f"{result.recipe}: {result.outcome} on {result.device}: {result.detail}"
    how = f"± {result.noise:.2f} on {result.device}" if result.measured else "estimated"
    return f"{result.microseconds:10.2f} us {how}  {result.recipe}  {result.description}"


def describe_job(results: Sequence[Result]) -> str:
    counts = Counter(result.outcome for result in results)
    tally = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
    lines = [f"{results[0].location}: {tally}"]
    if counts[Outcome.UNCHECKED] == len(results):
        return f"{lines[0]}: {results[0].detail}"
    lines += [f"  {describe_result(each)}" for each in results if each.outcome != Outcome.RIGHT]
    return "\n".join(lines)


def describe_choices(
    database: Database, only: Collection[tuple[Target, str]] | None = None, everything: bool = False
) -> Iterator[str]:
    """What the compiler would take for each kernel."""
    kernels: dict[tuple[Target, str], list[Result]] = {}
    for result in sorted(database.results(), key=lambda each: (repr(each.target), each.location)):
        kernels.setdefault((result.target, result.kernel), []).append(result)
    choices = {
        (Target(row["compiler"], row["chip"], row["multiprocessors"]), row["kernel"]): row
        for row in database.choices()
    }
    last = None
    for (target, kernel), results in kernels.items():
        if only is not None and (target, kernel) not in only:
            continue
        if target != last:
            last = target
            chip = f"{target.chip} with {target.multiprocessors} multiprocessors"
            yield f"\nFor {chip}, and Luminal {target.compiler}:"
        text = "no candidate is known to be right"
        if choice := choices.get((target, kernel)):
            text = f"{choice['microseconds']:.2f} us"
            text += " measured, " if choice["measured"] else " estimated, "
            if all(result.baseline == choice["recipe"] for result in results):
                text += "the model's choice"
            else:
                text += f"{choice['ratio']:.2f} of the model's choice: " * (choice["ratio"] != 1)
                text += f"{choice['recipe']} ({choice['description']})"
        yield f"{results[0].location} [{kernel[:8]}]: {text}"
        if everything:
            results.sort(key=lambda each: (each.device, each.microseconds or float("inf")))
            yield from (f"  {describe_result(result)}" for result in results)
