/* `with` zones that stay open across `yield` or `await`.
 *
 * Such a zone belongs to a generator's frame, and leaves the thread whenever that frame does.
 * Hooks (`monitoring.c`, `generators_311.c`) report the exact moments. The rare switch that they
 * miss is caught when the next zone begins, by looking at which frames are running.
 */
#pragma once

#include "stream.h"

/* One entry into a `with` zone. */
typedef struct Entry {
    ZoneRef zone;
    const void *object;          /* the zone object */
    const void *frame;           /* that called `__enter__`, unless for its caller */
    const void *generator;       /* the frame that owns the zone, if it can be suspended */
    struct Entry *sibling;       /* next inner zone of the same generator */
    struct Entry *below;         /* next outer zone in `running_on->running` */
    Thread *running_on;          /* NULL while suspended */
    struct Entry *older, *newer; /* other entries into the same object */
} Entry;

SHARED _Atomic size_t suspendable_count;

Frame *owning_generator(Frame *frame);
void suspension_watch(Thread *thread, Entry *entry, Frame *generator);
void suspension_forget(Entry *entry);
Entry *suspension_find(const void *object, const void *frame);
void generator_resumed(const void *generator);
void generator_suspended(const void *generator);
void suspension_check(Thread *thread);

void suspension_reset(void);
void suspension_reset_thread(Thread *thread);
void suspension_after_fork(void);

HOT bool any_suspendable(void) { return unlikely(load_relaxed(&suspendable_count)); }

/* Call before beginning or resuming a zone, so that it gets the right parent. */
HOT void suspension_catch_up(Thread *thread) {
    if (any_suspendable()) suspension_check(thread);
}
