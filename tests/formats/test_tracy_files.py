"""Real captures by stock Tracy, against the program's ground truth and the stock loader's dumps."""

import contextlib
import gzip
import json
import random
import struct
from collections import Counter

import lz4.block
import pytest
from everything import check_everything, tables
from support import shared
from tracy_rules import payload_of

import tickscope as ts
from tickscope.formats.tracy_file.container import UnreadableError
from tickscope.formats.tracy_file.passing.context import Changes
from tickscope.formats.tracy_file.passing.passage import Passage
from tickscope.formats.tracy_file.versions import PORTABLE
from tickscope.model.tables import COLUMNS
from tickscope.store.compression import zstd

CAPTURES = [f"{version}/everything" for version in ("0.11.1", "0.12.2", "0.13.1", "0.14.0")] + [
    "0.13.1/everything-sampled"
]


def capture(name, suffix=".tracy"):
    return shared(f"tracy/captures/{name}{suffix}")[0]


def packed(data, magic=b"tr\xfdP\1\1", compress=zstd.compress):
    blocks = [compress(data[start : start + 65536]) for start in range(0, len(data), 65536)]
    return magic + b"".join(len(block).to_bytes(4, "little") + block for block in blocks)


@pytest.mark.parametrize("name", CAPTURES[:4])
def test_a_capture_holds_what_the_program_did(name):
    check_everything(capture(name), has_values=not name.startswith("0.11"))


@pytest.mark.parametrize("name", CAPTURES)
def test_times_are_those_that_the_stock_loader_holds(name):
    dump, found = (
        json.loads(gzip.decompress(capture(name, ".dump.json.gz").read_bytes())),
        tables(capture(name)),
    )
    tids = {row["track_id"]: row["tid"] for row in found["tracks"]}
    zones = [
        (
            tids[row["track_id"]],
            row["depth"],
            row["start_ns"],
            row["start_ns"] + row["dur_ns"],
            row["line"],
        )
        for row in sorted(found["zones"], key=lambda row: row["zone_id"])
    ]
    assert zones == [
        (thread["id"], zone["depth"], zone["start"], zone["end"], zone["line"])
        for thread in dump["threads"]
        for zone in thread["zones"]
    ]
    assert [(row["time_ns"], tids[row["track_id"]]) for row in found["messages"]] == [
        (each["time"], each["thread"]) for each in dump["messages"]
    ]
    assert sorted(
        (row["alloc_ns"], row["free_ns"] or -1) for row in found["allocations"]
    ) == sorted((each["alloc"], each["free"]) for pool in dump["memory"] for each in pool["events"])
    assert [row["start_ns"] for row in found["frames"] if row["set"] == "main"] == [
        each[0] for each in dump["frames"][0]["frames"][1:-1]
    ]
    assert len(found["samples"]) == dump["samples"]
    # What is not kept, for its impossible times, is counted.
    lost = sum(row["count"] for row in found["problems"])
    assert (
        len(found["cpu_slices"]) + len(found["turns"]) + lost
        == dump["context_switches"] + dump["context_switches_per_cpu"]
    )


def test_samples_have_their_stacks():
    samples = tables(capture(CAPTURES[-1]))["samples"]
    hot, warm = (
        sum(row["weight_ns"] for row in samples if any(name in each for each in row["stack"]))
        for name in ("burn_hot", "burn_warm")
    )
    assert hot / warm == pytest.approx(3, rel=0.2)


def test_every_compression_gives_the_same(tmp_path):
    for name in CAPTURES[2::2]:
        data, truth = payload_of(capture(name)), tables(capture(name))
        (tmp_path / "old-zstd").write_bytes(packed(data, b"tZst"))
        (tmp_path / "old-lz4").write_bytes(
            packed(data, b"tlZ\4", lambda block: lz4.block.compress(block, store_size=False))
        )
        for path in [
            *(capture(name, f"-{kind}.tracy") for kind in ("lz4", "lz4hc", "zstd-j3")),
            *tmp_path.iterdir(),
        ]:
            found = tables(path)
            for table in ("zones", "messages", "frames", "gpu_zones"):
                assert [row.get("start_ns", row.get("text")) for row in found[table]] == [
                    row.get("start_ns", row.get("text")) for row in truth[table]
                ]
            assert Counter(str(row["stack"]) for row in found["samples"]) == Counter(
                str(row["stack"]) for row in truth["samples"]
            )


def test_a_cut_file_is_read_up_to_the_cut_or_refused(tmp_path):
    data, outcomes = payload_of(capture(CAPTURES[3])), Counter()
    whole = {(row["name"], row["start_ns"]) for row in tables(capture(CAPTURES[3]))["zones"]}
    for size in random.Random(0).sample(range(len(data)), 40):
        (tmp_path / "cut.tracy").write_bytes(packed(data[:size]))
        try:
            found = tables(tmp_path / "cut.tracy")
        except ts.TickscopeError as error:
            outcomes["it ends too soon" in str(error)] += 1
        else:
            outcomes["read"] += 1
            assert {(row["name"], row["start_ns"]) for row in found["zones"]} <= whole
            assert "damaged_input" in [row["kind"] for row in found["problems"]]
    assert set(outcomes) == {True, "read"}


def test_nonsense_never_crashes_or_allocates_much(tmp_path):
    data, generator, opened, passed = payload_of(capture(CAPTURES[3])), random.Random(1), 0, 0
    for _ in range(150):
        changed = bytearray(data)
        for _ in range(generator.choice([1, 6])):
            # Zones fill the middle, and all the other kinds lie at the ends.
            place = generator.choice(
                [
                    generator.randrange(len(data)),
                    generator.randrange(9000),
                    -generator.randrange(9, 14000),
                ]
            )
            changed[place : place + 8] = generator.choice(
                [
                    b"\xff" * 8,
                    bytes(8),
                    struct.pack("<q", 2**63 - 1),
                    generator.randbytes(1) + changed[place + 1 : place + 8],
                ]
            )
        (tmp_path / "bad.tracy").write_bytes(packed(bytes(changed)))
        with contextlib.suppress(UnreadableError), (tmp_path / "bad.tracy").open("rb") as file:
            passed += bool(Passage(file, changes=Changes(PORTABLE, ["images"])).last_ns)
        try:
            with ts.open(tmp_path / "bad.tracy") as trace:
                opened += bool(trace.stats() and [list(trace.table(name)) for name in COLUMNS])
        except ts.TickscopeError:
            continue
    assert (opened > 75, passed > 50) == (True, True)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (packed(b"tracy\0\x0f\0"), "Tracy 0.15.0, and 0.9.0 to 0.14.0 can be read; upgrade"),
        (packed(b"tracy\0\x08\2"), "tracy-update"),
        (packed(b"something else"), "is not one"),
        (b"tr\xfdP\7\1", "unknown kind"),
        (b"tr\xfdP\0\1\4\0\0\0\xff\xff\xff\xff", "cannot be decompressed"),
        (b"tr\xfdP\1\1\xff\xff\xff\xff", "ends too soon"),
    ],
)
def test_what_cannot_be_read_gets_one_clear_line(work, data, words):
    (work.folder / "any.name").write_bytes(data)
    process = work.cli("stats", "any.name")
    assert (process.returncode, process.stderr.count("\n"), words in process.stderr) == (1, 1, True)
