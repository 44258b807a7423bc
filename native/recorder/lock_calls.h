/* Records around the methods of a real lock, which does all the locking and all the checking. */
#pragma once

#include "lock_records.h"

typedef enum { ACQUIRE, RELEASE, IS_OWNED, RELEASE_SAVE, ACQUIRE_RESTORE, CALL_COUNT } LockCall;

/* The C functions of `_thread.lock` or `_thread.RLock`, as they were before any hook. */
typedef struct {
    PyTypeObject *type; /* NULL if they are not as expected */
    PyCFunction functions[CALL_COUNT];
    PyObject *name;
    bool is_reentrant;
} LockKind;

SHARED LockKind plain_locks, reentrant_locks;

typedef struct {
    Tracked *tracked;
    PyObject *real;
    const LockKind *kind;
    bool is_foreign; /* not of that kind's type, but of gevent's, say */
} LockUse;

/* `arguments` is a tuple, or NULL for none. */
PyObject *acquire_lock(const LockUse *use, PyObject *arguments, PyObject *keywords, unsigned flags);
PyObject *release_lock(const LockUse *use);
PyObject *release_lock_fully(const LockUse *use);
PyObject *restore_lock(const LockUse *use, PyObject *arguments);

/* NULL unless the type has a C method of that name and with those flags. */
PyMethodDef *find_method(PyTypeObject *type, const char *name, int flags);
int lock_calls_init(void);
