"""The arena's header: how recorders, the collector and `run` talk to each other.

It mirrors `native/common/arena.h`. A recording has no socket, and the program holds no descriptor.
"""

from __future__ import annotations

import marshal
import os
import sys
import time

from tickscope.model.system.files import memory_folder, open_no_link, read_at, user_id, write_at

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tickscope.model.options import Options

SESSION_VARIABLE = "TICKSCOPE_SESSION"
TRACY_THREAD = b"Tracy Profiler"  # by which a process shows that it has Tracy's client

MAGIC = int.from_bytes(b"TIKAREN3", "little")
BLOCK_BYTES = 4096

HEADER_FIELDS = (
    "magic", "state", "clock", "manual_ticks", "origin_ticks", "origin_ns", "wait_when_full",
    "heartbeat_ns", "stop_request", "root_pid", "root_status", "event_count", "file_bytes",
    "process_count", "options_length", "notice_length", "full", "next_process", "next_stream",
    "next_site", "dropped_zones", "dropped_events", "bad_values", "cut_texts", "waited_ns",
    "watched_until_ns", "viewer_stop", "connected_pids", "collector_pid", "next_flow",
    "keep_ns", "snapshot_count", "last_snapshot", "snapshot_asked_ns", "snapshot_answered_ns",
    "snapshot_answer", "release", "behind_ns",
)  # fmt: skip

SITE_KINDS = (
    "zone", "function", "auto", "c_call", "gc", "import", "message", "plot", "frame",
    "frame_span", "section", "key", "builtin_key", "generator", "pool", "stack", "lock",
    "flow",
)  # fmt: skip

CLOCKS = ("monotonic", "cycles", "manual")

STARTING, RECORDING, STOPPED, FINISHED = range(4)

# Stop requests. After the program's exit, its descendants get a moment to end too.
STOP_NOW, STOP_AFTER_EXIT = 1, 2

_SAVE_SECONDS, _WATCHED_SAVE_SECONDS, _WATCH_NS = 0.25, 0.04, 2_000_000_000

_REASON_AT, _REASON_BYTES = 768, 256
_NOTICE_AT, _NOTICE_BYTES = 1024, 3072
_OPTIONS_AT, OPTIONS_BYTES = 4096, 38 * 1024
SETTINGS_AT, SETTING_SLOTS = 42 * 1024, 256  # see `parameters.py`
_CLAIMED_AT, _FIRST_BLOCK = 48 * 1024, 16
_OFFSETS = {name: 8 * index for index, name in enumerate(HEADER_FIELDS)}


class Channel:
    """An open arena, whose header fields are read and written by name."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.descriptor = open_no_link(path, writes=True)

    def __enter__(self) -> Channel:
        return self

    def __exit__(self, *exception: object) -> None:
        os.close(self.descriptor)

    def __getitem__(self, field: str) -> int:
        return int.from_bytes(
            read_at(self.descriptor, 8, _OFFSETS[field]), sys.byteorder, signed=True
        )

    def __setitem__(self, field: str, value: int) -> None:
        write_at(self.descriptor, (value % 2**64).to_bytes(8, sys.byteorder), _OFFSETS[field])

    def share_in_use(self) -> float:
        blocks = os.fstat(self.descriptor).st_size // BLOCK_BYTES
        claimed = int.from_bytes(read_at(self.descriptor, blocks // 8, _CLAIMED_AT), "little")
        return (claimed >> _FIRST_BLOCK).bit_count() / max(blocks - _FIRST_BLOCK, 1)

    def keep_fresh(self) -> None:
        """Has the collector save more often for a while, since a viewer follows it."""
        self["watched_until_ns"] = time.monotonic_ns() + _WATCH_NS

    def save_seconds(self) -> float:
        """One that is behind needs the time to catch up."""
        is_watched = time.monotonic_ns() < self["watched_until_ns"] and not self["behind_ns"]
        return _WATCHED_SAVE_SECONDS if is_watched else _SAVE_SECONDS

    def read_options(self) -> Options:
        length = min(self["options_length"], OPTIONS_BYTES)
        options: Options = marshal.loads(read_at(self.descriptor, length, _OPTIONS_AT))
        return options

    def write_options(self, options: Options) -> None:
        # Unlike json, marshal is built in, so reading it adds no import to the program.
        self["options_length"] = write_at(self.descriptor, encode_options(options), _OPTIONS_AT)

    def read_notice(self) -> str:
        """What the collector wants the user to be told, such as why it stopped early."""
        length = min(self["notice_length"], _NOTICE_BYTES)
        return read_at(self.descriptor, length, _NOTICE_AT).decode(errors="replace")

    def write_notice(self, text: str) -> None:
        encoded = text.encode(errors="backslashreplace")[:_NOTICE_BYTES]
        self["notice_length"] = write_at(self.descriptor, encoded, _NOTICE_AT)

    def read_reason(self) -> str:
        """Why a snapshot was asked for from outside."""
        data = read_at(self.descriptor, _REASON_BYTES, _REASON_AT)
        return data.rstrip(b"\0").decode(errors="ignore")

    def write_reason(self, text: str) -> None:
        encoded = text.encode(errors="backslashreplace")[:_REASON_BYTES]
        write_at(self.descriptor, encoded.ljust(_REASON_BYTES, b"\0"), _REASON_AT)


# The system's names for the thread that waits for `attach`.
FREE_LISTENER, BUSY_LISTENER = "tickscope-wait", "tickscope-busy"


def own_prefix() -> str:
    """Of this user's files in a folder that all share."""
    return f"tickscope-{user_id()}-"


def is_private(folder: str) -> bool:
    status = os.lstat(folder)
    return status.st_uid == user_id() and not status.st_mode & 0o077


def invitation_path(pid: int) -> str:
    """Of a link to the arena that a listener is to join. It depends on no environment."""
    return f"{memory_folder() or '/tmp'}/{own_prefix()}listening/{pid}"


def pid_bit(pid: int) -> int:
    """In `connected_pids`, which tells a process that its Tracy client has been called."""
    return 1 << pid % 64


def encode_options(options: Options) -> bytes:
    return marshal.dumps(dict(options), 4)
