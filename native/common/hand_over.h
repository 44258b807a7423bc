/* Gives a vector's items to Python. Copying a full batch would cost a twentieth of storing it. */
#pragma once

#include "vector.h"

typedef struct {
    PyObject_HEAD
    void *items;
    Py_ssize_t length;
} Batch;

static int batch_get_buffer(PyObject *self, Py_buffer *view, int flags) {
    return PyBuffer_FillInfo(view, self, ((Batch *)self)->items, ((Batch *)self)->length, 1, flags);
}

static void batch_dealloc(PyObject *self) {
    free(((Batch *)self)->items);
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject BatchType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tickscope.Batch",
    .tp_basicsize = sizeof(Batch),
    .tp_dealloc = batch_dealloc,
    .tp_as_buffer = &(PyBufferProcs){batch_get_buffer, NULL},
};

/* A few items are copied, or many small batches would each keep a large block. */
static PyObject *hand_over(void *items_address, size_t length, size_t capacity) {
    void *items, *fresh = length > capacity / 4 ? malloc(capacity) : NULL;
    memcpy(&items, items_address, sizeof items);
    if (!fresh) return PyBytes_FromStringAndSize(items, (Py_ssize_t)length);
    Batch *batch = PyType_Ready(&BatchType) < 0 ? NULL : PyObject_New(Batch, &BatchType);
    if (!batch) return free(fresh), NULL;
    batch->items = items;
    batch->length = (Py_ssize_t)length;
    memcpy(items_address, &fresh, sizeof fresh);
    PyObject *view = PyMemoryView_FromObject((PyObject *)batch);
    Py_DECREF(batch);
    return view;
}

/* Bytes or a read-only view of the items, which the vector may then no longer have. */
#define vector_hand_over(vector) \
    hand_over(&(vector)->items, (vector)->count * sizeof *(vector)->items, \
              (vector)->capacity * sizeof *(vector)->items)
