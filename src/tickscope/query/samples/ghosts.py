"""Ghost zones: runs of samples that share a call, placed under the real zones of their moment."""

from collections import Counter
from collections.abc import Mapping
from itertools import takewhile
from typing import Any

import numpy as np

from tickscope.model.tables import Site, StackFrame
from tickscope.query.lookups import Lookups
from tickscope.query.stacks import describe_frame, is_library, walk
from tickscope.store import _kernels
from tickscope.store.columns import Array, pick
from tickscope.store.outlines import OUTLINED, by_lane, spans_of
from tickscope.store.pyramid import Window
from tickscope.store.zone_layout import SLICE

FLAG_WAITING = 16
_DEEPEST = 256
_WORKER = "BaseProcess._bootstrap"
_STEADY_SHARE = 0.8  # of a thread's time
_LONGEST_GAP_NS = 12_000_000  # a busy machine delays samples, which is no reason to end a call


def _is_function_of(site: Site, frame: StackFrame) -> bool:
    """Tracy's zones have a bare name, where its frames have namespaces and parameters."""
    if frame.image is None:
        return frame.function == site.function and frame.file == site.file
    bare = frame.function.partition("(")[0]
    return bare == site.function or bare.endswith(f"::{site.function}")


def scaffolding(lookups: Lookups, samples: Array) -> tuple[str, ...]:
    """The functions of libraries that start a thread and never return, but for the innermost.

    Those of a web server would fill the screen.
    """
    frames, by_stack = lookups.reader.definitions["stack_frames"], Counter[int]()
    for stack_id, weight in samples[["site_id", "total"]].tolist():
        by_stack[stack_id] += weight
    starts = Counter[tuple[str, ...]]()
    for stack_id, weight in by_stack.items():
        stack = [frame for _, frame in walk(frames, stack_id)][::-1]
        # A worker that was forked has all the frames of its parent too.
        first = max((n for n, each in enumerate(stack) if each.function == _WORKER), default=0)
        outer = [*stack[:first], *takewhile(is_library, stack[first:])][:_DEEPEST]
        names = tuple(frame.function for frame in outer)
        starts.update({names[:depth]: weight for depth in range(1, len(names) + 1)})
    least = _STEADY_SHARE * by_stack.total()
    return max((names for names in starts if starts[names] > least), key=len, default=())[:-1]


class _Calls:
    """Numbers the paths of functions that are drawn, whatever their lines."""

    def __init__(self, frames: Mapping[int, StackFrame], sites: Mapping[int, Site]) -> None:
        self._frames, self._sites = frames, sites
        self._numbers: dict[tuple[int, str, str | None], int] = {}
        self._paths: dict[tuple[int, int], tuple[int, ...] | None] = {}
        self.stack_ids = [0]  # a frame of each path

    def under(self, stack_id: int, site_id: int) -> tuple[int, ...]:
        """What the zone's function called. If that is not in the stack, the innermost frame."""
        site, unseen = self._sites.get(site_id), []
        path: tuple[int, ...] | None = None if site else ()
        for each, frame in walk(self._frames, stack_id):
            if (each, site_id) in self._paths:
                path = self._paths[each, site_id]
                break
            if site and _is_function_of(site, frame):
                path = ()
                break
            unseen.append(each)
        for each in reversed(unseen):
            if path is not None and len(path) < _DEEPEST:
                path = (*path, self._number(path[-1] if path else 0, each))
            self._paths[each, site_id] = path
        if path is None:
            return (self._number(0, stack_id),) if stack_id in self._frames else ()
        return path

    def without(self, path: tuple[int, ...], outer: tuple[str, ...]) -> tuple[int, ...]:
        names = (self._frames[self.stack_ids[number]].function for number in path[: len(outer)])
        return path[len(outer) :] if len(path) > len(outer) and (*names,) == outer else path

    def _number(self, caller: int, stack_id: int) -> int:
        frame = self._frames[stack_id]
        number = self._numbers.setdefault((caller, frame.function, frame.file), len(self.stack_ids))
        if number == len(self.stack_ids):
            self.stack_ids.append(stack_id)
        return number


