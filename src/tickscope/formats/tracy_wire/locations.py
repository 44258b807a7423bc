"""Source locations, and the files that they are in."""

from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import count
from sys import intern

from tickscope.formats.tracy_wire.destination import Destination
from tickscope.formats.tracy_wire.dispatch import handles
from tickscope.formats.tracy_wire.link import Link
from tickscope.formats.tracy_wire.protocols import QUERY
from tickscope.formats.tracy_wire.questions import UNKNOWN, Questions
from tickscope.model.tables import MOST_SITES, Site
from tickscope.store.sources import Source

_PART_BYTES = QUERY.size - 1
_LONGEST_PATH = 4096


class Locations:
    def __init__(self, link: Link, questions: Questions, destination: Destination) -> None:
        self._link, self._questions, self._destination = link, questions, destination
        self._writer, self._site_ids = destination.writer, destination.sink.unused_site_ids
        self._sites = self._writer.definitions.rows["sites"]
        self._asked_locations: deque[int] = deque()  # the answers have no key, but keep their order
        self._watchers: dict[int, list[Callable[[Site], None]]] = {}  # by the site's id
        self._requests = count(1)
        self._paths: dict[int, str] = {}  # by the number of the request

    def on_location(self, key: int) -> int:
        site_id = next(self._site_ids)
        if key:
            self._asked_locations.append(site_id)
            self._questions.ask("location", key)
        return site_id

    @handles()
    def location(self, name: int, function: int, file: int, line: int, rgb: int) -> None:
        self._questions.count_answer()
        if self._asked_locations:
            site_id, keys = self._asked_locations.popleft(), (name, function, file)
            self._questions.after(
                "string", keys, partial(self._define_keyed, site_id, keys, line, rgb)
            )

    def _define_keyed(self, site_id: int, keys: tuple[int, ...], line: int, rgb: int) -> None:
        name, function, file = map(self._questions.text, keys)
        self._writer.define_late("sites", site_id, self._site(name, function, file, line, rgb))
        for watcher in self._watchers.pop(site_id, ()):
            watcher(self._sites[site_id])

    def on_inline_location(self, payload: bytes) -> int:
        if len(self._sites) >= MOST_SITES:
            self._writer.report("too_many_sites")
            return self._destination.sink.site(Site("zone", "<too many names>"))
        function, _, rest = payload[8:].decode(errors="backslashreplace").partition("\0")
        file, _, name = rest.partition("\0")
        line, rgb = divmod(int.from_bytes(payload[:8], "little"), 1 << 32)
        site_id, site = next(self._site_ids), self._site(name, function, file, line, rgb & 0xFFFFFF)
        self._writer.define("sites", site_id, site)
        return site_id

    def _site(self, name: str, function: str, file: str, line: int, rgb: int) -> Site:
        if file not in self._destination.source_paths:
            self.want_source(file)
        shown = name or function or UNKNOWN
        return Site("zone", shown, intern(function), intern(file), line, None, rgb or None)

    def with_site(self, site_id: int, watcher: Callable[[Site], None]) -> None:
        if site_id in self._sites:
            watcher(self._sites[site_id])
        else:
            self._watchers.setdefault(site_id, []).append(watcher)

    def want_source(self, path: str) -> None:
        """From the client and never from the disk here, since the client chooses the path."""
        destination, link = self._destination, self._link
        is_file = 0 < len(path) < _LONGEST_PATH and path not in (UNKNOWN, "[unknown]")
        if path in destination.source_paths or not is_file:
            return
        if destination.room_for_sources <= 0 or not link.protocol.gives_sources(link.welcome):
            return
        destination.source_paths.add(path)
        data, number = path.encode() + b"\0", next(self._requests)
        self._questions.ask("upload", len(data))
        for start in range(0, len(data), _PART_BYTES):
            extra, key = divmod(int.from_bytes(data[start : start + _PART_BYTES], "little"), 2**64)
            self._questions.ask("upload_part", key, extra)
        self._paths[number] = path
        self._questions.ask("source", number)

    def forget_unanswered(self) -> None:
        """A later connection may give them."""
        self._destination.source_paths -= set(self._paths.values())

    @handles()
    def source(self, key: int, text: bytes) -> None:
        self._questions.count_answer()
        if key in self._paths and self._destination.room_for_sources > 0:
            self._destination.room_for_sources -= len(text)
            self._writer.add_source(Source(self._paths.pop(key), text.decode(errors="replace")))
