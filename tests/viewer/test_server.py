"""Who may ask, what a bad request gets, and what a trace can make the server do."""

import json
import random
import shutil
import socket
import zlib
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import numpy as np
import pytest
from builders import new_writer, random_zones

from tickscope.formats.sink import Sink
from tickscope.model.tables import Section, Site, StackFrame, Track
from tickscope.store import framing
from tickscope.store.columns import Texts
from tickscope.store.reader import TraceReader
from tickscope.viewer import routes
from tickscope.viewer.parameters import Parameters
from tickscope.viewer.shown import Shown

EVERY_ROW = {"zones": "1,2,3,4", "frames": "1.1", "plots": "1.2", "messages": "1", "sections": "1"}
EVERY_ROW |= {"samples": "1", "ghosts": "1", "cores": "0", "load": "0", "locks": "1.3"}
EVERY_ROW |= dict.fromkeys(("suspended", "tasks", "turns", "own_turns", "states", "waits"), "1,9")
REQUESTS = [
    ("state", {"seen": "", "following": "true", "wait_ms": 0}),
    ("overview", {}),
    ("info", {}),
    ("tables", {}),
    ("explain", {"set": "1.1", "budget": 1}),
    ("explain", {"site": 1, "frame": 2}),
    ("annotations", {}),
    ("window", {"start": 0, "end": 10**5, "shift": 12, "depth": 9, **EVERY_ROW}),
    ("window", {"start": 9000, "end": 9100, "shift": 0, **EVERY_ROW}),
    ("statistics", {"name": "s", "order": "name", "ascending": "true", "limit": 5, "tracks": "1"}),
    ("histogram", {"site": 3, "measure": "self_ns", "start": 0, "end": 10**9}),
    ("calls", {"site": 3, "by": "parent", "low": 0, "high": 10**9, "group": "x"}),
    ("calls", {"site": 3, "by": "attribute", "key": "pairs"}),
    ("zone", {"id": 0, "track": 1, "time": 200}),
    ("neighbour", {"id": 0, "track": 1, "time": 200, "find": "after"}),
    ("flows", {"start": 0, "end": 10**9, "tracks": "1", "above": "2", "below": "3"}),
    ("zone-flows", {"id": 0, "track": 1, "time": 200}),
    ("gpu-statistics", {"start": 0, "end": 10**9, "tracks": "1", "order": "count"}),
    ("gpu-zone", {"id": 0, "track": 1, "time": 200}),
    ("zone-gpu", {"id": 0, "track": 1, "time": 200}),
    ("flow-end", {"track": 2, "time": 200, "end": "to"}),
    (
        "flame",
        {"kind": "sandwich", "site": 3, "merge": "4", "drop": "5", "fold": "true", "end": 9000},
    ),
    ("flame", {"kind": "inverted", "brief": "false"}),
    ("frame", {"set": "1.1", "find": "numbered", "index": 3}),
    ("frame", {"set": "1.1", "find": "before", "time": 9000}),
    ("frame", {"set": "1.1"}),
    ("frame-statistics", {"set": "1.1", "budget": 5}),
    ("zone-in-frames", {"set": "1.1", "site": 3, "start": 0, "end": 10**5}),
    ("samples", {"by": "stack", "layer": "python", "within": 3, "image": "", "start": 0}),
    ("sample-flame", {"kind": "sandwich", "site": 1, "state": "running"}),
    ("line-costs", {"frame": 2}),
    ("instructions", {"frame": 2}),
    ("stack", {"id": 2}),
    ("site", {"site": 3}),
    ("messages", {"text": "a", "hide": "debug", "time": 5, "serial": 1, "backwards": "true"}),
    ("source", {"site": 3}),
    ("contention", {"lock": "1.3", "name": "s", "limit": 5, "tracks": "1"}),
    ("waits", {"lock": "1.3", "kind": "lock", "holder": 2, "begun": "true", "end": 9000}),
    ("holder", {"lock": "1.3", "track": 1, "time": 200}),
    ("zone-split", {"id": 0, "time": 200}),
    ("thread-state", {"track": 1, "time": 200}),
    ("tasks", {"order": "dur_ns", "tracks": "9"}),
    ("task", {"track": 9, "time": 200}),
    ("pools", {"start": 5}),
    ("memory-plots", {"pools": "1.3", "start": 0, "end": 10**5, "shift": 8}),
    ("allocation-stacks", {"kind": "all"}),
    ("allocation-tree", {"inverted": "true"}),
    ("allocations", {"stack": 0, "address": "0x0-0xff"}),
    ("memory-map", {"end": 9000}),
    ("image", {"process": 1, "time": 9000}),
    ("parameters", {}),
]


