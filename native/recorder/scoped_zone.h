/* Tracy's `ScopedZone`, around one of our zones. A part of `zone.c`, whose hot path it inlines. */
#pragma once

typedef struct {
    PyObject_HEAD
    Zone *zone; /* replaced, never changed, since another thread may be entering it */
    PyObject *attributes, *weak_references;
} Scoped;

static PyTypeObject ScopedType;
static PyObject *scoped_parameters[5];

HOT Zone *scoped_zone(Scoped *self) {
    Zone *zone;
    BEGIN_EXCLUSIVE(self);
    zone = (Zone *)Py_NewRef(self->zone);
    END_EXCLUSIVE();
    return zone;
}

static bool is_entered(Zone *zone) { return zone->newest || load_relaxed(&zone->unrecorded); }

/* Only the object and the caller may hold `old`: a third holder is a thread about to enter it. */
static int replace_idle_zone(Scoped *self, Zone *old, Zone *zone) {
    if (!zone) return -1;
    BEGIN_EXCLUSIVE(self);
    if (self->zone == old && Py_REFCNT(old) == 2 && !is_entered(old)) {
        self->zone = zone;
        zone = old;
    }
    END_EXCLUSIVE();
    Py_DECREF(zone);
    return 0;
}

HOT PyObject *scoped_enter(Scoped *self) {
    Zone *zone = scoped_zone(self);
    PyObject *entered = zone_enter(zone);
    Py_DECREF(zone);
    Py_XDECREF(entered);
    return entered ? Py_NewRef(self) : NULL;
}

HOT PyObject *scoped_exit(Scoped *self) {
    Zone *zone = scoped_zone(self);
    PyObject *result = zone_exit(zone);
    Py_DECREF(zone);
    return result;
}

static PyObject *scoped_enter_special(Scoped *self, PyObject *Py_UNUSED(unused)) {
    return scoped_enter(self);
}

static PyObject *scoped_exit_special(Scoped *self, PyObject *const *Py_UNUSED(arguments),
                                     Py_ssize_t Py_UNUSED(count)) {
    return scoped_exit(self);
}

static PyObject *scoped_enter_method(Scoped *self, PyObject *Py_UNUSED(unused)) {
    PyObject *entered = scoped_enter_special(self, NULL);
    Py_XDECREF(entered);
    return entered ? Py_NewRef(Py_None) : NULL;
}

static PyObject *scoped_exit_method(Scoped *self, PyObject *Py_UNUSED(unused)) {
    return scoped_exit_special(self, NULL, 0);
}

enum { ONLY_TEXT, ONLY_NAME, ONLY_COLOR };
static PyObject *only_parameters[3][2];

/* Sets something on the open zone. Before the entry, a name or a colour is the zone's own. */
static int scoped_set(Scoped *self, Zone *zone, int what, PyObject *given) {
    uint32_t color = 0;
    if (what == ONLY_COLOR && parse_tracy_color(given, &color) < 0) return -1;
    PyObject *value = what == ONLY_COLOR  ? PyLong_FromUnsignedLong(color - 1)
                      : what == ONLY_NAME ? parse_tracy_name(given)
                                          : tracy_text(given);
    if (!value) return -1;
    int status = 0;
    if (what != ONLY_TEXT && !is_entered(zone)) {
        PyObject *name = Py_NewRef(what == ONLY_NAME ? value : zone->name);
        uint64_t options = what == ONLY_NAME ? zone->options
                                             : site_options(SITE_ZONE, LEVEL_INFO,
                                                            asked_depth(zone->options), color);
        status = replace_idle_zone(self, zone, zone_alloc(name, options, zone->active));
    } else if (what != ONLY_COLOR || color) {
        int key = what == ONLY_TEXT ? KEY_TEXT : what == ONLY_NAME ? KEY_LABEL : KEY_COLOR;
        status = set_attribute(zone, builtin_keys[key], SITE_BUILTIN_KEY, value,
                               what == ONLY_COLOR ? AS_NUMBER : AS_TEXT);
    }
    Py_DECREF(value);
    return status;
}

