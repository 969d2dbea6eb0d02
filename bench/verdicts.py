"""Whether targets hold, and the targets that need a GPU."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

# The first row is the header.
Table = list[list[str]]


@dataclass(frozen=True)
class Verdict:
    subject: str
    target: str
    compared: int
    unmeasured: int
    misses: list[str]

    @staticmethod
    def of(subject: str, target: str, comparisons: Iterable[str | None]) -> Verdict:
        """A comparison that holds is an empty string, and one that lacks its peer is None."""
        outcomes = list(comparisons)
        unmeasured, misses = outcomes.count(None), list(filter(None, outcomes))
        return Verdict(subject, target, len(outcomes) - unmeasured, unmeasured, misses)

    @property
    def outcome(self) -> str:
        if self.misses:
            return "not met"
        if not self.compared:
            return "not measured"
        return "met where measured" if self.unmeasured else "met"


def markdown(table: Table) -> str:
    """With its columns lined up, so that it reads well in a terminal too."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    rows = [table[0], ["-" * width for width in widths], *table[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def verdict_table(title: str, columns: dict[str, list[Verdict]]) -> Table:
    rows = zip(*columns.values(), strict=True)
    return [[title, "Target", *columns]] + [
        [row[0].subject, row[0].target, *(verdict.outcome for verdict in row)] for row in rows
    ]


def list_misses(columns: dict[str, list[Verdict]]) -> list[str]:
    return [
        f"{column}, {verdict.subject}: {'; '.join(verdict.misses)}"
        for column, verdicts in columns.items()
        for verdict in verdicts
        if verdict.misses
    ]


def with_targets(parts: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    return [row for part in ("kernels", "training") for row in parts.get(part, {}).values()]


def judge_speeds(rows: Sequence[dict[str, Any]]) -> list[Verdict]:
    """From rows of a GPU's results.json. A peer is the fastest whose name starts so."""

    def at_least(factor: float, peer: str, *programs: str) -> Iterator[str | None]:
        for row in rows:
            if row.get("peer") not in programs:
                continue
            times = row.get("milliseconds", {})
            if row["failure"]:
                yield f"{row['name']} failed"
            elif theirs := [time for name, time in times.items() if name.startswith(peer)]:
                speed = min(theirs) / times["Luminal"]
                yield "" if speed >= factor else f"{row['name']}: {speed:.2f}"
            else:
                yield None

    fused, rows_once = ("linear_gelu", "swiglu"), ("softmax", "rms_norm", "layer_norm")
    attentions = ("attention", "window_attention")
    targets = [
        ("GEMM", "0.95 of cuBLAS's speed", at_least(0.95, "cuBLAS", "gemm")),
        ("GEMM, fused epilogue", "Ahead of torch.compile", at_least(1, "torch.compile", *fused)),
        ("Attention", "1.3 times Triton's speed", at_least(1.3, "Triton", *attentions)),
        ("Attention", "0.9 of the fastest SDPA back end", at_least(0.9, "SDPA", "attention")),
        ("Softmax, norms", "0.9 of measured copy bandwidth", at_least(0.9, "copy", *rows_once)),
        (
            "Attention with gradients",
            "0.85 of cuDNN's speed",
            at_least(0.85, "SDPA cuDNN", "attention_gradients"),
        ),
        (
            "Hand-written attention with gradients",
            "1.3 times FlexAttention's speed",
            at_least(1.3, "torch.compile", "window_attention_gradients"),
        ),
        (
            "A training step of GPT-2",
            "1.2 times torch.compile's speed",
            at_least(1.2, "torch.compile", "training_step"),
        ),
    ]
    return [Verdict.of(*target) for target in targets]
