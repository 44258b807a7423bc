"""A trace of each released format version opens whole, for good. Never write these files again.

`version-1.tick` is two real recordings, merged, with their paths made neutral. It holds the source
of its program. The symbol, machine code, hardware samples and unfinished task were added to it.
`version-1.json` has the size and digest of each table, in the columns that it had then.
"""

import hashlib
import json
from pathlib import Path

import pytest

import tickscope as ts
from tickscope.model.tables import COLUMNS, STORED
from tickscope.store.columns import Texts
from tickscope.store.outlines import OUTLINED
from tickscope.store.reader import TraceReader

PATH = Path(__file__).parent / "released/version-1.tick"
EXPECTED = json.loads(PATH.with_suffix(".json").read_text())


def described(rows, columns):
    lines = sorted(ascii([row[name] for name in columns.split()]) for row in rows)
    digest = hashlib.sha256("\n".join(lines).encode()).hexdigest()[:16]
    return {"rows": len(lines), "digest": digest, "columns": columns}


def stored_rows(reader, table):
    """With what no table shows, such as pixels."""
    for frame in reader.frames(STORED[table].tag):
        columns = reader.rows(table, frame)
        values = (
            each.strings() if isinstance(each, Texts) else each.tolist()
            for each in columns.values()
        )
        yield from (dict(zip(columns, row, strict=True)) for row in zip(*values, strict=True))


@pytest.fixture(scope="module")
def trace():
    with ts.open(PATH) as opened:
        yield opened


@pytest.mark.parametrize(("table", "expected"), EXPECTED["tables"].items(), ids=EXPECTED["tables"])
def test_every_table_has_its_rows(trace, table, expected):
    assert expected["rows"] > 0
    assert described(trace.table(table), expected["columns"]) == expected


def test_all_that_is_stored_is_read():
    reader = TraceReader(str(PATH))
    for table, expected in EXPECTED["stored"].items():
        assert described(stored_rows(reader, table), expected["columns"]) == expected
    assert reader.source("/app/game.py").text.startswith("import asyncio")
    for table in EXPECTED["outlines"]:
        frames = reader.frames(OUTLINED[table].tag)
        assert frames
        assert all(len(reader.outline(table, frame)[0]) for frame in frames)


def test_its_reports_tell_what_the_program_did(trace):
    info = trace.info(verify=True)
    assert (info["format_version"], info["app_info"]) == (1, ["format version 1"])
    kinds = {row["kind"] for row in info["problems"]}
    assert kinds == {"unmatched_frees", "open_zones", "coarse_scheduler"}
    summed, exact = (
        {row["name"]: (row["count"], row["total_ns"], row["self_ns"]) for row in stats["zones"]}
        for stats in (trace.stats(), trace.stats(exact=True))
    )
    assert summed == exact
    counts = {name: figures[0] for name, figures in summed.items()}
    assert counts == {"physics": 12, "save": 1, "fetch": 2, "never ends": 1}
    slow = trace.explain(set="main")["frames"][0]
    assert (slow["index"], slow["causes"][0]["culprit"]) == (8, "saver")


def test_a_later_version_is_refused_with_the_remedy(tmp_path):
    data = bytearray(PATH.read_bytes())
    data[8] = 200
    (tmp_path / "later.tick").write_bytes(data)
    with pytest.raises(ts.TickscopeError, match=r"format version 200.*upgrade tickscope"):
        ts.open(tmp_path / "later.tick")


def test_no_table_is_left_without_a_released_trace():
    """A new table needs a further trace here, before it is released."""
    assert (EXPECTED["tables"].keys(), EXPECTED["stored"].keys()) == (COLUMNS.keys(), STORED.keys())
