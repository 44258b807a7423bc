/* The state of one connection to a Tracy client. `tracy_wire/rules.py` mirrors the rules. */
#pragma once

#include "../common/knots.h"
#include "../common/map.h"
#include "../common/vector.h"
#include "../common/zone_events.h"

/* What is done with an event, besides making a row of it. */
enum {
    ROLE_NONE,
    ROLE_PLAIN_BEGIN, /* takes nothing, and has just its time and its location */
    ROLE_BEGIN,
    ROLE_END,
    ROLE_ATTRIBUTE,
    ROLE_CHECK,
    ROLE_THREAD,
    ROLE_FIBER_ENTER,
    ROLE_FIBER_LEAVE,
    ROLE_STAGE_POOL,
    ROLE_STAGE_TSTACK,
    ROLE_STAGE_SSTACK,
    ROLE_STAGE_TAIL, /* plus the slot */
};

/* Those before the pool hold bytes. */
enum { SLOT_STR, SLOT_STR2, SLOT_IMAGE, SLOT_LOC, SLOT_STACK, SLOT_NAMED_STACK, SLOT_POOL };
enum { SLOT_TSTACK = SLOT_POOL + 1, SLOT_SSTACK };

enum { TIME_NONE, TIME_ABSOLUTE, TIME_THREAD, TIME_SERIAL, TIME_SWITCH, TIME_GPU, TIME_KINDS };

/* What becomes of a row from before the trace's start. */
enum { EARLY_MOVED, EARLY_DROPPED, EARLY_KEPT, EARLY_IMPOSSIBLE };

/* What a row's column can hold. The first three are fields of the event. */
enum {
    FROM_UNSIGNED,
    FROM_SIGNED,
    FROM_FLOAT32, /* widened; a double is copied as its bits */
    FROM_KIND,
    FROM_TIME,
    FROM_TRACK,
    FROM_STACK,
    FROM_SITE,
    FROM_POOL,
    FROM_ZONE,
    FROM_LENGTH,
    SOURCES,
};

#define GROUPS 32
#define MOST_COPIES 12

typedef struct {
    uint8_t offset, size;
} Place;

typedef struct {
    uint8_t source, column;
    Place place;
} Copy;

typedef struct {
    uint64_t time_mask;
    int64_t time_bias;
    uint16_t takes, tail_bias;
    uint8_t size; /* 0 for an id that is unknown */
    uint8_t role, clock, tail_bytes;
    Place time, subject, thread, location;
    uint8_t group, columns, kind, copy_count; /* with no columns, it makes no row */
    Copy copies[MOST_COPIES];
    uint32_t if_early;
} Rule;

typedef struct {
    int64_t zone_id;
    uint64_t check;
} OpenZone;

/* A thread or a fiber. */
typedef struct Track {
    uint64_t key;
    uint32_t id; /* asked for when it is first needed */
    bool is_fiber;
    struct Track *fiber; /* the one that this thread runs */
    int64_t last_ns, staged_stack;
    uint64_t check; /* the C interface says which zone it means by the next event */
    VECTOR(OpenZone) stack;
    bool is_early; /* its open zones began before the trace did, and hold their sites as ids */
} Track;

typedef VECTOR(char) Bytes;

typedef struct {
    VECTOR(int64_t) cells;
    Bytes text;
} Rows;

#define REPAIRS(X) \
    X(unmatched_ends) X(late_attributes) X(repaired_times) X(untimed_samples) X(early_events)

typedef struct {
    PyObject_HEAD
    Rule rules[256];
    uint8_t usual_begin, usual_end; /* the ids of the shortest, whose times have no bias */
    bool is_guest;                  /* the drain will nest its zones, and number them anew */

    /* These last for one call. */
    PyObject *listener;
    const Knot *knots, *knot;
    size_t knot_count;

    uint64_t clocks[TIME_KINDS];
    uint64_t start_ticks;
    int64_t latest_ns, recent_ns, next_zone_id; /* the stream is not in the order of time */
    size_t open_zones;
    Bytes staged[SLOT_POOL];
    int64_t staged_pool, staged_serial_stack;
    Map threads, fibers, keyed_sites, inline_sites, stacks;
    Track *thread;

    VECTOR(ZoneEvent) events;
    Rows groups[GROUPS];
#define DECLARE_REPAIR(name) uint64_t name;
    REPAIRS(DECLARE_REPAIR)
#undef DECLARE_REPAIR
} Decoder;

#define LATEST_NS ((int64_t)1 << 60)

HOT bool no_memory(void) { return PyErr_NoMemory(), false; }

HOT uint64_t read_place(const uint8_t *event, Place place) {
    uint64_t value = 0;
    memcpy(&value, event + place.offset, place.size);
    return value;
}

HOT bool append_bytes(Bytes *bytes, const void *data, size_t length) {
    if (!vector_reserve(bytes, length + 1)) return no_memory();
    if (length) memcpy(bytes->items + bytes->count, data, length);
    bytes->count += length;
    return true;
}

/* The id that the listener gave, or 0 with an exception. */
static inline uint32_t answer_of(PyObject *answer) {
    uint32_t id = answer ? (uint32_t)PyLong_AsUnsignedLongMask(answer) : 0;
    Py_XDECREF(answer);
    if (!id && !PyErr_Occurred()) PyErr_SetString(PyExc_ValueError, "it has too many names");
    return PyErr_Occurred() ? 0 : id;
}
