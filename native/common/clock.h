/* The one clock of a recording, in ticks. The collector turns ticks into nanoseconds. */
#pragma once

#include <time.h>

#include "arena.h"

static inline uint64_t clock_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

/* What Python's `time.monotonic_ns` reads. CLOCK_MONOTONIC of macOS has only microseconds. */
#ifdef __APPLE__
static inline uint64_t monotonic_ns(void) { return clock_ns(CLOCK_UPTIME_RAW); }
#else
static inline uint64_t monotonic_ns(void) { return clock_ns(CLOCK_MONOTONIC); }
#endif

HOT uint64_t read_system_ticks(int source __attribute__((unused))) {
#if defined(__x86_64__)
    if (likely(source == CLOCK_SOURCE_CYCLES)) return __builtin_ia32_rdtsc();
#endif
    return monotonic_ns();
}

HOT uint64_t read_ticks(int source, Arena *arena) {
    if (unlikely(source == CLOCK_SOURCE_MANUAL)) return load_relaxed(&arena->manual_ticks);
    return read_system_ticks(source);
}

/* Tracy's clients read this where they have no cycle counter. */
#define CLOCK_SOURCE_RAW (-1)

static inline uint64_t read_any_ticks(int source, Arena *arena) {
    return source == CLOCK_SOURCE_RAW ? clock_ns(CLOCK_MONOTONIC_RAW) : read_ticks(source, arena);
}

/* Ticks and CLOCK_MONOTONIC, at one moment. */
static inline PyObject *read_clock_pair(int source, Arena *arena) {
    uint64_t best_ticks = 0, best_ns = 0, narrowest = UINT64_MAX;
    for (int attempt = 0; attempt < 16; attempt++) {
        uint64_t before = read_any_ticks(source, arena), ns = monotonic_ns(),
                 width = read_any_ticks(source, arena) - before;
        if (width < narrowest) narrowest = width, best_ticks = before + width / 2, best_ns = ns;
    }
    return Py_BuildValue("KK", (unsigned long long)best_ticks, (unsigned long long)best_ns);
}
