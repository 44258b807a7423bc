"""Lock events become holds, waits and deadlocks, and go to Tracy and back."""

import random
from collections import Counter

import numpy as np
import pytest
from builders import SITES, new_writer
from locking import picked
from support import Recorded
from tracy_rules import Checked

from tickscope.formats import opening
from tickscope.formats.contention import FIELDS, Contention, stored_events
from tickscope.formats.sink import Sink
from tickscope.formats.tracy_file import versions, writer
from tickscope.model import lock_events as lock
from tickscope.model.tables import Site, StackFrame, Track

SECOND = 10**9


class Story:
    """Locks with one initial share a site. Each track takes locks at the line of its number."""

    def __init__(self, path, tracks=8):
        self.path, self.sink = path, Sink(new_writer(path), SITES + 1)
        self.contention, self._events = Contention(self.sink.writer, self.sink.batch), []
        for track in range(1, tracks + 1):
            self.sink.writer.define("tracks", track, Track(1, f"T{track}", tid=track))
            self.sink.writer.define("stack_frames", track, StackFrame(0, "use", "a.py", track))

    def __call__(self, name, track, time_ns, event, flags=0):
        site_id = self.sink.site(Site("lock", name[0]))
        flags |= lock.CONTENDED * (event % lock.SHARED == lock.WAIT and not flags & lock.LAGS)
        lock_id = sum(name.encode())
        self._events.append((1, site_id, lock_id, track, time_ns, event, flags, track))

    def pair(self):
        events = np.array(self._events, np.int64).reshape(-1, len(FIELDS)).T.copy()
        self.sink.batch("lock_events", stored_events(events))
        self.contention.pair(events)
        self._events.clear()

    def deadlocks(self):
        rows = self.sink.writer.definitions.rows["problems"].values()
        return [row.detail.count("waits") for row in rows for _ in range(row.total)]

    def end(self, time_ns, is_killed=True):
        self.pair()
        self.contention.end_process(1, time_ns, is_killed=is_killed)
        self.sink.end_ns = time_ns
        self.sink.close()
        return Recorded(self.path)


@pytest.fixture
def story(tmp_path):
    return Story(tmp_path / "made.tick")


def simulate(story, generator, steps):
    """Tracks use two locks at random. Returns the true holds and waits, and the time."""
    held, waiting, holds, waits, now = {"a": {}, "aa": {}}, {}, [], [], 0
    for _ in range(steps):
        now += generator.randrange(1, 1000)
        track = generator.randrange(1, 9)
        name, shift = generator.choice(list(held)), generator.choice((0, 0, lock.SHARED))
        name, shift, since = waiting.get(track, (name, shift, None))
        holders = held[name]
        is_free = all(shift and other for other, _ in holders.values())
        if track in holders:
            shift, start = holders.pop(track)
            story(name, track, now, lock.RELEASE + shift)
            holds.append((name, f"T{track}", start, now - start, bool(shift)))
        elif since is None and not is_free:
            story(name, track, now, lock.WAIT + shift)
            waiting[track] = (name, shift, now)
        elif is_free or generator.random() < 0.1:
            story(name, track, now, lock.OBTAIN + shift if is_free else lock.GIVE_UP)
            if is_free:
                holders[track] = (shift, now)
            if waiting.pop(track, None):
                waits.append((name, f"T{track}", since, now - since, bool(shift)))
        if generator.random() < 0.02:
            story.pair()
    for name, holders in held.items():
        holds += [(name, f"T{key}", at, now - at, bool(way)) for key, (way, at) in holders.items()]
    return holds, waits, now


@pytest.mark.parametrize("seed", range(6))
def test_each_wait_names_the_track_that_held_the_lock_longest_during_it(story, seed):
    holds, waits, now = simulate(story, random.Random(seed), 1500)
    run = story.end(now)
    found = picked(run.rows("holds"), "track start_ns dur_ns shared")
    assert sorted(found) == sorted(hold[1:] for hold in holds)
    rows = [row for row in run.rows("waits") if not row["open"]]
    assert picked(rows, "track start_ns dur_ns") == [wait[1:4] for wait in waits] != []
    for row, (name, _, since, dur_ns, is_reader) in zip(rows, waits, strict=True):
        totals, longest = Counter(), {}
        for hold_name, holder, start, length, is_shared in holds:
            overlap = min(start + length, since + dur_ns) - max(start, since)
            if hold_name == name and overlap > 0 and not (is_shared and is_reader):
                totals[holder] += overlap
                longest[holder, start] = overlap
        assert totals[row["holder"]] == max(totals.values())
        own = [overlap for (holder, _), overlap in longest.items() if holder == row["holder"]]
        assert longest[row["holder"], row["held_ns"]] == max(own)
        assert f"T{row['holder_line']}" == row["holder"]

    output = story.path.with_suffix(".tracy")
    with opening.explore(str(story.path)) as trace:
        assert not writer.write(trace, str(output), version=versions.WRITTEN["0.11"])
    Checked(output)
    back = Recorded(output)
    # Tracy cannot give up, so there the holds are cut where a waiter did.
    totals = Counter()
    for recorded, sign in ((run, 1), (back, -1)):
        for track, dur_ns in picked(recorded.rows("holds"), "track dur_ns"):
            totals[track] += sign * dur_ns
    assert not any(totals.values())
    assert {wait[1:4] for wait in waits} <= set(picked(back.rows("waits"), "track start_ns dur_ns"))
    first = min(back.rows("holds"), key=lambda row: row["start_ns"])
    assert (first["file"], f"T{first['line']}") == ("a.py", first["track"])


