"""Two threads on one CPU pass a byte to and fro. Prints the count of switches, and CPU times."""

import json
import os
import resource
import sys
import threading
import time
from pathlib import Path

from tickscope.model.channel import Channel

_SAVED_SECONDS = 0.3


def _pass_bytes(source: int, destination: int, count: int) -> None:
    for _ in range(count):
        os.write(destination, os.read(source, 1))


def _counters(collector_pid: int) -> dict[str, int]:
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return {
        "switches": usage.ru_nvcsw + usage.ru_nivcsw,
        "program_ns": time.process_time_ns(),
        "collector_ns": int(Path(f"/proc/{collector_pid}/schedstat").read_text().split()[0]),
    }


def main(count: int) -> None:
    with Channel(os.environ["TICKSCOPE_SESSION"]) as channel:
        collector_pid = channel["collector_pid"]
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    there, back = os.pipe(), os.pipe()
    other = threading.Thread(target=_pass_bytes, args=(there[0], back[1], count))
    time.sleep(_SAVED_SECONDS)
    before = _counters(collector_pid)
    os.write(there[1], b"x")
    other.start()
    _pass_bytes(back[0], there[1], count)
    other.join()
    time.sleep(_SAVED_SECONDS)
    print(json.dumps({key: now - before[key] for key, now in _counters(collector_pid).items()}))


if __name__ == "__main__":
    main(int(sys.argv[1]))
