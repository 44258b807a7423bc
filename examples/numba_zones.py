"""Zones in compiled code. The flag adds one for each compiled function.

tickscope run --numba examples/numba_zones.py
"""

from numba import njit

import tickscope as ts


@njit  # type: ignore[untyped-decorator]
def steps_to_one(number: int) -> int:
    steps = 0
    while number > 1:
        number = 3 * number + 1 if number % 2 else number // 2
        steps += 1
    return steps


@njit  # type: ignore[untyped-decorator]
def longest_chain(batches: int, size: int) -> int:
    longest = 0
    for batch in range(batches):
        with ts.zone("batch") as zone:
            zone.value(batch)
            for number in range(batch * size, (batch + 1) * size):
                longest = max(longest, steps_to_one(number))
        ts.plot("longest", longest)
    return longest


print("the longest chain has", longest_chain(4, 2500), "steps")
