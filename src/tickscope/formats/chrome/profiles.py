"""Samples as V8's profiles, the only form in which Perfetto reads them from JSON."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tickscope.model.tables import StackFrame
from tickscope.query.lazy_batch import Batch

_SAMPLES_IN_CHUNK = 2000


class Profiles:
    """One for each track. Their times are whole microseconds, since Perfetto cuts each step."""

    def __init__(self, frames: Mapping[int, StackFrame]) -> None:
        self._frames = frames
        self._last_us: dict[int, int] = {}
        self._defined: dict[int, set[int]] = {}

    def events(self, samples: Batch) -> Iterator[tuple[str, int, int, dict[str, Any]]]:
        """The name, track, time and data of each."""
        has_stack = samples["stack_id"].astype(bool)
        for track_id in np.unique(samples["track_id"][has_stack]).tolist():
            rows = np.flatnonzero(has_stack & (samples["track_id"] == track_id))
            if track_id not in self._last_us:
                self._last_us[track_id] = start_us = int(samples["time_ns"][rows[0]]) // 1000
                self._defined[track_id] = set()
                yield "Profile", track_id, start_us * 1000, {"startTime": start_us}
            for start in range(0, len(rows), _SAMPLES_IN_CHUNK):
                some = rows[start : start + _SAMPLES_IN_CHUNK]
                stack_ids, times_us = (
                    samples["stack_id"][some].tolist(),
                    samples["time_ns"][some] // 1000,
                )
                data = {
                    "cpuProfile": {
                        "nodes": self._new_nodes(track_id, stack_ids),
                        "samples": stack_ids,
                    },
                    "timeDeltas": np.diff(times_us, prepend=self._last_us[track_id]).tolist(),
                }
                self._last_us[track_id] = int(times_us[-1])
                yield "ProfileChunk", track_id, self._last_us[track_id] * 1000, data

    def _new_nodes(self, track_id: int, stack_ids: list[int]) -> list[dict[str, Any]]:
        """Each after its parent."""
        defined, nodes = self._defined[track_id], list[dict[str, Any]]()
        for stack_id in stack_ids:
            chain = []
            while stack_id and stack_id not in defined:
                defined.add(stack_id)
                frame = self._frames.get(stack_id, StackFrame())
                call = {"functionName": frame.function, "url": frame.file or frame.image or ""}
                parent = {"parent": frame.parent_id} if frame.parent_id else {}
                chain.append({"id": stack_id, **parent, "callFrame": call})
                stack_id = frame.parent_id
            nodes += reversed(chain)
        return nodes
