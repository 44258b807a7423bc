"""Record programs that use Tracy's client, with the flags and exit codes of tracy-capture.

The output is Tracy's format, unless its name ends in .tick. That has no limits, can be viewed
while it grows, and outlives a crash.

  tickscope capture -o robot.tick -p 8087-8090 --view
"""

from __future__ import annotations

import argparse
import gc
import os
import signal
import sys
import tempfile
import time
from functools import partial
from typing import TYPE_CHECKING

from tickscope.cli.output import is_terminal, printable, say, say_problems
from tickscope.cli.recording_flags import add_flight_arguments, add_viewer_arguments
from tickscope.cli.safe_output import check_output, whole_or_nothing
from tickscope.model import helpers
from tickscope.model.errors import OptionError, OutputExistsError, TickscopeError
from tickscope.model.options import flight_options
from tickscope.model.system.machine import peak_memory_share
from tickscope.model.units import format_duration, format_size

if TYPE_CHECKING:
    from tickscope.collector.tracy.capture import Capture
    from tickscope.formats.tracy_wire.link import Link

_EXISTS, _NOT_WRITABLE = 4, 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", required=True, metavar="FILE", help="a .tick or .tracy file")
    add("-f", "--force", action="store_true", help="overwrite the output")
    add(
        "-a",
        "--address",
        action="append",
        metavar="HOST",
        help="default: 127.0.0.1; may be repeated",
    )
    add("-p", "--port", action="append", metavar="PORTS", help="default: 8086; or 8087-8090,9000")
    add("-s", "--seconds", type=float, metavar="N", help="stop N seconds after connecting")
    add("-m", "--memory", type=int, metavar="PERCENT", help="stop on using this share of memory")
    add("--stay", action="store_true", help="wait for more clients when all have gone")
    add("--view", action="store_true", help="show the programs in the browser while they run")
    add_viewer_arguments(add)
    add_flight_arguments(parser)


