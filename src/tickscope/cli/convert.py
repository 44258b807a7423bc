"""Convert a trace to the format that the output's extension names.

These are .tick, Chrome's .json (also .json.gz and .json.zst), and .speedscope.json for samples.
"""

import argparse
import contextlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

from tickscope.cli.output import progress_bar, say
from tickscope.model.errors import OptionError, OutputExistsError, TickscopeError

_EXTENSIONS = (".tick", ".speedscope.json", ".json", ".json.gz", ".json.zst")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="IN")
    parser.add_argument("output", metavar="OUT")
    parser.add_argument("-f", "--force", action="store_true", help="overwrite the output")


@contextlib.contextmanager
def _whole_or_nothing(output: str) -> Iterator[str]:
    """Gives a path to write to, which takes the output's place only once it is complete."""
    try:
        with tempfile.TemporaryDirectory(
            prefix=".tickscope-", dir=os.path.dirname(output)
        ) as folder:
            yield (draft := os.path.join(folder, "draft"))
            os.replace(draft, output)
    except OSError as error:
        raise TickscopeError(f"cannot write {output}: {error.strerror}") from None


def _check(source: str, output: str, *, force: bool) -> None:
    from tickscope.collector.system import is_locked

    if not os.path.lexists(output):
        return
    with contextlib.suppress(OSError):
        if os.path.samefile(source, output):
            raise OptionError(f"the output, {output}, is the input; pick another")
    if not os.path.isfile(output) or is_locked(output):
        raise OptionError(f"{output} is not a file, or is being recorded now; pick another")
    if not force:
        raise OutputExistsError(f"{output} exists; choose another name, or overwrite it with -f")


def main(arguments: argparse.Namespace) -> int:
    import gzip

    from tickscope.formats import opening, speedscope
    from tickscope.formats.chrome import writer as chrome_writer
    from tickscope.store.compression import zstd

    source, output = arguments.input, arguments.output
    if not (extension := next(filter(output.lower().endswith, _EXTENSIONS), "")):
        raise OptionError(f"the output's name must end in one of {', '.join(_EXTENSIONS)}")
    _check(source, output, force=arguments.force)
    left_out: dict[str, int] = {}
    with _whole_or_nothing(os.path.realpath(output)) as draft:
        if extension == ".tick" and (importer := opening.importer_for(source)):
            opening.import_to(importer, source, source := draft)
        with opening.explore(source) as trace:
            if extension != ".tick":
                openers: dict[str, Callable[..., Any]] = {
                    ".json.gz": gzip.open,
                    ".json.zst": zstd.open,
                }
                write = speedscope.write if extension == ".speedscope.json" else chrome_writer.write
                with openers.get(extension, open)(draft, "xt", encoding="ascii") as file:
                    left_out = write(trace, file, progress_bar)
            elif source != draft:
                shutil.copyfile(source, draft)
            problems = list(trace.table("problems"))
    for problem in problems:
        say(f"{problem['kind']} ({problem['count']:,}): {problem['detail']}")
    if left_out:
        listed = ", ".join(f"{what} ({count:,})" for what, count in left_out.items())
        say(f"{extension} has no place for {listed}")
    return 0
