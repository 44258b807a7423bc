"""Reads a `.tracy` file into a trace, section by section. None can be found by itself."""

import contextlib
import json
from datetime import UTC, datetime
from typing import BinaryIO

from tickscope.formats.sink import Sink
from tickscope.formats.stacks import FIRST_STACK_ID
from tickscope.formats.tracy_file import marks, system, versions
from tickscope.formats.tracy_file.container import UnreadableError
from tickscope.formats.tracy_file.context import Context
from tickscope.formats.tracy_file.gpus import Gpus
from tickscope.formats.tracy_file.names import FIRST_OTHER_SITE, PROCESS_ID, Names
from tickscope.formats.tracy_file.payload import Payload
from tickscope.formats.tracy_file.zones import Threads
from tickscope.formats.tracy_terms import crash_cause, describe_host
from tickscope.model.tables import Process, Site
from tickscope.store.writer import TraceWriter

_MOST_APP_INFO, _MOST_CPUS = 1000, 8192


def _read_header(context: Context) -> tuple[Process, bool]:
    """The program, and whether it was connected on demand."""
    payload, writer = context.payload, context.sink.writer
    if context.version < versions.NO_QUEUE_DELAY:
        payload.number()  # the queue's delay
    _, _, end_ns, missed_frames, pid, period_ns = payload.fields("qdqQQq17x")
    has_flag = context.version >= versions.ON_DEMAND_FLAG
    is_on_demand = bool(payload.number("B") if has_flag else missed_frames)
    if not context.is_time(end_ns):
        raise UnreadableError("its length makes no sense")
    context.sink.end_ns, context.sampling_period_ns = end_ns, period_ns * context.is_time(period_ns)
    capture, program, (started, _), host = (
        payload.text(),
        payload.text(),
        payload.fields("QQ"),
        payload.text(),
    )
    writer.note("imported_from", f"Tracy {versions.dotted(context.version)}")
    describe_host(writer, host)
    with contextlib.suppress(ValueError, OverflowError, OSError):
        writer.note(
            "started", datetime.fromtimestamp(started, UTC).isoformat() if started else None
        )
    process = Process(pid % 2**63, name=program or capture or Process().name, end_ns=end_ns)
    writer.define("processes", PROCESS_ID, process)
    return process, is_on_demand


def _read_topology(context: Context) -> None:
    payload, has_dies = context.payload, context.version >= versions.DIES
    cpus: list[tuple[int, int, int, int]] = []
    for _ in payload.each():
        package = payload.number("I")
        for _ in payload.each() if has_dies else range(1):
            die = payload.number("I") if has_dies else 0
            for _ in payload.each():
                core = payload.number("I")
                threads = payload.each(most=_MOST_CPUS - len(cpus))
                cpus += [(payload.number("I"), package, die, core) for _ in threads]
    context.sink.writer.note("topology", json.dumps(sorted(cpus)))


def _write_crash(
    context: Context, process: Process, tid: int, time_ns: int, key: int, stack: int
) -> None:
    sink, text = context.sink, context.names.keyed(key)
    cause = crash_cause(text)
    sink.writer.define("processes", PROCESS_ID, process._replace(cause=cause))
    context.report("process_killed", 1, f"{process.name} (pid {process.pid}) {cause}")
    site_id, stack_id = (
        sink.site(Site("message", "", level="fatal")),
        stack and FIRST_STACK_ID + stack % 2**24,
    )
    sink.row(
        "messages",
        site_id,
        context.names.track(tid),
        time_ns * context.is_time(time_ns),
        stack_id,
        text,
    )


def read(file: BinaryIO, writer: TraceWriter) -> None:
    """Raises UnreadableError if no event can be had. Later damage is named in the trace."""
    payload, sink = Payload(file), Sink(writer, FIRST_OTHER_SITE)
    context = Context(payload, sink, payload.version())
    process, is_on_demand = _read_header(context)
    _read_topology(context)
    crash = payload.fields("QqQI")
    timeline, threads = marks.Timeline(context), Threads(context)
    timeline.read_frames()
    timeline.read_sections()
    context.names = names = Names(payload, sink)
    timeline.write(is_on_demand)
    if crash[0]:
        _write_crash(context, process, *crash)
    try:
        marks.read_locks(context)
        threads.read_messages()
        threads.read_extras()
        threads.read_threads()
        Gpus(context).read()
        marks.read_plots(context)
        marks.read_memory(context)
        system.read_stacks(context)
        for number in payload.each():
            if (text := names.referred(*payload.fields("QB"))) and number < _MOST_APP_INFO:
                writer.note("app_info", text)
        timeline.read_images()
        system.read_scheduler(context)
        system.read_symbols(context)
        system.read_sources(context)
    except UnreadableError as error:
        context.report("damaged_input", 1, f"the file was read only up to where {error}")
    threads.write_messages()
    context.report("cut_texts", names.cut_count, "long texts were repeated too often")
    sink.close()
