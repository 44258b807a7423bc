"""The parameters that a client declares, and the user's changes to them."""

from collections.abc import Mapping
from dataclasses import dataclass

from tickscope.formats.tracy_wire.dispatch import handles
from tickscope.formats.tracy_wire.peer import Handler, Peer
from tickscope.model.parameters import LONGEST_NAME, PLOT_PREFIX, Parameter, Setting, key_of
from tickscope.model.tables import Site

_TYPES = {1: "boolean", 2: "trigger"}
_MOST_PARAMETERS = 256


@dataclass
class _Known:
    parameter: Parameter
    key: int
    changes: int | None = None  # of the setting, when it was last looked at


class Parameters(Handler):
    def __init__(self, peer: Peer, first_ns: int) -> None:
        super().__init__(peer)
        self._first_ns = self._now_ns = first_ns
        self.known: dict[int, _Known] = {}  # by the client's index

    @handles()
    def parameter(self, id: int, key: int, type: int, value: int) -> None:
        def declare() -> None:
            self._declare(id, self._questions.text(key), _TYPES.get(type, "integer"), value)

        self._questions.after("string", [key], declare)

    def _declare(self, index: int, name: str, kind: str, value: int) -> None:
        """The event has no time. A program repeats it to tell of a change of its own."""
        value = int(value != 0) if kind == "boolean" else value
        if index in self.known:
            self._plot(self.known[index].parameter, self._now_ns, value)
            return
        if len(self.known) >= _MOST_PARAMETERS:
            self._peer.writer.report("too_many_parameters")
            return
        name = name[:LONGEST_NAME]
        if any(known.parameter.name == name for known in self.known.values()):
            name = f"{name} ({index})"
        limits = (0, 1) if kind == "boolean" else (-(2**31), 2**31 - 1)
        parameter = Parameter(name, kind, value, *limits)
        self.known[index] = _Known(parameter, key_of(name))
        self._peer.note("parameter", parameter.as_note())
        if kind != "trigger":
            self._plot(parameter, self._first_ns, value)

    def steer(self, settings: Mapping[int, Setting], now_ns: int) -> None:
        """A client that comes late gets what was set before, but no trigger from then."""
        self._now_ns = max(now_ns, self._now_ns)
        if self._questions.has_terminated:  # what its callback changes may be destroyed by now
            return
        for index, known in self.known.items():
            parameter, seen = known.parameter, known.changes
            value, known.changes = settings.get(known.key, Setting(0, 0))
            if known.changes == (seen or 0) or (seen is None and parameter.type == "trigger"):
                continue
            value = min(max(value, parameter.min), parameter.max)
            self._questions.ask("parameter", index << 32 | value % 2**32)
            self._plot(parameter, self._now_ns, value)

    def _plot(self, parameter: Parameter, time_ns: int, value: int) -> None:
        site_id = self._sink.site(Site("plot", PLOT_PREFIX + parameter.name, step=True))
        self._sink.row("plots", site_id, self._peer.process_track, max(time_ns, 0), value)
