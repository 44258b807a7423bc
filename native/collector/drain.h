/* Reads the arena's streams and turns them into the store's columns. */
#pragma once

#include "../common/clock.h"
#include "../common/knots.h"
#include "../common/map.h"
#include "../common/vector.h"
#include "../common/zone_events.h"
#include "fibers.h"

/* A zone on a thread's stack, or with TURN_KEY the marker of a fiber's turn. */
typedef struct {
    uint64_t key; /* see zone_key */
    union {
        int64_t zone_id; /* set once its begin is emitted */
        Fiber *fiber;
    };
    int64_t start_ns; /* a zone's start and site are read only until then */
    union {
        uint32_t site, outer_track;
    };
    uint8_t lifts;  /* times that a zone below it was taken away */
    bool is_span;   /* it has an entry in `spans` */
    bool is_filter; /* automatic, so the minimum duration applies */
} StackZone;

typedef struct {
    uint32_t id, process, os_thread;
    uint32_t track, thread_track; /* the first is a task's or fiber's during its turn */
    uint32_t head;                /* first block that is not yet given back */
    uint32_t block, position;     /* the next word to read */
    uint64_t ticks, serial;
    int64_t last_ns;
    VECTOR(StackZone) stack;
    uint32_t turns;      /* markers on the stack */
    Parked displaced;    /* the thread's own zones, while a greenlet runs */
    size_t emitted;      /* the zones above these wait to outlast the minimum duration */
    int patience;        /* passes left to wait for a record of another stream */
    uint64_t next_ticks; /* of the word that it waits or is held at */
    int64_t horizon_ns;  /* 0 unless its process has guests */
    bool waiting, ended, damaged, moved;
} Stream;

/* A thread or fiber of a Tracy client. Its host is the stream with the same track, if any. */
typedef struct {
    uint32_t track, side_track;
    VECTOR(ZoneEvent) queue;
    size_t next;
    ptrdiff_t depth;
    bool is_aside;
    Stream own; /* only a stack, for zones that are not on the host's */
} Guest;

/* A zone that has left its stack at least once. */
typedef struct {
    int64_t zone_id;
    uint32_t process, track, step;
    Stream *running_on;
} Span;

/* Mirrored by `collector/events/backlog.py`. */
typedef struct {
    int64_t time_ns;
    union {
        int64_t zone_id, size, message_stack_id;
    };
    uint64_t bits; /* an int64, a double or an address */
    uint32_t track_id, site_id;
    union {
        uint32_t text_length, stack_id; /* the second for memory and locks */
    };
    uint16_t type, value_type;
} Mark;

typedef struct {
    VECTOR(Mark) rows;
    VECTOR(char) text;
} Marks;

enum {
    GROUP_ATTRIBUTES,
    GROUP_MESSAGES,
    GROUP_PLOTS,
    GROUP_OTHERS,
    GROUP_MEMORY,
    GROUP_LOCKS,
    GROUP_FLOWS,
    GROUP_COUNT
};

/* Mirrored by `collector/events/gil_waits.py`. */
typedef struct {
    int64_t start_ns, dur_ns, held_ns, holder;
    uint32_t track_id, stack_id, holder_stack_id, open;
} GilWait;

#define KNOT_COUNT 64
#define REPAIRS(X) \
    X(unmatched_ends) \
    X(unknown_sites) X(damaged_streams) X(late_attributes) X(open_zones) X(repaired_times)

