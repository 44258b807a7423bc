/* Waits for the GIL, seen from the interpreter's calls on the GIL's two conditions.
 *
 * While anybody waits, each holder logs its hold as it lets go. A waiter adds up that log, and
 * writes one record when its turn comes. All of this runs under the GIL's mutex, which guards the
 * state here, except `on_wait`. Nothing here may run Python code.
 */
#include "recorder.h"

#ifdef Py_GIL_DISABLED
static PyObject *watch_gil(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(argument)) {
    Py_RETURN_TRUE;
}
#else
#include "../common/gil.h"
#include "import_slots.h"
#include "peeking.h"

#include <sys/resource.h>

#define LOGGED_HOLDS 4096
#define MOST_HOLDERS 16 /* of one wait; beyond that, the least are forgotten */
#define FIRST_NOTICE_NS 20000000
#define YIELD_GAP_NS 50000  /* in which a thread that was made to let go asks again */
#define PEEK_WORTH 8        /* a hold with a peek outweighs a longer one without */
#define EARLY_PEEK_REST 400 /* times a peek's cost */
#define SECOND_PEEK_US 1000
#define TIMERS_PER_LONG_HOLD 16
#define OVERDUE_PEEK_REST 40
#define DEAREST_PEEK_NS 100000 /* any more is put down to preemption */
#define PEEK_SAVINGS_NS 200000000

typedef struct {
    uint64_t since, until, peeked_at; /* in ticks */
    uint32_t os_thread, last_stack, peeked_stack;
    bool is_overdue; /* a waiter has asked the holder to let go */
    bool has_second_peek;
} Hold;

/* A thread's part in a wait, and what it ran in its weightiest hold. */
typedef struct {
    uint64_t total, weight, held_at;
    uint32_t os_thread, stack;
} Holder;

typedef struct {
    uint64_t start; /* in ticks */
    size_t count;
    Holder holders[MOST_HOLDERS];
} Tally;

typedef struct {
    uint64_t cpu_ns;
    long sleeps;
} Usage;

typedef struct {
    enum { NOT_WAITING, YIELDED, WAITING } phase;
    uint32_t epoch;
    uint64_t next_hold, start_ns, yielded_ns, notice_after_ns;
    bool has_room; /* for its last record */
    Usage yielded_usage;
    Tally tally;
} Wait;

static Gil *gil;
static _Atomic uint32_t watched_epoch;
static _Atomic int waiter_count, yielder_count;
static _Thread_local Wait own_wait;

static Hold hold, holds[LOGGED_HOLDS];
static _Atomic uint64_t hold_count;

static int (*real_signal)(pthread_cond_t *) = pthread_cond_signal;
static int (*real_wait)(pthread_cond_t *, pthread_mutex_t *) = pthread_cond_wait;
static int (*real_timed_wait)(pthread_cond_t *, pthread_mutex_t *,
                              const struct timespec *) = pthread_cond_timedwait;

/* Once the interpreter finalises, it frees the states and frames of other threads. */
static uint32_t watching_epoch(void) {
    uint32_t epoch = load_acquire(&session.epoch);
    return epoch == load_relaxed(&watched_epoch) && !is_finalizing() ? epoch : 0;
}

/* For the thread that has the GIL. One that is ending has no state any more. */
static uint32_t own_stack(Thread *thread) {
    PyThreadState *state = PyGILState_GetThisThreadState();
    return state && state == gil->state.last_holder ? stack_of_quickly(thread, state, DEEPEST_STACK)
                                                    : 0;
}

/* The collector learns of a thread from its first block. */
static uint32_t own_os_thread(Thread *thread) {
    static _Thread_local struct {
        uint64_t identity;
        uint32_t os_thread;
    } known;
    if (unlikely(known.identity != thread->identity)) {
        if (!stream_reserve(thread, 1)) return 0;
        thread->credit++;
        known.identity = thread->identity;
        known.os_thread = (uint32_t)PyThread_get_thread_native_id();
    }
    return known.os_thread;
}

static void add_hold(Tally *tally, const Hold *added) {
    uint64_t since = Py_MAX(added->since, tally->start);
    uint64_t length = added->until > since ? added->until - since : 0;
    Holder *holder = tally->holders, *end = holder + tally->count, *least = holder;
    for (; holder < end && holder->os_thread != added->os_thread; holder++) {
        if (holder->total < least->total) least = holder;
    }
    if (holder == end) {
        if (tally->count == MOST_HOLDERS && least->total > length) return;
        holder = tally->count == MOST_HOLDERS ? least : &tally->holders[tally->count++];
        *holder = (Holder){.os_thread = added->os_thread};
    }
    holder->total += length;
    /* Where a thread lets go is mostly a call of I/O, and says little of what it did before. */
    bool is_peek_near = added->peeked_stack && added->peeked_at + length >= since;
    uint64_t weight = is_peek_near ? length * PEEK_WORTH : length;
    if (weight < holder->weight) return;
    holder->weight = weight;
    holder->stack = is_peek_near ? added->peeked_stack : added->last_stack;
    holder->held_at =
        is_peek_near && added->peeked_at >= since ? added->peeked_at : since + length / 2;
}

