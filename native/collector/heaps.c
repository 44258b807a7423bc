/* `Heaps`: the live allocations of every process, by pool and address. See `_drain.pyi`. */
#include "drain.h"

typedef struct {
    PyObject_HEAD
    Map pools; /* process << 32 | site -> Map of address -> a `Live` */
} Heaps;

/* Mirrored by `collector/events/allocations.py`. */
typedef union {
    struct {
        uint32_t id_plus_one, stack_id;
    };
    uint64_t word;
} Live;

static Map *pool_of(Heaps *self, uint64_t key) {
    Map *pool = map_pointer(map_get(&self->pools, key));
    if (pool || ((pool = calloc(1, sizeof *pool)) && map_set(&self->pools, key, map_value(pool))))
        return pool;
    free(pool);
    return NULL;
}

/* Column after column, in the order of `model/tables.py`. */
typedef struct {
    int64_t *cells;
    size_t count, capacity;
} Rows;

#define ALLOCATION_COLUMNS 8
#define FREE_COLUMNS 4

HOT void add_row(Rows *rows, const int64_t *values, size_t width) {
    for (size_t column = 0; column < width; column++)
        rows->cells[column * rows->capacity + rows->count] = values[column];
    rows->count++;
}

typedef struct {
    Rows allocations, frees;
    size_t doubles, strays;
    uint32_t next_id;
} Pairing;

HOT bool pair_mark(Pairing *pairing, Map *pool, const Mark *mark) {
    bool is_new = is_allocation(mark->type);
    Live before;
    if (is_new) {
        MapSlot *slot = map_claim(pool, mark->bits);
        if (!slot) return false;
        uint32_t id = pairing->next_id++;
        before.word = slot->value;
        slot->value = (Live){{id + 1, mark->stack_id}}.word;
        pairing->doubles += before.word != 0;
        int64_t row[] = {
            id,         mark->site_id, mark->track_id, (int64_t)mark->bits,
            mark->size, mark->time_ns, mark->stack_id, mark->type == MARK_TRACKED_ALLOCATE};
        add_row(&pairing->allocations, row, ALLOCATION_COLUMNS);
    } else if ((before.word = map_get(pool, mark->bits))) {
        map_delete(pool, mark->bits);
    } else {
        /* Freeing a null pointer is no mistake. Tracking also sees older blocks go. */
        pairing->strays += mark->bits && mark->type == MARK_FREE;
    }
    if (before.word) {
        int64_t row[] = {before.id_plus_one - 1, mark->time_ns, mark->track_id,
                         is_new ? 0 : mark->stack_id};
        add_row(&pairing->frees, row, FREE_COLUMNS);
    }
    return true;
}

static PyObject *pair_all(Heaps *self, Pairing pairing, const Mark *marks, const int64_t *processes,
                          size_t count) {
    Map *pool = NULL;
    uint64_t pool_key = 0;
    for (size_t index = 0; index < count; index++) {
        uint64_t key = (uint64_t)processes[index] << 32 | marks[index].site_id;
        if (!pool || key != pool_key) pool = pool_of(self, pool_key = key);
        if (pool && index + 8 < count) map_prefetch(pool, marks[index + 8].bits);
        if (!pool || !pair_mark(&pairing, pool, &marks[index])) return PyErr_NoMemory();
    }
    return Py_BuildValue("nnnn", pairing.allocations.count, pairing.frees.count, pairing.doubles,
                         pairing.strays);
}

static PyObject *heaps_pair(Heaps *self, PyObject *arguments) {
    Py_buffer marks, processes, cells;
    unsigned next_id;
    if (!PyArg_ParseTuple(arguments, "y*y*Iw*", &marks, &processes, &next_id, &cells)) return NULL;
    size_t count = (size_t)marks.len / sizeof(Mark);
    int64_t *first = cells.buf;
    PyObject *counts = NULL;
    if ((size_t)processes.len == count * sizeof *first &&
        cells.len == processes.len * (ALLOCATION_COLUMNS + FREE_COLUMNS)) {
        Pairing pairing = {
            {first, 0, count}, {first + ALLOCATION_COLUMNS * count, 0, count}, .next_id = next_id};
        counts = pair_all(self, pairing, marks.buf, processes.buf, count);
    } else {
        PyErr_SetString(PyExc_ValueError, "the columns differ in length");
    }
    PyBuffer_Release(&marks);
    PyBuffer_Release(&processes);
    PyBuffer_Release(&cells);
    return counts;
}

static PyObject *heaps_inherit(Heaps *self, PyObject *arguments) {
    unsigned process, site, id, stack;
    unsigned long long address;
    if (!PyArg_ParseTuple(arguments, "IIKII", &process, &site, &address, &id, &stack)) return NULL;
    Map *pool = pool_of(self, (uint64_t)process << 32 | site);
    if (!pool || !map_set(pool, address, (Live){{id + 1, stack}}.word)) return PyErr_NoMemory();
    Py_RETURN_NONE;
}

static void pool_free(Map *pool) {
    map_free(pool);
    free(pool);
}

static PyObject *live_in(const Map *pool) {
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(pool->count * sizeof(Live)));
    if (!bytes) return NULL;
    Live *live = (Live *)PyBytes_AS_STRING(bytes);
    map_each(slot, pool) live++->word = slot->value;
    return bytes;
}

static PyObject *heaps_take_pool(Heaps *self, PyObject *arguments) {
    unsigned process;
    if (!PyArg_ParseTuple(arguments, "I", &process)) return NULL;
    map_each(slot, &self->pools) {
        if (slot->key >> 32 != process) continue;
        Map *pool = map_pointer(slot->value);
        PyObject *taken = Py_BuildValue("IN", (uint32_t)slot->key, live_in(pool));
        map_delete(&self->pools, slot->key);
        pool_free(pool);
        return taken;
    }
    Py_RETURN_NONE;
}

static void heaps_dealloc(Heaps *self) {
    map_each(slot, &self->pools) pool_free(map_pointer(slot->value));
    map_free(&self->pools);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject HeapsType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tickscope.collector._drain.Heaps",
    .tp_basicsize = sizeof(Heaps),
    .tp_new = PyType_GenericNew,
    .tp_dealloc = (destructor)heaps_dealloc,
    .tp_methods =
        (PyMethodDef[]){
            {"pair", METHOD(heaps_pair), METH_VARARGS, NULL},
            {"inherit", METHOD(heaps_inherit), METH_VARARGS, NULL},
            {"take_pool", METHOD(heaps_take_pool), METH_VARARGS, NULL},
            {0},
        },
};
