"""Every query about memory, against a plain recomputation."""

import random
from collections import Counter

import pytest
from builders import finish
from heaps import FRAMES, chunks_of, heap_writer, random_allocations, save, write_heap

from tickscope.query.explorer import Explorer
from tickscope.query.memory import levels as memory_levels
from tickscope.query.memory import lifetimes
from tickscope.query.memory import map as memory_map
from tickscope.query.memory.holdings import KINDS, ByStack, Listing, Wanted
from tickscope.query.memory.levels import SITE_BITS, Levels
from tickscope.query.memory.map import MemoryMap
from tickscope.query.memory.stacks import Origins
from tickscope.query.statistics import Selection, as_rows


@pytest.fixture(params=range(6))
def heap(request, tmp_path, monkeypatch):
    """Half of them with so little room that rows are put away and plots are coarse."""
    seed = request.param
    if seed >= 3:
        monkeypatch.setattr(lifetimes, "_MOST_HELD_BYTES", 2000)
        monkeypatch.setattr(memory_levels, "_MOST_SPANS", 0)
        monkeypatch.setattr(memory_levels, "_SURE_SPANS", 16)
        monkeypatch.setattr(memory_map, "_MOST_EDGES", 40)
    rows = random_allocations(seed, 300, is_sampled=seed % 2)
    path = write_heap(tmp_path / "heap.tick", rows, 40, ("time", "pool", "shuffled")[seed % 3])
    generator = random.Random(seed)
    start_ns, end_ns = sorted(row["alloc_ns"] for row in generator.sample(rows, 2))
    selections = [
        Selection(),
        Selection(start_ns=start_ns, end_ns=end_ns),
        Selection(start_ns=start_ns, track_ids=frozenset({2, 9})),
    ]
    with Explorer(path) as explorer:
        yield explorer.lookups, rows, selections


def is_live(row, time_ns):
    return row["alloc_ns"] <= time_ns and (row["free_ns"] is None or row["free_ns"] > time_ns)


def on_tracks(rows, selection):
    return [row for row in rows if row["track_id"] in (selection.track_ids or [row["track_id"]])]


def chosen(rows, selection, kind):
    rows = on_tracks(rows, selection)
    if kind == "live":
        return [row for row in rows if is_live(row, selection.end_ns)]
    made = [row for row in rows if selection.start_ns <= row["alloc_ns"] <= selection.end_ns]
    return [row for row in made if kind == "all" or row["free_ns"] is None]


