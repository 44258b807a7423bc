"""Two of the served traces, or two groups of them, side by side. `a` and `b` list their numbers."""

from typing import Any

from tickscope.query.comparing.pictures import Comparing, FlameDifference, histograms
from tickscope.query.comparing.profiles import KINDS
from tickscope.query.comparing.report import report_of
from tickscope.query.comparing.source_diff import source_diff
from tickscope.query.explorer import Explorer
from tickscope.viewer.parameters import Parameters, RequestError
from tickscope.viewer.routes import route, so_far
from tickscope.viewer.shown import Shown

_MOST_ROWS = 300
_UNDER_WAY = {"brief": True}  # nothing can be said before all runs are read


def _side(shown: Shown, asked: Parameters, name: str) -> tuple[Explorer, ...]:
    numbers, count = dict.fromkeys(asked.rows(name)), len(shown.company)
    if not numbers or max(numbers) >= count:
        raise RequestError(f"{name} must list traces, which are numbered from 0 to {count - 1}")
    for number in numbers:
        shown.company[number].refresh()
    return tuple(shown.company[number].explorer for number in numbers)


def _comparing(shown: Shown, asked: Parameters) -> tuple[Comparing, float]:
    a, b = _side(shown, asked, "a"), _side(shown, asked, "b")
    return shown.explorer.advance(("compare", a, b), lambda: Comparing(a, b))


@route("compare")
def compare(shown: Shown, asked: Parameters) -> dict[str, Any]:
    kind, name = asked.choice("kind", KINDS), asked.text("name", "") or None
    found, done = _comparing(shown, asked)

    def result() -> dict[str, Any]:
        report = report_of(found.comparison, name)
        tables = {each: report.pop(f"{each}s") for each in KINDS}
        counts = {each: len(rows) for each, rows in found.comparison.rows.items()}
        return report | {"kind": kind, "rows": tables[kind][:_MOST_ROWS], "counts": counts}

    return so_far(asked, done, result if done == 1 else _UNDER_WAY.copy)


@route("compare-detail")
def detail(shown: Shown, asked: Parameters) -> dict[str, Any]:
    kind, number = asked.choice("kind", KINDS), asked.identifier("id")
    is_source = asked.choice("view", ("histograms", "source")) == "source"
    found, done = _comparing(shown, asked)

    def result() -> dict[str, Any]:
        if is_source:
            return source_diff(found.comparison, found.traces, kind, number)
        return histograms(found.comparison, kind, number)

    return so_far(asked, done, result if done == 1 else _UNDER_WAY.copy)


@route("compare-flame")
def flame(shown: Shown, asked: Parameters) -> dict[str, Any]:
    kind = asked.choice("kind", ("zone", "function"))
    found, done = _comparing(shown, asked)
    if done < 1:
        return so_far(asked, 0, _UNDER_WAY.copy)
    paths, done = shown.explorer.advance((found, kind), lambda: FlameDifference(found, kind))
    return so_far(asked, done, paths.result if done == 1 else _UNDER_WAY.copy)
