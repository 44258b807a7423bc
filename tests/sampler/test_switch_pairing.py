"""The kernel's records, made up, against the stretches that they stand for."""

import mmap
import random
import struct

import pytest

from tickscope.model.thread_states import BLOCKED, PREEMPTED, READY, RUNNING
from tickscope.sampler import _switches
from tickscope.sampler.switch_events import Taken

PID, PAGE, WAKEE_OFFSET, HEAD, TAIL = 40, 4096, 24, 1024, 1032
OUT, WAS_PREEMPTED = 1 << 13, 1 << 14
ENDINGS = {0: "cut", 103: "preempted", 104: "blocked", 108: "exited"}
MS = 1_000_000


class Kernel:
    """Writes as perf_event_open(2) describes, and like the kernel drops what has no room."""

    def __init__(self, cpus, size=4096, machine_ns=0):
        self.size, self.rings = size, [mmap.mmap(-1, PAGE + size) for _ in range(cpus)]
        rings = tuple((cpu, ring, PAGE) for cpu, ring in enumerate(self.rings))
        self.pairer, self.rows = _switches.Pairer(rings, WAKEE_OFFSET, machine_ns), []

    def write(self, cpu, kind, flags, body):
        ring, record = self.rings[cpu], struct.pack("IHH", kind, flags, 8 + len(body)) + body
        head, tail = struct.unpack_from("QQ", ring, HEAD)
        if head - tail + len(record) <= self.size:
            for place, byte in enumerate(record, head):
                ring[PAGE + place % self.size] = byte
            struct.pack_into("Q", ring, HEAD, head + len(record))

    def switch(self, cpu, tid, time, flags=0):
        self.write(cpu, 14, flags, struct.pack("iiq", PID, tid, time))

    def life(self, kind, cpu, tid, by, time):
        writer = by if kind == 7 else tid
        self.write(
            cpu, kind, 0, struct.pack("iiiiqiiq", PID, PID, tid, by, time, PID, writer, time)
        )

    def waking(self, cpu, tid, by, time, *, in_interrupt=False):
        fields = struct.pack("HBB20xi8x", 1, 8 * in_interrupt, 0, tid)
        self.write(cpu, 9, 0, struct.pack("iiqI", PID, by, time, len(fields)) + fields)

    def take(self, until, longest=0):
        self.pairer.read(until, until)
        taken = Taken.of(self.pairer, longest, longest)
        tids = [thread & 0xFFFFFFFF for thread in taken.threads]
        for thread, *rest in zip(*(each.tolist() for each in taken.absences.values()), strict=True):
            self.rows.append((tids[thread], *rest))
        for row in zip(*(each.tolist() for each in taken.slices.values()), strict=True):
            thread, start, end, cpu, ending, *arrival, waker = row
            facts = (cpu, ENDINGS[ending], *arrival, tids[waker])
            self.rows.append((tids[thread], start, end, RUNNING, *facts))
        return taken

    def stretches(self):
        """With the pieces of each joined."""
        joined = []
        for row in sorted(self.rows):
            last = joined[-1] if joined else (None,) * 4
            if (last[0], last[2], last[3]) == (row[0], row[1], row[3]):
                joined[-1] = (*last[:2], row[2], *last[3:5], *row[5:6], *last[6:])
            else:
                joined.append(row)
        return joined