static PyObject *scoped_setter(Scoped *self, int what, const char *method,
                               PyObject *const *arguments, Py_ssize_t count, PyObject *keywords) {
    PyObject *given = NULL;
    if (parse_arguments(method, arguments, count, keywords, only_parameters[what], 1, 1, &given) <
        0)
        return NULL;
    Zone *zone = scoped_zone(self);
    bool is_taken = what != ONLY_TEXT || is_entered(zone);
    int status = scoped_set(self, zone, what, given);
    Py_DECREF(zone);
    if (status < 0) return NULL;
    return what == ONLY_COLOR ? Py_NewRef(Py_None) : PyBool_FromLong(is_taken);
}

#define SCOPED_SETTER(method, what) \
    static PyObject *scoped_##method(Scoped *self, PyObject *const *arguments, Py_ssize_t count, \
                                     PyObject *keywords) { \
        return scoped_setter(self, what, #method, arguments, count, keywords); \
    }
SCOPED_SETTER(text, ONLY_TEXT)
SCOPED_SETTER(name, ONLY_NAME)
SCOPED_SETTER(color, ONLY_COLOR)

static PyObject *scoped_is_active(Scoped *self, void *Py_UNUSED(closure)) {
    Zone *zone = scoped_zone(self);
    bool active = zone->active;
    Py_DECREF(zone);
    return PyBool_FromLong(active);
}

/* `found` has the name, colour, depth and whether it is active. */
static Zone *zone_for_scoped(PyObject *const *found) {
    uint32_t color;
    unsigned depth;
    int active = found[3] ? PyObject_IsTrue(found[3]) : 1;
    if (active < 0 || parse_tracy_color(found[1], &color) < 0 ||
        parse_tracy_depth(found[2], &depth) < 0)
        return NULL;
    PyObject *name =
        found[0] && found[0] != Py_None ? parse_tracy_name(found[0]) : Py_NewRef(Py_None);
    return name ? zone_alloc(name, site_options(SITE_ZONE, LEVEL_INFO, depth, color), active)
                : NULL;
}

static Scoped *scoped_spares[SPARE_LIMIT + 1];
static int scoped_spare_count;

/* Makes exact instances. The collector of cycles is told of one only when it gets attributes. */
static PyObject *scoped_construct(PyObject *Py_UNUSED(type), PyObject *const *arguments,
                                  size_t flagged_count, PyObject *keywords) {
    Py_ssize_t count = PyVectorcall_NARGS(flagged_count);
    PyObject *found[4] = {0};
    Zone *zone = NULL;
    if (likely(count == 1 && !keywords && PyUnicode_CheckExact(arguments[0]))) {
        zone = zone_alloc(Py_NewRef(arguments[0]), PLAIN_OPTIONS(SITE_ZONE), true);
    } else if (parse_arguments("ScopedZone", arguments, count, keywords, scoped_parameters, 4, 0,
                               found) == 0) {
        zone = zone_for_scoped(found);
    }
    if (!zone) return NULL;
    Scoped *self;
    if (SPARE_LIMIT && likely(scoped_spare_count)) {
        self = scoped_spares[--scoped_spare_count];
        Py_SET_REFCNT(self, 1);
    } else if (!(self = PyObject_GC_New(Scoped, &ScopedType))) {
        Py_DECREF(zone);
        return NULL;
    }
    self->zone = zone;
    self->attributes = self->weak_references = NULL;
    return (PyObject *)self;
}

static int scoped_setattr(PyObject *self, PyObject *name, PyObject *value) {
    BEGIN_EXCLUSIVE(self);
    if (!PyObject_GC_IsTracked(self)) PyObject_GC_Track(self);
    END_EXCLUSIVE();
    return PyObject_GenericSetAttr(self, name, value);
}

/* These two make the instances of subclasses. */
static PyObject *scoped_new(PyTypeObject *type, PyObject *Py_UNUSED(arguments),
                            PyObject *Py_UNUSED(keywords)) {
    Scoped *self = (Scoped *)type->tp_alloc(type, 0);
    if (self && !(self->zone = zone_alloc(Py_NewRef(Py_None), PLAIN_OPTIONS(SITE_ZONE), true)))
        Py_CLEAR(self);
    return (PyObject *)self;
}

static int scoped_initialize(Scoped *self, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"name", "color", "depth", "active", NULL};
    PyObject *found[4] = {0};
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|OOOO:ScopedZone", names, &found[0],
                                     &found[1], &found[2], &found[3])) {
        return -1;
    }
    Zone *old = scoped_zone(self);
    int status = replace_idle_zone(self, old, zone_for_scoped(found));
    Py_DECREF(old);
    return status;
}

