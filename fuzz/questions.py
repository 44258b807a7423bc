"""All that can be asked of a trace: tables, reports, the viewer's routes and the exports."""

import contextlib
import io
from collections.abc import Callable
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

from tickscope.formats import opening, speedscope
from tickscope.formats.chrome import writer as chrome_writer
from tickscope.formats.merging.merge import Crop, merge
from tickscope.formats.tracy_file import versions
from tickscope.formats.tracy_file import writer as tracy_writer
from tickscope.model.errors import TickscopeError
from tickscope.model.tables import COLUMNS
from tickscope.query.timeline import SERIES
from tickscope.store.writer import TraceWriter
from tickscope.viewer import routes
from tickscope.viewer.answers import answer, encode_json
from tickscope.viewer.parameters import Parameters
from tickscope.viewer.shown import Shown

Question = Callable[[Shown, Random], object]

_ROUTES = routes.load()
_SERIES_KINDS = {"frames": "frame", "plots": "plot", "locks": "lock", "lock_users": "lock"}

# A word in braces stands for something that the trace has.
_REQUESTS = """
overview
info
explain set={frame} budget=1
explain site={zone}
statistics order=name start={time}
histogram site={zone} measure=self_ns
calls site={zone} by=parent
calls site={zone} by=attribute key=a
zone id={id} track={track} time={time}
neighbour id={id} track={track} time={time} find=after
flows start=0 end={end} tracks={tracks}
zone-flows id={id} track={track} time={time}
flow-end track={track} time={time} end=to
gpu-statistics start=0 end={end}
gpu-zone id={id} track={track} time={time}
zone-gpu id={id} track={track} time={time}
flame kind=sandwich site={zone} fold=true
flame kind=inverted
frame set={frame} find=numbered index={id}
frame set={frame} find=before time={time}
frame-statistics set={frame} budget=5
zone-in-frames set={frame} site={zone} start=0 end={end}
samples by=stack
sample-flame kind=inverted
line-costs frame={stack}
instructions frame={stack}
stack id={stack}
site site={zone}
messages time={time}
source site={zone}
contention lock={lock}
waits lock={lock}
holder lock={lock} track={track} time={time}
zone-split id={id} time={time}
thread-state track={track} time={time}
tasks order=dur_ns
task track={track} time={time}
pools start={time}
memory-plots pools={pool} start=0 end={end} shift={shift}
allocation-stacks kind=all
allocation-tree inverted=true
allocations stack={stack}
memory-map end={time}
image process={process} time={time}
parameters
""".strip().splitlines()


def _things(shown: Shown, random: Random) -> dict[str, Any]:
    reader = shown.explorer.reader
    known, end_ns = reader.definitions, min(reader.end_ns, 2**62 - 1)

    def one(table: str, *kinds: str) -> int:
        ids = [key for key, row in known[table].items() if not kinds or row.kind in kinds]
        return random.choice(ids or [1])

    process = one("processes")
    things: dict[str, Any] = {
        kind: f"{process}.{one('sites', kind, kind + '_span')}"
        for kind in ("frame", "plot", "lock", "pool")
    }
    things |= {"zone": one("sites", "zone"), "track": one("tracks"), "stack": one("stack_frames")}
    things |= {"process": process, "id": random.randrange(8), "time": random.randint(0, end_ns)}
    things |= {"end": end_ns, "shift": max(0, end_ns.bit_length() - 9)}
    return things | {"tracks": ",".join(map(str, [0, *known["tracks"]][:9]))}


def _ask(route: str, shown: Shown, asked: dict[str, str]) -> object:
    return answer(_ROUTES[route]["GET"](shown, Parameters(asked)))


def _request(line: str, shown: Shown, random: Random) -> object:
    route, *pairs = line.format(**_things(shown, random)).split()
    return _ask(route, shown, dict(pair.split("=") for pair in pairs))


def _window(shown: Shown, random: Random, *, is_close: bool) -> object:
    things = _things(shown, random)
    asked = {"start": 0, "end": things["end"], "shift": things["shift"]}
    if is_close:
        asked = {"start": things["time"], "end": things["time"] + 9000, "shift": 0}
    for table in shown.explorer.timeline.pictures:
        asked[table] = things[_SERIES_KINDS[table]] if table in SERIES else things["tracks"]
    return _ask("window", shown, {name: str(value) for name, value in asked.items()})


def _table(name: str, shown: Shown, random: Random) -> object:
    return list(shown.explorer.table(name))


def _report(name: str, options: dict[str, Any], shown: Shown, random: Random) -> object:
    return encode_json(getattr(shown.explorer, name)(**options))


def _to_tracy(shown: Shown, random: Random) -> object:
    return tracy_writer.write_payload(shown.explorer, lambda _: None, iter, version=versions.NEWEST)


def _merge(shown: Shown, random: Random) -> None:
    (path := Path(shown.path).with_name("merged.tick")).unlink(missing_ok=True)
    crop = Crop(start_ns=_things(shown, random)["time"] // 2)
    with TraceWriter.create(str(path)) as writer:
        merge([shown.explorer] * random.choice([1, 2]), crop, writer)


_REPORTS = ("stats", "sample_stats", "memory_stats", "wait_stats", "task_stats", "explain")
QUESTIONS: list[Question] = [
    *(partial(_table, name) for name in COLUMNS),
    *(partial(_report, name, {}) for name in _REPORTS),
    partial(_report, "stats", {"exact": True, "start": 5}),
    partial(_report, "info", {"verify": True}),
    *(partial(_request, line) for line in _REQUESTS),
    *(partial(_window, is_close=is_close) for is_close in (False, True) * 2),
    lambda shown, _: chrome_writer.write(shown.explorer, io.StringIO(), iter),
    lambda shown, _: speedscope.write(shown.explorer, io.StringIO()),
    _to_tracy,
    _merge,
]


def ask(path: Path, random: Random, count: int) -> int:
    """Returns how many were answered. To refuse the file or a question is no fault."""
    answered = 0
    with contextlib.suppress(TickscopeError), (shown := Shown(str(path), opening.explore)).explorer:
        for question in random.sample(QUESTIONS, min(count, len(QUESTIONS))):
            with contextlib.suppress(TickscopeError):
                question(shown, random)
                answered += 1
    return answered
