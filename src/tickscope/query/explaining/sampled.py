"""Which function the extra time was in, by the samples of a slow period and of typical ones."""

from collections import Counter
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from tickscope.model.tables import StackFrame
from tickscope.query.stacks import is_library, is_native, walk

Weights = Mapping[int, float]  # time by stack id
_Chain = tuple[tuple[str, str | None], ...]  # functions with their files, from the outside in
_DEEPEST = 200


class Sampled(NamedTuple):
    function: str  # the outermost that is much more to blame than its caller
    callers: tuple[str, ...]
    innermost: str
    is_new: bool  # typical periods have no sample of it there
    is_own: bool  # it, or something that it calls, is the program's
    place_id: int  # the stack that ends with the program's hottest line in it


class Samples:
    def __init__(self, frames: Mapping[int, StackFrame]) -> None:
        self._frames = frames
        self._chain = cache(self._functions)

    def _functions(self, stack_id: int) -> _Chain:
        frames = [frame for _, frame in walk(self._frames, stack_id)]
        kept = [each for each in frames if not (is_native(each) and is_library(each))] or frames
        return tuple((frame.function, frame.file) for frame in kept[::-1][:_DEEPEST])

    def place(self, weights: Weights) -> int:
        """The stack that ends with the program's own line that weighs most, or 0."""
        lines, stack_ids = Counter[object](), {}
        for stack_id, weight in weights.items():
            lined = [pair for pair in walk(self._frames, stack_id) if pair[1].file and pair[1].line]
            if lined:
                key, frame = next((pair for pair in lined if not is_library(pair[1])), lined[0])
                lines[frame.file, frame.line] += int(weight)
                stack_ids[frame.file, frame.line] = key
        return stack_ids[lines.most_common(1)[0][0]] if lines else 0  # type: ignore[index]

    def _under(self, weights: Weights, chain: _Chain) -> dict[int, float]:
        depth = len(chain)
        return {key: each for key, each in weights.items() if self._chain(key)[:depth] == chain}

    def blame(self, slow: Weights, typical: Weights, everywhere: Weights) -> Sampled | None:
        """`typical` is of the same zone and state as `slow`, and `everywhere` of all."""
        excess = {key: slow.get(key, 0) - typical.get(key, 0) for key in {*slow, *typical}}
        whole, chain, ratios = sum(excess.values()), _Chain(), []
        while whole > 0:
            callees: dict[_Chain, float] = {}
            for stack_id, weight in excess.items():
                if len(callee := self._chain(stack_id)[: len(chain) + 1]) > len(chain):
                    callees[callee] = callees.get(callee, 0) + weight
            heaviest = max(callees, key=callees.__getitem__, default=None)
            if heaviest is None or 2 * callees[heaviest] < whole:
                break
            chain = heaviest
            excess, everywhere = self._under(excess, chain), self._under(everywhere, chain)
            usual = sum(everywhere.values())
            ratios.append((callees[chain] / (usual + whole / 1000), not usual))
        if not chain:
            return None
        bar = 0.7 * max(ratio for ratio, _ in ratios)
        depth = next(depth for depth, (ratio, _) in enumerate(ratios) if ratio >= bar)
        if not depth and len(chain) > 1 and chain[0][0] == "<module>":
            depth = 1
        names = [function for function, _ in chain]
        place_id = self.place({key: each for key, each in excess.items() if each > 0})
        innermost, is_new = _innermost_known(chain, depth), ratios[depth][1]
        is_own = any(not is_library(StackFrame(file=file)) for _, file in chain[depth:])
        return Sampled(names[depth], tuple(names[:depth]), innermost, is_new, is_own, place_id)


def _innermost_known(chain: _Chain, blamed: int) -> str:
    """A library goes by the function that the program called, since the line given is that call."""
    own = [n for n, (_, file) in enumerate(chain) if not is_library(StackFrame(file=file))]
    return chain[min(own[-1] + 1, len(chain) - 1) if own and own[-1] >= blamed else -1][0]
