/* One round of samples of a process: which threads it has, and whether each is running. */
#pragma once

#include "gil_waiters.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#define MOST_THREADS 20000
#define MOST_SAMPLES (1 << 21)
#define LIST_NS 100000000
#define LONGEST_WAIT_NS 250000000 /* of one row */
#define CALL_BYTES 192
#define FEW_FILES 128  /* until then, a thread keeps a third one open */
#define SPARE_FILES 64 /* for the rest of the collector */

typedef struct {
    uint64_t state;
    uint32_t id;
    int status_file, schedule_file, call_file;
    int64_t seen_ns;
    int64_t free_ns;   /* no new wait for the GIL began before this */
    char schedule[64]; /* as it was when the thread began to wait */
    Sample wait;       /* goes on growing while nothing changes */
    Guess guess;
    Waiter waiter;
    bool is_listed, has_run;
    bool is_sleep_known; /* whether it is on the GIL has been looked up */
} Thread;

typedef struct {
    Interpreter interpreter;
    VECTOR(Thread) threads;
    Map places; /* in `threads`, plus one, by the system's id */
    uint64_t newest_state, newest_id;
    int64_t listed_ns, seen_ns;
    GilView gil;
    int obstacle; /* an errno that has kept samples from being taken */
} Target;

typedef struct {
    Walker walker;
    VECTOR(Sample) samples;
    VECTOR(GilWait) gil_waits;
    uint64_t torn;
    int64_t period_ns;
} Harvest;

static void keep(Harvest *harvest, Sample *sample) {
    if (sample->weight_ns && sample->node && harvest->samples.count < MOST_SAMPLES &&
        vector_reserve(&harvest->samples, 1)) {
        harvest->samples.items[harvest->samples.count++] = *sample;
    }
    sample->weight_ns = 0;
}

static int open_task_file(pid_t pid, uint32_t id, const char *name) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%u/%s", (int)pid, id, name);
    struct rlimit limit;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0 || getrlimit(RLIMIT_NOFILE, &limit) || (rlim_t)file + SPARE_FILES < limit.rlim_cur)
        return file;
    close(file);
    return errno = EMFILE, -1;
}

static void end_gil_wait(Harvest *harvest, const Target *target, Thread *thread, int64_t end_ns,
                         bool is_open) {
    GilWait row = {.process = target->interpreter.id, .thread = thread->id, .is_open = is_open};
    if (thread->waiter.belief) thread->free_ns = Py_MAX(thread->free_ns, end_ns);
    if (thread->waiter.belief &&
        finish_gil_wait(&thread->waiter, end_ns, harvest->period_ns, &row) &&
        harvest->gil_waits.count < MOST_GIL_WAITS && vector_reserve(&harvest->gil_waits, 1)) {
        harvest->gil_waits.items[harvest->gil_waits.count++] = row;
    }
}

static void drop_thread(Harvest *harvest, const Target *target, Thread *thread, bool is_open) {
    end_gil_wait(harvest, target, thread, thread->waiter.seen_ns, is_open);
    keep(harvest, &thread->wait);
    close(thread->status_file);
    if (thread->schedule_file >= 0) close(thread->schedule_file);
    if (thread->call_file >= 0) close(thread->call_file);
}

static bool list_thread(Target *target, uint64_t state, uint32_t id) {
    size_t place = map_get(&target->places, id);
    if (!place) {
        pid_t pid = target->interpreter.pid;
        Thread thread = {.id = id,
                         .status_file = open_task_file(pid, id, "stat"),
                         .seen_ns = target->seen_ns,
                         .free_ns = target->seen_ns};
        if (thread.status_file < 0 && errno == EMFILE) target->obstacle = EMFILE;
        if (thread.status_file < 0) return false;
        if (!vector_reserve(&target->threads, 1) ||
            !map_set(&target->places, id, place = target->threads.count + 1))
            return close(thread.status_file), false;
        thread.call_file = -1;
        thread.schedule_file = open_task_file(pid, id, "schedstat");
        target->threads.items[target->threads.count++] = thread;
    }
    /* A state that is being made bears its maker's id, and lies ahead of the maker's own. */
    target->threads.items[place - 1].state = state;
    return target->threads.items[place - 1].is_listed = true;
}

