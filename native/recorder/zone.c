/* `zone(...)` and the object it returns, which is a context manager and a decorator. */
#include "callbacks.h"
#include "recorder.h"
#include "suspension.h"
#include "values.h"

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    PyObject *name;
    uint64_t options;
    bool active;
    PyObject *skip; /* NULL unless arguments are to be recorded */
    /* One object may be entered many times at once, by recursion, tasks or threads. */
    Entry *newest;
    _Atomic uint32_t unrecorded; /* entries made while not recording */
    bool first_in_use;
    Entry first;
} Zone;

static PyTypeObject ZoneType;
static PyObject *parameters[8], *builtin_keys[5];
enum { KEY_TEXT, KEY_VALUE, KEY_LABEL, KEY_COLOR };

static COLD int enter_suspendable(Zone *self, Thread *thread, Entry *entry, Frame *frame,
                                  uint32_t site) {
    Frame *caller = frame_caller(frame), *owner = owning_generator(frame);
    if (is_entering_helper(frame_code(frame))) entry->frame = NULL; /* gone before the exit */
    if (site & SITE_IN_EXIT_STACK && caller)
        site = site_here(thread, caller, self->name, self->options);
    if (site & SITE_ERROR) return -1;
    if (HAS_MONITORING && owner && SITE_ID(site)) {
        /* Resolving this key turns on the yield and resume events of the owner's code. */
        PyObject *code = (PyObject *)frame_code(owner);
        SiteKey key = {code, Py_None, PLAIN_OPTIONS(SITE_GENERATOR), NULL, code};
        if (site_lookup(thread, &key) & SITE_ERROR) return -1;
    }
    zone_begin_at(thread, site, &self->options, &entry->zone);
    if (owner && entry->zone.identity) suspension_watch(thread, entry, owner);
    return 0;
}

HOT void release_entry(Zone *self, Entry *entry) {
    if (unlikely(entry->generator)) suspension_forget(entry);
    if (likely(entry == &self->first)) {
        self->first_in_use = false;
    } else {
        free(entry);
    }
}

/* Not an atomic add, which would slow markup that is idle. A lost count can misplace one end. */
HOT PyObject *count_unrecorded(Zone *self, int change) {
    store_relaxed(&self->unrecorded, load_relaxed(&self->unrecorded) + (uint32_t)change);
    return change > 0 ? Py_NewRef(self) : Py_NewRef(Py_None);
}

HOT PyObject *zone_enter(Zone *self) {
    if (!recording() || !self->active) return count_unrecorded(self, 1);
    PyThreadState *state = thread_state();
    Thread *thread = thread_of(state);
    if (unlikely(!thread)) return count_unrecorded(self, 1);
    Frame *frame = current_frame(state);
    uint32_t site = site_here(thread, frame, self->name, self->options);
    if (unlikely(site & SITE_ERROR)) return NULL;

    Entry *entry;
    BEGIN_EXCLUSIVE(self);
    entry = likely(!self->first_in_use) ? &self->first : malloc(sizeof *entry);
    self->first_in_use = true;
    END_EXCLUSIVE();
    if (unlikely(!entry)) return PyErr_NoMemory();
    entry->object = self;
    entry->frame = frame;
    entry->generator = NULL;

    suspension_catch_up(thread);
    if (likely(!(site & SITE_NEEDS_OWNER))) {
        zone_begin_at(thread, site, &self->options, &entry->zone);
    } else if (enter_suspendable(self, thread, entry, frame, site) < 0) {
        release_entry(self, entry);
        return NULL;
    }
    BEGIN_EXCLUSIVE(self);
    entry->older = self->newest;
    entry->newer = NULL;
    if (unlikely(self->newest)) self->newest->newer = entry;
    self->newest = entry;
    END_EXCLUSIVE();
    return Py_NewRef(self);
}

