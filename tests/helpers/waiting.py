"""Made-up traces of waits and holds, whose times are exact."""

import numpy as np
from builders import new_writer

from tickscope.formats.sink import Sink
from tickscope.model.tables import STORED, Process, Site, StackFrame, Track
from tickscope.model.thread_states import BLOCKED, PREEMPTED
from tickscope.store import zone_layout

MS = 1_000_000
HOSTILE = "<img src=x onerror=alert(1)>\x1b[2J"
GIL, DATABASE, CACHE, ODD = 20, 21, 22, 23  # sites
LOCK_NAMES = {GIL: "GIL", DATABASE: "database", CACHE: "cache", ODD: HOSTILE}
MAIN, COMMIT, ACQUIRE, QUERY, CRUNCH = 1, 2, 3, 4, 5  # stacks
FIBERS, ELSEWHERE = (5, 6), 7  # tracks, after four threads


def write_waits(path, tables, zones=(), batch=7, **limits):
    """`tables` has rows as dictionaries, and `zones` has a time, a zone, a track and a code each."""
    writer = new_writer(path, **limits)
    writer.define("processes", 2, Process(pid=78, name="other"))
    writer.define("tracks", ELSEWHERE, Track(2, "track 7"))
    for track_id in FIBERS:
        writer.define("tracks", track_id, Track(1, f"track {track_id}", "fiber"))
    for site_id, name in LOCK_NAMES.items():
        site = Site("gil", name) if site_id == GIL else Site("lock", name, None, "app.py", site_id)
        writer.define("sites", site_id, site)
    frames = [
        (0, "main", "app.py", 1),
        (MAIN, "commit", "app.py", 11),
        (COMMIT, "acquire", "/usr/lib/python3.11/threading.py", 300),
        (MAIN, "query", "app.py", 15),
        (MAIN, "crunch", "app.py", 6),
    ]
    for stack_id, frame in enumerate(frames, 1):
        writer.define("stack_frames", stack_id, StackFrame(*frame))
    sink, end_ns = Sink(writer), 0
    for table, rows in tables.items():
        for count, row in enumerate(sorted(rows, key=end_of), 1):
            sink.row(table, *(row.get(name, 0) for name in STORED[table].columns.split()))
            end_ns = max(end_ns, end_of(row))
            if count % batch == 0:
                sink.hand_over()
                writer.flush()
    for start in range(0, len(zones), batch):
        writer.add_zone_events(np.array(zones[start : start + batch], zone_layout.EVENT))
        writer.flush()
    sink.end_ns = max([end_ns, *(event[0] for event in zones)])
    sink.close()
    return path


def end_of(row):
    return row["start_ns"] + row["dur_ns"] if "dur_ns" in row else row["time_ns"] + row["weight_ns"]


def stretch(track_id, start, end, unit=MS, **more):
    return {"track_id": track_id, "start_ns": start * unit, "dur_ns": (end - start) * unit, **more}


def wait(site_id, track_id, start, end, holder_id, holder_stack_id=0, **more):
    more = {"held_ns": start * MS, "stack_id": QUERY, **more}
    holder = {"holder_id": holder_id, "holder_stack_id": holder_stack_id}
    return stretch(track_id, start, end, site_id=site_id, **holder, **more)


def write_chain(path):
    """Track 1 waits for the database, whose holder waits for the GIL, which track 3 has."""
    begin, end = zone_layout.BEGIN, zone_layout.END
    zones = [(5, 2, begin + 2), (10, 1, begin + 1), (12, 2, begin + 3), (58, 2, end)]
    zones += [(62, 2, end), (90, 1, end)]
    tables = {
        "holds": [
            stretch(2, 8, 60, site_id=DATABASE),
            stretch(1, 60, 70, site_id=DATABASE),
            stretch(3, 90, 100, site_id=ODD),
        ],
        "waits": [
            wait(DATABASE, 1, 20, 60, 2, ACQUIRE),
            wait(GIL, 2, 30, 50, 3, CRUNCH, stack_id=COMMIT),
            wait(GIL, 1, 72, 77, 3, CRUNCH),
            wait(ODD, 4, 98, 100, 3, open=1),
        ],
        "cpu_slices": [
            *(stretch(1, 10, 20), stretch(1, 60, 72), stretch(1, 80, 84)),
            *(stretch(2, 5, 30), stretch(3, 0, 100, cpu=1)),
        ],
        "off_cpu": [
            stretch(1, 20, 60, state=BLOCKED),
            stretch(1, 72, 77, state=BLOCKED),
            stretch(1, 77, 80, state=PREEMPTED),
            stretch(1, 84, 90, state=BLOCKED),
            stretch(2, 30, 62, state=BLOCKED),
        ],
    }
    return write_waits(path, tables, [(ms * MS, 0, track, code) for ms, track, code in zones])
