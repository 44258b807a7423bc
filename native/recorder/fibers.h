/* A task, greenlet or fiber: something that takes turns on threads. */
#pragma once

#include "recorder.h"

typedef struct Fiber {
    PyObject_HEAD
    unsigned kind;
    PyObject *name;     /* a str, or NULL */
    PyCodeObject *code; /* of its function, or NULL */
    PyObject *owner;    /* a weak reference to the task or greenlet, or NULL */
    const void *owner_address;

    uint64_t audience; /* epoch << 32 | pid of the collector that was told of it */
    uint32_t id, step;
    uint64_t last_identity; /* of the thread that wrote its last event */
    uint64_t turn_identity; /* of the thread that set room aside for leaving, or 0 */
    Thread *turn_thread;
    bool is_running;
} Fiber;

SHARED _Atomic bool follows_tasks;

/* Hooks stay for the life of the process, and other interpreters share some of them. */
HOT bool is_following_tasks(void) {
    return recording() && load_relaxed(&follows_tasks) &&
           thread_state()->interp == PyInterpreterState_Main();
}

/* A new reference. It ends when that goes. */
Fiber *fiber_by_hand(PyObject *name, PyObject *function);

/* These give references that last until the owner goes or the fiber ends. Adopting `is_new` records
 * the caller as the creator. It fails only for memory or a signal. */
Fiber *fiber_of(PyObject *owner);
Fiber *fiber_adopt(PyObject *owner, unsigned kind, bool is_new);

/* None of these runs Python code, or touches a pending exception. */
PyCodeObject *code_behind(PyObject *function_or_coroutine);
void fiber_describe(Fiber *fiber, PyObject *name, PyCodeObject *code); /* NULL keeps what was */
bool fiber_enter(Fiber *fiber, unsigned flags); /* false if it is running already */
void fiber_leave(Fiber *fiber, unsigned flags);
void fiber_end(Fiber *fiber, unsigned flags);
