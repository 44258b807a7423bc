/* The records of one lock, whoever implements it. Writing them runs no Python code. */
#pragma once

#include "../common/lock_events.h"
#include "sites.h"

typedef struct {
    PyObject *name; /* if not `is_named`, only what kind of thing it is */
    bool is_named;
    Place origin;           /* owns its code, which may be NULL */
    _Atomic uint64_t site;  /* epoch << 32 | site */
    _Atomic uint32_t id;    /* 0 until it is first recorded */
    _Atomic uint32_t holds; /* recorded in that epoch, and not yet released */
    uint32_t reentries;     /* by the owner of a reentrant lock, which are not recorded */
} Tracked;

/* `name` is NULL for one that goes by `kind` and the calling line. */
void tracked_init(Tracked *lock, PyObject *name, PyObject *kind);
void tracked_clear(Tracked *lock);

/* Whether the calling code is Python's or our own, which use locks as signals or for upkeep. */
bool is_plumbing(PyThreadState *state);

/* Each is false, or does nothing, if there is no recording or no room. */
bool lock_wait(Tracked *lock, unsigned event, unsigned flags);
bool lock_obtain(Tracked *lock, unsigned event, unsigned flags, bool ends_wait);
void lock_give_up(Tracked *lock, unsigned flags);
void lock_release(Tracked *lock, unsigned event, unsigned flags);

HOT bool is_held(Tracked *lock) {
    return load_relaxed(&lock->holds) && is_current(load_acquire(&lock->site));
}

/* May run Python code, and so a signal handler. So it comes before the lock is taken. */
HOT int introduce_thread(void) {
    Thread *thread = this_thread();
    return likely(!thread || thread->named) ? 0 : thread_introduce(thread);
}

int lock_records_init(PyObject *module);