/* New threads join at the head of the list, so the rest of it is read only now and then. */
static void list_threads(Harvest *harvest, Target *target, int64_t now_ns) {
    const Layout *layout = &target->interpreter.layout;
    Pages *pages = &harvest->walker.pages;
    uint64_t state = 0, id = 0;
    if (!read_remote(pages->pid, (uint64_t)layout->thread_list, &state, 8) && errno == EPERM)
        target->obstacle = EPERM;
    if (state) read_remote(pages->pid, state + (uint64_t)layout->thread_id, &id, 8);
    if (state == target->newest_state && id == target->newest_id &&
        now_ns < target->listed_ns + LIST_NS)
        return;
    target->newest_state = state;
    target->newest_id = id;
    target->listed_ns = now_ns;
    pages->count = 0;
    bool fine = true;
    for (size_t index = 0; index < target->threads.count; index++)
        target->threads.items[index].is_listed = false;
    for (int count = 0; state && fine && count < MOST_THREADS; count++) {
        id = word_at(pages, state, layout->thread_id, &fine);
        uint64_t next = word_at(pages, state, layout->thread_next, &fine);
        /* Some releases keep the parent's id after a fork. */
        if (fine && id && !list_thread(target, state, (uint32_t)id) && !next && !count)
            list_thread(target, state, (uint32_t)pages->pid);
        if (!id) target->listed_ns = 0; /* it has not started yet */
        state = next;
    }
    size_t kept = 0;
    for (size_t index = 0; index < target->threads.count; index++) {
        Thread *thread = &target->threads.items[index];
        if (thread->is_listed) {
            map_probe(&target->places, thread->id)->value = kept + 1;
            target->threads.items[kept++] = *thread;
        } else {
            map_delete(&target->places, thread->id);
            drop_thread(harvest, target, thread, !target->gil.now.last_holder);
        }
    }
    target->threads.count = kept;
}

/* The letter that the kernel gives, or 0 if the thread is gone. */
static char read_state(const Thread *thread) {
    char status[96];
    ssize_t length = pread(thread->status_file, status, sizeof status, 0);
    for (ssize_t place = length - 3; place > 0; place--) {
        if (status[place] == ')') return status[place + 2];
    }
    return 0;
}

/* The same, and the system call that it sleeps in. That stays empty if the kernel does not tell. */
static char read_call(pid_t pid, Thread *thread, char call[CALL_BYTES]) {
    if (thread->call_file < 0) thread->call_file = open_task_file(pid, thread->id, "syscall");
    ssize_t length = pread(thread->call_file, call, CALL_BYTES - 1, 0);
    call[length > 0 ? length : 0] = 0;
    if (thread->call_file >= FEW_FILES) close(thread->call_file), thread->call_file = -1;
    return length <= 0 ? read_state(thread) : call[0] == 'r' ? 'R' : 'S';
}

/* This file changes whenever the thread gets a CPU, and is cheaper to read than a stack. */
static bool has_not_run(Thread *thread) {
    char schedule[sizeof thread->schedule] = {0};
    bool is_known = pread(thread->schedule_file, schedule, sizeof schedule - 1, 0) > 6;
    bool is_same = is_known && !memcmp(schedule, thread->schedule, sizeof schedule);
    memcpy(thread->schedule, schedule, sizeof schedule);
    return is_same;
}

static uint64_t run_ns_of(const Thread *thread) { return strtoull(thread->schedule, NULL, 10); }

static uint64_t runs_of(const Thread *thread) {
    const char *last = strrchr(thread->schedule, ' ');
    return last ? strtoull(last, NULL, 10) : 0;
}

static void note_usage(Thread *thread) {
    thread->waiter.run_ns = run_ns_of(thread);
    thread->waiter.runs = runs_of(thread);
}

/* Somewhere since it was last seen waiting. */
static void end_unseen_gil_wait(Harvest *harvest, const Target *target, Thread *thread,
                                int64_t latest_ns) {
    int64_t seen_ns = thread->waiter.seen_ns;
    end_gil_wait(harvest, target, thread, seen_ns + Py_MAX(latest_ns - seen_ns, 0) / 2, false);
}

