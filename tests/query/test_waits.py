"""Contention, the split of time and the rows of locks, against working them out by brute force."""

import random
from collections import Counter, defaultdict

import numpy as np
import pytest
import waiting
from builders import finish
from waiting import CACHE, DATABASE, ELSEWHERE, FIBERS, GIL, MS, end_of, stretch, wait, write_waits

from tickscope.model.thread_states import BLOCKED, PREEMPTED, READY
from tickscope.query.explorer import Explorer
from tickscope.query.statistics import Selection
from tickscope.query.waits import contention, lock_lanes
from tickscope.query.waits.time_split import PARTS, TimeSplit
from tickscope.store import zone_layout
from tickscope.store.pyramid import Window
from tickscope.viewer import routes
from tickscope.viewer.parameters import Parameters
from tickscope.viewer.shown import Shown

LENGTH, THREADS = 1500, (1, 2, 3, ELSEWHERE)
STATE_PARTS = {BLOCKED: "blocked_ns", PREEMPTED: "preempted_ns", READY: "preempted_ns"}


def pieces(generator, share, longest=60):
    """Stretches that do not overlap, and cover about this share of the time."""
    now = 0
    while (end := now + generator.randrange(1, longest)) < LENGTH:
        if generator.random() < share:
            yield now, end
        now = end


def random_tables(seed):
    generator, tables = random.Random(seed), defaultdict(list)
    for track_id in (*THREADS, *FIBERS):
        for site_id in (GIL, DATABASE, CACHE)[track_id in FIBERS :]:
            for start, end in pieces(generator, 0.2):
                row = stretch(track_id, start, end, 1, site_id=site_id, held_ns=start)
                row["holder_id"] = generator.choice((0, 1, 2, 5))
                row["holder_stack_id"] = generator.choice((0, 2, 3, 5))
                row["lock_id"] = generator.randrange(2) if site_id == CACHE else 9
                tables["waits"].append(row)
            for start, end in pieces(generator, 0.3 * (site_id != GIL)):
                lock_id = generator.randrange(2) if site_id == CACHE else 9
                row = stretch(track_id, start, end, 1, site_id=site_id, lock_id=lock_id)
                tables["holds"].append(row)
    for track_id in THREADS:
        for start, end in pieces(generator, 0.9):
            state = generator.choice((0, 0, *STATE_PARTS))
            row = stretch(track_id, start, end, 1, state=state)
            tables["off_cpu" if state else "cpu_slices"].append(row)
    for track_id in FIBERS:
        for start, end in pieces(generator, 0.5, 150):
            tables["turns"].append(
                stretch(track_id, start, end, 1, host_id=generator.choice((1, 2)))
            )
    return tables


@pytest.fixture(params=range(3))
def made_up(request, tmp_path):
    tables = random_tables(request.param)
    with Explorer(write_waits(tmp_path / "t.tick", tables, leaf_weight=40_000)) as explorer:
        yield tables, explorer


def lock_of(row):
    return 2 if row["track_id"] == ELSEWHERE else 1, row["site_id"]


def ask(shown, route, **parameters):
    given = {name: str(value) for name, value in parameters.items()}
    while (answer := routes.load()[route]["GET"](shown, Parameters(given)))["done"] < 1:
        pass
    return answer


