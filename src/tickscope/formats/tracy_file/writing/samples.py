"""Samples of call stacks, and those of hardware counters."""

import numpy as np

from tickscope.formats.tracy_file.container import Write
from tickscope.formats.tracy_file.payload import layout
from tickscope.formats.tracy_file.writing.draft import Draft, pack, records, stepped
from tickscope.formats.tracy_file.writing.job import Job
from tickscope.formats.tracy_file.writing.sorter import Sorter
from tickscope.model.tables import HARDWARE_EVENTS

_SAMPLE, _TIME = layout("time:i8 stack:u3"), layout("time:i8")
_WAITING, _ALL = range(2)


class Samples:
    """One of a waiting thread is in both lists, as stock has those taken at a context switch."""

    def __init__(self, job: Job) -> None:
        self._sorter, self.period_ns = Sorter(), 0
        for batch in job.rows("samples"):
            stacks = job.stacks.numbers.many(batch["stack_id"])
            batch = job.keep({**batch, "stack": stacks}, stacks > 0, "samples without a stack")
            weights, is_waiting = batch["weight_ns"], batch["waiting"] != 0
            if not self.period_ns and (weights > 0).any():
                values, counts = np.unique(weights[weights > 0], return_counts=True)
                self.period_ns = int(values[counts.argmax()])
            job.lose("weights of samples", weights != np.where(is_waiting, 0, self.period_ns))
            groups = 2 * job.threads.places.many(batch["track_id"])
            for kind, rows in ((_WAITING, is_waiting), (_ALL, slice(None))):
                times, stacks = batch["time_ns"][rows], batch["stack"][rows]
                self._sorter.add(groups[rows] + kind, times, stack=stacks)

    def write(self, place: int, write: Write) -> None:
        for group in (2 * place + _WAITING, 2 * place + _ALL):
            write(pack("Q", self._sorter.count(group)))
            for batch in stepped(self._sorter.read(group), "time"):
                write(records(_SAMPLE, batch).tobytes())


def draft_hardware_samples(job: Job) -> Draft:
    sorter, draft, kinds = Sorter(), Draft(), len(HARDWARE_EVENTS)
    numbers: dict[int, int] = {}  # by address
    for batch in job.rows("hardware_samples"):
        addresses, members = np.unique(batch["address"], return_inverse=True)
        found = np.array([numbers.setdefault(each, len(numbers)) for each in addresses.tolist()])
        sorter.add(found[members] * kinds + batch["event"] % kinds, batch["time_ns"])
    draft.put("Q", len(numbers))
    for address, number in numbers.items():
        draft.put("q", address)
        for group in range(number * kinds, (number + 1) * kinds):
            draft.write_list(_TIME, stepped(sorter.read(group), "time"))
    return draft
