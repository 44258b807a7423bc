"""`--memory`: the allocations of Python and NumPy."""

import numpy as np
import pytest

from tickscope.model.errors import OptionError
from tickscope.model.options import make_options
from tickscope.model.tables import STORED
from tickscope.store.reader import TraceReader


def made_in(run, function):
    return [row for row in run.rows("allocations") if (row["stack"] or [""])[-1] == function]


def large(rows):
    return [
        (row["pool"], row["size"] // 1000, row["free_ns"] is None)
        for row in rows
        if row["size"] >= 100_000
    ]


def test_exact_tracking_shows_the_leaks_and_not_the_modules(work):
    work.write("mine.py", "table = bytes(500_000)")
    run = work.run(
        """
        import decimal, mine, threading
        kept = []
        def leak():
            for size in range(1000, 1050): kept.append(bytes(size))
        def churn():
            block = bytearray(100_000); block *= 2
        leak()
        thread = threading.Thread(target=churn, name="churner"); thread.start(); thread.join()
        with ts.zone("markup"): ts.message(1.5)
        """,
        "--memory=exact",
    )
    leaks = [row for row in made_in(run, "leak") if row["size"] > 1000]
    assert np.diff([row["size"] for row in leaks]).tolist() == [1] * 49
    assert {(row["free_ns"], *row["stack"]) for row in leaks} == {(None, "<module>", "leak")}
    assert large(made_in(run, "churn")) == [("python", 100, False), ("python", 200, False)]
    assert [row["name"] for row in run.rows("tracks")] == ["MainThread", "churner"]
    rows = run.rows("allocations")
    live = [row for row in rows if row["free_ns"] is None]
    assert large(live) == [("python", 500, True)]
    assert sum(row["size"] for row in live) < 500_000 + 55_000 + 30_000
    assert not [row for row in rows if "Resolver.resolve" in (row["stack"] or ())]


def test_new_code_at_an_old_address_gets_its_own_stack(work):
    run = work.run(
        """
        import gc
        for number in range(10):
            exec(f"def f{number}(): bytes(100_000)", globals(), made := {})
            made.popitem()[1](); gc.collect()
        """,
        "--memory=exact",
    )
    rows = [row for row in run.rows("allocations") if row["size"] // 1000 == 100]
    assert [row["stack"][-1] for row in rows] == [f"f{number}" for number in range(10)]


def test_samples_add_up_to_the_truth(work):
    # The manual clock seeds the sampling. Each sum has a standard error under 3%.
    run = work.run(
        """
        from itertools import repeat
        def small():
            for _ in repeat(0, 60_000): bytes(100 - sys.getsizeof(b""))
        def medium():
            return [*map(bytes, repeat(3000 - sys.getsizeof(b""), 2000))]
        small(); kept = medium(); ts.alloc(1, 5)
        """,
        *("--memory-interval", "4096"),
        exact=True,
    )
    reader = TraceReader(str(run.path))
    chunks = [reader.rows("allocations", each) for each in reader.frames(STORED["allocations"].tag)]
    sizes, weights = (
        np.concatenate([each[name] for each in chunks]) for name in ("size", "weight")
    )
    assert weights[sizes == 100].sum() == pytest.approx(6e6, rel=0.15)
    assert weights[sizes == 3000].sum() == pytest.approx(6e6, rel=0.15)
    assert weights[sizes == 5][-1] == 0
    assert (sizes == 100).sum() < 2000
    assert all(row["free_ns"] is not None for row in made_in(run, "small") if row["size"] == 100)
    assert all(row["free_ns"] is None for row in made_in(run, "medium") if row["size"] == 3000)
    assert ("memory_interval", 4096) in reader.definitions["notes"].values()


def test_numpy_is_followed_once_the_program_imports_it(work):
    run = work.run(
        """
        assert "numpy" not in sys.modules
        import numpy as np, threading
        def arrays():
            kept.append(np.zeros(4_000_000, "u1"))
            grown = np.empty(5_000_000, "u1"); grown.resize(6_000_000, refcheck=False)
        kept = []
        thread = threading.Thread(target=arrays); thread.start(); thread.join()
        if not os.fork():
            kept.clear(); arrays(); os._exit(0)
        os.wait()
        """,
        "--memory",
    )
    expected = [("numpy", 4000, True), ("numpy", 5000, False), ("numpy", 6000, False)]
    assert large(made_in(run, "arrays")) == expected * 2


def test_tracking_comes_and_goes_beside_threads_and_tracemalloc(work):
    work.python(
        """
        import threading, time, tracemalloc
        def busy():
            while not done: [str(number) for number in range(100)]; time.sleep(0.001)
        def mark(): bytes(3_000_000)
        done, threads = False, [threading.Thread(target=busy) for _ in range(2)]
        old = bytes(3_000_000)
        tracemalloc.start()
        with ts.record("0.tick", memory="exact"):
            del old
            mark(); tracemalloc.stop(); mark(); tracemalloc.start()
        tracemalloc.reset_peak(); mark()
        assert tracemalloc.get_traced_memory()[1] > 3_000_000
        tracemalloc.stop()
        for thread in threads: thread.start()
        for name, memory in (("1.tick", True), ("2.tick", "exact")):
            with ts.record(name, memory=memory): mark(); time.sleep(0.02); mark()
        done = True
        """
    )
    for run in map(work.read, ("0.tick", "1.tick", "2.tick")):
        assert large(made_in(run, "mark")) == [("python", 3000, False)] * 2
        assert not run.problems


@pytest.mark.parametrize(
    "keywords",
    [
        {"memory": "all"},
        {"memory": "exact", "memory_interval": 99},
        {"memory_interval": 1},
        {"stacks": 256},
    ],
)
def test_bad_options_are_refused(keywords):
    with pytest.raises(OptionError, match=r"memory|stacks"):
        make_options(None, **keywords)