@pytest.mark.parametrize(
    "selection", [Selection(), Selection(None, None, 300, 900, frozenset({1, 5, ELSEWHERE}))]
)
def test_contention_is_what_the_rows_add_up_to(made_up, selection):
    tables, explorer = made_up
    waits, holds, pairs = defaultdict(list), defaultdict(list), defaultdict(list)
    for table, lengths in ("waits", waits), ("holds", holds):
        for row in tables[table]:
            length = min(end_of(row), selection.end_ns) - max(row["start_ns"], selection.start_ns)
            if length > 0 and row["track_id"] in (selection.track_ids or [row["track_id"]]):
                lengths[lock_of(row)].append(length)
                if table == "waits":
                    holder = f"track {row['holder_id']}" if row["holder_id"] else None
                    place = {0: None, 2: "commit", 3: "commit", 5: "crunch"}[row["holder_stack_id"]]
                    pairs[*lock_of(row), f"track {row['track_id']}", holder, place].append(length)

    def sums(groups):
        return {key: (len(each), sum(each), max(each)) for key, each in groups.items()}

    def found(rows, keys, figures):
        keys, figures = ("process_id", "site_id", *keys.split()), figures.split()
        rows = [row for row in rows if row[figures[0]]]
        return {tuple(map(row.get, keys)): tuple(map(row.get, figures)) for row in rows}

    query = finish(contention.Contention(explorer.lookups, selection))
    locks, ranked = contention.ranked(query.locks()), contention.ranked(query.pairs())
    assert found(locks, "", "waits total_ns max_ns") == sums(waits)
    assert found(locks, "", "holds held_ns max_held_ns") == sums(holds)
    assert found(ranked, "track holder holder_function", "waits total_ns max_ns") == sums(pairs)
    assert [row["total_ns"] for row in locks] == sorted(map(sum, waits.values()), reverse=True)
    assert {row["name"] for row in locks if row["several"]} == {"cache"}
    if selection == Selection():
        assert explorer.wait_stats()["locks"] == locks
        lengths = {
            (*lock_of(w), w["track_id"], w["start_ns"]): w["dur_ns"] for w in tables["waits"]
        }
        for pair in ranked:
            names = ("process_id", "site_id", "longest_track_id", "longest_start_ns")
            assert lengths[tuple(map(pair.get, names))] == pair["max_ns"]


def test_pairs_are_bounded_and_locks_stay_exact(made_up, monkeypatch):
    tables, explorer = made_up
    monkeypatch.setattr(contention, "_MOST_PAIRS", 10)
    found = explorer.wait_stats()
    assert (len(found["pairs"]), found["pairs_cut"]) == (10, True)
    assert sum(row["total_ns"] for row in found["locks"]) == sum(
        w["dur_ns"] for w in tables["waits"]
    )


def parts_by_moment(tables, track_id):
    def moments(table, is_wanted):
        rows = filter(is_wanted, tables[table])
        return {moment: row for row in rows for moment in range(row["start_ns"], end_of(row))}

    def blocks_thread(row):
        return any(
            (turn["track_id"], turn["host_id"]) == (row["track_id"], track_id)
            and turn["start_ns"] <= row["start_ns"] < end_of(row) <= end_of(turn)
            for turn in tables["turns"]
        )

    def of_thread(thread):
        gil = moments("waits", lambda row: row["track_id"] == thread and row["site_id"] == GIL)
        states = dict.fromkeys(
            moments("cpu_slices", lambda r: r["track_id"] == thread), "running_ns"
        )
        off = moments("off_cpu", lambda row: row["track_id"] == thread)
        return gil, states | {moment: STATE_PARTS[row["state"]] for moment, row in off.items()}

    turns = moments("turns", lambda row: row["track_id"] == track_id)
    locked = moments(
        "waits", lambda r: r["site_id"] != GIL and (r["track_id"] == track_id or blocks_thread(r))
    )
    threads = {thread: of_thread(thread) for thread in THREADS}
    for moment in range(LENGTH):
        host = turns.get(moment, {}).get("host_id") if track_id in FIBERS else track_id
        if host and moment in threads[host][0]:
            yield "gil_ns"
        elif moment in locked:
            yield "lock_ns"
        else:
            yield threads[host][1].get(moment, "unknown_ns") if host else "suspended_ns"


@pytest.mark.parametrize("rows_in_step", [60, 10**6])
def test_each_moment_goes_to_one_part(made_up, rows_in_step):
    tables, explorer = made_up
    generator, tracks = random.Random(0), (*THREADS, *FIBERS)
    truth = {track_id: list(parts_by_moment(tables, track_id)) for track_id in tracks}
    asked = [
        (generator.choice(tracks), *sorted(generator.choices(range(LENGTH), k=2)))
        for _ in range(40)
    ]
    for stretches in asked, asked[:1], [(1, 0, LENGTH)], [(5, 7, 7)]:
        query = TimeSplit(explorer.lookups, *np.array(stretches).T, rows_in_step=rows_in_step)
        split = finish(query).result()
        for place, (track_id, start, end) in enumerate(stretches):
            found = Counter({part: getattr(split, part)[place] for part in PARTS})
            assert found == Counter(truth[track_id][start:end])


