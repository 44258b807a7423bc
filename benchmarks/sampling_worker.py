"""Call-heavy work, 20 deep. It does a turn for each byte on stdin, and prints the nanoseconds."""

import sys
import time


def leaf(number: int) -> int:
    return number + 1


def descend(depth: int) -> int:
    if depth:
        return descend(depth - 1)
    total = 0
    for _ in range(50):
        total = leaf(total)
    return total


def main() -> None:
    while sys.stdin.buffer.read(1):
        start = time.perf_counter_ns()
        for _ in range(20_000):
            descend(17)
        print("turn", time.perf_counter_ns() - start, flush=True)


if __name__ == "__main__":
    main()
