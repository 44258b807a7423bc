"""Explanations in plain sentences."""

from tickscope.cli.reports.report import Report, Row, plural
from tickscope.model.units import format_duration
from tickscope.query.explaining.periods import MOST_COUNTED

_MOST_SETS, _MOST_FINDINGS, _MOST_NUMBERS, _MOST_FRAMES = 12, 10, 6, 5


def _verdict(row: Row, noun: str) -> str:
    count = plural(row["count"], noun)
    if row["typical_ns"] is None:
        return f"with {count}, nothing is typical yet"
    typical, bar = format_duration(row["typical_ns"]), format_duration(row["slow_from_ns"])
    slow = (
        f"{row['slow']:,}" + " or more" * (row["slow"] == MOST_COUNTED) if row["slow"] else "none"
    )
    return f"{slow} of {count} took over {bar}; the typical one took {typical}"


def _title(frame: Row, noun: str, sets: list[Row]) -> str:
    title = f"{noun.capitalize()} {frame['index']:,}"
    if len({row["set"] for row in sets}) > 1:
        title += f" of {frame['set']}"
    return title + (f" (pid {frame['pid']})" if len({row["pid"] for row in sets}) > 1 else "")


def _report_finding(report: Report, finding: Row, noun: str, *, names_set: bool) -> None:
    numbers = [str(index) for _, index in finding["frames"][:_MOST_NUMBERS]]
    listed = ", ".join(numbers) + ", ..." * (finding["count"] > _MOST_NUMBERS)
    listed = f"{noun}{'s' * (len(numbers) > 1)} {listed}"
    lost, of_set = format_duration(finding["excess_ns"]), f" of {finding['set']}" * names_set
    label = f", {'mostly ' * (finding['count'] > 1)}{finding['label']}" if finding["label"] else ""
    report.line(f"{plural(finding['count'], noun)}{of_set} lost {lost} ({listed}){label}", "bold")
    report.line(f"  {'In the worst: ' * (finding['count'] > 1)}{finding['text']}")


def report_explanation(report: Report, found: Row, noun: str, *, is_one: bool) -> None:
    sets, frames, findings = found["sets"], found["frames"], found["findings"]
    report.line()
    if not sets:
        report.line("It has no frames. Mark them with tickscope.frame(), or try --zone NAME.")
    for row in sorted(sets, key=lambda row: -row["slow"])[:_MOST_SETS]:
        pid = f" (pid {row['pid']})" if len({each["pid"] for each in sets}) > 1 else ""
        report.line(f"{row['set']}{pid}: {_verdict(row, noun)}.")
    report.more(len(sets) - _MOST_SETS)
    if not is_one and 0 < len(frames) < sum(row["slow"] for row in sets):
        report.line(f"This is about the slowest {len(frames):,}; --limit 0 takes all.", "dim")
    for finding in () if is_one else findings[:_MOST_FINDINGS]:
        report.line()
        _report_finding(report, finding, noun, names_set=len({row["set"] for row in sets}) > 1)
    if len(findings) > _MOST_FINDINGS:
        report.line(f"and {len(findings) - _MOST_FINDINGS:,} more causes", "dim")
    for frame in frames[: None if is_one else _MOST_FRAMES]:
        took, at = format_duration(frame["dur_ns"]), format_duration(frame["start_ns"])
        label = f": {frame['label']}" if frame["label"] else ""
        report.line()
        report.line(f"{_title(frame, noun, sets)} took {took}, at {at}{label}", "bold")
        for cause in frame["causes"]:
            report.line(f"  {'+' + format_duration(cause['excess_ns']):>9}  {cause['text']}")
        if not frame["causes"]:
            report.line(f"  It was no slower than the typical {noun}.")


def report_top_finding(report: Report, found: Row) -> bool:
    if not found["findings"]:
        return False
    finding = found["findings"][0]
    slow = sum(row["slow"] for row in found["sets"] if row["set"] == finding["set"])
    of_set = "" if finding["set"] == "main" else f" of {finding['set']}"
    report.line()
    top = f"Top finding, in {finding['label']}" if finding["label"] else "Top finding"
    report.line(f"{plural(slow, 'slow frame')}{of_set}. {top}: {finding['text']}", "bold")
    return True
