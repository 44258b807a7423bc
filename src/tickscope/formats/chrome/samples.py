"""Samples and their stacks, in the three forms that traces have them."""

from itertools import count, groupby
from operator import itemgetter
from typing import Any

from tickscope.formats.chrome import values
from tickscope.formats.chrome.sorter import Sorter, with_next
from tickscope.formats.sink import Sink
from tickscope.formats.stacks import FIRST_STACK_ID
from tickscope.model.tables import StackFrame

_DEEPEST = 10_000


class Samples:
    """A node is a frame with a link to its parent. Each profile of V8's numbers its own."""

    def __init__(self, sink: Sink) -> None:
        self._sink, self._samples = sink, Sorter(3)  # track, time, turn; stack
        self._turns = count()
        self._nodes: dict[tuple[str, str], tuple[StackFrame, str | None]] = {}
        self._stack_ids: dict[tuple[str, str], int] = {}
        self._profiles: dict[str, tuple[int, int]] = {}  # the track, and the last sample's time

    def close(self) -> None:
        self._samples.close()

    def _stack_id(self, profile: str, node: Any) -> int:
        return self._stack_ids.setdefault(
            (profile, values.identity(node)), FIRST_STACK_ID + len(self._stack_ids)
        )

    def stack_of(self, event: dict[str, Any]) -> int:
        if "sf" in event:
            return self._stack_id("", event["sf"])
        if "stack" not in event:
            return 0
        parent = None
        for name in map(values.text, values.sequence(event.get("stack"))[:_DEEPEST]):
            node = str(hash((parent, name)))
            self._nodes["inline", node], parent = (StackFrame(0, name), parent), node
        return 0 if parent is None else self._stack_id("inline", parent)

    def define_frames(self, frames: dict[str, Any]) -> None:
        for node, given in frames.items():
            frame = values.mapping(given)
            image, parent = (
                None if frame.get(key) is None else values.identity(frame[key])
                for key in ("category", "parent")
            )
            self._nodes["", node] = (
                StackFrame(0, values.text(frame.get("name", "")), image=image),
                parent,
            )

    def add(self, track_id: int, time_ns: int, stack_id: int) -> None:
        self._samples.add((track_id, time_ns, next(self._turns), stack_id))

    def add_profile(
        self, profile: str, track_id: int, time_ns: int, data: dict[str, Any]
    ) -> list[int]:
        """Takes a piece of one of V8's, and returns the times of its samples."""
        start_ns = values.nanoseconds(data.get("startTime"))
        track_id, time_ns = self._profiles.get(
            profile, (track_id, time_ns if start_ns is None else start_ns)
        )
        inner, times = values.mapping(data.get("cpuProfile")), []
        for node in map(values.mapping, values.sequence(inner.get("nodes"))):
            call = values.mapping(node.get("callFrame"))
            line = call.get("lineNumber")
            frame = StackFrame(
                0,
                values.text(values.truth(call.get("functionName")) or "(anonymous)"),
                values.text(call["url"]) if values.truth(call.get("url")) else None,
                line + 1 if type(line) is int and 0 <= line < 2**31 else None,
            )
            parent = values.identity(node["parent"]) if "parent" in node else None
            self._nodes[profile, values.identity(node.get("id"))] = (frame, parent)
        for node, step in zip(
            values.sequence(inner.get("samples")),
            values.sequence(data.get("timeDeltas")),
            strict=False,
        ):
            if abs(time_ns := time_ns + (values.nanoseconds(step) or 0)) < 2**62:
                times.append(time_ns)
                self.add(track_id, time_ns, self._stack_id(profile, node))
        self._profiles[profile] = (track_id, time_ns)
        return times

    def define_stacks(self) -> None:
        shared: dict[tuple[str, str], int] = {}
        define = self._sink.writer.define
        for (profile, node), stack_id in self._stack_ids.items():
            frame, parent = self._nodes.get((profile, node), (StackFrame(), None))
            outer = {}
            while parent is not None and (profile, parent) not in shared and parent not in outer:
                outer[parent], parent = self._nodes.get((profile, parent), (StackFrame(), None))
            parent_id = shared.get((profile, parent), 0) if parent is not None else 0
            for key, each in reversed(outer.items()):
                shared[profile, key] = len(shared) + 1
                define("stack_frames", len(shared), each._replace(parent_id=parent_id))
                parent_id = len(shared)
            define("stack_frames", stack_id, frame._replace(parent_id=parent_id))
        # Zones name theirs in attributes, where the writer does not look.
        self._sink.writer.definitions.require("stack_frames", self._stack_ids.values())

    def write(self, first_ns: int) -> None:
        """A sample stands for the time until the next; the last, as long as the one before."""
        for track_id, rows in groupby(self._samples.drain(), itemgetter(0)):
            weight_ns = 0
            for (_, time_ns, _, stack_id), after in with_next(rows):
                weight_ns = weight_ns if after is None else after[1] - time_ns
                self._sink.row("samples", track_id, time_ns - first_ns, weight_ns, 0, stack_id)
