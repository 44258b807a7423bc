/* Hooks in the C types of schedulers. Unlike wrappers in Python, the program cannot see them. */
#pragma once

#include "interpreter.h"

/* NULL, with no exception, unless this is a C function or method with just these flags. */
static inline PyMethodDef *definition_of(PyObject *callable, int flags) {
    PyMethodDef *found = NULL;
    if (callable && PyCFunction_Check(callable)) found = ((PyCFunctionObject *)callable)->m_ml;
    if (callable && Py_IS_TYPE(callable, &PyMethodDescr_Type))
        found = ((PyMethodDescrObject *)callable)->d_method;
    return found && found->ml_flags == flags ? found : NULL;
}

static inline PyObject *own_member(PyTypeObject *type, const char *name) {
    return PyDict_GetItemString(type->tp_dict, name);
}

/* Without a GIL another thread may call the hook at once, so the original is stored first. */
#define replace_slot(slot, hook, original) \
    ((original) = (slot), atomic_thread_fence(memory_order_release), (slot) = (hook))

static inline int replace_inherited_init(PyObject *type, initproc hook, initproc original) {
    if (((PyTypeObject *)type)->tp_init == original) ((PyTypeObject *)type)->tp_init = hook;
    PyObject *heirs = PyObject_CallMethod((PyObject *)&PyType_Type, "__subclasses__", "O", type);
    int status = heirs ? 0 : -1;
    for (Py_ssize_t index = 0; !status && index < PyList_GET_SIZE(heirs); index++)
        status = replace_inherited_init(PyList_GET_ITEM(heirs, index), hook, original);
    Py_XDECREF(heirs);
    return status;
}

/* Subclasses have a copy of the slot, and `super().__init__` goes by the descriptor's. */
static inline int replace_init(PyTypeObject *type, initproc hook, initproc *original) {
    replace_slot(type->tp_init, hook, *original);
    PyObject *descriptor = own_member(type, "__init__");
    if (descriptor && Py_IS_TYPE(descriptor, &PyWrapperDescr_Type))
        ((PyWrapperDescrObject *)descriptor)->d_wrapped = (void *)hook;
    return replace_inherited_init((PyObject *)type, hook, *original);
}
