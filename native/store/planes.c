/* Columns of numbers as byte planes. NumPy needs ten passes for this, and fell behind the recorder.
 */
#include "kernels.h"

#define DELTAS 0x80
#define BATCH 256 /* a loop over one plane of these uses vector instructions */

typedef struct {
    const char *items;
    Py_ssize_t count, stride;
} Column;

HOT int64_t item_at(Column column, Py_ssize_t index) {
    int64_t value;
    memcpy(&value, column.items + index * column.stride, sizeof value);
    return value;
}

HOT uint64_t coded_at(Column column, Py_ssize_t index, bool deltas) {
    return zigzag(minus(item_at(column, index), deltas ? item_at(column, index - 1) : 0));
}

HOT unsigned bit_length(uint64_t value) {
    return 64 - (unsigned)__builtin_clzll(value | 1) - !value;
}

/* Counting bits is slow, and some hundred rows tell which form is shorter. */
static bool prefers_deltas(Column column) {
    uint64_t plain = 0, deltas = 64;
    for (Py_ssize_t index = 0; index < column.count; index += column.count / 256 | 1) {
        plain += bit_length(coded_at(column, index, false));
        deltas += index ? bit_length(coded_at(column, index, true)) + 1 : 0;
    }
    return deltas < plain;
}

/* With differences the first value stands apart, or it would widen every plane. */
HOT PyObject *pack_as(Column column, bool deltas) {
    const Py_ssize_t first = deltas, count = column.count - first, head = 1 + 8 * first;
    uint64_t any_bits = 0;
    for (Py_ssize_t index = 0; index < count; index++)
        any_bits |= coded_at(column, first + index, deltas);
    Py_ssize_t width = (bit_length(any_bits) + 7) / 8;
    PyObject *packed = PyBytes_FromStringAndSize(NULL, head + width * count);
    if (!packed) return NULL;
    uint8_t *bytes = (uint8_t *)PyBytes_AS_STRING(packed);
    bytes[0] = (uint8_t)(width | (deltas ? DELTAS : 0));
    if (deltas) memcpy(bytes + 1, column.items, 8);
    for (Py_ssize_t start = 0; width && start < count; start += BATCH) {
        Py_ssize_t length = count - start < BATCH ? count - start : BATCH;
        uint64_t coded[BATCH];
        for (Py_ssize_t index = 0; index < length; index++)
            coded[index] = coded_at(column, first + start + index, deltas);
        for (Py_ssize_t plane = 0; plane < width; plane++) {
            uint8_t *restrict into = bytes + head + plane * count + start;
            for (Py_ssize_t index = 0; index < length; index++)
                into[index] = (uint8_t)(coded[index] >> 8 * plane);
        }
    }
    return packed;
}

/* Each call becomes a loop of its own, and those with a known stride use vector instructions. */
static PyObject *pack(const Py_buffer *buffer) {
    Column column = {buffer->buf, buffer->shape[0], buffer->strides[0]};
    bool deltas = prefers_deltas(column);
    if (column.stride != sizeof(int64_t)) return pack_as(column, deltas);
    Column dense = {column.items, column.count, sizeof(int64_t)};
    return deltas ? pack_as(dense, true) : pack_as(dense, false);
}

PyObject *pack_numbers(PyObject *Py_UNUSED(module), PyObject *numbers) {
    Py_buffer column;
    if (PyObject_GetBuffer(numbers, &column, PyBUF_STRIDES) < 0) return NULL;
    bool fits = column.ndim == 1 && column.itemsize == sizeof(int64_t);
    PyObject *packed = fits ? pack(&column) : PyErr_Format(PyExc_ValueError, "not a 64-bit column");
    PyBuffer_Release(&column);
    return packed;
}
