"""The whole answer: the slow frames, their causes, and the findings that those group into."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator
from dataclasses import asdict
from difflib import get_close_matches
from typing import Any

import numpy as np

from tickscope.model.errors import OptionError
from tickscope.query.explaining.anatomy import Anatomy, likeliest_track
from tickscope.query.explaining.diagnosis import Aids, Diagnosis
from tickscope.query.explaining.excerpt import Excerpt
from tickscope.query.explaining.paths import Paths
from tickscope.query.explaining.periods import FEWEST, Period, PeriodSet, PeriodSets, Question
from tickscope.query.explaining.sampled import Samples
from tickscope.query.explaining.suspects import Suspects
from tickscope.query.explaining.tallies import Tally
from tickscope.query.lookups import Lookups
from tickscope.query.scans import Steps
from tickscope.query.statistics import Row
from tickscope.query.timeline import Timeline

# Where frames have very many zones, fewer are read.
_TYPICAL_SLICES, _SLOW_SLICES, _FEWEST_TYPICAL, _FEWEST_SLOW = 4_000_000, 16_000_000, 3, 3
_GROUPED_SHARE = 0.25  # of a frame's excess, for it to count under a cause other than its first


class Explanation(Steps):
    def __init__(
        self, lookups: Lookups, timeline: Callable[[], Timeline], question: Question
    ) -> None:
        self._lookups, self._question, self._excerpt = lookups, question, Excerpt(lookups)
        samples = Samples(lookups.reader.definitions["stack_frames"])
        suspects = Suspects(lookups, self._excerpt, timeline, samples)
        self._aids = Aids(Paths(lookups), samples, suspects)
        self._periods = PeriodSets(lookups, question)
        self._usual: dict[PeriodSet, tuple[Tally, int]] = {}  # and the likeliest track
        self._frames: list[Row] = []
        super().__init__([lookups.reader], self._work())

    def _work(self) -> Iterator[float]:
        first_part = 0.1 if self._question.zone is None else 0.7
        yield from (first_part * share for share in self._periods.read())
        waiting = [
            (period.dur_ns - typical_ns, period, periods)
            for periods in self._periods.sets.values()
            for typical_ns in [periods.typical_ns()]
            for period in periods.to_explain()[: self._question.limit or None]
        ]
        waiting.sort(key=lambda each: (-each[0], each[1]))
        waiting, slice_count = waiting[: self._question.limit or None], 0
        for done, (excess_ns, period, periods) in enumerate(waiting):
            if slice_count > _SLOW_SLICES and done >= _FEWEST_SLOW and self._question.limit:
                return
            share = first_part + (1 - first_part) * done / len(waiting)
            if periods not in self._usual:
                self._usual[periods] = yield from self._learn(periods, share)
            usual, track_id = self._usual[periods]
            anatomy = self._anatomy(period, track_id)
            yield from (share for _ in anatomy.read())
            slice_count += anatomy.slice_count
            diagnosis = Diagnosis(self._lookups, self._aids, anatomy, usual)
            causes = [
                asdict(each) | {"text": each.sentence()} for each in diagnosis.causes(excess_ns)
            ]
            frame = self._describe(periods, anatomy.period)
            self._frames.append(frame | {"label": anatomy.label(), "causes": causes})
            yield share

    def _learn(self, periods: PeriodSet, share: float) -> Generator[float, None, tuple[Tally, int]]:
        typical, usual, slice_count, track_id = periods.typical(), Tally(), 0, 0
        if not all(period.track_id for period in typical):
            track_id = likeliest_track(self._excerpt, periods.process_id, typical[:5])
        for period in typical:
            if slice_count > _TYPICAL_SLICES and usual.periods >= _FEWEST_TYPICAL:
                break
            anatomy = self._anatomy(period, track_id)
            yield from (share for _ in anatomy.read())
            slice_count += anatomy.slice_count
            usual.average_in(Tally.of(self._lookups, self._aids.paths, anatomy))
            yield share
        return usual, track_id

    def _anatomy(self, period: Period, likeliest_id: int) -> Anatomy:
        period = period._replace(track_id=period.track_id or likeliest_id)
        return Anatomy(self._excerpt, self._aids.paths, period)

    def _pid(self, periods: PeriodSet) -> int:
        return int(self._lookups.of_processes(np.array([periods.process_id]))["pid"][0])

    def _describe(self, periods: PeriodSet, period: Period) -> Row:
        when = np.array([period.track_id]), np.array([period.start_ns])
        typical_ns = periods.typical_ns()
        return {
            "set": periods.name,
            "index": period.number,
            "pid": self._pid(periods),
            "track": self._lookups.track_names(*when)[0],
            "start_ns": period.start_ns,
            "dur_ns": period.dur_ns,
            "typical_ns": typical_ns,
            "excess_ns": period.dur_ns - typical_ns,
            "process_id": periods.process_id,
            "track_id": period.track_id or None,
            "zone_id": period.zone_id if period.depth >= 0 else None,
        }

    def check_subject(self) -> None:
        """Raises if the trace lacks what was asked about."""
        question, sets = self._question, self._periods.sets.values()
        name = question.selection.name if question.zone is None else question.zone
        if name is not None and not sets:
            noun = "frame set" if question.zone is None else "zone"
            sites = self._lookups.sites.rows[:-1]
            names = {each.name for each in sites if (each.kind == "frame") == (noun != "zone")}
            near = get_close_matches(name, sorted(names - {name})[:10_000], 3, 0.5)
            hint = f"did you mean {' or '.join(near)}?" if near else "`tickscope stats` lists them"
            raise OptionError(f"no {noun} named {name!r} has ended in this trace; {hint}")
        if question.frame is not None and not self._frames and any(s.count >= FEWEST for s in sets):
            raise OptionError(f"there is no frame {question.frame}; they are counted from 0")

    def result(self) -> dict[str, Any]:
        sets = [
            {
                "set": periods.name,
                "pid": self._pid(periods),
                "count": periods.count,
                "typical_ns": periods.typical_ns() if periods.count >= FEWEST else None,
                "slow_from_ns": periods.slow_from_ns() if periods.count >= FEWEST else None,
                "slow": len(periods.slow()),
            }
            for periods in self._periods.sets.values()
        ]
        sets.sort(key=lambda row: (row["set"] != "main", row["set"], row["pid"]))
        return {"sets": sets, "findings": findings_of(self._frames), "frames": self._frames}


def findings_of(frames: list[Row]) -> list[Row]:
    """Frames with the same cause, with the text of the one in which it cost most."""
    groups: dict[tuple[str, str, str], list[tuple[Row, Row]]] = {}
    for frame in frames:
        for place, cause in enumerate(frame["causes"]):
            is_major = cause["excess_ns"] >= _GROUPED_SHARE * frame["excess_ns"]
            if not place or (is_major and cause["kind"] != "unknown"):
                key = frame["set"], cause["kind"], cause["name"]
                groups.setdefault(key, []).append((frame, cause))
    findings = []
    for (name_of_set, kind, name), members in groups.items():
        members.sort(key=lambda member: -member[1]["excess_ns"])
        culprits = Counter(cause["culprit"] for _, cause in members)
        ((label, alike),) = Counter(frame["label"] for frame, _ in members).most_common(1)
        findings.append(
            {
                "set": name_of_set,
                "kind": kind,
                "name": name,
                "culprit": culprits.most_common(1)[0][0],
                "label": label if 2 * alike > len(members) else None,
                "count": len(members),
                "excess_ns": sum(cause["excess_ns"] for _, cause in members),
                "frames": [[frame["pid"], frame["index"]] for frame, _ in members],
                "text": members[0][1]["text"],
            }
        )
    return sorted(findings, key=lambda finding: -finding["excess_ns"])
