"""Who else had a part in a cause: the holder of a lock, the taker of a CPU, the one awaited."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tickscope.model.tables import StackFrame
from tickscope.query.covers import Cover, Parts
from tickscope.query.explaining.excerpt import Excerpt
from tickscope.query.explaining.sampled import Samples
from tickscope.query.explaining.strand import Strand
from tickscope.query.lookups import Lookups
from tickscope.query.timeline import Timeline
from tickscope.query.waits.activity import Activity
from tickscope.query.waits.details import describe_waits
from tickscope.query.waits.holders import Holder
from tickscope.store.columns import Array, Columns, pick, take
from tickscope.store.outlines import shift_for
from tickscope.store.pyramid import Window

_WAKING_NS, _SHORTEST_GUESS_NS = 500_000, 2_000_000
_LONGEST_SUBMISSION_NS = 1_000_000_000


class Suspect(NamedTuple):
    name: str | None = None
    ran: str | None = None
    zone: str | None = None
    is_gpu: bool = False
    track_id: int = 0
    place_id: int = 0  # the stack that ends with its line


def _heaviest(keys: Array, weights: Array) -> tuple[int, float]:
    distinct, members = np.unique(keys, return_inverse=True)
    sums = np.bincount(members, weights)
    return (int(distinct[sums.argmax()]), float(sums.max())) if len(keys) else (0, 0)


def _overlaps(starts: Array, ends: Array, with_starts: Array, with_ends: Array) -> Array:
    """How much of each stretch lies in the others."""
    cover = Cover(np.zeros(len(with_starts), np.int64), with_starts, with_ends)
    parts = Parts(np.arange(len(starts)), np.zeros(len(starts), np.int64), starts, ends)
    return cover.inside(parts).sums(len(starts))


class Suspects:
    def __init__(
        self, lookups: Lookups, excerpt: Excerpt, timeline: Callable[[], Timeline], samples: Samples
    ) -> None:
        self._lookups, self._excerpt, self._timeline = lookups, excerpt, timeline
        self._samples = samples

    def _name(self, track_id: int, time_ns: int) -> str | None:
        name: str | None = self._lookups.track_names(np.array([track_id]), np.array([time_ns]))[0]
        return name

    def _doing(self, zone: Columns | None, stack_id: int) -> str | None:
        frames = self._lookups.reader.definitions["stack_frames"]
        place_id = self._samples.place({stack_id: 1})
        names = [
            zone and zone["site"]["name"],
            place_id and frames.get(place_id, StackFrame()).function,
        ]
        if zone and names[1] in (names[0], zone["site"]["function"]):
            names.pop()
        return " > ".join(str(name) for name in names if name) or None

    def _at_work(self, track_id: int, start_ns: int, end_ns: int) -> Suspect:
        activity, middle = Activity(self._lookups, self._timeline()), (start_ns + end_ns) // 2
        zone = activity.zone(track_id, start_ns, end_ns, middle)
        stack_id = activity.sampled_stack(track_id, start_ns, end_ns)
        doing = self._doing(zone, stack_id)
        name, place_id = self._name(track_id, middle), self._samples.place({stack_id: 1})
        zone_name = zone["site"]["name"] if zone else None
        return Suspect(name, doing, zone_name, track_id=track_id, place_id=place_id)

    def holder(self, strand: Strand, cells: Array) -> tuple[Suspect, int]:
        """With the stack that ends with the line that waited."""
        rows, lengths = strand.wait_rows[cells], np.diff(strand.edges)[cells]
        holder_ids = strand.waits["holder_id"][rows]
        holder_id, _ = _heaviest(holder_ids, lengths * np.where(holder_ids, 1, 1e-6))
        row, _ = _heaviest(rows, lengths * (holder_ids == holder_id))
        (wait,) = describe_waits(self._lookups, take(strand.waits, np.array([row])))
        holding = Holder(self._lookups, self._timeline(), wait).result()
        place_id = self._samples.place({holding["blocked_stack_id"]: 1})
        if not (held := holding["holder"]):
            return Suspect(), place_id
        stacks = held["sampled_stack_id"], wait["holder_stack_id"]
        stack_id = stacks[1] or stacks[0] if wait["kind"] == "gil" else stacks[0] or stacks[1]
        doing, its_place_id = (
            self._doing(held["zone"], stack_id),
            self._samples.place({stack_id: 1}),
        )
        return Suspect(wait["holder"], doing, place_id=its_place_id), place_id

    def on_the_loop(self, strand: Strand, cells: Array) -> Suspect:
        lane_id, _ = _heaviest(strand.queued_behind[cells], np.diff(strand.edges)[cells])
        if not lane_id:
            return Suspect()
        starts, ends = strand.stretches(cells & (strand.queued_behind == lane_id))
        longest = np.argmax(ends - starts)
        return self._at_work(lane_id, int(starts[longest]), int(ends[longest]))

    def on_the_cpu(self, strand: Strand, cells: Array) -> Suspect:
        starts, ends = strand.stretches(cells)
        self._excerpt.move(int(strand.edges[0]), int(strand.edges[-1]))
        slices = self._excerpt.table("cpu_slices")
        is_own = slices["track_id"] == strand.host_id
        others = take(slices, ~is_own & np.isin(slices["cpu"], slices["cpu"][is_own]))
        taken = _overlaps(others["start_ns"], others["start_ns"] + others["dur_ns"], starts, ends)
        track_id, taken_ns = _heaviest(others["track_id"], taken)
        is_sure = track_id and taken_ns > 0.4 * (ends - starts).sum()
        name = self._name(track_id, int(starts[0]))
        return Suspect(name, track_id=track_id) if is_sure else Suspect()

    def sender(self, track_id: int, start_ns: int, end_ns: int) -> Suspect:
        """Who made what came as a wait ended. Its waker may only have passed that on."""
        slack_ns = max(_WAKING_NS, (end_ns - start_ns) // 4)
        self._excerpt.move(end_ns - slack_ns, end_ns + slack_ns)
        flows = self._excerpt.table("flows")
        sent, arrived = flows["from_ns"], flows["to_ns"]
        fits = (flows["to_track_id"] == track_id) & (flows["from_track_id"] != track_id)
        fits &= (sent >= end_ns - slack_ns) & (sent > start_ns) & (sent <= end_ns + _WAKING_NS)
        fits &= arrived <= end_ns + slack_ns
        if not fits.any():
            return Suspect()
        first = np.flatnonzero(fits)[arrived[fits].argmin()]
        return self._at_work(int(flows["from_track_id"][first]), start_ns, int(sent[first]))

    def awaited(
        self, strand: Strand, process_id: int, start_ns: int, end_ns: int, is_blocked: bool
    ) -> Suspect:
        """Work elsewhere that filled most of a stretch, and ended as it did."""
        length = end_ns - start_ns
        if not is_blocked and length < _SHORTEST_GUESS_NS:
            return Suspect()
        # A thread that may just as well have been running must fit more closely.
        earliest_ns = end_ns - (max(_WAKING_NS, length // 20) if is_blocked else length // 100)
        self._excerpt.move(end_ns, end_ns + (end_ns - start_ns))
        slices = self._excerpt.table("cpu_slices")
        woken = np.flatnonzero(
            (slices["track_id"] == strand.host_id) & (slices["start_ns"] >= end_ns)
        )
        if len(woken) and (
            waker_id := slices["waker_id"][woken[slices["start_ns"][woken].argmin()]]
        ):
            return self._at_work(int(waker_id), start_ns, end_ns)
        window = Window(start_ns, end_ns, shift_for(end_ns - start_ns))
        spans = self._timeline().pyramids["zones"].window(window)
        spans = pick(spans, (spans["count"] == 1) & (spans["owner"] != strand.host_id))
        lengths = spans["end_ns"] - np.maximum(spans["start_ns"], start_ns)
        fits = (spans["end_ns"] >= earliest_ns) & (spans["end_ns"] <= end_ns)
        fits &= 2 * lengths > end_ns - start_ns
        fits &= self._lookups.of_tracks(spans["owner"])["process_id"] == process_id
        if not fits.any():
            return Suspect()
        last = spans[fits][spans["end_ns"][fits].argmax()]
        return self._at_work(int(last["owner"]), max(int(last["start_ns"]), start_ns), end_ns)

    def on_the_gpu(self, process_id: int, start_ns: int, end_ns: int) -> Suspect:
        """The same for the GPU. `ran` is the innermost of its zones that took most of the time."""
        length = end_ns - start_ns
        self._excerpt.move(start_ns - max(_LONGEST_SUBMISSION_NS, length), end_ns)
        zones = self._excerpt.table("gpu_zones")
        starts, ends = np.zeros((2, len(zones["site_id"])), np.int64)
        for places, times in self._lookups.late("gpu_times").find(zones["gpu_zone_id"]):
            starts[places], ends[places] = times["start_ns"], times["start_ns"] + times["dur_ns"]
        slack_ns = max(4 * _WAKING_NS, length // 10)  # the clocks differ, and drivers poll
        is_near = (ends > start_ns) & (ends <= end_ns + slack_ns // 2)
        is_near &= self._lookups.of_tracks(zones["track_id"])["process_id"] == process_id
        zones, starts, ends = take(zones, is_near), starts[is_near], ends[is_near]
        busy_ns = _overlaps(np.array([start_ns]), np.array([end_ns]), starts, ends)[0]
        if 2 * busy_ns <= length or ends.max() < end_ns - slack_ns:
            return Suspect()
        lengths = np.minimum(ends, end_ns) - np.maximum(starts, start_ns)
        site_id = 0
        for depth in np.unique(zones["depth"]):
            found, took_ns = _heaviest(zones["site_id"], lengths * (zones["depth"] == depth))
            site_id = found if not site_id or 2 * took_ns > busy_ns else site_id
        context_id = zones["track_id"][zones["site_id"] == site_id][0]
        (name,) = self._lookups.sites.get(np.array([site_id]), name="name")["name"]
        return Suspect(self._name(int(context_id), start_ns), name, is_gpu=True)
