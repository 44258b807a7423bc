/* `tickscope.formats._lock_pairing`: from the events of locks, in order, to holds and waits.
 * Its methods are described in `_lock_pairing.pyi`. */
#include "../common/lock_events.h"
#include "../common/map.h"
#include "../common/vector.h"

/* Beyond this many, a wait sees only those earlier holds that outweigh all later ones. */
#define SUMMED_HOLDS 1024
#define MERGE_REACH 32

typedef struct {
    int64_t process, site, lock_id, track, time_ns, event, flags, stack;
} Event;

typedef struct {
    int64_t track, start_ns, stack, depth, flags;
    bool is_shared;
} Hold;

/* Holds of one track that ended while others waited. Only those between two waits are merged. */
typedef struct {
    Hold longest;
    int64_t longest_ns, total_ns;
    size_t heavier; /* the number of the last one before it with a greater total, or 0 */
} Share;

typedef struct {
    int64_t track, start_ns, stack, flags;
    size_t first_share;
    bool is_shared, is_over;
} Waiter;

/* Waiters and shares are numbered from 1 for good, so that dropping the first ones changes none. */
typedef struct {
    uint64_t key;
    int64_t process, site, lock_id;
    VECTOR(Hold) holds;
    Hold last_ended;
    VECTOR(Waiter) waiters;
    VECTOR(Share) shares;
    size_t dropped_waiters, dropped_shares, first_waiting;
    int64_t lagging_releases;
    bool has_unlisted; /* some waiter is not in `Pairer.waiting` */
    bool is_signal;    /* it was released by a track that did not hold it */
} Lock;

typedef struct {
    Share share;
    int64_t sum_ns;
} Suspect;

typedef struct {
    PyObject_HEAD
    VECTOR(Lock *) locks;
    VECTOR(uint64_t) spare_places; /* of the locks of processes that have ended */
    Map places;                    /* process << 32 | lock's id -> its place in `locks`, plus one */
    Map waiting; /* track -> its lock's place plus one << 32 | the low bits of its number */
    VECTOR(int64_t) hold_rows, wait_rows;
    VECTOR(Suspect) suspects;
    Map suspect_places;
    bool out_of_memory;
} Pairer;

#define add_row(self, rows, ...) \
    do { \
        const int64_t cells[] = {__VA_ARGS__}; \
        if (!vector_reserve(rows, sizeof cells / sizeof *cells)) { \
            (self)->out_of_memory = true; \
            break; \
        } \
        memcpy((rows)->items + (rows)->count, cells, sizeof cells); \
        (rows)->count += sizeof cells / sizeof *cells; \
    } while (0)

HOT int64_t span(int64_t start_ns, int64_t end_ns) {
    return end_ns > start_ns ? end_ns - start_ns : 0;
}

HOT size_t next_share(const Lock *lock) { return lock->dropped_shares + lock->shares.count + 1; }
HOT Share *share_at(Lock *lock, size_t number) {
    return &lock->shares.items[number - lock->dropped_shares - 1];
}

static void log_share(Pairer *self, Lock *lock, const Hold *hold, int64_t dur_ns) {
    const Waiter *newest = vector_last(&lock->waiters);
    size_t next = next_share(lock);
    for (size_t number = next - 1; number >= newest->first_share && number + MERGE_REACH >= next;
         number--) {
        Share *share = share_at(lock, number);
        if (share->longest.track == hold->track && share->longest.is_shared == hold->is_shared &&
            share->longest.start_ns >= newest->start_ns) {
            share->total_ns += dur_ns;
            if (dur_ns > share->longest_ns) share->longest = *hold, share->longest_ns = dur_ns;
            return;
        }
    }
    size_t heavier = next - 1;
    while (heavier > lock->dropped_shares && share_at(lock, heavier)->total_ns <= dur_ns)
        heavier = share_at(lock, heavier)->heavier;
    Share *share = vector_push(&lock->shares);
    if (share) *share = (Share){*hold, dur_ns, dur_ns, heavier};
    self->out_of_memory |= !share;
}

HOT void end_hold(Pairer *self, Lock *lock, size_t index, int64_t time_ns, bool is_open) {
    const Hold *hold = &lock->holds.items[index];
    int64_t dur_ns = span(hold->start_ns, time_ns);
    add_row(self, &self->hold_rows, lock->site, hold->track, hold->start_ns, dur_ns,
            hold->is_shared, hold->stack, is_open, lock->lock_id);
    if (unlikely(lock->waiters.count)) log_share(self, lock, hold, dur_ns);
    lock->last_ended = *hold;
    vector_remove(&lock->holds, index);
}

