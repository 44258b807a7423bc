"""The explanations of many traces as one. A wait at a barrier is put down to who came last."""

from collections.abc import Mapping, Sequence

import numpy as np

from tickscope.model.units import format_duration
from tickscope.query.barriers import Barrier
from tickscope.query.explaining.explanation import findings_of
from tickscope.query.statistics import Row

_OWN_DOING = ("gc", "import")


def _last_at(barrier: Barrier, place: int, frame: Row) -> int | None:
    """Who came last to this frame's longest call, if that call is among those read."""
    row = barrier.members.index(place)
    starts, ends = barrier.starts[row], barrier.ends[row]
    rounds = np.flatnonzero(
        (starts >= frame["start_ns"]) & (ends <= frame["start_ns"] + frame["dur_ns"])
    )
    if not len(rounds):
        return None
    longest = rounds[(ends - starts)[rounds].argmax()]
    waits = barrier.ends[:, longest] - barrier.starts[:, longest]
    # If all stayed about as long, it was the exchange itself that was slow.
    return barrier.members[waits.argmin()] if 2 * waits.min() < waits[row] else None


def _blamed(frame: Row, place: int, barriers: Sequence[Barrier], paths: Sequence[str]) -> Row:
    causes = []
    for cause in frame["causes"]:
        for barrier in barriers if cause["kind"] not in _OWN_DOING else ():
            is_there = barrier.name in (cause["name"], cause["zone"]) and place in barrier.members
            if is_there and (last := _last_at(barrier, place, frame)) is not None:
                took = format_duration(cause["dur_ns"])
                cause = cause | {"kind": "blocked", "name": barrier.name, "culprit": paths[last]}
                cause["text"] = f"It waited {took} in {barrier.name} for {paths[last]}."
        causes.append(cause)
    return frame | {"trace": paths[place], "causes": causes}


def pooled_explanation(
    explained: Mapping[int, Row], paths: Sequence[str], barriers: Sequence[Barrier], limit: int
) -> Row:
    """`explained` goes by place among the paths."""
    waits = {barrier.name for barrier in barriers}
    frames = [
        _blamed(frame, place, barriers, paths)
        for place, found in explained.items()
        for frame in found["frames"]
    ]
    # Hosts share pids, so here a frame goes by its place in the list.
    findings = findings_of([frame | {"pid": number} for number, frame in enumerate(frames)])
    for finding in findings:
        members = [frames[number] for number, _ in finding["frames"]]
        finding["frames"] = [[frame["pid"], frame["index"], frame["trace"]] for frame in members]
        finding["traces"] = list(dict.fromkeys(frame["trace"] for frame in members))

    def is_echo(cause: Row) -> bool:
        """One slow rank makes hundreds wait, and their waits would bury it."""
        return bool(cause["kind"] == "blocked" and cause["name"] in waits and cause["culprit"])

    findings.sort(key=is_echo)
    frames.sort(key=lambda frame: (any(map(is_echo, frame["causes"][:1])), -frame["excess_ns"]))
    sets = [
        row | {"trace": paths[place]} for place, found in explained.items() for row in found["sets"]
    ]
    return {"sets": sets, "findings": findings, "frames": frames[: limit or None]}
