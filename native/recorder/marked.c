/* The callable that `@zone` returns. It passes for the function that it wraps. */
#include "callbacks.h"
#include "fibers.h"
#include "suspension.h"
#include "values.h"

static PyTypeObject MarkedFunctionType, MarkedCallableType;
static PyObject *own_attributes; /* every other attribute is the function's */
static PyObject *reducer_name, *marked_in_place;

COLD uint32_t marked_resolve(Marked *self, Thread *thread) {
    uint64_t identity = thread->identity;
    if (thread_introduce(thread) < 0) return SITE_ERROR;
    if (thread->identity != identity || !is_current(identity)) return 0;
    uint64_t cached = load_relaxed(&self->site);
    if (cached >> 32 == identity >> 32) return (uint32_t)cached;

    SiteKey key = {NULL, self->name, self->options, NULL, self->function};
    uint32_t site = site_resolve_uncached(thread, &key);
    if (!(site & (SITE_ERROR | SITE_DROPPED)))
        store_relaxed(&self->site, identity >> 32 << 32 | site);
    return site;
}

int write_arguments(const ZoneRef *zone, PyObject *pairs) {
    for (Py_ssize_t index = 0; pairs && index < PyList_GET_SIZE(pairs); index++) {
        PyObject *pair = PyList_GET_ITEM(pairs, index);
        if (write_attribute(zone, PyTuple_GET_ITEM(pair, 0), SITE_KEY, PyTuple_GET_ITEM(pair, 1),
                            AS_ATTRIBUTE) < 0) {
            return -1;
        }
    }
    return 0;
}

#define CALL_PARAMETERS PyObject *const *arguments, size_t count, PyObject *keywords

HOT PyObject *call_in_zone(Marked *self, CALL_PARAMETERS) {
    Thread *thread = this_thread();
    if (!thread) return self->call(self->function, arguments, count, keywords);
    uint32_t site = marked_site(self, thread);
    if (unlikely(site & SITE_ERROR)) return NULL;
    ZoneRef zone;
    suspension_catch_up(thread);
    thread->marked_code = self->code;
    zone_begin_at(thread, site, &self->options, &zone);
    PyObject *result = self->call(self->function, arguments, count, keywords);
    zone_end(thread, &zone);
    thread->marked_code = NULL;
    return result;
}

/* For generators and coroutines, and for recording arguments. */
static PyObject *call_in_full(PyObject *object, CALL_PARAMETERS) {
    Marked *self = (Marked *)object;
    Thread *thread = this_thread();
    uint32_t site = thread ? marked_site(self, thread) : 0;
    if (site & SITE_ERROR) return NULL;
    PyObject *pairs = NULL, *result = NULL;
    if (SITE_ID(site) && self->bind_arguments) {
        pairs = call_quietly(self->bind_arguments, arguments, count, keywords);
        if (!pairs) return NULL;
    }

    ZoneRef zone = {0};
    if (self->mode != MODE_RESUMABLE && thread && is_current(thread->identity)) {
        suspension_catch_up(thread);
        zone_begin_at(thread, site, &self->options, &zone);
        int status = write_arguments(&zone, pairs);
        Py_CLEAR(pairs);
        if (status < 0) goto done;
        thread->marked_code = self->code;
    }
    result = self->call(self->function, arguments, count, keywords);
    if (thread) thread->marked_code = NULL;
    if (result && self->mode != MODE_CALL && is_resumable(result)) {
        zone_step(&zone, RECORD_SUSPEND);
        result = proxy_new(self, result, &zone, pairs);
        zone.identity = 0;
    }
done:
    zone_end(thread, &zone);
    Py_XDECREF(pairs);
    return result;
}

static PyObject *call_plainly(PyObject *self, CALL_PARAMETERS) {
    return call_in_zone((Marked *)self, arguments, count, keywords);
}

static PyObject *marked_call(PyObject *self, CALL_PARAMETERS) {
    if (stack_is_deep()) return deep_call(call_plainly, self, arguments, count, keywords);
    return call_in_zone((Marked *)self, arguments, count, keywords);
}

