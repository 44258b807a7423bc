"""Small `.tracy` files, written here from the format's description, with what no real capture has."""

import io
import struct

import pytest

import tickscope as ts
from tickscope.formats.tracy_file.passing.context import Changes
from tickscope.formats.tracy_file.passing.passage import Passage
from tickscope.store.compression import zstd

VERSIONS = [
    (0, 9, 0),
    (0, 10, 0),
    (0, 11, 1),
    (0, 11, 2),
    (0, 12, 2),
    (0, 12, 4),
    (0, 13, 2),
    (0, 13, 4),
    (0, 14, 0),
]
STRINGS = ["", "work", "game.cpp", "SIGSEGV\nat 0", "level 1", "world", "main", "other"]
TID, OTHER_TID, KERNEL = 77, 88, 0xFFFFFFFF81000000


def pack(fields, *values):
    return struct.pack("<" + fields, *values)


def listed(*items, count="Q"):
    return pack(count, len(items)) + b"".join(items)


def text(string, count="Q"):
    return pack(count, len(string)) + string.encode()


def index(string):
    return (STRINGS.index(string) + 1).to_bytes(3, "little")


def reference(string):
    return pack("QB", STRINGS.index(string), 3)


def payload(version):
    def since(first, data):
        return data if version >= first else b""

    cores = listed(pack("I", 0) + listed(pack("I", 0)))
    section = listed(
        (10).to_bytes(6, "little") + (-1).to_bytes(6, "little", signed=True) + index("level 1")
    )
    child = pack("hqII", -1, 10, 0, 0) + pack("q", 5)
    unfinished = pack("hqII", -1, 100, 0, 1) + child + pack("q", -116)
    gpu_zone = (
        pack("qqh3xH", 20, 30, -1, 0)
        + listed()
        + pack("qq", 1, 4)
        + since((0, 12, 4), pack("H", 1))
    )
    counters = listed(pack("H", 1) + listed(pack("qd", 1, 2.0)))
    parts = [
        b"tracy" + bytes(version) + (pack("q", 0) if version < (0, 12, 3) else b""),
        pack("qdqQQq17x", 1, 1.0, 1000, 0, 5, 0) + since((0, 9, 2), b"\0"),
        text("") + text("game") + pack("QQ", 0, 0) + text(""),
        listed(pack("I", 0) + (listed(pack("I", 0) + cores) if version >= (0, 11, 2) else cores)),
        pack("QqQI", TID, 900, 3, 1),  # the crash
        listed(
            pack("QB", 0, 1) + listed(pack("qi", 0, -1), pack("qi", 10, -1), pack("qi", 40, -1))
        ),
        listed(pack("H", 2) + section) + listed(pack("H", 2) + index("world"))
        if version >= (0, 13, 5)
        else since((0, 13, 4), section),
        listed(*(pack("Q", handle) + text(string) for handle, string in enumerate(STRINGS))),
        listed(pack("QQ", 3, 3))
        + listed(pack("QQ", TID, 6))
        + listed(pack("QQQ", OTHER_TID, 7, 6)),
        listed(pack("Q", 0)) + listed(pack("Q", 0), pack("Q", OTHER_TID)),  # which lacks the thread
        listed()
        + listed(pack("Q", 0))
        + listed(bytes(9) + reference("work") + reference("game.cpp") + pack("II", 7, 0)),
        listed() + listed() + listed(),  # counts and locks
        listed(
            pack("Qq", 9, 50)
            + reference("world")
            + pack("I3x", 0xFFFFFFFF)
            + since((0, 13, 2), b"\0\4")
        ),
        listed(bytes(12)) + pack("QQ", 2, 1),
        listed(
            pack("QQQB", TID, 2, 0, 0)
            + since((0, 11, 1), pack("i", 0))
            + listed(unfinished, count="I")
            + listed(pack("Q", 9))
            + listed() * 2
        ),
        pack("QQ", 1, 0)
        + listed(
            pack("QBQfB3xQ", TID, 0, 1, 1.0, 2, 0)
            + since((0, 12, 4), listed(pack("q", 1) + index("other")))
            + listed(pack("Q", 0) + listed(gpu_zone))
            + since((0, 12, 4), counters)
        ),
        listed() + pack("QQ", 0, 0),  # plots and memory
        listed(listed(pack("Q", KERNEL & (2**62 - 1)), pack("Q", 64), count="H")),
        listed(
            pack("QB3x", 64, 2)
            + b"".join(
                index(name) + index("game.cpp") + pack("IQ", 1, 64) for name in ("work", "main")
            )
        ),
        listed() + text("", "I") + listed(),  # application info and images
        listed(
            pack("Q", TID)
            + listed(pack("qqqBbbQ", 5, 3, 20, 1, 100, 0, 0) + since((0, 11, 3), b"\1"))
        ),
        pack("Q", 1)
        + listed(pack("qqH", 40, -41, 1))
        + listed() * 255
        + listed(pack("QQ", OTHER_TID, 8))
        + listed(),
        pack("QQ", 1, 1)
        + listed(
            pack("Q", 64) + index("main") + index("game.cpp") + pack("I3x3xIB", 1, 0, 0) + b"\2\0\0"
        ),
        listed(pack("Q", 64) + text("ab", "I")) + listed(),
        listed(
            pack("Q", KERNEL)
            + listed(pack("q", 7), pack("q", 1))
            + listed() * 4
            + listed(pack("q", 9))
        ),
        listed(text("game.cpp", "I") + text("int main;", "I")),
    ]
    block = zstd.compress(b"".join(parts))
    return b"tZst" + pack("I", len(block)) + block


