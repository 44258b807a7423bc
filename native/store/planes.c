/* Columns of numbers as byte planes. NumPy needs ten passes for this, and fell behind the recorder.
 */
#include "kernels.h"

#define DELTAS 0x80

HOT int64_t item_at(const Py_buffer *column, Py_ssize_t index) {
    int64_t value;
    memcpy(&value, (const char *)column->buf + index * column->strides[0], sizeof value);
    return value;
}

HOT unsigned bit_length(uint64_t value) {
    return 64 - (unsigned)__builtin_clzll(value | 1) - !value;
}

static PyObject *pack(const Py_buffer *column) {
    Py_ssize_t count = column->shape[0];
    uint64_t any_bits[2] = {0, 0}, total_bits[2] = {0, 0};
    int64_t before = 0;
    for (Py_ssize_t index = 0; index < count; index++) {
        int64_t value = item_at(column, index);
        uint64_t plain = zigzag(value), delta = zigzag(minus(value, before));
        any_bits[0] |= plain, total_bits[0] += bit_length(plain);
        any_bits[1] |= delta, total_bits[1] += bit_length(delta);
        before = value;
    }
    bool deltas = total_bits[1] + (uint64_t)count < total_bits[0];
    Py_ssize_t width = (bit_length(any_bits[deltas]) + 7) / 8;
    PyObject *packed = PyBytes_FromStringAndSize(NULL, 1 + width * count);
    if (!packed) return NULL;
    uint8_t *bytes = (uint8_t *)PyBytes_AS_STRING(packed);
    *bytes++ = (uint8_t)(width | (deltas ? DELTAS : 0));
    before = 0;
    for (Py_ssize_t index = 0; width && index < count; index++) {
        int64_t value = item_at(column, index);
        uint64_t coded = zigzag(minus(value, before));
        for (Py_ssize_t plane = 0; plane < width; plane++)
            bytes[plane * count + index] = (uint8_t)(coded >> 8 * plane);
        if (deltas) before = value;
    }
    return packed;
}

PyObject *pack_numbers(PyObject *Py_UNUSED(module), PyObject *numbers) {
    Py_buffer column;
    if (PyObject_GetBuffer(numbers, &column, PyBUF_STRIDES) < 0) return NULL;
    bool fits = column.ndim == 1 && column.itemsize == sizeof(int64_t);
    PyObject *packed = fits ? pack(&column) : PyErr_Format(PyExc_ValueError, "not a 64-bit column");
    PyBuffer_Release(&column);
    return packed;
}
