/* `tickscope.collector._drain`. Its methods are described in `_drain.pyi`. */
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../common/hand_over.h"
#include "drain.h"

#define WORDS_PER_TURN 8192

static PyObject *drain_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    int file;
    long long min_duration_ns;
    PyObject *listener;
    struct stat status;
    if (!PyArg_ParseTuple(arguments, "iOL", &file, &listener, &min_duration_ns)) return NULL;
    if (fstat(file, &status) < 0) return PyErr_SetFromErrno(PyExc_OSError);
    size_t blocks = (size_t)status.st_size / BLOCK_BYTES;
    if (blocks <= FIRST_BLOCK || blocks > MAX_BLOCKS)
        return PyErr_Format(PyExc_ValueError, "not an arena");
    Arena *arena = mmap(NULL, blocks * BLOCK_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (arena == MAP_FAILED) return PyErr_SetFromErrno(PyExc_OSError);
#ifdef MADV_DONTFORK
    /* A fork's mapping would keep the arena locked after this collector has died. */
    madvise(arena, blocks * BLOCK_BYTES, MADV_DONTFORK);
#endif
    Drain *self = (Drain *)type->tp_alloc(type, 0);
    if (!self) {
        munmap(arena, blocks * BLOCK_BYTES);
        return NULL;
    }
    self->arena = arena;
    self->block_count = (uint32_t)blocks;
    self->listener = Py_NewRef(listener);
    self->min_duration_ns = min_duration_ns;
    return (PyObject *)self;
}

static void drain_dealloc(Drain *self) {
    munmap(self->arena, (size_t)self->block_count * BLOCK_BYTES);
    Py_DECREF(self->listener);
    while (self->streams.count) stream_free(self->streams.items[--self->streams.count]);
    map_each(slot, &self->spans) free(map_pointer(slot->value));
    map_free(&self->spans);
    map_free(&self->inherited_keys);
    guests_free(self);
    fibers_free(&self->fibers);
    map_free(&self->streams_by_id);
    vector_free(&self->streams);
    vector_free(&self->sites);
    vector_free(&self->record);
    vector_free(&self->events);
    vector_free(&self->gil_waits);
    for (Marks *marks = self->marks; marks < self->marks + GROUP_COUNT; marks++) {
        vector_free(&marks->rows);
        vector_free(&marks->text);
    }
    Py_TYPE(self)->tp_free(self);
}

static uint64_t present_ticks(Drain *self) {
    return read_ticks((int)self->arena->clock, self->arena);
}

static PyObject *drain_read(Drain *self, PyObject *arguments) {
    Py_ssize_t budget;
    long long settled_ns;
    if (!PyArg_ParseTuple(arguments, "nL", &budget, &settled_ns) || streams_discover(self) < 0)
        return NULL;
    /* A writer may have set this just after the last release made room. */
    if (!self->held_blocks && load_relaxed(&self->arena->full))
        store_relaxed(&self->arena->full, 0);
    size_t count = self->streams.count;
    Py_ssize_t taken = 0;
    /* Streams take turns until a whole round finds too little to be worth another. */
    for (size_t quiet = 0; quiet < count && taken < budget; self->turn++) {
        Stream *stream = self->streams.items[self->turn % count];
        bool was_waiting = stream->waiting;
        int words = stream_read(self, stream, WORDS_PER_TURN);
        if (words < 0) return NULL;
        taken += words;
        quiet =
            words >= WORDS_PER_TURN || (words && (was_waiting || stream->waiting)) ? 0 : quiet + 1;
    }
    bool had_time = taken < budget, waiting = false;
    if (!guests_catch_up(self, false)) return NULL;
    int64_t horizon_ns = INT64_MAX;
    map_each(slot, &self->horizons) {
        if ((int64_t)slot->value < horizon_ns) horizon_ns = (int64_t)slot->value;
    }
    int64_t read_ns = horizon_ns;
    if (horizon_ns < settled_ns) settled_ns = horizon_ns;
    for (size_t index = 0; index < count; index++) {
        Stream *stream = self->streams.items[index];
        /* What it waits for may lie behind another stream's horizon. */
        bool is_overdue = stream->waiting && ticks_to_ns(self, stream->next_ticks) <= horizon_ns;
        stream->patience -= had_time && is_overdue;
        waiting |= is_overdue;
        if (had_time ? !stream->waiting : stream_is_drained(self, stream)) {
            emit_lasting_begins(self, stream, settled_ns);
        } else if (stream->last_ns < read_ns) {
            read_ns = stream->last_ns;
        }
    }
    if (self->out_of_memory) return PyErr_NoMemory();
    return Py_BuildValue("NL", PyBool_FromLong(had_time && !waiting), (long long)read_ns);
}

