"""Gives one id to each distinct site, however many processes define it."""

import os
from collections.abc import Container, Hashable, Iterator
from typing import Any

from tickscope.collector.site_journal import SiteJournal, is_stack
from tickscope.collector.sources import Sources
from tickscope.collector.stack_table import StackTable
from tickscope.model.channel import SITE_KINDS
from tickscope.model.options import LEVELS
from tickscope.model.tables import MOST_SITES, Site, StackFrame
from tickscope.store.writer import TraceWriter

_FORMATS = (None, "number", "bytes", "percent")
_OWN_CODE = ("/tickscope/recorder/", "/tickscope/integrations/", "/tickscope/tracy_client/")
_STORED_KINDS = {"function": "zone", "frame_span": "frame"}


def _restyle(plot: Site, options: int) -> Site:
    """Two bits each give format, step and fill. Zero leaves one as it was."""
    style, color = options >> 16 & 0xFFFF, options >> 32
    return plot._replace(
        format=_FORMATS[style & 3] or plot.format,
        step=(plot.step, False, True, True)[style >> 2 & 3],
        fill=(plot.fill, False, True, True)[style >> 4 & 3],
        color=color - 1 if color else plot.color,
    )


def _lock_name(options: int, name: str, file: str | None, line: int | None) -> str:
    """One that has a style was given no name, and `name` says what made it."""
    if not options >> 16 & 0xFFFF or not file:
        return name
    folder, short = os.path.split(file)
    if short == "__init__.py":
        short = f"{os.path.basename(folder)}/{short}"
    return f"{name.removesuffix('.__init__')} at {short}:{line}"


class Sites:
    """A journal of the definitions lets a later collector rebuild this table, with the same ids."""

    def __init__(
        self, writer: TraceWriter, journal: str, sources: Sources, stacks: StackTable
    ) -> None:
        self._writer, self._journal, self._sources = writer, SiteJournal(journal), sources
        self._stacks = stacks
        self._stack_ids: dict[int, int] = {}  # by the recorder's site
        self._is_own_code: dict[str, bool] = {}  # by file
        self._ids: dict[Hashable, int] = {}
        self.rows: dict[int, Site] = writer.definitions.rows["sites"]

    def add(self, site: int, process_id: int, fields: list[Any]) -> tuple[int, bool]:
        """The store's id for a recorder's site or stack, and whether it is automatic."""
        answer = self._identify(site, fields)
        self._journal.add((site, process_id, fields))
        return answer

    def save(self) -> None:
        self._journal.save()

    def forget(self, needed: Container[int]) -> list[int]:
        """Of all but these processes, now or later. Returns the recorders' sites."""
        sites = self._journal.compact(needed)
        for site in sites:
            self._stack_ids.pop(site, None)
        return sites

    def stack_ids(self) -> set[int]:
        """Those that a recorder may name at any time."""
        return set(self._stack_ids.values())

    def replay(self) -> Iterator[tuple[int, int, bool]]:
        for site, _, fields in self._journal.entries():
            yield site, *self._identify(site, fields)
        # Without the journal, new ids must still not collide with those in the trace.
        highest = max((key for key in self.rows if key <= 2 * MOST_SITES), default=0)
        while len(self._ids) < highest:
            self._ids[len(self._ids)] = 0

    def _identify(self, site: int, fields: list[Any]) -> tuple[int, bool]:
        if not is_stack(fields):
            return self._intern(*fields)
        _, function, parent, file, line = fields
        stack_id = self._stack_ids.get(parent, 0)
        if file not in self._is_own_code:
            self._is_own_code[file] = any(folder in file for folder in _OWN_CODE)
            if not self._is_own_code[file]:
                self._sources.want(file)
        if not self._is_own_code[file]:
            stack_id = self._stacks.child(StackFrame(stack_id, str(function), file, int(line)))
            # Saved at once, so that a later collector gives marks that still wait the same ids.
            self._writer.definitions.require("stack_frames", [stack_id])
        self._stack_ids[site] = stack_id
        return stack_id, False

    def _intern(
        self, options: int, name: str, function: str | None, file: str | None, line: int | None
    ) -> tuple[int, bool]:
        kind = SITE_KINDS[options & 0xFF]
        color = (options >> 32) - 1 if options >> 32 else None
        row = Site(_STORED_KINDS.get(kind, kind), str(name))
        if kind in ("zone", "function", "auto", "c_call", "message"):
            row = Site(row.kind, row.name, function, file, line, LEVELS[options >> 8 & 0xFF], color)
        elif kind == "lock":
            row = Site(kind, _lock_name(options, row.name, file, line), function, file, line)
        if row not in self._ids and len(self._ids) >= MOST_SITES:
            self._writer.report("too_many_sites")
            row = Site(row.kind, "<too many names>")
        if (site_id := self._ids.get(row)) is None:
            site_id = self._ids[row] = len(self._ids) + 1
            self._writer.define("sites", site_id, row)
            self._sources.want(row.file)
        if (
            kind == "plot"
            and (styled := _restyle(self.rows[site_id], options)) != self.rows[site_id]
        ):
            self._writer.define("sites", site_id, styled)
        return site_id, kind in ("auto", "c_call")