static PyObject *marked_call_in_full(PyObject *self, CALL_PARAMETERS) {
    return deep_call(call_in_full, self, arguments, count, keywords);
}

static PyObject *call_in_fiber(PyObject *object, CALL_PARAMETERS) {
    Marked *self = (Marked *)object;
    int mode = self->mode & ~MODE_FIBER;
    Fiber *fiber = fiber_by_hand(self->name, self->function);
    if (!fiber) return NULL;
    if (mode != MODE_RESUMABLE) fiber_enter(fiber, 0);
    PyObject *result = self->call(self->function, arguments, count, keywords);
    fiber_leave(fiber, 0);
    if (result && mode != MODE_CALL && is_resumable(result)) return proxy_in_fiber(result, fiber);
    Py_DECREF(fiber);
    return result;
}

static PyObject *marked_call_in_fiber(PyObject *self, CALL_PARAMETERS) {
    return deep_call(call_in_fiber, self, arguments, count, keywords);
}

static PyObject *imposed_call(PyObject *object, CALL_PARAMETERS) {
    Marked *self = (Marked *)object;
    if (thread_state()->tracing) return self->call(self->function, arguments, count, keywords);
    return (self->mode == MODE_CALL ? marked_call : marked_call_in_full)(object, arguments, count,
                                                                         keywords);
}

static PyObject *marked_new(PyObject *function, PyObject *name, uint64_t options,
                            PyObject *bind_arguments, int mode) {
    bool binds_like_function = PyType_HasFeature(Py_TYPE(function), Py_TPFLAGS_METHOD_DESCRIPTOR);
    Marked *self =
        PyObject_GC_New(Marked, binds_like_function ? &MarkedFunctionType : &MarkedCallableType);
    if (!self) return NULL;
    self->vectorcall = mode == MODE_CALL && !bind_arguments ? marked_call : marked_call_in_full;
    if (mode & MODE_IMPOSED) self->vectorcall = imposed_call;
    if (mode & MODE_FIBER) self->vectorcall = marked_call_in_fiber;
    self->function = Py_NewRef(function);
    bool is_function = PyFunction_Check(function);
    self->own_call = PyVectorcall_Function(function);
    self->call = is_function ? quickest_call(function) : PyObject_Vectorcall;
    self->code = is_function ? PyFunction_GET_CODE(function) : NULL;
    store_relaxed(&self->site, 0);
    self->name = Py_NewRef(name);
    self->options = (options & ~(uint64_t)0xFF) | SITE_FUNCTION;
    self->bind_arguments = Py_XNewRef(bind_arguments);
    self->mode = mode & ~MODE_IMPOSED;
    self->weak_references = NULL;
    PyObject_GC_Track(self);
    return (PyObject *)self;
}

static PyObject *mark(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *function, *name, *bind_arguments;
    unsigned long long options;
    int mode;
    if (!PyArg_ParseTuple(arguments, "OOKOi", &function, &name, &options, &bind_arguments, &mode)) {
        return NULL;
    }
    return marked_new(function, name, options, bind_arguments == Py_None ? NULL : bind_arguments,
                      mode);
}

/* There is no tp_clear: the function breaks any cycle, and calls never meet a NULL. */
static int marked_traverse(Marked *self, visitproc visit, void *arg) {
    Py_VISIT(self->function);
    Py_VISIT(self->bind_arguments);
    return 0;
}

static void marked_dealloc(Marked *self) {
    PyObject_GC_UnTrack(self);
    PyObject_ClearWeakRefs((PyObject *)self);
    Py_DECREF(self->function);
    Py_DECREF(self->name);
    Py_XDECREF(self->bind_arguments);
    PyObject_GC_Del(self);
}

static PyObject *bind_function(PyObject *self, PyObject *instance, PyObject *Py_UNUSED(type)) {
    return !instance || instance == Py_None ? Py_NewRef(self) : PyMethod_New(self, instance);
}