typedef struct {
    PyObject_HEAD
    Arena *arena;
    uint32_t block_count;
    PyObject *listener;
    int64_t min_duration_ns;
    Knot knots[KNOT_COUNT]; /* newest first */

    VECTOR(Stream *) streams;
    Map streams_by_id;
    uint64_t known_heads[MAX_BLOCKS / 64];
    size_t held_blocks, turn;
    Map spans;
    Map inherited_keys; /* by zone id, while this collector takes over */
    Fibers fibers;
    Map guests, horizons;   /* by track, and by process */
    Map last_times;         /* of the streams that are gone */
    VECTOR(uint32_t) sites; /* recorder's id -> (store's id + 1) << 1 | is automatic */
    VECTOR(uint64_t) record;

    int64_t next_zone_id;
    VECTOR(ZoneEvent) events;
    VECTOR(GilWait) gil_waits;
    Marks marks[GROUP_COUNT];
    bool out_of_memory;
#define DECLARE_REPAIR(name) uint64_t name;
    REPAIRS(DECLARE_REPAIR)
#undef DECLARE_REPAIR
} Drain;

typedef enum { FAILED = -1, DONE, WAIT, HELD, DAMAGED } Outcome;

HOT bool is_block(const Drain *drain, uint32_t index) {
    return index >= FIRST_BLOCK && index < drain->block_count;
}

HOT uint64_t zone_key(uint64_t stream, uint64_t serial) { return stream << 38 ^ serial; }
#define GUEST_STREAM ((1u << 26) - 2)
#define TURN_KEY UINT64_MAX

HOT int64_t ticks_to_ns(const Drain *drain, uint64_t ticks) {
    const Knot *knot = drain->knots;
    while (unlikely(ticks < knot->ticks) && knot < drain->knots + KNOT_COUNT - 1) knot++;
    return knot_ns(knot, ticks);
}

/* Time on a thread never runs backwards. */
HOT int64_t advance(const Drain *drain, Stream *stream, uint64_t ticks) {
    int64_t time_ns = ticks_to_ns(drain, ticks);
    stream->ticks = ticks;
    return stream->last_ns = likely(time_ns > stream->last_ns) ? time_ns : stream->last_ns;
}

HOT void emit(Drain *drain, uint32_t track, uint32_t code, int64_t time_ns, int64_t zone_id) {
    ZoneEvent *event = vector_push(&drain->events);
    if (likely(event)) {
        *event = (ZoneEvent){time_ns, zone_id, track, code};
    } else {
        drain->out_of_memory = true;
    }
}

HOT uint32_t site_entry(const Drain *drain, uint64_t site) {
    return likely(site < drain->sites.count) ? drain->sites.items[site] : 0;
}
HOT uint32_t entry_site_id(uint32_t entry) { return entry ? (entry >> 1) - 1 : 0; }

/* Another thread may have defined it, in a stream that is yet to be read. */
HOT bool awaits_stack(const Drain *drain, const Stream *stream, uint64_t stack) {
    return stack && !site_entry(drain, stack) && stream->patience > 0;
}

HOT uint32_t stack_id_of(Drain *drain, uint64_t stack) {
    drain->unknown_sites += stack && !site_entry(drain, stack);
    return stack ? entry_site_id(site_entry(drain, stack)) : 0;
}

/* gil_waits.c */
Outcome read_gil_wait(Drain *drain, Stream *stream, const uint64_t *body, uint64_t ticks);
PyObject *take_gil_waits(Drain *drain, PyObject *unused);

/* flows.c */
Outcome read_flow(Drain *drain, Stream *stream, const uint64_t *body, uint64_t ticks);
SHARED PyTypeObject FlowStartsType;

/* heaps.c */
SHARED PyTypeObject HeapsType;

/* streams.c */
int streams_discover(Drain *drain);
int stream_read(Drain *drain, Stream *stream, size_t budget);
bool stream_is_drained(Drain *drain, Stream *stream);
void stream_free(Stream *stream);

/* inheritance.c */
PyObject *drain_zone_names(Drain *drain, PyObject *unused);
PyObject *drain_inherit(Drain *drain, PyObject *arguments);
int inherit_stack(Drain *drain, Stream *stream, PyObject *zone_ids);

/* release.c */
PyObject *drain_plan_release(Drain *drain, PyObject *unused);
PyObject *drain_release(Drain *drain, PyObject *arguments);

