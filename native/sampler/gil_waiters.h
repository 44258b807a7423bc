/* Waits for the GIL, seen from outside: a thread sleeps on one of the GIL's futexes, and then goes
 * on waiting, awake or not, until it has had its turn. */
#pragma once

#include "../common/gil.h"
#include "python_stack.h"

#include <stdio.h>

#define MOST_HOLDERS 8
#define MOST_GIL_WAITS (1 << 20)
#define BRIEF_RUN_NS 200000  /* a thread that runs for longer does not wait */
#define IDLE_WAKING_NS 30000 /* more than it takes to wake up and find the GIL taken */

/* Mirrored in `sampler/python_sampler.py`. */
typedef struct {
    int64_t start_ns, dur_ns, held_ns;
    uint32_t process, thread, node, holder, holder_node, is_open;
} GilWait;

typedef struct {
    int64_t total_ns, lead_ns, held_ns; /* `node` leads the holder's other stacks by `lead_ns` */
    uint32_t thread, node;
} Holder;

/* What one round knows of a process's GIL. */
typedef struct {
    GilState now, before;
    int64_t now_ns, before_ns;
    int64_t pressed_ns; /* since when this hold has had a waiter, or 0 */
    unsigned waiters;
    bool is_holder_listed;
} GilView;

typedef enum { NO_WAIT, PRESUMED_WAIT, CERTAIN_WAIT } Belief;

typedef struct {
    Belief belief;
    int64_t start_ns, seen_ns, certain_ns, counted_ns;
    int64_t asked_again_ns; /* set if it may have had a turn since the last round */
    bool has_worked;
    uint64_t run_ns, runs; /* its CPU time and turns on a CPU, when it was last seen asleep */
    uint32_t node;
    Holder holders[MOST_HOLDERS];
} Waiter;

static uint64_t switches_in(const GilView *view) {
    return view->now.switches - view->before.switches;
}

static bool is_last_holder(const GilState *gil, uint64_t state) {
    return map_value(gil->last_holder) == state;
}

/* Whether the last round's holder has been asked to let go, so that it waits from then on. */
static bool was_pressed(const GilView *view, uint64_t state) {
    return view->pressed_ns && view->before.locked && is_last_holder(&view->before, state) &&
           view->now_ns - view->pressed_ns >= (int64_t)view->now.interval_us * 1000;
}

/* What a thread's sleep says, and since when. `call` is the text of its `syscall` file. */
static Belief judge_sleep(const char *call, const Interpreter *from, const GilView *view,
                          int64_t *since_ns) {
    unsigned long long futex, timeout;
    *since_ns = (int64_t)monotonic_ns();
    if (sscanf(call, "%*d %llx %*x %*x %llx", &futex, &timeout) != 2) return NO_WAIT;
    uint64_t offset = futex - (uint64_t)from->layout.gil;
    /* A thread also sleeps on the later ones as it lets go, perhaps on its way to I/O. */
    if (offset >= offsetof(Gil, mutex)) return offset < sizeof(Gil) ? PRESUMED_WAIT : NO_WAIT;
    struct timespec deadline;
    if (read_remote(from->pid, timeout, &deadline, sizeof deadline) == sizeof deadline) {
        uint64_t asked_ns = (uint64_t)deadline.tv_sec * 1000000000u + (uint64_t)deadline.tv_nsec -
                            view->now.interval_us * 1000;
        if (asked_ns < (uint64_t)*since_ns) *since_ns = (int64_t)asked_ns;
    }
    return CERTAIN_WAIT;
}

static void begin_gil_wait(Waiter *waiter, int64_t start_ns, uint32_t node) {
    *waiter = (Waiter){PRESUMED_WAIT, start_ns, start_ns, .counted_ns = start_ns, .node = node};
}

/* The time since the last count goes to this holder. One that has let go wins only by default. */
static void count_holder(Waiter *waiter, uint32_t thread, uint32_t node, int64_t now_ns,
                         bool holds) {
    int64_t weight_ns = holds ? Py_MAX(now_ns - waiter->counted_ns, 1) : 1;
    Holder *holder = waiter->holders;
    for (Holder *other = holder; other < waiter->holders + MOST_HOLDERS; other++) {
        if (other->thread == thread ||
            (holder->thread != thread && other->total_ns < holder->total_ns))
            holder = other;
    }
    if (holder->thread != thread) *holder = (Holder){.thread = thread, .held_ns = now_ns};
    holder->total_ns += weight_ns;
    if (!node) return;
    holder->lead_ns += node == holder->node ? weight_ns : -weight_ns;
    if (holder->lead_ns <= 0)
        *holder = (Holder){holder->total_ns, -holder->lead_ns, now_ns, thread, node};
}

/* False for a wait that was only presumed, or seen too briefly to say how long it was. */
static bool finish_gil_wait(Waiter *waiter, int64_t end_ns, int64_t period_ns, GilWait *row) {
    const Holder *most = waiter->holders;
    for (const Holder *holder = most; holder < waiter->holders + MOST_HOLDERS; holder++) {
        if (holder->total_ns > most->total_ns) most = holder;
    }
    row->start_ns = waiter->start_ns;
    row->dur_ns = end_ns - waiter->start_ns;
    row->held_ns = Py_MAX(Py_MIN(most->held_ns, end_ns), waiter->start_ns);
    row->node = waiter->node;
    row->holder = most->thread;
    row->holder_node = most->node;
    waiter->belief = NO_WAIT;
    return waiter->certain_ns && row->dur_ns >= period_ns;
}
