/* `Heaps`: the live allocations of every process, by pool and address. See `_drain.pyi`. */
#include "drain.h"

typedef struct {
    PyObject_HEAD
    Map pools; /* process << 32 | site -> Map of address -> a `Live` */
} Heaps;

/* Mirrored by `collector/allocations.py`. */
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

static bool pair_all(Heaps *self, const Mark *marks, const int64_t *processes, const int64_t *ids,
                     int64_t *ended, size_t count) {
    Map *pool = NULL;
    uint64_t pool_key = 0;
    for (size_t index = 0; index < count; index++) {
        const Mark *mark = &marks[index];
        uint64_t key = (uint64_t)processes[index] << 32 | mark->site_id;
        if ((!pool || key != pool_key) && !(pool = pool_of(self, pool_key = key))) return false;
        if (index + 8 < count) map_prefetch(pool, mark[8].bits);
        Live before;
        if (is_allocation(mark->type)) {
            MapSlot *slot = map_claim(pool, mark->bits);
            if (!slot) return false;
            before.word = slot->value;
            slot->value = (Live){{(uint32_t)ids[index] + 1, mark->stack_id}}.word;
        } else if ((before.word = map_get(pool, mark->bits))) {
            map_delete(pool, mark->bits);
        }
        ended[index] = (int64_t)before.id_plus_one - 1;
    }
    return true;
}

static PyObject *heaps_pair(Heaps *self, PyObject *arguments) {
    Py_buffer marks, processes, ids;
    if (!PyArg_ParseTuple(arguments, "y*y*y*", &marks, &processes, &ids)) return NULL;
    size_t count = (size_t)marks.len / sizeof(Mark);
    Py_ssize_t length = (Py_ssize_t)(count * sizeof(int64_t));
    PyObject *ended = processes.len == length && ids.len == length
                          ? PyBytes_FromStringAndSize(NULL, length)
                          : PyErr_Format(PyExc_ValueError, "the columns differ in length");
    if (ended && !pair_all(self, marks.buf, processes.buf, ids.buf,
                           (int64_t *)PyBytes_AS_STRING(ended), count)) {
        Py_SETREF(ended, PyErr_NoMemory());
    }
    PyBuffer_Release(&marks);
    PyBuffer_Release(&processes);
    PyBuffer_Release(&ids);
    return ended;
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
            {"take_pool", METHOD(heaps_take_pool), METH_VARARGS, NULL},
            {0},
        },
};
