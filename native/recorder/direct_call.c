/* Calls a Python function whose arguments need no sorting out, as the interpreter itself does.
 *
 * The general path from C is a sixth of what a decorated call costs. This file has to be compiled
 * as if it were part of CPython, so it includes none of the others.
 */
#define Py_BUILD_CORE_MODULE
#include <Python.h>

#if PY_VERSION_HEX >= 0x030E0000 && !defined(Py_GIL_DISABLED) && !defined(Py_DEBUG)
#include <internal/pycore_interpframe.h>

#define CALL_FLAGS (CO_OPTIMIZED | CO_VARARGS | CO_VARKEYWORDS)

static vectorcallfunc general_call;

static PyObject *call_directly(PyObject *function, PyObject *const *arguments, size_t flagged_count,
                               PyObject *keywords) {
    PyThreadState *state = PyThreadState_GetUnchecked();
    PyCodeObject *code = (PyCodeObject *)PyFunction_GET_CODE(function);
    int count = code->co_argcount;
    if (keywords || PyVectorcall_NARGS(flagged_count) != count || code->co_kwonlyargcount ||
        (code->co_flags & CALL_FLAGS) != CO_OPTIMIZED ||
        !_PyThreadState_HasStackSpace(state, code->co_framesize) ||
        _PyInterpreterState_GetEvalFrameFunc(state->interp) != _PyEval_EvalFrameDefault) {
        return general_call(function, arguments, flagged_count, keywords);
    }
    _PyInterpreterFrame *frame =
        _PyFrame_PushUnchecked(state, PyStackRef_FromPyObjectNew(function), count, NULL);
    for (int index = 0; index < count; index++) {
        frame->localsplus[index] = PyStackRef_FromPyObjectNew(arguments[index]);
    }
    return _PyEval_EvalFrameDefault(state, frame, 0);
}

vectorcallfunc quickest_call(PyObject *function) {
    vectorcallfunc own = PyVectorcall_Function(function);
    return own == general_call ? call_directly : own;
}

int direct_call_init(void) {
    /* The interpreter does not export its general path, but every new function points at it. */
    PyObject *code = (PyObject *)PyCode_NewEmpty("", "", 0), *globals = PyDict_New();
    PyObject *function = code && globals ? PyFunction_New(code, globals) : NULL;
    if (function) general_call = PyVectorcall_Function(function);
    Py_XDECREF(function);
    Py_XDECREF(globals);
    Py_XDECREF(code);
    return general_call ? 0 : -1;
}

#else

vectorcallfunc quickest_call(PyObject *function) { return PyVectorcall_Function(function); }
int direct_call_init(void) { return 0; }

#endif
