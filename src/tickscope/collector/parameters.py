"""The parameters that programs declare."""

from typing import Any

from tickscope.model.channel import Channel
from tickscope.store.reader import TraceReader
from tickscope.store.writer import TraceWriter


class Parameters:
    def __init__(self, channel: Channel, writer: TraceWriter) -> None:
        self._channel, self._writer = channel, writer
        self._names: set[object] = set()

    def continue_from(self, reader: TraceReader) -> None:
        notes = reader.definitions["notes"].values()
        self._names = {note.value for note in notes if note.key == "parameter"}

    def add(self, process_id: int, track_id: int, time_ns: int, fields: list[Any]) -> None:
        if fields and fields[0] not in self._names:
            self._names.add(fields[0])
            self._writer.note("parameter", fields[0])
