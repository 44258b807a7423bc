"""An open trace: the one way in for the command line and for programs."""

import os
import zlib
from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tickscope.model import helpers
from tickscope.model.errors import OptionError
from tickscope.model.libraries import require
from tickscope.model.problems import PROBLEMS
from tickscope.model.tables import COLUMNS, STORED
from tickscope.model.units import parse_duration, parse_size
from tickscope.query import liveness, rows
from tickscope.query.clocks import merged_clocks
from tickscope.query.explaining.explanation import Explanation
from tickscope.query.explaining.periods import Question
from tickscope.query.gpu.totals import gpu_statistics
from tickscope.query.lazy_batch import Batch
from tickscope.query.lookups import Lookups, objects
from tickscope.query.memory.statistics import memory_statistics
from tickscope.query.samples.totals import LAYERS, sample_statistics
from tickscope.query.scheduler import cpus
from tickscope.query.statistics import Selection, frame_statistics, zone_statistics
from tickscope.query.table import Progress, Table
from tickscope.query.tasks.totals import task_statistics
from tickscope.query.timeline import Timeline
from tickscope.query.triggers import triggers
from tickscope.query.waits.contention import wait_statistics
from tickscope.store import framing
from tickscope.store.reader import TraceReader

if TYPE_CHECKING:
    from tickscope.query.sql.result import Result

_MACHINE_NOTES = (
    "started",
    "host",
    "system",
    "cpus",
    "clock",
    "system_clock_cost_ns",
    "exit",
    "imported_from",
)
_viewers: dict[tuple[str, int], tuple[str, int]] = {}  # of this notebook, by recording


def _fingerprint(path: str) -> int:
    """Tells recordings apart, as the salt does for our own."""
    with open(path, "rb") as file:
        return zlib.crc32(file.read(1 << 16), os.path.getsize(path) % 2**32)


def selection_of(
    name: str | None, track: str | None, start: int | str | None, end: int | str | None
) -> Selection:
    selection = Selection(
        name,
        track,
        Selection.start_ns if start is None else parse_duration(start, "the start"),
        Selection.end_ns if end is None else parse_duration(end, "the end"),
    )
    if selection.start_ns > selection.end_ns:
        raise OptionError(f"the start, {start}, is after the end, {end}")
    return selection


