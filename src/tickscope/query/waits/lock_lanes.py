"""Waits and holds as the timeline shows them: on tracks, and in a row for each lock.

Stored spans are owned by a track and lie in the lane of a site. `id` tells a site's locks apart,
and a wait's `site_id` is its holder.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tickscope.query.covers import Cover, Parts
from tickscope.query.lookups import Lookups
from tickscope.query.statistics import as_rows
from tickscope.query.stretches import moments
from tickscope.query.waits.details import describe_locks, is_for_gil, lock_keys
from tickscope.store.columns import Array, pick
from tickscope.store.outlines import by_lane, lane_keys, merged
from tickscope.store.pyramid import Pyramid, Window, every_lane_of

HELD, CONTENDED, BLOCKED = range(3)
FIELDS = ("start_ns", "end_ns", "count", "owner", "lane", "flags", "total", "high")
DRAWN_FIELDS = (*FIELDS, "state", "track_id", "name")

_DRAWN = np.dtype([(name, np.float64) for name in DRAWN_FIELDS])
_MOST_LOCKS, _MOST_USERS, _MOST_NAMED = 200, 12, 400


def _sums(members: Array, count: int, amounts: Array) -> Array:
    return np.bincount(members, np.nan_to_num(amounts, posinf=0, neginf=0), count)


def _cut(spans: Array, starts: Array, ends: Array) -> Array:
    shares = (ends - starts) / np.maximum(spans["end_ns"] - spans["start_ns"], 1)
    spans["start_ns"], spans["end_ns"] = starts, ends
    spans["total"] *= shares
    spans["high"] *= shares
    return spans


def _in_turn(holds: Array) -> Array:
    """Waits that overlap imply the same hold, or one after another. The earlier one goes on."""
    holds = pick(holds, np.lexsort((holds["start_ns"], holds["owner"])))
    reached = np.roll(np.maximum.accumulate(moments(holds["owner"], holds["end_ns"])), 1)
    follows = (reached.real == holds["owner"]) & (np.arange(len(holds)) > 0)
    starts = np.maximum(holds["start_ns"], reached.imag.astype(np.int64) * follows)
    is_left = holds["end_ns"] > starts
    return _cut(pick(holds, is_left), starts[is_left], holds["end_ns"][is_left])


def _contended(holds: Array, waits: Array) -> Array:
    """The parts of holds in which somebody waited for that very lock."""
    both = np.concatenate([holds, waits])
    # Merged spans have lost their ids, which matters only where a site has several locks.
    lone = pick(both, both["count"] == 1)
    owners = np.unique(moments(lone["owner"], lone["id"])).real
    ids = both["id"] * np.isin(both["owner"], owners[1:][owners[1:] == owners[:-1]])
    locks = np.unique(moments(both["owner"], ids), return_inverse=True)[1]
    held, waited = locks[: len(holds)], locks[len(holds) :]
    parts = Cover(waited, waits["start_ns"], waits["end_ns"]).inside(
        Parts(np.arange(len(holds)), held, holds["start_ns"], holds["end_ns"])
    )
    return _cut(pick(holds, parts.places), parts.starts, parts.ends)


class LockLanes:
    def __init__(self, lookups: Lookups, pyramids: Mapping[str, Pyramid]) -> None:
        self._lookups, self._pyramids = lookups, pyramids
        self._digests: tuple[int, dict[str, tuple[Array, Array]]] = (-1, {})

    def _keys(self, spans: Array) -> Array:
        return lock_keys(self._lookups, spans["owner"], spans["lane"])

    def _digest(self, table: str) -> tuple[Array, Array]:
        """A span for each site on each track, and its lock."""
        if self._digests[0] != self._lookups.reader.size:
            self._digests = (self._lookups.reader.size, {})
        if table not in (known := self._digests[1]):
            spans = self._pyramids[table].digest()
            known[table] = spans, self._keys(spans)
        return known[table]

    def describe(self, threads: list[dict[str, Any]]) -> dict[str, Any]:
        """The locks that were waited for longest. Threads that contend for one are not idle."""
        (waits, wait_keys), (holds, hold_keys) = self._digest("waits"), self._digest("holds")
        keys, members = np.unique(np.append(wait_keys, hold_keys), return_inverse=True)
        waited, held = members[: len(waits)], members[len(waits) :]
        figures = {
            "waits": _sums(waited, len(keys), waits["count"]),
            "total_ns": _sums(waited, len(keys), waits["total"]),
            "holds": _sums(held, len(keys), holds["count"]),
            "held_ns": _sums(held, len(keys), holds["total"]),
        }
        shown = np.lexsort((-figures["held_ns"], -figures["total_ns"]))[:_MOST_LOCKS]
        figures = {name: column[shown] for name, column in figures.items()}
        locks = as_rows(describe_locks(self._lookups, keys[shown]) | figures)
        # A lock whose holds are not recorded, as the GIL's are not, is known by its waits alone.
        is_unheld = ~np.isin(waited, held)
        users = np.concatenate([waits["owner"], holds["owner"], waits["site_id"][is_unheld]])
        members = np.append(members, waited[is_unheld])
        times = np.concatenate([waits["total"], holds["total"], waits["high"][is_unheld]])
        for lock, place in zip(locks, shown.tolist(), strict=True):
            rows = np.flatnonzero((members == place) & (users != 0))
            track_ids, own = np.unique(users[rows], return_inverse=True)
            busiest = np.argsort(-_sums(own, len(track_ids), times[rows]))[:_MOST_USERS]
            track_ids = np.sort(track_ids[busiest])
            lock["users"] = as_rows({"id": track_ids, "name": self._lookups.track_names(track_ids)})
        of_locks = pick(waits, ~is_for_gil(self._lookups, waits["lane"]))
        contenders = {*of_locks["owner"].tolist(), *of_locks["site_id"].tolist()}
        for thread in threads:
            thread["idle"] &= thread["id"] not in contenders
        return {"locks": locks, "waiters": np.unique(waits["owner"]).tolist()}

    def on_tracks(self, window: Window, track_ids: Sequence[int]) -> Array:
        """Lane 1 is for the GIL, and lane 0 for all locks."""
        spans = self._pyramids["waits"].window(window.only(every_lane_of(track_ids))).copy()
        spans["lane"] = is_for_gil(self._lookups, spans["lane"])
        return by_lane(merged(spans, window.shift))

    def of_locks(
        self, window: Window, keys: Sequence[int], *, by_track: bool
    ) -> tuple[Array, list[str | None]]:
        """Spans by lock and state, and the names that they number. Holds belong to the holder."""
        wanted = np.unique(np.array(keys, np.int64))
        holds, waits = (self._window(table, window, wanted) for table in ("holds", "waits"))
        is_implied = ~np.isin(self._keys(waits), self._digest("holds")[1]) & (waits["site_id"] != 0)
        holders = waits["site_id"][is_implied]
        # From here on, the owner is the lock's place, and `site_id` the track.
        for spans in (holds, waits):
            places = np.searchsorted(wanted, self._keys(spans))
            spans["id"] = (spans["id"] % 2**31) << 21 ^ spans["lane"]
            spans["site_id"] = spans["owner"]
            spans["owner"] = places
            spans["lane"] = spans["site_id"] if by_track else 0
        implied = pick(waits, is_implied)
        implied["site_id"] = holders
        implied = _in_turn(implied)
        implied["lane"] = implied["site_id"] if by_track else 0
        holds, waits = (merged(spans, window.shift).copy() for spans in (holds, waits))
        states = np.concatenate([holds, implied]), _contended(holds, waits), waits
        for state, spans in enumerate(states):
            spans["owner"] = len(states) * spans["owner"] + state
        spans = by_lane(merged(np.concatenate(states), window.shift))
        drawn = np.zeros(len(spans), _DRAWN)
        for name in FIELDS:
            drawn[name] = spans[name]
        places, drawn["state"] = np.divmod(spans["owner"], len(states))
        drawn["owner"], drawn["lane"] = np.divmod(wanted[places], 1 << 32)
        drawn["track_id"] = spans["site_id"]
        # Only the widest get names, since those of tasks have to be looked up.
        rows = np.flatnonzero((spans["count"] == 1) & (drawn["state"] == HELD))
        rows = rows[np.argsort(-spans["high"][rows])[:_MOST_NAMED]]
        drawn["name"][rows] = np.arange(len(rows)) + 1
        names = self._lookups.track_names(spans["site_id"][rows], spans["start_ns"][rows])
        return drawn, [None, *names.tolist()]

    def _window(self, table: str, window: Window, wanted: Array) -> Array:
        lanes, keys = self._digest(table)
        lanes = pick(lanes, np.isin(keys, wanted))
        if not len(lanes):
            return lanes
        return self._pyramids[table].window(window.only(lane_keys(lanes).tolist())).copy()
