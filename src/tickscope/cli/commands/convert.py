"""Convert, merge and crop traces.

The output's extension names its format: .tick, .tracy, Chrome's .json (also .json.gz and
.json.zst), .speedscope.json for samples, or .parquet for one table. FOLDER/ gets a Parquet
file for each table.

  tickscope convert trace.tick trace.json.gz
  tickscope convert a.tick b.tick part.tick --start 1.5s --end 2s
"""

from __future__ import annotations

import argparse
import os
import re
from typing import TYPE_CHECKING

from tickscope.cli.safe_output import check_output, whole_or_nothing
from tickscope.formats.tracy_file import versions
from tickscope.model.errors import OptionError
from tickscope.model.tables import COLUMNS
from tickscope.model.units import parse_duration

if TYPE_CHECKING:
    from tickscope.formats.merging.merge import Crop

_EXTENSIONS = (".tick", ".tracy", ".speedscope.json", ".json", ".json.gz", ".json.zst", ".parquet")


def add_tracy_version(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--tracy-version",
        choices=versions.WRITTEN,
        default=next(iter(versions.WRITTEN)),
        help="the oldest Tracy that must load a .tracy output (default: %(default)s)",
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", metavar="IN", help="traces, or folders of them")
    parser.add_argument("output", metavar="OUT", help="the file or FOLDER/ to write")
    parser.add_argument("-f", "--force", action="store_true", help="overwrite the output")
    parser.add_argument(
        "--barrier",
        metavar="ZONE",
        help="align hosts by where they wait for each other (default: found)",
    )
    add_tracy_version(parser)
    parser.add_argument(
        "--table", choices=COLUMNS, metavar="NAME", help="for Parquet (default: zones)"
    )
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


def _inputs(named: list[str], output: str) -> list[str]:
    """An earlier output in a folder is no input."""
    from tickscope.fleet.files import traces_in

    inputs = []
    for path in named:
        inside = traces_in(path) if os.path.isdir(path) else []
        others = [each for each in inside if os.path.realpath(each) != os.path.realpath(output)]
        inputs += others or inside or [path]
    return inputs


def main(arguments: argparse.Namespace) -> int:
    from tickscope.cli.conversion import Conversion
    from tickscope.formats.tracy_file.passing.context import Changes

    output, crop = arguments.output, _crop(arguments)
    if output.lower().endswith((".parquet", "/")):
        from tickscope.cli.parquet_output import write_parquet

        inputs, barrier = _inputs(arguments.inputs, output), arguments.barrier
        write_parquet(inputs, crop, output, arguments.table, force=arguments.force, barrier=barrier)
        return 0
    if arguments.table:
        raise OptionError("--table is for Parquet; `tickscope table` prints one as CSV or JSON")
    if not (extension := next(filter(output.lower().endswith, _EXTENSIONS), "")):
        raise OptionError(f"the output's name must end in one of {', '.join(_EXTENSIONS)}")
    inputs = _inputs(arguments.inputs, output)
    check_output(inputs, output, force=arguments.force)
    changes = Changes(versions.WRITTEN[arguments.tracy_version])
    conversion = Conversion(inputs, extension, crop, changes, barrier=arguments.barrier)
    with whole_or_nothing(output) as draft:
        conversion.write(draft)
    conversion.report()
    return 0
