"""What was edited between two sides, from the copies of the source in their traces."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from tickscope.query.comparing.comparison import Comparison
from tickscope.query.comparing.figures import part_of
from tickscope.query.comparing.profiles import KINDS, Place
from tickscope.query.explorer import Explorer
from tickscope.query.samples.totals import costs_by, sampled_weights
from tickscope.query.statistics import Row, Selection
from tickscope.store import framing, sources

_CONTEXT, _BEFORE, _AFTER = 3, 4, 12  # lines around an edit, and around the thing itself
_MOST_FILES, _MOST_LINES, _MOST_MATCHED = 10, 2000, 20_000


def _places(comparison: Comparison, kind: str, run: int) -> dict[int, Place]:
    places = part_of(comparison.profiles[run], kind).places
    return dict(zip(comparison.figures[kind].numbers[run].tolist(), places, strict=True))


def _line_costs(trace: Explorer) -> dict[tuple[str | None, int | None], int]:
    tree, weights = sampled_weights(trace.lookups, Selection(), iter)
    costs = costs_by(tree, weights, "file line")
    frames = (tree.frames[place] for place in costs.places.tolist())
    return {(f.file, f.line): ns for f, ns in zip(frames, costs.total[:, 0].tolist(), strict=True)}


def _paired_lines(a: list[str], b: list[str]) -> Iterator[tuple[int | None, int | None, str]]:
    """The numbers that each line has on the two sides."""
    matcher = SequenceMatcher(None, a[:_MOST_MATCHED], b[:_MOST_MATCHED])
    for tag, a_from, a_to, b_from, b_to in matcher.get_opcodes():
        if tag == "equal":
            yield from ((n + 1, n - a_from + b_from + 1, a[n]) for n in range(a_from, a_to))
        else:
            yield from ((n + 1, None, a[n]) for n in range(a_from, a_to))
            yield from ((None, n + 1, b[n]) for n in range(b_from, b_to))


def _excerpt(texts: Sequence[str | None], marks: Sequence[int | None]) -> list[Row]:
    """With one copy only, nothing is known of edits, so it stands for both."""
    a, b = (
        ((texts[1 - side] if texts[side] is None else texts[side]) or "").split("\n")
        for side in (0, 1)
    )
    lines, shown = list(_paired_lines(a, b)), set[int]()
    marked = set()
    for place, (*numbers, _) in enumerate(lines):
        if None in numbers:
            shown.update(range(place - _CONTEXT, place + _CONTEXT + 1))
        if any(
            mark and texts[side] is not None and mark == numbers[side]
            for side, mark in enumerate(marks)
        ):
            shown.update(range(place - _BEFORE, place + _AFTER + 1))
            marked.add(place)
    return [
        dict(zip(("a", "b", "text"), lines[place], strict=True))
        | {"is_marked": place in marked, "follows_gap": place > 0 and place - 1 not in shown}
        for place in sorted(shown.intersection(range(len(lines))))[:_MOST_LINES]
    ]


def source_diff(comparison: Comparison, traces: Sequence[Explorer], kind: str, number: int) -> Row:
    """Of the first run of each side: the file of one thing, and then the other edited ones."""
    runs = 0, int(comparison.is_b.argmax())
    own = [_places(comparison, kind, run).get(number, Place("")) for run in runs]
    pairs: dict[tuple[str | None, ...], None] = {}
    for each in KINDS:
        a, b = (_places(comparison, each, run) for run in runs)
        pairs |= {(a[key].file, b[key].file): None for key in sorted(a.keys() & b.keys())}
    first = tuple(place.file for place in own)
    if None in first:  # what is new or gone lies in a file that both sides may have
        first = next(
            (p for p in pairs if any(f and f == g for f, g in zip(first, p, strict=True))), first
        )
    readers = [traces[run].reader for run in runs]
    copied = [{frame.low for frame in reader.frames(framing.SOURCE)} for reader in readers]
    costs, files = [_line_costs(traces[run]) for run in runs], list[Row]()
    for paths in dict.fromkeys([first, *pairs]):
        copies = [
            reader.source(path) if path and sources.key_of(path) in keys else None
            for reader, path, keys in zip(readers, paths, copied, strict=True)
        ]
        texts = [copy.text if copy else None for copy in copies]
        is_edited = None not in texts and texts[0] != texts[1]
        if len(files) < _MOST_FILES and (is_edited or (paths == first and any(copies))):
            lines = _excerpt(texts, [place.line for place in own] if paths == first else ())
            for line in lines:
                line["a_ns"], line["b_ns"] = (
                    costs[n].get((paths[n], line["ab"[n]]), 0) for n in (0, 1)
                )
            state = "edited" if is_edited else "one copy" if None in texts else "same"
            files.append({"path": paths[1] or paths[0], "state": state, "lines": lines})
    return {"files": files}
