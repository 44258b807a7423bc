"""The trace's ids for the stacks that the sampler has seen."""

from tickscope.collector.sources import Sources
from tickscope.collector.stack_table import StackTable
from tickscope.sampler.python_sampler import PythonSampler
from tickscope.store.columns import Array, each_distinct


class SampledStacks:
    def __init__(self, sampler: PythonSampler, table: StackTable, sources: Sources) -> None:
        self._sampler, self._table, self._sources = sampler, table, sources
        self._ids = {0: 0}  # by the sampler's node
        self._files: set[str | None] = set()

    def ids_of(self, samples: Array) -> Array:
        return each_distinct(samples["node"], self._id_of)

    def _id_of(self, number: int) -> int:
        unknown = []
        while number not in self._ids:
            unknown.append((number, node := self._sampler.node(number)))
            number = node.parent
        stack_id = self._ids[number]
        for number, node in reversed(unknown):
            if node.frame is not None:
                stack_id = self._table.extend(stack_id, [node.frame])
                if node.frame.file not in self._files:
                    self._files.add(node.frame.file)
                    self._sources.want(node.frame.file)
            self._ids[number] = stack_id
        return stack_id
