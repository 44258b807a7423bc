"""Splits the excess time of one period among causes."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from tickscope.model.tables import Site, StackFrame
from tickscope.query.explaining import strand
from tickscope.query.explaining.anatomy import Anatomy, Path
from tickscope.query.explaining.cause import EVENT_LOOP, SLOWER, SPREAD, UNMARKED, UNSEEN, Cause
from tickscope.query.explaining.sampled import Sampled, Samples
from tickscope.query.explaining.suspects import Suspect, Suspects
from tickscope.query.explaining.tallies import BY_ZONE, Account, Tally
from tickscope.query.lookups import Lookups
from tickscope.store.columns import Array

_LEAST_SHARE, _LEAST_UNKNOWN_SHARE = 0.1, 0.25  # of the excess
# A CPU's speed varies with its clock, its caches and its sibling, and a host can take it away.
_NATURAL_RATIO, _NATURAL_RATIO_OF_ALL = 2, 3
_WELL_SAMPLED_NS = 5_000_000


class Diagnosis:
    def __init__(
        self, lookups: Lookups, samples: Samples, suspects: Suspects, anatomy: Anatomy, usual: Tally
    ) -> None:
        self._definitions = lookups.reader.definitions
        self._samples, self._suspects, self._anatomy = samples, suspects, anatomy
        self._slow, self._usual, self._strand = Tally.of(lookups, anatomy), usual, anatomy.strand
        track_ids = np.array([anatomy.period.track_id])
        self._process_id = int(lookups.of_tracks(track_ids)["process_id"][0])

    def causes(self, excess_ns: int) -> list[Cause]:
        """Largest first. They add up to no more than the excess."""
        if excess_ns <= 0:
            return []
        least_ns = _LEAST_SHARE * excess_ns
        found = [self._describe(*claim) for claim in self._claims(least_ns)]
        # In a paced loop, extra work first eats up the usual wait.
        scale = min(1, excess_ns / max(sum(cause.excess_ns for cause in found), 1))
        merged: dict[tuple[str, str], Cause] = {}
        for cause in sorted(found, key=lambda cause: -cause.excess_ns):
            cause.excess_ns = int(cause.excess_ns * scale)
            if (first := merged.setdefault((cause.kind, cause.name), cause)) is not cause:
                _absorb(first, cause)
        left_ns = excess_ns - sum(cause.excess_ns for cause in merged.values())
        causes = [*merged.values(), Cause("unknown", SPREAD, left_ns)]
        causes.sort(key=lambda cause: -cause.excess_ns)
        bar_ns = min(_LEAST_UNKNOWN_SHARE * excess_ns, causes[0].excess_ns)
        return [each for each in causes if each.kind != "unknown" or each.excess_ns >= bar_ns]

    def _claims(self, least_ns: float) -> Iterator[tuple[Account, set[Account]]]:
        """Each account that grew by enough, with those of inner zones that alone did not."""
        accounts = {*self._slow.times, *self._usual.times}
        groups: dict[Account, set[Account]] = defaultdict(set, {each: {each} for each in accounts})
        for depth in range(max((len(each.path) for each in accounts), default=0), -1, -1):
            for account in [each for each in groups if len(each.path) == depth]:
                members = groups.pop(account)
                if account.kind in BY_ZONE and not depth:
                    members = {account}  # zones that grew a little each say nothing of the rest
                if self._growth(members) >= least_ns:
                    yield account, members
                elif account.kind in BY_ZONE and depth:
                    groups[account._replace(path=account.path[:-1])] |= members

    def _growth(self, accounts: set[Account]) -> float:
        return self._slow.time_of(accounts) - self._usual.time_of(accounts)

    def _site(self, site_id: int) -> Site:
        site: Site = self._definitions["sites"].get(site_id, Site())
        return site

    def _describe(self, account: Account, members: set[Account]) -> Cause:
        dur_ns, usual_ns = round(self._slow.time_of(members)), round(self._usual.time_of(members))
        cause = Cause(account.kind, "", dur_ns - usual_ns, dur_ns, usual_ns)
        cells = np.array([each in members for each in self._slow.cell_accounts], bool)
        if cells.any():
            starts, ends = self._strand.stretches(cells)
            longest = np.argmax(ends - starts)
            cause.start_ns, cause.end_ns = int(starts[longest]), int(ends[longest])
        if account.kind in BY_ZONE:
            self._describe_code(cause, account.path, members, cells)
        elif account.kind in ("gc", "import"):
            self._describe_automatic(cause, account.path[0])
        elif account.kind in ("gil", "lock"):
            cause.name = self._site(account.path[0]).name if account.path else "GIL"
            holder, place_id = self._suspects.holder(self._strand, cells)
            self._accuse(cause, holder)
            self._locate(cause, place_id)
        elif account.kind == "queue":
            self._describe_queue(cause, members, cells)
        else:
            cause.name = "preempted"
            self._accuse(cause, self._suspects.on_the_cpu(self._strand, cells))
        return cause

    def _accuse(self, cause: Cause, suspect: Suspect) -> None:
        cause.culprit, cause.culprit_ran = suspect.name, suspect.ran

    def _locate(self, cause: Cause, stack_id: int) -> None:
        if stack_id:
            frame = self._definitions["stack_frames"].get(stack_id, StackFrame())
            cause.file, cause.line = frame.file, frame.line

    def _describe_automatic(self, cause: Cause, site_id: int) -> None:
        cause.name = self._site(site_id).name.removeprefix("import ")
        calls = {path: call for path, call in self._anatomy.longest.items() if path[-1] == site_id}
        path = max(calls, key=calls.__getitem__)
        cause.start_ns, cause.end_ns = (
            calls[path].start_ns,
            calls[path].start_ns + calls[path].dur_ns,
        )
        cause.zone = self._site(path[-2]).name if len(path) > 1 else None

    def _blame(self, members: set[Account]) -> Sampled | None:
        slow, usual = self._slow.samples_of(members), self._usual.samples_of(members)
        return self._samples.blame(slow, usual, self._usual.samples_of())

    def _describe_queue(self, cause: Cause, members: set[Account], cells: Array) -> None:
        """It goes by the other task's code, since that is what can be mended."""
        suspect, sampled = self._suspects.on_the_loop(self._strand, cells), self._blame(members)
        self._accuse(cause, suspect)
        cause.kind, cause.name, cause.held_the_loop = "blocked", EVENT_LOOP, True
        if sampled:
            cause.kind, cause.name, cause.function = "unmarked", sampled.function, sampled.innermost
            cause.culprit_ran = suspect.ran if suspect.zone else sampled.function
            self._locate(cause, sampled.place_id)
        if suspect.zone:
            cause.kind, cause.name, cause.zone = "zone", suspect.zone, suspect.zone

    def _describe_code(self, cause: Cause, path: Path, members: set[Account], cells: Array) -> None:
        is_blocked, site = cause.kind == "blocked", self._site(path[-1]) if path else None
        sampled = self._blame(members)
        if site is not None:
            cause.zone, cause.file, cause.line = site.name, site.file, site.line
            cause.calls = int(self._slow.calls.get(path, 0))
            cause.typical_calls = round(self._usual.calls.get(path, 0), 2)
            if (call := self._anatomy.longest.get(path)) and not (is_blocked and cells.any()):
                cause.start_ns, cause.end_ns = call.start_ns, call.start_ns + call.dur_ns
        is_unmarked = site is None or self._is_in_new_code(cause, path, site, sampled)
        cause.name = sampled.function if sampled and is_unmarked else cause.zone or UNMARKED
        cause.kind = "blocked" if is_blocked else "unmarked" if is_unmarked else "zone"
        if sampled:
            is_news = is_unmarked or not site or site.function != sampled.innermost
            cause.function = sampled.innermost if is_news else None
            self._locate(cause, sampled.place_id)
        is_unseen = not (self._strand.states[cells] != strand.UNKNOWN).any()
        if self._find_awaited(cause, may_be_waiting=is_blocked or is_unseen):
            return
        is_new = bool(sampled and sampled.is_new and self._is_well_sampled(cause))
        if not (is_new or cause.ran_more_often()) and self._is_natural(cause, members):
            if not is_blocked:
                cause.kind, cause.name = "unknown", SLOWER
        elif is_unseen and not (self._anatomy.calls or self._usual.calls):
            cause.kind, cause.name = "unknown", UNSEEN
        elif is_unmarked and sampled and sampled.is_new:  # the usual time is that of other code
            cause.dur_ns, cause.typical_ns = cause.excess_ns, 0

    def _is_well_sampled(self, cause: Cause) -> bool:
        return cause.typical_ns * self._usual.periods >= _WELL_SAMPLED_NS

    def _is_in_new_code(
        self, cause: Cause, path: Path, site: Site, sampled: Sampled | None
    ) -> bool:
        """Whether a zone that always runs has called something that it usually does not."""
        if not (sampled and sampled.is_new and cause.typical_calls) or cause.ran_more_often():
            return False
        has_inner_zones = any(other[:-1] == path for other in self._usual.calls)
        is_inside = any(site.function and site.function in name for name in sampled.callers)
        return is_inside and (has_inner_zones or self._is_well_sampled(cause))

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
            self._accuse(cause, self._suspects.awaited(self._strand, *extent))
        return cause.culprit is not None

    def _is_natural(self, cause: Cause, members: set[Account]) -> bool:
        """Whether a slower CPU would look the same. The rest of the work shows its speed."""
        if not cause.typical_ns:
            return False
        rest = {each for each in self._usual.times if each.kind == "work"} - members
        ratio, usual_ns = cause.dur_ns / cause.typical_ns, self._usual.time_of(rest)
        if 10 * usual_ns < cause.typical_ns:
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
