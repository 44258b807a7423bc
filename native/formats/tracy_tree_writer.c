/* `tickscope.formats._tracy_tree_writer`: from slices to each thread's tree of zones.
 *
 * The file counts a zone's children before it lists them, and the store has them before their
 * parent. So the trees are built from their last byte to their first, and nothing is patched.
 */
#include "tracy_tree.h"

/* `writing/zones.py` mirrors it. */
typedef struct {
    int64_t start_ns, end_ns;
    uint32_t lane, extra;
    uint16_t thread;
    int16_t location;
    uint32_t is_open;
} Stay;

/* A head or an end. It is written once the time before it is known. */
typedef struct {
    int64_t time_ns;
    uint32_t lane, extra, children;
    int16_t location;
    uint8_t size;
} Mark;

typedef struct {
    VECTOR(Mark) heads; /* of the zones whose ends are written */
    Mark waiting;
    int64_t earliest_ns;
    bool has_times; /* other than the ends of unfinished zones */
    uint64_t roots, zones;
    char *bytes; /* filled from the back */
    size_t used, capacity;
} Thread;

typedef struct {
    PyObject_HEAD
    VECTOR(Thread) threads;
    size_t held;
    uint64_t parents, ended;
} Forest;

static bool grow(Thread *thread) {
    size_t larger = thread->capacity ? 2 * thread->capacity : 64;
    char *bytes = malloc(larger);
    if (!bytes) return false;
    if (thread->used) {
        memcpy(bytes + larger - thread->used, thread->bytes + thread->capacity - thread->used,
               thread->used);
    }
    free(thread->bytes);
    thread->bytes = bytes;
    thread->capacity = larger;
    return true;
}

HOT bool put(Forest *self, Thread *thread, Mark earlier) {
    const Mark *mark = &thread->waiting;
    if (mark->size) {
        if (unlikely(thread->used + mark->size > thread->capacity) && !grow(thread)) return false;
        char *place = thread->bytes + thread->capacity - (thread->used += mark->size);
        int64_t step = (int64_t)((uint64_t)mark->time_ns - (uint64_t)earlier.time_ns);
        if (mark->size == END_BYTES) {
            memcpy(place, &step, END_BYTES);
        } else {
            Head head = {mark->location, step, mark->extra, mark->children};
            memcpy(place, &head, sizeof head);
        }
        self->held += mark->size;
    }
    thread->waiting = earlier;
    return true;
}

/* Whatever the slices say, times never run backwards, so the zones nest. */
HOT int64_t in_order(Thread *thread, int64_t time_ns) {
    if (time_ns < thread->earliest_ns || !thread->has_times) thread->earliest_ns = time_ns;
    thread->has_times = true;
    return thread->earliest_ns;
}

HOT bool put_head(Forest *self, Thread *thread) {
    Mark head = thread->heads.items[--thread->heads.count];
    head.time_ns = in_order(thread, head.time_ns);
    self->parents += head.children > 0;
    return put(self, thread, head);
}

HOT bool add_stay(Forest *self, const Stay *stay) {
    while (unlikely(self->threads.count <= stay->thread)) {
        Thread *added = vector_push(&self->threads);
        if (!added) return false;
        *added = (Thread){0};
    }
    Thread *thread = &self->threads.items[stay->thread];
    while (thread->heads.count && (vector_last(&thread->heads)->lane >= stay->lane ||
                                   vector_last(&thread->heads)->time_ns > stay->start_ns)) {
        if (!put_head(self, thread)) return false;
    }
    if (thread->heads.count) {
        vector_last(&thread->heads)->children++;
    } else {
        thread->roots++;
    }
    thread->zones++;
    /* Only the very last zones of a thread may be unfinished. */
    bool is_unfinished = stay->is_open && !thread->has_times;
    self->ended += stay->is_open && !is_unfinished;
    Mark end = {is_unfinished ? -1 : in_order(thread, stay->end_ns), .size = END_BYTES};
    Mark *head = vector_push(&thread->heads);
    if (!head) return false;
    *head = (Mark){stay->start_ns, stay->lane, stay->extra, 0, stay->location, sizeof(Head)};
    return put(self, thread, end);
}

static PyObject *forest_prepend(Forest *self, PyObject *arguments) {
    Py_buffer stays;
    if (!PyArg_ParseTuple(arguments, "y*", &stays)) return NULL;
    bool fine = true;
    for (size_t index = (size_t)stays.len / sizeof(Stay); fine && index--;) {
        Stay stay;
        memcpy(&stay, (const char *)stays.buf + index * sizeof stay, sizeof stay);
        fine = add_stay(self, &stay);
    }
    PyBuffer_Release(&stays);
    return fine ? PyLong_FromSize_t(self->held) : PyErr_NoMemory();
}

static PyObject *forest_finish(Forest *self, PyObject *Py_UNUSED(unused)) {
    for (size_t index = 0; index < self->threads.count; index++) {
        Thread *thread = &self->threads.items[index];
        bool fine = true;
        while (fine && thread->heads.count) fine = put_head(self, thread);
        if (!fine || !put(self, thread, (Mark){0})) return PyErr_NoMemory();
    }
    return Py_BuildValue("KK", (unsigned long long)self->parents, (unsigned long long)self->ended);
}

static PyObject *forest_take(Forest *self, PyObject *Py_UNUSED(unused)) {
    PyObject *pieces = PyList_New(0);
    for (size_t index = 0; pieces && index < self->threads.count; index++) {
        Thread *thread = &self->threads.items[index];
        if (thread->used) {
            PyObject *piece = Py_BuildValue(
                "ny#KK", (Py_ssize_t)index, thread->bytes + thread->capacity - thread->used,
                (Py_ssize_t)thread->used, (unsigned long long)thread->roots,
                (unsigned long long)thread->zones);
            if (!piece || PyList_Append(pieces, piece) < 0) Py_CLEAR(pieces);
            Py_XDECREF(piece);
        }
        /* A busy thread keeps its room, since fresh pages are slow. */
        if (thread->used < thread->capacity / 4) {
            free(thread->bytes);
            thread->bytes = NULL;
            thread->capacity = 0;
        }
        thread->used = 0;
    }
    self->held = 0;
    return pieces;
}

static void forest_dealloc(Forest *self) {
    for (size_t index = 0; index < self->threads.count; index++) {
        vector_free(&self->threads.items[index].heads);
        free(self->threads.items[index].bytes);
    }
    vector_free(&self->threads);
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject ForestType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tickscope.formats._tracy_tree_writer.Forest",
    .tp_basicsize = sizeof(Forest),
    .tp_new = PyType_GenericNew,
    .tp_dealloc = (destructor)forest_dealloc,
    .tp_methods =
        (PyMethodDef[]){
            {"prepend", METHOD(forest_prepend), METH_VARARGS, NULL},
            {"finish", METHOD(forest_finish), METH_NOARGS, NULL},
            {"take", METHOD(forest_take), METH_NOARGS, NULL},
            {0},
        },
};

MODULE_OF_ONE_TYPE(formats, _tracy_tree_writer, ForestType)
