"""What the programs that test locks have in common."""

import textwrap

from support import PRELUDE

# A thread does not give up the GIL on a line that only takes a lock, unless it blocks there.
_HELPERS = """\
import linecache, threading, time
def is_blocked(thread, text):
    frame = sys._current_frames().get(thread.ident)
    line = frame and linecache.getline(frame.f_code.co_filename, frame.f_lineno or 0)
    with open(f"/proc/self/task/{thread.native_id}/stat") as file:
        return text in (line or "") and file.read().rpartition(")")[2].split()[0] == "S"
def await_block(thread, text="# blocks"):
    while not (is_blocked(thread, text) and is_blocked(thread, text)): time.sleep(0.001)
def started(name, target, *arguments, blocks=None):
    thread = threading.Thread(name=name, target=target, args=arguments, daemon=True)
    thread.start()
    if blocks: await_block(thread, blocks)
    return thread
"""


def program(source):
    return _HELPERS + textwrap.dedent(source)


def line_of(source, text):
    """In the file that `Workspace.app` makes of a `program`."""
    lines = (PRELUDE + source).splitlines()
    (number,) = (number for number, line in enumerate(lines, 1) if text in line)
    return number


def picked(rows, columns):
    return [tuple(row[name] for name in columns.split()) for row in rows]
