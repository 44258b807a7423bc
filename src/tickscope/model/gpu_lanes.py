"""The number of a GPU zone's lane: a group of threads, a depth, and a place beside its like.

A GPU may run zones of one depth at the same time, which then take the side lanes.
"""

GROUPS, _DEPTHS, SIDE_LANES = 16, 64, 8


def lane_number(group: int, depth: int) -> int:
    return (group * _DEPTHS + min(max(depth, 0), _DEPTHS - 1)) * SIDE_LANES


def depth_of(lane: int) -> int:
    return lane // SIDE_LANES % _DEPTHS


def side_of(lane: int) -> int:
    """The same for the lanes of all depths that belong together. The usual ones have 0."""
    return lane // (SIDE_LANES * _DEPTHS) * SIDE_LANES + lane % SIDE_LANES