/* The entry that the calling code means: its frame's, else its thread's, else the newest. */
static COLD Entry *choose_entry(Zone *self) {
    const void *frame = current_frame(thread_state());
    Entry *found = frame && any_suspendable() ? suspension_find(self, frame) : NULL;
    if (found) return found;
    for (Entry *entry = self->newest; entry; entry = entry->older) {
        if (frame && entry->frame == frame) return entry;
        Thread *thread = entry->generator ? entry->running_on : entry->zone.origin;
        if (!found && thread == locals.thread) found = entry;
    }
    return found || load_relaxed(&self->unrecorded) ? found : self->newest;
}

HOT Entry *current_entry(Zone *self) {
    Entry *newest = self->newest;
    return likely(!newest || (!newest->older && !load_relaxed(&self->unrecorded)))
               ? newest
               : choose_entry(self);
}

HOT PyObject *zone_exit(Zone *self) {
    Entry *entry;
    BEGIN_EXCLUSIVE(self);
    entry = current_entry(self);
    if (entry) {
        *(entry->newer ? &entry->newer->older : &self->newest) = entry->older;
        if (unlikely(entry->older)) entry->older->newer = entry->newer;
        zone_end(locals.thread, &entry->zone);
        release_entry(self, entry);
    }
    END_EXCLUSIVE();
    if (!entry && load_relaxed(&self->unrecorded)) return count_unrecorded(self, -1);
    Py_RETURN_NONE;
}

static COLD PyObject *zone_decorate(Zone *self, PyObject *function) {
    return PyObject_CallFunction(
        callbacks.decorate, "OOKOO", function, self->name, (unsigned long long)self->options,
        self->active ? Py_True : Py_False, self->skip ? self->skip : Py_None);
}

static PyObject *enter_method(Zone *self, PyObject *Py_UNUSED(unused)) { return zone_enter(self); }

static PyObject *exit_method(Zone *self, PyObject *const *Py_UNUSED(arguments),
                             Py_ssize_t Py_UNUSED(count)) {
    return zone_exit(self);
}

/* Before 3.14 the zone is its own bound `__enter__` and `__exit__`, to save two allocations. */
static PyObject *zone_call(PyObject *self, PyObject *const *arguments, size_t flagged_count,
                           PyObject *keywords) {
    Py_ssize_t count = keywords ? -1 : PyVectorcall_NARGS(flagged_count);
    if (count == 0) return zone_enter((Zone *)self);
    if (count == 3) return zone_exit((Zone *)self);
    if (count == 1) return zone_decorate((Zone *)self, arguments[0]);
    PyErr_SetString(PyExc_TypeError, "a zone is used in `with`, or to decorate one function");
    return NULL;
}

static PyObject *special_get(PyObject *descriptor, PyObject *instance, PyObject *Py_UNUSED(type)) {
    return Py_NewRef(instance ? instance : descriptor);
}

/* `ExitStack` calls the two methods through the class. */
static PyObject *special_call(PyObject *Py_UNUSED(descriptor), PyObject *arguments,
                              PyObject *Py_UNUSED(keywords)) {
    Py_ssize_t count = PyTuple_GET_SIZE(arguments);
    if (!count || !Py_IS_TYPE(PyTuple_GET_ITEM(arguments, 0), &ZoneType)) {
        PyErr_SetString(PyExc_TypeError, "this method needs a zone");
        return NULL;
    }
    PyObject **items = &PyTuple_GET_ITEM(arguments, 0);
    return zone_call(items[0], items + 1, (size_t)count - 1, NULL);
}

static PyTypeObject SpecialType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tickscope.ZoneMethod",
    .tp_basicsize = sizeof(PyObject),
    .tp_descr_get = special_get,
    .tp_call = special_call,
};

static ZoneRef current_zone(Zone *self) {
    ZoneRef zone = {0};
    BEGIN_EXCLUSIVE(self);
    Entry *entry = current_entry(self);
    if (entry) zone = entry->zone;
    END_EXCLUSIVE();
    return zone;
}

