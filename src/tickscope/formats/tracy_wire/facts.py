"""What a client says about its program and its machine."""

import json

from tickscope.formats.tracy_wire.dispatch import handles
from tickscope.formats.tracy_wire.peer import Handler, Peer
from tickscope.formats.tracy_wire.protocols import decode
from tickscope.model.tables import Site


class Facts(Handler):
    def __init__(self, peer: Peer) -> None:
        super().__init__(peer)
        self._cpus: dict[int, tuple[int, int, int, int]] = {}
        self.crash_text: str | None = None

    @handles()
    def app_info(self, text: bytes) -> None:
        self._peer.note("app_info", decode(text))

    @handles()
    def topology(self, cpu: int, package: int, die: int, core: int) -> None:
        self._cpus[cpu] = (cpu, package, die, core)

    @handles()
    def crash(self, time: int, key: int, track_id: int, stack_id: int) -> None:
        def write() -> None:
            text = self.crash_text = self._questions.text(key)
            site_id = self._sink.site(Site("message", "", level="fatal"))
            self._sink.row("messages", site_id, track_id, time, stack_id, text)

        self._questions.after("string", [key], write)

    def finish(self, end_ns: int) -> None:
        if self._cpus:
            self._peer.note("topology", json.dumps(sorted(self._cpus.values())))
