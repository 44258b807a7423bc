"""Find the batch size that suits a job, while it runs. Open the Parameters panel.

tickscope run --view examples/parameters.py
"""

import time
import zlib

import tickscope as ts

DATA = b"a line of a log that repeats itself\n" * 5000


@ts.zone
def compress(batch_bytes: int) -> int:
    starts = range(0, len(DATA), batch_bytes)
    return sum(len(zlib.compress(DATA[start : start + batch_bytes])) for start in starts)


deadline = time.monotonic() + 120
ts.frame()
while ts.parameter("keep running", True) and time.monotonic() < deadline:
    batch_bytes = ts.parameter("batch bytes", 1000, min=100, max=20_000)
    ts.plot("compressed", compress(batch_bytes), format="bytes")
    time.sleep(0.02)
    ts.frame()