def count_of(rows):
    return sum(row["bytes"] // row["size"] if row["size"] else 1 for row in rows)


def level(rows, time_ns):
    return sum(row["bytes"] for row in rows if is_live(row, time_ns))


def changes(rows):
    return sorted({row[name] for row in rows for name in ("alloc_ns", "free_ns")} - {None})


def true_figures(rows, selection):
    rows = [row for row in on_tracks(rows, selection) if row["alloc_ns"] <= selection.end_ns]
    figures = {}
    for key in {row["pool"] & mask for row in rows for mask in (-1, ~SITE_BITS)}:
        own = [row for row in rows if key in (row["pool"], row["pool"] & ~SITE_BITS)]
        times = [max(selection.start_ns, 0), *(t for t in changes(own) if selection.contains(t, t))]
        peak_ns = max(times, key=lambda time_ns: level(own, time_ns))
        made = chosen(own, selection, "all")
        figures[key] = {
            "peak_bytes": level(own, peak_ns),
            "peak_ns": peak_ns,
            "live_bytes": level(own, selection.end_ns),
            "allocated_bytes": sum(row["bytes"] for row in made),
            "allocations": count_of(made),
        }
    return figures


def true_sums(rows):
    groups = {(row["pool"], row["stack_id"]): [] for row in rows}
    for row in rows:
        groups[row["pool"], row["stack_id"]].append(row)
    return {key: (sum(row["bytes"] for row in own), count_of(own)) for key, own in groups.items()}


def sums_of(scan):
    rows = as_rows(scan.summary())
    return {(row["pool"], row["stack_id"]): (row["bytes"], round(row["count"])) for row in rows}


def test_pools_have_their_exact_peak_and_use(heap):
    lookups, rows, selections = heap
    for selection in selections:
        levels = finish(Levels(lookups, selection, is_live=False))
        assert levels.figures() == true_figures(rows, selection)
        assert levels.is_estimate == any(row["weight"] for row in rows)


def test_plots_keep_their_extremes_and_are_exact_from_close_by(heap):
    lookups, rows, _ = heap
    levels = finish(Levels(lookups, Selection(), is_live=False, has_plots=True))
    for key in {row["pool"] for row in rows}:
        own = [row for row in rows if row["pool"] == key]
        truth = {time_ns: level(own, time_ns) for time_ns in changes(own)}
        times = list(truth)
        for shift in (10, 15, 40):
            covered = 0
            for span in as_rows(levels.plots([key], 0, times[-1], shift)[0]):
                inside = [truth[t] for t in times if span["start_ns"] <= t <= span["end_ns"]]
                assert (span["low"], span["high"]) == (min(inside), max(inside))
                assert (span["last"], truth[span["peak_ns"]]) == (inside[-1], max(inside))
                covered += len(inside)
            assert covered == len(times)
        close = as_rows(levels.plots([key], times[20], times[25], 0)[0])
        assert [(span["end_ns"], span["last"]) for span in close] == list(truth.items())[19:26]


def test_stacks_and_lists(heap):
    lookups, rows, selections = heap
    for selection in selections:
        for kind in KINDS:
            truth = chosen(rows, selection, kind)
            scan = finish(ByStack(lookups, selection, Wanted(kind)))
            assert sums_of(scan) == true_sums(truth)
            assert scan.summary()["kept_bytes"].sum() == level(truth, selection.end_ns)
            found = finish(Listing(lookups, selection, Wanted(kind), "size", 7)).result()
            largest = sorted(truth, key=lambda row: (-row["size"], row["alloc_ns"]))[:7]
            listed = found["allocations"]
            assert found["matches"] == len(truth)
            assert [(row["size"], row["alloc_ns"]) for row in listed] == [
                (row["size"], row["alloc_ns"]) for row in largest
            ]
            known = {(hex(row["address"]), row["free_ns"], row["stack_id"]) for row in truth}
            assert {(row["address"], row["free_ns"], row["stack_id"]) for row in listed} <= known


def test_a_list_by_pool_stack_and_address(heap):
    lookups, rows, _ = heap
    row = next(row for row in rows[100:] if row["size"] > 1)
    last = row["address"] + row["size"] - 1
    for wanted, truth in {
        Wanted("all", addresses=(last, last)): [row],
        Wanted("all", frozenset({row["pool"]}), 3): [
            each for each in rows if (each["pool"], each["stack_id"]) == (row["pool"], 3)
        ],
    }.items():
        listed = finish(Listing(lookups, Selection(), wanted, "newest", 999)).result()
        assert [each["alloc_ns"] for each in listed["allocations"]] == [
            each["alloc_ns"] for each in truth[::-1]
        ]


def test_the_map_has_every_byte_in_its_cell(heap):
    lookups, rows, selections = heap
    for selection in selections:
        found = finish(MemoryMap(lookups, selection, Wanted("live"))).result()
        cell, truth = found["cell_bytes"], Counter()
        for row in chosen(rows, selection, "live"):
            start, end = row["address"], row["address"] + row["size"]
            for first in range(start - start % cell, end, cell):
                truth[first] += min(end, first + cell) - max(start, first)
        assert +truth == {
            int(address, 16) + place * cell: used
            for address, line in zip(found["addresses"], found["used"], strict=True)
            for place, used in enumerate(line)
            if used
        }


@pytest.mark.parametrize("is_inverted", [False, True])
def test_trees(tmp_path, is_inverted):
    rows, truth = random_allocations(7, 200, is_sampled=True), Counter()
    for row in rows:
        path, stack_id = [], row["stack_id"]
        while stack_id:
            path.append((FRAMES[stack_id].function, FRAMES[stack_id].line))
            stack_id = FRAMES[stack_id].parent_id
        path = (path if is_inverted else path[::-1]) or [("(no stack)", None)]
        truth.update({tuple(path[: depth + 1]): row["bytes"] for depth in range(len(path))})
    with Explorer(write_heap(tmp_path / "heap.tick", rows)) as explorer:
        sums = finish(ByStack(explorer.lookups, Selection(), Wanted("all"))).summary()
        found = Origins(explorer.lookups).flames(sums, is_inverted=is_inverted)
    paths, graph = [()], found["graphs"]["all"]
    for parent, site_id in zip(graph["parent"], graph["site_id"], strict=True):
        site = found["sites"][site_id]
        paths.append((*paths[parent + 1], (site["name"], site["line"])))
    assert dict(zip(paths[1:], graph["total_ns"], strict=True)) == truth


def test_scans_follow_a_growing_trace(tmp_path, monkeypatch):
    monkeypatch.setattr(memory_levels, "_SETTLING_NS", 100_000)
    rows, path = random_allocations(8, 400), tmp_path / "live.tick"
    with heap_writer(path) as writer, Explorer(path) as explorer:
        levels = Levels(explorer.lookups, Selection(), is_live=True, has_plots=True)
        leaks = ByStack(explorer.lookups, Selection(), Wanted("leaked"))
        made, freed = set(), set()
        for table, columns in chunks_of(rows, 20):
            save(writer, [(table, columns)])
            explorer.refresh()
            (freed if table == "frees" else made).update(columns["allocation_id"].tolist())
            unfreed = [row for row in rows if row["allocation_id"] in made - freed]
            assert sums_of(finish(leaks)) == true_sums(unfreed)
            held = sum(pool["live_bytes"] for pool in finish(levels).pools())
            assert held == sum(row["size"] for row in unfreed)
        assert levels.figures() == true_figures(rows, Selection())
