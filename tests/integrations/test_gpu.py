"""The core that all GPU back ends share, from the program to the reports and exports."""

import csv
import json
import os
import random
import signal

import pytest
from gpus import FRAMES, MS, PRETEND, named, near
from support import Workspace, holder_of, wait_until

import tickscope as ts
from tickscope.collector.events.gpu_clock import GpuClock
from tickscope.integrations import gpu
from tickscope.model.errors import OptionError


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    work = Workspace(tmp_path_factory.mktemp("gpu"))
    return work.run(FRAMES, "--disable=gc,imports", exact=True)


def test_zones_nest_and_get_their_times_frames_later(frames):
    flows = frames.rows("flows")
    assert len(frames.rows("gpu_zones")) == 30
    for index, (frame, light, flow) in enumerate(
        zip(named(frames, "frame"), named(frames, "light"), flows, strict=True)
    ):
        began = (10 + 20 * index) * MS
        cpu_side = [frame[key] for key in ("cpu_start_ns", "cpu_dur_ns", "submit_ns", "thread")]
        assert cpu_side == [began + MS // 2, MS, began + 2 * MS, "MainThread"]
        assert near(frame["start_ns"], began + 7 * MS)
        assert near(frame["dur_ns"], 10 * MS)
        assert near(light["delay_ns"], 9 * MS)
        assert (frame["depth"], light["depth"], light["context"]) == (0, 1, "<b>card")
        ends = [flow[key] for key in ("kind", "from_track", "from_ns", "to_track", "to_ns")]
        assert ends == ["gpu", "MainThread", frame["submit_ns"], "<b>card", frame["start_ns"]]


def test_a_clock_that_drifts_and_wraps_stays_with_the_cpu(work):
    recorded = work.run(
        PRETEND
        + """
for index in range(400):
    (run,), at = context.submit([gpu.Zone("job")]), _now[0]
    spend(100 * MS); calibrate()
    run.resolve(ticks(at + 30 * MS), ticks(at + 90 * MS))
    if index == 200: spend(60_000 * MS)  # it wraps several times unseen
""",
        exact=True,
    )
    jobs = named(recorded, "job")
    assert len(jobs) == 400
    assert all(near(job["delay_ns"], 30 * MS) and near(job["dur_ns"], 60 * MS) for job in jobs)


@pytest.mark.parametrize("seed", range(12))
def test_the_clock_under_wandering_rates_slow_readings_and_jumps(seed):
    generator = random.Random(seed)
    period, bits = generator.choice([(1, 64), (1, 36), (52.08, 28), (0.5, 33)])
    clock, drift = GpuClock(period, bits), generator.uniform(-0.01, 0.01)
    now, ticks, errors, last_end = 10**9, generator.randrange(2**bits - 10**6, 2**bits), [], 0

    def pass_time(ns):
        nonlocal now, ticks
        now, ticks = now + ns, ticks + round(ns * (1 + drift) / period)
        return ticks % 2**bits

    for step in range(600):
        drift += generator.uniform(-1e-6, 1e-6)
        if step == 300:
            ticks += round(generator.choice([-1, 1]) * 10**9 / period)
        before = now
        is_preempted = step % 300 > 2 and generator.random() < 0.2
        reading = pass_time(generator.randrange(5 * MS if is_preempted else 3000))
        pass_time(generator.randrange(3000))
        clock.observe(reading, before, now, is_prompt=True)
        submitted, start = now, pass_time(generator.randrange(20 * MS))
        true_start, end = now, pass_time(80 * MS)
        start_ns, end_ns = clock.place(start, end, submitted, now + MS)
        assert max(submitted, last_end) <= start_ns <= end_ns
        last_end = end_ns
        if step % 300 > 2:
            errors += [abs(start_ns - true_start), abs(end_ns - now)]
    assert max(errors) < 100_000


def test_a_clock_that_cannot_be_read_follows_idle_submissions():
    clock, generator = GpuClock(1, 64), random.Random(1)
    for frame in range(1, 4000):
        submitted = frame * 16 * MS
        true_start = submitted + 50_000 + int(generator.expovariate(1 / 200_000))
        start = round(true_start * (1 + 1e-4))
        clock.observe(start, submitted, submitted + 15 * MS, is_prompt=True)
        start_ns, end_ns = clock.place(start, start + 5 * MS, submitted, submitted + 15 * MS)
        assert abs(end_ns - start_ns - 5 * MS) < 10_000
        assert frame < 50 or abs(start_ns - true_start) < 300_000


@pytest.mark.parametrize(
    ("bits", "start", "end", "dur_ns"),
    [
        (64, 0, -700, 0),  # stages of a pipeline overlap
        (64, 0, -(2**31), None),  # a reset, or a query that was never written
        (64, -(2**31), MS, None),
        (32, 0, 3000 * MS - 2**32, 3000 * MS),  # more than half of the way round
    ],
)
def test_an_end_before_its_start_is_not_just_an_empty_zone(bits, start, end, dur_ns):
    clock, base = GpuClock(1, bits), 2**31
    clock.observe(base, 10**10, 10**10, is_prompt=True)
    times = clock.place(base + start, base + end, 10**10, 10**10 + 4000 * MS)
    assert (times and times[1] - times[0]) == dur_ns


def test_coarse_timestamps_keep_zones_in_order_and_near_the_truth():
    clock, generator, step, last_ns = GpuClock(1, 64), random.Random(2), 100_000, 0
    for submitted in range(16 * MS, 8000 * MS, 16 * MS):
        true = sorted(submitted + generator.randrange(MS) for _ in range(2))
        start, end = (each // step * step for each in true)
        clock.observe(start, submitted, submitted + 2 * MS, is_prompt=True)
        times = clock.place(start, end, submitted, submitted + 2 * MS)
        assert last_ns < submitted <= times[0] <= (last_ns := times[1])
        assert abs(times[1] - times[0] - (true[1] - true[0])) < 2 * step


def test_every_loss_is_counted(work):
    recorded = work.run(
        PRETEND
        + """
never, failed, absurd, fine = context.submit(map(gpu.Zone, ["never", "failed", "absurd", "fine"]))
at = _now[0]; spend(10 * MS)
failed.lose("the driver said no")
absurd.resolve(ticks(at + 900 * MS), ticks(at + 901 * MS))
fine.resolve(ticks(at + MS), ticks(at + 2 * MS))
for _ in range(3): context.out_of_queries("buy more")
os._exit(0)
""",
        exact=True,
        problems=["lost_gpu_times", "no_gpu_queries"],
    )
    assert recorded.problems == {"lost_gpu_times": 3, "no_gpu_queries": 3}
    timed = {row["name"]: row["start_ns"] is not None for row in recorded.rows("gpu_zones")}
    assert timed == {"never": False, "failed": False, "absurd": False, "fine": True}
    details = " ".join(row["detail"] for row in recorded.rows("problems"))
    assert all(text in details for text in ("said no", "<b>card", "buy more", "finish()"))


REAL_TIME = """
import threading, time
from tickscope.integrations import gpu
context = gpu.Context("card")
def submit(name):
    if context.wants_calibration(): context.calibrate(time.monotonic_ns)
    (run,), start = context.submit([gpu.Zone(name)]), time.monotonic_ns()
    return lambda: run.resolve(start, time.monotonic_ns())
"""


def test_a_context_outlives_recordings_and_threads_and_keeps_out_of_forks(work):
    work.python(
        REAL_TIME
        + """
early = submit("before")
with ts.record("a.tick"):
    early()
    thread = threading.Thread(target=submit("a")); thread.start(); thread.join()
    if not os.fork():
        submit("child")(); os._exit(0)
    os.wait()
    straddling = submit("straddling")
with ts.record("b.tick"):
    straddling(); submit("b")()
"""
    )
    first, second = work.read("a.tick"), work.read("b.tick")
    timed = {row["name"]: row["dur_ns"] is not None for row in first.rows("gpu_zones")}
    assert (timed, first.problems) == ({"a": True, "straddling": False}, {"lost_gpu_times": 1})
    assert ([row["name"] for row in second.rows("gpu_zones")], second.problems) == (["b"], {})


def test_another_collector_goes_on_with_the_same_context(work):
    source = REAL_TIME + "for line in sys.stdin: submit(line.strip())(); print(flush=True)"
    process = work.spawn_run(source)

    def is_recorded(name):
        print(name, file=process.stdin, flush=True)
        process.stdout.readline()
        return any(row["dur_ns"] is not None for row in named(work.read(), name))

    wait_until(lambda: is_recorded("before"))
    os.kill(holder_of(work.output), signal.SIGKILL)
    wait_until(lambda: is_recorded("after"))
    process.communicate()
    rows = work.read().rows("gpu_zones")
    assert len({row["track_id"] for row in rows}) == 1
    assert all(row["delay_ns"] >= 0 for row in rows if row["dur_ns"] is not None)


def test_mistakes_raise_without_a_recording():
    with pytest.raises(TypeError, match="must be a str"):
        gpu.Zone(3)
    with pytest.raises(ValueError, match="color"):
        gpu.Zone("a", color=-1)
    for clock in ({"period_ns": 0}, {"period_ns": float("nan")}, {"bits": 65}):
        with pytest.raises(OptionError, match="period"):
            gpu.Context("card", **clock)


def test_statistics_and_csv(frames, work):
    rows = {row["name"]: row for row in frames.trace.stats(exact=True)["gpu_zones"]}
    durations = sorted(row["dur_ns"] for row in named(frames, "light"))
    light = rows["light"]
    assert list(rows) == ["frame", "light", "shadows"]
    assert [light[key] for key in ("count", "total_ns", "min_ns", "p50_ns", "max_ns")] == [
        10, sum(durations), durations[0], durations[4], durations[-1]
    ]  # fmt: skip
    assert near(light["delay_mean_ns"], 9 * MS)
    assert light["longest_at_ns"] == named(frames, "light")[-1]["start_ns"]
    (some,) = frames.trace.stats(name="shad", start="50ms", end="110ms")["gpu_zones"]
    assert (some["name"], some["count"]) == ("shadows", 3)
    assert frames.trace.stats(track="MainThread")["gpu_zones"] == []

    line = next(
        line for line in work.cli("stats", frames.path).stdout.splitlines() if "shad" in line
    )
    assert line.split()[1:6] == ["10", "20.0", "ms", "2.00", "ms"]
    exported = list(csv.DictReader(work.cli("csvexport", "-g", frames.path).stdout.splitlines()))
    times = [int(row["GPU execution time"]) for row in exported if row["name"] == "light"]
    assert (len(exported), times) == (30, durations)


def test_zones_survive_conversions(frames, work):
    def converted(name, *arguments):
        assert work.cli("convert", frames.path, *arguments, name).returncode == 0
        return work.read(name)

    def picked(recorded, keys="name context depth start_ns dur_ns cpu_start_ns thread"):
        return sorted([row[key] for key in keys.split()] for row in recorded.rows("gpu_zones"))

    assert picked(converted("a.tracy")) == picked(frames)
    merged = converted("twice.tick", frames.path)
    assert picked(merged, "name dur_ns delay_ns") == sorted(
        2 * picked(frames, "name dur_ns delay_ns")
    )
    assert [row["count"] for row in merged.trace.stats()["gpu_zones"]] == [10] * 6

    # From between a submission and its start, to the middle of the next frame's shadows.
    cropped = converted("crop.tick", "--start", "34ms", "--end", "59ms")
    lengths = [(name, round(ns / MS, 1)) for name, ns in picked(cropped, "name dur_ns")]
    assert lengths == [("frame", 2), ("frame", 10), ("light", 1.5), ("shadows", 1), ("shadows", 2)]
    assert sum(row["count"] for row in cropped.trace.stats()["gpu_zones"]) == 5

    converted("a.json")
    events = json.loads((work.folder / "a.json").read_text())["traceEvents"]
    spans = [each for each in events if each.get("cat") == "gpu"]
    arrivals = [each for each in events if each["ph"] == "f"]
    assert (len(spans), len(arrivals)) == (30, 10)
    assert len({each["tid"] for each in spans + arrivals}) == 1


def test_zones_that_run_at_once_get_lanes_of_their_own(work):
    recorded = work.run(
        PRETEND
        + """
runs, at = context.submit(map(gpu.Zone, "abc")), _now[0]
spend(20 * MS)
for run, (start, end) in zip(runs, [(1, 5), (3, 8), (9, 10)]): run.resolve(ticks(at + start * MS), ticks(at + end * MS))
""",
        exact=True,
    )
    assert [row["lane"] for row in recorded.rows("gpu_zones")] == [0, 1, 0]
    work.cli("convert", recorded.path, "a.json")
    tracks = {row["name"]: row["track"] for row in work.read("a.json").zones()}
    assert [tracks[name] for name in "abc"] == ["<b>card", "<b>card (2)", "<b>card"]


def test_compare_finds_the_gpu_zone_that_got_slower(work, frames):
    slower = FRAMES.replace("(at + MS, at + 3 * MS)", "(at + MS, at + 4 * MS)")
    work.run(slower, "--disable=gc,imports", exact=True)
    rows = ts.compare(frames.path, work.output)["gpu_zones"]
    verdicts = {row["name"]: row["verdict"] for row in rows}
    assert (rows[0]["name"], verdicts["shadows"], verdicts["frame"]) == (
        "shadows",
        "slower",
        "same",
    )


def test_a_slow_gpu_zone_triggers_a_snapshot_that_has_its_times(work):
    work.run(FRAMES, "--keep=10s", "--budget=light=5.2ms", "--disable=gc,imports", exact=True)
    (path,) = work.folder.glob("out-snapshot-*")
    lights = named(work.read(path.name), "light")
    assert [round(row["dur_ns"] / MS, 1) for row in lights] == [1 + n / 2 for n in range(10)]
