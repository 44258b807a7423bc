"""The trace's ids for the stacks that the samplers have seen."""

from collections.abc import Iterable
from itertools import chain

from tickscope.collector.sources import Sources
from tickscope.collector.stack_table import StackTable
from tickscope.model.tables import StackFrame
from tickscope.sampler.native_names import Runs
from tickscope.sampler.python_sampler import PythonSampler

_MOST_WOVEN = 1 << 17


class SampledStacks:
    def __init__(self, sampler: PythonSampler, table: StackTable, sources: Sources) -> None:
        self._sampler, self._table, self._sources = sampler, table, sources
        self._ids = {0: 0}  # by the sampler's node
        self._woven: dict[tuple[int, int], tuple[int, Runs]] = {}
        self._files: set[str | None] = set()

    def python(self, number: int) -> int:
        unknown = []
        while number not in self._ids:
            unknown.append((number, node := self._sampler.node(number)))
            number = node.parent
        stack_id = self._ids[number]
        for number, node in reversed(unknown):
            stack_id = self._ids[number] = self._extend(stack_id, filter(None, [node.frame]))
        return stack_id

    def woven(self, number: int, runs: Runs) -> int:
        """A run of native frames goes wherever C called Python, counting from the inside."""
        key = (number, id(runs))  # the value keeps `runs` alive
        if key not in self._woven:
            # What lies outside all Python is the same in every stack.
            inner, left = [runs[-1]], list(runs[1:-1])
            while number and any(left):
                node = self._sampler.node(number)
                inner += [(node.frame,)] if node.frame else []
                inner += [left.pop()] if node.is_entry and node.parent else []
                number = node.parent
            if len(self._woven) >= _MOST_WOVEN:
                self._woven.clear()
            stack_id = self._extend(self.python(number), chain(*reversed(inner)))
            self._woven[key] = (stack_id, runs)
        return self._woven[key][0]

    def forget(self) -> None:
        self._ids, self._woven = {0: 0}, {}

    def _extend(self, stack_id: int, frames: Iterable[StackFrame]) -> int:
        for frame in frames:
            stack_id = self._table.extend(stack_id, [frame])
            if frame.file not in self._files:
                self._files.add(frame.file)
                self._sources.want(frame.file)
        return stack_id
