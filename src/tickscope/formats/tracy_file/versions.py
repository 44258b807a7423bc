"""The versions of the file, and from which on each part of it is there."""

Version = tuple[int, ...]

OLDEST, NEWEST = (0, 9, 0), (0, 14, 0)

ON_DEMAND_FLAG = (0, 9, 2)
GROUP_HINTS = (0, 11, 1)
DIES = (0, 11, 2)
WAKING_CPUS = (0, 11, 3)
NO_QUEUE_DELAY = (0, 12, 3)
GPU_COUNTERS = (0, 12, 4)
MESSAGE_LEVELS = (0, 13, 2)
SECTIONS = (0, 13, 4)
SECTION_CATEGORIES = (0, 13, 5)

# What is written for each release. Tracy loads no file that is newer than itself.
WRITTEN: dict[str, Version] = {
    "0.11": (0, 11, 1),
    "0.12": (0, 12, 0),
    "0.13": (0, 13, 0),
    "0.14": (0, 14, 0),
}
PORTABLE = WRITTEN["0.11"]

# Losses that a later version avoids.
LOST_LEVELS, LOST_SECTIONS = "levels of messages", "sections"
LOST_COUNTERS, LOST_WAKING_CPUS = "values of GPU counters", "CPUs that woke threads"
AVOIDABLE_LOSSES = (LOST_LEVELS, LOST_SECTIONS, LOST_COUNTERS, LOST_WAKING_CPUS)


def dotted(version: Version) -> str:
    return ".".join(map(str, version))
