"""Splits the excess time of one period among causes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tickscope.model.tables import Process, Site, StackFrame, Track
from tickscope.query.explaining import strand
from tickscope.query.explaining.anatomy import Anatomy
from tickscope.query.explaining.cause import EVENT_LOOP, SLOWER, SPREAD, UNMARKED, UNSEEN, Cause
from tickscope.query.explaining.paths import DEPTH, PARENT, SITE, Paths
from tickscope.query.explaining.sampled import Sampled, Samples
from tickscope.query.explaining.suspects import Suspect, Suspects
from tickscope.query.explaining.tallies import BY_ZONE, KINDS, WORK, Claim, Tally
from tickscope.query.lookups import Lookups
from tickscope.store.columns import Array

_LEAST_SHARE, _LEAST_UNKNOWN_SHARE = 0.1, 0.25  # of the excess
# A CPU's speed varies with its clock, its caches and its sibling, and a host can take it away.
_NATURAL_RATIO, _NATURAL_RATIO_OF_ALL = 2.5, 3
_WELL_SAMPLED_NS, _FEW_SAMPLES_NS = 5_000_000, 3_000_000


class Aids(NamedTuple):
    """What the diagnoses of one trace share."""

    paths: Paths
    samples: Samples
    suspects: Suspects


class Diagnosis:
    def __init__(self, lookups: Lookups, aids: Aids, anatomy: Anatomy, usual: Tally) -> None:
        self._definitions = lookups.reader.definitions
        self._frames = self._definitions["stack_frames"]
        self._paths, self._samples, self._suspects = aids
        self._anatomy, self._strand = anatomy, anatomy.strand
        self._slow, self._usual = Tally.of(lookups, self._paths, anatomy), usual
        usual.widen(len(self._paths))
        track_ids = np.array([anatomy.period.track_id])
        self._process_id = int(lookups.of_tracks(track_ids)["process_id"][0])

    def causes(self, excess_ns: int) -> list[Cause]:
        """Largest first. They add up to no more than the excess."""
        if excess_ns <= 0:
            return []
        least_ns = _LEAST_SHARE * excess_ns
        found = [self._describe(claim) for claim in self._claims(least_ns)]
        # In a paced loop, extra work first eats up the usual wait.
        scale = min(1, excess_ns / max(sum(cause.excess_ns for cause in found), 1))
        merged: dict[tuple[str, str], Cause] = {}
        for cause in sorted(found, key=lambda cause: (-cause.excess_ns, cause.name)):
            cause.excess_ns = int(cause.excess_ns * scale)
            if (first := merged.setdefault((cause.kind, cause.name), cause)) is not cause:
                _absorb(first, cause)
        left_ns = excess_ns - sum(cause.excess_ns for cause in merged.values())
        causes = [*merged.values(), Cause("unknown", SPREAD, left_ns)]
        causes.sort(key=lambda cause: (-cause.excess_ns, cause.name))
        bar_ns = min(_LEAST_UNKNOWN_SHARE * excess_ns, causes[0].excess_ns)
        return [each for each in causes if each.kind != "unknown" or each.excess_ns >= bar_ns]

    def _claims(self, least_ns: float) -> Iterator[Claim]:
        """What grew by enough. A zone takes with it the inner ones that alone did not."""
        parents, depths = self._paths.column(PARENT), self._paths.column(DEPTH)
        for kind, growth in enumerate(self._slow.times - self._usual.times):
            owners = np.arange(len(growth))
            if kind in BY_ZONE and growth.any():
                # Outermost zones stay apart: that each grew a little says nothing of the rest.
                levels = [np.flatnonzero(depths == depth) for depth in range(2, depths.max() + 1)]
                for level in reversed(levels):
                    minor = level[growth[level] < least_ns]
                    np.add.at(growth, parents[minor], growth[minor])
                for level in levels:
                    minor = level[growth[level] < least_ns]
                    owners[minor] = owners[parents[minor]]
            for path in np.flatnonzero(growth >= least_ns).tolist():
                yield Claim(kind, path, owners == path)

    def _describe(self, claim: Claim) -> Cause:
        dur_ns, usual_ns = round(self._slow.time_of(claim)), round(self._usual.time_of(claim))
        cause = Cause(KINDS[claim.kind], "", dur_ns - usual_ns, dur_ns, usual_ns)
        cells = self._slow.cells_of(claim)
        if cells.any():
            starts, ends = self._strand.stretches(cells)
            longest = np.argmax(ends - starts)
            cause.start_ns, cause.end_ns = int(starts[longest]), int(ends[longest])
        if claim.kind in BY_ZONE:
            self._describe_code(cause, claim, cells)
        elif cause.kind in ("gc", "import"):
            self._describe_automatic(cause, claim.path)
        elif cause.kind in ("gil", "lock"):
            cause.name = self._paths.site(claim.path).name if claim.path else "GIL"
            holder, place_id = self._suspects.holder(self._strand, cells)
            self._accuse(cause, holder)
            self._locate(cause, place_id)
        elif cause.kind == "queue":
            self._describe_queue(cause, claim, cells)
        else:
            cause.name = "preempted"
            self._accuse(cause, self._suspects.on_the_cpu(self._strand, cells))
        return cause

    def _accuse(self, cause: Cause, suspect: Suspect) -> None:
        cause.culprit, cause.culprit_ran = suspect.name, suspect.ran
        place = self._frames.get(suspect.place_id, StackFrame())
        cause.culprit_file, cause.culprit_line = place.file, place.line
        process_id = self._definitions["tracks"].get(suspect.track_id, Track()).process_id
        if process_id not in (0, self._process_id):
            cause.culprit_process = self._definitions["processes"].get(process_id, Process()).name

    def _locate(self, cause: Cause, stack_id: int) -> None:
        if stack_id:
            frame = self._frames.get(stack_id, StackFrame())
            cause.file, cause.line = frame.file, frame.line

    def _describe_automatic(self, cause: Cause, path: int) -> None:
        cause.name = self._paths.site(path).name.removeprefix("import ")
        site_ids = self._paths.column(SITE)
        if longest := self._anatomy.longest(site_ids == site_ids[path]):
            path, cause.start_ns, cause.end_ns = longest
            parent = self._paths.column(PARENT)[path]
            cause.zone = self._paths.site(parent).name if parent else None

    def _blame(self, claim: Claim) -> Sampled | None:
        slow, usual = self._slow.samples_of(claim), self._usual.samples_of(claim)
        return self._samples.blame(slow, usual, self._usual.samples_of())

    def _describe_queue(self, cause: Cause, claim: Claim, cells: Array) -> None:
        """It goes by the other task's code, since that is what can be mended."""
        if cause.dur_ns < _NATURAL_RATIO * cause.typical_ns:
            cause.kind, cause.name = "unknown", SLOWER
            return
        suspect, sampled = self._suspects.on_the_loop(self._strand, cells), self._blame(claim)
        self._accuse(cause, suspect)
        cause.kind, cause.name, cause.held_the_loop = "blocked", EVENT_LOOP, True
        if sampled:
            cause.kind, cause.name, cause.function = "unmarked", sampled.function, sampled.innermost
            cause.culprit_ran = suspect.ran if suspect.zone else sampled.function
            self._locate(cause, sampled.place_id)
        if suspect.zone:
            cause.kind, cause.name, cause.zone = "zone", suspect.zone, suspect.zone

    def _describe_code(self, cause: Cause, claim: Claim, cells: Array) -> None:
        path = claim.path
        is_blocked, site = cause.kind == "blocked", self._paths.site(path) if path else None
        sampled = self._blame(claim)
        if site is not None:
            cause.zone, cause.file, cause.line = site.name, site.file, site.line
            cause.calls = int(self._slow.calls[path])
            cause.typical_calls = round(float(self._usual.calls[path]), 2)
            longest = self._anatomy.longest(np.arange(len(claim.members)) == path)
            if longest and not (is_blocked and cells.any()):
                _, cause.start_ns, cause.end_ns = longest
        # The insides of a library's way to wait say less than the zone does.
        is_plumbing = is_blocked and not (sampled and sampled.is_own)
        is_unmarked = site is None or (
            not is_plumbing and self._is_in_new_code(cause, path, site, sampled)
        )
        cause.name = sampled.function if sampled and is_unmarked else cause.zone or UNMARKED
        cause.kind = "blocked" if is_blocked else "unmarked" if is_unmarked else "zone"
        if sampled:
            is_news = is_unmarked or not site or site.function != sampled.innermost
            cause.function = sampled.innermost if is_news else None
            if is_blocked and sampled.place_id:
                waiter = self._frames[sampled.place_id].function
                cause.function = None if site and waiter == site.function else waiter
            self._locate(cause, sampled.place_id)
        is_unseen = not (self._strand.states[cells] != strand.UNKNOWN).any()
        if self._find_awaited(cause, may_be_waiting=is_blocked or is_unseen):
            return
        is_new = bool(sampled and sampled.is_new and self._is_well_sampled(cause))
        if not (is_new or cause.ran_more_often()) and self._is_natural(cause, claim):
            if not is_blocked:
                cause.kind, cause.name = "unknown", SLOWER
        elif is_unseen and not (self._slow.calls.any() or self._usual.calls.any()):
            cause.kind, cause.name = "unknown", UNSEEN
        elif is_unmarked and sampled and sampled.is_new:  # the usual time is that of other code
            cause.dur_ns, cause.typical_ns = cause.excess_ns, 0

    def _is_well_sampled(self, cause: Cause) -> bool:
        """One or two samples may have fallen anywhere."""
        usual_ns = cause.typical_ns * self._usual.periods
        return usual_ns >= _WELL_SAMPLED_NS and cause.excess_ns >= _FEW_SAMPLES_NS

    def _is_in_new_code(self, cause: Cause, path: int, site: Site, sampled: Sampled | None) -> bool:
        """Whether a zone that always runs has called something that it usually does not."""
        if not (sampled and sampled.is_new and cause.typical_calls) or cause.ran_more_often():
            return False
        has_inner_zones = self._usual.calls[self._paths.column(PARENT) == path].any()
        is_inside = any(site.function and site.function in name for name in sampled.callers)
        return is_inside and (bool(has_inner_zones) or self._is_well_sampled(cause))

    def _find_awaited(self, cause: Cause, *, may_be_waiting: bool) -> bool:
        if cause.start_ns is None or cause.end_ns is None:
            return False
        extent = self._process_id, cause.start_ns, cause.end_ns
        if 3 * (cause.end_ns - cause.start_ns) < cause.excess_ns:
            return False
        # Some drivers wait by spinning, so this holds for a running thread too.
        if (gpu := self._suspects.on_the_gpu(*extent)).is_gpu:
            cause.kind, cause.name, cause.culprit = "gpu", str(gpu.ran), gpu.name
        elif may_be_waiting:
            is_blocked, suspect = cause.kind == "blocked", Suspect()
            if is_blocked:
                suspect = self._suspects.sender(self._anatomy.period.track_id, *extent[1:])
            if suspect.name is None:
                suspect = self._suspects.awaited(self._strand, *extent, is_blocked)
            self._accuse(cause, suspect)
        return cause.culprit is not None

    def _is_natural(self, cause: Cause, claim: Claim) -> bool:
        """Whether a slower CPU would look the same. The rest of the work shows its speed."""
        if not cause.typical_ns:
            return False
        rest = Claim(WORK, 0, ~claim.members | (claim.kind != WORK))
        ratio, usual_ns = cause.dur_ns / cause.typical_ns, self._usual.time_of(rest)
        is_minor = 2 * cause.excess_ns < usual_ns + cause.typical_ns  # speed shifts mid-frame too
        if is_minor or 10 * usual_ns < cause.typical_ns:
            return ratio < _NATURAL_RATIO
        slowdown = self._slow.time_of(rest) / usual_ns - 1
        return ratio < _NATURAL_RATIO_OF_ALL and 3 * slowdown > ratio - 1


def _absorb(cause: Cause, other: Cause) -> None:
    """The same zone under another parent, say."""
    cause.excess_ns += other.excess_ns
    cause.dur_ns += other.dur_ns
    cause.typical_ns += other.typical_ns
    if cause.zone != other.zone:
        cause.zone = cause.calls = cause.typical_calls = None
    elif cause.calls is not None and cause.typical_calls is not None:
        cause.calls += other.calls or 0
        cause.typical_calls += other.typical_calls or 0