@pytest.mark.parametrize("version", VERSIONS)
def test_every_layout_is_read_to_its_end(tmp_path, version):
    (tmp_path / "made.tracy").write_bytes(payload(version))
    trace = ts.open(tmp_path / "made.tracy")

    def rows(table, columns):
        return sorted(tuple(row[name] for name in columns.split()) for row in trace.table(table))

    assert rows("zones", "name track start_ns dur_ns open") == [
        ("work", "main", 100, 900, True),
        ("work", "main", 110, 5, False),
    ]
    assert rows("frames", "start_ns dur_ns") == [(10, 40)]
    assert rows("sections", "name dur_ns open") == [
        ("world: " * (version >= (0, 13, 5)) + "level 1", 990, True)
    ] * (version >= (0, 13, 4))
    assert rows("messages", "time_ns text level track") == [
        (50, "world", "error" if version >= (0, 13, 2) else "info", "main"),
        (900, "SIGSEGV\nat 0", "fatal", "main"),
    ]
    assert rows("processes", "name cause") == [("game", "crashed: SIGSEGV at 0")]
    assert rows("stack_frames", "stack_id function")[:2] == [(1, "main"), (2, "work")]
    assert rows("stack_frames", "stack_id function address")[2][1:] == (hex(KERNEL), KERNEL)
    assert rows("gpu_zones", "context cpu_start_ns start_ns dur_ns") == [
        ("Vulkan context 0", 20, 30, 4)
    ]
    assert rows("plots", "name time_ns value") == [("Vulkan context 0: other", 20, 2.0)] * (
        version >= (0, 12, 4)
    )
    assert rows("cpu_slices", "cpu track start_ns dur_ns") == [
        (0, "other: main", 40, 960),
        (1, "main", 8, 20),
    ]
    assert rows("symbols", "name address size") == [("main", 64, 2)]
    assert rows("hardware_samples", "time_ns event address") == [
        (7, "cycle", KERNEL),
        (8, "cycle", KERNEL),
        (9, "branch_miss", KERNEL),
    ]
    assert trace._reader.source("game.cpp").text == "int main;"
    assert {kind for (kind,) in rows("problems", "kind")} == {
        "process_killed",
        "open_zones",
    }


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("newest", [(0, 11, 1), (0, 12, 2), (0, 13, 0), (0, 14, 0)])
def test_a_copy_has_the_older_of_two_layouts(version, newest):
    copy = bytearray()
    passage = Passage(io.BytesIO(payload(version)), copy.extend, Changes(newest))
    assert copy == zstd.decompress(payload(min(version, newest))[8:])
    assert set(+passage.context.lost) == {
        what
        for what, since in (
            ("values of GPU counters", (0, 12, 4)),
            ("levels of messages", (0, 13, 2)),
            ("sections", (0, 13, 4)),
        )
        if version >= since > newest
    }
    assert [row["kind"] for row in passage.problems()] == ["process_killed", "open_zones"]