def _surroundings(zones: Array, times: Array) -> tuple[Array, Array, Array]:
    """For moments of one track: the first free lane, the innermost site, and until when."""
    lanes, site_ids = np.zeros((2, len(times)), np.int64)
    for lane in np.split(zones, np.flatnonzero(np.diff(zones["lane"])) + 1) if len(zones) else ():
        places = np.searchsorted(lane["start_ns"], times, "right") - 1
        is_inside = (places >= 0) & (times < lane["end_ns"][places])
        lanes[is_inside] = lane["lane"][0] + 1
        site_ids[is_inside] = lane["site_id"][places[is_inside]]
    edges = np.sort(np.concatenate([zones["start_ns"], zones["end_ns"], [2**63 - 1]]))
    return lanes, site_ids, edges[np.searchsorted(edges[:-1], times, "right")]


def _runs(
    samples: Array, zones: Array, calls: _Calls, window: Window, left_out: tuple[str, ...]
) -> Array:
    """Slices for one track. A sample is cut where a zone begins or ends, since it may not hold."""
    starts = samples["start_ns"]
    lanes, site_ids, until = _surroundings(zones, starts)
    ends = np.minimum(np.minimum(samples["end_ns"], until), np.append(starts[1:], 2**63 - 1))
    pairs, members = np.unique(site_ids << 32 | samples["site_id"], return_inverse=True)
    paths = [calls.under(pair & 0xFFFFFFFF, pair >> 32) for pair in pairs.tolist()]
    paths = [calls.without(path, left_out) for path in paths]
    deepest = min(max(map(len, paths)), window.last_lane + 1)
    table = np.zeros((deepest, len(paths)), np.int64)
    for column, path in enumerate(paths):
        table[: len(path), column] = path[:deepest]
    numbers = table[:, members]  # by level and sample

    slack = max(_LONGEST_GAP_NS, 1 << window.shift)
    touches = (starts[1:] - ends[:-1] <= slack) & (until[1:] == until[:-1])
    goes_on = np.pad(touches & (numbers[:, 1:] == numbers[:, :-1]), ((0, 0), (1, 1)))
    levels, firsts = np.nonzero((numbers > 0) & ~goes_on[:, :-1])
    lasts = np.nonzero((numbers > 0) & ~goes_on[:, 1:])[1]

    slices = np.zeros(len(firsts), SLICE)
    slices["start_ns"], slices["end_ns"] = starts[firsts], ends[lasts]
    slices["owner"], slices["lane"] = samples["owner"][0], lanes[firsts] + levels
    slices["site_id"] = np.array(calls.stack_ids)[numbers[levels, firsts]]
    running = np.append(0, np.cumsum(samples["id"] == 0))
    slices["flags"] = np.where(running[lasts + 1] == running[firsts], FLAG_WAITING, 0)
    return pick(slices, np.argsort(slices["start_ns"], kind="stable"))


def ghosts(
    lookups: Lookups,
    window: Window,
    samples: Array,
    zones: Array,
    left_out: Mapping[int, tuple[str, ...]],
) -> tuple[Array, dict[int, Any]]:
    """Spans, and the frames that their `site_id` stands for.

    `samples` are the spans of both states, with 1 in `lane` for waiting. From far away, each of
    them stands for all the samples of its step. `left_out` has each track's `scaffolding`.
    """
    definitions = lookups.reader.definitions
    frames = definitions["stack_frames"]
    calls = _Calls(frames, definitions["sites"])
    samples = pick(samples, (samples["total"] > 0) & (samples["end_ns"] > samples["start_ns"]))
    # Where a step holds both states, the one that took longer is shown.
    samples["id"], samples["high"], samples["lane"] = samples["lane"], samples["total"], 0
    merged = _kernels.Outline(window.shift, 0)
    merged.merge(by_lane(samples))
    samples = spans_of(merged)

    outline = _kernels.Outline(
        window.shift, OUTLINED["zones"].cell_bits, last_lane=window.last_lane
    )
    if len(samples):
        for own in np.split(samples, np.flatnonzero(np.diff(samples["owner"])) + 1):
            track_id = int(own["owner"][0])
            around = pick(zones, zones["owner"] == track_id)
            outline.add(_runs(own, around, calls, window, left_out[track_id]))
    spans = by_lane(spans_of(outline))
    used = np.unique(spans["site_id"]).tolist()
    return spans, {key: describe_frame(key, frames[key]) for key in used}
