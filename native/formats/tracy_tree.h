/* A thread's tree of zones in a `.tracy` file.
 *
 *   zone = i16 location, i64 start, u32 extra, u32 child count, the children, i64 end
 *
 * Each time is a difference from the one before it in the file. An unfinished zone ends at -1.
 */
#pragma once

#include "../common/vector.h"

#define END_BYTES 8
#define DEEPEST (1 << 20)
#define TOO_DEEP "zones are nested over a million deep"
#define LATEST ((int64_t)1 << 61)
#define FIRST_DYNAMIC_SITE 32768

typedef struct __attribute__((packed)) {
    int16_t location;
    int64_t step;
    uint32_t extra, children;
} Head;

typedef struct {
    uint64_t sum;
    int64_t last_ns, end_ns; /* unfinished zones last to `end_ns` */
    uint64_t repaired, unfinished;
} Clock;

HOT uint32_t site_of(int16_t location) {
    return (uint32_t)(location < 0 ? FIRST_DYNAMIC_SITE - location : location);
}

/* Moves `last_ns` on, but never back. False for the end of an unfinished zone. */
HOT bool advance(Clock *clock, int64_t step, bool is_end) {
    int64_t time_ns = (int64_t)(clock->sum += (uint64_t)step);
    if (likely(time_ns >= clock->last_ns && time_ns < LATEST)) {
        clock->last_ns = time_ns;
    } else if (is_end && time_ns == -1) {
        clock->unfinished++;
        if (clock->end_ns > clock->last_ns) clock->last_ns = clock->end_ns;
        return false;
    } else {
        clock->repaired++;
    }
    return true;
}

HOT bool advance_to_end(Clock *clock, const char *field) {
    int64_t step;
    memcpy(&step, field, sizeof step);
    return advance(clock, step, true);
}

static inline PyObject *faults_of(const Clock *clock) {
    return Py_BuildValue("KK", (unsigned long long)clock->repaired,
                         (unsigned long long)clock->unfinished);
}
