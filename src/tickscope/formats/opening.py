"""Recognises a file by its content, and turns one of another format into a trace."""

import os
import stat
import tempfile
from collections.abc import Callable
from io import BufferedReader

from tickscope.formats.chrome import reader as chrome_reader
from tickscope.formats.chrome import stream as chrome_stream
from tickscope.formats.sink import ForeignDamageError
from tickscope.formats.tracy_file import container as tracy_container
from tickscope.formats.tracy_file import reader as tracy_reader
from tickscope.model.errors import TraceError
from tickscope.query.explorer import Explorer
from tickscope.store.log import StoppedError
from tickscope.store.reader import TraceReader
from tickscope.store.writer import TraceWriter

Importer = Callable[[BufferedReader, TraceWriter], None]


def importer_for(path: str) -> Importer | None:
    """None also for what cannot be read at all, about which the store's reader has more to say."""
    if tracy_container.is_tracy(path):
        return tracy_reader.read
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            return None
        with open(path, "rb") as file:
            return chrome_reader.read if chrome_stream.is_json(file) else None
    except OSError:
        return None


def import_to(importer: Importer, path: str, output: str) -> None:
    """`output` must not exist yet."""
    try:
        writer = TraceWriter.create(output)
        with open(path, "rb") as file, writer:
            importer(file, writer)
    except (ForeignDamageError, tracy_container.UnreadableError) as error:
        raise TraceError(f"cannot read {path}: {error}") from None
    except (StoppedError, OSError) as error:
        reason = (
            error.strerror if isinstance(error, OSError) else error.detail or "the disk is full"
        )
        raise TraceError(
            f"cannot convert {path}: {reason}; TMPDIR names the folder for that"
        ) from None


def converted(path: str) -> TraceReader | None:
    """A file of another format as a trace, which is gone once it is closed."""
    if (importer := importer_for(path)) is None:
        return None
    with tempfile.TemporaryDirectory(prefix="tickscope-") as folder:
        import_to(importer, path, output := os.path.join(folder, "imported.tick"))
        return TraceReader(output)


def explore(path: str) -> Explorer:
    return Explorer(path, converted(path))