static PyObject *drain_discover(Drain *self, PyObject *Py_UNUSED(unused)) {
    return streams_discover(self) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *drain_retire(Drain *self, PyObject *arguments) {
    unsigned process;
    long long time_ns;
    int forced;
    if (!PyArg_ParseTuple(arguments, "ILp", &process, &time_ns, &forced) ||
        streams_discover(self) < 0)
        return NULL;
    if (map_get(&self->horizons, process)) Py_RETURN_NONE;
    if (!guests_catch_up(self, forced)) return NULL;
    Stream **first = self->streams.items;
    for (size_t index = 0; index < self->streams.count; index++) {
        if (first[index]->process != process) continue;
        if (!forced && !stream_is_drained(self, first[index])) Py_RETURN_NONE;
        if (first[index]->last_ns > time_ns) time_ns = first[index]->last_ns;
    }
    for (size_t index = 0; index < self->streams.count; index++) {
        if (first[index]->process != process) continue;
        abandon_stack(self, first[index], time_ns);
        first[index]->ended = true;
        self->held_blocks++;
    }
    abandon_spans(self, process, time_ns);
    abandon_fibers(self, process, time_ns);
    return self->out_of_memory ? PyErr_NoMemory() : PyLong_FromLongLong(time_ns);
}

static PyObject *drain_hold(Drain *self, PyObject *arguments) {
    unsigned process;
    long long horizon_ns;
    if (!PyArg_ParseTuple(arguments, "IL", &process, &horizon_ns)) return NULL;
    if (horizon_ns <= 0) map_delete(&self->horizons, process);
    bool fine = horizon_ns <= 0 || map_set(&self->horizons, process, (uint64_t)horizon_ns);
    return fine ? Py_NewRef(Py_None) : PyErr_NoMemory();
}

static PyObject *drain_add_guests(Drain *self, PyObject *arguments) {
    unsigned process;
    Py_buffer events;
    if (!PyArg_ParseTuple(arguments, "Iy*", &process, &events)) return NULL;
    bool fine = guests_add(self, process, events.buf, (size_t)events.len / sizeof(ZoneEvent));
    PyBuffer_Release(&events);
    return fine ? Py_NewRef(Py_None) : PyErr_NoMemory();
}

static PyObject *drain_take_events(Drain *self, PyObject *Py_UNUSED(unused)) {
    PyObject *events = vector_hand_over(&self->events);
    self->events.count = 0;
    return events;
}

static PyObject *drain_count_events(Drain *self, PyObject *Py_UNUSED(unused)) {
    return PyLong_FromSize_t(self->events.count);
}

static PyObject *drain_take_marks(Drain *self, PyObject *argument) {
    size_t group = PyLong_AsSize_t(argument);
    if (group >= GROUP_COUNT) return PyErr_Format(PyExc_ValueError, "no such group");
    Marks *marks = &self->marks[group];
    PyObject *result =
        Py_BuildValue("NN", vector_hand_over(&marks->rows), vector_to_bytes(&marks->text));
    marks->rows.count = marks->text.count = 0;
    return result;
}

static PyObject *drain_bind_site(Drain *self, PyObject *arguments) {
    unsigned site, site_id;
    int automatic;
    if (!PyArg_ParseTuple(arguments, "IIp", &site, &site_id, &automatic)) return NULL;
    if (site >= SUBJECT_LIMIT) return PyErr_Format(PyExc_ValueError, "no such site");
    while (self->sites.count <= site) {
        uint32_t *entry = vector_push(&self->sites);
        if (!entry) return PyErr_NoMemory();
        *entry = 0;
    }
    self->sites.items[site] = (site_id + 1) << 1 | (unsigned)automatic;
    Py_RETURN_NONE;
}

/* Sites are numbered on and on, so the pages that hold only forgotten ones go back. */
static PyObject *drain_unbind_sites(Drain *self, PyObject *arguments) {
    Py_buffer sites;
    if (!PyArg_ParseTuple(arguments, "y*", &sites)) return NULL;
    uint32_t *entries = self->sites.items;
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    size_t count = (size_t)sites.len / sizeof(uint32_t);
    for (const uint32_t *site = sites.buf; count; site++, count--) {
        if (*site >= self->sites.count) continue;
        entries[*site] = 0;
        uintptr_t start = (uintptr_t)&entries[*site] / page * page;
        bool is_last = count == 1 || ((uintptr_t)entries + site[1] * sizeof *site) - start >= page;
        if (!is_last || start < (uintptr_t)entries ||
            start + page > (uintptr_t)(entries + self->sites.count))
            continue;
        const char *bytes = (const char *)start;
        if (!*bytes && !memcmp(bytes, bytes + 1, page - 1))
            madvise((void *)start, page, MADV_DONTNEED);
    }
    PyBuffer_Release(&sites);
    Py_RETURN_NONE;
}

static PyObject *drain_forget_track(Drain *self, PyObject *argument) {
    uint32_t track = (uint32_t)PyLong_AsUnsignedLongMask(argument);
    if (PyErr_Occurred()) return NULL;
    if (map_get(&self->streams_by_id, track)) Py_RETURN_NONE;
    guests_forget(self, track);
    return fibers_forget_lanes(&self->fibers, track);
}

static PyObject *drain_add_knot(Drain *self, PyObject *arguments) {
    unsigned long long ticks, scale;
    long long ns;
    if (!PyArg_ParseTuple(arguments, "KLK", &ticks, &ns, &scale)) return NULL;
    for (int index = KNOT_COUNT - 1; index > 0; index--) {
        self->knots[index] =
            self->knots[0].scale ? self->knots[index - 1] : (Knot){ticks, ns, scale};
    }
    self->knots[0] = (Knot){ticks, ns, scale};
    Py_RETURN_NONE;
}

static PyObject *drain_now_ns(Drain *self, PyObject *Py_UNUSED(unused)) {
    return PyLong_FromLongLong(ticks_to_ns(self, present_ticks(self)));
}

static PyObject *drain_read_clocks(Drain *self, PyObject *Py_UNUSED(unused)) {
    return read_clock_pair((int)self->arena->clock, self->arena);
}

static PyObject *drain_take_repairs(Drain *self, PyObject *Py_UNUSED(unused)) {
#define AS_FORMAT(name) "sK"
#define AS_ITEM(name) , #name, (unsigned long long)self->name
#define AS_RESET(name) self->name = 0;
    PyObject *repairs = Py_BuildValue("{" REPAIRS(AS_FORMAT) "}" REPAIRS(AS_ITEM));
    REPAIRS(AS_RESET)
    return repairs;
}

static PyObject *drain_held_blocks(Drain *self, PyObject *Py_UNUSED(unused)) {
    return PyLong_FromSize_t(self->held_blocks);
}

static PyTypeObject DrainType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tickscope.collector._drain.Drain",
    .tp_basicsize = sizeof(Drain),
    .tp_new = drain_new,
    .tp_dealloc = (destructor)drain_dealloc,
    .tp_methods =
        (PyMethodDef[]){
            {"read", METHOD(drain_read), METH_VARARGS, NULL},
            {"discover", METHOD(drain_discover), METH_NOARGS, NULL},
            {"retire", METHOD(drain_retire), METH_VARARGS, NULL},
            {"hold", METHOD(drain_hold), METH_VARARGS, NULL},
            {"add_guests", METHOD(drain_add_guests), METH_VARARGS, NULL},
            {"take_events", METHOD(drain_take_events), METH_NOARGS, NULL},
            {"count_events", METHOD(drain_count_events), METH_NOARGS, NULL},
            {"take_gil_waits", METHOD(take_gil_waits), METH_NOARGS, NULL},
            {"take_marks", METHOD(drain_take_marks), METH_O, NULL},
            {"take_tasks", METHOD(drain_take_tasks), METH_NOARGS, NULL},
            {"take_occupants", METHOD(drain_take_occupants), METH_NOARGS, NULL},
            {"take_repairs", METHOD(drain_take_repairs), METH_NOARGS, NULL},
            {"plan_release", METHOD(drain_plan_release), METH_NOARGS, NULL},
            {"release", METHOD(drain_release), METH_VARARGS, NULL},
            {"held_blocks", METHOD(drain_held_blocks), METH_NOARGS, NULL},
            {"bind_site", METHOD(drain_bind_site), METH_VARARGS, NULL},
            {"zone_names", METHOD(drain_zone_names), METH_NOARGS, NULL},
            {"inherit", METHOD(drain_inherit), METH_VARARGS, NULL},
            {"unbind_sites", METHOD(drain_unbind_sites), METH_VARARGS, NULL},
            {"forget_track", METHOD(drain_forget_track), METH_O, NULL},
            {"add_knot", METHOD(drain_add_knot), METH_VARARGS, NULL},
            {"now_ns", METHOD(drain_now_ns), METH_NOARGS, NULL},
            {"read_clocks", METHOD(drain_read_clocks), METH_NOARGS, NULL},
            {0},
        },
};

static PyObject *read_client_clocks(PyObject *Py_UNUSED(module), PyObject *is_raw) {
    return read_clock_pair(is_raw == Py_True ? CLOCK_SOURCE_RAW : CLOCK_SOURCE_CYCLES, NULL);
}

static int module_exec(PyObject *module) {
    if (PyModule_AddType(module, &FlowStartsType) < 0) return -1;
    if (PyModule_AddIntConstant(module, "LOCK_GROUP", GROUP_LOCKS) < 0) return -1;
    return PyModule_AddType(module, &DrainType) < 0 ? -1 : PyModule_AddType(module, &HeapsType);
}

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "tickscope.collector._drain",
    .m_methods = (PyMethodDef[]){{"read_client_clocks", read_client_clocks, METH_O, NULL}, {0}},
    .m_slots = (PyModuleDef_Slot[]){{Py_mod_exec, module_exec}, NO_GIL_SLOT{0}},
};

PyMODINIT_FUNC PyInit__drain(void) { return PyModuleDef_Init(&definition); }
