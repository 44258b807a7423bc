"""One trace that the server shows, with its annotations and, while it is live, its capture."""

import os

from tickscope.query.explorer import Explorer
from tickscope.viewer.annotations import Annotations
from tickscope.viewer.capture import Capture


class Shown:
    def __init__(self, path: str) -> None:
        self.path = os.path.abspath(path)
        self.is_closing = False
        self.capture: Capture | None = None
        self._adopt(Explorer(path))

    def _adopt(self, explorer: Explorer) -> None:
        self.explorer = explorer
        self.annotations = Annotations(self.path, explorer.reader.salt)
        self.refresh()

    @property
    def version(self) -> str:
        reader = self.explorer.reader
        return f"{reader.salt:x}-{reader.size}-{int(self.explorer.is_live)}"

    def refresh(self, *, is_following: bool = False) -> None:
        self.explorer.refresh()
        if not self.explorer.is_live:
            self._drop_capture()
            return
        self.capture = self.capture or Capture.of(self.explorer.reader)
        if self.capture is not None:
            self.explorer.reader.extend_to(self.capture.saved_until_ns())
            if is_following:
                self.capture.keep_fresh()

    def is_replaced(self) -> bool:
        """Whether the path now leads to another recording, as after `run -f`."""
        try:
            reader = self.explorer.reader
            return reader.is_overwritten() or not reader.is_same_file(os.stat(self.path))
        except OSError:
            return False

    def reopen(self) -> None:
        explorer = Explorer(self.path)
        self._drop_capture()
        self.explorer.close()
        self._adopt(explorer)

    def _drop_capture(self) -> None:
        if self.capture is not None:
            self.capture.close()
            self.capture = None
