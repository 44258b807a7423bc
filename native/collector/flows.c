/* The ends of flows: reading them, and pairing each arrival with the latest start of its key. */
#include "drain.h"

Outcome read_flow(Drain *drain, Stream *stream, const uint64_t *body, uint64_t ticks) {
    uint64_t role = body[0] >> 32;
    if (role >= 2 * FLOW_GUESS) return DAMAGED;
    uint32_t entry = site_entry(drain, (uint32_t)body[0]);
    if (role & FLOW_START && !entry && stream->patience > 0) return WAIT;
    drain->unknown_sites += role & FLOW_START && !entry;
    Mark *mark = vector_push(&drain->marks[GROUP_FLOWS].rows);
    if (!mark) {
        drain->out_of_memory = true;
        return DONE;
    }
    int64_t time_ns = advance(drain, stream, ticks);
    if (body[2]) time_ns = Py_MAX(Py_MIN(ticks_to_ns(drain, body[2]), time_ns), 0);
    *mark = (Mark){.time_ns = time_ns,
                   .bits = role & FLOW_AUTOMATIC ? ~body[1] : body[1], /* apart from users' ids */
                   .track_id = stream->track,
                   .site_id = entry_site_id(entry),
                   .type = (uint16_t)role};
    return DONE;
}

typedef union {
    struct {
        uint32_t track, site : 30, once : 1, is_set : 1;
    };
    uint64_t word;
} Origin;

typedef struct {
    Map origins, times; /* by key; a time is stored plus one */
} Generation;

/* When the young generation is full, it replaces the old one. */
typedef struct {
    PyObject_HEAD
    Generation young, old;
    size_t most, forgotten;
} Starts;

enum { FLOW_COLUMNS = 5 };

static void generation_free(Generation *generation) {
    map_free(&generation->origins);
    map_free(&generation->times);
}

static void forget(Generation *generation, uint64_t key) {
    map_delete(&generation->origins, key);
    map_delete(&generation->times, key);
}

static bool remember(Starts *self, uint64_t key, Origin origin, int64_t time_ns) {
    forget(&self->old, key);
    if (self->young.origins.count >= self->most) {
        self->forgotten += self->old.origins.count;
        generation_free(&self->old);
        self->old = self->young;
        self->young = (Generation){0};
    }
    return map_set(&self->young.times, key, (uint64_t)time_ns + 1) &&
           map_set(&self->young.origins, key, origin.word);
}

/* 1 if it filled `row`, 0 if there is no start before the arrival, -1 if memory is short. */
static int arrive(Starts *self, const Mark *mark, int64_t *row) {
    Generation *home = map_get(&self->young.origins, mark->bits) ? &self->young : &self->old;
    Origin origin = {.word = map_get(&home->origins, mark->bits)};
    int64_t from_ns = (int64_t)(map_get(&home->times, mark->bits) - 1);
    if (!origin.word || from_ns > mark->time_ns) return 0;
    int64_t cells[FLOW_COLUMNS] = {origin.site, origin.track, from_ns, mark->track_id,
                                   mark->time_ns};
    memcpy(row, cells, sizeof cells);
    if (origin.once) forget(home, mark->bits);
    bool is_renewed = !origin.once && home == &self->old;
    return is_renewed && !remember(self, mark->bits, origin, from_ns) ? -1 : 1;
}

static PyObject *pair_all(Starts *self, const Mark *marks, size_t count, int64_t *rows,
                          bool *is_unpaired) {
    size_t paired = 0;
    for (size_t index = 0; index < count; index++) {
        const Mark *mark = &marks[index];
        if (index + 8 < count) {
            map_prefetch(&self->young.origins, mark[8].bits);
            map_prefetch(&self->young.times, mark[8].bits);
        }
        is_unpaired[index] = false;
        if (mark->type & FLOW_START) {
            Origin origin = {{mark->track_id, mark->site_id, (mark->type & FLOW_ONCE) != 0, 1}};
            if (!remember(self, mark->bits, origin, mark->time_ns)) return PyErr_NoMemory();
            continue;
        }
        int found = arrive(self, mark, rows + paired * FLOW_COLUMNS);
        if (found < 0) return PyErr_NoMemory();
        paired += (size_t)found;
        is_unpaired[index] = !found;
    }
    return Py_BuildValue("nn", paired, self->forgotten);
}

static PyObject *starts_pair(Starts *self, PyObject *arguments) {
    Py_buffer marks, rows, is_unpaired;
    if (!PyArg_ParseTuple(arguments, "y*w*w*", &marks, &rows, &is_unpaired)) return NULL;
    size_t count = (size_t)marks.len / sizeof(Mark);
    bool fits = (size_t)is_unpaired.len == count &&
                (size_t)rows.len == count * FLOW_COLUMNS * sizeof(int64_t);
    PyObject *counts = fits ? pair_all(self, marks.buf, count, rows.buf, is_unpaired.buf)
                            : PyErr_Format(PyExc_ValueError, "the columns differ in length");
    PyBuffer_Release(&marks);
    PyBuffer_Release(&rows);
    PyBuffer_Release(&is_unpaired);
    return counts;
}

static PyObject *starts_new(PyTypeObject *type, PyObject *arguments,
                            PyObject *Py_UNUSED(keywords)) {
    unsigned most;
    if (!PyArg_ParseTuple(arguments, "I", &most)) return NULL;
    Starts *self = (Starts *)type->tp_alloc(type, 0);
    if (self) self->most = most;
    return (PyObject *)self;
}

static void starts_dealloc(Starts *self) {
    generation_free(&self->young);
    generation_free(&self->old);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject FlowStartsType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tickscope.collector._drain.FlowStarts",
    .tp_basicsize = sizeof(Starts),
    .tp_new = starts_new,
    .tp_dealloc = (destructor)starts_dealloc,
    .tp_methods = (PyMethodDef[]){{"pair", METHOD(starts_pair), METH_VARARGS, NULL}, {0}},
};
