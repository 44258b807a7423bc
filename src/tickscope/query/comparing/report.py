"""A comparison as `compare --json` prints it, and what fails a gate."""

import math
from collections.abc import Sequence

from tickscope.model.errors import OptionError
from tickscope.query.comparing.comparison import RISK, Comparison, rank
from tickscope.query.comparing.profiles import KINDS, Profile
from tickscope.query.statistics import Row, matches

_LEAST_GATED_SHARE = 0.001  # of a run, for a change to fail the gate


def parse_share(given: float | str) -> float:
    """A bare number in text would be taken for a percentage by some, and not by others."""
    try:
        is_percent = isinstance(given, str) and given.strip().endswith("%")
        share = float(str(given).strip()[:-1]) / 100 if is_percent else given
    except ValueError:
        share = given
    if isinstance(share, str | bool) or not 0 <= share < math.inf:
        raise OptionError(f"the change to fail above must be like 10%, not {given!r}")
    return share


def _side(profiles: Sequence[Profile]) -> Row:
    return {
        "runs": len(profiles),
        "traces": [profile.path for profile in profiles],
        "hosts": sorted({profile.clock.host for profile in profiles if profile.clock.host}),
        "duration_ns": sum(profile.clock.duration_ns for profile in profiles) // len(profiles),
    }


def _notes(a: Row, b: Row, comparison: Comparison) -> list[str]:
    notes = []
    if a["runs"] == b["runs"] == 1:
        notes.append(
            "With one run a side, noise between runs is unknown. The intervals cover only the "
            "spread of calls within each; record five runs a side, in turns, to be sure."
        )
    elif min(a["runs"], b["runs"]) == 1:
        lone, other = "AB" if a["runs"] == 1 else "BA"
        notes.append(f"{lone} is one run, so its noise between runs is unknown; {other}'s is used.")
    elif a["runs"] + b["runs"] < 8:
        notes.append("With so few runs the intervals are wide; record five a side, in turns.")
    if a["hosts"] and b["hosts"] and not set(a["hosts"]) & set(b["hosts"]):
        notes.append("The sides ran on different hosts, whose difference counts as a change.")
    for kind, rows in comparison.rows.items():
        seen = [any(row[f"{side}_total_ns"] for row in rows) for side in "ab"]
        if kind == "function" and seen[0] != seen[1]:
            notes.append(f"Only {'AB'[seen[1]]} has samples, so functions are not compared.")
    return notes


def _failures(report: Row, share: float) -> list[Row]:
    run_ns, failures = report["a"]["duration_ns"], []
    together = report["together"]
    if together and together["verdict"] == "slower" and together["change"] > share:
        failures.append(
            {"of": "together", "name": f"all {together['of']}", "change": together["change"]}
        )
    rows = [row | {"of": f"{kind}s"} for kind in KINDS for row in report[f"{kind}s"]]
    for row in sorted(rows, key=rank):
        # With no interval there is only size to go by, so it must slow the whole run that much.
        bars = {"slower": _LEAST_GATED_SHARE * run_ns, "unknown": share * run_ns}
        if (row["change"] or 0) > share and row["delta_ns"] > bars.get(row["verdict"], math.inf):
            failures.append({key: row[key] for key in ("of", "name", "change")})
    return failures


def report_of(comparison: Comparison, name: str | None = None, share: float | None = None) -> Row:
    """`name` picks rows only now, since all of them tell the machine's pace."""
    count = int((~comparison.is_b).sum())
    a, b = _side(comparison.profiles[:count]), _side(comparison.profiles[count:])
    tables = {
        f"{kind}s": [row for row in rows if matches(name, row["name"])]
        for kind, rows in comparison.rows.items()
    }
    together = comparison.together
    verdicts = {row["verdict"] for rows in tables.values() for row in rows}
    if together and name is None:
        verdicts.add(together["verdict"])
    verdict = next((each for each in ("slower", "faster", "same") if each in verdicts), "unknown")
    report: Row = {
        "verdict": "mixed" if {"slower", "faster"} <= verdicts else verdict,
        "a": a,
        "b": b,
        "is_noise_known": min(a["runs"], b["runs"]) > 1,
        "confidence": 1 - RISK,
        "notes": _notes(a, b, comparison),
        "together": together,
        **tables,
    }
    if share is None:
        return report | {"fail_above": None, "failures": []}
    # A gate that has nothing to look at must not pass.
    if not any(row["change"] is not None for rows in tables.values() for row in rows):
        named = "" if name is None else f" named like {name!r}"
        raise OptionError(
            f"the sides have no zone, frame or sampled function{named} in common to judge"
        )
    gated = report if name is None else report | {"together": None}
    return report | {"fail_above": share, "failures": _failures(gated, share)}
