"""What a person sees, through a pseudo-terminal and a terminal emulator."""

import contextlib
import fcntl
import io
import os
import select
import struct
import sys
import termios

import pytest
from sampled import Sampled
from support import TICKSCOPE, need_module, wait_until

from tickscope.cli import output
from tickscope.cli.outcome import report_outcome
from tickscope.cli.reports.summary import summarise
from tickscope.model.problems import PROBLEMS


class Terminal:
    def __init__(self, work, command):
        import pyte

        self.screen = pyte.Screen(80, 24)
        self._stream = pyte.ByteStream(self.screen)
        self._master, slave = os.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", 24, 80, 0, 0))
        self.process = work.spawn(
            command,
            env={"TERM": "xterm", "COLUMNS": "80", "PS1": "$ "},
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY),
            **dict.fromkeys(("stdin", "stdout", "stderr"), slave),
        )
        os.close(slave)

    def type(self, text):
        os.write(self._master, text.encode())

    def lines(self):
        with contextlib.suppress(OSError):
            while select.select([self._master], [], [], 0)[0]:
                self._stream.feed(os.read(self._master, 4096))
        return [line.rstrip() for line in self.screen.display]

    def wait_for(self, text):
        wait_until(lambda: any(text in line for line in self.lines()))
        return self.lines()


@pytest.fixture
def terminal(work):
    need_module("pyte")
    work.app(
        """
        with ts.zone("work"):
            print("name?"); name = sys.stdin.readline().strip()
            for index in range(40): print(name, index)
            sys.stdin.readline()
        """
    )
    return lambda command: Terminal(work, command)


def test_status_line_then_summary(terminal):
    session = terminal([*TICKSCOPE, "run", "app.py"])
    session.wait_for("tickscope recording")
    session.type("Ada\n")
    lines = session.wait_for("Ada 39")
    assert lines[:22] == [f"Ada {index}" for index in range(18, 40)]
    assert "events" in lines[23]

    session.type("\n")
    text = "\n".join(session.wait_for("tickscope stats trace.tick"))
    assert "tickscope recording" not in text
    assert "\nwork " in text
    assert session.screen.margins in (None, (0, 23))
    assert session.process.wait() == 0


def test_the_summary_names_a_task_that_held_its_loop(terminal, work):
    work.app("import asyncio, time\nasync def main(): time.sleep(0.06)\nasyncio.run(main())")
    lines = terminal([*TICKSCOPE, "run", "app.py"]).wait_for("tickscope stats --tasks trace.tick")
    assert any("The task Task-1 (main) held its event loop" in line for line in lines)


def test_job_control_and_ctrl_c(terminal):
    session = terminal(["sh", "-i"])
    session.type(f"'{sys.executable}' -m tickscope run app.py\n")
    session.wait_for("name?")
    session.wait_for("tickscope recording")
    session.type("\x1a")
    assert "tickscope recording" not in "".join(session.wait_for("Stopped"))
    session.type("fg\n")
    session.wait_for("tickscope recording")
    session.type("\x03")
    assert "\n".join(session.wait_for("More:")).count("\nKeyboardInterrupt") == 1


@pytest.mark.parametrize("on_terminal", [True, False])
def test_progress_shows_on_a_terminal_only(monkeypatch, on_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: on_terminal
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(output, "_PROGRESS_AFTER_SECONDS", -1)
    assert list(output.progress_bar(range(5))) == list(range(5))
    assert ("Reading" in stream.getvalue()) == on_terminal


def test_a_program_that_was_only_sampled_is_told_how_to_get_zones(work):
    unmarked, screen = Sampled(work.output), io.StringIO()
    unmarked.add(1, 0, [("main", "app.py", 1)])
    summarise(str(unmarked.close()), screen, is_from_outside=True)
    assert "start it with TICKSCOPE=listen, and try --auto" in screen.getvalue()


@pytest.mark.parametrize("is_readable", [True, False])
def test_a_terminal_hears_each_notice_once(work, monkeypatch, is_readable):
    trace, screen = Sampled(work.output), io.StringIO()
    trace.add(1, 0, [("main", "app.py", 1)])
    trace.writer.report("dropped_zones", 7)
    path = str(trace.close()) + ".gone" * (not is_readable)
    screen.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", screen)
    notice = f"7 {PROBLEMS['dropped_zones']}\nthe collector failed"
    report_outcome(path, notice, is_numbered=False)
    for words in ("zones were dropped", "the collector failed"):
        assert screen.getvalue().count(words) == 1
