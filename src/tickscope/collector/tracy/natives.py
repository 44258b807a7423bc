"""Adds the Tracy clients that a recorded program starts, or loads, to its recording."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tickscope.collector.intake import Intake
from tickscope.collector.tracy.finder import Finder
from tickscope.model.channel import Channel
from tickscope.store.writer import TraceWriter

if TYPE_CHECKING:
    from tickscope.collector.tracy.company import Company
    from tickscope.formats.tracy_wire.threads import Threads
    from tickscope.model.options import Options


class Natives:
    """Most programs have none, so all that handles them is loaded only when one shows."""

    def __init__(
        self, intake: Intake, channel: Channel, options: Options, writer: TraceWriter
    ) -> None:
        self._intake, self._channel, self._options, self._writer = intake, channel, options, writer
        self._finder = None if "tracy" in options["disabled"] else Finder()
        self.company: Company | None = None
        self.takes_switches = True  # unless the collector records them itself

    def _met(self) -> Company:
        from tickscope.collector.tracy.company import Company

        if self.company is None:
            self.company = Company(self._intake, self._channel, self._options, self._writer)
            self.company.destination.takes_switches = self.takes_switches
        return self.company

    def threads_of(self, pid: int) -> Threads | None:
        return self.company.threads.get(pid) if self.company else None

    def step(self, root_pid: int | None, *, may_read: bool) -> bool:
        """Call before each read of the arena. True if there may be more to take in."""
        if self._finder is not None:
            members = self._intake.processes.members.values()
            recorded = [each.watch.pid for each in members if each.watch and each.ended_ns is None]
            for pid in self._finder.starting(recorded):
                self._met().expect(pid)
            first_pid = root_pid or self._options["owner_pid"]
            for pid, host, port in self._finder.listening([first_pid, *recorded]):
                if pid == first_pid or "children" not in self._options["disabled"]:
                    self._met().call(pid, host, port)
        return self.company is not None and self.company.step(may_read=may_read)

    def any_alone(self) -> bool:
        """Whether a process is still connected that has no Python to speak for it."""
        return self.company is not None and self.company.any_alone()

    def wind_down(self) -> bool:
        """True until all have given what they had."""
        self._finder = None
        return self.company is not None and self.company.wind_down()

    def hang_up(self) -> None:
        if self.company is not None:
            self.company.hang_up()
