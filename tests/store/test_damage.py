import random
import zlib

import pytest
from builders import checked, new_writer, random_zones, write_zones

import tickscope as ts
from tickscope.model.tables import COLUMNS
from tickscope.store import framing
from tickscope.store.reader import TraceReader


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """A trace of many segments, and its true rows."""
    path = tmp_path_factory.mktemp("damage") / "whole.tick"
    events, zones = random_zones(5, 3000)
    write_zones(path, events, segment_zones=100)
    return path, zones


def opened(tmp_path, data):
    (tmp_path / "changed.tick").write_bytes(data)
    return ts.open(tmp_path / "changed.tick")


def kinds(trace):
    return {row["kind"] for row in trace.info(verify=True)["problems"]}


@pytest.mark.once
def test_a_file_cut_anywhere_opens_up_to_its_last_whole_chunk(whole, tmp_path):
    path, zones = whole
    data, reader = path.read_bytes(), TraceReader(str(path))
    ending = reader.frames(framing.END)[0].end
    for size in [16, 17, *random.Random(0).sample(range(16, ending), 80)]:
        with opened(tmp_path, data[:size]) as trace:
            rows = list(trace.table("zones"))
            saved = sum(frame.rows for frame in reader.frames(framing.ZONES) if frame.end <= size)
            assert set(checked(rows[:saved])) <= set(checked(zones))
            assert all(row["open"] for row in rows[saved:])
            assert sorted(row["zone_id"] for row in rows) == list(range(len(rows)))
            assert sum(row["count"] for row in trace.stats()["zones"]) == len(rows)
            assert kinds(trace) - {"open_zones"} == {"truncated"}


def test_early_segments_can_be_removed(whole, tmp_path):
    path, zones = whole
    data, segments = path.read_bytes(), ts.open(path).info()["segments"]
    all_rows = list(ts.open(path).table("zones"))
    assert len(segments) > 10
    for segment in segments[1:]:
        with opened(tmp_path, data[:16] + data[segment["offset"] :]) as trace:
            rows = list(trace.table("zones"))
            # Names, parents and the begins of enclosing zones are all as in the whole trace.
            assert rows == all_rows[-len(rows) :]
            assert {zone["zone_id"] for zone in zones if zone["open"]} <= {
                row["zone_id"] for row in rows
            }
            assert sum(row["total_ns"] for row in trace.stats()["zones"]) == sum(
                row["dur_ns"] for row in rows
            )
            assert trace.info()["problems"][0]["count"] == segment["index"]
            assert kinds(trace) == {"missing_segments"}


@pytest.mark.once
def test_damage_costs_only_the_frames_it_hits_and_is_named(whole, tmp_path):
    path, zones = whole
    generator, truth = random.Random(1), {row[:2] + row[4:] for row in checked(zones)}
    for _ in range(60):
        data = bytearray(path.read_bytes())
        place = generator.randrange(16, len(data) - 600)
        data[place : place + generator.choice([1, 9])] = bytes(
            [data[place] ^ 0xFF]
        ) * generator.choice([1, 9])
        with opened(tmp_path, data) as trace:
            rows = {row[:2] + row[4:] for row in checked(trace.table("zones"))}
            assert rows <= truth
            assert len(rows) > len(truth) - 120
            assert rows == truth or "damaged_chunks" in kinds(trace)


def test_nonsense_with_good_checksums_never_crashes(whole, tmp_path):
    path, _ = whole
    data, reader, generator = path.read_bytes(), TraceReader(str(path)), random.Random(2)
    frames = [frame for frame in reader.all_frames if frame.segment < 2]
    for _ in range(250):
        frame = generator.choice(frames)
        parts = framing.unpack(frame, data[frame.end - frame.length : frame.end])
        name = generator.choice(list(parts))
        part = bytearray(parts[name] or b"\0")
        part[generator.randrange(len(part))] = generator.choice([0, 1, 127, 128, 255])
        payload = framing.Packer().pack(parts | {name: bytes(part)})
        header = framing.pack_header(
            frame._replace(length=len(payload), checksum=zlib.crc32(payload)), reader.salt
        )
        with opened(
            tmp_path, data[: frame.offset] + header + payload + data[frame.end : frames[-1].end]
        ) as trace:
            assert trace.stats(exact=True)["zones"]
            assert sum(len(list(trace.table(table))) for table in COLUMNS)


def test_frames_of_a_later_version_are_skipped(tmp_path):
    events, zones = random_zones(1, 100)
    writer = new_writer(tmp_path / "later.tick")
    writer.flush()
    writer._log.append(b"NEW!", {"anything": b"at all"})
    writer._log.append(framing.DEFINITIONS, {"new_table": b"{}"})
    writer.add_zone_events(events)
    writer.close(int(events["time_ns"].max()))
    with ts.open(tmp_path / "later.tick") as trace:
        assert (checked(trace.table("zones")), kinds(trace)) == (checked(zones), set())


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "is empty"),
        (b"{}" * 20, "not a tickscope trace"),
        (framing.FILE_MAGIC, "not a tickscope trace"),
        (framing.FILE_HEADER.pack(framing.FILE_MAGIC, 2, 0, 0), "upgrade tickscope"),
    ],
)
def test_foreign_files_get_a_clear_error(tmp_path, data, words):
    with pytest.raises(ts.TickscopeError, match=words):
        opened(tmp_path, data)
