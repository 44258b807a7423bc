#include "lock_calls.h"

#define LONGEST_PLAIN_TIMEOUT 1e9

LockKind plain_locks, reentrant_locks = {.is_reentrant = true};

static const char *const call_texts[] = {"acquire",       "release",          "_is_owned",
                                         "_release_save", "_acquire_restore", NULL};
static const int call_flags[] = {METH_VARARGS | METH_KEYWORDS, METH_NOARGS, METH_NOARGS,
                                 METH_NOARGS, METH_VARARGS};
static PyObject *call_names[CALL_COUNT], *parameters[2], *no_arguments, *without_blocking;

static COLD PyObject *call_by_name(PyObject *real, LockCall which, PyObject *arguments,
                                   PyObject *keywords) {
    PyObject *method = PyObject_GetAttr(real, call_names[which]);
    PyObject *result =
        method ? PyObject_Call(method, arguments ? arguments : no_arguments, keywords) : NULL;
    Py_XDECREF(method);
    return result;
}

HOT PyObject *call(const LockUse *use, LockCall which, PyObject *arguments, PyObject *keywords) {
    if (unlikely(use->is_foreign)) return call_by_name(use->real, which, arguments, keywords);
    PyCFunction function = use->kind->functions[which];
    if (which != ACQUIRE) return function(use->real, arguments);
    return ((PyCFunctionWithKeywords)(void (*)(void))function)(use->real, arguments, keywords);
}

/* A reentrant lock that is written in Python may answer with 1. */
HOT bool is_true(PyObject *answer) {
    return answer == Py_True || (PyLong_Check(answer) && PyObject_IsTrue(answer) > 0);
}

typedef enum { TRIES, WAITS, WAITS_A_WHILE, UNCLEAR } Patience;

/* Unusual arguments are left for the real lock to judge. */
static Patience patience_of(PyObject *arguments, PyObject *keywords) {
    Py_ssize_t count = PyTuple_GET_SIZE(arguments);
    Py_ssize_t unknown = count + (keywords ? PyDict_GET_SIZE(keywords) : 0);
    PyObject *given[2];
    for (Py_ssize_t index = 0; index < 2; index++) {
        given[index] = index < count ? PyTuple_GET_ITEM(arguments, index)
                       : keywords    ? PyDict_GetItem(keywords, parameters[index])
                                     : NULL;
        unknown -= given[index] != NULL;
    }
    PyObject *blocking = given[0], *timeout = given[1];
    int overflow;
    long blocks = !blocking                ? 1
                  : PyLong_Check(blocking) ? PyLong_AsLongAndOverflow(blocking, &overflow)
                                           : -1;
    if (unknown || (blocks != 0 && blocks != 1)) return UNCLEAR;
    if (!blocks) return TRIES;
    double seconds = -1;
    if (timeout && PyFloat_Check(timeout)) {
        seconds = PyFloat_AS_DOUBLE(timeout);
    } else if (timeout) {
        if (!PyLong_Check(timeout)) return UNCLEAR;
        seconds = (double)PyLong_AsLongAndOverflow(timeout, &overflow);
        if (overflow) return UNCLEAR;
    }
    if (seconds == -1 || seconds == 0) return seconds ? WAITS : TRIES;
    return seconds > 0 && seconds < LONGEST_PLAIN_TIMEOUT ? WAITS_A_WHILE : UNCLEAR;
}

HOT void note_obtained(const LockUse *use, unsigned flags, bool ends_wait) {
    Tracked *lock = use->tracked;
    if (use->kind->is_reentrant && is_held(lock)) {
        lock->reentries++;
        if (ends_wait) lock_give_up(lock, 0);
    } else {
        /* Another thread may have released it before its last obtain was written. */
        if (unlikely(is_held(lock))) lock_release(lock, LOCK_RELEASE, 0);
        lock->reentries = 0;
        lock_obtain(lock, LOCK_OBTAIN, flags, ends_wait);
    }
}

HOT unsigned way_of_waiting(const LockUse *use) { return use->is_foreign ? LOCK_SUSPENDS : 0; }

