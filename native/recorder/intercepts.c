/* Callbacks around a library's Python function, which stays the same object with the same code.
 * A wrapper would be in tracebacks, and a compiler of Python would trace it. */
#include "callbacks.h"
#include "recorder.h"

/* By function: (before, after, its own vectorcall). Entries are replaced, never removed. */
static PyObject *intercepted;

static PyObject *entry_of(PyObject *function) { return PyObject_GetItem(intercepted, function); }

static vectorcallfunc own_call(PyObject *entry) {
    return (vectorcallfunc)PyLong_AsVoidPtr(PyTuple_GET_ITEM(entry, 2));
}

/* An interrupt of the callback takes the place of the function's outcome. */
static PyObject *finish(PyObject *after, PyObject *token, PyObject *result) {
    PyObject *type, *error, *traceback, *arguments[] = {token, result ? result : Py_None};
    PyErr_Fetch(&type, &error, &traceback);
    PyObject *outcome = call_quietly(after, arguments, 2, NULL);
    if (outcome) {
        Py_DECREF(outcome);
        PyErr_Restore(type, error, traceback);
        return result;
    }
    Py_XDECREF(type);
    Py_XDECREF(error);
    Py_XDECREF(traceback);
    Py_XDECREF(result);
    return NULL;
}

static PyObject *call_between(PyObject *function, PyObject *const *arguments, size_t count,
                              PyObject *keywords) {
    PyObject *entry = entry_of(function), *result = NULL;
    if (!entry) return NULL;
    PyObject *token = recording() && PyVectorcall_NARGS(count)
                          ? call_quietly(PyTuple_GET_ITEM(entry, 0), arguments, 1, NULL)
                          : Py_NewRef(Py_None);
    if (token) result = own_call(entry)(function, arguments, count, keywords);
    if (token && token != Py_None) result = finish(PyTuple_GET_ITEM(entry, 1), token, result);
    Py_XDECREF(token);
    Py_DECREF(entry);
    return result;
}

static PyObject *intercept(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *function, *before, *after;
    int is_called_inline;
    if (!PyArg_ParseTuple(arguments, "O!OOp", &PyFunction_Type, &function, &before, &after,
                          &is_called_inline)) {
        return NULL;
    }
    vectorcallfunc own = PyVectorcall_Function(function);
    if (own == call_between) Py_RETURN_FALSE;
    PyObject *entry = Py_BuildValue("OON", before, after, PyLong_FromVoidPtr((void *)own));
    bool failed = !entry || PyDict_SetItem(intercepted, function, entry) < 0 ||
                  redirect_function(function, call_between, is_called_inline) < 0;
    Py_XDECREF(entry);
    return failed ? NULL : Py_NewRef(Py_True);
}

static PyObject *stop_intercepting(PyObject *Py_UNUSED(module), PyObject *function) {
    PyObject *entry = entry_of(function);
    if (!entry) return NULL;
    int status = PyVectorcall_Function(function) == call_between
                     ? redirect_function(function, own_call(entry), false)
                     : 0;
    Py_DECREF(entry);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

int intercepts_init(PyObject *module) {
    static PyMethodDef functions[] = {
        {"intercept", intercept, METH_VARARGS, NULL},
        {"stop_intercepting", stop_intercepting, METH_O, NULL},
        {0},
    };
    return (intercepted = PyDict_New()) ? PyModule_AddFunctions(module, functions) : -1;
}
