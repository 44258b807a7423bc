"""Show where the time went, by zone, sampled function, task or lock, or where the memory did.

tickscope stats trace.tick --name physics --start 1.5s
tickscope stats trace.tick --samples
"""

import argparse
import sys
from typing import Any

import tickscope
from tickscope.cli import fleet_flags
from tickscope.cli.output import print_json, progress_bar
from tickscope.model.errors import OptionError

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


def _show_samples(arguments: argparse.Namespace) -> int:
    if arguments.exact or arguments.sort not in ("self", "total"):
        raise OptionError("--samples takes --sort self or --sort total, and no --exact")
    with tickscope.open(arguments.files[0]) as trace:
        samples = trace.sample_stats(
            **_selection(arguments),
            layer=arguments.layer or "all",
        )
        info = trace.info()
    if arguments.json:
        for key in ("functions", "lines", "program_lines"):
            rows = sorted(samples[key], key=lambda row: -row[_ORDERS[arguments.sort]])
            samples[key] = rows[: arguments.limit or None]
        print_json(samples)
        return 0

    from tickscope.cli.reports.report import Report
    from tickscope.cli.reports.samples import report_samples

    report, limit = Report(sys.stdout), 15 if arguments.limit is None else arguments.limit
    report.headline(info)
    if samples["functions"]:
        report_samples(report, samples, limit, order=arguments.sort, waiting_limit=limit)
    else:
        report.line("No samples match." if info["counts"]["samples"] else "It has no samples.")
    report.problems(samples["problems"])
    return 0


def _show_memory(arguments: argparse.Namespace) -> int:
    if arguments.exact or arguments.sort not in ("self", "count"):
        raise OptionError("--memory sorts by size unless you give --sort count, and has no --exact")
    with tickscope.open(arguments.files[0]) as trace:
        memory = trace.memory_stats(
            **_selection(arguments),
        )
        info = trace.info()
    for key in ("peak_lines", "leaks"):
        if arguments.sort == "count":
            memory[key].sort(key=lambda line: -line["count"])
        if arguments.json:
            memory[key] = memory[key][: arguments.limit or None]
    if arguments.json:
        print_json(memory)
        return 0

    from tickscope.cli.reports.memory import report_memory, report_pools
    from tickscope.cli.reports.report import Report

    report, limit = Report(sys.stdout), 15 if arguments.limit is None else arguments.limit
    report.headline(info)
    if memory["pools"]:
        report_pools(report, memory["pools"], limit)
        report_memory(report, memory, limit)
    elif info["counts"]["allocations"]:
        report.line("No allocations match.")
    else:
        report.line("It has no allocations. Record them with tickscope run --memory.")
    report.problems(memory["problems"])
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
            waits[key] = waits[key][: arguments.limit or None]
    if arguments.json:
        print_json(waits)
        return 0

    from tickscope.cli.reports.report import Report
    from tickscope.cli.reports.waits import report_waits

    report = Report(sys.stdout)
    report.headline(info)
    if waits["locks"]:
        report_waits(report, waits, 15 if arguments.limit is None else arguments.limit)
    elif info["counts"]["waits"] or info["counts"]["holds"]:
        report.line("No waits match.")
    else:
        report.line(
            "It has no waits. To record locks, use tickscope.Lock or tickscope run --locks."
        )
    report.problems(waits["problems"])
    return 0


def _show_tasks(arguments: argparse.Namespace) -> int:
    if arguments.exact or arguments.sort not in _TASK_ORDERS:
        raise OptionError("--tasks takes --sort self, total, count or max, and no --exact")
    with tickscope.open(arguments.files[0]) as trace:
        found, info = trace.task_stats(**_selection(arguments)), trace.info()
    groups = sorted(found["tasks"], key=lambda group: -group[_TASK_ORDERS[arguments.sort]])
    if arguments.json:
        print_json({**found, "tasks": groups[: arguments.limit or None]})
        return 0

    from tickscope.cli.reports.report import Report
    from tickscope.cli.reports.tasks import report_blocked_loop, report_tasks

    report = Report(sys.stdout)
    report.headline(info)
    if groups:
        report_tasks(report, groups, 15 if arguments.limit is None else arguments.limit)
        report_blocked_loop(report, groups)
    else:
        report.line("No tasks match." if info["counts"]["turns"] else "It has no tasks.")
    report.problems(found["problems"])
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
            stats[key] = stats[key][: arguments.limit or None]
    if arguments.json:
        print_json(stats)
        return 0

    from tickscope.cli.reports.fleets import report_fleet_stats
    from tickscope.cli.reports.report import Report

    limit = 40 if arguments.limit is None else arguments.limit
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
    with tickscope.open(arguments.files[0]) as trace:
        stats = trace.stats(
            **_selection(arguments),
            exact=arguments.exact,
        )
        stats["zones"].sort(key=lambda zone: -zone[_ORDERS[arguments.sort]])
        gpu_order = _ORDERS["total" if arguments.sort == "self" else arguments.sort]
        stats["gpu_zones"].sort(key=lambda zone: -zone[gpu_order])
        if arguments.json:
            cut = {key: stats[key][: arguments.limit or None] for key in ("zones", "gpu_zones")}
            print_json(stats | cut)
            return 0

        from tickscope.cli.reports.gpus import report_gpu_zones
        from tickscope.cli.reports.report import Report

        report, limit = Report(sys.stdout), 40 if arguments.limit is None else arguments.limit
        report.headline(info := trace.info())
    if not (stats["zones"] or stats["gpu_zones"]):
        report.line("No zones match.")
    report.zones(stats["zones"], limit)
    report_gpu_zones(report, stats["gpu_zones"], limit)
    report.frames(stats["frames"], limit)
    if info["counts"]["samples"]:
        report.line()
        report.line("It has samples too; --samples names the hot functions and lines.", "dim")
    report.problems(stats["problems"])
    return 0
