"""Many traces, read side by side: the one way in for the command line and for programs."""

import contextlib
from collections.abc import Sequence
from functools import partial
from typing import Any

from tickscope.fleet import jobs, pooling
from tickscope.fleet.cluster import run_on_cluster
from tickscope.fleet.cores import run_on_cores
from tickscope.fleet.files import Paths, traces_in
from tickscope.fleet.findings import pooled_explanation
from tickscope.fleet.jobs import Job, Unreadable
from tickscope.fleet.stragglers import Stragglers
from tickscope.model.errors import OptionError, TraceError
from tickscope.model.problems import PROBLEMS
from tickscope.model.units import parse_duration
from tickscope.query.barriers import Barrier, Calls, candidates, find_barriers, ran_in_turn
from tickscope.query.comparing.comparison import Comparison
from tickscope.query.comparing.profiles import Profile
from tickscope.query.comparing.report import parse_share, report_of
from tickscope.query.statistics import Row, matches
from tickscope.query.table import Progress
from tickscope.query.trace import selection_of


def _problem(kind: str, detail: str, paths: Sequence[str] = ()) -> Row:
    return {"kind": kind, "count": 1, "detail": detail, "traces": list(paths)}


def _sorted_out(paths: Sequence[str], results: Sequence[Any]) -> tuple[list[Any], list[Row]]:
    """What could be read, and a problem for each of the rest."""
    pairs = list(zip(paths, results, strict=True))
    lost = [
        _problem("unreadable_trace", r.reason, [p]) for p, r in pairs if isinstance(r, Unreadable)
    ]
    if len(lost) == len(paths):
        others = f" (nor can the other {len(lost) - 1:,} be read)" * (len(lost) > 1)
        raise TraceError(lost[0]["detail"] + others)
    return [result for result in results if not isinstance(result, Unreadable)], lost