/* For a thread that is asleep. */
static void look_up_sleep(Harvest *harvest, const Target *target, Thread *thread, uint32_t node,
                          const char *call) {
    const GilView *gil = &target->gil;
    Waiter *waiter = &thread->waiter;
    int64_t since_ns;
    Belief belief = judge_sleep(call, &target->interpreter, gil, &since_ns);
    thread->is_sleep_known = true;
    if (!belief && waiter->belief == PRESUMED_WAIT && switches_in(gil) < 2)
        end_gil_wait(harvest, target, thread, waiter->certain_ns, false);
    if (!belief || node != waiter->node) end_unseen_gil_wait(harvest, target, thread, since_ns);
    if (!belief) return;
    if (!waiter->belief) {
        begin_gil_wait(waiter, Py_MAX(since_ns, thread->free_ns), node);
    } else if (belief == CERTAIN_WAIT && switches_in(gil) >= 2 && since_ns > waiter->seen_ns) {
        waiter->asked_again_ns = since_ns;
        waiter->has_worked =
            run_ns_of(thread) - waiter->run_ns > (runs_of(thread) - waiter->runs) * IDLE_WAKING_NS;
    }
    waiter->belief = belief;
    note_usage(thread);
}

/* For a thread that is on a CPU or ready for one, and has not got the GIL. */
static void presume_wait(Harvest *harvest, const Target *target, Thread *thread, uint32_t node) {
    Waiter *waiter = &thread->waiter;
    if (waiter->belief &&
        (node != waiter->node || run_ns_of(thread) > waiter->run_ns + BRIEF_RUN_NS)) {
        end_unseen_gil_wait(harvest, target, thread, target->gil.now_ns);
    } else if (waiter->belief) {
        waiter->belief = PRESUMED_WAIT;
    } else if (was_pressed(&target->gil, thread->state)) {
        begin_gil_wait(waiter, (target->gil.before_ns + target->gil.now_ns) / 2, node);
        note_usage(thread);
    }
}

/* The last sample again, if nothing can have changed. */
static Sample look_at(Harvest *harvest, Target *target, Thread *thread) {
    const GilView *gil = &target->gil;
    Waiter *waiter = &thread->waiter;
    Sample sample = thread->wait;
    bool is_last = is_last_holder(&gil->now, thread->state), holds = is_last && gil->now.locked;
    if (waiter->belief && (holds || (is_last && switches_in(gil)))) {
        waiter->certain_ns = gil->now_ns;
        end_unseen_gil_wait(harvest, target, thread, gil->now_ns);
        sample.is_waiting = false;
    }
    thread->has_run = false;
    if (waiter->belief == CERTAIN_WAIT && switches_in(gil) < 2 && gil->is_holder_listed)
        return sample;
    bool may_wait = !holds && (gil->now.locked > 0 || gil->waiters);
    bool is_same = (sample.is_waiting || may_wait) && has_not_run(thread) && sample.is_waiting;
    bool is_ready = waiter->belief == PRESUMED_WAIT;
    char call[CALL_BYTES] = "";
    if (!is_same || is_ready || (may_wait && !thread->is_sleep_known)) {
        char state =
            may_wait ? read_call(target->interpreter.pid, thread, call) : read_state(thread);
        is_ready = state == 'R';
        thread->has_run = !is_same;
        thread->is_sleep_known = false;
        sample = (Sample){.process = target->interpreter.id, .thread = thread->id};
        if (!state || !read_stack(&harvest->walker, &target->interpreter, thread->state,
                                  &thread->guess, &sample)) {
            harvest->torn += is_ready && read_state(thread) == 'R';
            target->listed_ns = sample.node = 0;
            end_gil_wait(harvest, target, thread, waiter->seen_ns, !state && !gil->now.last_holder);
            return sample;
        }
    }
    if (may_wait && is_ready) presume_wait(harvest, target, thread, sample.node);
    if (may_wait && !is_ready && !thread->is_sleep_known)
        look_up_sleep(harvest, target, thread, sample.node, call);
    if (holds || (!waiter->belief && thread->is_sleep_known)) thread->free_ns = gil->now_ns;
    sample.is_waiting = !is_ready || waiter->belief;
    return sample;
}

/* A sample stands for the time since the thread's last one, so a missed round skews nothing. */
static void sample_thread(Harvest *harvest, Target *target, Thread *thread) {
    bool was_waiting = thread->wait.is_waiting;
    Sample sample = look_at(harvest, target, thread);
    sample.time_ns = (int64_t)monotonic_ns();
    sample.weight_ns = sample.time_ns - thread->seen_ns;
    thread->seen_ns = sample.time_ns;
    if (sample.is_waiting && was_waiting && sample.node == thread->wait.node &&
        thread->wait.weight_ns && thread->wait.weight_ns + sample.weight_ns <= LONGEST_WAIT_NS) {
        thread->wait.weight_ns += sample.weight_ns;
        return;
    }
    keep(harvest, &thread->wait);
    thread->wait = sample;
    if (!sample.is_waiting) keep(harvest, &thread->wait);
}

