"""Merging traces of several hosts, whose true offsets are known."""

import os
import random
import shutil
import socket
import sys

import pytest
from runs import MS, NOON, write_ranks, write_run
from support import need

import tickscope as ts
from tickscope.formats.merging.merge import Crop, merge
from tickscope.formats.opening import explore
from tickscope.store.writer import TraceWriter

LENGTH = 100_000 * MS


def merged(folder, paths, crop=None, name="all.out"):
    with TraceWriter.create(str(folder / name)) as writer:
        merge([explore(str(path)) for path in paths], crop or Crop(), writer)
    trace = ts.open(folder / name)
    return trace, trace.info()["clocks"], {row["kind"] for row in trace.table("problems")}


def misses(clocks, starts):
    return [
        row["start_ns"] - clocks[0]["start_ns"] - (start - starts[0])
        for row, start in zip(clocks, starts, strict=True)
    ]


def write_hosts(folder, links, seed, drifts=(0, 0, 0, 0), wrong_ns=50 * MS):
    """Each link carries 200 messages that take 0.1 ms or more. Returns the paths and true starts."""
    generator, count = random.Random(seed), max(map(max, links)) + 1
    starts, ends = [generator.randrange(500 * MS) for _ in range(count)], [[] for _ in range(count)]
    for key, link in enumerate(links * 200, 1):
        sent = generator.randrange(500 * MS, LENGTH - 500 * MS)
        for role, host, time in zip(
            (0, 1), link, (sent, sent + 100_000 + int(generator.expovariate(1 / MS))), strict=True
        ):
            ends[host].append((round((time - starts[host]) / (1 + drifts[host])), key, role))
    paths = []
    for host, start in enumerate(starts):
        notes = {"host": f"node{host}", "unix_origin_ns": NOON + start + wrong_ns * host}
        paths.append(
            write_run(
                folder / f"{host}.tick",
                [[("serve", LENGTH)]],
                notes=notes,
                flow_ends=sorted(ends[host]),
            )
        )
    return paths, starts


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "links",
    [[(0, 1), (1, 0), (1, 2), (2, 1)], [(0, 1), (1, 2), (2, 3), (3, 0)]],
    ids=["chain", "ring"],
)
def test_flows_bound_the_offsets_also_through_other_hosts(tmp_path, links, seed):
    paths, starts = write_hosts(tmp_path, links, seed)
    trace, clocks, problems = merged(tmp_path, paths)
    for host, (row, miss) in enumerate(zip(clocks, misses(clocks, starts), strict=True)):
        assert abs(miss) <= row["error_ns"] < 500_000
        assert row["correction_ns"] == -50 * MS * host + miss
    flows = trace.table("flows")
    assert (len(flows), problems) == (800, set())
    assert (flows["to_ns"] >= flows["from_ns"]).all()
    assert (flows["from_track_id"] != flows["to_track_id"]).all()
    assert trace.table("processes")["name"][1] == "made up on node1"


