/* Ticks to nanoseconds, along a line that bends at knots. `collector/timebase.py` places them. */
#pragma once

#include "basics.h"

/* ns = knot.ns + (ticks - knot.ticks) * knot.scale / 2**32 */
typedef struct {
    uint64_t ticks;
    int64_t ns;
    uint64_t scale;
} Knot;

HOT int64_t knot_ns(const Knot *knot, uint64_t ticks) {
    __int128 scaled = (__int128)(int64_t)(ticks - knot->ticks) * (int64_t)knot->scale;
    return (int64_t)((uint64_t)knot->ns + (uint64_t)(scaled >> 32));
}
