"""Notes the parameters that programs declare, so that the viewer can offer them."""

from typing import Any

from tickscope.model.parameters import Parameter, declared
from tickscope.store.writer import TraceWriter

_MOST_PARAMETERS = 1000


class Parameters:
    def __init__(self, writer: TraceWriter) -> None:
        self._writer = writer
        self._names = set(declared(writer.definitions.rows["notes"].values()))

    def add(self, fields: list[Any]) -> None:
        match fields:
            case [str(name), *_] if name in self._names:
                pass
            case [str(), *_] if len(self._names) >= _MOST_PARAMETERS:
                self._writer.report("too_many_parameters")
            case [str(name), str(kind), int(value), int(least), int(most)]:
                self._names.add(name)
                self._writer.note("parameter", Parameter(name, kind, value, least, most).as_note())
            case _:
                self._writer.report("damaged_streams")
