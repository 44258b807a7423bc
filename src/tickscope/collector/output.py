"""Creates the file of a recording, without harming one that is there."""

import contextlib
import itertools
import os
import stat
from collections.abc import Iterator

from tickscope.model.errors import OutputExistsError, RecordingError
from tickscope.model.system.locks import is_in_use, mark_in_use
from tickscope.store.log import StoppedError
from tickscope.store.writer import TraceWriter


def create_trace(
    path: str, max_bytes: int = 0, *, force: bool = False, numbered: bool = False
) -> tuple[TraceWriter, str]:
    """Also returns the name that was taken."""
    stem, extension = os.path.splitext(path)
    try:
        if os.path.exists(path) and not stat.S_ISREG(os.stat(path).st_mode):
            raise RecordingError(f"cannot write the trace to {path}, which is not a file")
        if force:
            # A new file, so that whoever is reading the old one can finish.
            path = os.path.realpath(path) if os.path.islink(path) else path
            with contextlib.suppress(FileNotFoundError):
                if is_in_use(path):
                    raise RecordingError(f"{path} is being recorded now; choose another name")
                os.unlink(path)
        for number in itertools.count(2):
            with contextlib.suppress(FileExistsError):
                return TraceWriter.create(path, max_bytes=max_bytes), path
            if not numbered:
                break
            path = f"{stem}-{number}{extension}"
    except StoppedError as error:
        os.unlink(path)
        raise RecordingError(f"cannot write {path}: {error.detail}; choose another place") from None
    except OSError as error:
        raise RecordingError(
            f"cannot write {path}: {error.strerror}; choose another place"
        ) from None
    raise OutputExistsError(
        f"{path} exists; choose another name, or overwrite it with -f (force=True)"
    )


@contextlib.contextmanager
def being_recorded(path: str) -> Iterator[None]:
    """Keeps `-f` from replacing the file meanwhile."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            stack.callback(os.close, mark_in_use(path))
        yield
