/* Zones and messages for callbacks, which are not at the place in the source that they stand for,
 * and which begin a zone in one call and end it in another. See `recorder/places.py`. */
#include "recorder.h"
#include "suspension.h"
#include "values.h"

typedef struct {
    PyObject_HEAD
    ZoneRef zone;
} OpenZone;

static PyObject *label_key;

static PyObject *open_zone_end(OpenZone *self, PyObject *Py_UNUSED(unused)) {
    BEGIN_EXCLUSIVE(self);
    zone_end(locals.thread, &self->zone);
    self->zone.identity = 0;
    END_EXCLUSIVE();
    Py_RETURN_NONE;
}

static PyObject *annotate(OpenZone *self, PyObject *key, unsigned key_kind, PyObject *value,
                          int purpose) {
    ZoneRef zone;
    BEGIN_EXCLUSIVE(self);
    zone = self->zone;
    END_EXCLUSIVE();
    if (write_attribute(&zone, key, key_kind, value, purpose) < 0) return NULL;
    BEGIN_EXCLUSIVE(self);
    if (self->zone.origin != locals.thread) zone_step(&self->zone, RECORD_TOUCH);
    END_EXCLUSIVE();
    Py_RETURN_NONE;
}

static PyObject *open_zone_label(OpenZone *self, PyObject *label) {
    return annotate(self, label_key, SITE_BUILTIN_KEY, label, AS_TEXT);
}

static PyObject *open_zone_set(OpenZone *self, PyObject *const *arguments, Py_ssize_t count) {
    if (count != 2) return PyErr_Format(PyExc_TypeError, "give a key and a value");
    PyObject *key = parse_name(arguments[0]);
    PyObject *done = key ? annotate(self, key, SITE_KEY, arguments[1], AS_ATTRIBUTE) : NULL;
    Py_XDECREF(key);
    return done;
}

static void open_zone_dealloc(OpenZone *self) {
    Py_DECREF(open_zone_end(self, NULL));
    PyObject_Free(self);
}

static PyTypeObject OpenZoneType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tickscope.OpenZone",
    .tp_basicsize = sizeof(OpenZone),
    .tp_dealloc = (destructor)open_zone_dealloc,
    .tp_methods =
        (PyMethodDef[]){
            {"end", METHOD(open_zone_end), METH_NOARGS, NULL},
            {"label", METHOD(open_zone_label), METH_O, NULL},
            {"set", METHOD(open_zone_set), METH_FASTCALL, NULL},
            {0},
        },
};

static PyObject *begin_zone(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                            Py_ssize_t count) {
    if (count != 2) return PyErr_Format(PyExc_TypeError, "give a place and a name");
    PyObject *place = arguments[0], *name = parse_name(arguments[1]);
    OpenZone *self = name ? (OpenZone *)PyType_GenericAlloc(&OpenZoneType, 0) : NULL;
    Thread *thread = self ? this_thread() : NULL;
    uint32_t site = 0;
    if (thread)
        site = site_lookup(thread, &(SiteKey){place, name, PLAIN_OPTIONS(SITE_ZONE), NULL, place});
    Py_XDECREF(name);
    if (site & SITE_ERROR) {
        Py_CLEAR(self);
    } else if (site) {
        suspension_catch_up(thread);
        zone_begin_at(thread, site, NULL, &self->zone);
    }
    return (PyObject *)self;
}

static PyObject *message_at(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                            Py_ssize_t count) {
    if (count != 3) return PyErr_Format(PyExc_TypeError, "give a place, a text and a level");
    PyObject *place = arguments[0];
    unsigned level;
    if (parse_level(arguments[2], &level) < 0) return NULL;
    Thread *thread = this_thread();
    if (!thread) Py_RETURN_NONE;
    SiteKey key = {place, Py_None, site_options(SITE_MESSAGE, level, 0, 0), NULL, place};
    if (write_message_at(thread, site_lookup(thread, &key), arguments[1], 0) < 0) return NULL;
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"begin_zone", METHOD(begin_zone), METH_FASTCALL, NULL},
    {"message_at", METHOD(message_at), METH_FASTCALL, NULL},
    {0},
};

int places_init(PyObject *module) {
    if (!(label_key = PyUnicode_InternFromString("label")) ||
        PyModule_AddType(module, &OpenZoneType) < 0) {
        return -1;
    }
    return PyModule_AddFunctions(module, functions);
}
