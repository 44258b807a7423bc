/* A growable array of any element type. A zeroed one is empty. */
#pragma once

#include "basics.h"

#define VECTOR(type) \
    struct { \
        type *items; \
        size_t count, capacity; \
    }

static inline bool vector_grow(void *items_address, size_t *capacity, size_t needed, size_t size) {
    size_t larger = *capacity ? *capacity * 2 : 8;
    if (larger < needed) larger = needed;
    void *items;
    memcpy(&items, items_address, sizeof items);
    items = realloc(items, larger * size);
    if (!items) return false;
    memcpy(items_address, &items, sizeof items);
    *capacity = larger;
    return true;
}

/* Makes room for `extra` more elements; false when memory is short. */
#define vector_reserve(vector, extra) \
    (likely((vector)->count + (extra) <= (vector)->capacity) || \
     vector_grow(&(vector)->items, &(vector)->capacity, (vector)->count + (extra), \
                 sizeof *(vector)->items))

/* The address of a new last element, or NULL when memory is short. */
#define vector_push(vector) (vector_reserve(vector, 1) ? &(vector)->items[(vector)->count++] : NULL)

#define vector_last(vector) (&(vector)->items[(vector)->count - 1])

#define vector_remove(vector, index) \
    memmove(&(vector)->items[index], &(vector)->items[(index) + 1], \
            (--(vector)->count - (index)) * sizeof *(vector)->items)

#define vector_free(vector) (free((vector)->items), memset(vector, 0, sizeof *(vector)))

#define vector_to_bytes(vector) \
    PyBytes_FromStringAndSize((const char *)(vector)->items, \
                              (Py_ssize_t)((vector)->count * sizeof *(vector)->items))