/* records.c: `words` starts with the ticks. */
Outcome read_record(Drain *drain, Stream *stream, unsigned type, const uint64_t *words,
                    size_t count);
/* The usual records of memory, in place. Stops at the first that needs `read_record`. */
uint32_t read_memory_records(Drain *drain, Stream *stream, const uint64_t *words, uint32_t position,
                             uint32_t used);

/* pairing.c. A stream is asked to WAIT only while it has patience. */
void emit_begins(Drain *drain, Stream *stream, size_t depth);
void emit_lasting_begins(Drain *drain, Stream *stream, int64_t now_ns);
Outcome pair_step(Drain *drain, Stream *stream, unsigned type, uint32_t origin, uint64_t serial,
                  uint32_t step, uint64_t ticks);
int64_t find_zone_id(Drain *drain, uint32_t origin, uint64_t serial);
void suspend_stack(Drain *drain, Stream *stream);
void abandon_stack(Drain *drain, Stream *stream, int64_t time_ns);
void abandon_spans(Drain *drain, uint32_t process, int64_t time_ns);
void pair_guest(Drain *drain, Stream *stream, const ZoneEvent *event);
int64_t guest_zone_id(Drain *drain, const Stream *stream, int64_t serial);

/* Returns the zone's key, which resumes it. */
uint64_t suspend_innermost(Drain *drain, Stream *stream);
void resume_parked(Drain *drain, Stream *stream, uint64_t key);
/* The time since `start_ns` was not the innermost zone's own. */
void lend(Drain *drain, Stream *stream, int64_t start_ns);

/* fibers.c */
Outcome read_fiber(Drain *drain, Stream *stream, const uint64_t *body, size_t count,
                   uint64_t ticks);
void end_turn(Drain *drain, Stream *stream); /* whose marker is on top */
void leave_fibers(Drain *drain, Stream *stream);
void abandon_fibers(Drain *drain, uint32_t process, int64_t time_ns);
PyObject *drain_take_tasks(Drain *drain, PyObject *unused);
PyObject *drain_take_occupants(Drain *drain, PyObject *unused);
/* The tracks of a thread's lanes, or None while one of them is in use. */
PyObject *fibers_forget_lanes(Fibers *fibers, uint32_t thread_track);
void fibers_free(Fibers *fibers);

/* guests.c */
bool guests_add(Drain *drain, uint32_t process, const ZoneEvent *events, size_t count);
int64_t guests_horizon(Drain *drain, const Stream *stream);
Outcome guests_make_way(Drain *drain, Stream *stream);
bool guests_catch_up(Drain *drain, bool forced);
void guests_forget(Drain *drain, uint32_t track);
void guests_free(Drain *drain);

HOT void pair_begin(Drain *drain, Stream *stream, uint32_t entry, int64_t time_ns) {
    StackZone *zone = vector_push(&stream->stack);
    if (unlikely(!zone)) {
        drain->out_of_memory = true;
        return;
    }
    *zone = (StackZone){zone_key(stream->id, stream->serial++),
                        {-1},
                        time_ns,
                        {entry_site_id(entry)},
                        .is_filter = entry & 1};
    if (unlikely(drain->min_duration_ns)) {
        if (!zone->is_filter) emit_begins(drain, stream, stream->stack.count);
        return;
    }
    zone->zone_id = drain->next_zone_id++;
    stream->emitted++;
    emit(drain, stream->track, ZONE_BEGIN + zone->site, time_ns, 0);
}

/* Ends the innermost zone. */
HOT void pair_end(Drain *drain, Stream *stream, int64_t time_ns) {
    if (unlikely(stream->emitted < stream->stack.count)) {
        if (time_ns - vector_last(&stream->stack)->start_ns < drain->min_duration_ns) {
            stream->stack.count--;
            return;
        }
        emit_begins(drain, stream, stream->stack.count);
    }
    stream->emitted = --stream->stack.count;
    emit(drain, stream->track, ZONE_END, time_ns, 0);
}
