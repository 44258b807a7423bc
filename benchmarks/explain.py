"""How often `explain` is right, on the programs of `hitches/`."""

import importlib
import subprocess
import sys
from pathlib import Path
from typing import Any

import tickscope
from benchmarks.hitches.planting import PROGRAMS, SLOW, Expected, Program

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


def _right_frames(name: str, program: Program, folder: Path) -> int:
    """Those in which the planted causes come first, in their order."""
    found, right = _explained(name, program, folder)["frames"], 0
    for index in SLOW:
        causes = [cause for frame in found if frame["index"] == index for cause in frame["causes"]]
        if len(causes) >= len(program.causes) and all(map(_is_match, causes, program.causes)):
            right += 1
        else:
            print(f"  {name}, frame {index}: {[cause['text'] for cause in causes]}")
    return right


def _blames_code(name: str, program: Program, folder: Path) -> bool:
    findings = _explained(name, program, folder)["findings"]
    blamed = [each["text"] for each in findings if each["kind"] in _CODE]
    if blamed:
        print(f"  {name}: {blamed}")
    return bool(blamed)
