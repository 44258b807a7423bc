/* Stand-ins for the generators and coroutines of decorated functions.
 *
 * A generator gets a zone for each resume. A coroutine gets one zone, suspended while it awaits.
 * An async generator gets such a zone for each item. No Python frame is added.
 * Under `fiber`, each step of any of them is a turn instead.
 */
#include "fibers.h"
#include "suspension.h"

typedef struct {
    PyObject_HEAD
    PyObject *inner;
    Marked *marked; /* NULL if it has a fiber */
    Fiber *fiber;
    PyObject *arguments; /* waiting for the first zone, or NULL */
    ZoneRef zone;        /* suspended between steps */
    int refund;          /* of the step under way */
    bool started, finished, is_item;
    _Atomic bool stepping;
    PyObject *weak_references;
} Proxy;

static PyTypeObject GeneratorType, CoroutineType, AsyncGeneratorType;

static Proxy *proxy_alloc(PyTypeObject *type, Marked *marked, PyObject *inner, const ZoneRef *begun,
                          PyObject *arguments) {
    Proxy *self = (Proxy *)PyType_GenericAlloc(type, 0);
    if (!self) {
        Py_DECREF(inner);
        return NULL;
    }
    self->inner = inner;
    self->marked = (Marked *)Py_XNewRef(marked);
    self->arguments = Py_XNewRef(arguments);
    self->zone = *begun;
    return self;
}

static bool is_proxy(PyObject *object) {
    PyTypeObject *type = Py_TYPE(object);
    return type == &GeneratorType || type == &CoroutineType || type == &AsyncGeneratorType;
}

bool is_resumable(PyObject *object) {
    return PyGen_CheckExact(object) || PyCoro_CheckExact(object) || PyAsyncGen_CheckExact(object) ||
           is_proxy(object);
}

static PyTypeObject *proxy_type_for(PyObject *inner) {
    if (is_proxy(inner)) return Py_TYPE(inner);
    if (PyAsyncGen_CheckExact(inner)) return &AsyncGeneratorType;
    if (PyCoro_CheckExact(inner)) return &CoroutineType;
    PyObject *code = PyObject_GetAttrString(inner, "gi_code");
    bool awaitable = code && ((PyCodeObject *)code)->co_flags & CO_ITERABLE_COROUTINE;
    Py_XDECREF(code);
    PyErr_Clear();
    return awaitable ? &CoroutineType : &GeneratorType;
}

PyObject *proxy_new(Marked *marked, PyObject *inner, const ZoneRef *begun, PyObject *arguments) {
    return (PyObject *)proxy_alloc(proxy_type_for(inner), marked, inner, begun, arguments);
}

PyObject *proxy_in_fiber(PyObject *inner, Fiber *fiber) {
    Proxy *self = (Proxy *)proxy_new(NULL, inner, &(ZoneRef){0}, NULL);
    if (!self) Py_DECREF(fiber);
    if (self) self->fiber = fiber;
    return (PyObject *)self;
}

PyObject *behind_proxies(PyObject *object) {
    while (is_proxy(object)) object = ((Proxy *)object)->inner;
    return object;
}

/* 1 if this call is a step to time, 0 if it only passes through, -1 on error. */
static int step_enter(Proxy *self) {
    if (self->finished || atomic_exchange(&self->stepping, true)) return 0;
    if ((self->refund = deep_call_enter()) < 0) {
        store_release(&self->stepping, false);
        return -1;
    }
    self->started = true;
    if (self->fiber) return fiber_enter(self->fiber, 0), 1;
    Thread *thread = this_thread();
    if (!thread) return 1;
    suspension_catch_up(thread);
    if (is_current(self->zone.identity)) {
        zone_step(&self->zone, RECORD_RESUME);
    } else {
        uint32_t site = marked_site(self->marked, thread);
        zone_begin_at(thread, site, &self->marked->options, &self->zone);
        if (site & SITE_ERROR || write_arguments(&self->zone, self->arguments) < 0) {
            zone_end(thread, &self->zone);
            self->zone.identity = 0;
            deep_call_leave(self->refund);
            store_release(&self->stepping, false);
            return -1;
        }
        Py_CLEAR(self->arguments);
    }
    thread->marked_code = self->marked->code;
    return 1;
}

