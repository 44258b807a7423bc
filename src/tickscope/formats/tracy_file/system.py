"""Call stacks, the scheduler, symbols and source files."""

from array import array
from itertools import islice

import numpy as np

from tickscope.formats.fibers import Fibers
from tickscope.formats.off_cpu import ThreadSlices
from tickscope.formats.spill import Spill
from tickscope.formats.stacks import DEEPEST, FIRST_STACK_ID, Stacks
from tickscope.formats.tracy_file import versions
from tickscope.formats.tracy_file.context import Context
from tickscope.formats.tracy_file.names import PROCESS_ID
from tickscope.formats.tracy_file.payload import layout
from tickscope.formats.tracy_terms import FIBER_REASON
from tickscope.model.tables import HARDWARE_EVENTS, StackFrame, Track
from tickscope.store.columns import Array
from tickscope.store.sources import Source

SWITCH = "wake:i8 start:i8 end:i8 cpu:u1 reason:i1 state:i1 host:u8"
_UNTIMED = "untimed_samples"  # some kernels stamp every switch with zero, long before the trace
_OCCUPANCY, _TIME = layout("start:i8 end:i8 thread:u2"), layout("time:i8")
CPUS = 256
SERIAL_FRAME = 1 << 62  # marks the id of a frame that has no address


def _index(field: bytes) -> int:
    return int.from_bytes(field, "little")


def _signed(address: int) -> int:
    return address - (address >> 63 << 64)


def _address_of(frame_id: int) -> int:
    """Its top two bits are kept for flags, and are restored from the two below."""
    return _signed(frame_id & (2**62 - 1) | (frame_id >> 60 & 3) << 62)


def read_stacks(context: Context) -> None:
    payload, names, writer = context.payload, context.names, context.sink.writer
    spill, ends = Spill(), array("q", [0])
    for _ in payload.each():
        spill.write(payload.take(8 * payload.number("H")))
        ends.append(spill.size // 8)
    resolved: dict[int, list[StackFrame]] = {}
    for _ in payload.each():
        frame_id, count, image = payload.fields("QB3s")
        resolved[frame_id] = [
            StackFrame(
                0,
                names.indexed(_index(function)) or "???",
                names.indexed(_index(file)),
                line or None,
                names.indexed(_index(image)),
                None if frame_id & SERIAL_FRAME else _address_of(frame_id),
            )
            for function, file, line, _ in (payload.fields("3s3sIQ") for _ in range(count))
        ]

    stacks = Stacks(writer)
    frame_ids = spill.mapped(np.uint64)
    for number in range(1, len(ends)):
        frames = (
            frame
            for frame_id in frame_ids[ends[number - 1] : ends[number]].tolist()
            for frame in resolved.get(frame_id)
            or [StackFrame(0, f"{_address_of(frame_id) % 2**64:#x}", address=_address_of(frame_id))]
        )
        stacks.define(FIRST_STACK_ID + number, list(islice(frames, DEEPEST + 1)))


def _with_fiber_starts(switches: Array) -> Array:
    """A fiber runs as soon as it is woken. Tracy 0.12 sets only that time."""
    is_fiber = switches["reason"] == FIBER_REASON
    switches["start"][is_fiber] = switches["wake"][is_fiber]
    return switches


def read_scheduler(context: Context) -> None:
    """The program's threads have slices of their own. Each CPU's list adds those of the others."""
    payload, names, sink = context.payload, context.names, context.sink
    switch, with_slices = (
        layout(SWITCH + " wake_cpu:u1" * (context.version >= versions.WAKING_CPUS)),
        set(),
    )
    fibers = Fibers(sink)
    for _ in payload.each():
        with_slices.add(tid := payload.number())
        slices = None
        for batch in context.in_time(
            map(_with_fiber_starts, payload.timed(switch, "wake", "start", "end")),
            "start",
            _UNTIMED,
        ):
            is_fiber = batch["reason"] == FIBER_REASON
            turns, batch = batch[is_fiber], batch[~is_fiber]
            columns = turns["host"], turns["start"], context.lengths(turns["start"], turns["end"])
            for host, *times in zip(*(column.tolist() for column in columns), strict=True):
                fibers.add_turn(names.track(tid), names.track(host) if host else 0, *times)
            slices = slices or ThreadSlices(sink, names.track(tid))
            slices.add(batch, context.lengths(batch["start"], batch["end"]))
        if slices:
            slices.finish(sink.end_ns)
    fibers.finish()

    payload.number()  # their total
    others: dict[int, int] = {}
    for cpu in range(CPUS):
        for batch in context.in_time(payload.timed(_OCCUPANCY, "start", "end"), "start", _UNTIMED):
            places, members = np.unique(batch["thread"], return_inverse=True)
            tids = [
                names.external_tids[place] if place < len(names.external_tids) else 0
                for place in places.tolist()
            ]
            for tid in set(tids) - with_slices - others.keys() - {0}:
                others[tid] = (
                    names.track(tid)
                    if names.is_own(tid)
                    else names.other_track(Track(0, f"thread {tid}", "external"))
                )
            track_ids = np.array([others.get(tid, 0) for tid in tids])[members]
            starts, ends = batch["start"][track_ids > 0], batch["end"][track_ids > 0]
            sink.columns(
                "cpu_slices",
                cpu=cpu,
                track_id=track_ids[track_ids > 0],
                start_ns=starts,
                dur_ns=context.lengths(starts, ends),
            )
    pids = dict(payload.fields("QQ") for _ in payload.each())
    for tid, track_id in others.items():
        if not names.is_own(tid):
            sink.writer.define("tracks", track_id, names.external_track(tid, pids.get(tid, 0)))
    payload.pass_over(24)  # each thread's totals, which its slices give too


def read_symbols(context: Context) -> None:
    payload, names, sink = context.payload, context.names, context.sink
    payload.fields("QQ")  # counts
    for _ in payload.each():
        address, name, file, line, image, _, _, is_inline, size = payload.fields("Q3s3sI3s3sIB3s")
        texts = (names.indexed(_index(each)) or "" for each in (name, file, image))
        sink.row("symbols", PROCESS_ID, _signed(address), _index(size), line, is_inline, *texts)
    for _ in payload.each():
        address, length = payload.fields("QI")
        sink.row("machine_code", PROCESS_ID, _signed(address), payload.take(length))
    payload.pass_over(16)  # the symbol at each address, which their extents give too
    for _ in payload.each():
        address = _signed(payload.number())
        for event in range(len(HARDWARE_EVENTS)):
            for batch in context.in_time(payload.timed(_TIME, "time"), "time"):
                sink.columns(
                    "hardware_samples",
                    process_id=PROCESS_ID,
                    time_ns=batch["time"],
                    address=address,
                    event=event,
                )


def read_sources(context: Context) -> None:
    for _ in context.payload.each():
        context.sink.writer.add_source(Source(context.payload.text("I"), context.payload.text("I")))
