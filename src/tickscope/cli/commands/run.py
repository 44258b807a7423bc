"""Record a Python program and its children.

The program runs as it would under `python`. Everything that tickscope prints goes to stderr.

  tickscope run app.py --its-own-flag
  tickscope run -o tests.tick -m pytest
  tickscope run --view -- ./game
"""

from __future__ import annotations

import argparse
import contextlib
import os
import shutil
import sys
from typing import TYPE_CHECKING

from tickscope.cli.outcome import report_outcome
from tickscope.cli.output import say
from tickscope.cli.recording_flags import add_recording_arguments
from tickscope.cli.status_line import StatusLine
from tickscope.cli.supervisor import Supervisor, exit_like
from tickscope.model.channel import SESSION_VARIABLE, STOP_AFTER_EXIT, STOP_NOW, Channel
from tickscope.model.errors import OptionError
from tickscope.model.options import TRACY_PORT_VARIABLE, make_options
from tickscope.recorder.launcher import Collector

if TYPE_CHECKING:
    from tickscope.model.options import Options

_NOT_EXECUTABLE, _NOT_FOUND = 126, 127
_PROGRAM_STARTS = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")  # and two of Mach-O


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] SCRIPT | -m MODULE | -c CODE | -- COMMAND [arguments]"
    add_recording_arguments(parser)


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
    with contextlib.suppress(OSError), open(first if os.path.isfile(first) else "", "rb") as file:
        if file.read(4) in _PROGRAM_STARTS:
            raise OptionError(f"{first} is no script; to record the command, put -- before it")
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
        for line in collector.greetings(options):
            say(line)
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
    news = "\n".join(line for line in notice.splitlines() if line not in told.splitlines())
    report_outcome(collector.output, news, is_numbered=options["numbered"])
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
