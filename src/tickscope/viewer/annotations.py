"""Notes on ranges of time, kept in a file beside the trace."""

import contextlib
import json
import os
import secrets
import stat
from typing import Any, NamedTuple

from tickscope.model.errors import TickscopeError
from tickscope.model.system.files import open_no_link

LONGEST_TEXT = 2000
_LARGEST_FILE = 16 << 20


class Annotation(NamedTuple):
    start_ns: int
    end_ns: int
    text: str


class Annotations:
    """They go by recording, so those of a trace that was overwritten are kept but not shown."""

    def __init__(self, trace_path: str, recording: int) -> None:
        self.path, self._recording = trace_path + ".notes.json", f"{recording:08x}"

    def read(self) -> dict[str, Annotation]:
        return self._own(self._load())

    def put(self, key: str | None, annotation: Annotation) -> None:
        self._change(key or secrets.token_hex(4), annotation)

    def remove(self, key: str) -> None:
        self._change(key, None)

    def _change(self, key: str, annotation: Annotation | None) -> None:
        recordings = self._load()
        own = {**self._own(recordings), key: annotation}
        recordings[self._recording] = {key: each._asdict() for key, each in own.items() if each}
        self._save(json.dumps(recordings, indent=2) + "\n")

    def _own(self, recordings: dict[str, Any]) -> dict[str, Annotation]:
        with contextlib.suppress(AttributeError, TypeError):
            stored = recordings.get(self._recording, {})
            own = {key: Annotation(**fields) for key, fields in stored.items()}
            if all(tuple(map(type, each)) == (int, int, str) for each in own.values()):
                return own
        raise self._unreadable("an entry needs whole numbers start_ns and end_ns, and text")

    def _load(self) -> dict[str, Any]:
        try:
            # A link that came with a trace must not lead anywhere else.
            descriptor = open_no_link(self.path)
        except FileNotFoundError:
            return {}
        except OSError as error:
            is_link = os.path.islink(self.path)
            raise self._unreadable("it is a link" if is_link else str(error.strerror)) from None
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode) or status.st_size > _LARGEST_FILE:
                raise self._unreadable("it is not a file, or is too large")
            data = os.read(descriptor, status.st_size)
            recordings = json.loads(data) if data.strip() else {}
        except (OSError, ValueError, RecursionError) as error:
            raise self._unreadable(str(error)) from None
        finally:
            os.close(descriptor)
        if not isinstance(recordings, dict):
            raise self._unreadable("it does not hold a JSON object")
        return recordings

    def _save(self, text: str) -> None:
        if len(text) > _LARGEST_FILE:
            raise TickscopeError(f"{self.path} is full; delete some annotations")
        draft = f"{self.path}.{secrets.token_hex(4)}"
        try:
            with open(draft, "x", encoding="ascii") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, self.path)
        except OSError as error:
            with contextlib.suppress(OSError):
                os.unlink(draft)
            raise TickscopeError(
                f"cannot write {self.path}: {error.strerror}; copy the trace to a folder of yours"
            ) from None

    def _unreadable(self, reason: str) -> TickscopeError:
        return TickscopeError(f"cannot read {self.path} ({reason}); mend it or move it away")
