import shutil
import sys

from support import EXAMPLES, TICKSCOPE, need_module

PYTEST = ["-m", "pytest", "-q", "-p", "no:hypothesispytest"]
TESTS = [f"test_primes.py::test_{name}" for name in ("is_prime[7]", "is_prime[9973]", "count")]


def sections(recorded):
    return [row["name"] for row in recorded.rows("sections")]


def test_the_example(work):
    shutil.copy(EXAMPLES / "test_primes.py", work.folder)
    process = work.call([sys.executable, *PYTEST, "--tickscope", "test_primes.py"])
    assert process.returncode == 0, process.stdout
    assert "tickscope view trace.tick" in process.stdout
    recorded = work.read("trace.tick")
    assert recorded.problems == {}
    assert sections(recorded) == ["collection", *TESTS]
    assert recorded.counts == {
        "test_is_prime": 2,
        "test_count": 1,
        "fixture primes": 1,
        "teardown": 3,
        "primes_below": 2,
    }
    parents = [recorded.parent(zone) for zone in recorded.zones("primes_below")]
    assert parents == ["fixture primes", "test_count"]
    assert recorded.zone("test_count")["file"] == str(work.folder / "test_primes.py")


def test_workers_join_the_trace_of_run_and_outcomes_are_kept(work):
    need_module("xdist")
    work.write(
        "test_mixed.py",
        """
        import pytest
        def test_good(): pass
        def test_bad(): assert False
        def test_left_out(): pytest.skip()
        """,
    )
    process = work.call([*TICKSCOPE, "run", "-o", work.output, *PYTEST, "--tickscope", "-n", "2"])
    assert process.returncode == 1, process.stdout + process.stderr
    assert "rewritten; tickscope" not in process.stdout
    assert not (work.folder / "trace.tick").exists()
    recorded = work.read()
    tests = [recorded.zone(f"test_{name}") for name in ("good", "bad", "left_out")]
    outcomes = [recorded.attributes(zone)["outcome"] for zone in tests]
    assert outcomes == ["passed", "failed", "skipped"]
    assert len({zone["pid"] for zone in tests}) == 2


def test_a_test_file_is_never_taken_for_the_output(work):
    test = work.write("test_kept.py", "def test_it(): pass")
    process = work.call([sys.executable, *PYTEST, "--tickscope-output", "test_kept.py"])
    assert (process.returncode, test.read_text()) == (4, "def test_it(): pass")
    assert "must end in .tick" in process.stderr


def test_the_hint_can_be_pasted_into_a_shell(work):
    work.write("test_one.py", "def test_it(): pass")
    process = work.call([sys.executable, *PYTEST, "--tickscope-output=my run.tick"])
    assert "tickscope view 'my run.tick'" in process.stdout
