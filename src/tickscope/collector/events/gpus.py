"""Turns what programs say of their GPUs into rows. `integrations/gpu.py` is the other side."""

import itertools
import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple

from tickscope.collector.events.gpu_clock import GpuClock
from tickscope.collector.processes import Processes
from tickscope.collector.sources import Sources
from tickscope.collector.timebase import Timebase, ns_along
from tickscope.formats.gpu_runs import GpuRuns, GpuZone
from tickscope.formats.sink import Sink
from tickscope.model.tables import FIRST_NATIVE_ID, MOST_SITES, STORED, Site, Track
from tickscope.store.reader import TraceReader
from tickscope.store.writer import TraceWriter

_OWN_IDS = range(1 << 25, 1 << 26)  # of tracks and sites: above the recorders', below the tasks'
_ZONE_IDS = range(FIRST_NATIVE_ID * 16)  # those of Tracy's clients are higher
_MOST_PENDING = 1 << 17
_FOREVER = 2**63 - 1
_TIME = attrgetter("time_ns")


class _Fact(NamedTuple):
    time_ns: int
    track_id: int
    fields: list[Any]


@dataclass
class _Context:
    track_id: int
    clock: GpuClock
    runs: GpuRuns


class _Pending(NamedTuple):
    context: _Context
    zone: GpuZone
    leads: bool  # the flow of its submission arrives in it


@dataclass
class _Program:
    facts: list[_Fact] = field(default_factory=list)
    contexts: dict[int, _Context] = field(default_factory=dict)
    pending: dict[int, _Pending] = field(default_factory=dict)


def _unused(rows: Mapping[int, object]) -> Iterator[int]:
    return itertools.count(max((key + 1 for key in rows if key in _OWN_IDS), default=_OWN_IDS[0]))


