/* Each thread's stream of events, and the process's link to the arena. */
#pragma once

#include "../common/clock.h"
#include "../common/vector.h"
#include "interpreter.h"

/* Every begin sets this much aside, so that a full arena drops whole zones, never just an end. */
#define END_WORDS 4

typedef struct Thread Thread;

/* Names one begun zone. */
typedef struct {
    uint64_t identity; /* of its thread; 0 if the zone is not recorded */
    uint64_t serial;
    Thread *origin;
    uint32_t step; /* suspensions and resumptions recorded so far */
} ZoneRef;

typedef struct {
    const void *place;
    PyObject *name; /* borrowed: the Python resolver keeps it for the cache's generation */
    uint64_t options;
    uint32_t hash, site;
} CachedSite;

/* A call seen by automatic tracing. */
typedef struct {
    const void *frame, *callee;
    ZoneRef zone;
} AutoCall;

struct Thread {
    uint64_t identity; /* epoch << 32 | stream */
    Block *block;
    uint32_t used;
    int64_t credit; /* words in the chain that are neither written nor set aside */
    uint64_t ticks, serial;

    CachedSite *sites;
    uint32_t site_mask, site_count, site_generation;
    bool named, is_known_natively;

    VECTOR(AutoCall) calls;
    const void *marked_code; /* about to run under a decorator, so it needs no second zone */

    struct Entry *running; /* innermost running zone that a generator owns */
    const void *checked_generator;

    unsigned lock_ends; /* records of a lock's release for which room is set aside */

    size_t unwritten; /* words of the record that is being written */
    Block *last_block;
    _Atomic int64_t refunded; /* set aside for ends that other threads wrote */
    Thread *next_spare;
};

typedef struct {
    _Atomic uint32_t epoch; /* 0 unless recording; new for each recording and after each fork */
    int clock;
    Arena *arena;
    uint32_t block_count, process;
    uint64_t last_state_id;
    Thread *last_thread;
    _Atomic bool has_native_writers; /* threads that nothing can stop or wait for */
} Session;

typedef struct {
    Thread *thread;
    uintptr_t stack_deep, stack_low, stack_margin; /* see deep_calls.c */
} ThreadLocals;

SHARED Session session;
SHARED _Thread_local ThreadLocals locals;

int streams_init(void);
int session_map(const char *path);
void session_resume(void);
void session_pause(void);
void session_unmap(void);
bool session_is_live(void);
#define session_count(field) \
    atomic_fetch_add_explicit(&session.arena->field, 1, memory_order_relaxed)

/* An event that merely came after the end of the recording is no loss. */
#define count_loss(field) ((void)(session_is_live() && session_count(field)))

Thread *thread_attach(void);
/* For a signal handler. NULL if the signal came in the middle of a record. */
Thread *crashing_thread_stream(void);

HOT bool recording(void) { return load_acquire(&session.epoch) != 0; }
HOT bool is_current(uint64_t identity) {
    return identity && identity >> 32 == load_relaxed(&session.epoch);
}
HOT uint64_t now_ticks(void) { return read_ticks(session.clock, session.arena); }

/* The calling thread's state, or NULL when not recording. */
HOT Thread *this_thread(void) {
    uint32_t epoch = load_acquire(&session.epoch);
    if (!epoch) return NULL;
    Thread *thread = locals.thread;
    return likely(thread && thread->identity >> 32 == epoch) ? thread : thread_attach();
}

/* The same, for callers that need the interpreter's thread state anyway. Under the GIL that state
 * is a cheaper key than thread-local storage, which costs a call in a loaded module. */
HOT Thread *thread_of(PyThreadState *state __attribute__((unused))) {
#ifndef Py_GIL_DISABLED
    Thread *thread = session.last_thread;
    if (likely(session.last_state_id == state->id && thread && is_current(thread->identity)))
        return thread;
    session.last_state_id = state->id;
    return session.last_thread = this_thread();
#else
    return this_thread();
#endif
}

/* Takes credit for `words`, claiming blocks as needed. False when the arena is full. */
bool stream_reserve(Thread *thread, size_t words);
/* Gives back words that `origin` set aside, from any thread. */
void stream_refund(Thread *origin, uint64_t identity, int64_t words);
/* These write into reserved space. A record's `words` are those after its ticks. */
void stream_write(Thread *thread, const void *bytes, size_t length);
void stream_start_record(Thread *thread, unsigned type, size_t words);
#define RECORD_HEAD_WORDS 2

void zone_begin_slowly(Thread *thread, uint32_t site, ZoneRef *zone);
void zone_end_slowly(ZoneRef *zone);
void zone_step(ZoneRef *zone, unsigned record_type);

HOT void stream_put(Thread *thread, uint64_t word) {
    thread->block->words[thread->used] = word;
    store_release(&thread->block->used, ++thread->used);
}

HOT void zone_begin(Thread *thread, uint32_t site, ZoneRef *zone) {
    uint64_t now = now_ticks(), delta = now - thread->ticks;
    if (unlikely(thread->credit <= END_WORDS || thread->used == BLOCK_WORDS || delta >> 32)) {
        zone_begin_slowly(thread, site, zone);
        return;
    }
    thread->credit -= 1 + END_WORDS;
    thread->ticks = now;
    *zone = (ZoneRef){thread->identity, thread->serial++, thread, 0};
    stream_put(thread, make_word(WORD_BEGIN, site, delta));
}

/* `thread` is the calling thread's state, current or not, or NULL. */
HOT void zone_end(Thread *thread, ZoneRef *zone) {
    if (unlikely(!is_current(zone->identity))) return;
    if (likely(thread && thread->identity == zone->identity && !zone->step)) {
        uint64_t now = now_ticks(), delta = now - thread->ticks;
        uint64_t distance = thread->serial - zone->serial;
        if (likely(thread->used < BLOCK_WORDS && !(delta >> 32) && distance < SUBJECT_LIMIT)) {
            thread->credit += END_WORDS - 1;
            thread->ticks = now;
            stream_put(thread, make_word(WORD_END, distance, delta));
            return;
        }
    }
    zone_end_slowly(zone);
}