def _print(text: str = "", end: str = "\n") -> None:
    """A capture goes on when nobody reads this."""
    try:
        print(text, end=end, flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def _check_output(path: str, *, force: bool) -> None:
    """An old file stays until there is something to replace it with."""
    check_output([], path, force=force)
    try:
        tempfile.TemporaryFile(dir=os.path.dirname(os.path.realpath(path))).close()
    except OSError as error:
        raise TickscopeError(f"cannot write {path}: {error.strerror}") from None


class _Watch:
    """Tells the user how it goes, and stops it at their limits."""

    def __init__(self, capture: Capture, arguments: argparse.Namespace, path: str) -> None:
        self._capture, self._arguments, self._path = capture, arguments, path
        self._wants_viewer = arguments.view or arguments.view_port
        self.began = time.monotonic()
        self._last = (self.began, 0)

    def say(self, text: str) -> None:
        _print("\r\x1b[K" * is_terminal(sys.stdout) + printable(text))

    def on_link(self, link: Link) -> None:
        from tickscope.formats.tracy_wire.protocols import RELEASES, decode

        welcome, release = link.welcome, RELEASES[link.protocol.version]
        self.say(
            f"{link.address} is {decode(welcome.program)} (pid {welcome.pid}), Tracy {release}"
        )
        resolution_ns = int(welcome.resolution_ticks * welcome.ns_per_tick)
        self.say(f"Timer resolution: {format_duration(resolution_ns)}")

    def on_step(self) -> None:
        arguments, capture, now = self._arguments, self._capture, time.monotonic()
        if self._wants_viewer:
            self._wants_viewer = False
            self._show()
        is_late = arguments.seconds is not None and now >= self.began + arguments.seconds
        is_large = arguments.memory and 100 * peak_memory_share() > arguments.memory
        if (is_late or is_large) and not capture.stop_requests:
            capture.stop()
        if is_terminal(sys.stdout) and now > self._last[0] + 0.2:
            rate = (capture.event_count - self._last[1]) / (now - self._last[0])
            self._last = (now, capture.event_count)
            parts = (
                f"{now - self.began:.0f} s",
                f"{capture.event_count:,} events",
                f"{rate:,.0f}/s",
                *[f"{format_duration(capture.behind_ns)} behind"] * bool(capture.behind_ns),
            )
            _print("\r\x1b[K" + " | ".join(parts), end="")

    def _show(self) -> None:
        arguments = self._arguments
        try:
            url, _ = helpers.start_viewer(
                self._path, arguments.view_port, opens_browser=not arguments.no_browser
            )
        except TickscopeError as error:
            say(f"recording without a viewer: {error}")
        else:
            say(f"live at {url}")


def _record(capture: Capture, links: list[Link], arguments: argparse.Namespace) -> str | None:
    """Returns the path of the .tick file, unless that could not be written to its end."""
    from tickscope.collector.output import being_recorded, create_trace

    if is_final := arguments.output.lower().endswith(".tick"):
        writer, path = create_trace(arguments.output, force=arguments.force)
    else:  # it is what remains if this process is killed
        writer, path = create_trace(arguments.output + ".tick", numbered=True)
    watch = _Watch(capture, arguments, path)
    fly = None
    if arguments.flight:
        from tickscope.collector.flight.recorder import FlightRecorder

        fly = partial(FlightRecorder, writer, path=path, flight=arguments.flight)
    # A flight recorder's file is replaced, so it locks each one itself.
    with writer, being_recorded("" if fly else path):
        totals = capture.record(links, writer, watch.on_link, watch.on_step, fly)
    watch.say("")
    _print(f"Frames: {totals.frames}")
    _print(f"Time span: {format_duration(totals.duration_ns)}")
    _print(f"Zones: {totals.zones:,}")
    _print(f"Elapsed time: {format_duration(int((time.monotonic() - watch.began) * 1e9))}")
    if is_final or not totals.is_whole:
        problems = writer.definitions.rows["problems"].values()
        say_problems({**row._asdict(), "count": row.total} for row in problems)
    if not totals.is_whole:
        say(f"what was recorded until then is in {path}")
    return path if totals.is_whole else None


def _save_as_tracy(path: str, output: str, links: list[Link]) -> None:
    """In the layout that the viewer of the oldest client's release can load."""
    from tickscope.cli.conversion import Conversion
    from tickscope.formats.merging.merge import Crop
    from tickscope.formats.tracy_file import versions
    from tickscope.formats.tracy_file.passing.context import Changes
    from tickscope.formats.tracy_wire.protocols import RELEASES

    release = RELEASES[min(link.protocol.version for link in links)]
    changes = Changes(versions.WRITTEN.get(release, versions.PORTABLE))
    conversion = Conversion([path], ".tracy", Crop(), changes)
    try:
        with whole_or_nothing(output) as draft:
            conversion.write(draft)
    except TickscopeError as error:
        raise TickscopeError(f"{error}; the capture is kept in {path}") from None
    os.unlink(path)
    conversion.report()


def main(arguments: argparse.Namespace) -> int:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads spin when NumPy is loaded
    gc.set_threshold(50_000, 50, 1000)  # collections would walk a million names again and again
    from tickscope.collector.tracy.capture import Capture
    from tickscope.formats.tracy_wire.addresses import parse_addresses
    from tickscope.formats.tracy_wire.link import HandshakeError

    hosts, ports = arguments.address or ["127.0.0.1"], arguments.port or ["8086"]
    addresses = parse_addresses(hosts, ports)
    if ".json" in os.path.basename(arguments.output).lower():
        raise OptionError(
            "capture writes .tick and .tracy; for JSON, use `tickscope convert` after"
        )
    if arguments.seconds is not None and not arguments.seconds >= 0:
        raise OptionError(f"-s must be a number of seconds, not {arguments.seconds}")
    if arguments.memory is not None and not 0 < arguments.memory < 1000:
        raise OptionError(f"-m must be from 1 to 999, not {arguments.memory}")
    arguments.flight = flight_options(
        arguments.keep, arguments.budget, arguments.trigger_level, arguments.max_snapshots
    )
    try:
        _check_output(arguments.output, force=arguments.force)
    except TickscopeError as error:
        say(str(error))
        return _EXISTS if isinstance(error, OutputExistsError) else _NOT_WRITABLE

    capture = Capture(addresses, say, stays=arguments.stay)
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    for number in numbers:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *_: capture.stop())
    _print(printable(f"Connecting to {', '.join(hosts)}:{','.join(ports)}..."))
    try:
        links = capture.wait_for_clients()
    except HandshakeError as error:
        say(str(error))
        return error.reason
    if not links:
        raise KeyboardInterrupt
    if (path := _record(capture, links, arguments)) is None:
        return _NOT_WRITABLE
    if not arguments.output.lower().endswith(".tick"):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        _save_as_tracy(path, arguments.output, links)
    _print(f"Saving trace... done!\nTrace size {format_size(os.path.getsize(arguments.output))}")
    return 0
