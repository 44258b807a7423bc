"""What the scheduler's tables say in numbers."""

# What a thread is doing. A ready one has been woken, and has no CPU yet.
STATES = ("unknown", "running", "preempted", "ready", "blocked")
UNKNOWN, RUNNING, PREEMPTED, READY, BLOCKED = range(len(STATES))

# A slice's `reason` and `state` are Tracy's codes for how it ended. Linux has only this reason.
NO_REASON = 100
# Those below 100 are from Windows. A slice with any other was cut, or its end was not seen.
ENDINGS = {
    "preempted": (1, 2, 3, 7, 103),
    "blocked": (5, 6, 101, 102, 104, 105, 106, 107, 110),
    "exited": (4, 108, 109),
}

# A slice's `woken_by`. A thread's track is in `waker_id`, if it has one.
WAKERS = (None, "thread", "interrupt")