static int set_attribute(Zone *self, PyObject *key, unsigned key_kind, PyObject *value,
                         int purpose) {
    ZoneRef zone = current_zone(self);
    if (write_attribute(&zone, key, key_kind, value, purpose) < 0) return -1;
    if (likely(!zone.identity || zone.origin == locals.thread)) return 0;
    BEGIN_EXCLUSIVE(self);
    Entry *entry = current_entry(self);
    if (entry && entry->zone.identity == zone.identity && entry->zone.serial == zone.serial)
        zone_step(&entry->zone, RECORD_TOUCH);
    END_EXCLUSIVE();
    return 0;
}

static PyObject *annotate(Zone *self, int key, PyObject *value, int purpose) {
    if (set_attribute(self, builtin_keys[key], SITE_BUILTIN_KEY, value, purpose) < 0) return NULL;
    Py_RETURN_NONE;
}

static PyObject *zone_text(Zone *self, PyObject *text) {
    return annotate(self, KEY_TEXT, text, AS_TEXT);
}

static PyObject *zone_value(Zone *self, PyObject *value) {
    return annotate(self, KEY_VALUE, value, AS_NUMBER);
}

static PyObject *zone_label(Zone *self, PyObject *label) {
    return annotate(self, KEY_LABEL, label, AS_TEXT);
}

static PyObject *zone_color(Zone *self, PyObject *color) {
    uint32_t parsed;
    if (parse_color(color, &parsed) < 0) return NULL;
    return parsed ? annotate(self, KEY_COLOR, color, AS_NUMBER) : Py_NewRef(Py_None);
}

static PyObject *zone_set(Zone *self, PyObject *const *values, Py_ssize_t count, PyObject *keys) {
    if (count) {
        PyErr_SetString(PyExc_TypeError, "set() takes keywords, as in set(batch=32)");
        return NULL;
    }
    for (Py_ssize_t index = 0; keys && index < PyTuple_GET_SIZE(keys); index++) {
        PyObject *key = parse_name(PyTuple_GET_ITEM(keys, index));
        int status = key ? set_attribute(self, key, SITE_KEY, values[index], AS_ATTRIBUTE) : -1;
        Py_XDECREF(key);
        if (status < 0) return NULL;
    }
    Py_RETURN_NONE;
}

#ifdef Py_GIL_DISABLED
#define SPARE_LIMIT 0
#else
#define SPARE_LIMIT 32
#endif
static Zone *spares[SPARE_LIMIT + 1];
static int spare_count;

static void zone_dealloc(Zone *self) {
    /* Entered but never left: the zone stays open in the trace. */
    while (unlikely(self->newest)) {
        Entry *entry = self->newest;
        self->newest = entry->older;
        stream_refund(entry->zone.origin, entry->zone.identity, END_WORDS);
        release_entry(self, entry);
    }
    Py_DECREF(self->name);
    Py_XDECREF(self->skip);
    if (spare_count < SPARE_LIMIT) {
        spares[spare_count++] = self;
    } else {
        PyObject_Free(self);
    }
}

/* Takes over the reference to `name`. */
HOT Zone *zone_alloc(PyObject *name, uint64_t options, bool active) {
    Zone *self;
    if (SPARE_LIMIT && likely(spare_count)) {
        self = spares[--spare_count];
        Py_SET_REFCNT(self, 1);
    } else if (!(self = PyObject_New(Zone, &ZoneType))) {
        Py_DECREF(name);
        return NULL;
    }
    self->vectorcall = zone_call;
    self->name = name;
    self->options = options;
    self->active = active;
    self->skip = NULL;
    self->newest = NULL;
    self->first_in_use = false;
    store_relaxed(&self->unrecorded, 0);
    return self;
}

