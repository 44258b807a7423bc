#include "suspension.h"

#include "sites.h"

_Atomic size_t suspendable_count;

SHARED_LOCK(lock);
static Map by_generator; /* generator frame -> its outermost Entry */

void suspension_after_fork(void) {
    shared_lock_reset(lock);
    /* Leaked on purpose: another thread may have been changing it at the fork. */
    memset(&by_generator, 0, sizeof by_generator);
    store_relaxed(&suspendable_count, 0);
}

void suspension_reset(void) {
    shared_lock(lock);
    map_free(&by_generator);
    store_relaxed(&suspendable_count, 0);
    shared_unlock(lock);
}

void suspension_reset_thread(Thread *thread) {
    thread->checked_generator = NULL;
    if (!thread->running) return; /* this may be inside an allocator, which must not wait */
    shared_lock(lock);
    thread->running = NULL;
    shared_unlock(lock);
}

/* The frame whose `with` statement holds a zone entered in `frame`, if that is a generator's.
 * The `yield` of a `@contextmanager` hands the zone to its caller and suspends nothing. */
Frame *owning_generator(Frame *frame) {
    while (frame) {
        Frame *caller = frame_caller(frame);
        bool is_context_manager =
            frame_is_generator(frame) && caller && is_entering_helper(frame_code(caller));
        if (!is_context_manager && !is_entering_helper(frame_code(frame))) break;
        frame = caller;
    }
    return frame && frame_is_generator(frame) ? frame : NULL;
}

static Entry *first_entry(const void *generator) {
    return map_pointer(map_get(&by_generator, map_value(generator)));
}

static void take_off_thread(Entry *entry) {
    Entry **link = &entry->running_on->running;
    while (*link && *link != entry) link = &(*link)->below;
    if (*link) *link = entry->below;
    entry->running_on = NULL;
}

static void put_on_thread(Thread *thread, Entry *entry) {
    entry->running_on = thread;
    entry->below = thread->running;
    thread->running = entry;
}

void suspension_watch(Thread *thread, Entry *entry, Frame *generator) {
    shared_lock(lock);
    MapSlot *slot = NULL;
    if (is_current(entry->zone.identity)) slot = map_claim(&by_generator, map_value(generator));
    if (slot) {
        Entry *last = map_pointer(slot->value);
        while (last && last->sibling) last = last->sibling;
        if (last) {
            last->sibling = entry;
        } else {
            slot->value = map_value(entry);
        }
        entry->generator = generator;
        entry->sibling = NULL;
        put_on_thread(thread, entry);
        store_relaxed(&suspendable_count, by_generator.count);
    }
    shared_unlock(lock);
}

void suspension_forget(Entry *entry) {
    shared_lock(lock);
    Entry *before = first_entry(entry->generator);
    if (before == entry && entry->sibling) {
        map_probe(&by_generator, map_value(entry->generator))->value = map_value(entry->sibling);
    } else if (before == entry) {
        map_delete(&by_generator, map_value(entry->generator));
    } else {
        while (before && before->sibling != entry) before = before->sibling;
        if (before) before->sibling = entry->sibling;
    }
    /* An entry of an earlier recording is in no list that will be read again. */
    if (before && entry->running_on) take_off_thread(entry);
    entry->generator = NULL;
    store_relaxed(&suspendable_count, by_generator.count);
    shared_unlock(lock);
}

/* The innermost entry that `frame` made into `object`, among those running on this thread. */
Entry *suspension_find(const void *object, const void *frame) {
    Thread *thread = locals.thread;
    shared_lock(lock);
    Entry *entry = thread && is_current(thread->identity) ? thread->running : NULL;
    while (entry && (entry->object != object || entry->frame != frame)) entry = entry->below;
    shared_unlock(lock);
    return entry;
}

static void resume_entries(Thread *thread, const void *generator) {
    for (Entry *entry = first_entry(generator); entry; entry = entry->sibling) {
        if (entry->running_on == thread) continue;
        if (entry->running_on) take_off_thread(entry);
        zone_step(&entry->zone, RECORD_RESUME);
        put_on_thread(thread, entry);
    }
}

static void suspend_innermost(Thread *thread) {
    Entry *entry = thread->running;
    zone_step(&entry->zone, RECORD_SUSPEND);
    take_off_thread(entry);
}

void generator_resumed(const void *generator) {
    Thread *thread = this_thread();
    if (!thread) return;
    shared_lock(lock);
    if (is_current(thread->identity)) resume_entries(thread, generator);
    shared_unlock(lock);
}

void generator_suspended(const void *generator) {
    Thread *thread = this_thread();
    if (!thread) return;
    shared_lock(lock);
    Entry *outermost = is_current(thread->identity) ? first_entry(generator) : NULL;
    while (outermost && outermost->running_on == thread && thread->running) {
        suspend_innermost(thread);
    }
    thread->checked_generator = NULL;
    shared_unlock(lock);
}

#define MAX_CHECKED_GENERATORS 64

COLD void suspension_check(Thread *thread) {
    PyThreadState *state = thread_state();
    /* Each running generator puts its own exception state on top. */
    if (thread->checked_generator == state->exc_info) return;
    bool in_generator = state->exc_info != &state->exc_state;

    shared_lock(lock);
    const void *owners[MAX_CHECKED_GENERATORS];
    size_t count = 0;
    Frame *frame = in_generator ? current_frame(state) : NULL;
    for (; frame && count < MAX_CHECKED_GENERATORS; frame = frame_caller(frame)) {
        if (frame_is_generator(frame) && first_entry(frame)) owners[count++] = frame;
    }
    if (!frame && is_current(thread->identity)) {
        /* Zones stay only if all the owners outside theirs are running already. */
        size_t in_order = count;
        while (in_order && first_entry(owners[in_order - 1])->running_on == thread) in_order--;
        while (thread->running) {
            size_t index = in_order;
            while (index < count && owners[index] != thread->running->generator) index++;
            if (index < count) break;
            suspend_innermost(thread);
        }
        while (count) resume_entries(thread, owners[--count]);
    }
    thread->checked_generator = state->exc_info;
    shared_unlock(lock);
}
