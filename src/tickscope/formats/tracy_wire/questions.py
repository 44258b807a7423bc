"""Asks a client what its keys stand for, and holds back whatever needs the answers."""

from collections import deque
from collections.abc import Callable, Iterable

from tickscope.formats.tracy_wire.dispatch import handles
from tickscope.formats.tracy_wire.link import Link
from tickscope.formats.tracy_wire.protocols import decode

UNKNOWN = "???"
_MOST_HELD_ROWS = 1 << 20


class Questions:
    """A client follows keys as addresses, so it is asked only about those that it has sent."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._texts: dict[int, str | None] = {0: ""}  # None until the answer comes
        self._held: deque[tuple[list[int], Callable[[], None], int]] = deque()
        self._held_rows = self.unanswered = self.answers = 0
        self.has_terminated = False

    def ask(self, query: str, key: int = 0, extra: int = 0) -> None:
        self._link.ask(query, key, extra)
        self.unanswered += 1

    def count_answer(self) -> None:
        if self.unanswered:
            self.unanswered, self.answers = self.unanswered - 1, self.answers + 1

    @handles()
    def no_answer(self) -> None:
        self.count_answer()

    @handles()
    def terminate(self) -> None:
        self.has_terminated = True

    def after(
        self, query: str, keys: Iterable[int], act: Callable[[], None], rows: int = 1
    ) -> None:
        """Acts once the keys have their texts, and all earlier acts are done."""
        missing = [key for key in keys if self._texts.get(key) is None]
        for key in missing:
            if key not in self._texts:
                self._texts[key] = None
                self.ask(query, key)
        self._held.append((missing, act, rows))
        self._held_rows += rows
        self.release()

    def release(self, most_rows: int = _MOST_HELD_ROWS) -> None:
        while self._held:
            missing, act, rows = self._held[0]
            while missing and self._texts[missing[-1]] is not None:
                missing.pop()
            if missing and self._held_rows <= most_rows:
                return
            self._held.popleft()
            self._held_rows -= rows
            act()

    def text(self, key: int) -> str:
        return UNKNOWN if (text := self._texts.get(key)) is None else text

    @handles("string", "plot_name", "frame_name")
    def string(self, key: int, text: bytes) -> None:
        self.count_answer()
        if key and key in self._texts:
            self._texts[key] = decode(text)
            self.release()
