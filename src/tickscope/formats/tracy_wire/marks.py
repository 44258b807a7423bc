"""What is said about zones; messages; and plots."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tickscope.formats.tracy_terms import PLOT_FORMATS, value_text
from tickscope.formats.tracy_wire.dispatch import handles
from tickscope.formats.tracy_wire.peer import Handler, Peer
from tickscope.model.options import LEVELS
from tickscope.model.tables import VALUE_TYPES, Site
from tickscope.store.columns import Array, Columns, Texts, each_distinct, take

_BATCH_CHARACTERS = 4 << 20
_KEYS = ("text", "label", "color", "value", "stack_id")
_INT, _STR = VALUE_TYPES.index("int"), VALUE_TYPES.index("str")


class Attributes(Handler):
    def __init__(self, peer: Peer, take: Callable[[Columns], None]) -> None:
        super().__init__(peer)
        self._take = take

    @handles("zone_text", "zone_label", "zone_color", "zone_value", "zone_begin", in_bulk=True)
    def add(
        self,
        kind: Array,
        zone_id: Array,
        track_id: Array,
        rgb: Array,
        value: Array,
        stack_id: Array,
        text: Texts,
    ) -> None:
        if (value < 0).any():  # it is unsigned, and from 2**63 on only text can hold it
            pairs = zip(text.strings(), value.tolist(), strict=True)
            text = Texts.of(value_text(each % 2**64) if each < 0 else said for said, each in pairs)
            kind = np.where(value < 0, _KEYS.index("text"), kind)
        site_ids = each_distinct(kind, lambda key: self._sink.site(Site("builtin_key", _KEYS[key])))
        self._take(
            {
                "zone_id": zone_id,
                "site_id": site_ids,
                "track_id": track_id,
                "type": np.where(kind <= _KEYS.index("label"), _STR, _INT),
                "bits": np.maximum(value, 0) | rgb | stack_id,
                "text": text,
            }
        )


class Messages(Handler):
    def __init__(self, peer: Peer) -> None:
        super().__init__(peer)
        fields = peer.link.protocol.events["Message"].fields
        self._has_levels = any(field.name == "meta" for field in fields)

    def _site(self, look: int) -> int:
        level = LEVELS[min(look >> 4 & 15, 5)] if self._has_levels else "info"
        return self._sink.site(Site("message", "", level=level, color=look >> 8 or None))

    @handles(in_bulk=True)
    def message(
        self,
        time: Array,
        track_id: Array,
        stack_id: Array,
        rgb: Array,
        meta: Array,
        key: Array,
        text: Texts,
    ) -> None:
        site_id = each_distinct(rgb << 8 | meta, self._site)
        rows = {"site_id": site_id, "track_id": track_id, "time_ns": time, "stack_id": stack_id}
        keys = set(key.tolist()) - {0}

        def write() -> None:
            if not keys:
                self._sink.batch("messages", {**rows, "text": text})
                return
            pairs = zip(key.tolist(), text.strings(), strict=True)
            said = [self._questions.text(each) if each else given for each, given in pairs]
            # One frame can repeat a long literal into a gigabyte.
            step = _BATCH_CHARACTERS // (max(map(len, said)) + 1)
            for some in (slice(start, start + step) for start in range(0, len(said), step)):
                self._sink.batch("messages", {**take(rows, some), "text": Texts.of(said[some])})

        self._questions.after("string", keys, write, len(time) + len(text.data) // 64)


class Plots(Handler):
    """Keys with the same text are one plot."""

    def __init__(self, peer: Peer) -> None:
        super().__init__(peer)
        self._site_ids: dict[str, int] = {}  # hundreds of plots come in every batch

    def _site(self, name: str, style: str = "number") -> int:
        return self._sink.site(Site("plot", name, format=style), self._peer.process_id)

    def _site_of(self, key: int) -> int:
        if (name := self._questions.text(key)) not in self._site_ids:
            self._site_ids[name] = self._site(name)
        return self._site_ids[name]

    @handles(in_bulk=True)
    def plot(self, key: Array, time: Array, whole: Array, real: Array) -> None:
        def write() -> None:
            self._sink.columns(
                "plots",
                site_id=each_distinct(key, self._site_of),
                track_id=self._peer.process_track,
                time_ns=time,
                value=np.where(whole, whole, real),
            )

        self._questions.after("plot_name", np.unique(key).tolist(), write, len(time))

    @handles()
    def plot_style(self, key: int, type: int, step: int, fill: int, rgb: int) -> None:
        def restyle() -> None:
            name, style = self._questions.text(key), PLOT_FORMATS.get(type, "number")
            look = (rgb & 0xFFFFFF or None, style, bool(step), bool(fill))
            site = Site("plot", name, None, None, None, None, *look)
            self._peer.writer.define_late("sites", self._site(name), site)

        self._questions.after("plot_name", [key], restyle)

    def add_point(self, name: str, time_ns: int, value: float, style: str = "number") -> None:
        self._sink.row("plots", self._site(name, style), self._peer.process_track, time_ns, value)


class Machine(Handler):
    """The plots that a client makes by itself."""

    def __init__(self, peer: Peer, plots: Plots) -> None:
        super().__init__(peer)
        self._plots = plots
        self._last_reports: dict[int, int] = {}

    @handles()
    def cpu_usage(self, time: int, real: float) -> None:
        self._plots.add_point("CPU usage", time, real, "percent")

    @handles()
    def power(self, time: int, whole: int, key: int) -> None:
        elapsed_ns, self._last_reports[key] = time - self._last_reports.get(key, time), time
        if elapsed_ns > 0:  # `whole` is microjoules since then
            self._questions.after(
                "string", [key], partial(self._add, key, time, whole / elapsed_ns)
            )

    def _add(self, key: int, time_ns: int, kilowatts: float) -> None:
        self._plots.add_point(f"{self._questions.text(key)} (W)", time_ns, kilowatts * 1000)
