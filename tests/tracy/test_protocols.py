"""The tables of the protocol, against those that a compiler made from Tracy's headers."""

import json

import pytest
from support import shared

from tickscope.formats.tracy_wire.protocols import RELEASES, protocol


@pytest.mark.parametrize("version", [69, 74, 76, 82])
def test_every_event_has_its_published_layout(version):
    published = json.loads(shared("tracy/wire-events.json")[0].read_text())["protocols"]
    theirs, ours = published[str(version)], protocol(version)
    assert ours.welcome.size == theirs["welcome"]["size"]
    assert list(ours.events) == [each["name"] for each in theirs["events"]]
    for expected, event in zip(theirs["events"], ours.events.values(), strict=True):
        assert (event.id, event.size) == (expected["id"], expected["size"]), event
        assert sorted(event.takes) == sorted(expected.get("takes", [])), event
        assert event.time_bias == expected.get("time_bias", 0), event
        assert event.tail_bias == expected.get("tail", {}).get("length_bias", 0), event
        offsets = {field["offset"] for field in expected["fields"]}
        assert {field.offset for field in event.fields if field.type != "u56"} <= offsets, event


def test_other_versions_have_as_many_events_as_their_headers():
    counts = {version: len(protocol(version).events) for version in RELEASES}
    assert counts.items() >= {63: 110, 64: 111, 66: 112, 72: 115}.items()
