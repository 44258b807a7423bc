"""The conversion from ticks, against a simulated counter, and the warning about slow clocks."""

import random

import pytest

import tickscope as ts
from tickscope.collector import main, timebase
from tickscope.model.channel import CLOCKS
from tickscope.model.system import machine as system_machine
from tickscope.store.writer import TraceWriter


class Machine:
    """Stands in for the drain: a counter whose rate the test controls, read with some jitter."""

    def __init__(self):
        self.ticks, self.ns, self.knot = 10**15, 10**12, None
        self._jitter = random.Random(0)

    def run(self, ns, gigahertz):
        self.ticks += round(ns * gigahertz)
        self.ns += ns

    def read_clocks(self):
        return self.ticks + self._jitter.randrange(-50, 50), self.ns

    def add_knot(self, *knot):
        self.knot = knot

    def now_ns(self):
        ticks, ns, scale = self.knot
        return ns + ((self.ticks - ticks) * scale >> 32)


@pytest.fixture
def machine(monkeypatch):
    machine = Machine()
    monkeypatch.setattr(
        timebase.time, "sleep", lambda seconds: machine.run(int(seconds * 1e9), 2.6)
    )
    machine.timebase = timebase.Timebase(machine, {"clock": CLOCKS.index("cycles"), "origin_ns": 0})
    return machine


def test_it_follows_a_drifting_counter_without_jumping(machine):
    for step in range(60_000):  # ten minutes, in which the rate moves by 100 ppm
        machine.run(10_000_000, 2.6 * (1 + step / 60_000 * 1e-4))
        before = machine.now_ns()
        machine.timebase.adjust(before)
        assert abs(machine.now_ns() - before) <= 1
        assert abs(machine.now_ns() - (machine.ns - 10**12)) < 1000


@pytest.mark.parametrize("ticks_asleep", [10**13, -(10**15)], ids=["runs on", "restarts"])
def test_it_keeps_its_rate_after_the_machine_sleeps(machine, ticks_asleep):
    for step in range(1000):
        machine.ticks += ticks_asleep if step == 500 else 0
        machine.run(10_000_000, 2.6)
        machine.timebase.adjust(machine.now_ns())
        if step == 499:
            before_sleep = machine.now_ns()
    start = machine.now_ns()
    machine.run(10**9, 2.6)
    assert start > before_sleep
    assert machine.now_ns() - start == pytest.approx(10**9, rel=1e-5)


@pytest.mark.parametrize("source", [b"tsc\n", b"kvm-clock\n", b"hpet\n", b""])
def test_the_cycle_counter_is_used_only_where_the_kernel_uses_it(monkeypatch, source):
    monkeypatch.setattr(system_machine, "read_kernel_file", lambda path: source)
    monkeypatch.setattr(system_machine, "architecture", lambda: "x86_64")
    assert system_machine.kernel_trusts_cycle_counter() == (source == b"tsc\n")


def test_a_slow_clock_is_stored_and_named(tmp_path, monkeypatch):
    class Header(dict):
        path = "arena"

    monkeypatch.setattr(timebase, "read_cost_ns", lambda: 1400.0)
    writer = TraceWriter.create(str(tmp_path / "slow.tick"))
    main._describe_machine(writer, Header(clock=CLOCKS.index("monotonic"), origin_ns=1))
    writer.close(0)
    info = ts.open(tmp_path / "slow.tick").info()
    assert (info["system_clock_cost_ns"], info["problems"][0]["kind"]) == (1400, "slow_clock")
