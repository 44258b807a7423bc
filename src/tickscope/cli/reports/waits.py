"""Who waited for whom, for people to read."""

from tickscope.cli.reports.report import Report, Row, place, plural
from tickscope.model.units import format_duration

_NOTABLE_SHARE, _NOTABLE_NS = 0.02, 5_000_000  # of the trace's length, and in all


def _holder_place(pair: Row) -> str:
    function, where = pair["holder_function"] or "", place(pair, "holder_")
    return f"{function} ({where})" if function and where else function or where


def _times(row: Row) -> list[str]:
    if not row["waits"]:
        return ["0", "", "", ""]
    times = (format_duration(row[key]) for key in ("total_ns", "mean_ns", "max_ns"))
    return [f"{row['waits']:,}", *times]


def report_waits(report: Report, waits: Row, limit: int) -> None:
    locks, pairs = waits["locks"], waits["pairs"]
    has_pids = len({lock["process_id"] for lock in locks}) > 1

    def name(row: Row) -> str:
        return str(row["name"]) + (f" (pid {row['pid']})" if has_pids else "")

    def holds(lock: Row) -> list[str]:
        if not lock["holds"]:
            return ["", "", ""]
        return [f"{lock['holds']:,}", format_duration(lock["held_ns"]), f"{lock['contended']:.1%}"]

    times = [">waits", ">total", ">mean", ">longest"]
    report.line()
    report.table(
        ["lock", *times, ">holds", ">held", ">contended", "where"],
        [[name(lock), *_times(lock), *holds(lock), place(lock)] for lock in locks[: limit or None]],
        ["where", ">mean", ">held"],
    )
    report.more(len(locks) - (limit or len(locks)))
    if not pairs:
        return
    report.line()
    report.table(
        ["waiter", "for", "held by", *times, "holder at"],
        [
            [
                pair["track"] + (" (open)" if pair["open"] else ""),
                name(pair),
                pair["holder"] or "unknown",
                *_times(pair),
                _holder_place(pair),
            ]
            for pair in pairs[: limit or None]
        ],
        [">mean", ">longest", ">waits"],
    )
    report.more(len(pairs) - (limit or len(pairs)))
    if waits["pairs_cut"]:
        report.line("There were too many pairs to keep, so their figures may be too low.", "dim")


def report_notable_waits(report: Report, waits: Row) -> bool:
    """A line for the GIL and one for the worst lock, if they cost enough. Says if there was any."""
    least_ns = max(waits["duration_ns"] * _NOTABLE_SHARE, _NOTABLE_NS)
    worst: dict[str, Row] = {}
    for lock in waits["locks"]:
        if lock["total_ns"] >= least_ns:
            worst.setdefault(lock["kind"], lock)
    if worst:
        report.line()
    for lock in worst.values():
        by_holder: dict[tuple[str, str], int] = {}
        for pair in waits["pairs"]:
            if pair["holder"] and all(pair[key] == lock[key] for key in ("process_id", "site_id")):
                holder = (pair["holder"], _holder_place(pair))
                by_holder[holder] = by_holder.get(holder, 0) + pair["total_ns"]
        subject = "the GIL" if lock["kind"] == "gil" else f"the lock {lock['name']}"
        line = f"{format_duration(lock['total_ns'])} went to {plural(lock['waits'], 'wait')}"
        line += f" for {subject}"
        if by_holder:
            (name, where), total_ns = max(by_holder.items(), key=lambda item: item[1])
            line += f", {total_ns / lock['total_ns']:.0%} of it behind {name}"
            line += f" in {where}" if where else ""
        report.line(line + ".")
    return bool(worst)
