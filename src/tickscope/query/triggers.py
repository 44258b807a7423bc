"""Why a flight recorder saved a trace."""

import contextlib
import json
from collections.abc import Iterable

from tickscope.model.tables import Note


def triggers(notes: Iterable[Note]) -> list[dict[str, str]]:
    found = []
    for note in notes:
        with contextlib.suppress(ValueError, RecursionError):
            match json.loads(str(note.value)) if note.key == "trigger" else None:
                case {"kind": str(kind), "text": str(text)}:
                    found.append({"kind": kind, "text": text})
    return found
