"""The options of a recording: checked once by whoever starts it, then shared through the arena."""

from __future__ import annotations

import os

from tickscope.model.channel import CLOCKS, OPTIONS_BYTES, encode_options
from tickscope.model.errors import OptionError
from tickscope.model.flight import make_flight
from tickscope.model.units import format_size, parse_duration, parse_size

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Literal, TypedDict

    from tickscope.model.flight import Flight

    Names = str | Iterable[str]
    Memory = bool | Literal["exact"]

    class Keywords(TypedDict, total=False):
        """What users may pass."""

        force: bool
        auto: bool
        c_calls: bool
        include: Names
        exclude: Names
        max_depth: int | None
        min_duration: int | str | None
        zone: Names
        sample_hz: int | None
        no_sample: bool
        whole_machine: bool
        stacks: int | None
        locks: bool
        numba: bool
        torch: bool
        memory: Memory
        memory_interval: int | str | None
        filter: str | None
        disable: Names
        max_size: int | str | None
        buffer_size: int | str | None
        wait: bool
        keep: int | str | None
        budget: Names
        trigger_level: str | None
        max_snapshots: int | None
        view: bool
        view_port: int
        no_browser: bool
        tracy_port: int | None
        tracy_address: str | None
        tracy_announce: str | None
        tracy_no_exit: bool

    class Serving(TypedDict):
        """How stock Tracy viewers are served."""

        port: int
        address: str
        announce: str  # a release of Tracy, or nothing
        no_exit: bool
        takes_variable: bool  # TRACY_PORT names our port, so the program must not see it

    class Options(TypedDict):
        output: str
        numbered: bool  # take the first free name
        force: bool
        auto: bool
        c_calls: bool
        include: list[str]
        exclude: list[str]
        max_depth: int
        min_duration_ns: int
        zones: list[str]
        sample_hz: int  # 0 for no samples
        whole_machine: bool  # the context switches of other programs too
        stacks: int  # the depth for markup that asks for none
        locks: bool
        numba: bool  # a zone for each compiled function
        torch: bool
        memory: bool
        memory_interval: int  # mean bytes between samples; 0 is exact
        levels: dict[str, int]  # the lowest level recorded, by module; "" is every module
        disabled: list[str]
        max_size: int
        buffer_size: int
        wait: bool
        view: bool
        view_port: int
        no_browser: bool
        tracy: Serving | None
        flight: Flight | None
        clock: str
        owner_pid: int
        outsiders: list[int]  # pids of processes that are only sampled
        journal: str
        has_harmless_filter: bool  # the collector has a seccomp filter, and has tried it


LEVELS = ("trace", "debug", "info", "warning", "error", "fatal", "off")
SOURCES = (
    "auto", "children", "crashes", "flows", "gc", "gil", "imports", "logging", "native-stacks",
    "numba", "samples", "scheduler", "source", "tasks", "thread-names", "tracy", "usage",
)  # fmt: skip
DEFAULT_SAMPLE_HZ, MOST_SAMPLE_HZ = 1000, 10_000
DEEPEST_STACK = 255
DEFAULT_MEMORY_INTERVAL = 64 * 1024
TRACKED_POOLS = ("python", "numpy")
DEFAULT_OUTPUT = "trace.tick"
TRACY_PORT_VARIABLE = "TRACY_PORT"
SMALLEST_TRACE = 32_000
SMALLEST_BUFFER, LARGEST_BUFFER = 256 * 1024, 256 * 1024 * 1024


def _names(given: Names, what: str) -> list[str]:
    try:
        texts = [given] if isinstance(given, str) else list(given)
        return [name.strip() for text in texts for name in str.split(text, ",") if name.strip()]
    except TypeError:
        raise OptionError(f"{what} must be a name or a list of names, not {given!r}") from None


def _patterns(given: Names, what: str) -> list[str]:
    # Paths are fixed now, because the program may change its directory.
    return [
        os.path.abspath(name)
        if ("/" in name or name in (".", "..")) and not name.startswith("*")
        else name
        for name in _names(given, what)
    ]


