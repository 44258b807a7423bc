"""Writing a file so that no input is destroyed, and no half of an output is left."""

import contextlib
import os
from collections.abc import Iterator, Sequence

from tickscope.model.errors import OptionError, OutputExistsError, TickscopeError
from tickscope.model.system.locks import is_in_use


def check_output(inputs: Sequence[str], output: str, *, force: bool) -> None:
    if not os.path.lexists(output):
        return
    for path in inputs:
        with contextlib.suppress(OSError):
            if os.path.samefile(path, output):
                raise OptionError(f"the output, {output}, is the input; pick another")
    if not os.path.isfile(output) or is_in_use(output):
        raise OptionError(f"{output} is not a file, or is being recorded now; pick another")
    if not force:
        raise OutputExistsError(f"{output} exists; choose another name, or overwrite it with -f")


@contextlib.contextmanager
def whole_or_nothing(output: str) -> Iterator[str]:
    """Gives a path to write to, which takes the output's place only once it is complete.

    Other files in that path's folder are removed with it.
    """
    import tempfile

    output = os.path.realpath(output)
    try:
        with tempfile.TemporaryDirectory(
            prefix=".tickscope-", dir=os.path.dirname(output)
        ) as folder:
            yield (draft := os.path.join(folder, "draft"))
            os.replace(draft, output)
    except TickscopeError:  # some are an OSError too, and are about an input
        raise
    except OSError as error:
        raise TickscopeError(f"cannot write {output}: {error.strerror}") from None