PyObject *acquire_lock(const LockUse *use, PyObject *arguments, PyObject *keywords,
                       unsigned flags) {
    if (!arguments) arguments = no_arguments;
    if (unlikely(introduce_thread() < 0)) return NULL;
    Patience patience = likely(!PyTuple_GET_SIZE(arguments) && !keywords)
                            ? WAITS
                            : patience_of(arguments, keywords);
    bool is_waiting = false;
    PyObject *result = NULL;
    if (likely(patience == WAITS || patience == WAITS_A_WHILE)) {
        if (!(result = call(use, ACQUIRE, without_blocking, NULL))) return NULL;
        if (unlikely(!is_true(result))) Py_CLEAR(result);
    }
    if (unlikely(!result)) {
        unsigned wait_flags = way_of_waiting(use) | (patience == UNCLEAR ? 0 : LOCK_CONTENDED) |
                              (patience == WAITS ? 0 : LOCK_TIMED);
        is_waiting = patience != TRIES && lock_wait(use->tracked, LOCK_WAIT, wait_flags);
        result = call(use, ACQUIRE, arguments, keywords);
    }
    if (likely(result && is_true(result))) {
        note_obtained(use, flags, is_waiting);
    } else if (is_waiting) {
        lock_give_up(use->tracked, result ? 0 : LOCK_INTERRUPTED);
    }
    return result;
}

/* Whether the caller is about to release a recorded hold. -1 with an exception. */
HOT int may_release(const LockUse *use) {
    if (!is_held(use->tracked)) return 0;
    if (!use->kind->is_reentrant) return 1;
    PyObject *is_owned = call(use, IS_OWNED, NULL, NULL);
    int answer = is_owned ? is_owned == Py_True : -1;
    Py_XDECREF(is_owned);
    return answer;
}

/* The record comes first, so that the next holder's cannot precede it. */
PyObject *release_lock(const LockUse *use) {
    int releases = may_release(use);
    if (unlikely(releases < 0)) return NULL;
    if (releases && use->tracked->reentries) {
        use->tracked->reentries--;
    } else if (releases) {
        lock_release(use->tracked, LOCK_RELEASE, 0);
    }
    return call(use, RELEASE, NULL, NULL);
}

/* The real method lets any thread do this. */
PyObject *release_lock_fully(const LockUse *use) {
    lock_release(use->tracked, LOCK_RELEASE, 0);
    return call(use, RELEASE_SAVE, NULL, NULL);
}

PyObject *restore_lock(const LockUse *use, PyObject *arguments) {
    bool is_waiting = lock_wait(use->tracked, LOCK_WAIT, way_of_waiting(use));
    PyObject *result = call(use, ACQUIRE_RESTORE, arguments, NULL);
    if (!result) {
        if (is_waiting) lock_give_up(use->tracked, LOCK_INTERRUPTED);
        return NULL;
    }
    lock_obtain(use->tracked, LOCK_OBTAIN, LOCK_SCOPED, is_waiting);
    PyObject *state = PyTuple_GET_SIZE(arguments) ? PyTuple_GET_ITEM(arguments, 0) : Py_None;
    PyObject *count =
        PyTuple_Check(state) && PyTuple_GET_SIZE(state) ? PyTuple_GET_ITEM(state, 0) : Py_None;
    uint32_t depth = PyLong_Check(count) ? (uint32_t)PyLong_AsUnsignedLongMask(count) : 0;
    use->tracked->reentries = depth ? depth - 1 : 0;
    return result;
}

PyMethodDef *find_method(PyTypeObject *type, const char *name, int flags) {
    for (PyMethodDef *method = type->tp_methods; method && method->ml_name; method++) {
        if (!strcmp(method->ml_name, name)) return method->ml_flags == flags ? method : NULL;
    }
    return NULL;
}

static int learn_kind(LockKind *kind, PyObject *module, const char *attribute, const char *name) {
    PyObject *type = PyDict_GetItemString(PyModule_GetDict(module), attribute);
    bool is_known = type && PyType_Check(type);
    for (int which = 0; is_known && which < (kind->is_reentrant ? CALL_COUNT : IS_OWNED); which++) {
        PyMethodDef *method =
            find_method((PyTypeObject *)type, call_texts[which], call_flags[which]);
        if ((is_known = method != NULL)) kind->functions[which] = method->ml_meth;
    }
    if (is_known) kind->type = (PyTypeObject *)Py_NewRef(type);
    return (kind->name = PyUnicode_InternFromString(name)) ? 0 : -1;
}

int lock_calls_init(void) {
    PyObject *module = PyImport_ImportModule("_thread");
    bool fine = module && learn_kind(&plain_locks, module, "LockType", "Lock") == 0 &&
                learn_kind(&reentrant_locks, module, "RLock", "RLock") == 0 &&
                intern_names(call_texts, call_names) == 0 &&
                intern_names((const char *[]){"blocking", "timeout", NULL}, parameters) == 0 &&
                (no_arguments = PyTuple_New(0)) && (without_blocking = PyTuple_Pack(1, Py_False));
    Py_XDECREF(module);
    return fine ? 0 : -1;
}
