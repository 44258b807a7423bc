"""A frame loop that hitches now and then: tickscope run examples/game.py"""

import json
import random
import time

import tickscope as ts

FRAME_SECONDS = 1 / 60
Body = dict[str, float]


@ts.zone
def physics(bodies: list[Body]) -> None:
    for body in bodies:
        body["speed"] -= 9.81 * FRAME_SECONDS
        body["height"] = abs(body["height"] + body["speed"] * FRAME_SECONDS)


@ts.zone
def autosave(history: list[list[Body]]) -> str:
    return json.dumps(history, indent=1)


def main() -> None:
    bodies = [{"height": random.random(), "speed": 0.0} for _ in range(2000)]
    ts.frame()
    for index in range(1, 121):
        deadline = time.monotonic() + FRAME_SECONDS
        physics(bodies)
        if index % 50 == 0:
            autosave([bodies] * 5)
        with ts.zone("wait for the display"):
            time.sleep(max(deadline - time.monotonic(), 0))
        ts.plot("highest", max(body["height"] for body in bodies))
        ts.frame()


if __name__ == "__main__":
    main()
