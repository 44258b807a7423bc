/* Greenlets, by the trace function that each thread may have. The program's own goes behind ours.
 */
#include "fibers.h"
#include "slots.h"

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    PyObject *programs; /* its trace function, or None */
} Tracer;

static PyTypeObject TracerType, *greenlet_type;
static PyObject *greenlet_module, *run_keyword, *gevent_run;
static PyCFunction original_gettrace, original_settrace;
static PyGetSetDef *dead, *parent;
static initproc original_init;

static bool field_is(PyObject *greenlet, const PyGetSetDef *field, PyObject *expected) {
    PyObject *value = field->get(greenlet, field->closure);
    if (!value) PyErr_Clear();
    Py_XDECREF(value);
    return value == expected;
}

static bool is_main(PyObject *greenlet) { return field_is(greenlet, parent, Py_None); }

/* Greenlets have no names, so they go by their function, or else by their class. */
static void describe(Fiber *fiber, PyObject *greenlet, PyObject *function) {
    PyCodeObject *code = function ? code_behind(function) : NULL;
    PyObject *name = code ? Py_NewRef(code->co_qualname) : PyType_GetQualName(Py_TYPE(greenlet));
    if (!name) PyErr_Clear();
    fiber_describe(fiber, name, code);
    Py_XDECREF(name);
}

/* gevent keeps the function in the instance, and a subclass has it as a method. */
static void describe_late(Fiber *fiber, PyObject *greenlet) {
    PyObject *own = PyObject_GenericGetDict(greenlet, NULL);
    if (!own) PyErr_Clear();
    PyObject *function = own ? PyDict_GetItem(own, gevent_run) : NULL;
    if (!function) function = _PyType_Lookup(Py_TYPE(greenlet), gevent_run);
    if (!function || !code_behind(function))
        function = _PyType_Lookup(Py_TYPE(greenlet), run_keyword);
    describe(fiber, greenlet, function);
    Py_XDECREF(own);
}

static int enter(PyObject *greenlet, unsigned flags) {
    Fiber *fiber = fiber_of(greenlet);
    if (!fiber && !(fiber = fiber_adopt(greenlet, FIBER_GREENLET, false))) return -1;
    if (!fiber->name) describe_late(fiber, greenlet);
    fiber_enter(fiber, flags);
    return 0;
}

static int on_switch(PyObject *origin, PyObject *target) {
    bool is_home = is_main(target);
    Fiber *left = fiber_of(origin);
    if (left) {
        bool has_ended = field_is(origin, dead, Py_True);
        (has_ended ? fiber_end : fiber_leave)(left, is_home ? FIBER_DISPLACES : 0);
    }
    return is_home || !is_following_tasks() ? 0 : enter(target, left ? 0 : FIBER_DISPLACES);
}

static PyObject *trace(PyObject *self, PyObject *const *arguments, size_t count,
                       PyObject *keywords) {
    PyObject *pair = PyVectorcall_NARGS(count) == 2 ? arguments[1] : Py_None;
    if (PyTuple_CheckExact(pair) && PyTuple_GET_SIZE(pair) == 2 &&
        PyObject_TypeCheck(PyTuple_GET_ITEM(pair, 0), greenlet_type) &&
        PyObject_TypeCheck(PyTuple_GET_ITEM(pair, 1), greenlet_type) &&
        on_switch(PyTuple_GET_ITEM(pair, 0), PyTuple_GET_ITEM(pair, 1)) < 0) {
        return NULL;
    }
    if (((Tracer *)self)->programs == Py_None) Py_RETURN_NONE;
    PyObject *programs = Py_NewRef(((Tracer *)self)->programs);
    PyObject *result = PyObject_Vectorcall(programs, arguments, count, keywords);
    Py_DECREF(programs);
    return result;
}

