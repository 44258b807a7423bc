/* Columns of numbers as byte planes. NumPy needs ten passes for this, and fell behind the recorder.
 */
#include "kernels.h"

#define DELTAS 0x80
#define BATCH 256 /* a loop over one plane of these uses vector instructions */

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
        any_bits[0] |= plain, any_bits[1] |= delta;
        before = value;
    }
    /* Counting bits is slow, and some hundred rows tell which form is shorter. */
    for (Py_ssize_t index = 0; index < count; index += count / 512 | 1) {
        int64_t value = item_at(column, index);
        total_bits[0] += bit_length(zigzag(value));
        total_bits[1] +=
            bit_length(zigzag(minus(value, index ? item_at(column, index - 1) : 0))) + 1;
    }
    bool deltas = total_bits[1] < total_bits[0];
    Py_ssize_t width = (bit_length(any_bits[deltas]) + 7) / 8;
    PyObject *packed = PyBytes_FromStringAndSize(NULL, 1 + width * count);
    if (!packed) return NULL;
    uint8_t *bytes = (uint8_t *)PyBytes_AS_STRING(packed);
    *bytes++ = (uint8_t)(width | (deltas ? DELTAS : 0));
    before = 0;
    for (Py_ssize_t start = 0; width && start < count; start += BATCH) {
        Py_ssize_t length = count - start < BATCH ? count - start : BATCH;
        uint64_t coded[BATCH];
        for (Py_ssize_t index = 0; index < length; index++) {
            int64_t value = item_at(column, start + index);
            coded[index] = zigzag(minus(value, before));
            if (deltas) before = value;
        }
        for (Py_ssize_t plane = 0; plane < width; plane++) {
            uint8_t *restrict into = bytes + plane * count + start;
            for (Py_ssize_t index = 0; index < length; index++)
                into[index] = (uint8_t)(coded[index] >> 8 * plane);
        }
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