static void catch_up(Wait *wait) {
    uint64_t count = load_relaxed(&hold_count);
    if (count - wait->next_hold > LOGGED_HOLDS) wait->next_hold = count - LOGGED_HOLDS;
    while (wait->next_hold < count)
        add_hold(&wait->tally, &holds[wait->next_hold++ % LOGGED_HOLDS]);
}

#define WAIT_WORDS 4

/* A notice also sets room aside for the last record, so that no wait is left open by mistake. */
static void write_wait(Thread *thread, Wait *wait, const Tally *tally, uint32_t stack,
                       bool is_notice) {
    Holder most = {.held_at = tally->start};
    for (const Holder *holder = tally->holders; holder < tally->holders + tally->count; holder++) {
        if (holder->total >= most.total) most = *holder;
    }
    uint64_t body[WAIT_WORDS] = {tally->start, most.held_at, (uint64_t)stack << 32 | most.stack,
                                 (uint64_t)is_notice << 32 | most.os_thread};
    size_t words = RECORD_HEAD_WORDS + WAIT_WORDS;
    if (wait->has_room && !is_notice) thread->credit += (int64_t)words;
    size_t extra = is_notice && !wait->has_room ? words : 0;
    if (write_record(thread, RECORD_GIL_WAIT, body, WAIT_WORDS, NULL, 0, extra)) {
        wait->has_room = is_notice;
    } else if (!is_notice) {
        count_loss(dropped_events);
    }
}

static void begin_wait(Wait *wait, uint32_t epoch, uint64_t now_ns) {
    wait->epoch = epoch;
    wait->next_hold = load_relaxed(&hold_count);
    wait->start_ns = now_ns;
    wait->notice_after_ns = FIRST_NOTICE_NS;
    wait->has_room = false;
    wait->tally.count = 0;
    wait->tally.start = epoch ? now_ticks() : 0;
}

static Usage own_usage(void) {
    struct rusage usage = {0};
#ifdef RUSAGE_THREAD
    getrusage(RUSAGE_THREAD, &usage);
#endif
    return (Usage){clock_ns(CLOCK_THREAD_CPUTIME_ID), usage.ru_nvcsw};
}

/* A thread that was asked to let go waits from that moment, unless it had other plans anyway. */
static void begin_yield(Wait *wait, uint32_t epoch) {
    begin_wait(wait, epoch, wait->yielded_ns = monotonic_ns());
    wait->phase = YIELDED;
    atomic_fetch_add(&yielder_count, 1);
}

/* Returns whether it has come straight back for the GIL, though perhaps after being preempted. */
static bool end_yield(Wait *wait, uint64_t now_ns) {
    if (wait->phase != YIELDED) return false;
    wait->phase = NOT_WAITING;
    atomic_fetch_sub(&yielder_count, 1);
    if (now_ns - wait->yielded_ns < YIELD_GAP_NS) return true;
    Usage usage = own_usage();
    return usage.sleeps == wait->yielded_usage.sleeps &&
           usage.cpu_ns - wait->yielded_usage.cpu_ns < YIELD_GAP_NS;
}

/* The holder may be far from what kept the GIL by the time that it lets go. Returns the cost. */
static uint64_t peek_at_holder(Thread *thread, uint64_t now_ns) {
    uint64_t ticks = now_ticks();
    uint32_t stack = begin_peek() ? peek_stack(thread, gil->state.last_holder) : 0;
    if (stack) hold.peeked_stack = stack, hold.peeked_at = ticks;
    return Py_MIN(monotonic_ns() - now_ns, DEAREST_PEEK_NS);
}

/* Waits can begin 100,000 times a second, so these peeks have a budget. */
static bool peek_early(Thread *thread, uint64_t now_ns) {
    static uint64_t due_ns;
    if (hold.peeked_stack || now_ns + PEEK_SAVINGS_NS < due_ns) return false;
    due_ns = Py_MAX(due_ns, now_ns) + peek_at_holder(thread, now_ns) * EARLY_PEEK_REST;
    return true;
}

/* A wait often begins just as the hold does, so one waiter wakes early for another peek. Its timer
 * is not free: beyond the budget of early peeks, it is set only while holds turn out that long.
 * Returns whether the rest of the interval is still to be waited. */
