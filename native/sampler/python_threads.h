/* One round of samples of a process: which threads it has, and whether each is running. */
#pragma once

#include "python_stack.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#define MOST_THREADS 20000
#define MOST_SAMPLES (1 << 21)
#define LIST_NS 100000000
#define LONGEST_WAIT_NS 250000000 /* of one row */
#define SPARE_FILES 64            /* for the rest of the collector */

typedef struct {
    uint64_t state;
    uint32_t id;
    int status_file, schedule_file;
    int64_t seen_ns;
    char schedule[64]; /* as it was when the thread began to wait */
    Sample wait;       /* goes on growing while nothing changes */
    Guess guess;
    bool is_listed;
} Thread;

typedef struct {
    Interpreter interpreter;
    VECTOR(Thread) threads;
    Map places; /* in `threads`, plus one, by the system's id */
    uint64_t newest_state, newest_id;
    int64_t listed_ns, seen_ns;
    int obstacle; /* an errno that has kept samples from being taken */
} Target;

typedef struct {
    Walker walker;
    VECTOR(Sample) samples;
    uint64_t torn;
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

static void drop_thread(Harvest *harvest, Thread *thread) {
    keep(harvest, &thread->wait);
    close(thread->status_file);
    if (thread->schedule_file >= 0) close(thread->schedule_file);
}

static bool list_thread(Target *target, uint64_t state, uint32_t id) {
    size_t place = map_get(&target->places, id);
    if (!place) {
        pid_t pid = target->interpreter.pid;
        Thread thread = {
            .id = id, .status_file = open_task_file(pid, id, "stat"), .seen_ns = target->seen_ns};
        if (thread.status_file < 0 && errno == EMFILE) target->obstacle = EMFILE;
        if (thread.status_file < 0) return false;
        if (!vector_reserve(&target->threads, 1) ||
            !map_set(&target->places, id, place = target->threads.count + 1))
            return close(thread.status_file), false;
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
            drop_thread(harvest, thread);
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

/* This file changes whenever the thread gets a CPU, and is cheaper to read than a stack. */
static bool has_not_run(Thread *thread) {
    char schedule[sizeof thread->schedule] = {0};
    bool is_known = pread(thread->schedule_file, schedule, sizeof schedule, 0) > 6;
    bool is_same = is_known && !memcmp(schedule, thread->schedule, sizeof schedule);
    memcpy(thread->schedule, schedule, sizeof schedule);
    return is_same;
}

/* A sample stands for the time since the thread's last one, so a missed round skews nothing. */
static void sample_thread(Harvest *harvest, Target *target, Thread *thread) {
    bool was_waiting = thread->wait.is_waiting;
    Sample sample = thread->wait;
    if (!was_waiting || !has_not_run(thread)) {
        char state = read_state(thread);
        sample = (Sample){
            .process = target->interpreter.id, .thread = thread->id, .is_waiting = state != 'R'};
        if (!state || !read_stack(&harvest->walker, &target->interpreter, thread->state,
                                  &thread->guess, &sample)) {
            harvest->torn += state && !sample.is_waiting && read_state(thread) == 'R';
            target->listed_ns = sample.node = sample.is_waiting = 0;
        }
    }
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

static void sample_target(Harvest *harvest, Target *target) {
    int64_t now_ns = (int64_t)monotonic_ns();
    harvest->walker.now_ns = (uint64_t)now_ns;
    harvest->walker.pages.pid = target->interpreter.pid;
    list_threads(harvest, target, now_ns);
    for (size_t index = 0; index < target->threads.count; index++)
        sample_thread(harvest, target, &target->threads.items[index]);
    target->seen_ns = now_ns;
}

static void free_target(Harvest *harvest, Target *target) {
    while (target->threads.count)
        drop_thread(harvest, &target->threads.items[--target->threads.count]);
    map_each(slot, &target->interpreter.codes) free(map_pointer(slot->value));
    map_free(&target->interpreter.codes);
    map_free(&target->places);
    vector_free(&target->threads);
}
