"""Allocations, from the recorder to their table."""

import os
import signal

import numpy as np
from support import holder_of, wait_until

from tickscope.model.tables import STORED
from tickscope.store.reader import TraceReader

NATIVE = "from tickscope.recorder._native import alloc, free"


def lives(run):
    names = ("pool", "address", "size", "alloc_ns", "free_ns")
    return [tuple(row[name] for name in names) for row in run.rows("allocations")]


def stored(path, table):
    reader = TraceReader(str(path))
    return [reader.rows(table, frame) for frame in reader.frames(STORED[table].tag)]


def test_frees_are_paired_by_pool_and_mistakes_are_counted(work):
    source = f"""
        {NATIVE}
        class Index:
            def __index__(self): return 32
        alloc(16, 1); alloc(16, 2, pool="gpu"); spend(10)
        free(16, "gpu"); alloc(address=Index(), size=3); spend(10)
        alloc(32, 4); alloc(2**64 - 1, 5); spend(10)
        free(2**64 - 1); free(48); free(0); alloc("x", 1); alloc(1, -1); alloc(1, 1.5); free(None)
        """
    run = work.run(source, exact=True, problems=None)
    assert lives(run) == [
        ("default", 16, 1, 0, None),
        ("gpu", 16, 2, 0, 10),
        ("default", 32, 3, 10, 20),
        ("default", 32, 4, 20, None),
        ("default", 2**64 - 1, 5, 20, 30),
    ]
    assert run.problems == {"double_allocations": 1, "unmatched_frees": 1, "bad_values": 4}


def test_an_address_is_reused_across_threads_and_each_process_has_its_own(work):
    source = f"""
        {NATIVE}
        import threading
        full, empty = threading.Semaphore(0), threading.Semaphore(1)
        def consume():
            for _ in range(2000):
                full.acquire(); free(8); empty.release()
        alloc(4, 0)
        if not os.fork():
            alloc(4, 0); free(4); os._exit(0)
        os.wait()
        thread = threading.Thread(target=consume); thread.start()
        for size in range(1, 2001):
            empty.acquire(); alloc(8, size); full.release()
        thread.join()
        """
    rows = sorted(lives(work.run(source)), key=lambda row: row[3])
    assert [row[4] is None for row in rows[:2]] == [True, False]
    assert [row[2] for row in rows[2:]] == list(range(1, 2001))
    times = [time for row in rows[2:] for time in row[3:]]
    assert times == sorted(times)


def test_allocations_outlast_their_collector(work):
    # The clock stands still after the second group, which so waits behind the watermark.
    source = f"""
        {NATIVE}
        alloc(1, 10); alloc(2, 20); free(2); spend(10**9)
        alloc(3, 30); ts.message("saved")
        print(flush=True); sys.stdin.readline()
        spend(1); free(1); free(3); alloc(2, 40)
        """
    process = work.spawn_run(source, env={"TICKSCOPE_CLOCK": "manual", "TMPDIR": str(work.folder)})
    process.stdout.readline()
    wait_until(lambda: len(lives(work.read())) == 2 and work.read().rows("messages"))
    os.kill(holder_of(work.output), signal.SIGKILL)
    process.communicate("\n")

    run, second = work.read(), 10**9
    assert run.problems == {"collector_died": 1}
    assert [row[1:] for row in lives(run)] == [
        (1, 10, 0, second + 1),
        (2, 20, 0, 0),
        (3, 30, second, second + 1),
        (2, 40, second + 1, None),
    ]
    ids = [chunk["allocation_id"] for chunk in stored(work.output, "allocations")]
    assert np.concatenate(ids).tolist() == [0, 1, 2, 3]
    assert not list(work.folder.glob("tickscope-*"))
