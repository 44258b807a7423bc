"""Recompress, strip or resolve a trace, with the flags of tracy-update.

OUT is overwritten. It is a .tick trace if its name ends so, and otherwise a .tracy file.

  tickscope update -z 19 -s sCS game.tracy small.tracy
"""

from __future__ import annotations

import argparse
import os
import re
import time
from typing import TYPE_CHECKING

from tickscope.cli.commands.convert import add_tracy_version
from tickscope.cli.output import printable, say, write_utf8
from tickscope.cli.safe_output import check_output, whole_or_nothing
from tickscope.formats.tracy_file import versions
from tickscope.model.errors import OptionError

if TYPE_CHECKING:
    from tickscope.formats.tracy_file.container import Compression
    from tickscope.sampler.resolver import Resolver

_STRIPPED = {
    "l": "lock_events",
    "m": "messages",
    "p": "plots",
    "M": "allocations",
    "i": "images",
    "c": "cpu_slices",
    "s": "samples",
    "C": "machine_code",
    "S": "sources",
}
_LZ4_LEVELS = {"-4": ("LZ4", 0), "-h": ("LZ4HC", 9), "-e": ("LZ4HC at its slowest", 12)}
_ZSTANDARD_LEVELS = range(-131072, 23)
_MOST_STREAMS = 255


def _zstandard(level: str) -> tuple[bool, int]:
    if not level.removeprefix("-").isdecimal() or int(level) not in _ZSTANDARD_LEVELS:
        raise argparse.ArgumentTypeError(
            f"the level must be from {_ZSTANDARD_LEVELS[0]} to {_ZSTANDARD_LEVELS[-1]}"
        )
    return True, int(level)


def _substitution(text: str) -> tuple[re.Pattern[str], str]:
    """As in stock, `$1` stands for a group."""
    pattern, semicolon, new = text.partition(";")
    template = re.sub(r"\$(\d)", r"\\g<\1>", new.replace("\\", r"\\"))
    try:
        re.sub(pattern, template, "")
    except (re.error, IndexError) as error:
        raise argparse.ArgumentTypeError(f"{text!r} cannot be used: {error}") from None
    if not semicolon:
        raise argparse.ArgumentTypeError(f"it takes REGEX;TEXT, not {text!r}")
    return re.compile(pattern), template


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", metavar="IN", help="a trace of any format")
    add("output", metavar="OUT", help="a .tracy or .tick file")
    add("--help", action="help", help="show this help message and exit")
    for flag, (name, level) in _LZ4_LEVELS.items():
        add(flag, dest="method", action="store_const", const=(False, level), help=f"use {name}")
    add("-z", dest="method", type=_zstandard, metavar="LEVEL", help="use Zstandard (default: 3)")
    add("-j", dest="streams", type=int, default=4, metavar="N", help="threads; 0 for all cores")
    add("-d", dest="dictionary", action="store_true", help="add a dictionary for frame images")
    add(
        "-s",
        dest="strip",
        action="append",
        default=[],
        metavar="LETTERS",
        help="strip l locks, m messages, p plots, M memory, i images, c context switches, "
        "s samples, C machine code, S sources",
    )
    add(
        "-c", dest="more_sources", action="store_true", help="add missing sources from this machine"
    )
    add("-r", dest="resolves", action="store_true", help="resolve native frames from local files")
    add("-R", dest="forgets", action="store_true", help="first forget the names that -r could find")
    add(
        "-p",
        dest="substitutions",
        action="append",
        default=[],
        type=_substitution,
        metavar="REGEX;TEXT",
        help="rewrite the paths of executables and libraries for -r",
    )
    add_tracy_version(parser)
    add("-v", action="store_true", help=argparse.SUPPRESS)
    for letter in "aA":
        add(f"-{letter}", dest="addr2line", help=argparse.SUPPRESS)


def respell(words: list[str]) -> list[str]:
    """Since `-4` is a flag, argparse would take the `-1` of `-j -1` for another."""
    joined: list[str] = []
    for word in words:
        if joined[-1:] in (["-j"], ["-z"]) and word.removeprefix("-").isdecimal():
            joined[-1] += word
        else:
            joined.append(word)
    return joined


