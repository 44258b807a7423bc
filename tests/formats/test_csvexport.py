"""`csvexport` against stock's output, and against figures worked out from the rows."""

import csv
import io
import statistics
import sys
from collections import defaultdict

import numpy as np
import pytest
from builders import new_writer, random_zones, write_zones
from support import shared

from tickscope.model.tables import Process, Site, Track

MODES = {
    "default": [],
    "self": ["-e"],
    "unwrap": ["-u"],
    "messages": ["-m"],
    "gpu": ["--gpu"],
    "plots": ["-u", "-p"],
}


def export(work, *arguments):
    process = work.cli("csvexport", *arguments)
    assert process.returncode == 0, process.stderr
    return process.stdout


def parsed(text):
    return list(csv.reader(io.StringIO(text)))


@pytest.mark.parametrize("mode", MODES)
def test_the_stock_csv_of_every_capture_is_reproduced(work, mode):
    for stock_path in shared(f"tracy/captures/*/*.{mode}.csv"):
        path = str(stock_path).replace(f".{mode}.csv", ".tracy")
        ours = parsed(export(work, *MODES[mode], path))
        stock = parsed(
            stock_path.read_text().replace("first\nsecond", '"first\nsecond"')
        )  # stock quotes nothing
        if mode in ("default", "self"):
            calls = defaultdict(list)
            for name, _, _, _, length, *_ in parsed(export(work, *MODES[mode], "-u", path))[1:]:
                calls[name].append(int(length))
            true = [
                statistics.stdev(calls[row[0]]) if len(calls[row[0]]) > 1 else 0 for row in ours[1:]
            ]
            assert [float(row[-1]) for row in ours[1:]] == pytest.approx(true, abs=1e-6)
            ours, stock = [row[:-1] for row in ours], [row[:-1] for row in stock]
        if mode == "plots":  # stock's order of memory plots changes from run to run
            ours, stock = sorted(ours), sorted(stock)
        assert [
            row[: len(stock[0] if mode == "unwrap" else row)] for row in ours
        ] == stock  # 0.11 has no value


@pytest.mark.parametrize(
    "flags", [[], ["-e"], ["--truncated_mean=35"], ["--truncated_mean", "--self"]]
)
@pytest.mark.parametrize("gaps", [(0, 0, 1, 40), (0, 1000, 2**33)])
def test_figures_leave_out_unfinished_and_empty_zones(work, flags, gaps):
    events, zones = random_zones(2, 6000, gaps, deepest=6)
    write_zones(work.output, events, 300, segment_zones=300)
    lengths, measure = defaultdict(list), "self_ns" if {"-e", "--self"} & set(flags) else "dur_ns"
    for zone in zones:
        if zone["dur_ns"] and not zone["open"]:
            lengths[zone["name"]].append(zone[measure])
    rows = list(csv.DictReader(io.StringIO(export(work, *flags, work.output))))
    assert {row["name"] for row in rows} == set(lengths)
    for row in rows:
        own = lengths[row["name"]]
        expected = {
            "total_ns": sum(own),
            "counts": len(own),
            "mean_ns": sum(own) // len(own),
            "min_ns": min(own),
            "max_ns": max(own),
        }
        assert {key: int(row[key]) for key in expected} == expected
        assert float(row["std_ns"]) == pytest.approx(statistics.stdev(own))
        if "percentile_ns" in row:
            limit = np.percentile(own, 35 if "35" in flags[0] else 90)
            kept = [each for each in own if each <= limit]
            assert (int(row["percentile_ns"]), int(row["truncated_mean_ns"])) == (
                pytest.approx(limit, abs=0.51),
                sum(kept) // len(kept),
            )


def test_text_stays_text_and_is_not_repeated(work):
    source = """
        for text in ('=1+1', None, 'a;b "c"\\nd'):
            with ts.zone("-Odd, one") as zone:
                spend(5)
                if text: zone.text(text)
        with ts.zone("other"): spend(1)
        ts.plot("@level", -1.5)
    """
    work.run(source, "--disable=gc,imports", exact=True)
    rows = list(
        csv.reader(
            io.StringIO(export(work, "-up", "--sep=;", "-f", "odd", work.output)), delimiter=";"
        )
    )
    assert [(row[0], row[-1]) for row in rows[1:]] == [
        ("'-Odd, one", "'=1+1"),
        ("'-Odd, one", ""),
        ("'-Odd, one", 'a;b "c"\nd'),
        ("'@level", "-1.500000"),
    ]
    assert export(work, "-c", "-f", "odd", "-s", " | ", work.output).startswith(
        "name | src_file | src_line"
    )
    assert export(work, "-c", "-f", "odd", work.output).count("\n") == 1
    assert export(work, "-m", "-u", work.output) == "There are currently no messages!\n"
    assert "from 1 to 99" in work.cli("csvexport", "--truncated_mean=100", work.output).stderr


@pytest.mark.parametrize("flags", [[], ["-e", "-f", "SITE 1", "--truncated_mean=35"]])
def test_a_tracy_file_is_added_up_directly_to_the_same_figures(work, flags):
    write_zones(work.output, random_zones(3, 20_000, (0, 0, 40, 2**33), deepest=6)[0], 5000)
    assert work.cli("convert", work.output, "in.tracy").returncode == 0
    command = [sys.executable, "-X", "importtime", "-m", "tickscope", "csvexport"]
    direct = work.call([*command, *flags, "in.tracy"])
    assert ("open_zones" in direct.stderr, "numpy" in direct.stderr) == (True, False)
    assert work.cli("convert", "in.tracy", "back.tick").returncode == 0
    ours, slow = parsed(direct.stdout), parsed(export(work, *flags, "back.tick"))
    assert [row[:9] + row[10:] for row in ours] == [row[:9] + row[10:] for row in slow]
    assert len(ours) == 1 + (4 if flags else 12)
    assert [float(row[9]) for row in ours[1:]] == pytest.approx([float(row[9]) for row in slow[1:]])


def test_many_plots_in_small_chunks_come_whole_and_those_of_processes_apart(work):
    writer = new_writer(work.output)
    writer.define("processes", 2, Process(78, name="other"))
    writer.define("tracks", 9, Track(2, "main"))
    for key in range(100, 140):
        writer.define("sites", key, Site("plot", f"{key}%d"))
    for step in range(50):
        rows = {"site_id": np.r_[100:140, 100], "track_id": np.r_[[1] * 40, 9]}
        writer.add_rows("plots", rows | {"time_ns": np.full(41, step), "value": np.r_[:41] / 2})
        writer.flush()
    writer.close(50)
    found = defaultdict(list)
    for name, _, _, time_ns, _, _, value in parsed(export(work, "-up", work.output))[1:]:
        found[name].append((int(time_ns), float(value)))
    names = ["made up[77]/100%d", *(f"{key}%d" for key in range(101, 140)), "other[78]/100%d"]
    assert found == {name: [(n, at / 2) for n in range(50)] for at, name in enumerate(names)}
