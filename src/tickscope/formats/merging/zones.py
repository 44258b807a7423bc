"""Copies the zones of a part. Those that reach past its range are cut to it."""

import numpy as np

from tickscope.formats.merging.part import Part
from tickscope.query.table import Progress
from tickscope.store import _kernels, framing, zone_chunks
from tickscope.store.columns import Array, pick
from tickscope.store.zone_layout import BEGIN, EVENT, LEND, RESUME

_MOST_CODES = 1 << 21


class ZoneCopier:
    def __init__(self, part: Part) -> None:
        self._part, self._writer = part, part.sink.writer
        self._next_id = self._writer.nesting.next_zone_id()
        self._unended: dict[int, int] = {}  # new ids by old ones
        self._runs = [np.empty((0, 3), np.int64)]  # of consecutive ids: old, new and how many
        self._codes: Array = np.arange(BEGIN, dtype=np.uint32)  # new ones by old ones
        self.cut = 0

    def copy(self, progress: Progress) -> None:
        part, kept = self._part, self._part.kept
        chunks = part.reader.frames(framing.ZONES)
        # Where early segments were removed, the zones around them have no begin to copy.
        start_ns = max(kept.start_ns, min((chunk.low for chunk in chunks), default=0))
        if kept.track_ids and start_ns <= kept.end_ns:
            stacks = part.trace.timeline.stacks_at(start_ns, list(kept.track_ids))
            stacks = pick(stacks, stacks["start_ns"] < start_ns)
            begins = np.zeros(len(stacks), EVENT)
            begins["time_ns"], begins["track_id"] = stacks["start_ns"], stacks["owner"]
            begins["code"] = BEGIN + stacks["site_id"]
            self._unended.update(self._write(begins, stacks["id"]).tolist())
            self.cut += int((stacks["start_ns"] < kept.start_ns).sum())
        for chunk in progress(list(filter(kept.overlaps, chunks))):
            events, nesting = part.reader.zone_events(chunk)
            if not (kept.contains(chunk.low, chunk.high) and self._copy_whole(events, nesting)):
                self._copy_chunk(events, nesting)
        self._writer.flush()
        open_zones = zone_chunks.open_zones_of(self._writer.nesting)
        part.sink.zone_events(zone_chunks.abandoning_events(open_zones, part.time(kept.end_ns)))
        self._writer.flush()
        self.cut += len(open_zones) * (kept.end_ns < part.reader.end_ns)

    def _copy_whole(self, events: Array, nesting: _kernels.Nesting) -> bool:
        """Several times as fast, since its ids stay in a row. False if it needs more care."""
        part, codes, tracks = self._part, events["code"].copy(), events["track_id"].copy()
        if not len(events) or (highest := int(codes.max())) >= _MOST_CODES:
            return False
        firsts = np.append(0, np.flatnonzero(tracks[1:] != tracks[:-1]) + 1)
        new_tracks, first_id = part.new_ids("track_id", tracks[firsts]), nesting.next_zone_id()
        shift, resumes = self._next_id - first_id, np.flatnonzero(codes == RESUME)
        resumed = [
            key + shift if key >= first_id else self._unended.get(key)
            for key in events["zone_id"][resumes].tolist()
        ]
        if not new_tracks.all() or None in resumed:
            return False
        before = set(zone_chunks.open_zones_of(nesting)["zone_id"].tolist())
        zone_chunks.apply_events(nesting, events)
        after = set(zone_chunks.open_zones_of(nesting)["zone_id"].tolist())
        self._unended.update((key, key + shift) for key in after - before)
        for key in before - after:
            self._unended.pop(key, None)
        if count := nesting.next_zone_id() - first_id:
            self._runs.append(np.array([[first_id, self._next_id, count]]))
            self._next_id += count
        if highest >= len(self._codes):
            new_sites = part.new_ids("site_id", np.arange(2 * highest))
            self._codes = np.append(np.arange(BEGIN), BEGIN + new_sites).astype(np.uint32)
        events["code"] = self._codes.take(codes)
        events["track_id"] = new_tracks.repeat(np.diff(firsts, append=len(events)))
        events["zone_id"][resumes] = resumed
        events["time_ns"] = part.times(events["time_ns"])
        part.sink.zone_events(events)
        return True

    def _copy_chunk(self, events: Array, nesting: _kernels.Nesting) -> None:
        zone_ids = np.where(
            events["code"] == RESUME,
            events["zone_id"],
            nesting.next_zone_id() + np.cumsum(events["code"] >= BEGIN) - 1,
        )
        replayed = zone_chunks.apply_events(nesting, events, rows=True)
        still_open = zone_chunks.open_zones_of(nesting)
        times, part = events["time_ns"], self._part
        is_kept = part.kept.contains(times, times) & (
            part.new_ids("track_id", events["track_id"]) > 0
        )
        events, zone_ids = pick(events, is_kept), zone_ids[is_kept]

        resumes = np.flatnonzero(events["code"] == RESUME).tolist()
        if resumes:
            # One that was suspended where the part begins is new to the copy.
            sites = dict(replayed.rows[["zone_id", "site_id"]].tolist()) | dict(
                still_open[["zone_id", "site_id"]].tolist()
            )
            begun = set(zone_ids[events["code"] >= BEGIN].tolist())
            for place, zone_id in zip(resumes, zone_ids[resumes].tolist(), strict=True):
                if zone_id not in begun and zone_id not in self._unended:
                    events["code"][place] = BEGIN + sites[zone_id]
                    begun.add(zone_id)
                    self.cut += 1
        pairs = self._write(events, zone_ids)
        self._unended.update(pairs[np.isin(pairs[:, 0], still_open["zone_id"])].tolist())
        ended = replayed.rows["zone_id"]
        for zone_id in ended[np.isin(ended, list(self._unended))].tolist():
            del self._unended[zone_id]

    def _write(self, events: Array, zone_ids: Array) -> Array:
        """Returns the old and the new id of each zone that begins."""
        part, is_begin = self._part, events["code"] >= BEGIN
        old = zone_ids[is_begin]
        pairs = np.stack([old, self._next_id + np.arange(len(old))], axis=1)
        self._next_id += len(old)
        if len(old):
            firsts = np.flatnonzero(np.diff(old, prepend=old[0] - 2) != 1)
            self._runs.append(np.column_stack([pairs[firsts], np.diff(firsts, append=len(old))]))
        if len(resumes := np.flatnonzero(events["code"] == RESUME)):
            here = dict(pairs.tolist())
            events["zone_id"][resumes] = [
                here[key] if key in here else self._unended[key]
                for key in zone_ids[resumes].tolist()
            ]
        events["code"][is_begin] = BEGIN + part.new_ids("site_id", events["code"][is_begin] - BEGIN)
        events["track_id"], events["time_ns"] = (
            part.new_ids("track_id", events["track_id"]),
            part.times(events["time_ns"]),
        )
        if part.drift < 0:  # or a zone could lend more than it had
            lent = events["zone_id"][is_lent := events["code"] == LEND]
            events["zone_id"][is_lent] = np.maximum(lent * (1 + part.drift) - 1, 0)
        part.sink.zone_events(events)
        return pairs

    def new_ids(self, zone_ids: Array) -> Array:
        """-1 for those that were not copied."""
        if len(self._runs) > 1 or not len(self._runs[0]):
            runs = np.concatenate([[[-(2**63), 0, 0]], *self._runs])
            self._runs = [runs[np.argsort(runs[:, 0])]]
        old, new, count = self._runs[0][
            np.searchsorted(self._runs[0][:, 0], zone_ids, "right") - 1
        ].T
        return np.where(zone_ids < old + count, new + (zone_ids - old), -1)