def parse_filter(text: str) -> dict[str, int]:
    levels = {}
    for rule in _names(text, "the filter"):
        module, _, level = rule.rpartition("=")
        level = {"warn": "warning"}.get(level.strip().lower(), level.strip().lower())
        if level not in LEVELS:
            raise OptionError(
                f"the filter {text!r} has no level in {rule!r}; write LEVEL or MODULE=LEVEL, "
                f"with one of {', '.join(LEVELS)}"
            )
        levels[module.strip()] = LEVELS.index(level)
    return levels


def _disabled(given: Names) -> list[str]:
    names = _names(given, "disable") + _names(os.environ.get("TICKSCOPE_DISABLE", ""), "disable")
    sources = [name.lower().replace("_", "-") for name in names]
    sources = [name + "s" if name + "s" in SOURCES else name for name in sources]
    for name in sources:
        if name not in SOURCES:
            raise OptionError(f"cannot disable {name!r}; the sources are {', '.join(SOURCES)}")
    return sources


def _size(given: int | str | None, what: str, least: int, most: int = 2**63) -> int:
    if given is None:
        return 0
    size = parse_size(given, what)
    if not least <= size <= most:
        bound = f"at least {format_size(least)}" if size < least else f"at most {format_size(most)}"
        raise OptionError(f"{what} must be {bound}, not {given!r}")
    return size


def _memory_interval(memory: Memory, given: int | str | None) -> int:
    if memory not in (False, True, None, "exact"):
        raise OptionError(f"memory must be True, False or 'exact', not {memory!r}")
    if memory != "exact":
        return _size(given, "the memory interval", 64, 2**30) or DEFAULT_MEMORY_INTERVAL
    if given is not None:
        raise OptionError("exact memory tracking has no interval; leave one of the two out")
    return 0


def _serving(
    port: int | None, address: str | None, announce: str | None, no_exit: bool
) -> Serving | None:
    inherited = os.environ.get(TRACY_PORT_VARIABLE, "").strip().lstrip("0")  # Tracy ignores a 0
    if port is None and inherited:
        if not (inherited.isdecimal() and len(inherited) <= 5 and int(inherited) < 65536):
            raise OptionError(
                f"{TRACY_PORT_VARIABLE} must be from 1 to 65535, not {inherited!r}; "
                "change it, or use --disable tracy"
            )
        port = int(inherited)
    if port is None:
        if address or announce or no_exit:
            raise OptionError("serving Tracy viewers needs a port; add --tracy-port 8086")
        return None
    if not (type(port) is int and 0 <= port < 65536):
        raise OptionError(f"the port for Tracy viewers must be from 0 to 65535, not {port!r}")
    return {
        "port": port,
        "address": str(address or "127.0.0.1"),
        "announce": str(announce or ""),
        "no_exit": bool(no_exit) or os.environ.get("TRACY_NO_EXIT", "").startswith("1"),
        "takes_variable": inherited == str(port),
    }


def flight_options(
    keep: int | str | None, budget: Names, trigger_level: str | None, max_snapshots: int | None
) -> Flight | None:
    if not isinstance(budget, str) and not hasattr(budget, "__iter__"):
        raise OptionError(f"a budget must be text such as '20ms' or 'physics=5ms', not {budget!r}")
    if isinstance(budget, dict):
        budget = [f"{name}={length}" for name, length in budget.items()]
    return make_flight(keep, _names(budget, "a budget"), trigger_level, max_snapshots)


