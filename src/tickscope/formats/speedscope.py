"""Writes the samples of a trace for speedscope: a profile for each track."""

import json
from collections import Counter, defaultdict
from typing import TextIO

from tickscope.model.errors import TraceError
from tickscope.query.explorer import Explorer
from tickscope.query.table import Progress

_SCHEMA = "https://www.speedscope.app/file-format-schema.json"  # by which it knows the format


def write(trace: Explorer, file: TextIO, progress: Progress = iter) -> dict[str, int]:
    """Samples with one stack are summed, so memory does not grow with their number."""
    weights, titles = defaultdict[int, Counter[tuple[str, ...]]](Counter), {}
    for batch in trace.table("samples").batches(progress):
        columns = (
            batch[name].tolist() for name in ("track_id", "track", "pid", "stack", "weight_ns")
        )
        for track_id, track, pid, stack, weight_ns in zip(*columns, strict=True):
            titles[track_id] = f"{track} (pid {pid})"
            weights[track_id][tuple(stack)] += weight_ns
    if not weights:
        raise TraceError("the trace has no samples; for zones, speedscope opens a plain .json too")
    frames: dict[str, int] = {}
    profiles = [
        {
            "type": "sampled",
            "name": titles[track_id],
            "unit": "nanoseconds",
            "startValue": 0,
            "endValue": stacks.total(),
            "samples": [
                [frames.setdefault(name, len(frames)) for name in stack] for stack in stacks
            ],
            "weights": list(stacks.values()),
        }
        for track_id, stacks in sorted(weights.items(), key=lambda item: -item[1].total())
    ]
    shared = {"frames": [{"name": name} for name in frames]}
    json.dump(
        {"$schema": _SCHEMA, "exporter": "tickscope", "shared": shared, "profiles": profiles}, file
    )
    return {}
