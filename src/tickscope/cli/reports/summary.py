"""What a terminal is told when a recording has ended."""

import os
import shlex
from typing import TextIO

import tickscope
from tickscope.cli.output import progress_bar

_SUMMARY_ROWS = 12
_HOT_ROWS, _MINOR_ROWS, _SLOW_FRAMES = 5, 3, 10
_MOST_ROWS = 3_000_000  # of allocations, waits or tasks; more would keep the terminal waiting


def short_path(path: str) -> str:
    relative = os.path.relpath(path)
    return path if relative.startswith(os.pardir) else relative


def summarise(path: str, stream: TextIO, *, is_from_outside: bool = False) -> list[str]:
    """Returns the details of the problems that it has shown."""
    from tickscope.cli.reports.explanations import report_top_finding
    from tickscope.cli.reports.gpus import report_gpu_zones
    from tickscope.cli.reports.memory import report_memory
    from tickscope.cli.reports.report import Report
    from tickscope.cli.reports.samples import report_samples
    from tickscope.cli.reports.tasks import report_blocked_loop
    from tickscope.cli.reports.waits import report_notable_waits

    path = short_path(path)
    with tickscope.open(path) as trace:
        info, stats = trace.info(), trace.stats(progress=progress_bar)
        samples = trace.sample_stats(progress=progress_bar)
        allocations = info["counts"]["allocations"]
        is_quick = 0 < allocations <= _MOST_ROWS
        memory = trace.memory_stats(progress=progress_bar) if is_quick else None
        wait_count = info["counts"]["waits"]
        has_many = wait_count + info["counts"]["holds"] > _MOST_ROWS
        waits = trace.wait_stats(progress=progress_bar) if wait_count and not has_many else None
        task_count = info["counts"]["tasks"]
        tasks = trace.task_stats(progress=progress_bar)["tasks"] if task_count <= _MOST_ROWS else []
        slow = trace.explain(limit=_SLOW_FRAMES, progress=progress_bar)
    is_unmarked = all(zone["kind"] in ("gc", "import") for zone in stats["zones"])
    is_unmarked &= not stats["gpu_zones"]
    is_sampled, quoted = bool(samples["functions"]), shlex.quote(path)
    report = Report(stream)
    report.line()
    report.headline(info)
    report.zones(stats["zones"], _MINOR_ROWS if is_unmarked and is_sampled else _SUMMARY_ROWS)
    report_gpu_zones(report, stats["gpu_zones"], _SUMMARY_ROWS)
    report.frames(stats["frames"], _SUMMARY_ROWS)
    if is_sampled:
        report_samples(report, samples, _HOT_ROWS, waiting_limit=_MINOR_ROWS)
    if memory and memory["pools"]:
        report_memory(report, memory, _MINOR_ROWS)
    has_waited = report_notable_waits(report, waits) if waits else wait_count > 0
    report_blocked_loop(report, tasks)
    has_slow_frames = report_top_finding(report, slow)
    report.problems(stats["problems"])
    report.line()
    if has_slow_frames:
        report.line(f"For why each slow frame was slow: tickscope explain {quoted}", "dim")
    if task_count:
        report.line(f"For what each kind of task cost: tickscope stats --tasks {quoted}", "dim")
    if has_waited:
        report.line(f"For who waited for whom: tickscope stats --waits {quoted}", "dim")
    if allocations:
        report.line(f"For the peak and the leaks in full: tickscope stats --memory {quoted}", "dim")
    if is_unmarked and is_sampled:
        first = " start it with TICKSCOPE=listen, and" * is_from_outside
        report.line(f"To count and time each call,{first} try --auto or @tickscope.zone.", "dim")
        report.line(f"More: tickscope view {quoted}, or tickscope stats --samples {quoted}", "dim")
    elif is_unmarked:
        report.line("No function has a zone. Try --auto, or mark some with @tickscope.zone.", "dim")
    else:
        report.line(f"More: tickscope view {quoted}, or tickscope stats {quoted}", "dim")
    return [problem["detail"] for problem in stats["problems"]]
