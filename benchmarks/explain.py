"""How often `explain` is right, on the programs of `hitches/`."""

import importlib
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tickscope
from benchmarks.hitches.planting import PROGRAMS, SLOW, Expected, Program
from benchmarks.results import Result

_CODE = ("zone", "unmarked")


def _explained(name: str, program: Program, folder: Path) -> dict[str, Any]:
    path = folder / f"{name}.tick"
    run = [sys.executable, "-m", "tickscope", "run", "-fo", str(path), *program.flags]
    subprocess.run([*run, "-m", "benchmarks.hitches", name], check=True)
    with tickscope.open(path) as trace:
        return trace.explain(zone=program.zone)


def _is_match(cause: dict[str, Any], expected: Expected) -> bool:
    texts = (expected.name, cause["name"]), (expected.culprit, cause["culprit"] or "")
    return cause["kind"] == expected.kind and all(part in whole for part, whole in texts)


def _programs(suite: str) -> dict[str, Program]:
    importlib.import_module(f"benchmarks.hitches.{suite}")
    return {name: each for name, each in PROGRAMS.items() if name.startswith(f"{suite}.")}


def _right_frames(name: str, program: Program, folder: Path) -> tuple[int, int]:
    """How many have the right cause first, and how many have all in their order."""
    found, firsts, wholes = _explained(name, program, folder)["frames"], 0, 0
    for index in SLOW:
        causes = [cause for frame in found if frame["index"] == index for cause in frame["causes"]]
        matches = list(map(_is_match, causes, program.causes))
        firsts += matches[:1] == [True]
        wholes += (is_whole := sum(matches) == len(program.causes))
        if not is_whole:
            print(f"  {name}, frame {index}: {[c['text'] for c in causes]}", file=sys.stderr)
    return firsts, wholes


def _blames_code(name: str, program: Program, folder: Path) -> bool:
    findings = _explained(name, program, folder)["findings"]
    blamed = [each["text"] for each in findings if each["kind"] in _CODE]
    if blamed:
        print(f"  {name}: {blamed}", file=sys.stderr)
    return bool(blamed)


def _accuracy(what: str, programs: dict[str, Program], folder: Path) -> Iterator[Result]:
    scores = [_right_frames(name, program, folder) for name, program in programs.items()]
    firsts, wholes = (sum(each) for each in zip(*scores, strict=True))
    count = len(programs) * len(SLOW)
    measured = f"{firsts} of {count} frames; {wholes} with the second cause too"
    yield Result(f"{len(programs)} programs {what}", measured, "90%", firsts >= 0.9 * count)


def run(folder: Path, rounds: int) -> Iterator[Result]:
    yield from _accuracy("written with `explain`", _programs("known"), folder)
    blind = _programs("blind_code") | _programs("blind_waits")
    yield from _accuracy("written after it, without its rules", blind, folder)
    steady = list(_programs("steady").items()) * rounds
    blamed = sum(_blames_code(name, program, folder) for name, program in steady)
    yield Result(
        "steady programs with code blamed", f"{blamed} of {len(steady)} runs", "0", not blamed
    )
