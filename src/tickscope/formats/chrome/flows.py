"""Links the steps of flows, once all are known."""

from functools import cache
from itertools import count, groupby
from operator import itemgetter

from tickscope.formats.chrome.sorter import Row, Sorter
from tickscope.formats.sink import Sink
from tickscope.model.tables import Site

START, BETWEEN, END, END_AT_NEXT_SPAN = range(4)
_NONE_LEFT = (2**63,)


class Flows:
    """An id may be used again, and one start may have many ends."""

    def __init__(self, sink: Sink) -> None:
        self._sink, self._turns = sink, count()  # so that equal times keep the file's order
        self._site = cache(lambda name: sink.site(Site("flow", name)))
        self._steps = Sorter(4)  # family, time, step, turn; track, name
        self._unbound = Sorter(3)  # track, time, turn; the site, track and time of the start
        self._first_ns = 0
        self.waiting: Row = _NONE_LEFT  # the first of those that end at the next span

    def close(self) -> None:
        self._steps.close()
        self._unbound.close()

    def add(self, family: str, time_ns: int, step: int, track_id: int, name: str) -> None:
        row = (family, time_ns, step, next(self._turns), track_id, name)
        self._steps.add(row, len(family) + len(name))

    def link(self, first_ns: int) -> None:
        """Writes all but those that `bind` does."""
        self._first_ns, unmatched = first_ns, 0
        for _, steps in groupby(self._steps.drain(), itemgetter(0)):
            source, is_alone = None, False
            for _, time_ns, step, turn, track_id, name in steps:
                if step == START or source is None:
                    unmatched, is_alone = unmatched + is_alone, True
                elif step == END_AT_NEXT_SPAN:
                    self._unbound.add((track_id, time_ns, turn, *source))
                    is_alone = False
                else:
                    self._write(*source, track_id, time_ns)
                    is_alone = False
                if step <= BETWEEN:
                    source = (self._site(name), track_id, time_ns)
            unmatched += is_alone
        self._sink.writer.report("unmatched_flows", unmatched)
        self._rest = self._unbound.drain()
        self.waiting = next(self._rest, _NONE_LEFT)

    def bind(self, meant: int, start_ns: int, track_id: int) -> None:
        """Takes spans by the track that they name, and then by time. They may lie on another."""
        while (row := self.waiting)[:2] <= (meant, start_ns):
            end = (track_id, start_ns) if row[0] == meant else row[:2]  # or no span followed it
            self._write(*row[3:], *end)
            self.waiting = next(self._rest, _NONE_LEFT)

    def finish(self) -> None:
        self.bind(2**62, 0, 0)

    def _write(self, *row: int) -> None:
        site_id, from_track_id, from_ns, to_track_id, to_ns = row
        ends = (from_track_id, from_ns - self._first_ns, to_track_id, to_ns - self._first_ns)
        self._sink.row("flows", site_id, *ends)