static void tracer_dealloc(Tracer *self) {
    Py_DECREF(self->programs);
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject TracerType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tickscope.GreenletTracer",
    .tp_basicsize = sizeof(Tracer),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(Tracer, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_dealloc = (destructor)tracer_dealloc,
};

static PyObject *gettrace(PyObject *module, PyObject *unused) {
    PyObject *present = original_gettrace(module, unused);
    if (present && Py_IS_TYPE(present, &TracerType))
        Py_SETREF(present, Py_NewRef(((Tracer *)present)->programs));
    return present;
}

static PyObject *settrace(PyObject *module, PyObject *arguments) {
    PyObject *present = original_gettrace(module, NULL), *before;
    if (!present) return NULL;
    if (Py_IS_TYPE(present, &TracerType) && PyTuple_GET_SIZE(arguments) == 1) {
        before = ((Tracer *)present)->programs;
        ((Tracer *)present)->programs = Py_NewRef(PyTuple_GET_ITEM(arguments, 0));
    } else {
        before = original_settrace(module, arguments);
    }
    Py_DECREF(present);
    return before;
}

static int trace_this_thread(void) {
    PyObject *present = original_gettrace(greenlet_module, NULL);
    if (!present) return -1;
    bool is_traced = Py_IS_TYPE(present, &TracerType);
    Tracer *tracer = is_traced ? NULL : PyObject_New(Tracer, &TracerType);
    if (!tracer) {
        Py_DECREF(present);
        return is_traced ? 0 : -1;
    }
    tracer->vectorcall = trace;
    tracer->programs = present;
    PyObject *arguments = Py_BuildValue("(N)", tracer);
    PyObject *before = arguments ? original_settrace(greenlet_module, arguments) : NULL;
    Py_XDECREF(arguments);
    Py_XDECREF(before);
    return before ? 0 : -1;
}

static int init(PyObject *greenlet, PyObject *arguments, PyObject *keywords) {
    int status = original_init(greenlet, arguments, keywords);
    if (status < 0 || !is_following_tasks() || is_finalizing()) return status;
    Fiber *fiber = trace_this_thread() < 0 ? NULL : fiber_adopt(greenlet, FIBER_GREENLET, true);
    if (!fiber) return -1;
    PyObject *function = PyTuple_GET_SIZE(arguments) ? PyTuple_GET_ITEM(arguments, 0)
                         : keywords                  ? PyDict_GetItem(keywords, run_keyword)
                                                     : NULL;
    if (function && code_behind(function)) describe(fiber, greenlet, function);
    return 0;
}

static PyGetSetDef *field_of(PyTypeObject *type, const char *name) {
    PyObject *found = own_member(type, name);
    bool is_field = found && Py_IS_TYPE(found, &PyGetSetDescr_Type);
    return is_field ? ((PyGetSetDescrObject *)found)->d_getset : NULL;
}

/* Takes the module and the running greenlet, from which this thread is followed. */
static PyObject *hook_greenlets(PyObject *Py_UNUSED(self), PyObject *arguments) {
    PyObject *module, *running;
    PyTypeObject *type;
    if (!PyArg_ParseTuple(arguments, "O!O!O", &PyModule_Type, &module, &PyType_Type, &type,
                          &running))
        return NULL;
    if (!original_init) {
        PyObject *names = PyModule_GetDict(module);
        PyMethodDef *getting = definition_of(PyDict_GetItemString(names, "gettrace"), METH_NOARGS);
        PyMethodDef *setting = definition_of(PyDict_GetItemString(names, "settrace"), METH_VARARGS);
        if (!getting || !setting || !(dead = field_of(type, "dead")) ||
            !(parent = field_of(type, "parent"))) {
            Py_RETURN_FALSE;
        }
        greenlet_module = Py_NewRef(module);
        greenlet_type = (PyTypeObject *)Py_NewRef(type);
        replace_slot(getting->ml_meth, gettrace, original_gettrace);
        replace_slot(setting->ml_meth, settrace, original_settrace);
        if (replace_init(type, init, &original_init) < 0) return NULL;
    }
    if (!PyObject_TypeCheck(running, greenlet_type)) Py_RETURN_FALSE;
    if (trace_this_thread() < 0) return NULL;
    Fiber *stale = fiber_of(running);
    if (stale) fiber_leave(stale, 0); /* its turn began in another recording */
    return !is_main(running) && enter(running, FIBER_DISPLACES) < 0 ? NULL : Py_NewRef(Py_True);
}

int greenlets_init(PyObject *module) {
    static PyMethodDef functions[] = {{"hook_greenlets", hook_greenlets, METH_VARARGS, NULL}, {0}};
    run_keyword = PyUnicode_InternFromString("run");
    gevent_run = PyUnicode_InternFromString("_run");
    if (!run_keyword || !gevent_run || PyType_Ready(&TracerType) < 0) return -1;
    return PyModule_AddFunctions(module, functions);
}
