"""What is said of the whole program: the header, its machine, its sections and its sources."""

import contextlib
import json
from collections import defaultdict
from datetime import datetime
from typing import Any

from tickscope.formats.tracy_file import versions
from tickscope.formats.tracy_file.writing.draft import Draft, listed, pack, sized, u24
from tickscope.formats.tracy_file.writing.job import Job
from tickscope.formats.tracy_file.writing.origin import LATEST_NS, TOO_LATE
from tickscope.formats.tracy_file.writing.pool import encoded
from tickscope.formats.tracy_terms import ARCHITECTURES
from tickscope.store import framing

_LONGEST_FIELD = 1023  # stock reads these into a buffer, unchecked


def _field(job: Job, text: str) -> bytes:
    job.lose("the ends of long names of programs and hosts", len(encoded(text)) > _LONGEST_FIELD)
    return sized(encoded(text)[:_LONGEST_FIELD].decode(errors="ignore").encode())


def _host_info(notes: dict[str, Any]) -> str:
    lines = {"system": "OS: {}\n", "host": "User: @{}\n", "cpus": "CPU cores: {}\n"}
    known = "".join(line.format(notes[key]) for key, line in lines.items() if notes.get(key))
    return str(notes.get("host_info") or known)


def header(job: Job, sampling_period_ns: int) -> bytes:
    """Once all times are known."""
    process, started = job.defined("processes", job.first_process_id), 0
    title = process.name
    with contextlib.suppress(KeyError, TypeError, ValueError, OverflowError):
        moment = datetime.fromisoformat(job.notes["started"])
        started, title = max(int(moment.timestamp()), 0), f"{title} @ {moment:%Y-%m-%d %H:%M:%S}"
    architecture = ARCHITECTURES.get(str(job.notes.get("system")).rpartition(" ")[2].lower(), 0)
    return b"".join(
        [
            b"tracy" + bytes(job.version) + bytes(8 * (job.version < versions.NO_QUEUE_DELAY)),
            pack(
                "qdqQqqB16x?",
                1,
                1.0,
                job.last_ns,
                0,
                process.pid,
                sampling_period_ns,
                architecture,
                False,
            ),
            _field(job, title) + _field(job, process.name) + pack("QQ", started, 0),
            _field(job, _host_info(job.notes)),
        ]
    )


def _tree(paths: list[list[int]]) -> bytes:
    branches = defaultdict(list)
    for first, *rest in paths:
        branches[first].append(rest)
    return listed(
        pack("I", first % 2**32) + (_tree(rests) if rests[0] else b"")
        for first, rests in branches.items()
    )


def topology(job: Job) -> bytes:
    try:
        cpus = [map(int, each) for each in json.loads(job.notes["topology"])]
        has_dies = job.version >= versions.DIES
        return _tree([[package, *[die] * has_dies, core, cpu] for cpu, package, die, core in cpus])
    except (KeyError, TypeError, ValueError, OverflowError):
        return listed([])


def sections(job: Job) -> bytes:
    rows = sorted(job.definitions["sections"].values(), key=lambda row: row.start_ns)
    if job.version < versions.SECTION_CATEGORIES:
        job.lose(versions.LOST_SECTIONS, len(rows))
        return b""
    items = []
    for row in rows:
        if row.start_ns > LATEST_NS:
            job.lose(TOO_LATE, 1)
            continue
        start_ns, is_open = max(row.start_ns, 0), row.open or row.end_ns is None
        end_ns = -1 if is_open else min(max(row.end_ns, start_ns), LATEST_NS)
        job.last_ns = max(job.last_ns, start_ns, end_ns)
        times = b"".join(each.to_bytes(6, "little", signed=True) for each in (start_ns, end_ns))
        items.append(times + u24(job.pool.text(job.titled(row.process_id, row.name))))
    category = [pack("H", 0)] * bool(items)  # with no description
    return listed(each + listed(items) for each in category) + listed(
        each + u24(0) for each in category
    )


def app_info(job: Job) -> bytes:
    notes = job.definitions["notes"].values()
    return listed(job.pool.reference(str(note.value)) for note in notes if note.key == "app_info")


def draft_sources(job: Job) -> Draft:
    """The latest copy of each."""
    draft, paths = Draft(), set()
    with draft.counting() as count:
        for source in map(job.reader.source_in, job.reader.frames(framing.SOURCE)[::-1]):
            if source is not None and source.path not in paths:
                paths.add(source.path)
                draft.write(sized(encoded(source.path), "I") + sized(source.text.encode(), "I"))
        count(len(paths))
    return draft
