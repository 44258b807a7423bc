"""Convert, merge and crop traces.

The output's extension names its format: .tick, Chrome's .json (also .json.gz and .json.zst), or
.speedscope.json for samples.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from tickscope.cli.output import progress_bar, say
from tickscope.model.errors import OptionError, OutputExistsError, TickscopeError
from tickscope.model.units import parse_duration

if TYPE_CHECKING:
    from tickscope.formats.merging.merge import Crop
    from tickscope.query.explorer import Explorer

_EXTENSIONS = (".tick", ".speedscope.json", ".json", ".json.gz", ".json.zst")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", metavar="IN")
    parser.add_argument("output", metavar="OUT")
    parser.add_argument("-f", "--force", action="store_true", help="overwrite the output")
    add = parser.add_argument_group("cropping").add_argument
    add("--start", metavar="TIME", help="from TIME on, such as 1.5s")
    add("--end", metavar="TIME", help="up to TIME")
    add("--frames", metavar="FIRST-LAST", help="these frames of the first trace, or just one")
    add("--process", action="append", default=[], metavar="NAME", help="or a pid; may be repeated")
    add("--track", action="append", default=[], metavar="NAME", help="may be repeated")


def _crop(arguments: argparse.Namespace) -> Crop:
    from tickscope.formats.merging.merge import Crop

    crop = Crop(processes=tuple(arguments.process), tracks=tuple(arguments.track))
    if arguments.start is not None:
        crop = crop._replace(start_ns=parse_duration(arguments.start, "--start"))
    if arguments.end is not None:
        crop = crop._replace(end_ns=parse_duration(arguments.end, "--end"))
    if arguments.frames is None:
        return crop
    found = re.fullmatch(r"([0-9]{1,18})(?:-([0-9]{1,18}))?", arguments.frames)
    if found is None or int(found[1]) > int(found[2] or found[1]):
        raise OptionError(f"--frames must be like 120 or 120-130, not {arguments.frames!r}")
    return crop._replace(frames=(int(found[1]), int(found[2] or found[1])))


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


def _check(inputs: list[str], output: str, *, force: bool) -> None:
    from tickscope.collector.system import is_locked

    if not os.path.lexists(output):
        return
    for path in inputs:
        with contextlib.suppress(OSError):
            if os.path.samefile(path, output):
                raise OptionError(f"the output, {output}, is the input; pick another")
    if not os.path.isfile(output) or is_locked(output):
        raise OptionError(f"{output} is not a file, or is being recorded now; pick another")
    if not force:
        raise OutputExistsError(f"{output} exists; choose another name, or overwrite it with -f")


def _as_one_trace(inputs: list[str], crop: Crop, scratch: str) -> str:
    """The path of a .tick with just what is wanted: the input itself, or else `scratch`."""
    from tickscope.formats import opening
    from tickscope.formats.merging.merge import Crop, merge
    from tickscope.store.log import StoppedError
    from tickscope.store.writer import TraceWriter

    if len(inputs) == 1 and crop == Crop():
        if (importer := opening.importer_for(inputs[0])) is None:
            return inputs[0]
        opening.import_to(importer, inputs[0], scratch)
        return scratch
    with contextlib.ExitStack() as stack:
        traces = [stack.enter_context(opening.explore(path)) for path in inputs]
        try:
            merge(traces, crop, stack.enter_context(TraceWriter.create(scratch)), progress_bar)
        except StoppedError as error:
            raise OSError(0, error.detail or "the disk is nearly full") from None
    return scratch


def _export(trace: Explorer, extension: str, path: str) -> dict[str, int]:
    import gzip

    from tickscope.formats import speedscope
    from tickscope.formats.chrome import writer as chrome_writer
    from tickscope.store.compression import zstd

    openers: dict[str, Callable[..., Any]] = {".json.gz": gzip.open, ".json.zst": zstd.open}
    write = speedscope.write if extension == ".speedscope.json" else chrome_writer.write
    with openers.get(extension, open)(path, "xt", encoding="ascii") as file:
        return write(trace, file, progress_bar)


def main(arguments: argparse.Namespace) -> int:
    from tickscope.query.explorer import Explorer

    output, crop, left_out = arguments.output, _crop(arguments), dict[str, int]()
    if not (extension := next(filter(output.lower().endswith, _EXTENSIONS), "")):
        raise OptionError(f"the output's name must end in one of {', '.join(_EXTENSIONS)}")
    _check(arguments.inputs, output, force=arguments.force)
    with _whole_or_nothing(os.path.realpath(output)) as draft:
        source = _as_one_trace(
            arguments.inputs, crop, draft if extension == ".tick" else draft + "2"
        )
        with Explorer(source) as trace:
            if extension != ".tick":
                left_out = _export(trace, extension, draft)
            elif source != draft:
                shutil.copyfile(source, draft)
            problems = list(trace.table("problems"))
    for problem in problems:
        say(f"{problem['kind']} ({problem['count']:,}): {problem['detail']}")
    if left_out:
        listed = ", ".join(f"{what} ({count:,})" for what, count in left_out.items())
        say(f"{extension} has no place for {listed}")
    return 0
