/* The `sys.monitoring` callbacks, for automatic zones and for zones that generators own. */
#include "auto.h"

static PyObject *disable;

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
} Callback;

static PyTypeObject CallbackType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tickscope.MonitoringCallback",
    .tp_basicsize = sizeof(Callback),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(Callback, vectorcall),
    .tp_call = PyVectorcall_Call,
};

#define CALLBACK(name) \
    static PyObject *name(PyObject *Py_UNUSED(self), \
                          PyObject *const *arguments __attribute__((unused)), \
                          size_t count __attribute__((unused)), PyObject *Py_UNUSED(keywords))

/* DISABLE makes code that is filtered out run at full speed. */
HOT PyObject *answer(int outcome, bool may_disable) {
    if (unlikely(outcome == AUTO_ERROR)) return NULL;
    if (unlikely(outcome == AUTO_UNWANTED) && may_disable) return Py_NewRef(disable);
    Py_RETURN_NONE;
}

HOT int with_current_frame(int (*action)(Thread *, Frame *)) {
    if (unlikely(!load_relaxed(&auto_settings.enabled))) return AUTO_SEEN;
    PyThreadState *state = thread_state();
    Thread *thread = thread_of(state);
    Frame *frame = current_frame(state);
    return likely(thread && frame) ? action(thread, frame) : AUTO_SEEN;
}

#define push_current() with_current_frame(auto_push_frame)
#define pop_current() with_current_frame(auto_pop_frame)

CALLBACK(on_start) { return answer(push_current(), true); }
CALLBACK(on_return) { return answer(pop_current(), true); }
CALLBACK(on_unwind) { return answer(pop_current(), false); }

CALLBACK(on_resume) {
    int outcome = push_current();
    if (any_suspendable()) generator_resumed(current_frame(thread_state()));
    return answer(outcome, false);
}

/* An exception goes straight to the innermost generator, and those around it get no event. */
CALLBACK(on_throw) {
    /* Its zones may have been resumed with an inner generator's. They belong above its call. */
    if (any_suspendable()) generator_suspended(current_frame(thread_state()));
    int outcome = push_current();
    Thread *thread = any_suspendable() ? this_thread() : NULL;
    if (thread) {
        thread->checked_generator = NULL;
        suspension_check(thread);
    }
    return answer(outcome, false);
}

CALLBACK(on_yield) {
    if (any_suspendable()) generator_suspended(current_frame(thread_state()));
    return answer(pop_current(), false);
}

CALLBACK(on_call) {
    Thread *thread = PyVectorcall_NARGS(count) > 2 ? auto_thread() : NULL;
    Frame *frame = thread ? current_frame(thread_state()) : NULL;
    return answer(frame ? auto_push_c_call(thread, frame, arguments[2]) : AUTO_SEEN, true);
}

CALLBACK(on_c_return) {
    Thread *thread = PyVectorcall_NARGS(count) > 2 ? auto_thread() : NULL;
    if (thread) auto_pop_c_call(thread, current_frame(thread_state()), arguments[2]);
    Py_RETURN_NONE;
}

int tracer_init(PyObject *module) {
    static const struct {
        const char *event;
        vectorcallfunc function;
    } events[] = {
        {"PY_START", on_start},   {"PY_RETURN", on_return},  {"PY_UNWIND", on_unwind},
        {"PY_RESUME", on_resume}, {"PY_THROW", on_throw},    {"PY_YIELD", on_yield},
        {"CALL", on_call},        {"C_RETURN", on_c_return}, {"C_RAISE", on_c_return},
    };
    PyObject *monitoring = PySys_GetObject("monitoring");
    disable = monitoring ? PyObject_GetAttrString(monitoring, "DISABLE") : NULL;
    PyObject *by_event = disable && PyType_Ready(&CallbackType) == 0 ? PyDict_New() : NULL;
    int status = by_event ? PyModule_AddObjectRef(module, "MONITORING_CALLBACKS", by_event) : -1;
    for (size_t index = 0; status == 0 && index < sizeof events / sizeof *events; index++) {
        Callback *callback = PyObject_New(Callback, &CallbackType);
        if (callback) callback->vectorcall = events[index].function;
        status = callback
                     ? PyDict_SetItemString(by_event, events[index].event, (PyObject *)callback)
                     : -1;
        Py_XDECREF(callback);
    }
    Py_XDECREF(by_event);
    return status;
}

/* The callbacks above see generators too. */
int generators_init(PyObject *Py_UNUSED(module)) { return 0; }
