"""One HTML page of tables and charts, which needs no script and no other file."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import limits
from figures import COMPILERS, EXACT, TITLES, Key, Results, Revision
from tables import benchmarks_of, chips_of, figure_table, spell, verdicts_of, workload_table
from verdicts import Table, Verdict, judge_speeds, list_misses, verdict_table, with_targets

CHARTED = (
    "sass_per_mflop",
    "registers",
    "flops_ratio",
    "bytes_ratio",
    "bank_conflicts",
    "spill_bytes",
    "compile_seconds",
)
COLOURS = {"Luminal": "#0b62c4", "Triton": "#e69f00", "Triton with TMA": "#9a5b00"}
STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2127; max-width: 1180px; margin: 2em auto;
  padding: 0 1em }
h2 { margin-top: 2em; border-bottom: 1px solid #ccd } h3 { margin: 0 0 .4em; font-size: 1em }
table { border-collapse: collapse; margin: 1em 0; display: block; overflow-x: auto }
th, td { padding: .25em .8em; text-align: left; border-bottom: 1px solid #e3e5ea }
.met { color: #09712f } .not-met { color: #b3261e; font-weight: 600 }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(340px, 1fr)); gap: 1.5em }
.courses { display: grid; grid-template-columns: repeat(auto-fill, minmax(180px, 1fr)); gap: 1em;
  margin: 1em 0 }
svg { width: 100%; font-size: 11px } summary { cursor: pointer; font-weight: 600 }
.swatch { display: inline-block; width: .8em; height: .8em; margin: 0 .3em 0 1em }
"""


def tag(name: str, text: object) -> str:
    return f"<{name}>{escape(str(text))}</{name}>"


def html_table(table: Table) -> str:
    def cell(text: str) -> str:
        if text in ("met", "not met"):
            return f'<td class="{text.replace(" ", "-")}">{text}</td>'
        return tag("td", text)

    header = "".join(tag("th", text) for text in table[0])
    rows = "".join(f"<tr>{''.join(map(cell, row))}</tr>" for row in table[1:])
    return f"<table><tr>{header}</tr>{rows}</table>"


def html_verdicts(title: str, verdicts: dict[str, list[Verdict]]) -> str:
    misses = "".join(tag("li", miss) for miss in list_misses(verdicts))
    return f"{html_table(verdict_table(title, verdicts))}<ul>{misses}</ul>"


def bar_chart(title: str, groups: Mapping[str, Mapping[str, float]]) -> str:
    """For each group, a bar for each contestant. All are on one scale from zero."""
    most = max((value for bars in groups.values() for value in bars.values()), default=0)
    if not most:
        return ""
    shapes, y = [], 0
    for group, bars in groups.items():
        if bars:
            middle = y + 5 * len(bars) + 4
            shapes.append(f'<text x="134" y="{middle}" text-anchor="end">{escape(group)}</text>')
            for contestant, value in bars.items():
                width, colour = 180 * value / most, COLOURS.get(contestant, "#8a919c")
                text = spell(value) if value >= 1 or not value else f"{value:.3g}"
                shapes.append(
                    f'<rect x="140" y="{y}" width="{width:.1f}" height="9" fill="{colour}">'
                    f"{tag('title', f'{contestant}: {value}')}</rect>"
                    f'<text x="{143 + width:.1f}" y="{y + 8}" font-size="9">{text}</text>'
                )
                y += 10
            y += 6
    return f'<div>{tag("h3", title)}<svg viewBox="0 0 360 {y}">{"".join(shapes)}</svg></div>'


