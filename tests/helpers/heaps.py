"""Traces of allocations, with their true rows."""

import random

import numpy as np
from builders import new_writer

from tickscope.model.tables import Process, Site, StackFrame, Track

MS = 1_000_000
POOLS = {101: "python", 102: "numpy"}
PROCESS_OF = {1: 1, 2: 1, 3: 1, 9: 2}
HOSTILE = "<b>\x1b[31m=leak</b>"
FRAMES = {
    1: StackFrame(0, "main", "/app/app.py", 30),
    2: StackFrame(1, "remember", "/app/app.py", 12),
    3: StackFrame(1, "churn", "/app/app.py", 20),
    4: StackFrame(3, "ones", "/env/site-packages/numpy/numeric.py", 200),
    5: StackFrame(0, "main", "/app/app.py", 31),
    6: StackFrame(5, "remember", "/app/app.py", 12),
    7: StackFrame(5, HOSTILE, "/app/app.py", 5),
}
_MADE = (
    "allocation_id",
    "site_id",
    "track_id",
    "address",
    "size",
    "alloc_ns",
    "stack_id",
    "weight",
)


def allocation(site_id, address, size, alloc_ns, free_ns, stack_id, track_id=1, weight=0):
    return locals() | {"bytes": weight or size, "pool": PROCESS_OF[track_id] << 32 | site_id}


def random_allocations(seed, count, *, is_sampled=False):
    generator, rows, now, address = random.Random(seed), [], 0, 2**40
    for _ in range(count):
        now += generator.choice((0, 1, 50, 3000))
        life = generator.choice((None, 0, 1, 40, 5000, 100_000))
        size = generator.choice((0, 1, 24, 100, 4096, 70_000))
        rows.append(
            allocation(
                generator.choice(list(POOLS)),
                address,
                size,
                now,
                None if life is None else now + generator.randint(0, life),
                generator.randrange(len(FRAMES) + 1),
                generator.choice(list(PROCESS_OF)),
                size * generator.choice((0, 1, 5)) * is_sampled,
            )
        )
        address += size + generator.choice((1, 8, 8, 2**16, 2**30 * (generator.random() < 0.05)))
    return rows


def heap_writer(path):
    writer = new_writer(path)
    writer.define("processes", 2, Process(pid=78, name="child"))
    writer.define("tracks", 9, Track(2, "other"))
    for site_id, name in POOLS.items():
        writer.define("sites", site_id, Site("pool", name))
    for stack_id, frame in FRAMES.items():
        writer.define("stack_frames", stack_id, frame)
    return writer


def chunks_of(rows, size, order="time"):
    """As a recording saves them, by `time`; as a Tracy file has them, by `pool`; or `shuffled`."""
    for number, row in enumerate(sorted(rows, key=lambda row: order == "pool" and row["pool"])):
        row["allocation_id"] = number
    made = sorted(rows, key=lambda row: row["allocation_id"])
    freed = [row for row in made if row["free_ns"] is not None]
    if order != "pool":
        freed.sort(key=lambda row: row["free_ns"])
    chunks = []
    for start in range(0, len(made), size):
        some = made[start : start + size]
        columns = {name: np.array([row[name] for row in some]) for name in _MADE}
        chunks.append((some[0]["alloc_ns"], "allocations", columns))
    for start in range(0, len(freed), size):
        some = freed[start : start + size]
        columns = {name: np.array([row[name] for row in some]) for name in (_MADE[0], "free_ns")}
        columns |= {"track_id": np.full(len(some), 2), "stack_id": np.full(len(some), 5)}
        chunks.append((some[0]["free_ns"], "frees", columns))
    if order == "time":
        chunks.sort(key=lambda chunk: chunk[0])
    elif order == "shuffled":
        random.Random(len(rows)).shuffle(chunks)
    return [chunk[1:] for chunk in chunks]


def save(writer, chunks):
    for table, columns in chunks:
        writer.add_rows(table, columns)
        writer.flush()


def write_heap(path, rows, size=40, order="time"):
    writer = heap_writer(path)
    save(writer, chunks_of(rows, size, order))
    writer.close(max(row["free_ns"] or row["alloc_ns"] for row in rows) + 1)
    return path


def leaky():
    """`remember` leaks 1 kB each millisecond by two stacks, and at 50 ms `ones` holds 8 MB for 3 ns."""
    rows = []
    for step in range(1, 101):
        now = step * MS
        rows.append(
            allocation(101, 0x10000 + 1024 * step, 1000, now, None, 6 if step % 4 == 0 else 2)
        )
        rows.append(allocation(101, 0x900000, 5000, now + 10, now + MS // 2, 3))
        if step == 50:
            rows.append(allocation(102, 0x7F0000000000, 8_000_000, now + 20, now + 23, 4))
    return [*rows, allocation(101, 0x800000, 7, 101 * MS, None, 7)]
