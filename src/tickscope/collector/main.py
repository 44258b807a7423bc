"""The collector process: set-up, its answer to whoever started it, and clearing up."""

from __future__ import annotations

import contextlib
import gc
import os
import resource
import signal
import time
from datetime import UTC, datetime
from typing import TYPE_CHECKING, NoReturn

from tickscope.collector import arena, timebase
from tickscope.collector.checkpoints import last_checkpoint
from tickscope.collector.output import being_recorded, create_trace
from tickscope.collector.recording import Recording
from tickscope.collector.scheduling.scheduling import check_rights
from tickscope.model import channel as states
from tickscope.model import helpers, system
from tickscope.model.channel import CLOCKS, Channel
from tickscope.model.errors import RecordingError, TickscopeError
from tickscope.model.system.machine import kernel_trusts_cycle_counter
from tickscope.model.system.seccomp import is_harmless_filter
from tickscope.store.log import StoppedError
from tickscope.store.reader import TraceReader
from tickscope.store.writer import TraceWriter

if TYPE_CHECKING:
    from tickscope.model.options import Options

_SLOW_CLOCK_NS = 400


def _describe_machine(writer: TraceWriter, channel: Channel) -> None:
    machine, clock, cost_ns = os.uname(), CLOCKS[channel["clock"]], timebase.read_cost_ns()
    for key, value in {
        "started": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "host": machine.nodename,
        "system": f"{machine.sysname} {machine.release} {machine.machine}",
        "cpus": os.cpu_count(),
        "clock": clock,
        "system_clock_cost_ns": round(cost_ns),
        "monotonic_origin_ns": channel["origin_ns"],
        "unix_origin_ns": time.time_ns() - time.monotonic_ns() + channel["origin_ns"],
        "arena": channel.path,
    }.items():
        writer.note(key, value)
    if clock == "monotonic" and cost_ns > _SLOW_CLOCK_NS:
        writer.report(
            "slow_clock",
            1,
            (
                f"reading the clock takes {cost_ns:.0f} ns here, twice for each zone; "
                "mark longer stretches, or give the machine a faster clock source"
            ),
        )


def _leave_out_linux_sources(options: Options, writer: TraceWriter) -> None:
    off = options["disabled"] + ["samples"] * (not options["sample_hz"])
    if lacking := {key: words for key, words in system.LINUX_SOURCES.items() if key not in off}:
        detail = (
            f"only Linux records {', '.join(lacking.values())}, and this is {system.name()}; "
            f"TICKSCOPE_DISABLE={','.join(lacking)} hides this note"
        )
        writer.report("needs_linux", 1, detail)
    options["disabled"] += lacking
    options["sample_hz"] = 0


def _hard_limit(options: Options) -> int:
    """A flight recorder keeps less, rather than stop."""
    return 0 if options["flight"] else options["max_size"]


def _begin(options: Options) -> tuple[Channel, Options, TraceWriter, Recording]:
    check_rights(options)
    channel = arena.create(options["buffer_size"])
    try:
        writer, options["output"] = create_trace(
            options["output"],
            _hard_limit(options),
            force=options["force"],
            numbered=options["numbered"],
        )
    except TickscopeError:
        os.unlink(channel.path)
        raise
    if not system.is_linux():
        _leave_out_linux_sources(options, writer)
    options["journal"] = arena.journal_path(channel.path)
    options["has_harmless_filter"] = "gil" not in options["disabled"] and is_harmless_filter()
    clock = options["clock"] or ("cycles" if kernel_trusts_cycle_counter() else "monotonic")
    channel["clock"], channel["wait_when_full"] = CLOCKS.index(clock), options["wait"]
    channel.write_options(options)
    recording = Recording(channel, options, writer)
    _describe_machine(writer, channel)
    writer.note("owner_pid", options["owner_pid"])
    channel["state"] = states.RECORDING
    return channel, options, writer, recording


def _take_over(arena_path: str, output: str) -> tuple[Channel, Options, TraceWriter, Recording]:
    try:
        channel = Channel(arena_path)
    except OSError:
        raise RecordingError("its shared memory is gone, so there is nothing to recover") from None
    if channel["magic"] != states.MAGIC or os.fstat(channel.descriptor).st_uid != os.geteuid():
        raise RecordingError("its shared memory belongs to another user or version")
    if not arena.lock(channel):
        raise RecordingError("its collector is still running")
    options, reader = channel.read_options(), TraceReader(output)
    notes = reader.notes()
    if notes.get("monotonic_origin_ns", channel["origin_ns"]) != channel["origin_ns"]:
        raise RecordingError("the trace was replaced by that of another recording")
    if reader.is_finished or reader.stop_reason:
        arena.remove(arena_path, options["journal"])
        channel["state"] = states.FINISHED
        raise RecordingError("the trace was already closed")
    if checkpoint := last_checkpoint(channel, options["journal"]):
        reader = checkpoint.cut_back(reader)
    writer = TraceWriter.resume(reader, max_bytes=_hard_limit(options))
    recording = Recording(channel, options, writer)
    recording.intake.continue_from(reader, checkpoint)
    writer.report("collector_died")
    return channel, options, writer, recording


def main() -> NoReturn:
    request = helpers.take_request()
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    # With many sites, full collections would stall the drain for long enough to lose events.
    gc.set_threshold(50_000, 50, 1000)
    try:
        channel, options, writer, recording = (
            _take_over(*request) if isinstance(request, tuple) else _begin(request)
        )
    except TickscopeError as error:
        helpers.refuse(error)

    # A service manager signals every process of a unit. The program's own end is what counts.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: recording.end_soon())
    writer.note("collector_pid", os.getpid())
    channel["collector_pid"] = os.getpid()
    with contextlib.suppress(StoppedError):  # the loop meets it again, and says so
        recording.intake.save()
    channel["heartbeat_ns"] = time.monotonic_ns()
    try:
        # A flight recorder's file is replaced, so it locks each one itself.
        with being_recorded("" if options["flight"] else options["output"]):
            helpers.reply(channel.path, options["output"])
            is_early = recording.run()
    except Exception as error:
        channel["state"] = states.STOPPED
        channel.write_notice(f"the collector failed, and the trace is cut short: {error!r}")
        is_early = True
    if is_early:
        recording.wait_for_owner()
    arena.remove(channel.path, options["journal"])
    channel["state"] = states.FINISHED
    os._exit(0)