@pytest.mark.parametrize("seed", range(8))
def test_a_random_schedule_comes_back_exactly(seed):
    chance, kernel, truth, now = random.Random(seed), Kernel(3), [], MS
    running, states, cpus, wakers = {}, {}, {}, {}

    def become(tid, state, ending="cut", facts=()):
        if tid in states:
            before, since, more = states.pop(tid)
            truth.append((tid, since, now, before, *more[:1], *[ending][: len(more)], *more[1:]))
        if state:
            states[tid] = (state, now, facts)

    def some(*wanted):
        return chance.choice([tid for tid in states if states[tid][0] in wanted] or [None])

    for tid in range(100, 1100):
        now += chance.randrange(60_000, 90_000)
        cpu, action = chance.randrange(3), chance.random()
        if cpu not in running and (chosen := some(READY, PREEMPTED)):
            state, since, _ = states[chosen]
            moved = cpus[chosen] + 1 if cpus.get(chosen, cpu) != cpu else 0
            woken = wakers[chosen] if state == READY else (0, 0)
            become(chosen, RUNNING, facts=(cpu, (now - since) * (state == READY), moved, *woken))
            running[cpu], cpus[chosen] = chosen, cpu
            kernel.switch(cpu, chosen, now)
        elif action < 0.35 and (chosen := some(BLOCKED)):
            by = running.get(cpu, 0) if action < 0.25 else 0
            kernel.waking(cpu, chosen, running.get(cpu, 0), now, in_interrupt=not by)
            become(chosen, READY)
            wakers[chosen] = (1, by) if by else (2, 0)
        elif len(states) < 6:
            kernel.life(7, cpu, tid, by := running.get(cpu, 99), now)
            become(tid, READY)
            wakers[tid] = (1, by)
        elif cpu in running and action > 0.96:
            kernel.life(4, cpu, running[cpu], 99, now)
            become(running.pop(cpu), None, "exited")
        elif cpu in running:
            kernel.switch(cpu, running[cpu], now, OUT | WAS_PREEMPTED * (action > 0.7))
            ending = (PREEMPTED, "preempted") if action > 0.7 else (BLOCKED, "blocked")
            become(running.pop(cpu), *ending)
        if tid % 20 == 0:
            assert kernel.take(now - 100_000, longest=MS).lost == 0
    now += MS
    for tid in list(states):
        become(tid, None)
    kernel.take(now)
    assert len(truth) > 500
    assert kernel.stretches() == sorted(truth)


def test_a_full_ring_leaves_a_gap_and_no_false_state():
    kernel = Kernel(2)
    kernel.switch(1, 2, MS)
    for time in range(MS, 401 * MS, 2 * MS):
        kernel.switch(0, 1, time)
        kernel.switch(0, 1, time + MS, OUT)
    assert kernel.take(500 * MS).lost
    kernel.write(0, 2, 0, struct.pack("QQiiq", 1, 230, PID, 1, 600 * MS))
    kernel.switch(0, 1, 600 * MS)
    assert kernel.take(601 * MS).lost == 230
    *before, after, other = [row[:4] for row in kernel.stretches()]
    assert len(before) == 169
    assert {end - start for _, start, end, _ in before} == {MS}
    assert (after, other) == ((1, 600 * MS, 601 * MS, RUNNING), (2, MS, 601 * MS, RUNNING))


def test_without_wake_ups_a_thread_is_blocked_until_it_runs():
    kernel = Kernel(1)
    kernel.pairer.assume(PID, 1, MS, BLOCKED, 0)
    for _ in range(2):  # a thread can have an inherited event, and one of its own
        kernel.switch(0, 1, 5 * MS)
    for _ in range(2):
        kernel.switch(0, 1, 6 * MS, OUT | WAS_PREEMPTED)
    kernel.take(9 * MS)
    assert kernel.stretches() == [
        (1, MS, 5 * MS, BLOCKED),
        (1, 5 * MS, 6 * MS, RUNNING, 0, "preempted", 0, 0, 0, 0),
        (1, 6 * MS, 9 * MS, PREEMPTED),
    ]


def test_a_wake_up_can_overtake_the_switch_that_it_undoes():
    kernel = Kernel(2)
    kernel.switch(0, 1, MS)
    kernel.waking(1, 1, 2, 2 * MS - 500)
    kernel.switch(0, 1, 2 * MS, OUT)
    kernel.switch(0, 1, 2 * MS + 900)
    kernel.take(3 * MS)
    assert kernel.stretches()[1:] == [
        (1, 2 * MS, 2 * MS + 900, READY),
        (1, 2 * MS + 900, 3 * MS, RUNNING, 0, "cut", 900, 0, 1, 2),
    ]