static void step_leave(Proxy *self, bool yielded) {
    Thread *thread = locals.thread;
    if (self->fiber) {
        bool has_failed = PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_StopIteration);
        (yielded || (self->is_item && !has_failed) ? fiber_leave : fiber_end)(self->fiber, 0);
    } else if (yielded && Py_IS_TYPE(self, &CoroutineType)) {
        zone_step(&self->zone, RECORD_SUSPEND);
    } else {
        zone_end(thread, &self->zone);
        self->zone.identity = 0;
    }
    if (thread) thread->marked_code = NULL;
    deep_call_leave(self->refund);
    store_release(&self->stepping, false);
}

static PySendResult proxy_send_slot(Proxy *self, PyObject *value, PyObject **result) {
    int timed = step_enter(self);
    *result = NULL;
    if (timed < 0) return PYGEN_ERROR;
    PySendResult outcome = PyIter_Send(self->inner, value, result);
    if (timed) {
        step_leave(self, outcome == PYGEN_NEXT);
        self->finished = outcome == PYGEN_RETURN;
    }
    return outcome;
}

static PyObject *proxy_send(Proxy *self, PyObject *value) {
    PyObject *result;
    if (proxy_send_slot(self, value, &result) != PYGEN_RETURN) return result;
    /* Built by hand, or a returned tuple would be taken for the exception's arguments. */
    PyObject *stop = result == Py_None ? PyObject_CallNoArgs(PyExc_StopIteration)
                                       : PyObject_CallOneArg(PyExc_StopIteration, result);
    Py_DECREF(result);
    if (stop) PyErr_SetObject(PyExc_StopIteration, stop);
    Py_XDECREF(stop);
    return NULL;
}

static PyObject *proxy_next(Proxy *self) { return proxy_send(self, Py_None); }

static PyObject *proxy_next_method(Proxy *self, PyObject *Py_UNUSED(unused)) {
    return proxy_next(self);
}

static PyObject *call_method(PyObject *object, const char *name, PyObject *arguments) {
    PyObject *method = PyObject_GetAttrString(object, name);
    PyObject *result = method ? PyObject_CallObject(method, arguments) : NULL;
    Py_XDECREF(method);
    return result;
}

static PyObject *proxy_throw(Proxy *self, PyObject *arguments) {
    int timed = step_enter(self);
    if (timed < 0) return NULL;
    PyObject *result = call_method(self->inner, "throw", arguments);
    if (timed) step_leave(self, result != NULL);
    return result;
}

static PyObject *proxy_close(Proxy *self, PyObject *Py_UNUSED(unused)) {
    int timed = self->started || self->zone.identity ? step_enter(self) : 0;
    if (timed < 0) return NULL;
    PyObject *result = call_method(self->inner, "close", NULL);
    if (timed) {
        step_leave(self, false);
        self->finished = result != NULL;
    }
    return result;
}

/* Takes over `awaitable`, which computes one item of an async generator. */
static PyObject *time_item(Proxy *self, PyObject *awaitable) {
    if (!awaitable) return NULL;
    Proxy *item =
        proxy_alloc(&CoroutineType, self->marked, awaitable, &self->zone, self->arguments);
    if (item) {
        item->is_item = true;
        item->fiber = (Fiber *)Py_XNewRef(self->fiber);
        self->zone.identity = 0;
        Py_CLEAR(self->arguments);
    }
    return (PyObject *)item;
}

static PyObject *proxy_anext(Proxy *self) {
    return time_item(self, Py_TYPE(self->inner)->tp_as_async->am_anext(self->inner));
}

static PyObject *proxy_asend(Proxy *self, PyObject *arguments) {
    return time_item(self, call_method(self->inner, "asend", arguments));
}

static PyObject *proxy_athrow(Proxy *self, PyObject *arguments) {
    return time_item(self, call_method(self->inner, "athrow", arguments));
}

static PyObject *proxy_aclose(Proxy *self, PyObject *Py_UNUSED(unused)) {
    return time_item(self, call_method(self->inner, "aclose", NULL));
}

/* The interpreter makes this check only for real coroutines. */
static PyObject *proxy_await(Proxy *self) {
    if (self->started && !self->finished && PyCoro_CheckExact(self->inner)) {
        PyObject *awaited = PyObject_GetAttrString(self->inner, "cr_await");
        if (!awaited) return NULL;
        bool is_busy = awaited != Py_None;
        Py_DECREF(awaited);
        if (is_busy) return PyErr_Format(PyExc_RuntimeError, "coroutine is being awaited already");
    }
    return Py_NewRef(self);
}