def test_without_switches_the_split_says_how_it_knows(tmp_path):
    def sample(start, end, is_waiting):
        return {"track_id": 2, "time_ns": start, "weight_ns": end - start, "waiting": is_waiting}

    tables = {
        "waits": [stretch(track, 10, 50, 1, site_id=GIL) for track in (1, 2)],
        "cpu_times": [stretch(1, 0, 100, 1, run_ns=30, ready_ns=10)],
        "samples": [sample(0, 10, 0), sample(10, 70, 1), sample(70, 90, 0)],
    }
    with Explorer(write_waits(tmp_path / "t.tick", tables)) as explorer:
        query = TimeSplit(explorer.lookups, *np.array([(1, 0, 100), (2, 0, 100)]).T)
        split = finish(query).result()
    assert {name: list(column) for name, column in split._asdict().items() if column.any()} == {
        "running_ns": [30, 30],
        "gil_ns": [40, 40],
        "blocked_ns": [20, 20],
        "preempted_ns": [10, 0],
        "unknown_ns": [0, 10],
        "coarse_ns": [60, 0],
        "sampled_ns": [0, 50],
    }


def test_the_rows_of_locks(made_up):
    tables, explorer = made_up

    def moments(rows):
        return {(r["track_id"], at) for r in rows for at in range(r["start_ns"], end_of(r))}

    def drawn(site_id, state, shift=0):
        window = Window(0, LENGTH, shift)
        spans, _ = explorer.timeline.locks.of_locks(window, [1 << 32 | site_id], by_track=True)
        return spans[spans["state"] == state]

    def covered(site_id, state):
        spans = drawn(site_id, state)[["track_id", "start_ns", "end_ns"]].tolist()
        return {(track, at) for track, start, end in spans for at in range(int(start), int(end))}

    for site_id in DATABASE, CACHE, GIL:
        holds, waits = (
            [row for row in tables[table] if lock_of(row) == (1, site_id)]
            for table in ("holds", "waits")
        )
        assert covered(site_id, lock_lanes.BLOCKED) == moments(waits)
        afar = drawn(site_id, lock_lanes.BLOCKED, shift=8)
        assert len(afar) < afar["count"].sum() == len(waits)
        assert afar["total"].sum() == sum(row["dur_ns"] for row in waits)
        if site_id == GIL:  # it has one holder at a time, whenever a wait names one
            named = {at for _, at in moments(row for row in waits if row["holder_id"])}
            assert sorted(at for _, at in covered(GIL, lock_lanes.HELD)) == sorted(named)
            continue
        assert covered(site_id, lock_lanes.HELD) == moments(holds)
        contended = set()
        for lock_id in {row["lock_id"] for row in holds}:
            waited = {at for _, at in moments(row for row in waits if row["lock_id"] == lock_id)}
            held = moments(row for row in holds if row["lock_id"] == lock_id)
            contended |= {(track, at) for track, at in held if at in waited}
        assert covered(site_id, lock_lanes.CONTENDED) == contended


def in_ms(split):
    return {name[:-3]: ns / MS for name, ns in split.items() if ns}


@pytest.mark.parametrize(
    ("track_id", "split", "waits"),
    [
        (5, {"running": 12, "gil": 3, "lock": 20, "suspended": 25}, ["database", "GIL"]),
        # While a generator is suspended, its thread's waits are those of other code.
        (1, {"running": 12, "gil": 3, "suspended": 45}, ["GIL"]),
    ],
)
def test_a_suspended_zone(tmp_path, track_id, split, waits):
    codes = {0: zone_layout.BEGIN + 1, 10: zone_layout.SUSPEND}
    codes |= {55: zone_layout.RESUME, 60: zone_layout.END}
    tables = {
        "turns": [stretch(5, 0, 10, host_id=1), stretch(5, 55, 60, host_id=1)],
        "cpu_slices": [stretch(1, 0, 60)],
        "waits": [wait(GIL, 1, 2, 5, 2), wait(GIL, 1, 40, 50, 2), wait(DATABASE, 5, 10, 30, 2)],
    }
    zones = [(ms * MS, 0, track_id, code) for ms, code in codes.items()]
    shown = Shown(write_waits(tmp_path / "t.tick", tables, zones, batch=1))
    found = ask(shown, "zone-split", id=0, time=0)
    assert in_ms(found["split"]) == split
    assert [row["name"] for row in found["waits"]] == waits
    assert ask(shown, "zone-split", id=9, time=0)["split"] is None


