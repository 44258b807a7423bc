"""Puts traces on one clock, decides what of each is kept, and has it copied."""

import contextlib
import json
import os
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from tickscope.formats.merging import sources
from tickscope.formats.merging.alignment import Alignment
from tickscope.formats.merging.part import Part
from tickscope.formats.merging.renaming import Resolver
from tickscope.formats.merging.rows import RowCopier
from tickscope.formats.merging.zones import ZoneCopier
from tickscope.formats.sink import Sink
from tickscope.model.errors import OptionError, TraceError
from tickscope.model.problems import PROBLEMS
from tickscope.model.units import format_duration
from tickscope.query.clocks import CLOCK_NOTE, merged_clocks
from tickscope.query.explorer import Explorer
from tickscope.query.frames import FrameFinder
from tickscope.query.statistics import Selection, matches
from tickscope.query.table import Progress
from tickscope.store import framing
from tickscope.store.framing import DamageError
from tickscope.store.sources import Source
from tickscope.store.writer import TraceWriter

_SHARED_NOTES = (
    "host",
    "system",
    "cpus",
    "clock",
    "topology",
    "started",
    "imported_from",
    "host_info",
    "exit",
)
_ORIGINS = ("monotonic_origin_ns", "unix_origin_ns", "origin_ns")
_OF_THE_FILE = ("still_recording", "missing_segments")


class Crop(NamedTuple):
    """Times are those of the merged trace. Frames are of the first trace's first set."""

    start_ns: int = 0
    end_ns: int = 2**62
    frames: tuple[int, int] | None = None
    processes: Sequence[str] = ()
    tracks: Sequence[str] = ()
    without: Sequence[str] = ()  # names of stored tables, and "sources"


def _range_of_frames(trace: Explorer, first: int, last: int) -> tuple[int, int]:
    if not (sets := trace.overview()["frame_sets"]):
        raise OptionError(f"{trace.path} has no frames; crop it with --start and --end")
    finder = FrameFinder(
        trace.lookups, trace.timeline, sets[0]["process_id"] << 32 | sets[0]["site_id"]
    )
    begin, end = finder.numbered(first), finder.numbered(last)
    if begin is None or end is None:
        missing = first if begin is None else last
        raise OptionError(
            f"{trace.path} has no frame {missing} among the {sets[0]['count']:,} "
            f"of its set {sets[0]['name']!r}"
        )
    return begin["start_ns"], end["start_ns"] + end["dur_ns"]


def _is_named(patterns: Sequence[str], name: str, names: set[str]) -> bool:
    """As in `stats`, "worker-1" does not bring in "worker-10"."""
    return any(name == each if each in names else matches(each, name) for each in patterns)


def _chosen(trace: Explorer, crop: Crop) -> tuple[set[int], frozenset[int]]:
    """The ids of the processes and tracks that are kept."""
    processes, tracks = (trace.reader.definitions[table] for table in ("processes", "tracks"))
    names, words = (
        {row.name for row in processes.values()},
        [each for each in crop.processes if not each.isdigit()],
    )
    process_ids = {
        key
        for key, row in processes.items()
        if not crop.processes or str(row.pid) in crop.processes or _is_named(words, row.name, names)
    }
    names = {row.name for row in tracks.values()}
    track_ids = frozenset(
        key
        for key, row in tracks.items()
        if (not crop.processes or row.process_id in process_ids)
        and (not crop.tracks or _is_named(crop.tracks, row.name, names))
    )
    if crop.tracks:
        process_ids &= {tracks[key].process_id for key in track_ids}
    return process_ids, track_ids


def _copy_words(
    traces: Sequence[Explorer], writer: TraceWriter, alignment: Alignment, start_ns: int
) -> None:
    notes = [each.reader.notes() for each in traces]
    for key in _SHARED_NOTES + (() if start_ns else _ORIGINS):
        if len(said := {each.get(key) for each in notes}) == 1 and None not in said:
            writer.note(key, said.pop())
    for row in alignment.rows if len(traces) > 1 else merged_clocks(traces[0].reader):
        writer.note(CLOCK_NOTE, json.dumps(row | {"start_ns": row["start_ns"] - start_ns}))
    for kind, count in Counter(alignment.problems).items():
        writer.report(kind, 1 if kind == "unaligned" else count)
    for place, trace in enumerate(traces):
        for note in trace.reader.definitions["notes"].values():
            if note.key in ("app_info", "loaded_image", "parameter", "trigger"):
                writer.note(*note)
        for problem in trace.table("problems"):
            if problem["kind"] in PROBLEMS and problem["kind"] not in _OF_THE_FILE:
                prefix = f"{os.path.basename(trace.path)}: " * (len(traces) > 1)
                is_joined = problem["kind"] == "unmatched_flows"
                count = problem["count"] - (
                    alignment.crossings.counted_in(place) if is_joined else 0
                )
                writer.report(problem["kind"], max(count, 0), prefix + problem["detail"])