def _compression(arguments: argparse.Namespace) -> Compression:
    from tickscope.formats.tracy_file.container import Compression

    streams = arguments.streams if arguments.streams > 0 else os.cpu_count() or 1
    return Compression(*arguments.method or ())._replace(streams=min(streams, _MOST_STREAMS))


def _check(arguments: argparse.Namespace) -> None:
    if arguments.addr2line is not None:
        raise OptionError("tickscope needs no addr2line for resolving symbols; leave out -a and -A")
    if arguments.substitutions and not arguments.resolves:
        raise OptionError("-p is for resolving symbols; add -r")
    if unknown := [each for each in "".join(arguments.strip) if each not in _STRIPPED]:
        raise OptionError(f"-s takes the letters {''.join(_STRIPPED)}, not {unknown[0]!r}")
    name = arguments.output.lower()
    if name.endswith((".json", ".json.gz", ".json.zst")):
        raise OptionError("update writes .tracy and .tick; for JSON, use `tickscope convert`")
    if name.endswith(".tick") and (arguments.method or arguments.dictionary):
        raise OptionError("-4, -h, -e, -z and -d are for a .tracy output; leave them out for .tick")
    check_output([arguments.input], arguments.output, force=True)


def _short(number: float) -> str:
    return f"{number:.2f}".rstrip("0").removesuffix(".")


def _size(size: int) -> str:
    """This and the next are in stock's forms."""
    for power, unit in enumerate(("bytes", "KB", "MB", "GB")):
        if size < 10_000 * 1024**power:
            return f"{_short(size / 1024**power)} {unit}"
    return f"{_short(size / 1024**4)} TB"


def _duration(ns: int) -> str:
    for power, unit in enumerate(("ns", "\N{GREEK SMALL LETTER MU}s", "ms", "s")):
        if ns < min(1000 ** (power + 1), 60 * 10**9):
            return f"{_short(ns / 1000**power)} {unit}"
    minutes, tenths = divmod(ns // 10**8, 600)
    return f"{minutes}:{tenths / 10:04.1f}"


def _version_of(path: str) -> str:
    from tickscope.formats import opening
    from tickscope.formats.tracy_file.container import is_tracy
    from tickscope.formats.tracy_file.cursor import Cursor

    if not is_tracy(path):
        return "json" if opening.importer_for(path) else "tick"
    with open(path, "rb") as file:
        return versions.dotted(Cursor(file).version())


def _resolver(arguments: argparse.Namespace) -> Resolver | None:
    if not (arguments.resolves or arguments.forgets):
        return None
    from tickscope.sampler.resolver import Resolver

    return Resolver(
        resolves=arguments.resolves,
        forgets=arguments.forgets,
        substitutions=arguments.substitutions,
    )


def main(arguments: argparse.Namespace) -> int:
    from tickscope.cli.conversion import Conversion
    from tickscope.formats.merging.merge import Crop
    from tickscope.formats.tracy_file.passing.context import Changes
    from tickscope.formats.tracy_file.passing.renaming import Renaming

    _check(arguments)
    source, output, started_ns = arguments.input, arguments.output, time.monotonic_ns()
    resolver = _resolver(arguments)
    changes = Changes(
        versions.WRITTEN[arguments.tracy_version],
        [_STRIPPED[letter] for letter in "".join(arguments.strip)],
        arguments.dictionary,
        arguments.more_sources,
        Renaming(resolver) if resolver else None,
    )
    extension = ".tick" if output.lower().endswith(".tick") else ".tracy"
    conversion = Conversion([source], extension, Crop(), changes, _compression(arguments))
    with whole_or_nothing(output) as draft:
        conversion.write(draft)
    load_ns, save_ns = conversion.loaded_ns - started_ns, time.monotonic_ns() - conversion.loaded_ns
    before, after = os.path.getsize(source), os.path.getsize(output)
    ratio = f", {after / conversion.payload_bytes:.2%}" if extension == ".tracy" else ""
    write_utf8()
    print(
        f"{printable(source)} ({_version_of(source)}) {{{_size(before)}}} -> "
        f"{printable(output)} ({_version_of(output)}) {{{_size(after)}{ratio}}}  "
        f"{_duration(load_ns)} load, {_duration(save_ns)} save, {after / before:.2%} change"
    )
    conversion.report()
    if resolver and arguments.resolves:
        for line in (f"resolved {len(resolver.resolved):,} addresses", *sorted(resolver.obstacles)):
            say(line)
    return 0
