/* Zones for the interpreter's own work: garbage collections and imports. */
#include "callbacks.h"
#include "recorder.h"
#include "suspension.h"
#include "values.h"

static ZoneRef collection; /* only one runs at a time */

static void write_gc_fact(Thread *thread, PyObject *site, PyObject *facts, const char *key) {
    PyObject *number = PyDict_GetItemString(facts, key);
    if (!number || !PyLong_Check(number)) return;
    uint64_t head[] = {collection.identity << 32 | PyLong_AsUnsignedLong(site), collection.serial};
    Value value = {.tag = VALUE_INT, .integer = PyLong_AsLongLong(number)};
    if (!write_record(thread, RECORD_ATTRIBUTE, head, 2, &value, 1, 0)) count_loss(dropped_events);
}

/* Runs no Python code, because a KeyboardInterrupt raised in such a callback would be swallowed.
 * So its `sites` are defined in advance: the zone's, and those of its two attributes. */
static PyObject *on_collection(PyObject *sites, PyObject *const *arguments, Py_ssize_t count) {
    Thread *thread = this_thread();
    if (!thread || count != 2 || !PyUnicode_Check(arguments[0]) || !PyDict_Check(arguments[1])) {
        Py_RETURN_NONE;
    }
    if (PyUnicode_CompareWithASCIIString(arguments[0], "start") == 0) {
        suspension_catch_up(thread);
        uint32_t site = (uint32_t)PyLong_AsUnsignedLong(PyTuple_GET_ITEM(sites, 0));
        zone_begin_at(thread, site | (stack_depth(0) ? SITE_WITH_STACK : 0), NULL, &collection);
    } else if (collection.identity == thread->identity) {
        write_gc_fact(thread, PyTuple_GET_ITEM(sites, 1), arguments[1], "generation");
        write_gc_fact(thread, PyTuple_GET_ITEM(sites, 2), arguments[1], "collected");
        zone_end(thread, &collection);
        collection.identity = 0;
    }
    Py_RETURN_NONE;
}

static PyObject *gc_callback(PyObject *Py_UNUSED(module), PyObject *sites) {
    static PyMethodDef definition = {"tickscope_gc_zone", METHOD(on_collection), METH_FASTCALL,
                                     NULL};
    unsigned zone, generation, collected;
    if (!PyArg_ParseTuple(sites, "III", &zone, &generation, &collected)) return NULL;
    return PyCFunction_New(&definition, sites);
}

/* Stands in for the function that loads a module. It is not a built-in function, which would count
 * against the recursion limit and show in other profilers, and it adds no frame to tracebacks. */
typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    PyObject *load;
    PyObject *watched; /* names of the modules that `on_loaded` wants to hear of */
    PyObject *on_loaded;
    int timed;
} Importer;

static PyObject *importer_call(PyObject *object, PyObject *const *arguments, size_t count,
                               PyObject *keywords) {
    Importer *self = (Importer *)object;
    PyObject *name = PyVectorcall_NARGS(count) ? arguments[0] : Py_None;
    bool is_named = PyUnicode_CheckExact(name);
    Thread *thread = is_named && self->timed ? this_thread() : NULL;
    ZoneRef zone = {0};
    if (thread) {
        uint32_t site = site_named(thread, name, PLAIN_OPTIONS(SITE_IMPORT));
        if (site & SITE_ERROR) return NULL;
        suspension_catch_up(thread);
        zone_begin_at(thread, site, NULL, &zone);
    }
    Py_INCREF(self); /* the import may stop the recording, which drops this hook */
    PyObject *module = PyObject_Vectorcall(self->load, arguments, count, keywords);
    zone_end(thread, &zone);
    if (module && is_named && PySet_Contains(self->watched, name) > 0) {
        PyObject *outcome = call_quietly(self->on_loaded, &name, 1, NULL);
        if (!outcome) Py_CLEAR(module);
        Py_XDECREF(outcome);
    }
    Py_DECREF(self);
    return module;
}

static void importer_dealloc(Importer *self) {
    Py_DECREF(self->load);
    Py_DECREF(self->watched);
    Py_DECREF(self->on_loaded);
    PyObject_Free(self);
}

static PyTypeObject ImporterType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tickscope.Importer",
    .tp_basicsize = sizeof(Importer),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(Importer, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_dealloc = (destructor)importer_dealloc,
};

static PyObject *import_hook(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *load, *watched, *on_loaded;
    int timed;
    if (!PyArg_ParseTuple(arguments, "OpO!O", &load, &timed, &PyFrozenSet_Type, &watched,
                          &on_loaded)) {
        return NULL;
    }
    Importer *self = PyObject_New(Importer, &ImporterType);
    if (!self) return NULL;
    self->vectorcall = importer_call;
    self->load = Py_NewRef(load);
    self->watched = Py_NewRef(watched);
    self->on_loaded = Py_NewRef(on_loaded);
    self->timed = timed;
    return (PyObject *)self;
}

static PyMethodDef functions[] = {
    {"gc_callback", gc_callback, METH_VARARGS, NULL},
    {"import_hook", import_hook, METH_VARARGS, NULL},
    {0},
};

int runtime_init(PyObject *module) {
    return PyType_Ready(&ImporterType) < 0 ? -1 : PyModule_AddFunctions(module, functions);
}
