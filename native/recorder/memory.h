/* `alloc` and `free`. A part of `marks.c`. */
#pragma once

#include "memory_record.h"
#include "recorder.h"
#include "values.h"

static PyObject *alloc_parameters[5], *free_parameters[4], *default_pool;

/* 1 with the low 64 bits of an integer, 0 for anything else, -1 on an interrupt. */
HOT int integer_bits(PyObject *object, uint64_t *bits) {
    *bits = PyLong_AsUnsignedLongLongMask(object);
    if (likely(*bits != UINT64_MAX) || !PyErr_Occurred()) return 1;
    if (!PyErr_ExceptionMatches(PyExc_Exception)) return -1;
    PyErr_Clear();
    return 0;
}

/* `size` is NULL for a free. */
static int write_memory(PyObject *address, PyObject *size, PyObject *pool, unsigned depth) {
    uint64_t address_bits, size_bits = 0;
    int valid = integer_bits(address, &address_bits);
    if (valid > 0 && size) valid = integer_bits(size, &size_bits);
    if (valid < 0) return -1;
    Thread *thread = this_thread();
    if (!thread) return 0;
    if (!valid || (int64_t)size_bits < 0) {
        session_count(bad_values);
        return 0;
    }
    uint32_t site = site_named(thread, pool, PLAIN_OPTIONS(SITE_POOL));
    if (site & SITE_ERROR) return -1;
    if (SITE_ID(site)) {
        write_memory_record(thread, size ? MARK_ALLOCATE : MARK_FREE, SITE_ID(site), address_bits,
                            size_bits, depth ? stack_of(thread, thread_state(), depth) : 0);
    } else if (site) {
        count_loss(dropped_events);
    }
    return 0;
}

static PyObject *mark_memory(PyObject *address, PyObject *size, PyObject *given_pool,
                             PyObject *stack) {
    unsigned depth;
    if (parse_depth(stack, &depth) < 0) return NULL;
    PyObject *pool = parse_name(given_pool && given_pool != Py_None ? given_pool : default_pool);
    if (!pool) return NULL;
    int status = recording() ? write_memory(address, size, pool, stack_depth(depth)) : 0;
    Py_DECREF(pool);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *alloc_function(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                                Py_ssize_t count, PyObject *keywords) {
    PyObject *found[4] = {0};
    if (parse_arguments("alloc", arguments, count, keywords, alloc_parameters, 3, 2, found) < 0)
        return NULL;
    return mark_memory(found[0], found[1], found[2], found[3]);
}

static PyObject *free_function(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                               Py_ssize_t count, PyObject *keywords) {
    PyObject *found[3] = {0};
    if (parse_arguments("free", arguments, count, keywords, free_parameters, 2, 1, found) < 0)
        return NULL;
    return mark_memory(found[0], NULL, found[1], found[2]);
}

static int memory_init(PyObject *module) {
    static PyMethodDef functions[] = {
        {"alloc", METHOD(alloc_function), METH_FASTCALL | METH_KEYWORDS,
         "alloc(address, size, pool=None, *, stack=0)\n--\n\nRecord an allocation, once it is "
         "made."},
        {"free", METHOD(free_function), METH_FASTCALL | METH_KEYWORDS,
         "free(address, pool=None, *, stack=0)\n--\n\nRecord a free, before the address can be "
         "used again."},
        {0},
    };
    if (intern_names((const char *[]){"address", "size", "pool", "stack", NULL}, alloc_parameters) <
            0 ||
        intern_names((const char *[]){"address", "pool", "stack", NULL}, free_parameters) < 0 ||
        !(default_pool = PyUnicode_InternFromString("default"))) {
        return -1;
    }
    return PyModule_AddFunctions(module, functions);
}