static bool wait_for_second_peek(Thread *thread, bool has_peeked, const struct timespec *deadline) {
    static unsigned timers_left;
    if (gil->state.interval_us < 2 * SECOND_PEEK_US || hold.has_second_peek ||
        !(has_peeked || timers_left))
        return true;
    timers_left -= !has_peeked;
    hold.has_second_peek = true;
    uint64_t holds_before = load_relaxed(&hold_count);
    unsigned long sooner_us = gil->state.interval_us - SECOND_PEEK_US;
    struct timespec soon = {deadline->tv_sec - (time_t)(sooner_us / 1000000),
                            deadline->tv_nsec - (long)(sooner_us % 1000000) * 1000};
    if (soon.tv_nsec < 0) soon.tv_sec--, soon.tv_nsec += 1000000000;
    if (real_timed_wait(&gil->released, &gil->mutex, &soon) != ETIMEDOUT || !gil->state.locked)
        return false;
    if (holds_before == load_relaxed(&hold_count) && watching_epoch() == own_wait.epoch) {
        peek_at_holder(thread, monotonic_ns());
        timers_left = TIMERS_PER_LONG_HOLD;
    }
    return true;
}

/* The holder is about to be asked to let go, or is in one operation that cannot hear that. */
static void peek_overdue(Thread *thread) {
    static uint64_t due_ns;
    uint64_t now_ns = monotonic_ns();
    if (now_ns >= due_ns) due_ns = now_ns + peek_at_holder(thread, now_ns) * OVERDUE_PEEK_REST;
}

static PyThreadState *forker; /* some releases leave the parent's id in its state */

/* In case the wait never ends. Without the GIL, even this thread's frames may be freed. */
static void write_notice(Thread *thread, Wait *wait) {
    Hold so_far = hold;
    uint32_t stack = 0;
    if (begin_peek()) {
        unsigned long id = (unsigned long)peeker.pid;
        PyThreadState *holder = gil->state.last_holder;
        if (holder == forker || peek_at(&id, &holder->native_thread_id, sizeof id))
            so_far.os_thread = (uint32_t)id;
        stack = peek_stack(thread, PyGILState_GetThisThreadState());
    }
    so_far.until = now_ticks();
    Tally tally = wait->tally;
    add_hold(&tally, &so_far);
    write_wait(thread, wait, &tally, stack, true);
}

/* `take_gil` calls this until the GIL is free, with a deadline one switch interval away. */
static int on_timed_wait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                         const struct timespec *deadline) {
    if (condition != &gil->released) return real_timed_wait(condition, mutex, deadline);
    Wait *wait = &own_wait;
    uint32_t epoch = watching_epoch();
    if (!epoch && wait->phase != WAITING) return real_timed_wait(condition, mutex, deadline);

    uint64_t now_ns = monotonic_ns();
    bool is_new = wait->phase != WAITING, goes_on = !is_new || end_yield(wait, now_ns);
    if (is_new) atomic_fetch_add(&waiter_count, 1);
    wait->phase = WAITING;
    if (!goes_on || wait->epoch != epoch) begin_wait(wait, epoch, now_ns);
    Thread *thread = epoch ? this_thread() : NULL;
    if (thread) {
        catch_up(wait);
        if (now_ns - wait->start_ns >= wait->notice_after_ns) {
            wait->notice_after_ns = 2 * (now_ns - wait->start_ns);
            write_notice(thread, wait);
        }
    }
    uint64_t holds_before = load_relaxed(&hold_count);
    if (thread && !wait_for_second_peek(thread, peek_early(thread, now_ns), deadline)) return 0;
    int outcome = real_timed_wait(condition, mutex, deadline);
    if (thread && outcome == ETIMEDOUT && holds_before == load_relaxed(&hold_count) &&
        watching_epoch() == epoch) {
        hold.is_overdue = true;
        peek_overdue(thread);
    }
    return outcome;
}

/* A holder that was asked to let go sleeps here until another has taken over. */
static int on_wait(pthread_cond_t *condition, pthread_mutex_t *mutex) {
    uint32_t epoch = condition == &gil->taken ? watching_epoch() : 0;
    if (!epoch) return real_wait(condition, mutex);
    Wait *wait = &own_wait;
    if (wait->phase != YIELDED) begin_yield(wait, epoch);
    atomic_fetch_add(&waiter_count, 1);
    int outcome = real_wait(condition, mutex);
    atomic_fetch_sub(&waiter_count, 1);
    wait->yielded_usage = own_usage();
    wait->yielded_ns = monotonic_ns();
    return outcome;
}

