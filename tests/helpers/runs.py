"""Made-up traces of runs and of ranks, with exact times."""

import random

import numpy as np

from tickscope.formats.sink import Sink
from tickscope.model.tables import Process, Site, StackFrame, Track
from tickscope.store import zone_layout
from tickscope.store.sources import Source
from tickscope.store.writer import TraceWriter

MS = 1_000_000
NOON = 1_700_000_000 * 10**9


def write_run(
    path,
    frames,
    *,
    file="/src/game.py",
    line=1,
    notes=(),
    source=None,
    sampled=False,
    flow_ends=(),
    hangs_in=None,
):
    """A frame is a list of zones' names and lengths. None is a pause, and names with `/` nest.

    With `sampled`, the same are functions instead, and are seen once a millisecond.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = TraceWriter.create(str(path))
    sink, events, stacks, now = Sink(writer), [], {}, 0
    writer.define("processes", 1, Process(pid=7, name="made up"))
    writer.define("tracks", 1, Track(1, "main", tid=7))
    for key, value in dict(notes).items():
        writer.note(key, value)
    if source is not None:
        writer.add_source(Source(file, source))

    def move(stack, wanted):
        while stack != wanted[: len(stack)] or (stack and stack == wanted):
            events.append((now, 0, 1, zone_layout.END))
            stack.pop()
        for name in wanted[len(stack) :]:
            site_id = sink.site(Site("zone", name, "loop", file, line))
            events.append((now, 0, 1, zone_layout.BEGIN + site_id))
            stack.append(name)

    for index, frame in enumerate(frames):
        began, stack = now, []
        for name, length in frame:
            if not sampled:
                move(stack, name.split("/") if name else [])
            elif name:
                number = stacks.setdefault(name, len(stacks) + 1)
                writer.define("stack_frames", number, StackFrame(0, name, file, line))
                for time_ns in range(-(-now // MS) * MS, now + int(length), MS):
                    sink.row("samples", 1, time_ns, MS, 0, number)
            now += int(length)
        move(stack, [])
        if not sampled:
            sink.row("frames", sink.site(Site("frame", "main")), 1, index, began, now - began, 0, 1)
    if hangs_in:
        move([], [hangs_in])
    for time_ns, key, role in flow_ends:
        sink.row("flow_ends", 0 if role else sink.site(Site("flow", "call")), 1, time_ns, key, role)
    sink.zone_events(np.array(events, zone_layout.EVENT))
    sink.end_ns = now
    sink.close()
    return path


def write_runs(folder, stages, seed, *, runs=5, frames=40, machine=1.0, noise=0.01, **keywords):
    """Each run is up to `machine` times as slow throughout. Stages named `sleep` do not mind."""
    generator = random.Random(seed)
    for run in range(runs):
        pace = generator.uniform(1, machine)
        own = [
            (name, ns * generator.gauss(1, noise) * (1 if name == "sleep" else pace))
            for name, ns in stages
        ]
        made = [[(name, ns * generator.uniform(1, 1.1)) for name, ns in own] for _ in range(frames)]
        write_run(folder / f"{run}.tick", made, **keywords)
    return folder


def write_ranks(
    folder, count, extra, *, wait="all_reduce", rounds=30, seed=1, wrong_clocks=False, jitter=0.2
):
    """Ranks that meet after each step. `extra(rank, step)` is added to their loading.

    Returns when each truly began.
    """
    generator = random.Random(seed)
    starts = [generator.randrange(5 * MS) for _ in range(count)]
    times, frames = starts[:], [[] for _ in range(count)]
    for step in range(rounds):
        work = [
            [
                ("step/load", 2 * MS + extra(rank, step)),
                ("step/compute", int(8 * MS * generator.uniform(1, 1 + jitter))),
            ]
            for rank in range(count)
        ]
        came = [time + sum(ns for _, ns in own) for time, own in zip(times, work, strict=True)]
        for rank in range(count):
            times[rank] = max(came) + generator.randrange(20_000, 40_000)
            frames[rank].append([*work[rank], (wait, times[rank] - came[rank])])
    for rank in range(count):
        wrong = generator.randrange(-(10**12), 10**12) * wrong_clocks
        notes = {"host": f"node{rank}", "unix_origin_ns": NOON + starts[rank] + wrong}
        write_run(folder / f"rank{rank}.tick", frames[rank], notes=notes)
    return starts