def make_options(
    output: str | os.PathLike[str] | None,
    *,
    force: bool = False,
    auto: bool = False,
    c_calls: bool = False,
    include: Names = (),
    exclude: Names = (),
    max_depth: int | None = None,
    min_duration: int | str | None = None,
    zone: Names = (),
    sample_hz: int | None = None,
    no_sample: bool = False,
    whole_machine: bool = False,
    stacks: int | None = None,
    locks: bool = False,
    numba: bool = False,
    torch: bool = False,
    memory: Memory = False,
    memory_interval: int | str | None = None,
    filter: str | None = None,
    disable: Names = (),
    max_size: int | str | None = None,
    buffer_size: int | str | None = None,
    wait: bool = False,
    keep: int | str | None = None,
    budget: Names = (),
    trigger_level: str | None = None,
    max_snapshots: int | None = None,
    view: bool = False,
    view_port: int = 0,
    no_browser: bool = False,
    tracy_port: int | None = None,
    tracy_address: str | None = None,
    tracy_announce: str | None = None,
    tracy_no_exit: bool = False,
) -> Options:
    if not (isinstance(view_port, int) and 0 <= view_port < 65536):
        raise OptionError(f"the viewer's port must be from 0 to 65535, not {view_port!r}")
    if max_depth is not None and not (isinstance(max_depth, int) and 0 < max_depth < 2**31):
        raise OptionError(f"the maximum depth must be from 1 to 2,147,483,647, not {max_depth!r}")
    if sample_hz is not None and not (type(sample_hz) is int and 0 < sample_hz <= MOST_SAMPLE_HZ):
        raise OptionError(f"the sampling rate must be from 1 to 10,000 Hz, not {sample_hz!r}")
    if stacks is not None and not (type(stacks) is int and 0 <= stacks <= DEEPEST_STACK):
        raise OptionError(f"the depth of stacks must be from 0 to {DEEPEST_STACK}, not {stacks!r}")
    clock = os.environ.get("TICKSCOPE_CLOCK", "")
    if clock and (clock not in CLOCKS or clock == "cycles"):
        raise OptionError(f"TICKSCOPE_CLOCK must be monotonic, manual or unset, not {clock!r}")
    zones = [name.replace(":", ".") for name in _names(zone, "zone")]
    for name in zones:
        if "." not in name.strip("."):
            raise OptionError(f"name the zone {name!r} with its module, as in pkg.mod.{name}")

    if os.fsdecode(output or "").lower().endswith((".tracy", ".json", ".json.gz", ".json.zst")):
        raise OptionError(
            "a recording is a .tick file; `tickscope convert` makes other formats of it"
        )
    disabled = _disabled(disable)
    if whole_machine and "scheduler" in disabled:
        raise OptionError("recording the whole machine needs the scheduler, which is disabled")
    tracy = (tracy_port, tracy_address, tracy_announce, tracy_no_exit)
    flight = flight_options(keep, budget, trigger_level, max_snapshots)
    if flight and (tracy_port is not None or any(tracy)):
        raise OptionError("a stock Tracy viewer needs the whole past; leave out --keep or its port")
    includes, excludes = _patterns(include, "include"), _patterns(exclude, "exclude")
    # Each of these means nothing without automatic zones, so each turns them on.
    auto = any((auto, c_calls, includes, excludes, max_depth, min_duration is not None))
    options: Options = {
        "output": os.path.abspath(DEFAULT_OUTPUT if output is None else os.fsdecode(output)),
        "numbered": output is None and not force,
        "force": bool(force),
        "auto": auto and "auto" not in disabled,
        "c_calls": bool(c_calls),
        "include": includes,
        "exclude": excludes,
        "max_depth": int(max_depth or 0),
        "min_duration_ns": parse_duration(min_duration or 0, "the minimum duration"),
        "zones": zones,
        "sample_hz": 0 if no_sample or "samples" in disabled else sample_hz or DEFAULT_SAMPLE_HZ,
        "whole_machine": bool(whole_machine),
        "stacks": stacks or 0,
        "locks": bool(locks),
        "numba": bool(numba),
        "torch": bool(torch),
        "memory": bool(memory) or memory_interval is not None,
        "memory_interval": _memory_interval(memory, memory_interval),
        "levels": parse_filter(
            os.environ.get("TICKSCOPE_FILTER", "") if filter is None else filter
        ),
        "disabled": disabled,
        "max_size": _size(max_size, "the maximum size", SMALLEST_TRACE),
        "buffer_size": _size(buffer_size, "the buffer size", SMALLEST_BUFFER, LARGEST_BUFFER),
        "wait": bool(wait) or memory == "exact",  # a dropped free would look like a leak
        "view": bool(view or view_port),
        "view_port": int(view_port),
        "no_browser": bool(no_browser),
        "tracy": None if "tracy" in disabled or flight else _serving(*tracy),
        "flight": flight,
        "clock": clock,
        "owner_pid": os.getpid(),
        "outsiders": [],
        "journal": "",
        "has_harmless_filter": False,
    }
    if len(encode_options(options)) > OPTIONS_BYTES - 8192:
        raise OptionError("the options are too long; use fewer names, or patterns with *")
    return options