def test_it_listens_on_loopback_only(game):
    port = urlsplit(game.served.url).port
    tables = [Path("/proc/net", name) for name in ("tcp", "tcp6")]
    sockets = [
        line.split()
        for table in tables
        if table.exists()
        for line in table.read_text().splitlines()
    ]
    assert [
        local
        for _, local, _, state, *_ in sockets
        if local.endswith(f":{port:04X}") and state == "0A"
    ] == [f"0100007F:{port:04X}"]


def test_a_body_or_an_endless_request_is_refused_unread(game):
    for header in ({"Content-Length": str(2**40)}, {"Transfer-Encoding": "chunked"}):
        response = game.served.send("api/quit", "POST", **header)
        assert (response.status, response.headers["connection"]) == (413, "close")
    address = ("127.0.0.1", urlsplit(game.served.url).port)
    with socket.create_connection(address, 60) as connection, pytest.raises(ConnectionError):
        connection.sendall(b"GET /" + b"a" * (64 << 20))
    assert game.served.send("").status == 200


def test_nothing_is_served_without_the_token(game, serve):
    served = game.served
    token, other = (urlsplit(each.url).path.strip("/") for each in (served, serve(game.path)))
    assert len(token) == 32
    for path in (
        "/",
        "/main.js",
        "/api/0/info",
        f"/{other}/",
        f"/{token[:-1]}/",
        f"/{token}x/",
        f"/x/{token}/",
        "/%ff/",
    ):
        response = served.send(path)
        assert (response.status, "token" in json.loads(response.body)["error"]) == (403, True)
    assert served.send("/api/quit", "POST").status == 403
    page = served.send("")
    assert (page.status, page.headers["referrer-policy"]) == (200, "no-referrer")
    assert "default-src 'none'" in page.headers["content-security-policy"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8800", "Origin": "http://localhost:8800"}, 200),  # through a tunnel
        ({"Host": "[::1]:8800"}, 200),
        ({"Host": "example.com"}, 403),
        ({"Host": "localhost.example.com"}, 403),
        ({"Host": "127.0.0.1:80@example.com"}, 403),
        ({"Origin": "http://example.com"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_a_foreign_host_or_origin_is_refused(game, headers, status):
    assert game.served.send("api/0/info", **headers).status == status


@pytest.mark.parametrize(
    ("method", "path", "status", "words"),
    [
        ("GET", "../pyproject.toml", 404, "no such file"),
        ("GET", "%2e%2e/app.py", 404, "no such file"),
        ("GET", "api/1/info", 404, "from 0 to 0"),
        ("GET", "api/0/nothing", 404, "the routes are"),
        ("GET", "api/0/stop", 405, "takes POST"),
        ("POST", "api/0/stop", 409, "not being recorded"),
        ("GET", "api/0/window?start=0&end=9", 400, "shift is missing"),
        ("GET", "api/0/window?start=0&end=999999999&shift=0", 400, "raise shift"),
        ("GET", "api/0/statistics?start=9&end=1", 400, "is after end"),
        ("GET", "api/0/statistics?order=size", 400, "one of self_ns"),
        ("GET", "api/0/statistics?limit=1e3", 400, "whole number"),
        ("GET", "api/0/source?site=1&path=/etc/passwd", 400, "no parameter 'path'"),
    ],
)
def test_a_bad_request_is_told_why(game, method, path, status, words):
    response = game.served.send(path, method)
    assert (response.status, words in json.loads(response.body)["error"]) == (status, True)


def test_no_parameter_makes_the_server_fail(game):
    odd = [
        "",
        "-1",
        "0",
        "1.1",
        "2147483647",
        "2147483647.2147483647",
        str(2**62 - 1),
        str(-(2**62)),
        "9" * 30,
        "\0é,",
        "1,1",
    ]
    # These need a capture, a job or a second trace, and have tests of their own.
    others = {"stop", "reopen", "snapshot", "sql", "compare", "compare-detail", "compare-flame"}
    assert {route for route, _ in REQUESTS} | others == set(routes.load())
    for route, parameters in REQUESTS:
        assert game.served.send(f"api/0/{route}?{urlencode(parameters)}").status == 200
        for name in parameters:
            for value in odd:
                response = game.served.send(
                    f"api/0/{route}?{urlencode(parameters | {name: value})}"
                )
                assert response.status in (200, 400), (route, name, value)


def test_nonsense_with_good_checksums_never_fails_a_route(tmp_path):
    writer, generator = new_writer(tmp_path / "whole.tick", leaf_weight=20_000), random.Random(0)
    writer.define("sections", 1, Section(1, "all", 5, 9050, False))
    writer.define("tracks", 9, Track(1, "tasks", "lane"))
    sink = Sink(writer, saves=False)
    events = random_zones(5, 600, (1, 10, 100), deepest=6)[0]
    for number, piece in enumerate(np.array_split(events, 14)):
        times, ones = piece["time_ns"], np.ones(len(piece), int)
        writer.add_zone_events(piece)
        writer.define("stack_frames", number + 1, StackFrame(number // 2, "f", "file.py", number))
        stacks = {"stack_id": ones + number, "waiting": times % 2}
        writer.add_rows(
            "samples", {"track_id": ones, "time_ns": times, "weight_ns": ones, **stacks}
        )
        writer.add_rows(
            "plots", {"site_id": 2 * ones, "track_id": ones, "time_ns": times, "value": times / 3}
        )
        ends = {"from_track_id": ones, "from_ns": times, "to_track_id": 2 * ones}
        writer.add_rows("flows", {"site_id": ones, **ends, "to_ns": times + 50})
        writer.add_rows(
            "messages",
            {
                "site_id": ones,
                "track_id": ones,
                "time_ns": times,
                "text": Texts.of("a" * len(ones)),
            },
        )
        writer.add_rows(
            "frames",
            {
                "site_id": ones,
                "process_id": ones,
                "index": number * ones,
                "start_ns": times,
                "dur_ns": ones,
                "open": 0 * ones,
                "marker_id": ones,
            },
        )
        stretch = {"start_ns": times, "dur_ns": np.diff(times, append=times[-1]).clip(0)}
        for table in ("waits", "holds", "cpu_slices", "off_cpu"):
            sink.columns(table, site_id=3, track_id=1, holder_id=2, held_ns=times, **stretch)
        sink.row("images", 1, int(times[0]), 8, 4, 0, bytes(16))
        for table in ("turns", "tasks"):
            sink.columns(table, track_id=9, host_id=1, number=1, function_id=1, **stretch)
        writer.flush()
    writer.close(int(events["time_ns"].max()))
    data, reader = (tmp_path / "whole.tick").read_bytes(), TraceReader(str(tmp_path / "whole.tick"))
    tags = sorted({frame.tag for frame in reader.all_frames} - {framing.END, framing.INDEX})
    for _ in range(120):
        frame = generator.choice(reader.frames(generator.choice(tags)))
        parts = framing.unpack(frame, data[frame.end - frame.length : frame.end])
        name = generator.choice(list(parts))
        part = bytearray(parts[name] or b"\0")
        if generator.random() < 0.5 and part[0] & 127:  # a column of huge numbers
            part = b"\x08" + generator.randbytes((len(part) - 1) // (part[0] & 127) * 8)
        else:
            part[generator.randrange(len(part))] = generator.choice([0, 1, 48, 127, 128, 255])
        payload = framing.Packer().pack(parts | {name: bytes(part)})
        header = framing.pack_header(
            frame._replace(length=len(payload), checksum=zlib.crc32(payload)), reader.salt
        )
        (tmp_path / "changed.tick").write_bytes(
            data[: frame.offset] + header + payload + data[frame.end :]
        )
        shown = Shown(str(tmp_path / "changed.tick"))
        for route, parameters in REQUESTS[1:]:
            handler = routes.load()[route]["GET"]
            assert handler(
                shown, Parameters({name: str(value) for name, value in parameters.items()})
            )


def test_a_trace_cannot_make_the_server_read_or_write_another_file(work, serve):
    secret = work.write("secret.arena", "a secret")
    writer = new_writer(work.output)
    writer.define("sites", 1, Site("zone", "bait", file=str(secret), line=1))
    writer.note("arena", str(secret))
    writer.note("collector_pid", "self")
    writer.add_zone_events(random_zones(1, 50)[0])
    writer.flush()  # and never closed, so that it could pass for live
    (work.folder / "out.tick.notes.json").symlink_to(secret)
    served = serve(work.output)
    assert (
        served.get("source", site=1)["text"],
        served.get("state", following="true")["capture"],
    ) == (None, None)
    for method, path in (
        ("GET", "annotations"),
        ("PUT", "annotations?start=0&end=1"),
        ("POST", "stop"),
    ):
        response = served.send(f"api/0/{path}", method)
        assert (response.status, b"a secret" in response.body) == (409, False)
    assert secret.read_text() == "a secret"


def test_annotations_are_never_overwritten(game, work, serve):
    shutil.copy(game.path, work.output)
    notes, served = work.folder / "out.tick.notes.json", serve(work.output)
    served.get("annotations", "PUT", start=1, end=2, text="old")
    whole = notes.read_text()
    for broken in (whole[:-9], "[]", whole.replace('"old"', "3")):
        notes.write_text(broken)
        response = served.send("api/0/annotations?start=0&end=1", "PUT")
        assert (response.status, b"mend it" in response.body, notes.read_text()) == (
            409,
            True,
            broken,
        )
    notes.write_bytes(b"\xef\xbb\xbf" + whole.replace("\n", "\r\n").encode())  # as Notepad saves it
    assert served.get("annotations")["annotations"][0]["text"] == "old"

    work.run("pass")
    served.get("reopen", "POST")
    assert [
        each["text"]
        for each in served.get("annotations", "PUT", start=1, end=2, text="new")["annotations"]
    ] == ["new"]
    assert '"old"' in notes.read_text()
