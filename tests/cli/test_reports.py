import csv
import io
import json
import subprocess

import pytest
from support import TICKSCOPE, Workspace

from tickscope.cli.reports.report import Report, place

HOSTILE = '=cmd,"x"\n\x1b[2J[bold]\u202e'


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    work = Workspace(tmp_path_factory.mktemp("reports"))
    work.run(
        f"""
        ts.app_info({HOSTILE!a})
        for cost in range(1, 2001):
            ts.frame()
            with ts.zone("outer"), ts.zone({HOSTILE!a}): spend(cost * 1000)
        with ts.zone("late"): spend(5)
        ts.plot("p", float("nan")); ts.plot("p", -1.5)
        """,
        "--disable=gc,imports",
        exact=True,
    )
    return work


def report(work, *arguments):
    process = work.cli(arguments[0], work.output, *arguments[1:])
    assert (process.returncode, process.stderr) == (0, "")
    return process.stdout


def test_stats_as_json(made):
    stats = json.loads(report(made, "stats", "--json", "--exact"))
    first = stats["zones"][0]
    assert (first["name"], first["count"], first["total_ns"]) == (HOSTILE, 2000, 2_001_000_000)
    assert (first["p50_ns"], first["p99_ns"], first["mean_ns"]) == (1_000_000, 1_980_000, 1_000_500)
    assert (stats["frames"][0]["count"], stats["problems"]) == (1999, [])

    def counts(*flags):
        return {
            row["name"]: row["count"]
            for row in json.loads(report(made, "stats", "--json", *flags))["zones"]
        }

    assert counts("--name", "OUT", "--end", "6us") == {"outer": 3}
    assert counts("--start", "2.001s", "--track", "Main") == {"late": 1}
    assert counts("--track", "nobody") == {}
    assert counts("--sort", "total", "--limit", "1") == {HOSTILE: 2000}


@pytest.mark.parametrize("command", ["stats", "info"])
def test_reports_print_names_as_text(made, command):
    text = report(made, command)
    assert r'=cmd,"x"\n\x1b[2J[bold]\u202e' in text
    assert "\x1b" not in text
    assert "4,001 zones" in text


def test_info_as_json(made):
    info = json.loads(report(made, "info", "--json"))
    assert (info["counts"]["zones"], info["duration_ns"], info["app_info"]) == (
        4001,
        2_001_000_005,
        [HOSTILE],
    )
    assert (info["processes"][0]["exit_code"], info["problems"]) == (0, [])


def test_tables_as_csv_and_json_lines(made):
    rows = list(csv.DictReader(io.StringIO(report(made, "table", "zones"))))
    assert (len(rows), rows[0]["name"], rows[0]["open"], rows[0]["text"]) == (
        4001,
        "'" + HOSTILE,
        "false",
        "",
    )
    lines = report(made, "table", "zones", "--format", "jsonl").splitlines()
    assert [json.loads(line) for line in lines] == made.read().rows("zones")
    lines = report(made, "table", "plots", "--format", "jsonl").splitlines()
    assert [json.loads(line)["value"] for line in lines] == ["NaN", -1.5]
    assert [
        row["value"] for row in csv.DictReader(io.StringIO(report(made, "table", "plots")))
    ] == ["nan", "-1.5"]


def test_a_closed_stdout_is_one_line(made):
    process = made.call(["sh", "-c", '"$@" >&-', "sh", *TICKSCOPE, "stats", str(made.output)])
    assert (process.returncode, process.stderr.count("\n")) == (1, 1)


def test_a_closed_pipe_is_no_error(made):
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [*TICKSCOPE, "table", made.output, "zones"], stdout=pipe, stderr=pipe
    ) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("stats missing.tick", "there is no file"),
        ("info app.py", "not a tickscope trace"),
        ("info .", "not a file"),
        ("table out.tick zone", "the tables are zones"),
        ("stats out.tick --start soon", "such as"),
        ("stats out.tick --start 2s --end 1s", "after the end"),
        ("stats", "--help"),
        ("dance", "invalid choice"),
        ("run", "name a program"),
        ("run --bogus app.py", "unrecognized"),
        ("run sh", "put -- before sh"),
        ("run --disable wind app.py", "the sources are"),
        ("run --zone step app.py", "with its module"),
        ("run --max-size 10 app.py", "at least"),
        ("run -o out.tick app.py", "-f"),
        ("run -o no/such.tick app.py", "cannot write"),
        ("run -- ./app.py", "not executable"),
    ],
)
def test_an_expected_failure_is_one_line(made, arguments, words):
    process = made.cli(*arguments.split())
    assert (process.returncode > 0, process.stdout, process.stderr.count("\n")) == (True, "", 1)
    assert words in process.stderr


def test_the_demo_has_threads_tasks_and_a_worker(work):
    process = work.cli("demo", "--no-view", "--frames", "45", "-o", work.output)
    assert (process.returncode, process.stdout, process.stderr) == (0, "", "")
    run = work.read()
    assert (run.counts["physics"], run.counts["render"], run.counts["autosave"], run.problems) == (
        45,
        45,
        1,
        {},
    )
    assert run.zones("plan_route")[0]["pid"] != run.zone("autosave")["pid"]
    assert all(zone["run_ns"] < zone["dur_ns"] for zone in run.zones("load_asset"))
    assert {row["set"] for row in run.rows("frames")} == {"main", "render", "asset batch"}
    assert [row["width"] for row in run.rows("images")] == [128] * 45
    plots = {row["name"]: row["value"] for row in run.rows("plots")}
    assert (plots["parameter birds"], plots["parameter autosave"]) == (480, 1)


def test_many_imports_take_one_line_unless_they_are_asked_for(work):
    for number in range(8):
        work.write(f"part{number}.py", f"import __main__; __main__.spend({number + 1}000)")
    source = """
    for number in range(8): __import__(f"part{number}")
    with ts.zone("own"): spend(1)
    """
    work.run(source, exact=True)
    text = report(work, "stats")
    assert ("\nown " in text, "import part" in text) == (True, False)
    assert "imports took 36.0 us; the longest was part7, 8.00 us." in text
    assert report(work, "stats", "--name", "import").count("import part") == 8


def test_frame_sets_beyond_the_limit_are_counted():
    times = dict.fromkeys(("mean_ns", "p50_ns", "p99_ns", "max_ns"), 1)
    Report(text := io.StringIO()).frames([{"set": "a", "pid": 1, "count": 1, **times}] * 3, 1)
    assert text.getvalue().endswith("and 2 more\n")


def test_a_place_may_have_no_line():
    assert [place({"file": "/a/b.c", "line": line}) for line in (3, None)] == ["b.c:3", "b.c"]
