#include "lock_records.h"

#include <pthread.h>

#define LOCK_WORDS (RECORD_HEAD_WORDS + 2)
/* A thread whose locks others release would otherwise set room aside without end. */
#define MOST_ENDS_SET_ASIDE 32
#define STYLE_UNNAMED 1

#ifdef Py_GIL_DISABLED
#define add_to(counter, change) atomic_fetch_add(counter, change)
#else
#define add_to(counter, change) store_relaxed(counter, load_relaxed(counter) + (change))
#endif

/* Files and functions go by the hashes of their names. See `recorder/locks.py`. */
#define MOST_NAMES 15
typedef uint64_t Names[MOST_NAMES + 1];
static Names helper_files, plumbing_files, threading_file, forwarders;
static uint64_t module_code, thread_body;

HOT bool is_among(PyObject *text, const Names names) {
    for (uint64_t hash = text_hash(text); *names; names++) {
        if (*names == hash) return true;
    }
    return false;
}

bool is_plumbing(PyThreadState *state) {
    for (Frame *frame = current_frame(state); frame; frame = frame_caller(frame)) {
        PyCodeObject *code = frame_code(frame);
        if (!is_among(code->co_filename, threading_file))
            return is_among(code->co_filename, plumbing_files);
        if (!is_among(code->co_qualname, forwarders))
            return text_hash(code->co_qualname) != thread_body;
    }
    return false;
}

/* The innermost frame that uses locks on its own behalf, and the helper that it called. */
HOT Frame *user_frame(PyCodeObject **helper) {
    Frame *innermost = current_frame(thread_state());
    for (Frame *frame = innermost; frame; frame = frame_caller(frame)) {
        PyCodeObject *code = frame_code(frame);
        if (!frame_has_started(frame, frame_offset(frame))) continue;
        if (likely(!is_among(code->co_filename, helper_files)) ||
            text_hash(code->co_qualname) == module_code) {
            return frame;
        }
        *helper = code;
    }
    *helper = NULL;
    return innermost;
}

static uint32_t deep_stack(Thread *thread, Frame *frame) {
    Place places[DEEPEST_STACK];
    size_t count = 0;
    for (; frame && count < forced_depth; frame = frame_caller(frame)) {
        Place place = {frame_code(frame), frame_offset(frame)};
        if (frame_has_started(frame, place.offset)) places[count++] = place;
    }
    return stack_intern(thread, places, count);
}

HOT uint32_t user_stack(Thread *thread) {
    PyCodeObject *helper;
    Frame *frame = user_frame(&helper);
    if (unlikely(!frame || forced_depth > 1)) return deep_stack(thread, frame);
    return stack_intern(thread, &(Place){frame_code(frame), frame_offset(frame)}, 1);
}

void tracked_init(Tracked *lock, PyObject *name, PyObject *kind) {
    PyCodeObject *helper = NULL;
    Frame *frame = user_frame(&helper);
    lock->is_named = name != NULL;
    lock->name = Py_NewRef(name ? name : helper ? helper->co_qualname : kind);
    if (frame)
        lock->origin = (Place){(PyCodeObject *)Py_NewRef(frame_code(frame)), frame_offset(frame)};
}

/* A program may make a lock for each request, so new locks take the ids of those that are gone. */
SHARED_LOCK(ids_guard);
static VECTOR(uint32_t) spare_ids;
static uint32_t last_id;

void tracked_clear(Tracked *lock) {
    lock_release(lock, LOCK_RELEASE, LOCK_GONE);
    if (load_relaxed(&lock->id)) {
        shared_lock(ids_guard);
        uint32_t *spare = vector_push(&spare_ids);
        if (spare) *spare = load_relaxed(&lock->id);
        shared_unlock(ids_guard);
    }
    Py_XDECREF(lock->name);
    Py_XDECREF(lock->origin.code);
}

static COLD uint32_t enrol(Thread *thread, Tracked *lock) {
    uint64_t options = site_options(SITE_LOCK, LEVEL_INFO, lock->is_named ? 0 : STYLE_UNNAMED, 0);
    uint32_t site = named_place(thread, options, lock->name, &lock->origin);
    shared_lock(ids_guard);
    if (!load_relaxed(&lock->id) && (spare_ids.count || last_id < (1u << LOCK_ID_BITS) - 1))
        store_relaxed(&lock->id, spare_ids.count ? spare_ids.items[--spare_ids.count] : ++last_id);
    if (!load_relaxed(&lock->id)) site = 0;
    if (site && !is_current(load_relaxed(&lock->site))) {
        store_relaxed(&lock->holds, 0);
        store_release(&lock->site, thread->identity >> 32 << 32 | site);
    }
    shared_unlock(ids_guard);
    return site;
}

HOT uint32_t site_of(Thread *thread, Tracked *lock) {
    uint64_t cached = load_acquire(&lock->site);
    return likely(cached >> 32 == thread->identity >> 32) ? (uint32_t)cached : enrol(thread, lock);
}

