"""The keys, threads and source locations that one server has been given, and what they mean."""

import itertools
from collections import Counter
from typing import Any

from tickscope.formats.tracy_serving.packing import Packer, wire_color, wire_text
from tickscope.model.tables import DEFINITIONS, Site
from tickscope.store.definitions import Tables

UNKNOWN = "???"

# A server holds 65,535 threads. Further tracks take turns on the shared ones.
SHARED_THREADS, _OWN_THREADS = 4096, 60_000
FIRST_SHARED_THREAD, _FIRST_INVENTED_THREAD = 2_000_000_000, 1_000_000_000

# It holds 32,765 keyed locations, of which two are for what has none of its own.
_MOST_LOCATIONS = 32_700
_LONGEST_NAME = 16_384
_DEFAULTS = {table: row_type() for table, row_type in DEFINITIONS.items()}


class Names:
    def __init__(self, definitions: Tables, packer: Packer) -> None:
        self._definitions, self._packer = definitions, packer
        self._strings: list[str] = [UNKNOWN]  # by key
        self._shared_strings: dict[str, int] = {}
        self._uses: Counter[tuple[str, bytes]] = Counter()
        self._locations: list[Site] = [Site(name=UNKNOWN)]  # by key
        self._location_keys: dict[Site, int] = {}
        self._threads: dict[int, int] = {}  # by track id
        self._tracks: dict[int, int] = {}  # by thread
        self._invented_threads = itertools.count(_FIRST_INVENTED_THREAD)
        self._first_pid: int | None = None

    def has(self, table: str, row_id: int) -> bool:
        return row_id in self._definitions[table]

    def row(self, table: str, row_id: int) -> Any:
        return self._definitions[table].get(row_id, _DEFAULTS[table])

    def in_process(self, process_id: int, name: str) -> str:
        """A server knows one process, so the names of all but the first say whose they are."""
        processes = self._definitions["processes"]
        if process_id not in processes:
            return name
        if self._first_pid is None:
            self._first_pid = processes[min(processes)].pid
        process = processes[process_id]
        return name if process.pid == self._first_pid else f"{process.name} {process.pid}: {name}"

    def new_key(self, kind: str, process_id: int, name: str) -> int:
        """Of a plot, frame set or pool. A server would merge two that had the same name."""
        name = self.in_process(process_id, name)[:_LONGEST_NAME]
        unique = name
        while self._uses[kind, wire_text(unique)]:
            self._uses[kind, wire_text(name)] += 1
            unique = f"{name} ({self._uses[kind, wire_text(name)]})"
        self._uses[kind, wire_text(unique)] = 1
        self._strings.append(unique)
        return len(self._strings) - 1

    def _string_key(self, text: str) -> int:
        if text not in self._shared_strings:
            self._shared_strings[text] = len(self._strings)
            self._strings.append(text)
        return self._shared_strings[text]

    def string(self, key: int) -> str:
        return self._strings[key if key < len(self._strings) else 0]

    def location_key(self, site: Site, *, is_needed: bool = False) -> int:
        """0 if there is no room for another, unless it is needed."""
        site = Site("", site.name, site.function, site.file, site.line, color=site.color)
        if site not in self._location_keys:
            if len(self._locations) > _MOST_LOCATIONS and not is_needed:
                return 0
            self._location_keys[site] = len(self._locations)
            self._locations.append(site)
        return self._location_keys[site]

    def describe_location(self, key: int) -> bytes:
        site = self._locations[key if key < len(self._locations) else 0]
        return self._packer.event(
            "SourceLocation",
            name=self._string_key(site.name),
            function=self._string_key(site.function or site.name),
            file=self._string_key(site.file or ""),
            line=site.line or 0,
            rgb=wire_color(site.color),
        )

    def own_thread(self, track_id: int) -> int:
        """The system's id where that is free, or 0 if the server has no room for another."""
        if track_id not in self._threads:
            if len(self._threads) >= _OWN_THREADS:
                return 0
            thread = self.row("tracks", track_id).tid or 0
            if thread in self._tracks or not 0 < thread < _FIRST_INVENTED_THREAD:
                thread = next(self._invented_threads)
            self._threads[track_id], self._tracks[thread] = thread, track_id
        return self._threads[track_id]

    def thread(self, track_id: int) -> int:
        return self.own_thread(track_id) or FIRST_SHARED_THREAD

    def any_thread(self) -> int:
        """For events that belong to none, but are timed on the thread clock."""
        return next(iter(self._tracks), FIRST_SHARED_THREAD)

    def thread_name(self, thread: int) -> str:
        if thread in self._tracks:
            track = self.row("tracks", self._tracks[thread])
            return self.in_process(track.process_id, track.name)
        number = thread - FIRST_SHARED_THREAD
        return f"other tracks {number + 1}" if 0 <= number < SHARED_THREADS else UNKNOWN
