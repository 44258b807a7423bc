"""Pairs Python samples with native ones of the same thread.

The two are not taken at one moment, and a program may have moved on in between. So a native sample
counts only if its interpreter frame was at the same instruction as the Python sample.
"""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from tickscope.sampler.native_stacks import REGISTER_WORDS, NativeSample
from tickscope.store.columns import Array

WINDOW_NS = 100_000_000
_AHEAD_BYTES = 12  # the interpreter's own pointer is past the instruction, and perhaps its caches
_MOST_HIDDEN = 4  # for each native sample that shows its instruction and is to speak for them


class Weaver:
    def __init__(self, period_ns: int) -> None:
        self._period_ns = period_ns
        self._recent: dict[tuple[int, int], list[NativeSample]] = defaultdict(list)

    def add(self, samples: Iterable[NativeSample]) -> None:
        for sample in samples:
            self._recent[sample.process_id, sample.tid].append(sample)

    def forget_before(self, time_ns: int) -> None:
        for thread, samples in list(self._recent.items()):
            samples[:] = [each for each in samples if each.time_ns >= time_ns - WINDOW_NS]
            if not samples:
                del self._recent[thread]

    def partners(self, samples: Array) -> dict[int, NativeSample]:
        """By the places of the Python samples that have one."""
        found: dict[int, NativeSample] = {}
        for (process_id, tid), natives in self._recent.items():
            is_own = (samples["process_id"] == process_id) & (samples["tid"] == tid)
            if len(places := np.flatnonzero(is_own & (samples["is_waiting"] == 0))):
                natives.sort(key=lambda each: each.time_ns)
                chosen = self._choose(
                    samples["time_ns"][places], samples["instruction"][places], natives
                )
                pairs = zip(places.tolist(), chosen.tolist(), strict=True)
                found.update((place, natives[number]) for place, number in pairs if number >= 0)
        return found

    def _choose(self, times: Array, instructions: Array, natives: list[NativeSample]) -> Array:
        native_times = np.array([each.time_ns for each in natives])
        distinct, ranks = np.unique(instructions, return_inverse=True)
        pointers = _pointers(natives, distinct)
        owners = np.argsort(pointers, kind="stable")
        lows, highs = pointers[owners].searchsorted([distinct, distinct + _AHEAD_BYTES + 1])
        counts, chosen = highs - lows, np.full(len(times), -1)
        is_met = (counts > _likely_hidden(times, ranks, natives) / _MOST_HIDDEN)[ranks]
        if is_met.any():
            # Each instruction's candidates in the order of time, one instruction after another.
            ends, spacing = counts.cumsum(), len(natives) + 1
            members = owners[np.arange(ends[-1]) + (highs - ends).repeat(counts)]
            keys = np.sort(np.arange(len(counts)).repeat(counts) * spacing + members)
            ranks, met_times = ranks[is_met], times[is_met]
            later = keys.searchsorted(ranks * spacing + native_times.searchsorted(met_times))
            pairs = keys[_neighbours(later, (ends - counts)[ranks], ends[ranks] - 1)] % spacing
            chosen[is_met] = _nearer(pairs, native_times, met_times, WINDOW_NS)

        # In a long call there is no doubt, also where the pointer cannot be seen.
        is_same = instructions[1:] == instructions[:-1]
        still = 1 + np.flatnonzero(is_same[1:] & is_same[:-1] & ~is_met[1:-1])
        if len(still):
            pairs = _neighbours(native_times.searchsorted(times[still]), 0, len(natives) - 1)
            chosen[still] = _nearer(pairs, native_times, times[still], self._period_ns)
        return chosen


def _pointers(natives: list[NativeSample], instructions: Array) -> Array:
    """The word of each that points to one of the instructions; -1 if none does, or two differ."""
    words = np.frombuffer(b"".join(each.interpreter_words for each in natives), np.int64)
    starts = np.cumsum([0, *(len(each.interpreter_words) // 8 for each in natives)])
    before = instructions[np.searchsorted(instructions, words, "right") - 1]
    places = np.flatnonzero((before > 0) & (before <= words) & (words <= before + _AHEAD_BYTES))
    owners = np.searchsorted(starts, places, "right") - 1
    is_register = places - starts[owners] < REGISTER_WORDS
    # Locals can be left over from an earlier instruction, so registers come first.
    has_register = np.zeros(len(natives), bool)
    has_register[owners[is_register]] = True
    counts = is_register | ~has_register[owners]
    lowest, highest = np.full(len(natives), 2**62), np.full(len(natives), -1)
    np.minimum.at(lowest, owners[counts], words[places[counts]])
    np.maximum.at(highest, owners[counts], words[places[counts]])
    return np.where(highest - lowest <= _AHEAD_BYTES, highest, -1)


def _likely_hidden(times: Array, ranks: Array, natives: list[NativeSample]) -> Array:
    """How many native samples of each instruction may not have been unwound as far as Python.

    Where most of a call is like that, the few others, from its way in and out, are no fair picture.
    """
    meanwhile = [each for each in natives if times[0] <= each.time_ns <= times[-1]]
    blind = sum(not each.interpreter_words for each in meanwhile)
    hidden: Array = np.minimum(np.bincount(ranks) * len(meanwhile) / len(times), blind)
    return hidden


def _neighbours(later: Array, first: Array | int, last: Array | int) -> Array:
    return np.array([np.maximum(later - 1, first), np.minimum(later, last)])


def _nearer(pairs: Array, native_times: Array, times: Array, reach_ns: int) -> Array:
    """For each time, one of its two candidates, or -1."""
    before, after = np.abs(native_times[pairs] - times)
    nearer = np.where(before <= after, pairs[0], pairs[1])
    return np.where(np.minimum(before, after) <= reach_ns, nearer, -1)
