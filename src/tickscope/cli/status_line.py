"""The live line at the foot of the terminal. The program's own output scrolls above it."""

import contextlib
import os
import sys
import termios
import time
from typing import Self

from tickscope.cli.output import is_terminal
from tickscope.model.channel import RECORDING, Channel
from tickscope.model.units import format_duration, format_size

_STDERR = 2
_SAVE_CURSOR, _RESTORE_CURSOR = "\x1b7", "\x1b8"
_LOCAL_MODES = 3


class StatusLine:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._enabled = is_terminal(sys.stderr) and os.environ.get("TERM", "dumb") != "dumb"
        self._started = self._last_time = time.monotonic()
        self._last_count = 0
        self._rate = 0.0
        self._rows = 0  # of the terminal, while the line is shown

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.hide()

    def update(self) -> None:
        if not self._enabled:
            return
        with contextlib.suppress(OSError, termios.error):
            columns, rows = os.get_terminal_size(_STDERR)
            # Line editors and full-screen programs turn line mode off, and need the whole screen.
            in_line_mode = termios.tcgetattr(_STDERR)[_LOCAL_MODES] & termios.ICANON
            if rows != self._rows or not in_line_mode:
                self.hide()
            if not in_line_mode or rows < 4 or not self._in_foreground():
                return
            if not self._rows:
                # Scroll if the cursor is on the last row, then keep scrolling away from that row.
                self._write(f"\x1bD\x1bM{_SAVE_CURSOR}\x1b[1;{rows - 1}r{_RESTORE_CURSOR}")
                self._rows = rows
            text = self._text()[: columns - 1]
            self._write(
                f"{_SAVE_CURSOR}\x1b[{rows};1H\x1b[0m\x1b[2K\x1b[7m{text}\x1b[0m{_RESTORE_CURSOR}"
            )

    def hide(self) -> None:
        rows, self._rows = self._rows, 0
        if rows:
            with contextlib.suppress(OSError):
                self._write(f"{_SAVE_CURSOR}\x1b[r\x1b[{rows};1H\x1b[2K{_RESTORE_CURSOR}")

    def _in_foreground(self) -> bool:
        return os.tcgetpgrp(_STDERR) == os.getpgrp()

    def _write(self, text: str) -> None:
        os.write(_STDERR, text.encode())

    def _text(self) -> str:
        channel, now = self._channel, time.monotonic()
        count = channel["event_count"]
        if now - self._last_time > 0.15:
            self._rate = max(count - self._last_count, 0) / (now - self._last_time)
            self._last_time, self._last_count = now, count
        parts = [
            "tickscope " + ("recording" if channel["state"] == RECORDING else "stopped"),
            f"{now - self._started:.0f} s",
            f"{count:,} events",
            f"{self._rate:,.0f}/s",
            format_size(channel["file_bytes"]),
        ]
        if (processes := channel["process_count"]) > 1:
            parts.append(f"{processes} processes")
        if channel["keep_ns"]:
            kept = format_duration(channel["keep_ns"])
            parts.append(f"keeping {kept}, snapshots: {channel['snapshot_count']:,}")
        if dropped := channel["dropped_zones"] + channel["dropped_events"]:
            parts.insert(1, f"{dropped:,} DROPPED")
        return f" {' | '.join(parts)} "
