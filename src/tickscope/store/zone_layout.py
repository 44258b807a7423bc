"""The structures of the zone kernels (`native/common/zone_events.h`, `native/store/`) as dtypes."""

import numpy as np


def _layout(**fields: str) -> np.dtype[np.void]:
    return np.dtype([(name, kind) for kind, names in fields.items() for name in names.split()])


END, ABANDON, SUSPEND, RESUME = range(4)
LEND = 7
BEGIN = 8  # plus the site id

FLAG_OPEN, FLAG_RECURSIVE, FLAG_SUSPENDED, FLAG_RESUMED = 1, 2, 4, 8

EVENT = _layout(int64="time_ns zone_id", uint32="track_id code")
ROW = _layout(
    int64="zone_id parent_id start_ns dur_ns self_ns run_ns", uint32="track_id site_id depth flags"
)
OPEN_ZONE = _layout(
    int64="zone_id parent_id start_ns run_ns child_ns slice_ns",
    uint32="track_id site_id depth flags",
    i8="running_on",
)
SLICE = _layout(int64="start_ns end_ns id", uint32="owner lane site_id flags")
SPAN = _layout(
    int64="start_ns end_ns count id peak_ns",
    float64="total low high first last",
    uint32="owner lane site_id flags",
)
TOTALS = _layout(
    int64="track_id site_id count open_count total_ns self_ns run_ns nonrecursive_ns min_ns max_ns",
    float64="mean_ns squares",
)
BIN = _layout(int64="group bucket count")