class Trace:
    """It shows the file as it was when opened. Open it again to see what a recording has added."""

    def __init__(self, path: str | os.PathLike[str], imported: TraceReader | None = None) -> None:
        """`imported` stands in for a file of another format."""
        self.path = os.fsdecode(path)
        self._absolute_path = os.path.abspath(self.path)
        self._reader = imported or liveness.open_settled(self.path)
        self._recording = _fingerprint(self.path) if imported else self._reader.salt
        self._size_bytes = os.path.getsize(self.path) if imported else None
        self._is_live = not self._reader.is_finished and liveness.is_being_written(self._reader)
        self._lookups = Lookups(self._reader)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Trace {self.path!r}>"

    def _repr_html_(self) -> str:
        """In a notebook, a trace shows as the viewer."""
        key = (self._absolute_path, self._recording)
        if key not in _viewers or not liveness.is_running(_viewers[key][1]):
            _viewers[key] = helpers.start_viewer(self._absolute_path)
        url = _viewers[key][0]
        return (
            f'<iframe src="{url}" title="tickscope" allow="clipboard-write" '
            'style="width:100%;height:720px;border:0"></iframe>'
            f'<a href="{url}" target="_blank" rel="noreferrer">Open in its own tab</a>'
        )

    def close(self) -> None:
        self._reader.close()

    def table(self, name: str) -> Table:
        """One of the tables in docs/traces.md."""
        if name not in COLUMNS:
            raise OptionError(f"there is no table {name!r}; the tables are {', '.join(COLUMNS)}")
        sources = (
            [self._problem_columns] if name == "problems" else rows.sources(self._lookups, name)
        )
        return Table(name, self._lookups, list(sources))

    def sql(
        self,
        query: str,
        parameters: Sequence[Any] | Mapping[str, Any] | None = None,
        *,
        tables: Mapping[str, Any] | None = None,
        memory: int | str = "256MB",
        progress: Progress = iter,
    ) -> "Result":
        """Runs one query, as docs/sql.md describes. `tables` are more to read, by their names."""
        require("duckdb")
        require("pyarrow")
        from tickscope.query.sql.result import Result
        from tickscope.query.sql.running import Query

        known = {name: self.table(name) for name in COLUMNS} | dict(tables or {})
        limit = parse_size(memory, "the memory")
        return Result(Query(query, known, limit, parameters, progress=progress))

    def stats(
        self,
        *,
        name: str | None = None,
        track: str | None = None,
        start: int | str | None = None,
        end: int | str | None = None,
        exact: bool = False,
        progress: Progress = iter,
    ) -> dict[str, Any]:
        """What `tickscope stats --json` prints. Times are nanoseconds, or text such as "1.5s"."""
        selection = selection_of(name, track, start, end)
        return self._report(
            {
                "zones": zone_statistics(self._lookups, selection, exact, progress),
                "frames": frame_statistics(self._lookups, selection, exact),
                "gpu_zones": gpu_statistics(self._lookups, selection, exact, progress),
            }
        )

    def sample_stats(
        self,
        *,
        name: str | None = None,
        track: str | None = None,
        start: int | str | None = None,
        end: int | str | None = None,
        layer: str = "all",
        progress: Progress = iter,
    ) -> dict[str, Any]:
        """What `tickscope stats --samples --json` prints: the hot functions and lines."""
        if layer not in LAYERS:
            raise OptionError(f"there is no layer {layer!r}; the layers are {', '.join(LAYERS)}")
        selection = selection_of(name, track, start, end)
        return self._report(sample_statistics(self._lookups, selection, layer, progress))

    def memory_stats(
        self,
        *,
        name: str | None = None,
        track: str | None = None,
        start: int | str | None = None,
        end: int | str | None = None,
        progress: Progress = iter,
    ) -> dict[str, Any]:
        """What `tickscope stats --memory --json` prints. `name` picks pools."""
        selection = selection_of(name, track, start, end)
        return self._report(memory_statistics(self._lookups, selection, progress))

    def wait_stats(
        self,
        *,
        name: str | None = None,
        track: str | None = None,
        start: int | str | None = None,
        end: int | str | None = None,
        progress: Progress = iter,
    ) -> dict[str, Any]:
        """What `tickscope stats --waits --json` prints. `name` picks locks."""
        selection = selection_of(name, track, start, end)
        return self._report(wait_statistics(self._lookups, selection, progress))

    def task_stats(
        self,
        *,
        name: str | None = None,
        track: str | None = None,
        start: int | str | None = None,
        end: int | str | None = None,
        progress: Progress = iter,
    ) -> dict[str, Any]:
        """What `tickscope stats --tasks --json` prints. `name` picks the functions of tasks."""
        selection = selection_of(name, track, start, end)
        return self._report({"tasks": task_statistics(self._lookups, selection, progress)})

    def explain(
        self,
        *,
        set: str | None = None,
        zone: str | None = None,
        budget: int | str | None = None,
        frame: int | None = None,
        start: int | str | None = None,
        end: int | str | None = None,
        limit: int = 100,
        progress: Progress = iter,
    ) -> dict[str, Any]:
        """What `tickscope explain --json` prints: the slow frames and their causes."""
        if limit < 0:
            raise OptionError(f"the limit must be 0 or more, not {limit}")
        budget_ns = None if budget is None else parse_duration(budget, "the budget")
        question = Question(
            selection_of(set, None, start, end), zone, budget_ns, frame, limit=limit
        )
        explanation = Explanation(self._lookups, cache(lambda: Timeline(self._lookups)), question)
        done = 0.0
        for step in progress(range(1, 101)):
            while done < step / 100:
                done = explanation.advance(0.1)
        explanation.check_subject()
        return self._report(explanation.result())

    def info(self, *, verify: bool = False, progress: Progress = iter) -> dict[str, Any]:
        """What `tickscope info --json` prints. `verify` checks every checksum first."""
        reader = self._reader
        if verify:
            reader.verify(progress(reader.all_frames))
        notes = list(reader.definitions["notes"].values())
        counts = {
            "zones": sum(frame.rows for frame in reader.frames(framing.ZONES))
            + len(reader.unended_zones)
        }
        for table in COLUMNS:
            if table in STORED and table != "attributes":
                counts[table] = sum(frame.rows for frame in reader.frames(STORED[table].tag))
            elif table in reader.definitions and table != "problems":
                counts[table] = len(reader.definitions[table])
        return {
            "path": self.path,
            "format_version": framing.FORMAT_VERSION,
            "size_bytes": self._size_bytes or reader.size,
            "duration_ns": reader.end_ns,
            **{key: dict(notes).get(key) for key in _MACHINE_NOTES},
            "topology": cpus.topology(self._lookups),
            "app_info": [note.value for note in notes if note.key == "app_info"],
            "triggers": triggers(notes),
            "clocks": merged_clocks(reader),
            "counts": counts,
            "processes": list(self.table("processes")),
            "segments": [
                {
                    "index": number,
                    "offset": frames[0].offset,
                    "size_bytes": frames[-1].end - frames[0].offset,
                }
                for number, frames in reader.segments.items()
            ],
            "problems": self._problems(),
        }

    def _report(self, found: Mapping[str, Any]) -> dict[str, Any]:
        """The problems come last, since reading may have met damage."""
        return {"duration_ns": self._reader.end_ns, **found, "problems": self._problems()}

    def _problems(self) -> list[dict[str, Any]]:
        reader = self._reader
        # A count of 0 takes back a deadlock that came to an end after all.
        stored = [row for row in reader.definitions["problems"].values() if row.total]
        found = {
            "still_recording": self._is_live,
            "truncated": not (reader.is_finished or self._is_live or reader.stop_reason),
            "open_zones": 0 if self._is_live else len(reader.unended_zones),
            "missing_segments": max(reader.segments, default=-1) + 1 - len(reader.segments),
            "damaged_chunks": len(reader.damaged),
        }
        if any(note.key == "keep_ns" for note in reader.definitions["notes"].values()):
            del found["missing_segments"]  # a flight recorder removes them on purpose
        if reader.stop_reason and all(problem.kind != reader.stop_reason for problem in stored):
            found[reader.stop_reason] = 1
        stored += [(kind, int(count), PROBLEMS[kind]) for kind, count in found.items() if count]
        return [dict(zip(COLUMNS["problems"], problem, strict=True)) for problem in stored]

    def _problem_columns(self) -> Batch:
        problems = self._problems()
        batch = {name: objects([row[name] for row in problems]) for name in COLUMNS["problems"]}
        return {**batch, "count": batch["count"].astype(np.int64)}