/* Returns the last holder, if that is a thread of the main interpreter. */
static const Thread *read_gil(Target *target, int64_t now_ns) {
    GilView *gil = &target->gil;
    const Thread *holder = NULL;
    gil->before = gil->now;
    gil->before_ns = gil->now_ns;
    gil->now_ns = now_ns;
    uint64_t address = (uint64_t)target->interpreter.layout.gil;
    if (!address || target->threads.count < 2 ||
        read_remote(target->interpreter.pid, address, &gil->now, sizeof gil->now) !=
            sizeof gil->now)
        gil->now = (GilState){0};
    for (size_t index = 0; !holder && index < target->threads.count; index++) {
        if (is_last_holder(&gil->now, target->threads.items[index].state))
            holder = &target->threads.items[index];
    }
    gil->is_holder_listed = holder;
    return holder;
}

static void count_gil_waits(Harvest *harvest, Target *target, const Thread *holder) {
    GilView *gil = &target->gil;
    Thread *const first = target->threads.items, *const end = first + target->threads.count;
    unsigned others = 0; /* that may have had the GIL between the two rounds' holders */
    for (const Thread *thread = first; thread < end; thread++)
        others +=
            thread->has_run && thread != holder && !is_last_holder(&gil->before, thread->state);
    bool is_between = switches_in(gil) == 2 || gil->now.last_holder == gil->before.last_holder;
    if (switches_in(gil) || !gil->now.locked) gil->pressed_ns = 0;
    gil->waiters = 0;
    for (Thread *thread = first; thread < end; thread++) {
        Waiter *waiter = &thread->waiter;
        if (!waiter->belief) continue;
        if (waiter->asked_again_ns && (waiter->has_worked || (is_between && others == 1))) {
            int64_t start_ns = waiter->asked_again_ns;
            end_gil_wait(harvest, target, thread, start_ns, false);
            begin_gil_wait(waiter, start_ns, waiter->node);
            waiter->belief = CERTAIN_WAIT;
            note_usage(thread);
        }
        waiter->asked_again_ns = 0;
        if (holder && holder != thread)
            count_holder(waiter, holder->id, holder->wait.node, gil->now_ns, gil->now.locked);
        waiter->seen_ns = waiter->counted_ns = Py_MAX(gil->now_ns, waiter->start_ns);
        if (waiter->belief == CERTAIN_WAIT) waiter->certain_ns = waiter->seen_ns;
        gil->waiters++;
    }
    if (gil->waiters && gil->now.locked && !gil->pressed_ns) gil->pressed_ns = gil->before_ns;
}

static void sample_target(Harvest *harvest, Target *target) {
    int64_t now_ns = (int64_t)monotonic_ns();
    harvest->walker.now_ns = (uint64_t)now_ns;
    harvest->walker.pages.pid = target->interpreter.pid;
    list_threads(harvest, target, now_ns);
    const Thread *holder = read_gil(target, now_ns);
    for (size_t index = 0; index < target->threads.count; index++)
        sample_thread(harvest, target, &target->threads.items[index]);
    count_gil_waits(harvest, target, holder);
    target->seen_ns = now_ns;
}

/* Ends all that names a node or a code. The next round takes the waits up again. */
static void forget_stacks(Harvest *harvest, Target *target) {
    for (size_t index = 0; index < target->threads.count; index++) {
        Thread *thread = &target->threads.items[index];
        end_gil_wait(harvest, target, thread, thread->waiter.seen_ns, false);
        keep(harvest, &thread->wait);
        thread->wait = (Sample){0};
    }
    map_each(slot, &target->interpreter.codes) free(map_pointer(slot->value));
    map_free(&target->interpreter.codes);
}

static void free_target(Harvest *harvest, Target *target) {
    while (target->threads.count)
        drop_thread(harvest, target, &target->threads.items[--target->threads.count], true);
    forget_stacks(harvest, target);
    map_free(&target->places);
    vector_free(&target->threads);
}
