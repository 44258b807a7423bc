import json
import sys

from sampled import MS, Sampled

from tickscope.cli.reports.summary import summarise

MAIN = ("main", "/app/game.py", 3)


def unmarked(path):
    trace = Sampled(path)
    trace.add(1, 0, [MAIN, ("hot\x1b[2J", "/app/game.py", 11)], count=75)
    trace.add(
        1,
        75 * MS,
        [MAIN, ("warm", "/app/game.py", 21), ("dot", None, None, "blas.so", 9)],
        count=25,
    )
    trace.add(2, 0, [("nap", "/app/game.py", 31)], 200 * MS, waiting=True)
    return trace.close()


def test_stats_names_the_hot_functions_and_lines(work, tmp_path):
    path = unmarked(tmp_path / "sampled.tick")
    text = work.cli("stats", "--samples", str(path)).stdout
    lines = [" ".join(line.split()) for line in text.splitlines()]
    assert "Sampled threads ran 100 ms (100 samples), and waited 200 ms" in lines
    assert "dot 25.0 ms 25.0% 25.0 ms 25.0% blas.so" in lines
    assert "game.py:21 25.0 ms 25.0% 25.0 ms 25.0% warm" in lines
    assert lines[-1] == "game.py:31 200 ms 100.0% 200 ms 100.0% nap"
    assert "\x1b" not in text

    flags = ["--json", "--layer=python", "--start=70ms", "--track=track 1", "--limit=1"]
    found = json.loads(work.cli("stats", "--samples", str(path), *flags).stdout)
    assert [(row["name"], row["self_ns"]) for row in found["functions"]] == [("warm", 25 * MS)]
    assert (found["running_ns"], found["waiting_ns"], found["problems"]) == (30 * MS, 0, [])


def test_the_interpreter_and_libraries_do_not_hide_the_program(work, tmp_path):
    trace = Sampled(tmp_path / "library.tick")
    allocator = ("_PyObject_Malloc", None, None, "/usr/lib/libpython3.12.so.1.0", 9)
    trace.add(1, 0, [MAIN, ("count", "/app/game.py", 11), allocator], count=40)
    trace.add(1, 40 * MS, [MAIN, ("sort", "/v/site-packages/numpy/core.py", 7)], count=60)
    path = str(trace.close())
    text = work.cli("stats", "--samples", path).stdout
    lines = [" ".join(line.split()) for line in text.splitlines()]
    assert "count 40.0 ms 40.0% 40.0 ms 40.0% game.py" in lines
    assert "game.py:3 60.0 ms 60.0% 100 ms 100.0% main" in lines
    assert "Malloc" not in text
    assert "Malloc" in work.cli("stats", "--samples", "--layer=native", path).stdout


def test_the_summary_of_a_program_without_markup(tmp_path, capsys):
    summarise(str(unmarked(tmp_path / "sampled.tick")), sys.stderr)
    text = capsys.readouterr().err
    assert text.index("game.py:11") < text.index("game.py:21") < text.index("waiting at")
    assert "stats --samples" in text
    assert "No function has a zone" not in text