HOT Hold *hold_of(Lock *lock, int64_t track, bool is_shared) {
    for (size_t index = 0; index < lock->holds.count; index++) {
        Hold *hold = &lock->holds.items[index];
        if (hold->track == track && hold->is_shared == is_shared) return hold;
    }
    return NULL;
}

HOT Hold *sole_hold(Lock *lock) {
    for (size_t index = 0; index < lock->holds.count; index++) {
        if (!lock->holds.items[index].is_shared) return &lock->holds.items[index];
    }
    return NULL;
}

/* Readers keep a reader waiting only by way of a writer between them, which is certain only where
 * the wait is. Nor is a track's own hold otherwise in its way: it may take the lock again. */
static bool may_block(const Hold *hold, const Waiter *waiter, bool is_open) {
    if (hold->is_shared && waiter->is_shared) return false;
    return hold->track != waiter->track || waiter->flags & LOCK_CONTENDED || is_open;
}

static void suspect(Pairer *self, const Waiter *waiter, Share share, bool is_open) {
    if (!may_block(&share.longest, waiter, is_open)) return;
    int64_t before_ns = span(share.longest.start_ns, waiter->start_ns);
    share.total_ns -= before_ns;
    share.longest_ns -= before_ns;
    MapSlot *slot = vector_reserve(&self->suspects, 1)
                        ? map_claim(&self->suspect_places, (uint64_t)share.longest.track)
                        : NULL;
    if (!slot) {
        self->out_of_memory = true;
    } else if (!slot->value) {
        self->suspects.items[self->suspects.count++] = (Suspect){share, share.total_ns};
        slot->value = self->suspects.count;
    } else {
        Suspect *known = &self->suspects.items[slot->value - 1];
        known->sum_ns += share.total_ns;
        if (share.longest_ns >= known->share.longest_ns) known->share = share;
    }
}

/* The longest hold of the track that held the lock longest during the wait, or NULL. A wait that
 * never ends is the fault of those who still hold it. */
static const Hold *culprit(Pairer *self, Lock *lock, const Waiter *waiter, int64_t time_ns,
                           bool is_open) {
    self->suspects.count = 0;
    for (size_t index = 0; index < lock->holds.count; index++) {
        const Hold *hold = &lock->holds.items[index];
        int64_t dur_ns = span(hold->start_ns, time_ns);
        suspect(self, waiter, (Share){*hold, dur_ns, dur_ns}, is_open);
    }
    size_t number = is_open && self->suspects.count ? 0 : next_share(lock) - 1;
    for (size_t seen = 0; number >= waiter->first_share; seen++) {
        const Share *share = share_at(lock, number);
        suspect(self, waiter, *share, false);
        number = seen < SUMMED_HOLDS ? number - 1 : share->heavier;
    }
    const Suspect *worst = NULL;
    for (size_t index = 0; index < self->suspects.count; index++) {
        const Suspect *each = &self->suspects.items[index];
        map_delete(&self->suspect_places, (uint64_t)each->share.longest.track);
        if (!worst || each->sum_ns >= worst->sum_ns) worst = each;
    }
    return worst ? &worst->share.longest : NULL;
}

/* For a wait that met no hold in its way. A reader may have queued behind a writer that gave up,
 * and a release is stamped just before the lock is free. */
static const Hold *nearest_hold(const Lock *lock, const Waiter *waiter, const Event *end) {
    bool obtains = end->event == LOCK_OBTAIN || end->event == LOCK_OBTAIN_SHARED;
    const Hold *hold = lock->holds.count ? lock->holds.items : obtains ? &lock->last_ended : NULL;
    return hold && hold->track != waiter->track ? hold : NULL;
}

static Waiter *listed_waiter(Pairer *self, int64_t track, Lock **lock) {
    uint64_t entry = map_get(&self->waiting, (uint64_t)track);
    if (!entry) return NULL;
    *lock = self->locks.items[(entry >> 32) - 1];
    return &(*lock)->waiters.items[(uint32_t)(entry - (*lock)->dropped_waiters - 1)];
}

