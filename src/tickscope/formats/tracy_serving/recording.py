"""The recording that is served: its growing file, whether it is over, and who is in it."""

import contextlib
import os
import time
from datetime import datetime

from tickscope.formats.tracy_serving.packing import wire_text
from tickscope.formats.tracy_terms import ARCHITECTURES, ORIGIN_FACT
from tickscope.formats.tracy_wire.protocols import SENDS_CODE, Welcome
from tickscope.model.channel import FINISHED, Channel
from tickscope.model.system.machine import architecture
from tickscope.model.tables import STORED, Process
from tickscope.query import liveness
from tickscope.store.reader import TraceReader

_LIVENESS_SECONDS = 0.25
_USUAL_SAMPLING_NS = 1_000_000


class Recording:
    def __init__(self, path: str, arena: str | None = None, owner_pid: int = 0) -> None:
        self.reader, self._owner_pid = TraceReader(path), owner_pid
        self._channel = Channel(arena) if arena else None
        self._next_look = 0.0
        self.is_over = self.reader.is_finished

    def refresh(self) -> None:
        # In this order, so that what a collector wrote just before it left is not missed.
        is_abandoned = not self.is_over and self._is_abandoned()
        self.reader.refresh()
        self.is_over |= is_abandoned or self.reader.is_finished
        if self.is_over and self._channel is not None:
            os.close(self._channel.descriptor)  # its memory is freed only when nobody has it open
            self._channel = None

    def _is_abandoned(self) -> bool:
        """A collector that died is replaced as long as the owner lives."""
        if (now := time.monotonic()) < self._next_look:
            return False
        self._next_look = now + _LIVENESS_SECONDS
        if self._channel is not None and self._channel["state"] == FINISHED:
            return True
        return not self.has_owner() and not liveness.is_being_written(self.reader)

    def has_owner(self) -> bool:
        return liveness.is_running(self._owner_pid)

    def keep_fresh(self) -> None:
        if self._channel is not None:
            self._channel.keep_fresh()

    def has_begun(self) -> bool:
        return self.is_over or bool(self.reader.definitions["processes"])

    def program(self) -> Process:
        processes = self.reader.definitions["processes"]
        unknown = Process(self._owner_pid, name=os.path.basename(self.reader.path))
        return processes[min(processes)] if processes else unknown

    def started(self) -> int:
        """In Unix seconds."""
        notes = self.reader.notes()
        with contextlib.suppress(ValueError):
            return max(int(datetime.fromisoformat(str(notes.get("started"))).timestamp()), 1)
        return int(time.time())

    def welcome(self) -> Welcome:
        notes, program = self.reader.notes(), self.program()
        facts = {
            "OS": notes.get("system"),
            "Host": notes.get("host"),
            "CPU cores": notes.get("cpus"),
            "Python": program.python,
            "Recorded by": "tickscope",
            ORIGIN_FACT: notes.get("monotonic_origin_ns"),
        }
        host = "".join(f"{name}: {fact}\n" for name, fact in facts.items() if fact)
        return Welcome(
            started=self.started(),
            built=self.started(),  # this and the flag let the server ask for source files
            flags=SENDS_CODE,
            pid=program.pid % 2**64,
            sampling_period_ns=self._sampling_period_ns(),
            architecture=ARCHITECTURES.get(architecture(), 0),
            program=wire_text(program.name, 63),
            host_info=wire_text(host, 1023),
        )

    def _sampling_period_ns(self) -> int:
        """A server gives all samples one weight, and must be told before there are any."""
        for frame in self.reader.frames(STORED["samples"].tag)[:1]:
            weights = sorted(self.reader.rows("samples", frame)["weight_ns"].tolist())
            if weights and (median := int(weights[len(weights) // 2])) > 0:
                return median
        return _USUAL_SAMPLING_NS
