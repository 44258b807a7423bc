"""Writing to terminals and pipes, so that text from a trace is only ever text."""

import contextlib
import io
import json
import math
import re
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TextIO

from tickscope.model.json_values import json_value

# Control characters, and those that reorder or break a line.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_PROGRESS_AFTER_SECONDS = 0.5


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty()


def write_utf8() -> None:
    """For data on stdout, whatever the locale."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(
            encoding="utf-8", errors="backslashreplace", newline="", write_through=False
        )


def say(text: str) -> None:
    """One line on stderr. Failing to say it must not change the exit code."""
    if sys.stderr is not None:
        with contextlib.suppress(OSError):
            print(f"tickscope: {printable(text)}", file=sys.stderr, flush=True)


def say_problems(problems: Iterable[Mapping[str, Any]]) -> None:
    for problem in problems:
        say(f"{problem['kind']} ({problem['count']:,}): {problem['detail']}")


def print_json(report: dict[str, Any]) -> None:
    # One row to a line: readable, and far quicker than `indent`, which bypasses the C encoder.
    fields = []
    for key, value in report.items():
        if isinstance(value, list) and value:
            text = "[\n    " + ",\n    ".join(map(json.dumps, value)) + "\n  ]"
        else:
            text = json.dumps(json_value(value))
        fields.append(f"  {json.dumps(key)}: {text}")
    print("{\n" + ",\n".join(fields) + "\n}")


def progress_bar(steps: Sequence[Any]) -> Iterator[Any]:
    """Shows a bar on stderr once the work has proved long, and only on a terminal."""
    shown_from = time.monotonic() + _PROGRESS_AFTER_SECONDS if is_terminal(sys.stderr) else math.inf
    for done, step in enumerate(steps):
        if time.monotonic() > shown_from:
            yield from _with_bar(steps, done)
            return
        yield step


def _with_bar(steps: Sequence[Any], done: int) -> Iterator[Any]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task("Reading", total=len(steps), completed=done)
        for step in steps[done:]:
            yield step
            progress.advance(task)
