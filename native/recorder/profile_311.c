/* Automatic zones on CPython 3.11, through the profile function. */
#include "auto.h"

static uint64_t newest_thread_id;

int profile_function(PyObject *unused, PyFrameObject *frame_object, int event, PyObject *argument);

/* A thread's state is made by its parent, so it can be hooked before it runs. Returns how many
 * threads have another profiler, which is left in place. */
static long hook_new_threads(void) {
    long busy = 0;
    uint64_t seen = newest_thread_id;
    PyThreadState *state = PyInterpreterState_ThreadHead(PyInterpreterState_Main());
    if (state) newest_thread_id = state->id;
    for (; state && state->id > seen; state = PyThreadState_Next(state)) {
        if (state->c_profilefunc) {
            busy += state->c_profilefunc != profile_function;
        } else {
            /* Set directly: the API would run audit hooks, during which threads can exit. */
            state->c_profilefunc = profile_function;
            if (!state->tracing) state->cframe->use_tracing = 255;
        }
    }
    return busy;
}

int profile_function(PyObject *Py_UNUSED(unused), PyFrameObject *frame_object, int event,
                     PyObject *argument) {
    Thread *thread = auto_thread();
    if (!thread) return 0;
    Frame *frame = frame_object->f_frame;
    int outcome = AUTO_SEEN;
    if (event == PyTrace_CALL) {
        outcome = auto_push_frame(thread, frame);
        if (any_suspendable() && frame_is_generator(frame)) generator_resumed(frame);
    } else if (event == PyTrace_RETURN) {
        if (any_suspendable() && frame_is_generator(frame)) generator_suspended(frame);
        outcome = auto_pop_frame(thread, frame);
    } else if (event == PyTrace_C_CALL) {
        if (auto_settings.c_calls) outcome = auto_push_c_call(thread, frame, argument);
    } else {
        if (auto_settings.c_calls) auto_pop_c_call(thread, frame, argument);
        hook_new_threads();
    }
    return outcome == AUTO_ERROR ? -1 : 0;
}

static PyObject *start_profiling(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    newest_thread_id = 0;
    return PyLong_FromLong(hook_new_threads());
}

static PyObject *stop_profiling(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    PyThreadState *state = PyInterpreterState_ThreadHead(PyInterpreterState_Main());
    for (; state; state = PyThreadState_Next(state)) {
        if (state->c_profilefunc != profile_function) continue;
        state->c_profilefunc = NULL;
        if (!state->c_tracefunc) state->cframe->use_tracing = 0;
    }
    Py_RETURN_NONE;
}

static PyObject *is_profiling(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyBool_FromLong(thread_state()->c_profilefunc == profile_function);
}

static PyMethodDef functions[] = {
    {"start_profiling", start_profiling, METH_NOARGS, NULL},
    {"stop_profiling", stop_profiling, METH_NOARGS, NULL},
    {"is_profiling", is_profiling, METH_NOARGS, NULL},
    {0},
};

int tracer_init(PyObject *module) { return PyModule_AddFunctions(module, functions); }