def test_the_holder_leads_on_to_its_own_holder(tmp_path):
    shown = Shown(waiting.write_chain(tmp_path / "t.tick"))
    holder = ask(shown, "holder", track=1, time=20 * MS, lock=f"1.{DATABASE}")["holder"]
    assert (holder["zone"]["site"]["name"], holder["released_ns"]) == ("site 3", 60 * MS)
    assert in_ms(holder["split"]) == {"running": 10, "gil": 20, "blocked": 10}
    assert [(row["holder"], row["holder_place"]["name"]) for row in holder["waits"]] == [
        ("track 3", "crunch")
    ]
    assert ask(shown, "holder", track=1, time=21 * MS, lock=f"1.{DATABASE}")["wait"] is None


TASKS = """
import asyncio
lock = ts.AsyncLock("session")
async def job():
    with ts.zone("job"):
        async with lock:
            with ts.zone("fetch"):
                await asyncio.sleep(0)
                await asyncio.sleep(0)
async def clock():
    for _ in range(12):
        spend(1000)
        await asyncio.sleep(0)
async def main():
    await asyncio.gather(asyncio.create_task(job(), name="first"), job(), job(), clock())
asyncio.run(main())
"""


def test_tasks_wait_for_tasks(work):
    recorded = work.run(TASKS, "--disable=gc,imports", exact=True)
    waits = sorted(recorded.rows("waits"), key=lambda row: row["dur_ns"])
    pairs = recorded.trace.wait_stats()["pairs"]
    assert {(row["track"], row["holder"]) for row in pairs} <= {
        ("tasks of job", "first"),
        ("tasks of job", "tasks of job"),
    }
    assert sum(row["total_ns"] for row in pairs) == sum(row["dur_ns"] for row in waits) > 0
    assert recorded.trace.wait_stats(track=waits[0]["track"])["locks"][0]["waits"] == 1

    shown = Shown(recorded.path)
    shortest = ask(shown, "waits", limit=9)["waits"][-1]
    assert (shortest["track"], shortest["holder"]) == (waits[0]["track"], "first")
    place = {"track": shortest["track_id"], "time": shortest["start_ns"]}
    found = ask(shown, "holder", lock=f"{shortest['process_id']}.{shortest['site_id']}", **place)
    assert found["holder"]["zone"]["site"]["name"] == "fetch"
    (zone,) = (row for row in recorded.zones("job") if row["track"] == waits[0]["track"])
    split = ask(shown, "zone-split", id=zone["zone_id"], time=zone["start_ns"])["split"]
    assert split["lock_ns"] == waits[0]["dur_ns"]
    assert split["suspended_ns"] == zone["dur_ns"] - waits[0]["dur_ns"] > 0


def test_a_holder_that_awaits_is_found_in_its_innermost_zone(work):
    """On a real clock, by which a task's zones are not suspended at the same moment."""
    source = """
        import asyncio
        lock = ts.AsyncLock("session")
        async def job():
            with ts.zone("job"), ts.zone("fetch"):
                async with lock: await asyncio.sleep(0.02)
        async def main(): await asyncio.gather(job(), job())
        asyncio.run(main())
        """
    shown = Shown(work.run(source, "--disable=gc,imports").path)
    (wait,) = ask(shown, "waits", kind="lock")["waits"]
    place = {"track": wait["track_id"], "time": wait["start_ns"]}
    found = ask(shown, "holder", lock=f"{wait['process_id']}.{wait['site_id']}", **place)
    assert found["holder"]["zone"]["site"]["name"] == "fetch"
