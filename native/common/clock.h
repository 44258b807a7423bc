/* The one clock of a recording, in ticks. The collector turns ticks into nanoseconds. */
#pragma once

#include <time.h>

#include "arena.h"

static inline uint64_t monotonic_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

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
