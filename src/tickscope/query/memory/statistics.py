"""The pools of a trace, its peak with the lines that hold it, and its leaks."""

from dataclasses import replace
from typing import Any, TypeVar

from tickscope.query.lookups import Lookups
from tickscope.query.memory.holdings import ByStack, Wanted
from tickscope.query.memory.levels import SITE_BITS, Levels, describe_pool
from tickscope.query.memory.lifetimes import Lifetimes
from tickscope.query.memory.stacks import Origins
from tickscope.query.statistics import Row, Selection, sites_named, tracks_named
from tickscope.query.table import Progress

_Scan = TypeVar("_Scan", bound=Lifetimes)
_STEPS = 100


def _finished(scan: _Scan, progress: Progress) -> _Scan:
    done = 0.0
    for step in progress(range(1, _STEPS + 1)):
        while done < step / _STEPS:
            done = scan.advance(0.05)
    return scan


def memory_statistics(lookups: Lookups, selection: Selection, progress: Progress) -> Row:
    """The selection's name picks pools. The peak is that of the process that held most."""
    selection, origins = tracks_named(lookups, selection), Origins(lookups)
    levels = Levels(lookups, selection, is_live=False)
    if selection.name is not None:
        levels.site_ids = lookups.sites.ids[sites_named(lookups, selection.name)[:-1]]
    figures = _finished(levels, progress).figures()
    pools = frozenset(key for key in figures if key & SITE_BITS)

    def lines(selection: Selection, kind: str, pools: frozenset[int]) -> list[Row]:
        scan = ByStack(lookups, selection, Wanted(kind, pools))
        return origins.lines(_finished(scan, progress).summary()) if pools else []

    report: dict[str, Any] = {
        "estimated": levels.is_estimate,
        "pools": sorted(levels.pools(), key=lambda pool: -pool["peak_bytes"]),
        "peak": None,
        "peak_lines": [],
    }
    for pool in report["pools"]:
        del pool["pool_id"]
    if processes := sorted(figures.keys() - pools):
        process = max(processes, key=lambda key: figures[key]["peak_bytes"])
        peak, own = figures[process], frozenset(key for key in pools if key & ~SITE_BITS == process)
        report["peak"] = {
            "pid": describe_pool(lookups, process)["pid"],
            "bytes": peak["peak_bytes"],
            "time_ns": peak["peak_ns"],
        }
        report["peak_lines"] = lines(replace(selection, end_ns=peak["peak_ns"]), "live", own)
    leaks = lines(selection, "leaked", pools)
    return report | {"leaked_bytes": sum(line["bytes"] for line in leaks), "leaks": leaks}
