"""Programs that make a given number of zones: `flood.py tight|varied COUNT`."""

import random
import sys
import threading
from collections.abc import Callable
from itertools import repeat

import tickscope as ts

SITES, THREADS, LAYERS = 200, 4, 8

Job = tuple[Callable[..., None], range, list["Job"]]


@ts.zone("site tight")
def leaf() -> None:
    pass


def tight(count: int) -> None:
    for _ in repeat(None, count):
        leaf()


def make_site(number: int) -> Callable[..., None]:
    @ts.zone(f"site {number}")
    def site(work: range, children: list[Job]) -> None:
        for _ in work:
            pass
        for function, child_work, grandchildren in children:
            function(child_work, grandchildren)

    return site


class CallGraph:
    """Sites in layers. Each has its own typical cost, and calls some of four in the next layer."""

    def __init__(self) -> None:
        generator = random.Random(0)
        self.functions = [make_site(number) for number in range(SITES)]
        self.costs = [2 ** generator.uniform(0, 6) for _ in range(SITES)]
        width = SITES // LAYERS
        self.callees = [
            generator.sample(range(first, first + width), 4) if first < SITES else []
            for first in ((number // width + 1) * width for number in range(SITES))
        ]

    def job(self, generator: random.Random, site: int) -> tuple[Job, int]:
        """One call with all beneath it, and the number of zones in that."""
        chosen = [callee for callee in self.callees[site] if generator.random() < 0.3]
        children = [self.job(generator, callee) for callee in chosen]
        work = range(int(self.costs[site] * generator.lognormvariate(0, 0.5)))
        job = (self.functions[site], work, [child for child, _ in children])
        return job, 1 + sum(size for _, size in children)


def work_through(graph: CallGraph, seed: int, count: int) -> None:
    generator = random.Random(seed)
    jobs = [graph.job(generator, number % SITES) for number in range(2000)]
    while count:
        (function, work, children), size = generator.choice(jobs)
        if size <= count:
            function(work, children)
            count -= size


def varied(count: int) -> None:
    graph = CallGraph()
    threads = [
        threading.Thread(target=work_through, args=(graph, seed, count // THREADS))
        for seed in range(THREADS)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


if __name__ == "__main__":
    {"tight": tight, "varied": varied}[sys.argv[1]](int(sys.argv[2]))