static PyObject *zone_with_options(PyObject *const *arguments, Py_ssize_t count,
                                   PyObject *keywords) {
    enum { NAME, COLOR, ACTIVE, LEVEL, ARGS, SKIP, STACK };
    PyObject *found[7] = {0};
    uint32_t color;
    unsigned level, depth;
    if (parse_arguments("zone", arguments, count, keywords, parameters, 1, 0, found) < 0 ||
        parse_color(found[COLOR], &color) < 0 || parse_level(found[LEVEL], &level) < 0 ||
        parse_depth(found[STACK], &depth) < 0) {
        return NULL;
    }
    int active = found[ACTIVE] ? PyObject_IsTrue(found[ACTIVE]) : 1;
    int with_arguments = active >= 0 && found[ARGS] ? PyObject_IsTrue(found[ARGS]) : 0;
    if (active < 0 || with_arguments < 0) return NULL;

    PyObject *first = found[NAME] ? found[NAME] : Py_None;
    bool decorates = first != Py_None && !PyUnicode_Check(first);
    PyObject *name = decorates || first == Py_None ? Py_NewRef(Py_None) : parse_name(first);
    Zone *self =
        name ? zone_alloc(name, site_options(SITE_ZONE, level, depth, color), active) : NULL;
    if (self && with_arguments) self->skip = found[SKIP] ? Py_NewRef(found[SKIP]) : PyTuple_New(0);
    if (!self || !decorates) return (PyObject *)self;
    PyObject *decorated = zone_decorate(self, first);
    Py_DECREF(self);
    return decorated;
}

static PyObject *zone_function(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                               Py_ssize_t count, PyObject *keywords) {
    if (likely(count == 1 && !keywords && PyUnicode_CheckExact(arguments[0]))) {
        return (PyObject *)zone_alloc(Py_NewRef(arguments[0]), PLAIN_OPTIONS(SITE_ZONE), true);
    }
    return zone_with_options(arguments, count, keywords);
}

static PyMethodDef zone_methods[] = {
    {"__enter__", METHOD(enter_method), METH_NOARGS, NULL},
    {"__exit__", METHOD(exit_method), METH_FASTCALL, NULL},
    {"text", METHOD(zone_text), METH_O, "text($self, text, /)\n--\n\nAdd a line of text."},
    {"value", METHOD(zone_value), METH_O, "value($self, value, /)\n--\n\nAttach a number."},
    {"label", METHOD(zone_label), METH_O,
     "label($self, label, /)\n--\n\nName this one call. Statistics still go by the zone's name."},
    {"color", METHOD(zone_color), METH_O,
     "color($self, color, /)\n--\n\nColour this one call, as 0xRRGGBB."},
    {"set", METHOD(zone_set), METH_FASTCALL | METH_KEYWORDS,
     "set($self, /, **attributes)\n--\n\nAttach typed attributes."},
    {0},
};

static PyTypeObject ZoneType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tickscope.Zone",
    .tp_doc = "A timed stretch of code. Made by tickscope.zone().",
    .tp_basicsize = sizeof(Zone),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(Zone, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_dealloc = (destructor)zone_dealloc,
    .tp_methods = zone_methods,
};

static PyMethodDef functions[] = {
    {"zone", METHOD(zone_function), METH_FASTCALL | METH_KEYWORDS,
     "zone(name=None, *, color=None, active=True, level='info', args=False, skip=(), "
     "stack=0)\n--\n\n"
     "Time a block (`with zone('name'):`) or every call of a function (`@zone`)."},
    {0},
};

static int replace_special_methods(void) {
    PyObject *special =
        PyType_Ready(&SpecialType) < 0 ? NULL : PyObject_New(PyObject, &SpecialType);
    bool replaced = special && PyDict_SetItemString(ZoneType.tp_dict, "__enter__", special) == 0 &&
                    PyDict_SetItemString(ZoneType.tp_dict, "__exit__", special) == 0;
    Py_XDECREF(special);
    PyType_Modified(&ZoneType);
    return replaced ? 0 : -1;
}

#include "scoped_zone.h"

int zone_init(PyObject *module) {
    if (intern_names(
            (const char *[]){"name", "color", "active", "level", "args", "skip", "stack", NULL},
            parameters) < 0 ||
        intern_names((const char *[]){"text", "value", "label", "color", NULL}, builtin_keys) < 0 ||
        PyModule_AddType(module, &ZoneType) < 0 || scoped_init(module) < 0 ||
        (!WITH_CALLS_METHODS_UNBOUND && replace_special_methods() < 0)) {
        return -1;
    }
    return PyModule_AddFunctions(module, functions);
}
