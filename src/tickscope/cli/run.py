"""Record a Python program and its children.

The program runs as it would under `python`. Everything that tickscope prints goes to stderr.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import shlex
import shutil
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

import tickscope
from tickscope.cli.output import is_terminal, progress_bar, say
from tickscope.cli.status_line import StatusLine
from tickscope.cli.supervisor import Supervisor, exit_like
from tickscope.model.channel import SESSION_VARIABLE, STOP_AFTER_EXIT, STOP_NOW, Channel
from tickscope.model.errors import OptionError, TickscopeError
from tickscope.model.options import DEFAULT_OUTPUT, SOURCES, TRACY_PORT_VARIABLE, make_options
from tickscope.recorder.launcher import Collector

if TYPE_CHECKING:
    from tickscope.model.options import Options

_SUMMARY_ROWS = 12
_NOT_EXECUTABLE, _NOT_FOUND = 126, 127


def add_output_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", metavar="FILE", help=f"default: {DEFAULT_OUTPUT}, numbered if that exists"
    )
    parser.add_argument("-f", "--force", action="store_true", help="overwrite the output")


def add_viewer_arguments(add: Callable[..., object]) -> None:
    add("--view-port", type=int, default=0, metavar="N", help="the viewer's; default: any free one")
    add("--no-browser", action="store_true", help="only print the viewer's URL")


def add_tracy_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("stock Tracy viewers").add_argument
    add(
        "--tracy-port",
        type=int,
        metavar="N",
        help="let them connect to this port; 0 is any free one (default: TRACY_PORT)",
    )
    add("--tracy-address", metavar="ADDRESS", help="where to listen (default: 127.0.0.1)")
    add(
        "--tracy-announce",
        metavar="RELEASE",
        help="broadcast the program to the lists of viewers of a release, such as 0.13",
    )
    add(
        "--tracy-no-exit",
        action="store_true",
        help="at the end, wait until one has taken the whole trace (default: TRACY_NO_EXIT)",
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] SCRIPT | -m MODULE | -c CODE | -- COMMAND [arguments]"
    add_output_arguments(parser)

    add = parser.add_argument_group("watching").add_argument
    add("--view", action="store_true", help="show the program in the browser while it runs")
    add_viewer_arguments(add)
    add_tracy_arguments(parser)

    add = parser.add_argument_group("what to record").add_argument
    add(
        "--zone",
        action="append",
        default=[],
        metavar="NAME",
        help="mark the function pkg.mod.func; may be repeated",
    )
    add(
        "--filter",
        metavar="RULES",
        help="lowest levels, such as info,mypkg.io=trace (default: TICKSCOPE_FILTER)",
    )
    add(
        "--disable",
        action="append",
        default=[],
        metavar="LIST",
        help=f"switch off any of {', '.join(SOURCES)}",
    )

    add = parser.add_argument_group("automatic zones (each of these implies --auto)").add_argument
    add("--auto", action="store_true", help="a zone for every Python call and generator resume")
    add("--c-calls", action="store_true", help="and for every call of a C function")
    add(
        "--include",
        action="append",
        default=[],
        metavar="PATTERN",
        help="only this package, function or path; * is a wildcard",
    )
    add(
        "--exclude",
        action="append",
        default=[],
        metavar="PATTERN",
        help="not this package, function or path",
    )
    add("--max-depth", type=int, metavar="N", help="at most N automatic zones deep")
    add("--min-duration", metavar="TIME", help="keep calls of at least TIME, such as 10us")

    add = parser.add_argument_group("limits").add_argument
    add(
        "--max-size",
        metavar="SIZE",
        help="stop recording before the trace exceeds SIZE, such as 500MB",
    )
    add(
        "--buffer-size",
        metavar="SIZE",
        help="shared memory for unsaved events (default: up to 64MiB)",
    )
    add(
        "--wait",
        action="store_true",
        help="when that is full, make the program wait rather than drop events",
    )


def split_program(parser: argparse.ArgumentParser, words: list[str]) -> tuple[list[str], list[str]]:
    """Our options, and the program with its own. argparse would reorder and swallow some."""
    with_value = {
        name for action in parser._actions if action.nargs != 0 for name in action.option_strings
    }
    index = 0
    while index < len(words):
        word = words[index]
        if word in ("-", "--") or not word.startswith("-") or word.startswith(("-m", "-c")):
            break
        index += 2 if word in with_value or word == "-fo" else 1
    return words[:index], words[index:]


def _command(program: list[str]) -> list[str]:
    if program in ([], ["--"], ["-m"], ["-c"]):
        raise OptionError("name a program to run, as in `tickscope run app.py`")
    first = program[0]
    if first == "--":
        return program[1:]
    if not first.startswith("-") and not os.path.exists(first):
        remedy = (
            f"to record the command, put -- before {first}"
            if shutil.which(first)
            else "check the path"
        )
        raise OptionError(f"there is no script {first}; {remedy}")
    return [sys.executable, *program]


def main(arguments: argparse.Namespace) -> int:
    command = _command(arguments.program)
    keywords = {
        name: value for name, value in vars(arguments).items() if name not in ("command", "program")
    }
    options = make_options(**keywords)
    for word in command:
        with contextlib.suppress(OSError):
            if options["force"] and os.path.samefile(options["output"], word):
                raise OptionError(
                    f"the output, {word}, is the script itself or an argument; pick another"
                )
    if shutil.which(command[0]) is None:
        exists = os.sep in command[0] and os.path.exists(command[0])
        say(
            f"cannot run {command[0]}: "
            + ("it is not executable" if exists else "there is no such command")
        )
        return _NOT_EXECUTABLE if exists else _NOT_FOUND
    return record(command, options)


def record(command: list[str], options: Options) -> int:
    collector = Collector.start(options)
    with Channel(collector.arena) as channel:
        if options["view"]:
            say(collector.show(options))
        if collector.tracy is not None:
            say(collector.tracy.greeting)
        try:
            supervisor = Supervisor(command, _environment(collector, options))
        except OSError as error:
            collector.stop(channel, STOP_NOW)
            os.unlink(collector.output)
            say(f"cannot run {command[0]}: {error.strerror}")
            return _NOT_EXECUTABLE
        with supervisor:
            channel["root_pid"] = supervisor.pid
            status, told = _watch(supervisor, collector, channel)
            channel["root_status"] = status + 1
            notice = collector.stop(channel, STOP_AFTER_EXIT)
            has_python = channel["next_process"] > 0

    # Whatever happens to the report, the exit status is the program's.
    with contextlib.suppress(TickscopeError, OSError, KeyboardInterrupt):
        if is_terminal(sys.stderr):
            _summarise(collector.output)
        else:
            for line in notice.splitlines() if notice != told else ():
                say(line)
            if options["numbered"]:
                say(f"wrote {_short_path(collector.output)}")
    with contextlib.suppress(KeyboardInterrupt):
        if collector.tracy is not None:
            # To a native program, the variable means us, and we have taken its events.
            is_native = not has_python and "TRACY_NO_EXIT" in os.environ
            collector.tracy.wait_if_asked(say, briefly=is_native)
    return exit_like(status)


def _environment(collector: Collector, options: Options) -> dict[str, str]:
    environment = {**os.environ, SESSION_VARIABLE: collector.arena}
    if options["tracy"] and options["tracy"]["takes_variable"]:
        del environment[TRACY_PORT_VARIABLE]  # so a native client in the program finds a free port
    return environment


def _watch(supervisor: Supervisor, collector: Collector, channel: Channel) -> tuple[int, str]:
    """The program's wait status, and the notice that was already passed on."""
    told = ""
    with StatusLine(channel) as status_line:
        while (status := supervisor.wait(0.2, before_pause=status_line.hide)) is None:
            collector.revive(channel)
            status_line.update()
            if (notice := channel.read_notice()) != told:
                for line in (told := notice).splitlines():
                    say(line)
    return status, told


def _short_path(path: str) -> str:
    relative = os.path.relpath(path)
    return path if relative.startswith(os.pardir) else relative


def _summarise(path: str) -> None:
    from tickscope.cli.reports import Report

    path = _short_path(path)
    with tickscope.open(path) as trace:
        info, stats = trace.info(), trace.stats(progress=progress_bar)
    report = Report(sys.stderr)
    report.line()
    report.headline(info)
    report.zones(stats["zones"], _SUMMARY_ROWS)
    report.frames(stats["frames"], _SUMMARY_ROWS)
    report.problems(stats["problems"])
    report.line()
    if all(zone["kind"] in ("gc", "import") for zone in stats["zones"]):
        report.line("No function has a zone. Try --auto, or mark some with @tickscope.zone.", "dim")
    else:
        quoted = shlex.quote(path)
        report.line(f"More: tickscope view {quoted}, or tickscope stats {quoted}", "dim")