HOT bool take_room(Thread *thread, unsigned records) {
    if (unlikely(thread->credit < records * LOCK_WORDS))
        return stream_reserve(thread, records * LOCK_WORDS);
    thread->credit -= records * LOCK_WORDS;
    return true;
}

/* Room for the end is set aside too, so that a full arena drops whole waits and holds. */
HOT bool room_to_begin(Thread *thread) {
    bool sets_aside = thread->lock_ends < MOST_ENDS_SET_ASIDE;
    if (!take_room(thread, 1u + sets_aside)) return false;
    thread->lock_ends += sets_aside;
    return true;
}

HOT bool room_to_end(Thread *thread) {
    if (unlikely(!thread->lock_ends)) return take_room(thread, 1);
    thread->lock_ends--;
    return true;
}

HOT void put(Thread *thread, Tracked *lock, unsigned event, uint64_t flags, uint32_t stack) {
    /* No lock changes hands within one cycle, but other clocks can stand still for that long. */
    static _Atomic uint64_t event_count;
    uint64_t order = likely(session.clock == CLOCK_SOURCE_CYCLES) ? 0 : event_count++;
    thread->ticks = now_ticks();
    uint64_t words[LOCK_WORDS] = {
        make_word(WORD_RECORD, RECORD_LOCK, LOCK_WORDS - 1), thread->ticks,
        make_word(event, (uint32_t)load_relaxed(&lock->site), stack),
        load_relaxed(&lock->id) | (flags | order << LOCK_FLAG_BITS) << LOCK_ID_BITS};
    if (unlikely(thread->used + LOCK_WORDS > BLOCK_WORDS)) {
        thread->unwritten = LOCK_WORDS;
        stream_write(thread, words, sizeof words);
        return;
    }
    for (uint32_t index = 0; index < LOCK_WORDS; index++)
        thread->block->words[thread->used + index] = words[index];
    store_release(&thread->block->used, thread->used += LOCK_WORDS);
}

HOT bool begin(Thread *thread, Tracked *lock, unsigned event, unsigned flags) {
    if (likely(site_of(thread, lock))) {
        uint32_t stack = user_stack(thread);
        if (likely(room_to_begin(thread))) {
            put(thread, lock, event, flags, stack);
            return true;
        }
    }
    count_loss(dropped_events);
    return false;
}

HOT void end(Tracked *lock, unsigned event, unsigned flags) {
    Thread *thread = this_thread();
    if (!thread || !is_current(load_acquire(&lock->site))) return;
    if (likely(room_to_end(thread))) {
        put(thread, lock, event, flags, 0);
    } else {
        count_loss(dropped_events);
    }
}

bool lock_wait(Tracked *lock, unsigned event, unsigned flags) {
    Thread *thread = this_thread();
    return thread && begin(thread, lock, event, flags);
}

bool lock_obtain(Tracked *lock, unsigned event, unsigned flags, bool ends_wait) {
    Thread *thread = this_thread();
    if (!thread) return false;
    if (unlikely(!begin(thread, lock, event, flags))) {
        if (ends_wait) lock_give_up(lock, 0);
        return false;
    }
    if (ends_wait && thread->lock_ends > 1) {
        thread->lock_ends--;
        thread->credit += LOCK_WORDS;
    }
    add_to(&lock->holds, 1);
    return true;
}

void lock_give_up(Tracked *lock, unsigned flags) { end(lock, LOCK_GIVE_UP, flags); }

void lock_release(Tracked *lock, unsigned event, unsigned flags) {
    if (!is_held(lock)) return;
    add_to(&lock->holds, -1u);
    end(lock, event, flags);
}

static int hash_names(PyObject *texts, void *names) {
    Py_ssize_t count = PyTuple_Check(texts) ? PyTuple_GET_SIZE(texts) : -1;
    if (count < 0 || count > MOST_NAMES) return PyErr_BadArgument();
    for (Py_ssize_t index = 0; index < count; index++)
        ((uint64_t *)names)[index] = (uint64_t)PyObject_Hash(PyTuple_GET_ITEM(texts, index));
    return !PyErr_Occurred();
}

static PyObject *name_lock_helpers(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *module_name, *body_name;
    if (!PyArg_ParseTuple(arguments, "O&O&O&O&UU", hash_names, helper_files, hash_names,
                          plumbing_files, hash_names, threading_file, hash_names, forwarders,
                          &module_name, &body_name)) {
        return NULL;
    }
    module_code = text_hash(module_name);
    thread_body = text_hash(body_name);
    Py_RETURN_NONE;
}

static void reset_guard(void) { shared_lock_reset(ids_guard); }

int lock_records_init(PyObject *module) {
    static PyMethodDef functions[] = {{"name_lock_helpers", name_lock_helpers, METH_VARARGS, NULL},
                                      {0}};
    pthread_atfork(NULL, NULL, reset_guard);
    return PyModule_AddFunctions(module, functions);
}
