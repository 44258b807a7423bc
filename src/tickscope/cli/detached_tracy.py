"""The helper process that serves a recording to stock Tracy viewers.

It starts the collector itself, once it has the port, so a port in use costs no existing trace.
"""

import contextlib
import os
import signal
import sys
from typing import NoReturn

from tickscope.formats.tracy_serving.listener import Listener
from tickscope.formats.tracy_serving.recording import Recording
from tickscope.model import helpers
from tickscope.model.errors import TickscopeError

_NICENESS = 5  # the program and the collector come first
_SIGNAL_SECONDS = 15


def main() -> NoReturn:
    sys.path[:] = map(os.path.abspath, sys.path)  # for the collector, since we leave this folder
    options = helpers.take_request()
    serving = options["tracy"]
    try:
        listener = Listener(serving["address"], serving["port"], serving["announce"])
        arena, output = helpers.launch("collector", options)
        recording = Recording(output, arena, options["owner_pid"])
    except TickscopeError as error:
        helpers.refuse(error)
    # A service manager signals every process of a unit, and the server should still get the end.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: signal.alarm(_SIGNAL_SECONDS))
    signal.signal(signal.SIGALRM, lambda *_: sys.exit(0))  # which the owner also sends, to end it
    helpers.reply(arena, output, listener.place, str(os.getpid()))
    with contextlib.suppress(OSError):
        os.nice(_NICENESS)
    with contextlib.closing(listener):
        listener.serve(recording, until_taken=serving["no_exit"])
    os._exit(0)