/* Tasks without tracks of their own share their thread's, and then the first to wait is meant. */
static Waiter *waiter_of(Pairer *self, Lock *lock, int64_t track) {
    Lock *its_lock = NULL;
    if (!lock->has_unlisted) {
        Waiter *waiter = listed_waiter(self, track, &its_lock);
        return its_lock == lock ? waiter : NULL;
    }
    for (size_t index = lock->first_waiting; index < lock->waiters.count; index++) {
        Waiter *waiter = &lock->waiters.items[index];
        if (!waiter->is_over && waiter->track == track) return waiter;
    }
    return NULL;
}

static void begin_wait(Pairer *self, Lock *lock, uint64_t place, const Event *event) {
    MapSlot *slot = vector_reserve(&lock->waiters, 1)
                        ? map_claim(&self->waiting, (uint64_t)event->track)
                        : NULL;
    self->out_of_memory |= !slot;
    if (!slot) return;
    lock->waiters.items[lock->waiters.count++] =
        (Waiter){event->track, event->time_ns,   event->stack,
                 event->flags, next_share(lock), event->event == LOCK_WAIT_SHARED};
    lock->has_unlisted |= slot->value != 0;
    if (!slot->value)
        slot->value = place << 32 | (uint32_t)(lock->dropped_waiters + lock->waiters.count);
}

#define drop_first(vector, number) \
    memmove((vector)->items, (vector)->items + (number), \
            ((vector)->count -= (number)) * sizeof *(vector)->items)

static void tidy(Lock *lock) {
    size_t first = lock->first_waiting;
    while (first < lock->waiters.count && lock->waiters.items[first].is_over) first++;
    lock->first_waiting = first;
    if (first * 2 < lock->waiters.count) return;
    drop_first(&lock->waiters, first);
    lock->dropped_waiters += first;
    lock->first_waiting = 0;
    lock->has_unlisted &= lock->waiters.count > 0;
    size_t needed = lock->waiters.count ? lock->waiters.items[0].first_share : next_share(lock);
    size_t unneeded = needed - lock->dropped_shares - 1;
    if (unneeded) drop_first(&lock->shares, unneeded);
    lock->dropped_shares += unneeded;
}

static void end_wait(Pairer *self, Lock *lock, Waiter *waiter, const Event *event, bool is_open) {
    const Hold *hold = culprit(self, lock, waiter, event->time_ns, is_open), nobody = {0};
    if (hold || waiter->flags & LOCK_CONTENDED) {
        if (!hold && !(hold = nearest_hold(lock, waiter, event))) hold = &nobody;
        add_row(self, &self->wait_rows, lock->site, waiter->track, hold->track, waiter->start_ns,
                span(waiter->start_ns, event->time_ns),
                hold->track ? hold->start_ns : event->time_ns,
                waiter->stack ? waiter->stack : event->stack, hold->stack, is_open, lock->lock_id);
    }
    Lock *its_lock;
    if (listed_waiter(self, waiter->track, &its_lock) == waiter)
        map_delete(&self->waiting, (uint64_t)waiter->track);
    waiter->is_over = true;
    tidy(lock);
}

static void abandon(Pairer *self, Lock *lock, int64_t time_ns) {
    while (lock->waiters.count) {
        Waiter *waiter = &lock->waiters.items[lock->first_waiting];
        end_wait(self, lock, waiter, &(Event){.time_ns = time_ns}, true);
    }
    while (lock->holds.count) end_hold(self, lock, 0, time_ns, true);
    lock->last_ended = (Hold){0};
    lock->lagging_releases = 0;
    lock->is_signal = false;
}

HOT void obtain(Pairer *self, Lock *lock, const Event *event) {
    bool is_shared = event->event == LOCK_OBTAIN_SHARED;
    Hold *hold = sole_hold(lock);
    if (unlikely(hold) && hold->track != event->track) {
        /* Its release was dropped, or is stamped only after the lock was let go. */
        if (event->flags & LOCK_LAGS) lock->lagging_releases += hold->depth;
        end_hold(self, lock, (size_t)(hold - lock->holds.items), event->time_ns, false);
    }
    Waiter *waiter = unlikely(lock->waiters.count) ? waiter_of(self, lock, event->track) : NULL;
    if (waiter) end_wait(self, lock, waiter, event, false);
    if ((hold = hold_of(lock, event->track, is_shared))) {
        hold->depth++;
    } else if ((hold = vector_push(&lock->holds))) {
        *hold = (Hold){event->track, event->time_ns, event->stack, 1, event->flags, is_shared};
    } else {
        self->out_of_memory = true;
    }
}