static PyObject *proxy_getattr(Proxy *self, PyObject *name) {
    /* What `__await__()` returns is this same object, and callers may step it by name. */
    if (Py_IS_TYPE(self, &CoroutineType) &&
        PyUnicode_CompareWithASCIIString(name, "__next__") == 0) {
        static PyMethodDef next = {"__next__", METHOD(proxy_next_method), METH_NOARGS, NULL};
        return PyCFunction_New(&next, (PyObject *)self);
    }
    if (PyUnicode_CompareWithASCIIString(name, "__doc__") != 0 &&
        PyDict_GetItem(Py_TYPE(self)->tp_dict, name)) {
        return PyObject_GenericGetAttr((PyObject *)self, name);
    }
    return PyObject_GetAttr(self->inner, name); /* `__class__` too, for `inspect` */
}

static int proxy_setattr(Proxy *self, PyObject *name, PyObject *value) {
    return PyObject_SetAttr(self->inner, name, value);
}

static PyObject *proxy_repr(Proxy *self) { return PyObject_Repr(self->inner); }

static int proxy_traverse(Proxy *self, visitproc visit, void *arg) {
    Py_VISIT(self->inner);
    Py_VISIT(self->marked);
    Py_VISIT(self->arguments);
    return 0;
}

static void proxy_dealloc(Proxy *self) {
    PyObject_GC_UnTrack(self);
    Py_TRASHCAN_BEGIN(self, proxy_dealloc)
    PyObject_ClearWeakRefs((PyObject *)self);
    Py_DECREF(self->inner);
    zone_end(locals.thread, &self->zone);
    Py_XDECREF(self->fiber);
    Py_XDECREF(self->marked);
    Py_XDECREF(self->arguments);
    PyObject_GC_Del(self);
    Py_TRASHCAN_END
}

static PyMethodDef step_methods[] = {
    {"send", METHOD(proxy_send), METH_O, NULL},
    {"throw", METHOD(proxy_throw), METH_VARARGS, NULL},
    {"close", METHOD(proxy_close), METH_NOARGS, NULL},
    {0},
};

static PyMethodDef item_methods[] = {
    {"asend", METHOD(proxy_asend), METH_VARARGS, NULL},
    {"athrow", METHOD(proxy_athrow), METH_VARARGS, NULL},
    {"aclose", METHOD(proxy_aclose), METH_NOARGS, NULL},
    {0},
};

#define PROXY_TYPE(name, methods) \
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = name, .tp_basicsize = sizeof(Proxy), \
                                .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC, \
                                .tp_weaklistoffset = offsetof(Proxy, weak_references), \
                                .tp_getattro = (getattrofunc)proxy_getattr, \
                                .tp_setattro = (setattrofunc)proxy_setattr, \
                                .tp_repr = (reprfunc)proxy_repr, \
                                .tp_traverse = (traverseproc)proxy_traverse, \
                                .tp_dealloc = (destructor)proxy_dealloc, .tp_methods = methods

static PyTypeObject GeneratorType = {
    PROXY_TYPE("tickscope.MarkedGenerator", step_methods),
    .tp_iter = PyObject_SelfIter,
    .tp_iternext = (iternextfunc)proxy_next,
    .tp_as_async = &(PyAsyncMethods){.am_send = (sendfunc)proxy_send_slot},
};

static PyTypeObject CoroutineType = {
    PROXY_TYPE("tickscope.MarkedCoroutine", step_methods),
    .tp_as_async =
        &(PyAsyncMethods){.am_await = (unaryfunc)proxy_await, .am_send = (sendfunc)proxy_send_slot},
};

static PyTypeObject AsyncGeneratorType = {
    PROXY_TYPE("tickscope.MarkedAsyncGenerator", item_methods),
    .tp_as_async =
        &(PyAsyncMethods){.am_aiter = PyObject_SelfIter, .am_anext = (unaryfunc)proxy_anext},
};

int proxies_init(PyObject *Py_UNUSED(module)) {
    if (PyType_Ready(&GeneratorType) < 0 || PyType_Ready(&CoroutineType) < 0 ||
        PyType_Ready(&AsyncGeneratorType) < 0) {
        return -1;
    }
    /* `await` and `yield from` need these slots. Filled in late, they add no `__iter__`, so the
     * proxy is no more an `Iterable` than a coroutine is. */
    CoroutineType.tp_iter = PyObject_SelfIter;
    CoroutineType.tp_iternext = (iternextfunc)proxy_next;
    return 0;
}