def test_drift_is_corrected_and_survives_a_crop(tmp_path):
    paths, starts = write_hosts(tmp_path, [(0, 1), (1, 0)], 1, drifts=(0, -40e-6))
    trace, clocks, problems = merged(tmp_path, paths)
    assert (clocks[1]["drift_ppm"], problems) == (pytest.approx(-40, abs=2), set())
    assert abs(misses(clocks, starts)[1]) < 200_000
    assert sorted(trace.table("zones")["dur_ns"]) == [
        pytest.approx(LENGTH - 4 * MS, abs=200_000),
        LENGTH,
    ]
    part, _, _ = merged(tmp_path, paths, Crop(LENGTH // 2, LENGTH), "part.out")
    assert len(part.table("flows")) == (trace.table("flows")["from_ns"] >= LENGTH // 2).sum()
    again, kept, _ = merged(tmp_path, [tmp_path / "all.out"], Crop(0, LENGTH), "again.out")
    assert (kept, len(again.table("flows"))) == (clocks, 400)


def test_flows_one_way_keep_cause_before_effect_but_give_no_error(tmp_path):
    paths, starts = write_hosts(tmp_path, [(0, 1)], 1, wrong_ns=-50 * MS)
    _, clocks, _ = merged(tmp_path, paths)
    assert (clocks[1]["basis"], clocks[1]["error_ns"]) == ("one way", None)
    assert -200_000 < misses(clocks, starts)[1] < 0


def test_evidence_that_contradicts_itself_widens_the_error(tmp_path):
    ends = [[(10 * MS, 1, 0), (11 * MS, 2, 1)], [(10 * MS, 1, 1), (15 * MS, 2, 0)]]
    paths = [
        write_run(tmp_path / f"{n}.tick", [[("serve", 20 * MS)]], flow_ends=ends[n]) for n in (0, 1)
    ]
    _, clocks, problems = merged(tmp_path, paths)
    assert (clocks[1]["error_ns"] >= 2 * MS, problems) == (True, {"clock_drift"})


@pytest.mark.parametrize("wait", ["barrier", "exchange"])
def test_barriers_bound_the_offsets(tmp_path, wait):
    starts = write_ranks(tmp_path, 5, lambda rank, step: 0, wait=wait, wrong_clocks=True)
    _, clocks, problems = merged(tmp_path, sorted(tmp_path.glob("*.tick")))
    assert (problems, clocks[1]["evidence"]) == (set(), [f"barrier {wait} (30 rounds)"])
    for row, miss in zip(clocks, misses(clocks, starts), strict=True):
        assert abs(miss) <= min(row["error_ns"], 10_000) <= row["error_ns"] < 200_000


def test_with_no_evidence_it_says_so(work):
    generator = random.Random(1)
    for host in range(2):
        # Two paced loops, whose pauses end in step without their ever meeting.
        frames = [
            [("work", ns), ("pause", 16 * MS - ns)]
            for ns in generator.sample(range(MS, 9 * MS), 30)
        ]
        notes = {"host": f"node{host}", "unix_origin_ns": NOON + host * 70 * MS}
        write_run(work.folder / f"hosts/{host}.tick", frames, notes=notes)
    process = work.cli("convert", "hosts", "hosts/all.tick")
    assert (
        "1.tick (node1) starts at 70.0 ms, by its host's time of day, error unknown"
        in process.stderr
    )
    assert work.read("hosts/all.tick").problems == {"wall_clock": 1}


HOST = """
import socket, time
socket.sethostname(sys.argv[1])
peer, is_first = socket.socket(fileno=int(sys.argv[2])), sys.argv[1] == "first"
with ts.record(sys.argv[1] + ".tick"):
    for turn in range(60):
        if turn % 2 == is_first:
            peer.send(str(ts.flow("ping")).encode())
        else:
            ts.flow(arrive=peer.recv(100))
"""

# In the collector, this stands in for a host whose time of day is wrong.
WRONG_TIME = """
import os, time
time.time_ns = lambda true=time.time_ns: true() + int(os.environ["AHEAD_NS"])
"""


@pytest.mark.once
def test_real_processes_with_injected_offsets(work):
    unshare = ["unshare", "--uts", "--time", "--fork"] + ["--map-root-user"] * (os.geteuid() != 0)
    need(
        shutil.which("unshare") and work.call([*unshare, "true"]).returncode == 0,
        "a time namespace",
    )
    work.app(HOST)
    work.write("wrong/sitecustomize.py", WRONG_TIME)
    hosts = {"first": (0, 0), "second": (86_400, 30 * MS)}  # seconds of uptime, and ns of the day
    for (name, (uptime, ahead)), end in zip(
        hosts.items(), socket.socketpair(type=socket.SOCK_SEQPACKET), strict=True
    ):
        command = [
            *unshare,
            f"--monotonic={uptime}",
            sys.executable,
            "app.py",
            name,
            str(end.fileno()),
        ]
        with end:
            work.spawn(
                command,
                {"PYTHONPATH": str(work.folder / "wrong"), "AHEAD_NS": str(ahead)},
                pass_fds=[end.fileno()],
            )
    for process in work.started:
        assert process.wait(60) == 0, process.stderr.read()
    notes = [
        dict(explore(str(work.folder / f"{name}.tick")).reader.definitions["notes"].values())
        for name in hosts
    ]
    starts = [
        each["monotonic_origin_ns"] - uptime * 10**9
        for each, (uptime, _) in zip(notes, hosts.values(), strict=True)
    ]
    process = work.cli("convert", "first.tick", "second.tick", "both.tick")
    assert "by flows (30 out, 30 in)" in process.stderr
    both = work.read("both.tick")
    clocks = both.trace.info()["clocks"]
    # Each recording follows its own monotonic clock only so closely.
    assert abs(misses(clocks, starts)[1]) <= clocks[1]["error_ns"] + 200_000
    assert clocks[1]["correction_ns"] == pytest.approx(
        -30 * MS, abs=clocks[1]["error_ns"] + 10 * MS
    )
    assert (len(both.rows("flows")), both.problems) == (60, {})
    assert "to within" in work.cli("info", "both.tick").stdout
