"""One trace that the server shows, with its annotations and, while it is live, its capture."""

import contextlib
import os
from collections.abc import Callable

from tickscope.model.errors import TickscopeError
from tickscope.query.explorer import Explorer
from tickscope.viewer.annotations import Annotations
from tickscope.viewer.capture import Capture


class Shown:
    def __init__(self, path: str, open_trace: Callable[[str], Explorer] = Explorer) -> None:
        self.path, self._open_trace = os.path.abspath(path), open_trace
        self.is_closing = False
        self.company = [self]  # all that the server shows
        self.capture: Capture | None = None
        self._adopt(open_trace(path))

    def _adopt(self, explorer: Explorer) -> None:
        self.explorer = explorer
        self.annotations = Annotations(self.path, explorer.recording)
        self.refresh()

    @property
    def version(self) -> str:
        reader = self.explorer.reader
        return f"{reader.salt:x}-{reader.size}-{int(self.explorer.is_live)}"

    def refresh(self, *, is_following: bool = False) -> None:
        self.explorer.refresh()
        if not self.explorer.is_live and self.explorer.is_trimmed():
            self._take_trimmed()
        if not self.explorer.is_live:
            self._drop_capture()
            return
        self.capture = self.capture or Capture.of(self.explorer.reader)
        if self.capture is not None:
            self.explorer.reader.extend_to(self.capture.saved_until_ns())
            if is_following:
                self.capture.keep_fresh()

    def reopen(self) -> None:
        explorer = self._open_trace(self.path)
        self._drop_capture()
        self.explorer.close()
        self._adopt(explorer)

    def _take_trimmed(self) -> None:
        """Times and ids stay as they were, so the page need not know."""
        with contextlib.suppress(TickscopeError, OSError):
            explorer = self._open_trace(self.path)
            self.explorer.close()
            self.explorer = explorer

    def _drop_capture(self) -> None:
        if self.capture is not None:
            self.capture.close()
            self.capture = None