static int scoped_traverse(Scoped *self, visitproc visit, void *arg) {
    Py_VISIT(self->attributes);
    return 0;
}

static void scoped_dealloc(Scoped *self) {
    PyObject_GC_UnTrack(self);
    if (unlikely(self->weak_references)) PyObject_ClearWeakRefs((PyObject *)self);
    /* As in Tracy, a zone that was never left ends with its object. */
    while (self->zone && unlikely(self->zone->newest)) {
        store_relaxed(&self->zone->unrecorded, 0);
        Py_DECREF(exit_method(self->zone, NULL, 0));
    }
    Py_XDECREF(self->zone);
    Py_XDECREF(self->attributes);
    if (Py_IS_TYPE(self, &ScopedType) && scoped_spare_count < SPARE_LIMIT) {
        scoped_spares[scoped_spare_count++] = self;
    } else {
        Py_TYPE(self)->tp_free(self);
    }
}

static PyTypeObject ScopedType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tickscope.tracy_client.scoped.ScopedZone",
    .tp_doc = "ScopedZone(name=None, color=0, depth=None, active=True)\n--\n\n"
              "Time a `with` block, and record `depth` frames of its call stack.",
    .tp_basicsize = sizeof(Scoped),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_dictoffset = offsetof(Scoped, attributes),
    .tp_weaklistoffset = offsetof(Scoped, weak_references),
    .tp_vectorcall = scoped_construct,
    .tp_new = scoped_new,
    .tp_init = (initproc)scoped_initialize,
    .tp_setattro = scoped_setattr,
    .tp_traverse = (traverseproc)scoped_traverse,
    .tp_dealloc = (destructor)scoped_dealloc,
    .tp_methods =
        (PyMethodDef[]){
            {"__enter__", METHOD(scoped_enter_special), METH_NOARGS, NULL},
            {"__exit__", METHOD(scoped_exit_special), METH_FASTCALL, NULL},
            {"enter", METHOD(scoped_enter_method), METH_NOARGS, "enter($self, /)\n--\n\n"},
            {"exit", METHOD(scoped_exit_method), METH_NOARGS, "exit($self, /)\n--\n\n"},
            {"text", METHOD(scoped_text), METH_FASTCALL | METH_KEYWORDS,
             "text($self, /, text)\n--\n\nAdd a line of text. False if the zone is not entered."},
            {"name", METHOD(scoped_name), METH_FASTCALL | METH_KEYWORDS,
             "name($self, /, name)\n--\n\nLabel this one call, or before the entry name the zone."},
            {"color", METHOD(scoped_color), METH_FASTCALL | METH_KEYWORDS,
             "color($self, /, color)\n--\n\nColour this one call, or before the entry the zone."},
            {0},
        },
    .tp_getset =
        (PyGetSetDef[]){
            {"is_active", (getter)scoped_is_active, NULL, NULL, NULL},
            {"__dict__", PyObject_GenericGetDict, NULL, NULL, NULL},
            {0},
        },
};

static int scoped_init(PyObject *module) {
    if (intern_names((const char *[]){"name", "color", "depth", "active", NULL},
                     scoped_parameters) < 0 ||
        intern_names((const char *[]){"text", NULL}, only_parameters[ONLY_TEXT]) < 0 ||
        intern_names((const char *[]){"name", NULL}, only_parameters[ONLY_NAME]) < 0 ||
        intern_names((const char *[]){"color", NULL}, only_parameters[ONLY_COLOR]) < 0) {
        return -1;
    }
    return PyModule_AddType(module, &ScopedType);
}
