/* The Python functions that hold the recorder's policy, and the safe way to call them. */
#pragma once

#include "interpreter.h"

#define CALLBACKS(X) X(resolve) X(name_thread) X(describe) X(decorate) X(reduce) X(new_lock)

typedef struct {
#define DECLARE_CALLBACK(name) PyObject *name;
    CALLBACKS(DECLARE_CALLBACK)
#undef DECLARE_CALLBACK
} Callbacks;

SHARED Callbacks callbacks;

#define RECURSION_HEADROOM 64

/* Calls our own Python code unseen by debuggers, coverage and other profilers, and with room to
 * run even when the program is at its recursion limit. Those functions raise nothing themselves,
 * so an exception comes from a signal handler and belongs to the program. */
static inline PyObject *call_quietly(PyObject *function, PyObject *const *arguments, size_t count,
                                     PyObject *keywords) {
    PyThreadState *state = thread_state();
    PyThreadState_EnterTracing(state);
    add_python_recursion(state, RECURSION_HEADROOM);
    add_c_recursion(state, RECURSION_HEADROOM);
    PyObject *result = PyObject_Vectorcall(function, arguments, count, keywords);
    add_c_recursion(state, -RECURSION_HEADROOM);
    add_python_recursion(state, -RECURSION_HEADROOM);
    PyThreadState_LeaveTracing(state);
    return result;
}
