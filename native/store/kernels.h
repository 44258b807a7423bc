/* The store's per-zone loops. `store/zone_layout.py` mirrors the structures. */
#pragma once

#include "../common/map.h"
#include "../common/vector.h"
#include "../common/zone_events.h"

enum { FLAG_OPEN = 1, FLAG_RECURSIVE = 2, FLAG_SUSPENDED = 4, FLAG_RESUMED = 8 };

typedef struct {
    int64_t zone_id, parent_id; /* -1 for no parent */
    int64_t start_ns, dur_ns, self_ns, run_ns;
    uint32_t track_id, site_id, depth, flags;
} ZoneRow;

/* What a timeline draws. For a zone: one stay on a track's stack, whose height there is the lane.
 */
typedef struct {
    int64_t start_ns, end_ns, id;
    uint32_t owner, lane, site_id, flags;
} Slice;

extern PyTypeObject CallPathsType, NestingType, OutlineType, TallyType;

PyObject *pack_numbers(PyObject *module, PyObject *numbers);
PyObject *encode_events(PyObject *module, PyObject *arguments);
PyObject *decode_events(PyObject *module, PyObject *arguments);

/* Times come from files. Sums of damaged ones must wrap, not overflow. */
HOT int64_t plus(int64_t left, int64_t right) {
    return (int64_t)((uint64_t)left + (uint64_t)right);
}
HOT int64_t minus(int64_t left, int64_t right) {
    return (int64_t)((uint64_t)left - (uint64_t)right);
}

HOT int64_t clamp(int64_t value, int64_t most) {
    return value < 0 ? 0 : value > most ? most : value;
}

HOT uint64_t zigzag(int64_t value) { return (uint64_t)value << 1 ^ (uint64_t)(value >> 63); }

/* The number of whole, aligned items in a buffer, or -1 with an exception. */
static inline Py_ssize_t item_count(const Py_buffer *buffer, size_t size) {
    if (buffer->len && ((size_t)buffer->len % size || (uintptr_t)buffer->buf % sizeof(int64_t))) {
        PyErr_SetString(PyExc_ValueError, "the buffer does not hold whole, aligned items");
        return -1;
    }
    return buffer->len / (Py_ssize_t)size;
}