static PyObject *bind_callable(Marked *self, PyObject *instance, PyObject *type) {
    descrgetfunc get = Py_TYPE(self->function)->tp_descr_get;
    PyObject *bound = get ? get(self->function, instance, type) : Py_NewRef(self->function);
    if (!bound) return NULL;
    PyObject *result;
    if (bound == self->function) {
        result = Py_NewRef(self);
    } else if (PyMethod_Check(bound) && PyMethod_GET_FUNCTION(bound) == self->function) {
        result = PyMethod_New((PyObject *)self, PyMethod_GET_SELF(bound));
    } else {
        result = marked_new(bound, self->name, self->options, NULL, self->mode);
    }
    Py_DECREF(bound);
    return result;
}

static PyObject *marked_getattr(Marked *self, PyObject *name) {
    int own = PySet_Contains(own_attributes, name);
    if (own < 0) return NULL;
    return own ? PyObject_GenericGetAttr((PyObject *)self, name)
               : PyObject_GetAttr(self->function, name);
}

static int marked_setattr(Marked *self, PyObject *name, PyObject *value) {
    return PyObject_SetAttr(self->function, name, value);
}

bool is_marked(PyObject *object) {
    return Py_IS_TYPE(object, &MarkedFunctionType) || Py_IS_TYPE(object, &MarkedCallableType);
}

/* A wrapped C function equals the original, which sets such as `os.supports_fd` still hold. */
static PyObject *identity_of(PyObject *object) {
    return is_marked(object) && !((Marked *)object)->code ? ((Marked *)object)->function : object;
}

static Py_hash_t marked_hash(PyObject *self) {
    return identity_of(self) == self ? PyBaseObject_Type.tp_hash(self)
                                     : PyObject_Hash(identity_of(self));
}

static PyObject *marked_compare(PyObject *self, PyObject *other, int operation) {
    if (identity_of(self) == self) return PyBaseObject_Type.tp_richcompare(self, other, operation);
    return PyObject_RichCompare(identity_of(self), identity_of(other), operation);
}

static PyObject *marked_repr(Marked *self) { return PyObject_Repr(self->function); }

/* `isinstance` sees the function's class. Only cloudpickle is told the truth, because it would
 * otherwise copy the bare function to its workers and leave the zone behind. */
static PyObject *marked_class(Marked *self, void *Py_UNUSED(closure)) {
    Frame *frame = current_frame(thread_state());
    if (frame && frame_code(frame)->co_name == reducer_name) return Py_NewRef(Py_TYPE(self));
    return PyObject_GetAttrString(self->function, "__class__");
}

static PyObject *marked_wrapped(Marked *self, void *Py_UNUSED(closure)) {
    return Py_NewRef(self->function);
}

static PyObject *marked_reduce(Marked *self, PyObject *Py_UNUSED(protocol)) {
    return PyObject_CallFunction(callbacks.reduce, "O(OOKOi)", self, self->function, self->name,
                                 (unsigned long long)self->options,
                                 self->bind_arguments ? self->bind_arguments : Py_None, self->mode);
}

static PyObject *marked_copy(PyObject *self, PyObject *Py_UNUSED(memo)) { return Py_NewRef(self); }