def course_chart(key: Key, name: str, revisions: Sequence[Revision]) -> str:
    """Our figure at each revision, from zero, with Triton's latest as a dashed line."""
    points = [
        (index, revision.label, revision.results[key][name])
        for index, revision in enumerate(revisions)
        if name in revision.results.get(key, {})
    ]
    peer = revisions[-1].results.get(key._replace(compiler="triton"), {}).get(name)
    if not any(value for _, _, value in points):
        return ""
    most = max(peer or 0, *(value for _, _, value in points))

    def place(index: int, value: float) -> tuple[str, str]:
        return (
            f"{5 + 170 * index / max(len(revisions) - 1, 1):.1f}",
            f"{80 - 45 * value / most:.1f}",
        )

    line = " ".join(",".join(place(index, value)) for index, _, value in points)
    shapes = [
        f'<text y="11" font-weight="600">{escape(key.benchmark)}</text>',
        f'<text y="25">{spell(points[0][2])} to {spell(points[-1][2])}</text>',
        '<path d="M0 80H180" stroke="#ccd"/>',
        f'<polyline points="{line}" fill="none" stroke="{COLOURS["Luminal"]}"/>',
    ]
    if peer is not None:
        dashes = f'stroke="{COLOURS["Triton"]}" stroke-dasharray="4 3"'
        shapes.append(f'<path d="M0 {place(0, peer)[1]}H180" {dashes}/>')
    for index, label, value in points:
        x, y = place(index, value)
        dot = f'cx="{x}" cy="{y}" r="3" fill="{COLOURS["Luminal"]}"'
        shapes.append(f"<circle {dot}>{tag('title', f'{value} at {label}')}</circle>")
    return f'<svg viewBox="0 0 180 86">{"".join(shapes)}</svg>'


def chip_section(results: Results, chip: str, revisions: Sequence[Revision]) -> str:
    benchmarks = benchmarks_of(results, chip)

    def bars(benchmark: str, name: str) -> dict[str, float]:
        found = {
            title: results.get(Key(chip, benchmark, each)) for each, title in COMPILERS.items()
        }
        return {title: each[name] for title, each in found.items() if each and name in each}

    charts = (
        bar_chart(TITLES[name], {benchmark: bars(benchmark, name) for benchmark in benchmarks})
        for name in CHARTED
    )
    parts = [tag("h2", chip), f'<div class="charts">{"".join(charts)}</div>']
    parts.append(tag("p", "All figures, with Triton's in brackets:"))
    parts.append(html_table(figure_table(results, chip)))
    parts.append(tag("h2", f"{chip} over time"))
    parts.append(tag("p", "A dot for each recorded revision, then this run. Triton is dashed."))
    for name, title in EXACT.items():
        keys = [Key(chip, benchmark, "luminal") for benchmark in benchmarks]
        if courses := "".join(course_chart(key, name, revisions) for key in keys):
            start = "<details open>" if name == CHARTED[0] else "<details>"
            parts.append(f'{start}{tag("summary", title)}<div class="courses">{courses}</div>')
            parts.append("</details>")
    return "\n".join(parts)


def gpu_section(timings: dict[str, Any] | None) -> str:
    parts = timings["parts"] if timings else {}
    rows = [row for part in parts.values() for row in part.values()]
    name = timings["gpu"]["name"] if timings else "H100"
    charts = (
        bar_chart(f"{row['name']}, ms", {who: {who: time} for who, time in times.items()})
        for row in rows
        if (times := row.get("milliseconds"))
    )
    verdicts = html_verdicts("On a GPU", {name: judge_speeds(with_targets(parts))})
    return f'{verdicts}<div class="charts">{"".join(charts)}</div>'


def render(
    results: Results,
    history: Sequence[Revision],
    tools: Mapping[str, str],
    timings: dict[str, Any] | None = None,
    limited: Mapping[str, Sequence[limits.Limit]] | None = None,
) -> str:
    revisions = [*history, Revision("this run", results)]
    versions = " and ".join(f"{tool} {version}" for tool, version in tools.items())
    legend = "".join(
        f'<span class="swatch" style="background: {colour}"></span>{contestant}'
        for contestant, colour in COLOURS.items()
    )
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width">',
        f"<title>Luminal's benchmarks</title><style>{STYLE}</style><h1>Luminal's benchmarks</h1>",
        tag("p", f"With {versions}. Bytes, FLOPs and bank conflicts are emulated."),
        html_verdicts("Without a GPU", verdicts_of(results)),
        html_table(limits.table_of(limited)) if limited else "",
        gpu_section(timings),
        html_table(planned) if len(planned := workload_table(results)) > 1 else "",
        f"<p>In every chart, less is better.{legend}</p>",
        *(chip_section(results, chip, revisions) for chip in chips_of(results)),
        "</html>\n",
    ]
    return "\n".join(parts)