HOT void release(Pairer *self, Lock *lock, const Event *event) {
    Hold *hold = NULL;
    if (unlikely(event->flags & LOCK_GONE)) {
        abandon(self, lock, event->time_ns);
    } else if (event->event == LOCK_RELEASE_SHARED) {
        hold = hold_of(lock, event->track, true);
    } else if (unlikely(lock->lagging_releases)) {
        lock->lagging_releases--;
    } else if ((hold = sole_hold(lock)) && !(hold->flags & LOCK_LAGS)) {
        lock->is_signal |= hold->track != event->track;
    }
    if (hold && !--hold->depth)
        end_hold(self, lock, (size_t)(hold - lock->holds.items), event->time_ns, false);
}

/* A wait that blocks a thread also stops that thread's tasks, which may hold locks. */
static bool may_be_in_cycle(Pairer *self, int64_t track) {
    Lock *lock;
    const Waiter *waiter = listed_waiter(self, track, &lock);
    if (!waiter) return false;
    if ((waiter->flags & (LOCK_CONTENDED | LOCK_SUSPENDS)) == LOCK_CONTENDED) return true;
    for (size_t index = 0; index < lock->holds.count; index++) {
        if (map_get(&self->waiting, (uint64_t)lock->holds.items[index].track)) return true;
    }
    return false;
}

static int give_up(Pairer *self, Lock *lock, const Event *event, PyObject *on_interrupt) {
    if (event->flags & LOCK_INTERRUPTED && may_be_in_cycle(self, event->track)) {
        PyObject *done = PyObject_CallFunction(on_interrupt, "LL", (long long)event->track,
                                               (long long)event->time_ns);
        if (!done) return -1;
        Py_DECREF(done);
    }
    Waiter *waiter = waiter_of(self, lock, event->track);
    if (waiter) end_wait(self, lock, waiter, event, false);
    return 0;
}

/* Plus one; 0 when memory is short. A lock without an id is the only one of its site. */
static uint64_t place_of(Pairer *self, const Event *event) {
    uint32_t id = event->lock_id ? (uint32_t)event->lock_id | 1u << 31 : (uint32_t)event->site;
    uint64_t key = (uint64_t)event->process << 32 | id;
    uint64_t place = map_get(&self->places, key);
    if (likely(place)) return place;
    if (self->spare_places.count) {
        place = self->spare_places.items[--self->spare_places.count];
    } else {
        Lock *lock = vector_reserve(&self->locks, 1) ? calloc(1, sizeof *lock) : NULL;
        if (!lock) return 0;
        self->locks.items[self->locks.count++] = lock;
        place = self->locks.count;
    }
    *self->locks.items[place - 1] = (Lock){key, event->process, event->site, event->lock_id};
    return map_set(&self->places, key, place) ? place : 0;
}

HOT int step(Pairer *self, const Event *event, PyObject *on_interrupt) {
    uint64_t place = place_of(self, event);
    if (unlikely(!place)) return PyErr_NoMemory(), -1;
    Lock *lock = self->locks.items[place - 1];
    if (unlikely(lock->site != event->site)) lock->site = event->site, lock->is_signal = false;
    switch (event->event) {
    case LOCK_WAIT:
    case LOCK_WAIT_SHARED:
        begin_wait(self, lock, place, event);
        break;
    case LOCK_OBTAIN:
    case LOCK_OBTAIN_SHARED:
        obtain(self, lock, event);
        break;
    case LOCK_RELEASE:
    case LOCK_RELEASE_SHARED:
        release(self, lock, event);
        break;
    case LOCK_GIVE_UP:
        return give_up(self, lock, event, on_interrupt);
    case LOCK_PLACE:
        for (size_t index = 0; index < lock->holds.count; index++) {
            Hold *hold = &lock->holds.items[index];
            if (hold->track == event->track && !hold->stack) hold->stack = event->stack;
        }
    }
    return 0;
}

static PyObject *pairer_pair(Pairer *self, PyObject *arguments) {
    Py_buffer cells;
    PyObject *on_interrupt;
    if (!PyArg_ParseTuple(arguments, "y*O", &cells, &on_interrupt)) return NULL;
    size_t count = (size_t)cells.len / sizeof(Event);
    int status = 0;
    for (const int64_t *cell = cells.buf, *end = cell + count; cell < end && !status; cell++) {
        Event event = {cell[0],         cell[count],     cell[2 * count], cell[3 * count],
                       cell[4 * count], cell[5 * count], cell[6 * count], cell[7 * count]};
        status = step(self, &event, on_interrupt);
    }
    PyBuffer_Release(&cells);
    return status ? NULL : self->out_of_memory ? PyErr_NoMemory() : Py_NewRef(Py_None);
}

