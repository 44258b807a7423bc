"""Random zone events with their true rows, worked out the slow and obvious way."""

import random

import numpy as np

from tickscope.model.tables import Process, Site, Track
from tickscope.store import zone_layout
from tickscope.store.writer import TraceWriter

SITES, TRACKS = 12, 4
CHECKED = (
    "zone_id",
    "parent_id",
    "name",
    "track",
    "depth",
    "start_ns",
    "dur_ns",
    "run_ns",
    "self_ns",
    "open",
)


def random_zones(seed, count, gaps=(0, 1, 100, 5000, 2**33), deepest=10**6):
    """Returns the events, and every zone's row once those left open are ended.

    A row's `slices` are the start, end, track and path of each stretch in which it ran.
    """
    generator = random.Random(seed)
    stacks = {track: [] for track in range(1, TRACKS + 1)}
    events, zones, suspended = [], [], []
    now, track = 0, 1

    def pop(stack):
        zone = stack.pop()
        path = tuple(each["name"] for each in (*stack, zone))
        zone["slices"].append((zone["slice"], now, zone["on"], path))
        length = now - zone.pop("slice")
        zone["run_ns"] += length
        zone["self_ns"] += length
        zone["dur_ns"] = now - zone["start_ns"]
        if stack:
            stack[-1]["self_ns"] -= length
        return zone

    for index in range(count):
        now += generator.choice(gaps) + generator.randrange(3)
        if generator.random() < 0.2:
            track = generator.randrange(1, TRACKS + 1)
        stack, choice = stacks[track], generator.random()
        if index == 0 or (choice < 0.45 and len(stack) < deepest) or not stack:
            site = generator.randrange(1, SITES + 1)
            parent = stack[-1] if stack else {"zone_id": None, "depth": -1}
            zone = {
                "zone_id": len(zones),
                "parent_id": parent["zone_id"],
                "depth": parent["depth"] + 1,
            }
            zone |= {"name": f"site {site}", "track": f"track {track}", "open": False}
            zone |= {"start_ns": now, "slice": now, "run_ns": 0, "self_ns": 0}
            zone |= {"on": track, "slices": []}
            zone["recursive"] = any(outer["name"] == zone["name"] for outer in stack)
            zones.append(zone)
            stack.append(zone)
            events.append((now, 0, track, zone_layout.BEGIN + site))
        elif 0.45 <= choice < 0.5:
            suspended.append(pop(stack))
            events.append((now, 0, track, zone_layout.SUSPEND))
        elif 0.5 <= choice < 0.56 and suspended:
            stack.append(suspended.pop(generator.randrange(len(suspended))))
            stack[-1].update(slice=now, on=track)
            events.append((now, stack[-1]["zone_id"], track, zone_layout.RESUME))
        else:
            pop(stack)
            events.append((now, 0, track, zone_layout.END))
    for stack in stacks.values():
        while stack:
            pop(stack)["open"] = True
    for zone in suspended:
        zone.update(open=True, dur_ns=now - zone["start_ns"])
    return np.array(events, zone_layout.EVENT), zones


def new_writer(path, **limits):
    path.unlink(missing_ok=True)
    writer = TraceWriter.create(str(path), **limits)
    writer.define("processes", 1, Process(pid=77, name="made up"))
    for track in range(1, TRACKS + 1):
        writer.define("tracks", track, Track(1, f"track {track}"))
    for site in range(1, SITES + 1):
        writer.define("sites", site, Site("zone", f"site {site}", "function", "file.py", site))
    return writer


def write_zones(path, events, batch=50, **limits):
    writer = new_writer(path, **limits)
    for start in range(0, len(events), batch):
        writer.add_zone_events(events[start : start + batch])
        writer.flush()
    writer.close(int(events["time_ns"].max()))


def checked(rows):
    return sorted(tuple(row[name] for name in CHECKED) for row in rows)


def finish(scan):
    """Takes a stepwise query to its end, a chunk at a time."""
    while scan.advance(0) < 1:
        pass
    return scan