def _copy_sources(traces: Sequence[Explorer], writer: TraceWriter) -> set[str]:
    paths = set()
    for trace in traces:
        for source in map(trace.reader.source_in, trace.reader.frames(framing.SOURCE)[::-1]):
            if source is not None and source.path not in paths:
                paths.add(source.path)
                writer.add_source(source)
    return paths


def _find_sources(traces: Sequence[Explorer], writer: TraceWriter, paths: set[str]) -> None:
    for trace in traces:
        # A single trace's frames may have been given files since it was read.
        started, tables = (
            0.0,
            writer.definitions.rows if len(traces) == 1 else trace.reader.definitions,
        )
        with contextlib.suppress(KeyError, TypeError, ValueError, OverflowError):
            started = datetime.fromisoformat(trace.reader.notes()["started"]).timestamp()
        named = {row.file for name in ("sites", "stack_frames") for row in tables[name].values()}
        for path, text in sources.found(named - paths, started):
            paths.add(path)
            writer.add_source(Source(path, text.decode(errors="replace")))


def merge(
    traces: Sequence[Explorer],
    crop: Crop,
    writer: TraceWriter,
    progress: Progress = iter,
    *,
    more_sources: bool = False,
    resolver: Resolver | None = None,
    barrier: str | None = None,
) -> None:
    """The result starts where the crop does. `more_sources` adds those that this machine has."""
    alignment = Alignment(traces, barrier)
    placements, crossings = alignment.placements, alignment.crossings
    start_ns, end_ns = crop.start_ns, crop.end_ns
    if crop.frames is not None:
        first_ns, last_ns = map(placements[0].of, _range_of_frames(traces[0], *crop.frames))
        start_ns, end_ns = max(start_ns, first_ns), min(end_ns, last_ns)
    length_ns = max(
        placed.of(trace.reader.end_ns) for trace, placed in zip(traces, placements, strict=True)
    )
    if start_ns > (end_ns := min(end_ns, length_ns)):
        raise OptionError(
            f"nothing lies in that range; the whole is {format_duration(length_ns)} long"
        )
    chosen = [_chosen(trace, crop) for trace in traces]
    if (crop.processes or crop.tracks) and not any(
        process_ids or track_ids for process_ids, track_ids in chosen
    ):
        raise OptionError("no process or track matches; `tickscope table FILE tracks` lists them")

    sink, serials, next_section = Sink(writer), Counter[str](), 1
    parts: dict[int, Part] = {}
    hosts = [trace.reader.notes().get("host") for trace in traces]
    for place, (trace, placed) in enumerate(zip(traces, placements, strict=True)):
        process_ids, track_ids = chosen[place]
        own_start_ns = max(placed.own(start_ns), 0)
        is_whole = end_ns >= placed.of(trace.reader.end_ns)
        own_end_ns = trace.reader.end_ns if is_whole else placed.own(end_ns)
        if own_start_ns > own_end_ns:
            continue
        kept = Selection(start_ns=own_start_ns, end_ns=own_end_ns, track_ids=track_ids)
        part = parts[place] = Part(
            trace,
            sink,
            kept,
            process_ids,
            placed.offset_ns - start_ns,
            resolver,
            drift=placed.drift,
            host=hosts[place] if len(set(hosts) - {None}) > 1 else None,
        )
        zones = ZoneCopier(part)
        try:
            zones.copy(progress)
        except (DamageError, ValueError, KeyError):
            raise TraceError(
                f"{trace.path} has lost zones in its middle, and cannot be copied across them"
            ) from None
        RowCopier(part, zones, serials, crossings.keys_arriving_in(place)).copy(crop.without)
        part.copy_sections(next_section)
        next_section += len(trace.reader.definitions["sections"])
        if zones.cut:
            writer.report("cropped_zones", zones.cut)
    sink.batch("flows", crossings.flows(parts))
    _copy_words(traces, writer, alignment, start_ns)
    paths = set() if "sources" in crop.without else _copy_sources(traces, writer)
    if more_sources:
        _find_sources(traces, writer, paths)
    sink.end_ns = end_ns - start_ns
    sink.close()
