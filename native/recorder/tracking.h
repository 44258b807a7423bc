/* Which allocations `--memory` records. `allocators.c` reports them all, from inside the
 * allocators: so nothing here may run Python code, and the GIL may not be held. */
#pragma once

#include "recorder.h"

enum { POOL_PYTHON, POOL_NUMPY, POOL_COUNT };

typedef struct {
    _Atomic uint32_t run; /* 0 unless tracking; new for each start */
    _Atomic bool is_exact;
    uint32_t pools[POOL_COUNT];
    unsigned depth;
    double interval;
} Tracking;

/* Each byte is picked with the same chance, and a block is recorded if any of its bytes is. */
typedef struct {
    _Atomic int64_t bytes_left; /* before the next that is picked */
    _Atomic uint64_t random;
    _Atomic uint32_t run;
} Lottery;

#ifdef Py_GIL_DISABLED
#define LOTTERY_STORAGE _Thread_local
#else
#define LOTTERY_STORAGE
#endif

/* Counts the picked blocks that are live, by address, so that most frees cost one load. Blocks
 * that are neighbours share a cache line. */
#define FILTER_SLOTS (1 << 20)

SHARED Tracking tracking;
SHARED LOTTERY_STORAGE Lottery lottery;
SHARED _Atomic uint8_t picked_filter[FILTER_SLOTS];

HOT _Atomic uint8_t *filter_slot(const void *block) {
    uintptr_t address = (uintptr_t)block;
    return &picked_filter[(address >> 4 ^ address >> 24) % FILTER_SLOTS];
}

/* Whether `track_allocation` must be told of the block. */
HOT bool count_bytes(size_t size) {
    int64_t left = (int64_t)((uint64_t)load_relaxed(&lottery.bytes_left) - size);
    store_relaxed(&lottery.bytes_left, left);
#ifdef Py_GIL_DISABLED
    if (load_relaxed(&tracking.is_exact)) return true; /* a start resets only its own thread's */
#endif
    return unlikely(left < 0);
}

HOT bool may_be_tracked(const void *block) {
    return unlikely(load_relaxed(filter_slot(block)) | load_relaxed(&tracking.is_exact));
}

void *track_allocation(int pool, void *block, size_t size); /* returns the block */
void track_free(int pool, void *block);                     /* before it is freed */
void tracking_start(double interval);                       /* 0 is exact */
void tracking_stop(void);