class Fleet:
    """It holds no file open. Each report reads the traces afresh."""

    def __init__(
        self, paths: Paths, *, jobs: int | None = None, scheduler: str | None = None
    ) -> None:
        if jobs is not None and scheduler is not None:
            raise OptionError("jobs are for this machine's cores; leave them out with a scheduler")
        if jobs is not None and jobs < 1:
            raise OptionError(f"the number of jobs must be 1 or more, not {jobs}")
        self.paths, self._jobs, self._scheduler = traces_in(paths), jobs, scheduler

    def __repr__(self) -> str:
        return f"<Fleet of {len(self.paths):,} traces>"

    def _run(self, job: Job, paths: Sequence[str], progress: Progress) -> list[Any]:
        if self._scheduler is None:
            results = run_on_cores(job, paths, self._jobs)
        else:
            results = run_on_cluster(job, paths, self._scheduler)
        with contextlib.closing(results):
            return [next(results) for _ in progress(paths)]

    def _barriers(
        self, profiles: Sequence[Profile], given: str | None, progress: Progress
    ) -> tuple[list[Barrier], list[Row]]:
        """This alone reads every zone, so it is spared where there can be none."""
        clocks = [profile.clock for profile in profiles]
        if len(profiles) < 2 or (given is None and ran_in_turn(clocks)):
            return [], []
        if not (strides := candidates([profile.zones for profile in profiles], given)):
            return [], []
        read = self._run(partial(jobs.calls, strides), [each.path for each in profiles], progress)
        calls: list[Calls] = [{} if isinstance(each, Unreadable) else each for each in read]
        found = find_barriers(calls, strides, clocks, is_given=given is not None)
        if given is not None and not found:
            return [], [_problem("not_a_barrier", f"{given}: {PROBLEMS['not_a_barrier']}")]
        return found, []

    def _overview(
        self, profiles: Sequence[Profile], lost: list[Row], given: str | None, progress: Progress
    ) -> tuple[list[Barrier], Row, list[Row]]:
        barriers, doubts = self._barriers(profiles, given, progress)
        overview = {
            "stragglers": Stragglers(profiles, barriers).find(),
            "barriers": [barrier.name for barrier in barriers],
            "traces": pooling.trace_rows(profiles, barriers),
        }
        return barriers, overview, lost + doubts + pooling.pooled_problems(profiles)

    def stats(
        self,
        *,
        name: str | None = None,
        track: str | None = None,
        start: int | str | None = None,
        end: int | str | None = None,
        barrier: str | None = None,
        progress: Progress = iter,
    ) -> dict[str, Any]:
        """What `tickscope stats --json` prints for several traces."""
        job = partial(jobs.profile, selection_of(None, track, start, end))
        profiles, lost = _sorted_out(self.paths, self._run(job, self.paths, progress))
        _, overview, problems = self._overview(profiles, lost, barrier, progress)
        paths = [profile.path for profile in profiles]
        tables = {
            "zones": pooling.pooled_calls([p.zones for p in profiles], paths, "self_ns"),
            "gpu_zones": pooling.pooled_calls([p.gpu_zones for p in profiles], paths, "self_ns"),
            "functions": pooling.pooled_functions(profiles),
        }
        return {
            **overview,
            **{
                key: [row for row in rows if matches(name, row["name"])]
                for key, rows in tables.items()
            },
            "frames": pooling.pooled_frames(profiles),
            "problems": problems,
        }

    def explain(
        self,
        *,
        set: str | None = None,
        zone: str | None = None,
        budget: int | str | None = None,
        frame: int | None = None,
        start: int | str | None = None,
        end: int | str | None = None,
        limit: int = 100,
        barrier: str | None = None,
        progress: Progress = iter,
    ) -> dict[str, Any]:
        """What `tickscope explain --json` prints for several traces."""
        if budget is not None:
            parse_duration(budget, "the budget")
        question = {"set": set, "zone": zone, "budget": budget, "frame": frame, "limit": limit}
        question |= {"start": start, "end": end}
        job = partial(jobs.explained, selection_of(None, None, start, end), question)
        both, lost = _sorted_out(self.paths, self._run(job, self.paths, progress))
        explained = {
            place: found for place, (_, found) in enumerate(both) if isinstance(found, dict)
        }
        if not explained:
            raise OptionError(f"{both[0][0].path}: {both[0][1]}")
        profiles = [profile for profile, _ in both]
        barriers, overview, problems = self._overview(profiles, lost, barrier, progress)
        pooled = pooled_explanation(explained, [each.path for each in profiles], barriers, limit)
        return {**overview, **pooled, "problems": problems}

    def compare(
        self,
        other: Paths,
        *,
        name: str | None = None,
        track: str | None = None,
        start: int | str | None = None,
        end: int | str | None = None,
        fail_above: float | str | None = None,
        barrier: str | None = None,
        progress: Progress = iter,
    ) -> dict[str, Any]:
        """What `tickscope compare --json` prints, with these traces as A and the others as B."""
        share = None if fail_above is None else parse_share(fail_above)
        job, others = partial(jobs.profile, selection_of(None, track, start, end)), traces_in(other)
        results, count = self._run(job, self.paths + others, progress), len(self.paths)
        a, problems = _sorted_out(self.paths, results[:count])
        b, lost = _sorted_out(others, results[count:])
        report, stragglers = report_of(Comparison(a, b), name, share), []
        for side, profiles in (("a", a), ("b", b)):
            barriers, doubts = self._barriers(profiles, barrier, progress)
            stragglers += [{"side": side} | row for row in Stragglers(profiles, barriers).find()]
            lost += doubts
            if barriers:
                report["is_noise_known"] = False
                report["notes"].append(
                    f"The traces of {side.upper()} meet at a barrier, so they are one run, "
                    "and its noise between runs is unknown."
                )
        problems += lost + pooling.pooled_problems(a + b)
        return report | {"stragglers": stragglers, "problems": problems}
