"""From the files and folders that were named to the traces in them."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from tickscope.formats.tracy_file.container import is_tracy
from tickscope.model.errors import OptionError, TraceError
from tickscope.store.framing import FILE_MAGIC

Paths: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_EXTENSIONS = (".tick", ".tracy", ".json", ".json.gz", ".json.zst")
_BY_PRODUCTS = (".notes.json", ".speedscope.json")


def _natural(path: str) -> list[str | int]:
    """So that rank 2 comes before rank 10."""
    pieces = re.split(r"([0-9]{1,18})", path)
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)]


def _is_trace(path: str) -> bool:
    """By its name too, so that a damaged one is reported and not passed over."""
    if path.lower().endswith(_EXTENSIONS):
        return not path.lower().endswith(_BY_PRODUCTS)
    with contextlib.suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(len(FILE_MAGIC)) == FILE_MAGIC or is_tracy(path)
    return False


def _inside(folder: str) -> Iterator[str]:
    closed: list[OSError] = []
    for parent, folders, names in os.walk(folder, onerror=closed.append):
        folders[:] = [name for name in folders if not name.startswith(".")]
        paths = (os.path.join(parent, name) for name in names if not name.startswith("."))
        yield from filter(_is_trace, paths)
    yield from (error.filename for error in closed)  # to be reported as unreadable


def traces_in(paths: Paths) -> list[str]:
    """Each once, in the order given."""
    found: dict[str, str] = {}
    for path in map(os.fsdecode, [paths] if isinstance(paths, str | os.PathLike) else paths):
        inside = sorted(_inside(path), key=_natural) if os.path.isdir(path) else [path]
        if not inside:
            raise TraceError(f"{path} has no traces in it; record some with `tickscope run -o`")
        for each in inside:
            found.setdefault(os.path.realpath(each), each)
    if not found:
        raise OptionError("no trace was named")
    return list(found.values())
