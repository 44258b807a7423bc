"""A comparison as the viewer draws it: histograms, and a flame graph of the differences."""

from collections.abc import Iterator, Sequence

import numpy as np

from tickscope.query.call_tree import CallTree, Pruning
from tickscope.query.comparing.comparison import CHANGED, Comparison
from tickscope.query.comparing.figures import part_of
from tickscope.query.comparing.profiles import Place, Profile, Timed, profile_of, regrouped
from tickscope.query.explorer import Explorer
from tickscope.query.samples.totals import SampleTotals
from tickscope.query.samples.views import SampleView
from tickscope.query.scans import Steps
from tickscope.query.statistics import Row, Selection
from tickscope.query.zones.totals import histogram_of
from tickscope.store import _kernels
from tickscope.store.summaries import Summary

_STEP_SECONDS = 0.01
_MOST_BOXES = 10_000


class _OverTraces(Steps):
    def __init__(self, traces: Sequence[Explorer], steps: Iterator[float]) -> None:
        super().__init__([trace.reader for trace in traces], steps)
        self.traces = traces


class Comparing(_OverTraces):
    """`comparison` is there once it is done."""

    comparison: Comparison

    def __init__(self, a: Sequence[Explorer], b: Sequence[Explorer]) -> None:
        super().__init__([*a, *b], self._work(len(a)))

    def _work(self, count_of_a: int) -> Iterator[float]:
        profiles: list[Profile] = []
        for trace in self.traces:
            profiles.append(profile_of(trace.lookups, trace.path, Selection()))
            yield len(profiles) / (len(self.traces) + 1)
        self.comparison = Comparison(profiles[:count_of_a], profiles[count_of_a:])


def histograms(comparison: Comparison, kind: str, number: int) -> Row:
    """Of all runs of each side."""
    tallies = {"a": _kernels.Tally(), "b": _kernels.Tally()}
    runs = comparison.profiles, comparison.figures[kind].numbers, comparison.is_b
    for profile, numbers, is_b in zip(*runs, strict=True):
        if isinstance(part := part_of(profile, kind), Timed):
            own = regrouped(part.summary, np.where(numbers == number, 0, -1))
            tallies["b" if is_b else "a"].merge(*own)
    return {side: histogram_of(Summary.of(tally)) for side, tally in tallies.items()}


class FlameDifference(_OverTraces):
    """Each call path's time in the mean run of each side. `kind` is `zone` or `function`."""

    def __init__(self, comparing: Comparing, kind: str) -> None:
        super().__init__(comparing.traces, self._work())
        self._comparison, self._kind = comparing.comparison, kind
        self._paths: dict[tuple[int, int], int] = {}  # by the caller's path and the thing's number
        self._times: list[list[float]] = []

    def _work(self) -> Iterator[float]:
        for run, trace in enumerate(self.traces):
            scan: CallTree | SampleTotals = (
                CallTree(trace.lookups, trace.timeline, Selection())
                if self._kind == "zone"
                else SampleTotals(trace.lookups, Selection())
            )
            while (done := scan.advance(_STEP_SECONDS)) < 1:
                yield (run + done) / len(self.traces)
            view = scan if isinstance(scan, CallTree) else SampleView(scan, "running")
            self._add(run, view.flames("top-down", 0, Pruning()))
            yield (run + 1) / (len(self.traces) + 1)

    def _key(self, name: str, file: str | None, line: int | None) -> Place:
        return Place(name, file, line=line if self._kind == "zone" else None)

    def _add(self, run: int, found: Row) -> None:
        comparison, kind = self._comparison, self._kind
        places = part_of(comparison.profiles[run], kind).places
        own = zip(places, comparison.figures[kind].numbers[run].tolist(), strict=True)
        numbers = {self._key(place.name, place.file, place.line): number for place, number in own}
        side = int(comparison.is_b[run])
        runs, graph = int((comparison.is_b == side).sum()), found["graphs"]["all"]
        paths: list[int | None] = []
        for parent, site_id, ns in zip(
            graph["parent"], graph["site_id"], graph["total_ns"], strict=True
        ):
            site, caller = found["sites"][site_id], paths[parent] if parent >= 0 else -1
            number = numbers.get(
                self._key(site["name"], site["file"] or site.get("image"), site["line"])
            )
            if number is None or caller is None:
                paths.append(None)
                continue
            paths.append(path := self._paths.setdefault((caller, number), len(self._paths)))
            if path == len(self._times):
                self._times.append([0, 0])
            self._times[path][side] += ns / runs

    def result(self) -> Row:
        """Callers come first. The narrowest boxes go if there are too many."""
        rows = {row["id"]: row for row in self._comparison.rows[self._kind]}
        widths = sorted(map(sum, self._times), reverse=True)
        least = widths[_MOST_BOXES] if len(widths) > _MOST_BOXES else 0
        kept, boxes = {-1: (-1, 0)}, list[Row]()  # with their new places and their depths
        for (caller, number), path in self._paths.items():
            if caller in kept and sum(times := self._times[path]) > least:
                kept[path], row = (len(boxes), kept[caller][1] + 1), rows[number]
                box = {
                    "parent": kept[caller][0],
                    "depth": kept[path][1],
                    "id": number,
                    "name": row["name"],
                }
                boxes.append(
                    box | {"a": times[0], "b": times[1], "is_sure": row["verdict"] in CHANGED}
                )
        # The page takes the last box for the deepest.
        order = sorted(range(len(boxes)), key=lambda place: boxes[place]["depth"])
        places = {old: new for new, old in enumerate(order)} | {-1: -1}
        return {"boxes": [boxes[old] | {"parent": places[boxes[old]["parent"]]} for old in order]}
