"""Hot functions and lines, for people to read."""

import os

from tickscope.cli.reports.report import Report, Row, plural
from tickscope.model.units import format_duration

_TOP = 3  # if these lines are the program's own, a second table would say nothing new
_LONGEST_NAME = 70


def _file(row: Row) -> str:
    has_file = row["file"] and row["file"] != "[unknown]"
    return os.path.basename(row["file"] if has_file else row.get("image") or "")


def _named(row: Row) -> tuple[str, str]:
    if "line" in row:
        return f"{_file(row)}:{row['line']}", row["name"]
    name = row["name"]
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…", _file(row)


def _table(
    report: Report, title: str, rows: list[Row], figure: str, whole: int, limit: int
) -> None:
    rows = [row for row in rows if row[f"total_{figure}"]]
    if not rows:
        return
    shown = rows[: limit or None]
    amount = format_duration if figure.endswith("ns") else "{:,}".format
    cells = []
    for row in shown:
        (name, where), own, total = _named(row), row[f"self_{figure}"], row[f"total_{figure}"]
        shares = f"{own / whole:.1%}", f"{total / whole:.1%}"
        cells.append([name, amount(own), shares[0], amount(total), shares[1], where])
    report.line()
    columns = [title, ">self", ">share", ">total", ">of all", "where"]
    report.table(columns, cells, [">of all", "where"])
    report.more(len(rows) - len(shown))


def _by(rows: list[Row], key: str) -> list[Row]:
    return sorted((row for row in rows if row[key]), key=lambda row: -row[key])


def report_samples(
    report: Report, samples: Row, limit: int, *, order: str = "self", waiting_limit: int
) -> None:
    """Running time by function and by line, and then the lines that waited."""
    waited = [format_duration(samples["waiting_ns"])] if samples["waiting_ns"] else []
    waited += [plural(samples["untimed_waits"], "time")] if samples["untimed_waits"] else []
    report.line()
    report.line(
        f"Sampled threads ran {format_duration(samples['running_ns'])} "
        f"({plural(samples['samples'], 'sample')})"
        + (f", and waited {' and '.join(waited)}" if waited else "")
    )
    running = "ns" if samples["running_ns"] else "samples"
    whole = samples["running_ns"] or samples["samples"]
    functions = sorted(samples["functions"], key=lambda row: -row[f"{order}_{running}"])
    _table(report, "hot function", functions, running, whole, limit)
    lines, own = (_by(samples[key], f"{order}_{running}") for key in ("lines", "program_lines"))
    _table(report, "hot line", lines, running, whole, limit)
    if [*map(_named, own[:_TOP])] != [*map(_named, lines[:_TOP])]:
        _table(report, "your line, with libraries", own, running, whole, limit)
    for figure in ("waiting_ns", "untimed_waits"):
        key = f"{order}_{figure}"
        choices = (_by(samples[each], key) for each in ("program_lines", "lines", "functions"))
        rows: list[Row] = next(filter(None, choices), [])
        title = "waiting at" if figure == "waiting_ns" else "times waiting at"
        _table(report, title, rows, figure, samples[figure], waiting_limit)
