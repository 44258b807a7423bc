"""Allocations and frame images, from the recorder to their tables."""

import os
import signal

import numpy as np
import pytest
from support import holder_of, wait_until

from tickscope.collector import dxt1
from tickscope.model.tables import STORED
from tickscope.store.reader import TraceReader

NATIVE = "from tickscope.recorder._native import alloc, free, frame_image"


def lives(run):
    names = ("pool", "address", "size", "alloc_ns", "free_ns")
    return [tuple(row[name] for name in names) for row in run.rows("allocations")]


def stored(path, table):
    reader = TraceReader(str(path))
    return [reader.rows(table, frame) for frame in reader.frames(STORED[table].tag)]


def decode(data, width, height):
    """DXT1 as its specification has it, one pixel at a time."""
    pixels = np.zeros((height, width, 3))
    for block, (first, second, selectors) in enumerate(np.frombuffer(data, "<u2,<u2,<u4").tolist()):
        one, other = (
            np.array([(color >> 11) / 31, (color >> 5 & 63) / 63, (color & 31) / 31]) * 255
            for color in (first, second)
        )
        between = [(2 * one + other) / 3, (one + 2 * other) / 3]
        palette = [one, other, *(between if first > second else [(one + other) / 2, 0])]
        top, left = divmod(block, width // 4)
        for place in range(16):
            pixels[top * 4 + place // 4, left * 4 + place % 4] = palette[selectors >> 2 * place & 3]
    return pixels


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
    (journal,) = wait_until(lambda: list(work.folder.glob("*.waiting")))
    written = journal.stat().st_mtime_ns
    wait_until(lambda: journal.stat().st_mtime_ns > written)  # so that save has ended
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
    assert not journal.exists()


@pytest.mark.parametrize(
    "colors",
    [[(9, 200, 77)], [(255, 0, 0), (0, 255, 0)], [(0, 99, 255), (255, 99, 0), (85, 99, 170)]],
)
def test_dxt1_keeps_colours_that_lie_on_a_line(colors):
    rgb = np.array(colors, np.uint8)[np.random.default_rng(0).integers(len(colors), size=(8, 12))]
    rgb[::4, ::4], rgb[::4, 1::4] = colors[0], colors[len(colors) > 1]
    rgba = np.dstack([rgb, np.zeros((8, 12), np.uint8)])
    assert np.abs(decode(dxt1.compress(rgba), 12, 8) - rgb).max() <= 4.2


def test_images_of_any_size_arrive_whole_at_their_frame(work):
    rows, columns = np.mgrid[:301, :1023]
    large = np.dstack([rows % 256, columns // 4, rows * 0, rows * 0]).astype(np.uint8)
    (work.folder / "large.rgba").write_bytes(large.tobytes())
    source = f"""
        {NATIVE}
        for _ in range(3):
            spend(10); ts.frame()
        spend(5)
        assert frame_image(open("large.rgba", "rb").read(), 1023, 301, 0, False)
        assert frame_image(bytes(64), 4, 4, 1, True) and frame_image(bytes(4), 1, 1, 200, False)
        assert not frame_image(bytes(63), 4, 4, 0, False) and not frame_image(b"", 0, 0, 0, False)
        """
    run = work.run(source, exact=True)
    names = ("time_ns", "width", "height", "flipped")
    assert sorted(tuple(row[name] for name in names) for row in run.rows("images")) == [
        (10, 4, 4, False),
        (20, 4, 4, True),
        (35, 1024, 304, False),
    ]
    data = stored(work.output, "images")[0]["dxt1"][:1].data
    assert data == dxt1.compress(large)
    assert np.abs(decode(data[-2048:], 1024, 4)[0, :1023] - large[300, :, :3]).max() < 6


@pytest.mark.parametrize("flags", [(), ("--wait",)])
def test_an_image_larger_than_the_buffer_does_not_cost_zones(work, flags):
    source = f"""
        {NATIVE}
        frame_image(bytes(4 << 20), 1024, 1024, 0, False)
        for _ in range(1000):
            with ts.zone("after"): pass
        """
    run = work.run(source, "--buffer-size", "1M", *flags, problems=None)
    assert run.counts == {"after": 1000}
    assert (len(run.rows("images")), run.problems.get("dropped_events", 0)) == (
        (1, 0) if flags else (0, 1)
    )
