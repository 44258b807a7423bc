/* `tickscope.formats._tracy_tree`: a thread's tree of zones as zone events. */
#include "tracy_tree.h"
#include "../common/zone_events.h"

typedef struct {
    PyObject_HEAD
    VECTOR(uint32_t) left; /* zones still to come at each level */
    Clock clock;
    uint32_t track_id;
} Tree;

typedef struct {
    int64_t place, extra; /* of a zone among those that begin here */
} Extra;

static PyObject *tree_read(Tree *self, PyObject *arguments) {
    Py_buffer data;
    if (!PyArg_ParseTuple(arguments, "y*", &data)) return NULL;
    size_t most = (size_t)data.len / END_BYTES;
    PyObject *events = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(most * sizeof(ZoneEvent)));
    ZoneEvent *const first = events ? (ZoneEvent *)PyBytes_AS_STRING(events) : NULL, *event = first;
    VECTOR(Extra) extras = {0};
    const char *next = data.buf, *const end = next + data.len;
    int64_t begun = 0;
    bool fine = events != NULL;
    while (fine) {
        uint32_t *left = vector_last(&self->left);
        if (!*left) {
            if (self->left.count == 1 || end - next < END_BYTES) break;
            uint32_t code = advance_to_end(&self->clock, next) ? ZONE_END : ZONE_ABANDON;
            *event++ = (ZoneEvent){self->clock.last_ns, 0, self->track_id, code};
            self->left.count--;
            next += END_BYTES;
            continue;
        }
        Head head;
        if ((size_t)(end - next) < sizeof head) break;
        memcpy(&head, next, sizeof head);
        next += sizeof head;
        --*left;
        advance(&self->clock, head.step, false);
        uint32_t code = ZONE_BEGIN + site_of(head.location), extra = head.extra;
        *event++ = (ZoneEvent){self->clock.last_ns, 0, self->track_id, code};
        if (unlikely(self->left.count > DEEPEST)) {
            fine = PyErr_Format(PyExc_ValueError, TOO_DEEP);
        } else if (!vector_reserve(&self->left, 1) || (extra && !vector_reserve(&extras, 1))) {
            fine = PyErr_NoMemory();
        } else {
            self->left.items[self->left.count++] = head.children;
            if (extra) extras.items[extras.count++] = (Extra){begun, extra};
            begun++;
        }
    }
    PyObject *result = NULL;
    if (fine &&
        _PyBytes_Resize(&events, (Py_ssize_t)((size_t)(event - first) * sizeof *event)) == 0) {
        result = Py_BuildValue("nOLN", (Py_ssize_t)(next - (const char *)data.buf), events,
                               (long long)begun, vector_to_bytes(&extras));
    }
    Py_XDECREF(events);
    vector_free(&extras);
    PyBuffer_Release(&data);
    return result;
}

static PyObject *tree_is_done(Tree *self, PyObject *Py_UNUSED(unused)) {
    return PyBool_FromLong(self->left.count == 1 && !self->left.items[0]);
}

static PyObject *tree_faults(Tree *self, PyObject *Py_UNUSED(unused)) {
    return faults_of(&self->clock);
}

static PyObject *tree_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    unsigned track_id, roots;
    long long end_ns;
    if (!PyArg_ParseTuple(arguments, "IIL", &track_id, &roots, &end_ns)) return NULL;
    Tree *self = (Tree *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    if (!vector_reserve(&self->left, 1)) {
        Py_DECREF(self);
        return PyErr_NoMemory();
    }
    self->left.items[self->left.count++] = roots;
    self->track_id = track_id;
    self->clock.end_ns = end_ns;
    return (PyObject *)self;
}

static void tree_dealloc(Tree *self) {
    vector_free(&self->left);
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject TreeType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tickscope.formats._tracy_tree.Tree",
    .tp_basicsize = sizeof(Tree),
    .tp_new = tree_new,
    .tp_dealloc = (destructor)tree_dealloc,
    .tp_methods =
        (PyMethodDef[]){
            {"read", METHOD(tree_read), METH_VARARGS, NULL},
            {"is_done", METHOD(tree_is_done), METH_NOARGS, NULL},
            {"faults", METHOD(tree_faults), METH_NOARGS, NULL},
            {0},
        },
};

MODULE_OF_ONE_TYPE(formats, _tracy_tree, TreeType)