/* `type` makes these three into class or static methods, but only if they are plain functions. */
static PyObject *marked_set_name(PyObject *self, PyObject *arguments) {
    PyObject *owner, *name, *method;
    if (!PyArg_ParseTuple(arguments, "OU", &owner, &name)) return NULL;
    if (PyUnicode_CompareWithASCIIString(name, "__new__") == 0) {
        method = PyStaticMethod_New(self);
    } else if (PyUnicode_CompareWithASCIIString(name, "__init_subclass__") == 0 ||
               PyUnicode_CompareWithASCIIString(name, "__class_getitem__") == 0) {
        method = PyClassMethod_New(self);
    } else if (PyObject_HasAttrString(((Marked *)self)->function, "__set_name__")) {
        return PyObject_CallMethod(((Marked *)self)->function, "__set_name__", "OO", owner, name);
    } else {
        Py_RETURN_NONE;
    }
    int status = method ? PyObject_SetAttr(owner, name, method) : -1;
    Py_XDECREF(method);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyMethodDef marked_methods[] = {
    {"__reduce__", METHOD(marked_reduce), METH_NOARGS, NULL},
    {"__reduce_ex__", METHOD(marked_reduce), METH_O, NULL},
    {"__copy__", marked_copy, METH_NOARGS, NULL},
    {"__deepcopy__", marked_copy, METH_O, NULL},
    {"__set_name__", marked_set_name, METH_VARARGS, NULL},
    {0},
};

static PyGetSetDef marked_getset[] = {
    {"__class__", (getter)marked_class, NULL, NULL, NULL},
    {"__wrapped__", (getter)marked_wrapped, NULL, NULL, NULL},
    {0},
};

#define MARKED_TYPE(name, flags, bind) \
    { \
        PyVarObject_HEAD_INIT(NULL, 0).tp_name = name, \
        .tp_basicsize = sizeof(Marked), \
        .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL | flags, \
        .tp_vectorcall_offset = offsetof(Marked, vectorcall), \
        .tp_weaklistoffset = offsetof(Marked, weak_references), \
        .tp_call = PyVectorcall_Call, \
        .tp_descr_get = (descrgetfunc)bind, \
        .tp_getattro = (getattrofunc)marked_getattr, \
        .tp_setattro = (setattrofunc)marked_setattr, \
        .tp_hash = marked_hash, \
        .tp_richcompare = marked_compare, \
        .tp_repr = (reprfunc)marked_repr, \
        .tp_traverse = (traverseproc)marked_traverse, \
        .tp_dealloc = (destructor)marked_dealloc, \
        .tp_methods = marked_methods, \
        .tp_getset = marked_getset, \
    }

static PyTypeObject MarkedFunctionType =
    MARKED_TYPE("tickscope.MarkedFunction", Py_TPFLAGS_METHOD_DESCRIPTOR, bind_function);
static PyTypeObject MarkedCallableType = MARKED_TYPE("tickscope.MarkedCallable", 0, bind_callable);

/* `--zone` changes how a function object is called, so that every reference to it is covered. */
static PyObject *call_in_place(PyObject *function, CALL_PARAMETERS) {
    /* Entries are never removed, so the borrowed reference is safe. */
    PyObject *marked = PyDict_GetItem(marked_in_place, function);
    return ((Marked *)marked)->vectorcall(marked, arguments, count, keywords);
}

static PyObject *mark_in_place(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Marked *marked;
    int enable;
    if (!PyArg_ParseTuple(arguments, "O!p", &MarkedFunctionType, &marked, &enable)) return NULL;
    marked = (Marked *)PyDict_SetDefault(marked_in_place, marked->function, (PyObject *)marked);
    if (!marked) return NULL;
    if (marked->code && redirect_function(marked->function,
                                          enable ? call_in_place : marked->own_call, enable) < 0) {
        return NULL;
    }
    Py_RETURN_NONE;
}

static PyObject *marking_of(PyObject *Py_UNUSED(module), PyObject *object) {
    Marked *marked = (Marked *)object;
    if (!is_marked(object) || marked->mode & MODE_FIBER) Py_RETURN_NONE;
    return Py_BuildValue("OK", marked->name, (unsigned long long)marked->options);
}

static PyMethodDef functions[] = {
    {"marking_of", marking_of, METH_O, NULL},
    {"mark", mark, METH_VARARGS, NULL},
    {"mark_in_place", mark_in_place, METH_VARARGS, NULL},
    {0},
};

int marked_init(PyObject *module) {
    PyObject *names =
        Py_BuildValue("(sssssssss)", "__class__", "__wrapped__", "__call__", "__get__",
                      "__reduce__", "__reduce_ex__", "__copy__", "__deepcopy__", "__set_name__");
    own_attributes = names ? PyFrozenSet_New(names) : NULL;
    Py_XDECREF(names);
    reducer_name = PyUnicode_InternFromString("reducer_override");
    marked_in_place = PyDict_New();
    if (PyErr_Occurred() || PyModule_AddType(module, &MarkedFunctionType) < 0 ||
        PyModule_AddType(module, &MarkedCallableType) < 0) {
        return -1;
    }
    return PyModule_AddFunctions(module, functions);
}
