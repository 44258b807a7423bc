"""A busy frame loop that, for each number on stdin, makes a zone of that colour and says when."""

import sys
import threading
import time

import tickscope as ts


@ts.zone
def work() -> None:
    sum(range(50))


def play() -> None:
    while True:
        with ts.zone("update"):
            for _ in range(2000):
                work()
        time.sleep(0.012)
        ts.frame()


if __name__ == "__main__":
    threading.Thread(target=play, daemon=True).start()
    for line in sys.stdin:
        with ts.zone("probe", color=int(line)):
            began = time.time()
        print(began, flush=True)