class Gpus:
    """One thread may submit and another collect, so facts are taken in the order of time."""

    def __init__(
        self, writer: TraceWriter, timebase: Timebase, processes: Processes, sources: Sources
    ) -> None:
        self._writer, self._sink = writer, Sink(writer, saves=False)
        self._knots, self._processes, self._sources = timebase.knots, processes, sources
        self._programs: dict[int, _Program] = defaultdict(_Program)
        sites, tracks = (writer.definitions.rows[table] for table in ("sites", "tracks"))
        self._sites = {row: key for key, row in sites.items() if key in _OWN_IDS}
        self._inherited = {row: key for key, row in tracks.items() if key in _OWN_IDS}
        self._site_ids, self._track_ids = _unused(sites), _unused(tracks)
        self._zone_ids = itertools.count()

    def continue_from(self, reader: TraceReader) -> None:
        chunks = (reader.rows("gpu_zones", each) for each in reader.frames(STORED["gpu_zones"].tag))
        ids = (chunk["gpu_zone_id"] for chunk in chunks)
        highest = (int(each[each < _ZONE_IDS.stop].max(initial=-1)) for each in ids)
        self._zone_ids = itertools.count(max(highest, default=-1) + 1)

    def add(self, process_id: int, track_id: int, time_ns: int, fields: list[Any]) -> None:
        self._programs[process_id].facts.append(_Fact(time_ns, track_id, fields))

    def collect(self, settled_ns: int) -> int:
        """Move what is due into the writer. Returns the number of facts."""
        count = sum(self._take_due(process_id, settled_ns) for process_id in self._programs)
        self._sink.hand_over()
        return count

    def end_process(self, process_id: int) -> None:
        if process_id in self._programs:
            self._take_due(process_id, _FOREVER)
            for pending in self._programs.pop(process_id).pending.values():
                self._lose(pending.zone)

    def _take_due(self, process_id: int, settled_ns: int) -> int:
        facts = self._programs[process_id].facts
        facts.sort(key=_TIME)
        count = bisect_right(facts, settled_ns, key=_TIME)
        for fact in facts[:count]:
            self._take(process_id, fact)
        del facts[:count]
        return count

    def _take(self, process_id: int, fact: _Fact) -> None:
        """A context or zone that is not known dates from before this recording, or collector."""
        program = self._programs[process_id]
        match fact.fields:
            case ["context", int(number), str(name), float(period_ns), int(bits)] if (
                1e-6 <= period_ns < math.inf and 0 < bits <= 64
            ):
                if number not in program.contexts:
                    track_id = self._new_track(Track(process_id, name, "gpu"))
                    runs = GpuRuns(self._sink, by_thread=False)
                    program.contexts[number] = _Context(track_id, GpuClock(period_ns, bits), runs)
            case ["clock", int(number), int(ticks), int(before), int(after), bool(is_prompt)]:
                earliest_ns, latest_ns = self._ns(before), self._ns(after)
                if number in program.contexts and 0 <= earliest_ns <= latest_ns:
                    clock = program.contexts[number].clock
                    clock.observe(ticks, earliest_ns, latest_ns, is_prompt=is_prompt)
            case ["zone", int(number), *_] if number not in program.contexts:
                self._writer.report("lost_gpu_times")
            case [
                "zone",
                int(number),
                int(key),
                int(depth),
                int(began),
                int(tid),
                int(submitted),
                bool(leads),
                str(name),
                str(function),
                str(file),
                int(line),
                int() | None as color,
            ]:
                context, member = program.contexts[number], self._processes.members.get(process_id)
                submit_ns = min(max(self._ns(submitted), 0), fact.time_ns)
                began_ns = self._ns(began)
                is_known = 0 <= began_ns <= submit_ns
                thread_id = member.tracks.get(tid) if member and is_known else None
                zone = GpuZone(
                    next(self._zone_ids),
                    self._site(Site("zone", name, function, file, line, "info", color)),
                    context.track_id,
                    began_ns if is_known else submit_ns,
                    0,
                    depth,
                    thread_id or fact.track_id,
                    submit_ns=submit_ns,
                    submitter_id=fact.track_id,
                )
                program.pending[key] = _Pending(context, zone, leads)
                if len(program.pending) > _MOST_PENDING:
                    for oldest in list(itertools.islice(program.pending, _MOST_PENDING // 8)):
                        self._lose(program.pending.pop(oldest).zone)
            case ["times", int(key), int(ended), int(start), int(end), int() | None as queued]:
                if pending := program.pending.pop(key, None):
                    self._finish(pending, self._ns(ended), (start, end), queued, fact.time_ns)
            case ["lost", int(key), str(reason)]:
                if pending := program.pending.pop(key, None):
                    self._lose(pending.zone, reason)
            case _:
                self._writer.report("damaged_streams")

    def _finish(
        self,
        pending: _Pending,
        ended_ns: int,
        ticks: tuple[int, int],
        queued: int | None,
        seen_ns: int,
    ) -> None:
        context, zone, leads = pending
        if queued is not None:  # the program told of it only afterwards
            queued_ns = context.clock.time_of(queued, zone.submit_ns)
            submit_ns = min(max(zone.submit_ns if queued_ns is None else queued_ns, 0), seen_ns)
            submit_ns = min(submit_ns, zone.submit_ns)
            zone = zone._replace(cpu_start_ns=submit_ns, submit_ns=submit_ns)
        zone = zone._replace(cpu_dur_ns=max(min(ended_ns, seen_ns) - zone.cpu_start_ns, 0))
        if (times := context.clock.place(*ticks, zone.submit_ns, seen_ns)) is None:
            self._lose(zone, "GPU zones had timestamps that contradict the CPU's clock")
            return
        self._sink.row("gpu_zones", *zone)
        context.runs.add(zone, *times)
        if leads:
            origin = (zone.submitter_id, zone.submit_ns)
            self._sink.row(
                "flows", self._site(Site("flow", "gpu")), *origin, zone.track_id, times[0]
            )

    def _lose(self, zone: GpuZone, reason: str = "") -> None:
        self._sink.row("gpu_zones", *zone)
        self._writer.report("lost_gpu_times", 1, reason)

    def _ns(self, moment: int) -> int:
        """Negative for one from before the recording, and for 0, which stands for none."""
        return min(ns_along(self._knots, moment), _FOREVER) if moment else -1

    def _new_track(self, track: Track) -> int:
        track_id = self._inherited.pop(track, None) or next(self._track_ids)
        self._writer.define("tracks", track_id, track)
        return track_id

    def _site(self, site: Site) -> int:
        if site not in self._sites and len(self._sites) >= MOST_SITES:
            self._writer.report("too_many_sites")
            site = Site(site.kind, "<too many names>")
        if site not in self._sites:
            self._sites[site] = next(self._site_ids)
            self._writer.define("sites", self._sites[site], site)
            self._sources.want(site.file)
        return self._sites[site]