def test_a_very_long_queue_still_blames_the_slow_holder(tmp_path):
    story = Story(tmp_path / "made.tick", 5000)
    story("a", 1, 0, lock.OBTAIN)
    for track in range(2, 5001):
        story("a", track, 1, lock.WAIT)
    now = 2
    for track in range(2, 5001):
        story("a", track - 1, now, lock.RELEASE)
        story("a", track, now, lock.OBTAIN)
        now += 1000 if track == 10 else 5 + track % 7
    holders = story.end(now).trace.table("waits")["holder"]
    assert set(holders[9:]) == {"T10"}


def test_a_release_that_tracy_stamps_late_ends_the_right_hold(story):
    steps = [(1, 1, lock.OBTAIN), (1, 2, lock.WAIT), (1, 2, lock.OBTAIN), (1, 3, lock.RELEASE)]
    steps += [(2, 5, lock.WAIT), (2, 10, lock.OBTAIN), (2, 11, lock.RELEASE), (2, 30, lock.RELEASE)]
    for step in steps:
        story("a", *step, lock.LAGS)
    run = story.end(40)
    assert picked(run.rows("holds"), "track dur_ns open") == [("T1", 9, False), ("T2", 20, False)]
    assert picked(run.rows("waits"), "track holder dur_ns") == [("T2", "T1", 5)]


def test_a_wait_that_met_no_hold_names_the_nearest_or_nobody(story):
    story("a", 1, 1, lock.WAIT)  # it was taken before the recording
    story("a", 1, 2, lock.OBTAIN_SHARED)
    story("a", 2, 3, lock.WAIT)
    story("a", 3, 4, lock.WAIT_SHARED)
    story("a", 2, 5, lock.GIVE_UP)
    for track, event in [
        (3, lock.OBTAIN_SHARED),
        (1, lock.RELEASE_SHARED),
        (3, lock.RELEASE_SHARED),
    ]:
        story("a", track, 6, event)
    story("a", 4, 7, lock.WAIT)
    story("a", 4, 8, lock.OBTAIN)
    waits = picked(story.end(9).rows("waits"), "track holder")
    assert waits == [("T1", None), ("T2", "T1"), ("T3", "T1"), ("T4", "T3")]


def ring(story, names, first_track, flags=0):
    for track, name in enumerate(names, first_track):
        story(name, track, 1, lock.OBTAIN, flags & lock.SCOPED)
    for track, name in enumerate([*names[1:], names[0]], first_track):
        story(name, track, 2, lock.WAIT, flags)
    story.pair()


def test_only_cycles_that_cannot_end_are_deadlocks(story):
    ring(story, "abc", 2)
    story("a", 1, 3, lock.WAIT)  # it suffers from the cycle, and is no part of it
    ring(story, "de", 5, lock.TIMED)
    ring(story, "f", 7, lock.SUSPENDS)  # tasks on a thread's track
    ring(story, "g", 8)  # perhaps a signal
    story.contention.deadlocks.look(SECOND // 2)
    assert story.deadlocks() == []
    story.contention.deadlocks.look(2 * SECOND)
    assert story.deadlocks() == [3, 2]
    story("e", 5, 3 * SECOND, lock.GIVE_UP)
    story.pair()
    story.contention.deadlocks.look(4 * SECOND)
    assert story.deadlocks() == [3]
    assert story.end(5 * SECOND).problems == {"deadlock": 2}
    assert story.deadlocks() == [3, 1]


def test_a_cycle_of_with_blocks_stays_reported_when_something_else_breaks_it(story):
    ring(story, "ab", 1, lock.SCOPED)
    ring(story, "cde", 3)
    story.contention.deadlocks.look(2 * SECOND)
    story.contention.deadlocks.look(3 * SECOND)
    assert story.deadlocks() == [2, 3]
    for name in "ac":
        story(name, 8, 4 * SECOND, lock.RELEASE)
    story.end(5 * SECOND)
    assert story.deadlocks() == [2]


def test_a_reader_behind_a_waiting_writer_can_be_part_of_a_deadlock(story):
    story("a", 1, 1, lock.OBTAIN_SHARED)
    story("b", 2, 1, lock.OBTAIN)
    story("a", 3, 2, lock.WAIT)
    story("a", 2, 3, lock.WAIT_SHARED)
    story("b", 1, 4, lock.WAIT)
    ring(story, "c", 4)
    story.end(5, is_killed=False)
    assert story.deadlocks() == [2]
