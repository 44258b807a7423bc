/* Small helpers shared by all extension modules. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if PY_VERSION_HEX < 0x030B0000 || PY_VERSION_HEX >= 0x030F0000 || defined(PYPY_VERSION) || \
    defined(GRAALVM_PYTHON) || (defined(Py_GIL_DISABLED) && PY_VERSION_HEX < 0x030E0000)
#error "tickscope needs CPython 3.11 to 3.14, or free-threaded 3.14"
#endif

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define HOT static inline __attribute__((always_inline))
/* Without this, other files reach a variable through the global offset table. */
#define SHARED extern __attribute__((visibility("hidden")))
#define COLD __attribute__((cold, noinline))

#define load_relaxed(place) atomic_load_explicit(place, memory_order_relaxed)
#define load_acquire(place) atomic_load_explicit(place, memory_order_acquire)
#define store_relaxed(place, value) atomic_store_explicit(place, value, memory_order_relaxed)
#define store_release(place, value) atomic_store_explicit(place, value, memory_order_release)

#define METHOD(function) ((PyCFunction)(void (*)(void))(function))

#ifdef Py_GIL_DISABLED
#define NO_GIL_SLOT {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#else
#define NO_GIL_SLOT
#endif

/* Defines the module `tickscope.PACKAGE.NAME`, which has one type and nothing else. */
#define MODULE_OF_ONE_TYPE(package, name, type) \
    static int module_exec(PyObject *module) { return PyModule_AddType(module, &type); } \
    static struct PyModuleDef definition = { \
        PyModuleDef_HEAD_INIT, \
        .m_name = "tickscope." #package "." #name, \
        .m_slots = (PyModuleDef_Slot[]){{Py_mod_exec, module_exec}, NO_GIL_SLOT{0}}, \
    }; \
    PyMODINIT_FUNC PyInit_##name(void) { return PyModuleDef_Init(&definition); }
