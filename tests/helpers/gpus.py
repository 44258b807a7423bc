"""A GPU that is only arithmetic, and what the traces of the real ones must show."""

from statistics import median

MS = 1_000_000

# For the manual clock. Its own has 32 bits and wraps every 8.6 s, and runs 0.3% fast.
PRETEND = """
from tickscope.integrations import gpu
MS = 1_000_000
def ticks(ns): return (int(ns * 1.003 / 2) + 4_000_000_000) % 2**32
context = gpu.Context("<b>card", period_ns=2, bits=32)
def calibrate(): context.calibrate(lambda: ticks(_now[0]))
spend(MS); calibrate(); spend(9 * MS); calibrate()
"""

# Frame n is recorded at 10 + 20n ms, submitted 2 ms later, and runs from 5 ms after that.
FRAMES = (
    PRETEND
    + """
late = []
for index in range(10):
    with ts.zone("record"):
        spend(MS // 2)
        zones = [gpu.Zone("frame"), gpu.Zone("shadows", depth=1), gpu.Zone("light", depth=1, color=0xFF0000)]
        spend(MS)
        for zone in zones: zone.end()
    with ts.zone("submit"):
        spend(MS // 2)
        at = _now[0] + 5 * MS
        spans = [(at, at + 10 * MS), (at + MS, at + 3 * MS), (at + 4 * MS, at + 5 * MS + index * MS // 2)]
        late.append(list(zip(context.submit(zones), spans)))
        spend(MS)
    spend(17 * MS); calibrate()
    for _ in range(len(late) - 3 * (index < 9)):
        for run, (start, end) in late.pop(0): run.resolve(ticks(start), ticks(end))
"""
)


def near(first_ns, second_ns):
    return abs(first_ns - second_ns) < 100


def named(recorded, name):
    rows = [row for row in recorded.rows("gpu_zones") if row["name"] == name]
    return sorted(rows, key=lambda row: row["cpu_start_ns"])


def check_example(recorded, file, submitting):
    """Twelve frames, each with a small job and one of four times the work."""
    frames, small, large = (named(recorded, each) for each in ("frame", "small job", "large job"))
    assert len(frames) == len(small) == len(large) == 12
    assert median(b["dur_ns"] / a["dur_ns"] for a, b in zip(small, large, strict=True)) > 2
    flows = {
        (row["from_ns"], row["to_ns"]) for row in recorded.rows("flows") if row["kind"] == "gpu"
    }
    for frame, first, second, submit, wait in zip(
        frames, small, large, recorded.zones(submitting), recorded.zones("wait"), strict=True
    ):
        assert frame["file"].endswith(file)
        assert (frame["thread"], frame["depth"]) == ("MainThread", 0)
        assert submit["start_ns"] <= frame["submit_ns"] <= submit["start_ns"] + submit["dur_ns"]
        assert (frame["submit_ns"], frame["start_ns"]) in flows
        assert frame["submit_ns"] <= frame["start_ns"] <= first["start_ns"] < second["start_ns"]
        assert first["submit_ns"] <= first["start_ns"]
        end_ns = second["start_ns"] + second["dur_ns"]
        assert end_ns <= frame["start_ns"] + frame["dur_ns"]
        assert end_ns <= wait["start_ns"] + wait["dur_ns"] + 5 * MS
    # Starts are held behind their submissions, which would hide a clock that is early.
    assert median(frame["delay_ns"] for frame in frames) > 0
