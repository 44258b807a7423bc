"""Chrome JSON. An input is the text; its length picks the compression."""

import gzip
import json
from pathlib import Path
from typing import Any

from fuzz.mutating import Mutator
from fuzz.samples import samples
from tickscope.store.compression import zstd

_WORDS = """
B E X i I C b n e S T p F s t f P N O M v R c ( name cat ph pid tid ts dur tts tdur args id id2
local global scope bind_id flow_in flow_out bp sf stack parent category loc a.c:3 value data
cpuProfile nodes samples timeDeltas startTime callFrame url lineNumber Profile ProfileChunk V8Sample
process_name thread_name frame traceEvents stackFrames systemTraceEvents tickscope.frame
tickscope.section tickscope.level tickscope.stack_id tickscope.color tickscope.text tickscope.label
tickscope.value tickscope.weight_ns
"""


def _of_each_kind() -> dict[str, Any]:
    nodes = [{"id": 1, "callFrame": {"url": "a.js", "lineNumber": 3}}, {"id": 2, "parent": 1}]
    profile = {"cpuProfile": {"nodes": nodes, "samples": [1, 2]}, "timeDeltas": [1, 2]}
    own = {"tickscope.color": 255, "tickscope.text": "t", "tickscope.value": 2, "loc": "a.c:3"}
    events: list[dict[str, Any]] = [
        *({"ph": phase, "id": 1, "tts": 1, "args": {"a": 1.5}} for phase in "BbnSTstfFeENODiC"),
        *({"ph": "i", "name": "frame"} for _ in range(3)),
        {"ph": "X", "dur": 9, "tdur": 2, "sf": 2, "args": own, "bind_id": 1, "flow_out": True},
        {"ph": "X", "dur": 9.5, "stack": ["f", "g"], "bind_id": 1, "flow_in": True, "tid": 2},
        {"ph": "X", "dur": 19, "args": {"list": [1, None], "none": None, "flag": True}},
        {"ph": "X", "dur": 5, "cat": "tickscope.frame"},
        {"ph": "X", "dur": 5, "cat": "tickscope.section"},
        {"ph": "b", "id2": {"local": "0x1"}, "scope": "s"},
        {"ph": "P", "name": "Profile", "id": 1, "args": {"data": {"startTime": 5}}},
        {"ph": "P", "name": "ProfileChunk", "id": 1, "args": {"data": profile}},
        {"ph": "M", "name": "thread_name", "args": {"name": "main"}},
        {"ph": "M", "name": "process_name", "args": {"name": "game"}},
    ]
    return {
        "traceEvents": [
            {"name": "n", "pid": 1, "tid": 1, "ts": ts, **event} for ts, event in enumerate(events)
        ],
        "stackFrames": {"1": {"name": "f"}, "2": {"name": "g", "parent": "1", "category": "c"}},
        "samples": [{"tid": 1, "ts": ts, "sf": 2, "weight": 1} for ts in (1, 2)],
        "otherData": {"version": "1"},
    }


def seeds(folder: Path) -> list[bytes]:
    whole = _of_each_kind()
    own = [json.dumps(whole), "\n".join(map(json.dumps, whole["traceEvents"]))]
    others = samples("chrome-traces/*/*.json", 4000)
    return [text.encode() for text in own] + [path.read_bytes() for path in others]


def mutate(data: bytes, mutator: Mutator) -> bytes:
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        return mutator.bytes(data)
    if mutator.random() < 0.2:
        return mutator.bytes(data)
    for _ in range(mutator.randint(1, 6)):
        value = mutator.json(value, _WORDS.split())
    return json.dumps(value).encode()


def make_file(data: bytes, folder: Path) -> Path:
    if len(data) % 16 == 0:
        data = gzip.compress(data)
    elif len(data) % 16 == 1:
        data = zstd.compress(data)
    (path := folder / "input.json").write_bytes(data)
    return path
