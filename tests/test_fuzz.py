"""The fuzzers' harnesses, without a fuzzer. FUZZ_RUNS=5000 makes the seeded run a long one."""

import gzip
import os
import sys
from pathlib import Path

import pytest
from support import SANITIZED

import fuzz
from fuzz import targets, trial
from fuzz.mutating import Mutator

RUNS = int(os.environ.get("FUZZ_RUNS", 16))
FINDINGS = sorted(Path(fuzz.__file__).with_name("findings").glob("*/*.gz"))


@pytest.fixture(autouse=True)
def _without_capstone(monkeypatch):
    if SANITIZED:  # it loads its library in a way that the sanitizer refuses
        monkeypatch.setitem(sys.modules, "capstone", None)


@pytest.mark.parametrize("name", targets.NAMES)
def test_seeds_are_sound_and_their_mutants_do_no_harm(name, tmp_path):
    target, mutator = targets.load(name), Mutator(0)
    seeds = target.seeds(tmp_path)
    assert trial.attempt(target, seeds[0]) > 0.9 * trial.EVERY_QUESTION
    answers = 0
    for _ in range(RUNS):
        (tmp_path / "last input").write_bytes(data := target.mutate(mutator.choice(seeds), mutator))
        answers += trial.attempt(target, data, trial.FEW_QUESTIONS)
    assert answers > RUNS  # so most get past the checks at the door


@pytest.mark.parametrize("path", FINDINGS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_what_a_fuzzer_found_stays_fixed(path):
    target, data = targets.load(path.parent.name), gzip.decompress(path.read_bytes())
    answers = trial.attempt(target, data)
    assert answers == 0 or answers > 0.8 * trial.EVERY_QUESTION  # it is refused, or can be used
