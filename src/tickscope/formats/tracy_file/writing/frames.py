"""Sets of frames, and the images of the default one."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from tickscope.formats.spill import Spill
from tickscope.formats.tracy_file.container import Write
from tickscope.formats.tracy_file.image_dictionary import dictionary_for
from tickscope.formats.tracy_file.payload import layout
from tickscope.formats.tracy_file.writing.draft import Draft, pack, sized, stepped
from tickscope.formats.tracy_file.writing.job import Job
from tickscope.formats.tracy_file.writing.origin import pair, unpair
from tickscope.formats.tracy_file.writing.sorter import Sorter, with_next_times
from tickscope.store.columns import Array, Columns

_MARK, _SPAN = layout("time:i8 image:i4"), layout("time:i8 end:i8 image:i4")
_NEVER = 2**62


class Images:
    """Each must be the only one of its frame."""

    def __init__(self, job: Job) -> None:
        self._job, self._spill, self._used = job, Spill(), list[int]()
        found = []
        for batch in job.rows("images"):
            end, pixels = 0, batch["dxt1"]
            columns = (batch[name].tolist() for name in ("time_ns", "width", "height", "flipped"))
            for length, time_ns, width, height, is_flipped in zip(
                pixels.lengths.tolist(), *columns, strict=True
            ):
                end += length
                is_sound = all(0 < side < 1 << 16 and side % 4 == 0 for side in (width, height))
                if is_sound and length == width * height // 2:
                    header = pack("HH?", width, height, is_flipped)
                    found.append((time_ns, self._spill.size, len(header) + length))
                    self._spill.write(header + pixels.data[end - length : end])
                else:
                    job.lose("images of sizes that DXT1 lacks", 1)
        self._times, *self._extents = np.array([*sorted(found), (_NEVER, 0, 0)]).T

    def numbers(self, starts: Array, ends: Array) -> Array:
        places = np.searchsorted(self._times, starts)
        has_one = self._times[places] < ends
        numbers = np.where(has_one, len(self._used) + np.cumsum(has_one) - 1, -1)
        self._used += places[has_one].tolist()
        return numbers

    def write(self, write: Write, with_dictionary: bool) -> None:
        self._job.lose(
            "images without a frame of their own", len(self._times[len(self._used) + 1 :])
        )
        extents = list(zip(*(each[self._used].tolist() for each in self._extents), strict=True))
        write(sized(dictionary_for(self._spill, extents) if with_dictionary else b"", "I"))
        write(pack("Q", len(extents)))
        for extent in extents:
            write(self._spill.read(*extent))


class Frames:
    def __init__(self, job: Job) -> None:
        self._job, self._sorter, self.images, self.draft = job, Sorter(), Images(job), Draft()
        for batch in job.rows("frames"):
            keys, starts = pair(batch["process_id"], batch["site_id"]), batch["start_ns"]
            ends = job.ends(starts + np.maximum(batch["dur_ns"], 0))
            self._sorter.add(keys, starts, end=ends, open=batch["open"])
        sets = {key: self._is_continuous(key) for key in self._sorter.groups()}
        default = next((key for key in sets if sets[key] and self._name(key) == "main"), -1)
        sets.pop(default, None)
        self.draft.put("Q", len(sets) + 1)
        self._write_default(default)
        for key, is_continuous in sets.items():
            name = job.titled(unpair(key)[0], self._name(key))
            self.draft.put("Q?", job.pool.key(name), is_continuous)
            if is_continuous:
                marks = ({"time": t, "image": np.full(len(t), -1)} for t in self._marks(key))
                self.draft.write_list(_MARK, stepped(marks, "time"))
            else:
                self.draft.write_list(_SPAN, stepped(self._spans(key), "time", "end"))

    def _name(self, key: int) -> str:
        return str(self._job.defined("sites", unpair(key)[1]).name)

    def _read(self, key: int) -> Iterator[Columns]:
        return with_next_times(self._sorter.read(key), _NEVER)

    def _is_continuous(self, key: int) -> bool:
        return (self._sorter.count(key) > 1 or self._name(key) == "main") and all(
            ((batch["end"] == batch["next"]) | (batch["next"] == _NEVER)).all()
            for batch in self._read(key)
        )

    def _marks(self, key: int) -> Iterator[Array]:
        """Also the last frame's end, after which Tracy shows one more."""
        for batch in self._read(key):
            has_end = batch["next"][-1] == _NEVER and not batch["open"][-1]
            yield np.append(batch["time"], batch["end"][-1:]) if has_end else batch["time"]

    def _write_default(self, key: int) -> None:
        """Every file has it, and it begins with a frame for Tracy's own start."""
        zero = np.zeros(1, np.int64)
        marks: Iterable[Array] = self._marks(key) if key >= 0 else [zero]
        batches = with_next_times(({"time": times} for times in chain([zero], marks)), _NEVER)
        with_images = (
            {**batch, "image": self.images.numbers(batch["time"], batch["next"])}
            for batch in batches
        )
        self.draft.put("Q?", 0, True)
        self.draft.write_list(_MARK, stepped(with_images, "time"))

    def _spans(self, key: int) -> Iterator[Columns]:
        for batch in self._read(key):
            self._job.lose("ends of frames that overlap the next", batch["end"] > batch["next"])
            ends = np.minimum(batch["end"], batch["next"])
            ends[(batch["open"] != 0) & (batch["next"] == _NEVER)] = -1
            yield {"time": batch["time"], "end": ends, "image": np.full(len(ends), -1)}
