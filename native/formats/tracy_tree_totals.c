/* `tickscope.formats._tracy_tree_totals`: the figures of `csvexport`, straight from the trees. */
#include "tracy_tree.h"
#include "../common/map.h"

typedef struct {
    uint64_t count, total_ns, min_ns, max_ns;
    __uint128_t squares;
} Figures;

typedef struct {
    int64_t start_ns, child_ns;
    uint32_t left; /* children still to come */
    int16_t location;
} Level;

typedef struct {
    PyObject_HEAD
    VECTOR(Level) levels; /* the first stands for the thread */
    Clock clock;
    Figures *figures; /* by location */
    int is_self;
    Map lengths;         /* site << LENGTH_BITS | length -> count */
    size_t most_lengths; /* 0 once they are given up */
} Totals;

#define LOCATIONS (1 << 16)
#define LENGTH_BITS 47

static void count_length(Totals *self, int16_t location, uint64_t length) {
    bool fits = self->lengths.count < self->most_lengths && !(length >> LENGTH_BITS);
    uint64_t key = (uint64_t)site_of(location) << LENGTH_BITS | length;
    MapSlot *slot = fits ? map_claim(&self->lengths, key) : NULL;
    if (likely(slot)) {
        slot->value++;
    } else {
        map_free(&self->lengths);
        self->most_lengths = 0;
    }
}

/* Returns the zone's length. */
HOT int64_t count_zone(Totals *self, Clock *clock, const Level *zone, const char *field) {
    bool is_finished = advance_to_end(clock, field);
    int64_t dur_ns = clock->last_ns - zone->start_ns;
    if (unlikely(!is_finished || !dur_ns)) return dur_ns;
    uint64_t length = (uint64_t)(self->is_self ? dur_ns - zone->child_ns : dur_ns);
    Figures *own = &self->figures[(uint16_t)zone->location];
    if (unlikely(length < own->min_ns || !own->count)) own->min_ns = length;
    if (unlikely(length > own->max_ns)) own->max_ns = length;
    own->count++;
    own->total_ns += length;
    own->squares += (__uint128_t)length * length;
    if (self->most_lengths) count_length(self, zone->location, length);
    return dur_ns;
}

/* Returns where it stopped, or NULL with an exception. */
static const char *count_zones(Totals *self, const char *next, const char *end) {
    Clock clock = self->clock;
    for (;;) {
        Level *top = vector_last(&self->levels);
        if (!top->left) {
            if (self->levels.count == 1 || end - next < END_BYTES) break;
            top[-1].child_ns += count_zone(self, &clock, top, next);
            self->levels.count--;
            next += END_BYTES;
            continue;
        }
        Head head;
        if ((size_t)(end - next) < sizeof head) break;
        memcpy(&head, next, sizeof head);
        next += sizeof head;
        top->left--;
        advance(&clock, head.step, false);
        Level zone = {clock.last_ns, 0, head.children, head.location};
        if (!zone.left && end - next >= END_BYTES) {
            top->child_ns += count_zone(self, &clock, &zone, next);
            next += END_BYTES;
        } else if (unlikely(self->levels.count > DEEPEST)) {
            return PyErr_SetString(PyExc_ValueError, TOO_DEEP), NULL;
        } else if (vector_reserve(&self->levels, 1)) {
            self->levels.items[self->levels.count++] = zone;
        } else {
            return PyErr_NoMemory(), NULL;
        }
    }
    self->clock = clock;
    return next;
}

static PyObject *totals_read(Totals *self, PyObject *arguments) {
    Py_buffer data;
    if (!PyArg_ParseTuple(arguments, "y*", &data)) return NULL;
    const char *first = data.len ? data.buf : "",
               *next = count_zones(self, first, first + data.len);
    PyBuffer_Release(&data);
    return next ? PyLong_FromSsize_t(next - first) : NULL;
}

static PyObject *totals_begin_thread(Totals *self, PyObject *arguments) {
    unsigned roots;
    if (!PyArg_ParseTuple(arguments, "I", &roots)) return NULL;
    self->levels.count = 1;
    self->levels.items[0] = (Level){.left = roots};
    self->clock.sum = 0;
    self->clock.last_ns = 0;
    Py_RETURN_NONE;
}

static PyObject *totals_is_done(Totals *self, PyObject *Py_UNUSED(unused)) {
    return PyBool_FromLong(self->levels.count == 1 && !self->levels.items[0].left);
}

static PyObject *totals_faults(Totals *self, PyObject *Py_UNUSED(unused)) {
    return faults_of(&self->clock);
}

static PyObject *totals_export(Totals *self, PyObject *Py_UNUSED(unused)) {
    PyObject *rows = PyList_New(0);
    for (uint32_t location = 0; rows && location < LOCATIONS; location++) {
        const Figures *own = &self->figures[location];
        if (!own->count) continue;
        typedef unsigned long long Number;
        PyObject *row =
            Py_BuildValue("IKKKKKK", site_of((int16_t)location), (Number)own->count,
                          (Number)own->total_ns, (Number)own->min_ns, (Number)own->max_ns,
                          (Number)(own->squares >> 64), (Number)own->squares);
        if (!row || PyList_Append(rows, row) < 0) Py_CLEAR(rows);
        Py_XDECREF(row);
    }
    return rows;
}

static PyObject *totals_lengths(Totals *self, PyObject *Py_UNUSED(unused)) {
    if (!self->most_lengths) Py_RETURN_NONE;
    PyObject *pairs =
        PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(self->lengths.count * sizeof(MapSlot)));
    if (!pairs) return NULL;
    MapSlot *next = (MapSlot *)PyBytes_AS_STRING(pairs);
    map_each(slot, &self->lengths) *next++ = *slot;
    return pairs;
}

static PyObject *totals_new(PyTypeObject *type, PyObject *arguments,
                            PyObject *Py_UNUSED(keywords)) {
    long long end_ns;
    int is_self;
    unsigned most_lengths;
    if (!PyArg_ParseTuple(arguments, "LpI", &end_ns, &is_self, &most_lengths)) return NULL;
    Totals *self = (Totals *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    if (!(self->figures = calloc(LOCATIONS, sizeof(Figures))) ||
        !vector_reserve(&self->levels, 1)) {
        Py_DECREF(self);
        return PyErr_NoMemory();
    }
    self->levels.items[self->levels.count++] = (Level){0};
    self->clock.end_ns = end_ns;
    self->is_self = is_self;
    self->most_lengths = most_lengths;
    return (PyObject *)self;
}

static void totals_dealloc(Totals *self) {
    vector_free(&self->levels);
    free(self->figures);
    map_free(&self->lengths);
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject TotalsType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tickscope.formats._tracy_tree_totals.Totals",
    .tp_basicsize = sizeof(Totals),
    .tp_new = totals_new,
    .tp_dealloc = (destructor)totals_dealloc,
    .tp_methods =
        (PyMethodDef[]){
            {"begin_thread", METHOD(totals_begin_thread), METH_VARARGS, NULL},
            {"read", METHOD(totals_read), METH_VARARGS, NULL},
            {"is_done", METHOD(totals_is_done), METH_NOARGS, NULL},
            {"faults", METHOD(totals_faults), METH_NOARGS, NULL},
            {"export", METHOD(totals_export), METH_NOARGS, NULL},
            {"lengths", METHOD(totals_lengths), METH_NOARGS, NULL},
            {0},
        },
};

MODULE_OF_ONE_TYPE(formats, _tracy_tree_totals, TotalsType)
