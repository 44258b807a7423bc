"""Frame images, from an array of any kind to the trace."""

import numpy as np
import pytest
from everything import stored
from pictures import decode, pictures

import tickscope as ts
from tickscope.collector.events import dxt1

ROUNDING = 4.2  # of a colour to 16 bits


@pytest.mark.parametrize(
    "colors",
    [[(9, 200, 77)], [(255, 0, 0), (0, 255, 0)], [(0, 99, 255), (255, 99, 0), (85, 99, 170)]],
)
def test_dxt1_keeps_colours_that_lie_on_a_line(colors):
    rgb = np.array(colors, np.uint8)[np.random.default_rng(0).integers(len(colors), size=(8, 12))]
    rgb[::4, ::4], rgb[::4, 1::4] = colors[0], colors[len(colors) > 1]
    rgba = np.dstack([rgb, np.zeros((8, 12), np.uint8)])
    assert np.abs(decode(dxt1.compress(rgba), 12, 8) - rgb).max() <= ROUNDING


def test_images_of_any_size_arrive_whole_at_their_frame(work):
    rows, columns = np.mgrid[:301, :1023]
    large = np.dstack([rows % 256, columns // 4, rows * 0, rows * 0]).astype(np.uint8)
    (work.folder / "large.rgba").write_bytes(large.tobytes())
    source = """
        def shaped(data, *shape): return memoryview(data).cast("B", shape)
        for _ in range(3):
            spend(10); ts.frame()
        spend(5)
        ts.frame_image(shaped(open("large.rgba", "rb").read(), 301, 1023, 4), max_size=None)
        ts.frame_image(shaped(bytes(64), 4, 4, 4), lag=1, flipped=True)
        ts.frame_image(shaped(bytes(1), 1, 1), lag=200)
        spend(1); ts.frame_image(shaped(bytes(1920 * 1080), 1080, 1920))
        spend(1); ts.frame_image(shaped(bytes(9000), 1, 9000), max_size=100)
        assert "numpy" not in sys.modules
        """
    run = work.run(source, exact=True)
    names = ("time_ns", "width", "height", "flipped")
    assert sorted(tuple(row[name] for name in names) for row in run.rows("images")) == [
        (10, 4, 4, False),
        (20, 4, 4, True),
        (35, 1024, 304, False),
        (36, 480, 272, False),
        (37, 100, 4, False),
    ]
    data = stored(work.output, "images")[0]["dxt1"][:1].data
    assert data == dxt1.compress(large)
    assert np.abs(decode(data[-2048:], 1024, 4)[0, :1023] - large[300, :, :3]).max() < 6


def random_layout(chance):
    """An array, the arguments that go with it, and the colours that it stands for."""
    channels, step = chance.choice([0, 1, 3, 4]), int(chance.integers(1, 4))
    kind = np.dtype(chance.choice(list("?BHhiIqQefd")))
    blocks = chance.integers(256, size=(*chance.integers(2, 5, 2), max(channels, 1)))
    blocks = blocks // 128 * 255 if kind == "?" else blocks
    wanted = blocks.repeat(4, 0).repeat(4, 1)
    array = wanted.repeat(step, 0).repeat(step, 1)
    array = (array / 255 if kind.kind == "f" else array * 257 if kind == "u2" else array).astype(
        kind
    )
    keywords = {"max_size": max(wanted.shape[:2]), "transposed": chance.random() < 0.5}
    array = array.swapaxes(0, 1) if keywords["transposed"] else array
    if not channels or chance.random() < 0.3:
        array = array.transpose(2, 0, 1) if channels else array[..., 0]
    # The same values, with the axes in another order and direction in memory.
    order, ways = chance.permutation(array.ndim), chance.choice([1, 1, -1], array.ndim)
    turned = tuple(slice(None, None, way) for way in ways)
    if chance.random() < 0.7:
        array = array.transpose(order)[turned].copy()[turned].transpose(np.argsort(order))
    return array, keywords, wanted[..., :3]


def test_every_layout_and_number_type_gives_its_colours(tmp_path):
    chance = np.random.default_rng(0)
    cases = [random_layout(chance) for _ in range(300)]
    for kind, values, levels in [
        *((kind, [np.nan, -np.inf, -1, 2, np.inf], [0, 0, 0, 255, 255]) for kind in "efd"),
        *((kind, [-300, -1, 100, 256, 9000], [0, 0, 100, 255, 255]) for kind in "hiq"),
    ]:
        array, wanted = np.array([values], kind).repeat(4, 1), np.repeat(levels, 4)[:, None]
        cases.append((array, {}, wanted))
    with ts.record(tmp_path / "out.tick", disable="samples,scheduler"):
        for array, keywords, _ in cases:
            ts.frame_image(array, **keywords)
    for found, (array, keywords, wanted) in zip(
        pictures(tmp_path / "out.tick"), cases, strict=True
    ):
        assert np.abs(found - wanted).max() <= ROUNDING, (array.dtype, array.strides, keywords)


def test_what_is_no_image_is_counted_and_explained(work):
    source = """
        import ctypes
        class OnDevice:
            def __array__(self): raise RuntimeError("copy it to the host first")
        byte = ctypes.c_uint8
        for image in (
            None, bytes(48), (byte * 2 * 5 * 5)(), (byte * 0 * 5)(), OnDevice(),
            (ctypes.c_uint16.__ctype_be__ * 4 * 4)(),
        ):
            ts.frame_image(image)
        ts.frame_image((byte * 3 * 8 * 4)())
        """
    run = work.run(source, problems=["bad_images"])
    assert (run.problems, len(run.rows("images"))) == ({"bad_images": 6}, 1)
    details = " ".join(row["detail"] for row in run.rows("problems"))
    for words in ("NoneType", "not (48,); use memoryview", "not (5, 5, 2)", "no pixels", "host"):
        assert words in details


@pytest.mark.parametrize(
    ("keywords", "error"),
    [({"lag": -1}, ValueError), ({"lag": 256}, ValueError), ({"max_size": 1.5}, TypeError)],
)
def test_mistakes_in_the_call_raise_with_no_recording_too(keywords, error):
    ts.frame_image("not even looked at")
    with pytest.raises(error, match=f"{next(iter(keywords))} must be an int from"):
        ts.frame_image(np.zeros((4, 4)), **keywords)


@pytest.mark.parametrize("flags", [(), ("--wait",)])
def test_an_image_larger_than_the_buffer_does_not_cost_zones(work, flags):
    source = """
        ts.frame_image(memoryview(bytes(1 << 20)).cast("B", (1024, 1024)), max_size=None)
        for _ in range(1000):
            with ts.zone("after"): pass
        """
    run = work.run(source, "--buffer-size", "1M", *flags, problems=None)
    assert run.counts == {"after": 1000}
    assert (len(run.rows("images")), run.problems.get("dropped_images", 0)) == (
        (1, 0) if flags else (0, 1)
    )


def test_threads_and_a_forked_child_keep_their_images_apart(work):
    source = """
        import threading
        def show(level):
            for _ in range(3):
                pixels = memoryview(bytes([level]) * 400 * 400).cast("B", (400, 400))
                ts.frame_image(pixels)
        if not os.fork():
            show(0); os._exit(0)
        threads = [threading.Thread(target=show, args=(level,)) for level in (99, 255)]
        for thread in threads: thread.start()
        for thread in threads: thread.join()
        os.wait()
        """
    run = work.run(source, "--wait", "--buffer-size", "1M", problems=None)
    assert set(run.problems) <= {"waited"}
    assert len({row["pid"] for row in run.rows("images")}) == 2
    batches = [rows["dxt1"] for rows in stored(work.output, "images")]
    found = [batch[row : row + 1].data for batch in batches for row in range(len(batch.lengths))]
    flat = [dxt1.compress(np.full((400, 400, 4), level, np.uint8)) for level in (0, 99, 255)]
    assert sorted(found) == sorted(flat * 3)
