"""Show where the time went, by zone, sampled function, task or lock, or where the memory did.

tickscope stats trace.tick --name physics --start 1.5s
tickscope stats trace.tick --samples
"""

import argparse
import contextlib
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import tickscope
from tickscope.cli import fleet_flags
from tickscope.cli.output import print_json, progress_bar
from tickscope.model.errors import OptionError

if TYPE_CHECKING:
    from tickscope.cli.reports.report import Report

_ORDERS = {
    "self": "self_ns",
    "total": "total_ns",
    "count": "count",
    "mean": "mean_ns",
    "max": "max_ns",
}
_TASK_ORDERS = {"self": "run_ns", "total": "dur_ns", "count": "count", "max": "longest_ns"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    fleet_flags.add_files(parser)
    subject = parser.add_mutually_exclusive_group()
    subject.add_argument(
        "--samples", action="store_true", help="the hot functions and lines, from samples"
    )
    subject.add_argument(
        "--memory", action="store_true", help="the peak of memory and the leaks, by line"
    )
    subject.add_argument(
        "--waits", action="store_true", help="who waited for whom, on locks and on the GIL"
    )
    subject.add_argument(
        "--tasks", action="store_true", help="what tasks cost, and which held their loop longest"
    )
    parser.add_argument(
        "--layer", choices=("python", "native"), help="with --samples: only frames of this kind"
    )
    parser.add_argument(
        "--name",
        metavar="TEXT",
        help="zones, functions, pools or locks whose name has TEXT in it; * is a wildcard",
    )
    parser.add_argument(
        "--track", metavar="TEXT", help="threads or tasks with this name, or else with TEXT in it"
    )
    parser.add_argument(
        "--start", "--from", metavar="TIME", help="zones that begin at or after TIME, such as 1.5s"
    )
    parser.add_argument("--end", "--to", metavar="TIME", help="zones that end at or before TIME")
    parser.add_argument(
        "--exact", action="store_true", help="exact percentiles; this reads every zone"
    )
    parser.add_argument("--sort", choices=_ORDERS, default="self", help="default: self")
    parser.add_argument(
        "--limit",
        type=int,
        metavar="N",
        help="rows to show; 0 is all (default: 40 zones, 15 of anything else, or all in JSON)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    fleet_flags.add_arguments(parser)


def _selection(arguments: argparse.Namespace) -> dict[str, Any]:
    chosen = {key: getattr(arguments, key) for key in ("name", "track", "start", "end")}
    return chosen | {"progress": progress_bar}


def _limit(arguments: argparse.Namespace, default: int = 15) -> int:
    return default if arguments.limit is None else int(arguments.limit)


def _print_json(arguments: argparse.Namespace, found: dict[str, Any], *lists: str) -> int:
    print_json(found | {key: found[key][: arguments.limit or None] for key in lists})
    return 0


@contextlib.contextmanager
def _report(info: dict[str, Any], found: dict[str, Any]) -> Iterator["Report"]:
    """Between its headline and its problems."""
    from tickscope.cli.reports.report import Report

    report = Report(sys.stdout)
    report.headline(info)
    yield report
    report.problems(found["problems"])


def _show_samples(arguments: argparse.Namespace) -> int:
    if arguments.exact or arguments.sort not in ("self", "total"):
        raise OptionError("--samples takes --sort self or --sort total, and no --exact")
    with tickscope.open(arguments.files[0]) as trace:
        samples = trace.sample_stats(**_selection(arguments), layer=arguments.layer or "all")
        info = trace.info()
    if arguments.json:
        for key in (lists := ("functions", "lines", "program_lines")):
            samples[key].sort(key=lambda row: -row[_ORDERS[arguments.sort]])
        return _print_json(arguments, samples, *lists)

    from tickscope.cli.reports.samples import report_samples

    with _report(info, samples) as report:
        if samples["functions"]:
            limit = _limit(arguments)
            report_samples(report, samples, limit, order=arguments.sort, waiting_limit=limit)
        else:
            report.line("No samples match." if info["counts"]["samples"] else "It has no samples.")
    return 0


def _show_memory(arguments: argparse.Namespace) -> int:
    if arguments.exact or arguments.sort not in ("self", "count"):
        raise OptionError("--memory sorts by size unless you give --sort count, and has no --exact")
    with tickscope.open(arguments.files[0]) as trace:
        memory, info = trace.memory_stats(**_selection(arguments)), trace.info()
    if arguments.sort == "count":
        for key in ("peak_lines", "leaks"):
            memory[key].sort(key=lambda line: -line["count"])
    if arguments.json:
        return _print_json(arguments, memory, "peak_lines", "leaks")

    from tickscope.cli.reports.memory import report_memory, report_pools

    with _report(info, memory) as report:
        if memory["pools"]:
            report_pools(report, memory["pools"], _limit(arguments))
            report_memory(report, memory, _limit(arguments))
        elif info["counts"]["allocations"]:
            report.line("No allocations match.")
        else:
            report.line("It has no allocations. Record them with tickscope run --memory.")
    return 0


def _show_waits(arguments: argparse.Namespace) -> int:
    if arguments.exact:
        raise OptionError("--waits is always exact; leave out --exact")
    with tickscope.open(arguments.files[0]) as trace:
        waits, info = trace.wait_stats(**_selection(arguments)), trace.info()
    order = {"self": "total_ns", "count": "waits"}.get(arguments.sort, _ORDERS[arguments.sort])
    for key in ("locks", "pairs"):
        waits[key].sort(key=lambda row: -row[order])
    if arguments.json:
        return _print_json(arguments, waits, "locks", "pairs")

    from tickscope.cli.reports.waits import report_waits

    with _report(info, waits) as report:
        if waits["locks"]:
            report_waits(report, waits, _limit(arguments))
        elif info["counts"]["waits"] or info["counts"]["holds"]:
            report.line("No waits match.")
        else:
            report.line(
                "It has no waits. To record locks, use tickscope.Lock or tickscope run --locks."
            )
    return 0


def _show_tasks(arguments: argparse.Namespace) -> int:
    if arguments.exact or arguments.sort not in _TASK_ORDERS:
        raise OptionError("--tasks takes --sort self, total, count or max, and no --exact")
    with tickscope.open(arguments.files[0]) as trace:
        found, info = trace.task_stats(**_selection(arguments)), trace.info()
    found["tasks"].sort(key=lambda group: -group[_TASK_ORDERS[arguments.sort]])
    if arguments.json:
        return _print_json(arguments, found, "tasks")

    from tickscope.cli.reports.tasks import report_blocked_loop, report_tasks

    with _report(info, found) as report:
        if found["tasks"]:
            report_tasks(report, found["tasks"], _limit(arguments))
            report_blocked_loop(report, found["tasks"])
        else:
            report.line("No tasks match." if info["counts"]["turns"] else "It has no tasks.")
    return 0


def _show_zones(arguments: argparse.Namespace) -> int:
    with tickscope.open(arguments.files[0]) as trace:
        stats = trace.stats(**_selection(arguments), exact=arguments.exact)
        stats["zones"].sort(key=lambda zone: -zone[_ORDERS[arguments.sort]])
        gpu_order = _ORDERS["total" if arguments.sort == "self" else arguments.sort]
        stats["gpu_zones"].sort(key=lambda zone: -zone[gpu_order])
        if arguments.json:
            return _print_json(arguments, stats, "zones", "gpu_zones")
        info, limit = trace.info(), _limit(arguments, 40)

    from tickscope.cli.reports.gpus import report_gpu_zones

    with _report(info, stats) as report:
        if not (stats["zones"] or stats["gpu_zones"]):
            report.line("No zones match.")
        report.zones(stats["zones"], limit, lists_imports=bool(arguments.name) or not limit)
        report_gpu_zones(report, stats["gpu_zones"], limit)
        report.frames(stats["frames"], limit)
        if info["counts"]["samples"]:
            report.line()
            report.line("It has samples too; --samples names the hot functions and lines.", "dim")
    return 0


def _show_fleet(arguments: argparse.Namespace) -> int:
    for flag in ("memory", "waits", "tasks", "exact", "layer"):
        if getattr(arguments, flag):
            raise OptionError(f"--{flag} is for one trace; name one, or merge them with convert")
    if arguments.samples and arguments.sort not in ("self", "total"):
        raise OptionError("--samples takes --sort self or --sort total")
    stats = fleet_flags.fleet_of(arguments).stats(
        **_selection(arguments), barrier=arguments.barrier
    )
    order = _ORDERS[arguments.sort]
    for key in ("zones", "gpu_zones", "functions"):
        stats[key].sort(key=lambda row: -row.get(order, 0))
    if arguments.json:
        return _print_json(arguments, stats, "zones", "gpu_zones", "functions")

    from tickscope.cli.reports.fleets import report_fleet_stats
    from tickscope.cli.reports.report import Report

    limit = _limit(arguments, 40)
    report_fleet_stats(Report(sys.stdout), stats, limit, of_samples=arguments.samples)
    return 0


def main(arguments: argparse.Namespace) -> int:
    if (arguments.limit or 0) < 0:
        raise OptionError("--limit must be 0 or more")
    if fleet_flags.is_fleet(arguments):
        return _show_fleet(arguments)
    if arguments.samples:
        return _show_samples(arguments)
    if arguments.layer:
        raise OptionError("--layer is for samples; add --samples")
    if arguments.memory:
        return _show_memory(arguments)
    if arguments.waits:
        return _show_waits(arguments)
    if arguments.tasks:
        return _show_tasks(arguments)
    return _show_zones(arguments)
