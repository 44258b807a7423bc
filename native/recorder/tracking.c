#include "tracking.h"

#include <math.h>
#include <pthread.h>

#include "memory_record.h"

Tracking tracking;
LOTTERY_STORAGE Lottery lottery;
_Atomic uint8_t picked_filter[FILTER_SLOTS];

/* The addresses of the picked blocks that are live. */
static Map picked;
static pthread_mutex_t picked_mutex = PTHREAD_MUTEX_INITIALIZER;

/* A count that has reached the top stays there. */
static void change_count(const void *block, int change) {
    uint8_t count = load_relaxed(filter_slot(block));
    if (count < UINT8_MAX) store_relaxed(filter_slot(block), (uint8_t)(count + change));
}

static bool add_picked(const void *block) {
    pthread_mutex_lock(&picked_mutex);
    size_t before = picked.count;
    bool added = map_set(&picked, map_value(block), 1);
    if (picked.count > before) change_count(block, 1);
    pthread_mutex_unlock(&picked_mutex);
    return added;
}

static bool remove_picked(const void *block) {
    pthread_mutex_lock(&picked_mutex);
    size_t before = picked.count;
    map_delete(&picked, map_value(block));
    bool removed = picked.count < before;
    if (removed) change_count(block, -1);
    pthread_mutex_unlock(&picked_mutex);
    return removed;
}

/* Exponential gaps have no memory, so no rhythm of the program can fall in step with them. */
static int64_t draw_gap(void) {
    uint64_t bits = load_relaxed(&lottery.random) + 0x9E3779B97F4A7C15u; /* SplitMix64 */
    store_relaxed(&lottery.random, bits);
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9u;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBu;
    return (int64_t)(-log((double)((bits >> 11) + 1) * 0x1p-53) * tracking.interval);
}

static bool is_picked(uint32_t run, size_t size) {
    if (unlikely(load_relaxed(&lottery.run) != run)) {
        /* No gap had been drawn, so this block has yet to take its chance. */
        store_relaxed(&lottery.run, run);
        store_relaxed(&lottery.random,
                      mix_bits(now_ticks() + load_relaxed(&session.arena->next_stream)));
        store_relaxed(&lottery.bytes_left, draw_gap());
        if (!count_bytes(size)) return false;
    }
    store_relaxed(&lottery.bytes_left, draw_gap());
    return true;
}

void *track_allocation(int pool, void *block, size_t size) {
    uint32_t run = recording() ? load_acquire(&tracking.run) : 0;
    bool is_exact = load_relaxed(&tracking.is_exact);
    if (!run || is_exact) store_relaxed(&lottery.bytes_left, -1);
    if (!run || !(is_exact || is_picked(run, size)) || !block) return block;
    /* The recorder's own code counts as tracing: see `call_quietly`. */
    PyThreadState *state = PyGILState_GetThisThreadState();
    if (state && (state->tracing || state->interp != PyInterpreterState_Main())) return block;
    Thread *thread = this_thread();
    if (thread && (is_exact || add_picked(block))) {
        write_memory_record(
            thread, MARK_TRACKED_ALLOCATE, tracking.pools[pool], map_value(block), size,
            (is_exact ? stack_of_quickly : stack_of)(thread, state, tracking.depth));
    }
    return block;
}

void track_free(int pool, void *block) {
    if (!block || !load_acquire(&tracking.run) || !recording()) return;
    if (!load_relaxed(&tracking.is_exact) && !remove_picked(block)) return;
    Thread *thread = this_thread();
    if (thread)
        write_memory_record(thread, MARK_TRACKED_FREE, tracking.pools[pool], map_value(block), 0,
                            0);
}

/* Another thread may have been changing the map. What stays in the filter only costs time. */
static void forget_in_child(void) {
    picked_mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    picked = (Map){0};
    store_relaxed(&lottery.run, 0);
    store_relaxed(&lottery.bytes_left, -1);
}

void tracking_start(double interval) {
    static uint32_t last_run;
    if (!last_run) pthread_atfork(NULL, NULL, forget_in_child);
    if (interval == 0) stacks_watch_code();
    tracking.interval = interval;
    store_relaxed(&lottery.bytes_left, -1);
    store_relaxed(&tracking.is_exact, interval == 0);
    store_release(&tracking.run, ++last_run);
}

void tracking_stop(void) {
    store_release(&tracking.run, 0);
    store_relaxed(&tracking.is_exact, false);
    pthread_mutex_lock(&picked_mutex);
    map_each(slot, &picked) store_relaxed(filter_slot(map_pointer(slot->key)), 0);
    map_free(&picked);
    pthread_mutex_unlock(&picked_mutex);
}
