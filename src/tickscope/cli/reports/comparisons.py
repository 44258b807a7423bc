"""A comparison for the terminal, and as Markdown."""

import re
from collections.abc import Iterator

from tickscope.cli.output import printable
from tickscope.cli.reports.fleets import report_stragglers
from tickscope.cli.reports.report import Report, Row, place, plural
from tickscope.model.units import format_duration
from tickscope.query.comparing.comparison import CHANGED

_TITLES = {"frames": "frame set", "zones": "zone", "gpu_zones": "GPU zone", "functions": "function"}
_COLUMNS = ("verdict", ">change", ">interval", "of", ">A", ">B", ">each run", "where")
_HEADLINES = {
    "slower": "B is slower",
    "faster": "B is faster",
    "mixed": "B is slower in places, and faster in others",
    "same": "No change stands out from the noise",
    "unknown": "There is too little in common to tell",
}
_MOST_NAMED, _LONGEST_TEXT = 3, 300
_ADJUSTED = (
    "* allows for how fast the machine was in each run, as the rest of the program shows it."
)


def _percent(share: float | None) -> str:
    return "" if share is None else "over +9,999%" if share >= 100 else f"{share:+,.1%}"


def _interval(row: Row) -> str:
    return "" if row["low"] is None else f"{_percent(row['low'])} to {_percent(row['high'])}"


def _cells(row: Row) -> list[str]:
    sides = [
        ""
        if value is None
        else f"{value:,.0f}"
        if row["measure"] == "calls"
        else format_duration(value)
        for value in (row["a"], row["b"])
    ]
    return [
        row["name"],
        row["verdict"],
        _percent(row["change"]) + "*" * row["adjusted"],
        _interval(row),
        row["measure"],
        *sides,
        "+" * (row["delta_ns"] > 0) + format_duration(row["delta_ns"]),
        place(row),
    ]


def _headline(found: Row) -> str:
    verdict = found["verdict"]
    text = _HEADLINES[verdict]
    if not found["is_noise_known"]:
        text = text.replace("B is", "B looks")
    rows = [row for key in ("zones", "gpu_zones", "functions", "frames") for row in found[key]]
    named = [
        f"{row['name']} {_percent(row['change'])}"
        for row in rows
        if row["verdict"] in ("slower", "faster")
    ]
    more = f", and {len(named) - _MOST_NAMED:,} more" * (len(named) > _MOST_NAMED)
    return text + f": {', '.join(named[:_MOST_NAMED])}{more}" * bool(named) + "."


def _remarks(found: Row) -> Iterator[str]:
    if (row := found["together"]) and row["low"] is not None:
        meaning = "within the noise" if row["verdict"] == "same" else row["verdict"]
        yield (
            f"The {row['count']} costliest {row['of']} together: "
            f"{_percent(row['change'])} ({_interval(row)}), {meaning}."
        )
    yield from found["notes"]


def _sides(found: Row, labels: tuple[str, str]) -> Iterator[str]:
    for side, label in zip("ab", labels, strict=True):
        runs, length = found[side]["runs"], format_duration(found[side]["duration_ns"])
        yield f"{side.upper()}: {label}, {plural(runs, 'run')} of {length}"


def gate(found: Row) -> str:
    bar, failures = f"{found['fail_above'] * 100:g}%", found["failures"]
    if not failures:
        return f"Passed: nothing is surely slower by over {bar}."
    named = ", ".join(f"{row['name']} {_percent(row['change'])}" for row in failures[:_MOST_NAMED])
    more = f", and {len(failures) - _MOST_NAMED:,} more" * (len(failures) > _MOST_NAMED)
    return f"Failed: slower by over {bar}: {named}{more}."


def report_comparison(report: Report, found: Row, labels: tuple[str, str], limit: int) -> None:
    for line in _sides(found, labels):
        report.line(line)
    report.line()
    report.line(_headline(found), "bold")
    for line in _remarks(found):
        report.line(line)
    report_stragglers(report, found["stragglers"])
    for key, title in _TITLES.items():
        if shown := found[key][: limit or None]:
            report.line()
            cells = list(map(_cells, shown))
            report.table([title, *_COLUMNS], cells, ["where", ">each run", ">A", ">B"])
        if rest := found[key][len(shown) :]:
            changed = sum(row["verdict"] in CHANGED for row in rest)
            report.line(f"and {len(rest):,} more" + f", {changed:,} changed" * bool(changed), "dim")
    if any(row["adjusted"] for key in _TITLES for row in found[key][: limit or None]):
        report.line()
        report.line(_ADJUSTED, "dim")
    report.problems(found["problems"])
    if found["fail_above"] is not None and not found["failures"]:
        report.line()
        report.line(gate(found))


def _code(text: str) -> str:
    """In a code span, a name cannot become markup, a link or a mention."""
    text = printable(text[:_LONGEST_TEXT])
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " * ("`" in text)
    return f"{fence}{padding}{text}{padding}{fence}" if text.strip() else ""


def _cell(text: str) -> str:
    """A backslash before the bar's own would undo it, so those are doubled."""
    return re.sub(r"(\\*)\|", r"\1\1\\|", _code(text))


def _markdown_table(title: str, rows: list[Row], limit: int) -> list[str]:
    if not rows:
        return []
    lines = [
        [title, *(name.lstrip(">") for name in _COLUMNS)],
        ["---", *("---:" if name.startswith(">") else "---" for name in _COLUMNS)],
    ]
    for row in rows[: limit or None]:
        name, verdict, change, *rest, where = _cells(row)
        verdict = f"**{verdict}**" if verdict in CHANGED else verdict
        lines.append([_cell(name), verdict, change.replace("*", "\\*"), *rest, _cell(where)])
    more = [f"and {len(rows) - limit:,} more", ""] * (0 < limit < len(rows))
    return [*(f"| {' | '.join(cells)} |" for cells in lines), "", *more]


def markdown(found: Row, labels: tuple[str, str], limit: int) -> str:
    """What changed is in plain sight, and the rest is folded away."""
    unnamed = found | dict.fromkeys(_TITLES, ())
    lines = [f"### {_headline(unnamed)}", ""]
    lines += [f"- {line}" for line in _sides(found, (_code(labels[0]), _code(labels[1])))]
    if found["fail_above"] is not None:
        failures = [row | {"name": _code(row["name"])} for row in found["failures"]]
        lines.append(f"- {gate(found | {'failures': failures})}")
    lines += [f"- {line}" for line in _remarks(found)]
    lines += [
        f"- Straggler in {row['side'].upper()}: {_code(row['text'])}"
        for row in found["stragglers"][:_MOST_NAMED]
    ]
    lines += [
        f"- {row['kind']} ({row['count']:,}): {_code(row['detail'])}" for row in found["problems"]
    ]
    lines.append("")
    folded = []
    for key, title in _TITLES.items():
        lines += _markdown_table(
            title, [row for row in found[key] if row["verdict"] in CHANGED], limit
        )
        folded += _markdown_table(
            title, [row for row in found[key] if row["verdict"] not in CHANGED], limit
        )
    if any(row["adjusted"] for key in _TITLES for row in found[key]):
        lines += ["\\" + _ADJUSTED, ""]
    if folded:
        lines += ["<details><summary>The rest</summary>", "", *folded, "</details>"]
    return "\n".join(lines).rstrip()
