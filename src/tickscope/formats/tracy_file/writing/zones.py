"""Each thread's tree of zones. A zone that was suspended is one zone for each time it ran."""

from collections import defaultdict

import lz4.block
import numpy as np

from tickscope.formats import _tracy_tree_writer
from tickscope.formats.spill import Spill
from tickscope.formats.tracy_csv import figures as tracy_figures
from tickscope.formats.tracy_file.container import Write
from tickscope.formats.tracy_file.payload import layout
from tickscope.formats.tracy_file.writing.draft import pack, records
from tickscope.formats.tracy_file.writing.extras import Extras
from tickscope.formats.tracy_file.writing.job import Job
from tickscope.formats.tracy_file.writing.origin import LATEST_NS, TOO_LATE
from tickscope.formats.tracy_file.writing.threads import SHARED_PLACE
from tickscope.query.table import Progress
from tickscope.store import framing, zone_layout
from tickscope.store.columns import Array, pick

DEEPEST = 4096  # stock recurses, also on threads with small stacks
MOST_HELD = 4 << 20
# Mirrors Stay in native/formats/tracy_tree_writer.c.
_STAY = layout("start:i8 end:i8 lane:u4 extra:u4 thread:u2 location:i2 is_open:u4")


class Zones:
    """The trees grow backwards in time, and wait on disk in pieces."""

    def __init__(self, job: Job, progress: Progress) -> None:
        self._job, self.extras = job, Extras(job)
        self._forest, self._spill = _tracy_tree_writer.Forest(), Spill()
        self._pieces = defaultdict[int, list[tuple[int, int]]](list)
        self._counts: dict[int, tuple[int, int]] = {}  # of roots and of all, by place
        if len(job.definitions["sites"]) > job.locations.most:
            self._favour_the_busiest()
        self._prepend(job.reader.unended_slices())
        for chunk in progress(job.reader.frames(framing.ZONES)[::-1]):
            self._prepend(job.reader.replay(chunk, rows=False).slices)
        self._parents, ended = self._forest.finish()
        job.lose("open zones with others after them, which get an end", ended)
        self._set_aside()

    def _favour_the_busiest(self) -> None:
        groups = tracy_figures.totals(self._job.reader, False, iter).groups
        for site_id in groups["site_id"][np.argsort(-groups["count"], kind="stable")].tolist():
            self._job.locations.numbers.one(site_id)

    def _prepend(self, slices: Array) -> None:
        job = self._job
        places, is_kept = job.threads.places.many(slices["owner"]), np.ones(len(slices), bool)
        for what, is_lost in (
            (TOO_LATE, slices["start_ns"] > LATEST_NS),
            (f"zones over {DEEPEST:,} deep", slices["lane"] >= DEEPEST),
            ("zones of threads that share one", places == SHARED_PLACE),
        ):
            job.lose(what, is_lost & is_kept)
            is_kept &= ~is_lost
        if not is_kept.all():
            slices, places = pick(slices, is_kept), places[is_kept]
        flags, locations = slices["flags"], job.locations.numbers.many(slices["site_id"])
        job.locations.count("cpu", locations)
        job.lose("suspensions, which split their zones", flags & zone_layout.FLAG_SUSPENDED != 0)
        stays = {
            "start": np.maximum(slices["start_ns"], 0),
            "end": job.ends(slices["end_ns"]),
            "lane": slices["lane"],
            "extra": self.extras.numbers(slices, locations == job.locations.shared),
            "thread": places,
            "location": locations,
            "is_open": (flags & zone_layout.FLAG_OPEN != 0) | (slices["end_ns"] > LATEST_NS),
        }
        if self._forest.prepend(records(_STAY, stays)) > MOST_HELD:
            self._set_aside()

    def _set_aside(self) -> None:
        for place, data, roots, zones in self._forest.take():
            packed = lz4.block.compress(data)
            self._pieces[place].append((self._spill.size, len(packed)))
            self._spill.write(packed)
            self._counts[place] = (roots, zones)

    def totals(self) -> bytes:
        return pack("QQ", sum(map(self.count, self._counts)), self._parents)

    def count(self, place: int) -> int:
        return self._counts.get(place, (0, 0))[1]

    def write(self, place: int, write: Write) -> None:
        write(pack("I", self._counts.get(place, (0, 0))[0]))
        for offset, length in reversed(self._pieces.get(place, [])):
            write(lz4.block.decompress(self._spill.read(offset, length)))