static __attribute__((noinline)) int on_take(pthread_cond_t *condition) {
    int saved_errno = errno;
    Wait *wait = &own_wait;
    bool has_waited = wait->phase == WAITING;
    if (has_waited) atomic_fetch_sub(&waiter_count, 1);
    if (wait->phase == YIELDED) has_waited = end_yield(wait, monotonic_ns());
    wait->phase = NOT_WAITING;
    uint32_t epoch = watching_epoch();
    Thread *thread = has_waited && epoch && wait->epoch == epoch ? this_thread() : NULL;
    if (thread) {
        catch_up(wait);
        if (wait->tally.count || wait->has_room)
            write_wait(thread, wait, &wait->tally, own_stack(thread), false);
    }
    /* Takes that nobody waits behind are not timed. A wait counts no hold before its own start. */
    hold = (Hold){.since = epoch && load_relaxed(&waiter_count) ? now_ticks() : 0};
    errno = saved_errno;
    return real_signal(condition);
}

/* The signal comes first, so that the rest is done while a waiter wakes up. */
static __attribute__((noinline)) int on_drop(pthread_cond_t *condition) {
    int saved_errno = errno;
    Thread *thread = watching_epoch() ? this_thread() : NULL;
    if (thread) hold.until = now_ticks();
    if (thread && hold.is_overdue) { /* now, since the waiter that wakes may take this CPU */
        begin_yield(&own_wait, (uint32_t)(thread->identity >> 32));
        own_wait.yielded_usage = own_usage();
        own_wait.next_hold++;
    }
    int outcome = real_signal(condition);
    if (thread) {
        hold.os_thread = own_os_thread(thread);
        hold.last_stack = own_stack(thread);
        uint64_t count = load_relaxed(&hold_count);
        holds[count % LOGGED_HOLDS] = hold;
        store_relaxed(&hold_count, count + 1);
    }
    hold = (Hold){0};
    errno = saved_errno;
    return outcome;
}

static int on_signal(pthread_cond_t *condition) {
    int waiters = load_relaxed(&waiter_count);
    if (unlikely(waiters | load_relaxed(&yielder_count))) {
        if (condition == &gil->taken) return on_take(condition);
        if (condition == &gil->released && waiters) return on_drop(condition);
    }
    return real_signal(condition);
}

static void forget_in_child(void) {
    store_relaxed(&waiter_count, 0);
    store_relaxed(&yielder_count, 0);
    own_wait.phase = NOT_WAITING;
    hold = (Hold){0};
    forker = PyGILState_GetThisThreadState();
}

/* The GIL's place differs between releases. So it is let go once, to see what that signals. */
static _Thread_local pthread_cond_t **first_signalled;

static int on_first_signal(pthread_cond_t *condition) {
    if (first_signalled && !*first_signalled) *first_signalled = condition;
    return real_signal(condition);
}

static Gil *find_gil(void) {
    pthread_cond_t *condition = NULL;
    if (!redirect_import("pthread_cond_signal", on_first_signal, (void **)&real_signal))
        return NULL;
    first_signalled = &condition;
    PyEval_RestoreThread(PyEval_SaveThread());
    first_signalled = NULL;
    redirect_import("pthread_cond_signal", on_signal, &(void *){real_signal});
    if (!condition) return NULL;
    Gil *found = (Gil *)((char *)condition - offsetof(Gil, released));
    return found->state.last_holder == thread_state() && found->state.locked == 1 ? found : NULL;
}

/* The hooks stay for good, since a thread may be inside one at any time. */
static bool install_hooks(void) {
    if (!(gil = find_gil())) return false;
    pthread_atfork(NULL, NULL, forget_in_child);
    stacks_watch_code();
    /* With these held, no thread is in the loader to bind the same slots. */
    pthread_mutex_lock(&gil->mutex);
    pthread_mutex_lock(&gil->taken_mutex);
    bool is_hooked =
        redirect_import("pthread_cond_wait", on_wait, (void **)&real_wait) &&
        redirect_import("pthread_cond_timedwait", on_timed_wait, (void **)&real_timed_wait);
    pthread_mutex_unlock(&gil->taken_mutex);
    pthread_mutex_unlock(&gil->mutex);
    return is_hooked;
}

static PyObject *watch_gil(PyObject *Py_UNUSED(module), PyObject *arguments) {
    static bool was_tried, is_hooked;
    if (!PyArg_ParseTuple(arguments, "i", &peeker.safe_seccomp_mode)) return NULL;
    if (!was_tried) {
        was_tried = true;
        is_hooked = install_hooks();
    }
    if (is_hooked) store_relaxed(&watched_epoch, load_acquire(&session.epoch));
    return PyBool_FromLong(is_hooked);
}
#endif

int gil_init(PyObject *module) {
    static PyMethodDef functions[] = {{"watch_gil", watch_gil, METH_VARARGS, NULL}, {0}};
    return PyModule_AddFunctions(module, functions);
}