static void lock_empty(Lock *lock) {
    vector_free(&lock->holds);
    vector_free(&lock->waiters);
    vector_free(&lock->shares);
}

static PyObject *pairer_end_process(Pairer *self, PyObject *arguments) {
    long long process, time_ns;
    if (!PyArg_ParseTuple(arguments, "LL", &process, &time_ns)) return NULL;
    for (size_t index = 0; index < self->locks.count; index++) {
        Lock *lock = self->locks.items[index];
        if (lock->process != process || map_get(&self->places, lock->key) != index + 1) continue;
        abandon(self, lock, time_ns);
        lock_empty(lock);
        map_delete(&self->places, lock->key);
        uint64_t *spare = vector_push(&self->spare_places);
        if (spare) *spare = index + 1;
    }
    return self->out_of_memory ? PyErr_NoMemory() : Py_NewRef(Py_None);
}

static PyObject *pairer_take_rows(Pairer *self, PyObject *Py_UNUSED(unused)) {
    PyObject *rows =
        Py_BuildValue("NN", vector_to_bytes(&self->hold_rows), vector_to_bytes(&self->wait_rows));
    self->hold_rows.count = self->wait_rows.count = 0;
    return rows;
}

static int append(PyObject *list, PyObject *item) {
    int status = item ? PyList_Append(list, item) : -1;
    Py_XDECREF(item);
    return status;
}

static PyObject *pairer_stuck(Pairer *self, PyObject *Py_UNUSED(unused)) {
    PyObject *tracks = PyList_New(0);
    map_each(slot, &self->waiting) {
        if (tracks && may_be_in_cycle(self, (int64_t)slot->key) &&
            append(tracks, PyLong_FromLongLong((long long)slot->key)) < 0) {
            Py_CLEAR(tracks);
        }
    }
    return tracks;
}

static PyObject *pairer_obstacles(Pairer *self, PyObject *argument) {
    long long track = PyLong_AsLongLong(argument);
    PyObject *found = PyErr_Occurred() ? NULL : PyList_New(0);
    Lock *lock = NULL;
    const Waiter *waiter = listed_waiter(self, track, &lock);
    for (size_t index = 0; found && waiter && index < lock->holds.count; index++) {
        const Hold *hold = &lock->holds.items[index];
        bool is_behind_writer = waiter->flags & LOCK_CONTENDED && hold->track != track;
        if (!may_block(hold, waiter, true) && !is_behind_writer) continue;
        if (lock->is_signal && !(hold->flags & LOCK_SCOPED)) continue;
        PyObject *item = Py_BuildValue(
            "LLLLLLLL", track, (long long)lock->site, (long long)waiter->start_ns,
            (long long)waiter->stack, (long long)(waiter->flags | hold->flags),
            (long long)hold->track, (long long)hold->start_ns, (long long)hold->stack);
        if (append(found, item) < 0) Py_CLEAR(found);
    }
    return found;
}

static void pairer_dealloc(Pairer *self) {
    for (size_t index = 0; index < self->locks.count; index++) {
        lock_empty(self->locks.items[index]);
        free(self->locks.items[index]);
    }
    vector_free(&self->locks);
    vector_free(&self->spare_places);
    map_free(&self->places);
    map_free(&self->waiting);
    vector_free(&self->hold_rows);
    vector_free(&self->wait_rows);
    vector_free(&self->suspects);
    map_free(&self->suspect_places);
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject PairerType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tickscope.formats._lock_pairing.Pairer",
    .tp_basicsize = sizeof(Pairer),
    .tp_new = PyType_GenericNew,
    .tp_dealloc = (destructor)pairer_dealloc,
    .tp_methods =
        (PyMethodDef[]){
            {"pair", METHOD(pairer_pair), METH_VARARGS, NULL},
            {"end_process", METHOD(pairer_end_process), METH_VARARGS, NULL},
            {"take_rows", METHOD(pairer_take_rows), METH_NOARGS, NULL},
            {"stuck", METHOD(pairer_stuck), METH_NOARGS, NULL},
            {"obstacles", METHOD(pairer_obstacles), METH_O, NULL},
            {0},
        },
};

MODULE_OF_ONE_TYPE(formats, _lock_pairing, PairerType)
