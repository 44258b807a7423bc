"""The statistics of many traces as those of one, with where each thing cost most."""

from collections.abc import Sequence

import numpy as np

from tickscope.query import percentiles, statistics
from tickscope.query.barriers import Barrier
from tickscope.query.comparing.matching import Matcher, names_without_files
from tickscope.query.comparing.profiles import Profile, Timed, regrouped
from tickscope.query.samples.totals import FIGURES
from tickscope.query.statistics import Row, as_rows
from tickscope.store import _kernels
from tickscope.store.columns import Array
from tickscope.store.summaries import Summary


def _spread(costs: Array, paths: Sequence[str]) -> list[Row]:
    """`costs` has a row for each trace, with NaN where that lacks the thing."""
    if not costs.size:
        return []
    return as_rows(
        {
            "traces": np.isfinite(costs).sum(axis=0),
            "median_trace_ns": np.nanmedian(costs, axis=0).astype(np.int64),
            "worst_trace_ns": np.nanmax(costs, axis=0).astype(np.int64),
            "worst_trace": np.array(paths, object)[np.nanargmax(costs, axis=0)],
        }
    )


def pooled_calls(parts: Sequence[Timed], paths: Sequence[str], cost: str) -> list[Row]:
    """Traces are ranked by `cost`, a column of the totals."""
    matcher = Matcher(names_without_files(part.places for part in parts))
    numbers, tally = [matcher.number(part.places) for part in parts], _kernels.Tally()
    costs = np.full((len(parts), len(matcher.places)), np.nan)
    for row, part in enumerate(parts):
        own = regrouped(part.summary, numbers[row])
        costs[row, own.groups["site_id"]] = own.groups[cost]
        tally.merge(*own)
    summary, spreads = Summary.of(tally), _spread(costs, paths)
    figures = as_rows(statistics.figures(summary, percentiles.estimate(summary)))
    rows = [
        matcher.places[number]._asdict() | found | spreads[number]
        for number, found in zip(summary.groups["site_id"].tolist(), figures, strict=True)
    ]
    return sorted(rows, key=lambda row: (-row["self_ns"], row["name"]))


def pooled_frames(profiles: Sequence[Profile]) -> list[Row]:
    rows = pooled_calls([p.frames for p in profiles], [p.path for p in profiles], "mean_ns")
    for_zones = ("name", "file", "function", "line", "kind", "self_ns", "run_ns", "nonrecursive_ns")
    return [
        {"set": row["name"]} | {key: value for key, value in row.items() if key not in for_zones}
        for row in sorted(rows, key=lambda row: (row["name"] != "main", row["name"]))
    ]


def pooled_functions(profiles: Sequence[Profile]) -> list[Row]:
    parts = [profile.functions for profile in profiles]
    matcher = Matcher(names_without_files(part.places for part in parts))
    numbers = [matcher.number(part.places) for part in parts]
    sums = np.zeros((len(matcher.places), 2 * len(FIGURES)), np.int64)
    costs = np.full((len(parts), len(matcher.places)), np.nan)
    for row, (part, own) in enumerate(zip(parts, numbers, strict=True)):
        np.add.at(sums, own, np.hstack([part.own, part.total]))
        costs[row, own] = np.bincount(own, part.own[:, 0])[own]
    names = [f"{kind}_{figure}" for kind in ("self", "total") for figure in FIGURES]
    spreads = _spread(costs, [profile.path for profile in profiles])
    rows = [
        {"name": place.name, "file": place.file} | dict(zip(names, found, strict=True)) | spread
        for place, found, spread in zip(matcher.places, sums.tolist(), spreads, strict=True)
    ]
    return sorted(rows, key=lambda row: (-row["self_ns"], -row["total_ns"], row["name"]))


def trace_rows(profiles: Sequence[Profile], barriers: Sequence[Barrier]) -> list[Row]:
    names, rows = {barrier.name for barrier in barriers}, []
    for profile in profiles:
        (count, total_ns), (places, summary) = profile.main_frames(), profile.zones
        is_wait = np.array([place.name in names for place in places], bool)
        rows.append(
            {
                "trace": profile.path,
                "host": profile.clock.host,
                "duration_ns": profile.clock.duration_ns,
                "zones": int(summary.groups["count"].sum()),
                "frames": count,
                "frame_mean_ns": total_ns / count if count else None,
                "barrier_ns": int(summary.groups["total_ns"][is_wait].sum()) if names else None,
            }
        )
    return rows


def pooled_problems(profiles: Sequence[Profile]) -> list[Row]:
    """A row for each kind, since hundreds of traces often have the same."""
    found: dict[str, Row] = {}
    for profile in profiles:
        for problem in profile.problems:
            row = found.setdefault(problem["kind"], problem | {"count": 0, "traces": []})
            row["count"] += problem["count"]
            row["traces"] += [profile.path] * (profile.path not in row["traces"][-1:])
    for row in found.values():
        others = f" and {len(row['traces']) - 1:,} more" * (len(row["traces"]) > 1)
        row["detail"] = f"{row['traces'][0]}{others}: {row['detail']}"
    return list(found.values())
