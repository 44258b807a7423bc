"""Record a program that is running, until Ctrl-C.

One that has called `tickscope.listen()`, or has TICKSCOPE=listen, is recorded fully. Any other
Python process is sampled from outside. Its descendants are recorded too.

  tickscope attach 4242 --duration 10s
"""

from __future__ import annotations

import argparse
import contextlib
import os
import signal
import time

from tickscope.cli import invitations
from tickscope.cli.outcome import report_outcome
from tickscope.cli.output import say
from tickscope.cli.recording_flags import add_recording_arguments
from tickscope.cli.status_line import StatusLine
from tickscope.model.channel import RECORDING, STOP_NOW, Channel
from tickscope.model.errors import OptionError, TickscopeError
from tickscope.model.options import make_options
from tickscope.model.system import need_linux
from tickscope.model.system.exits import ExitWatch
from tickscope.model.system.processes import family_of, missing_right, parent_of
from tickscope.model.units import parse_duration
from tickscope.recorder.launcher import Collector


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "pid", type=int, metavar="PID", help="the process, or the parent of several"
    )
    parser.add_argument("--duration", metavar="TIME", help="stop after TIME, such as 10s")
    add_recording_arguments(parser)


def _why_not_sampled(pid: int) -> str | None:
    from tickscope.sampler.python_layout import UnknownInterpreterError, find_layout

    try:
        find_layout(pid)
    except PermissionError:
        return missing_right(pid)
    except (OSError, UnknownInterpreterError) as error:
        return str(error)
    return None


def _wait(collector: Collector, channel: Channel, pid: int, seconds: float) -> None:
    target, deadline = ExitWatch(pid), time.monotonic() + seconds
    told = ""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), StatusLine(channel) as status_line:
        while (left := deadline - time.monotonic()) > 0 and not target.has_ended():
            if not collector.revive(channel) or channel["state"] != RECORDING:
                break
            status_line.update()
            if channel["keep_ns"] and (notice := channel.read_notice()) != told:
                say(told := notice)
            time.sleep(min(left, 0.05))


def main(arguments: argparse.Namespace) -> int:
    need_linux("attach", "start the program with `tickscope run`")
    own, pid = ("command", "program", "pid", "duration"), arguments.pid
    options = make_options(
        **{key: value for key, value in vars(arguments).items() if key not in own}
    )
    given = arguments.duration
    seconds = float("inf") if given is None else parse_duration(given, "--duration") / 1e9
    if not 0 < pid < 2**31 or parent_of(pid) is None:
        raise OptionError(f"there is no process {pid}")

    family = [pid] if "children" in options["disabled"] else family_of([pid])
    family = [each for each in family if each != os.getpid()]
    listening = invitations.find_listeners(family)
    reasons = {each: _why_not_sampled(each) for each in family if each not in listening}
    options["outsiders"] = [each for each, reason in reasons.items() if reason is None]
    if not listening and not options["outsiders"]:
        raise TickscopeError(f"cannot sample process {pid}: {reasons.get(pid)}")
    if not listening and not options["sample_hz"]:
        raise OptionError(f"process {pid} is not listening, so it can only be sampled")

    collector = Collector.start(options)
    with Channel(collector.arena) as channel, invitations.invite(listening, collector.arena):
        counts = (len(listening), "recorded fully"), (len(options["outsiders"]), "only sampled")
        described = ", ".join(f"{count} {how}" for count, how in counts if count)
        say(f"attached to {pid} (processes: {described}); Ctrl-C ends the recording")
        if not listening and (options["auto"] or options["memory"] or options["zones"]):
            say("--auto, --zone and --memory need the program to have TICKSCOPE=listen")
        for line in collector.greetings(options):
            say(line)
        _wait(collector, channel, pid, seconds)
        notice = collector.stop(channel, STOP_NOW)
    report_outcome(
        collector.output, notice, is_numbered=options["numbered"], is_from_outside=not listening
    )
    if collector.tracy is not None:
        collector.tracy.wait_if_asked(say)
    return 0
