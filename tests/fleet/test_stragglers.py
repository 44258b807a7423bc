"""Many traces at once: their statistics, who holds up the rest, and where the work is done."""

import json
import os
import shutil
import socket
import sys
from functools import partial

import pytest
from runs import MS, NOON, write_ranks, write_run
from support import Workspace, need_module, with_small_mount

import tickscope as ts
from tickscope.fleet.cores import run_on_cores
from tickscope.fleet.jobs import Unreadable


def named(found):
    return [
        (os.path.basename(row["trace"]), row["evidence"], row["cause"] and row["cause"]["name"])
        for row in found["stragglers"]
    ]


def late(slow_rank):
    return lambda rank, step: 4 * MS * (rank == slow_rank)


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Rank 3 is always late, and rank 5 stalls once."""
    folder = tmp_path_factory.mktemp("job")
    write_ranks(
        folder, 12, lambda rank, step: late(3)(rank, step) + 15 * MS * ((rank, step) == (5, 9))
    )
    (folder / "rank12.tick").write_bytes(b"not a trace")
    (folder / "rank0.tick.notes.json").write_text("{}")
    return folder


def test_statistics_are_those_of_all_traces_together(job):
    stats = ts.open_many(job).stats()
    assert [os.path.basename(row["trace"]) for row in stats["traces"]] == [
        f"rank{n}.tick" for n in range(12)
    ]
    rows = [row for trace in stats["traces"] for row in ts.open(trace["trace"]).table("zones")]
    for zone in stats["zones"]:
        lengths = sorted(row["dur_ns"] for row in rows if row["name"] == zone["name"])
        assert (zone["count"], zone["total_ns"], zone["max_ns"]) == (360, sum(lengths), lengths[-1])
        assert zone["p50_ns"] == pytest.approx(lengths[179], rel=0.01)
    assert [row["worst_trace"] for row in stats["zones"] if row["name"] == "load"] == [
        str(job / "rank3.tick")
    ]
    assert named(stats) == [("rank3.tick", "barrier", "load")]
    assert stats["stragglers"][0]["excess_ns"] == pytest.approx(4 * MS, rel=0.15)
    (problem,) = stats["problems"]
    assert (problem["kind"], "rank12.tick" in problem["detail"]) == ("unreadable_trace", True)


def test_a_wait_at_a_barrier_is_put_down_to_who_came_last(job):
    cause, echo = ts.open_many(job).explain()["findings"]
    assert (cause["name"], cause["traces"]) == ("load", [str(job / "rank5.tick")])
    assert (echo["kind"], echo["name"], echo["culprit"], echo["count"]) == (
        "blocked",
        "all_reduce",
        str(job / "rank5.tick"),
        11,
    )


@pytest.mark.parametrize("count", [2, 6])
@pytest.mark.parametrize("wrong_clocks", [False, True])
@pytest.mark.parametrize("wait", ["nccl:all_reduce", "step/exchange"])
def test_the_straggler_is_who_waits_least(tmp_path, count, wait, wrong_clocks):
    write_ranks(tmp_path / "late", count, late(1), wait=wait, wrong_clocks=wrong_clocks)
    stats = ts.open_many(tmp_path / "late").stats()
    assert (named(stats), stats["barriers"]) == (
        [("rank1.tick", "barrier", "load")],
        [wait.rpartition("/")[2]],
    )
    write_ranks(tmp_path / "even", count, late(None), wait=wait, wrong_clocks=wrong_clocks)
    assert named(ts.open_many(tmp_path / "even").stats()) == []


@pytest.mark.parametrize("wait", [None, "step"])
def test_a_barrier_with_no_zone_of_its_own(tmp_path, wait):
    write_ranks(tmp_path, 6, late(4), wait=wait)
    ((name, _, cause),) = named(ts.open_many(tmp_path).stats())
    assert (name, cause) == ("rank4.tick", "load")


def test_one_stall_does_not_hide_the_rank_that_is_always_late(tmp_path):
    write_ranks(
        tmp_path, 3, lambda rank, step: late(1)(rank, step) + 60 * MS * ((rank, step) == (2, 9))
    )
    assert [name for name, _, _ in named(ts.open_many(tmp_path).stats())] == [
        "rank1.tick",
        "rank2.tick",
    ]


def test_calls_that_take_turns_on_threads_as_in_pytorchs_traces(tmp_path):
    for rank in range(3):
        load, events = (30 if rank == 1 else 5), [("c10d::barrier", 1, 100 * rank, 1 + rank)]
        for step in range(10, 30):
            events += [("load", 1, 40 * step, load), ("c10d::allreduce_", 1, 40 * step + load, 1)]
            events.append(
                ("gloo:all_reduce", 2 + (step + rank) % 2, 40 * step + load + 1, 38 - load)
            )
        rows = [
            {"ph": "X", "pid": 9, **dict(zip(("name", "tid", "ts", "dur"), each, strict=True))}
            for each in events
        ]
        (tmp_path / f"{rank}.json").write_text(json.dumps(rows))
    stats = ts.open_many(tmp_path).stats()
    assert (stats["barriers"], named(stats)) == (
        ["gloo:all_reduce"],
        [("1.json", "barrier", "load")],
    )


def test_a_fast_rank_is_no_straggler(tmp_path):
    write_ranks(tmp_path, 6, lambda rank, step: 6 * MS * (rank != 2))
    assert named(ts.open_many(tmp_path).stats()) == []


def test_a_rank_that_never_came(tmp_path):
    for rank in range(4):
        frames = [[("work", 5 * MS), ("barrier", MS)]] * 10
        write_run(tmp_path / f"{rank}.tick", frames, hangs_in="work" if rank == 2 else "barrier")
    assert named(ts.open_many(tmp_path).stats()) == [("2.tick", "missing", None)]


def test_a_night_of_runs_has_no_barrier_whatever_its_zones_are_called(tmp_path):
    for run in range(8):
        notes = {
            "host": "ci",
            "monotonic_origin_ns": run * 10**10,
            "unix_origin_ns": NOON + run * 10**10,
        }
        frame = [
            ("build", (9 if run == 6 else 5) * MS + 1000 * run),
            ("barrier", (1 + run % 2) * MS),
        ]
        write_run(tmp_path / f"{run}/out.tick", [frame] * 10, notes=notes)
    stats = ts.open_many(tmp_path).stats()
    assert (stats["barriers"], named(stats)) == ([], [("out.tick", "frames", "build")])
    assert [row["kind"] for row in ts.open_many(tmp_path).stats(barrier="barrier")["problems"]] == [
        "not_a_barrier"
    ]
    with pytest.raises(ts.TickscopeError, match="must be a zone"):
        ts.open_many(tmp_path).stats(barrier="none")


def test_compare_names_it_too_and_knows_that_ranks_are_one_run(job, tmp_path):
    write_ranks(tmp_path, 12, late(None))
    found = ts.compare(tmp_path, job)
    assert (named(found), found["stragglers"][0]["side"]) == (
        [("rank3.tick", "barrier", "load")],
        "b",
    )
    assert not found["is_noise_known"]


def test_the_commands(work, job):
    for command in ("stats", "explain"):
        process = work.cli(command, job)
        assert process.returncode == 0, process.stderr
        assert (
            f"Straggler: {job}/rank3.tick was last at all_reduce in 28 of 29 rounds"
            in process.stdout
        )
        assert "unreadable_trace" in process.stdout
    process = work.cli("stats", job, "--waits")
    assert (process.returncode, "is for one trace" in process.stderr) == (2, True)


def test_worker_processes_give_the_same(job):
    assert ts.open_many(job, jobs=2).explain() == ts.open_many(job, jobs=1).explain()


def test_a_worker_that_dies_costs_one_trace(job, work, monkeypatch):
    work.write(
        "dying.py",
        "import os\ndef on(name, trace): return os.kill(os.getpid(), 9) if name in trace.path else 1",
    )
    monkeypatch.syspath_prepend(work.folder)
    paths = [str(job / f"rank{n}.tick") for n in range(4)]
    first, dead, *rest = run_on_cores(partial(__import__("dying").on, "rank1"), paths, 2)
    assert (first, rest, type(dead), "Killed" in dead.reason) == (1, [1, 1], Unreadable, True)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler and two worker processes on loopback. The workers cannot see `hidden`."""
    need_module("distributed")
    work, hidden = Workspace(tmp_path_factory.mktemp("dask")), tmp_path_factory.mktemp("hidden")
    work.write(
        "node.py",
        """
        import asyncio, sys
        from distributed import Scheduler, Worker
        async def main():
            where = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
            node = Worker(sys.argv[1], nthreads=1, local_directory=".", **where) if sys.argv[1:] else Scheduler(port=0, **where)
            async with node:
                print(node.address, flush=True)
                await node.finished()
        asyncio.run(main())
        """,
    )
    with open(work.folder / "log", "w") as log:
        try:
            address = work.spawn([sys.executable, "node.py"], stderr=log).stdout.readline().strip()
            command = with_small_mount(hidden, "1m", [sys.executable, "node.py", address])
            for worker in [work.spawn(command, stderr=log) for _ in range(2)]:
                assert worker.stdout.readline().startswith("tcp://127.0.0.1:")
            yield address, hidden
        finally:
            for process in work.started:
                process.kill()
                process.communicate()


@pytest.mark.once
def test_a_dask_cluster_gives_the_same(cluster, job, work):
    address, hidden = cluster
    here, there = ts.open_many(job), ts.open_many(job, scheduler=address)
    assert there.explain() == here.explain()
    shutil.copytree(job, hidden / "job")
    assert there.compare(hidden / "job") == here.compare(hidden / "job")
    process = work.cli("stats", job, "--json", "--scheduler", address)
    assert (json.loads(process.stdout), process.stderr) == (here.stats(), "")
    with pytest.raises(ts.TickscopeError, match="address is empty"):
        ts.open_many(job, scheduler="").stats()


def test_without_dask(job, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with socket.create_server(("127.0.0.1", 0)) as own:
        fleet = ts.open_many(job, scheduler=f"tcp://127.0.0.1:{own.getsockname()[1]}")
        with pytest.raises(ts.TickscopeError, match="pip install distributed"):
            fleet.stats()
