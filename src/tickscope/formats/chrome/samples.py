"""Samples and their stacks, in the three forms that traces have them."""

from collections.abc import Iterator
from itertools import count, groupby
from operator import itemgetter
from typing import Any

from tickscope.formats.chrome import values
from tickscope.formats.chrome.sorter import Sorter, with_next
from tickscope.formats.chrome.threads import Threads
from tickscope.formats.sink import Sink
from tickscope.formats.stacks import CUT_SHORT, DEEPEST, FIRST_STACK_ID
from tickscope.model.tables import StackFrame


class Samples:
    """A node is a frame with a link to its parent. Each profile of V8's numbers its own."""

    def __init__(self, sink: Sink, threads: Threads) -> None:
        self._sink, self._threads = sink, threads
        self._samples = Sorter(3)  # track, time, turn; stack, is waiting, weight
        # These need events that may come later in the file.
        self._without_pid = Sorter(1)  # turn; tid, time, stack
        self._pieces = Sorter(4)  # profile, is a chunk, time, turn; track, start, stacks, steps
        self._turns = count()
        self._nodes: dict[tuple[str, str], tuple[StackFrame, str | None]] = {}
        self._stack_ids: dict[tuple[str, str], int] = {}

    def close(self) -> None:
        for each in (self._samples, self._without_pid, self._pieces):
            each.close()

    def _stack_id(self, profile: str, node: Any) -> int:
        return self._stack_ids.setdefault(
            (profile, values.identity(node)), FIRST_STACK_ID + len(self._stack_ids)
        )

    def stack_of(self, event: dict[str, Any]) -> int:
        if "sf" in event:
            return self._stack_id("", event["sf"])
        if "stack" not in event:
            return 0
        return self.stack_named(values.sequence(event["stack"]))

    def stack_named(self, names: list[Any]) -> int:
        """The outermost comes first."""
        parent = None
        self._sink.writer.report("too_many_stacks", len(names) > DEEPEST, CUT_SHORT)
        for name in map(values.text, names[-DEEPEST:]):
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

    def add(
        self,
        track_id: int,
        time_ns: int,
        stack_id: int,
        is_waiting: bool = False,
        weight_ns: int | None = None,
    ) -> None:
        self._samples.add((track_id, time_ns, next(self._turns), stack_id, is_waiting, weight_ns))

    def add_listed(self, sample: dict[str, Any], time_ns: int) -> None:
        """It may name only its thread."""
        if "pid" in sample:
            self.add(self._threads.track(sample), time_ns, self.stack_of(sample))
        else:
            tid = values.identity(sample.get("tid", 0))
            self._without_pid.add(
                (next(self._turns), tid, time_ns, self.stack_of(sample)), len(tid)
            )

    def add_profile(
        self, profile: str, is_chunk: bool, track_id: int, time_ns: int, data: dict[str, Any]
    ) -> None:
        """Takes a piece of one of V8's."""
        inner = values.mapping(data.get("cpuProfile"))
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
        stack_ids = [
            self._stack_id(profile, each) for each in values.sequence(inner.get("samples"))
        ]
        steps = [values.nanoseconds(each) or 0 for each in values.sequence(data.get("timeDeltas"))]
        key = (profile, is_chunk, time_ns, next(self._turns))
        start_ns = values.nanoseconds(data.get("startTime"))
        self._pieces.add((*key, track_id, start_ns, stack_ids, steps), 40 * len(stack_ids + steps))

    def settle(self) -> Iterator[list[int]]:
        """Adds those that had to wait for the whole file, and yields the times that are new."""
        for _, tid, time_ns, stack_id in self._without_pid.drain():
            self.add(self._threads.track_of_tid(tid), time_ns, stack_id)
        for _, pieces in groupby(self._pieces.drain(), itemgetter(0)):
            track_id = time_ns = 0
            for _, _, piece_ns, _, own_track_id, start_ns, stack_ids, steps in pieces:
                if not track_id:  # the chunks come from a thread of the profiler's own
                    track_id, time_ns = own_track_id, piece_ns if start_ns is None else start_ns
                times = []
                for stack_id, step in zip(stack_ids, steps, strict=False):
                    if abs(time_ns := time_ns + step) < 2**62:
                        times.append(time_ns)
                        self.add(track_id, time_ns, stack_id)
                self._sink.writer.report("bad_events", len(stack_ids) - len(times))
                yield times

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
            for (_, time_ns, _, stack_id, is_waiting, given_ns), after in with_next(rows):
                weight_ns = weight_ns if after is None else after[1] - time_ns
                row = (weight_ns if given_ns is None else given_ns, is_waiting, stack_id)
                self._sink.row("samples", track_id, time_ns - first_ns, *row)
