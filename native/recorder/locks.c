/* `Lock` and `RLock`, which wrap a real lock, and `LockMarks`, which has none. */
#include "callbacks.h"
#include "lock_calls.h"
#include "recorder.h"

typedef struct {
    PyObject_HEAD
    Tracked tracked;
    LockUse use;
    _Atomic uint32_t waits; /* of `LockMarks`: recorded, and not yet ended */
    PyObject *weak_references;
} Lock;

static PyObject *shared_parameter[2], *marks_kind;

static PyObject *lock_alloc(PyTypeObject *type, PyObject *kind) {
    Lock *self = (Lock *)type->tp_alloc(type, 0);
    if (self) tracked_init(&self->tracked, NULL, kind);
    return (PyObject *)self;
}

static PyObject *wrap_new_lock(PyTypeObject *type, const LockKind *kind) {
    PyObject *real = call_quietly(callbacks.new_lock, &kind->name, 1, NULL);
    Lock *self = real ? (Lock *)lock_alloc(type, kind->name) : NULL;
    if (self) {
        self->use = (LockUse){&self->tracked, real, kind, Py_TYPE(real) != kind->type};
    } else {
        Py_XDECREF(real);
    }
    return (PyObject *)self;
}

static PyObject *lock_new(PyTypeObject *type, PyObject *Py_UNUSED(arguments),
                          PyObject *Py_UNUSED(keywords)) {
    return wrap_new_lock(type, &plain_locks);
}

static PyObject *rlock_new(PyTypeObject *type, PyObject *Py_UNUSED(arguments),
                           PyObject *Py_UNUSED(keywords)) {
    return wrap_new_lock(type, &reentrant_locks);
}

static PyObject *marks_new(PyTypeObject *type, PyObject *Py_UNUSED(arguments),
                           PyObject *Py_UNUSED(keywords)) {
    return lock_alloc(type, marks_kind);
}

static int lock_init(Lock *self, PyObject *arguments, PyObject *keywords) {
    PyObject *given = Py_None;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|O", (char *[]){"name", NULL}, &given))
        return -1;
    if (given == Py_None) return 0;
    PyObject *name = parse_name(given);
    if (!name) return -1;
    Py_SETREF(self->tracked.name, name);
    self->tracked.is_named = true;
    return 0;
}

static void lock_dealloc(Lock *self) {
    if (self->weak_references) PyObject_ClearWeakRefs((PyObject *)self);
    tracked_clear(&self->tracked);
    Py_XDECREF(self->use.real);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *acquire_method(Lock *self, PyObject *arguments, PyObject *keywords) {
    return acquire_lock(&self->use, arguments, keywords, 0);
}

static PyObject *enter_method(Lock *self, PyObject *Py_UNUSED(unused)) {
    return acquire_lock(&self->use, NULL, NULL, LOCK_SCOPED);
}

static PyObject *release_method(Lock *self, PyObject *Py_UNUSED(unused)) {
    return release_lock(&self->use);
}

static PyObject *exit_method(Lock *self, PyObject *const *Py_UNUSED(arguments),
                             Py_ssize_t Py_UNUSED(count)) {
    return release_lock(&self->use);
}

static PyObject *release_save_method(Lock *self, PyObject *Py_UNUSED(unused)) {
    return release_lock_fully(&self->use);
}

static PyObject *acquire_restore_method(Lock *self, PyObject *arguments) {
    return restore_lock(&self->use, arguments);
}

static PyObject *ask(Lock *self, const char *method) {
    return PyObject_CallMethod(self->use.real, method, NULL);
}

static PyObject *locked_method(Lock *self, PyObject *Py_UNUSED(unused)) {
    return ask(self, "locked");
}

static PyObject *is_owned_method(Lock *self, PyObject *Py_UNUSED(unused)) {
    return ask(self, "_is_owned");
}

static PyObject *recursion_count_method(Lock *self, PyObject *Py_UNUSED(unused)) {
    return ask(self, "_recursion_count");
}

/* Before 3.14 only its `repr` tells. */
static PyObject *rlock_locked_method(Lock *self, PyObject *Py_UNUSED(unused)) {
    if (PyObject_HasAttrString(self->use.real, "locked")) return ask(self, "locked");
    PyObject *text = PyObject_Repr(self->use.real);
    PyObject *answer = text ? PyObject_CallMethod(text, "startswith", "s", "<locked") : NULL;
    Py_XDECREF(text);
    return answer;
}

static PyObject *reinit_method(Lock *self, PyObject *Py_UNUSED(unused)) {
    lock_release(&self->tracked, LOCK_RELEASE, 0);
    return ask(self, "_at_fork_reinit");
}

static PyObject *lock_repr(Lock *self) {
    PyObject *answer = PyObject_CallMethod((PyObject *)self, "locked", NULL);
    if (!answer) return NULL;
    const char *state = answer == Py_True ? "locked" : "unlocked", *type = Py_TYPE(self)->tp_name;
    Py_DECREF(answer);
    return self->tracked.is_named
               ? PyUnicode_FromFormat("<%s %s %R at %p>", state, type, self->tracked.name, self)
               : PyUnicode_FromFormat("<%s %s object at %p>", state, type, self);
}

/* Races between threads only make room be set aside a little early or late. */
static bool take_wait(Lock *self) {
    uint32_t waits = load_relaxed(&self->waits);
    while (waits && !atomic_compare_exchange_weak(&self->waits, &waits, waits - 1)) continue;
    return waits != 0;
}

static PyObject *mark(Lock *self, unsigned event, unsigned flags, bool ends_wait) {
    if (introduce_thread() < 0) return NULL;
    if (event == LOCK_WAIT || event == LOCK_WAIT_SHARED) {
        if (lock_wait(&self->tracked, event, flags)) self->waits++;
    } else if (event == LOCK_OBTAIN || event == LOCK_OBTAIN_SHARED) {
        lock_obtain(&self->tracked, event, flags, ends_wait && take_wait(self));
    } else if (event != LOCK_GIVE_UP) {
        lock_release(&self->tracked, event, flags);
    } else if (take_wait(self)) {
        lock_give_up(&self->tracked, flags);
    }
    Py_RETURN_NONE;
}

#define MARK_METHOD(name, event) \
    static PyObject *mark_##name(Lock *self, PyObject *const *arguments, Py_ssize_t count, \
                                 PyObject *keywords) { \
        PyObject *given = NULL; \
        if (parse_arguments(#name, arguments, count, keywords, shared_parameter, 0, 0, &given) < \
            0) \
            return NULL; \
        int is_shared = given ? PyObject_IsTrue(given) : 0; \
        return is_shared < 0 ? NULL : mark(self, is_shared ? event##_SHARED : event, 0, true); \
    }
MARK_METHOD(wait, LOCK_WAIT)
MARK_METHOD(obtain, LOCK_OBTAIN)
MARK_METHOD(release, LOCK_RELEASE)

static PyObject *mark_give_up(Lock *self, PyObject *Py_UNUSED(unused)) {
    PyObject *error = PyErr_GetHandledException();
    bool is_interrupted = error && !PyErr_GivenExceptionMatches(error, PyExc_Exception);
    Py_XDECREF(error);
    return mark(self, LOCK_GIVE_UP, is_interrupted ? LOCK_INTERRUPTED : 0, true);
}

static PyObject *mark_with_flags(Lock *self, PyObject *arguments) {
    unsigned char event, flags;
    int ends_wait = 0;
    if (!PyArg_ParseTuple(arguments, "bb|p", &event, &flags, &ends_wait)) return NULL;
    if (event > LOCK_GIVE_UP) return PyErr_Format(PyExc_ValueError, "no such event");
    return mark(self, event, flags, ends_wait);
}

/* What holds marks can be copied as it could without them. The copy is another lock. */
static PyObject *reduce_marks(Lock *self, PyObject *Py_UNUSED(unused)) {
    PyObject *name = self->tracked.is_named ? self->tracked.name : Py_None;
    return Py_BuildValue("O(O)", Py_TYPE(self), name);
}

/* clang-format off */
#define LOCK_METHODS \
    {"acquire", METHOD(acquire_method), METH_VARARGS | METH_KEYWORDS, \
     "acquire($self, /, blocking=True, timeout=-1)\n--\n\nTake the lock, and say whether it was."}, \
    {"release", METHOD(release_method), METH_NOARGS, "release($self, /)\n--\n\nRelease the lock."}, \
    {"__enter__", METHOD(enter_method), METH_NOARGS, NULL}, \
    {"__exit__", METHOD(exit_method), METH_FASTCALL, NULL}, \
    {"_at_fork_reinit", METHOD(reinit_method), METH_NOARGS, NULL}

#define LOCK_SLOTS \
    .tp_basicsize = sizeof(Lock), \
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, \
    .tp_weaklistoffset = offsetof(Lock, weak_references), \
    .tp_init = (initproc)lock_init, \
    .tp_dealloc = (destructor)lock_dealloc
/* clang-format on */

#define LOCKED_DOC "locked($self, /)\n--\n\nWhether any thread holds the lock."

static PyTypeObject LockType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tickscope.Lock",
    .tp_doc = "Lock(name=None)\n--\n\nA threading.Lock whose waits and holds are recorded.",
    LOCK_SLOTS,
    .tp_new = lock_new,
    .tp_repr = (reprfunc)lock_repr,
    .tp_methods =
        (PyMethodDef[]){
            LOCK_METHODS,
            {"locked", METHOD(locked_method), METH_NOARGS, LOCKED_DOC},
            {0},
        },
};

static PyTypeObject RLockType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tickscope.RLock",
    .tp_doc = "RLock(name=None)\n--\n\nA threading.RLock whose waits and holds are recorded.",
    LOCK_SLOTS,
    .tp_new = rlock_new,
    .tp_repr = (reprfunc)lock_repr,
    .tp_methods =
        (PyMethodDef[]){
            LOCK_METHODS,
            {"locked", METHOD(rlock_locked_method), METH_NOARGS, LOCKED_DOC},
            {"_is_owned", METHOD(is_owned_method), METH_NOARGS, NULL},
            {"_recursion_count", METHOD(recursion_count_method), METH_NOARGS, NULL},
            {"_release_save", METHOD(release_save_method), METH_NOARGS, NULL},
            {"_acquire_restore", METHOD(acquire_restore_method), METH_VARARGS, NULL},
            {0},
        },
};

#define FAST (METH_FASTCALL | METH_KEYWORDS)

static PyTypeObject MarksType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tickscope.LockMarks",
    .tp_doc = "LockMarks(name=None)\n--\n\nRecords what a lock of your own does. It locks nothing.",
    LOCK_SLOTS,
    .tp_new = marks_new,
    .tp_methods =
        (PyMethodDef[]){
            {"wait", METHOD(mark_wait), FAST,
             "wait($self, /, *, shared=False)\n--\n\nCall before anything that may block."},
            {"obtain", METHOD(mark_obtain), FAST,
             "obtain($self, /, *, shared=False)\n--\n\nCall once the lock is taken."},
            {"give_up", METHOD(mark_give_up), METH_NOARGS,
             "give_up($self, /)\n--\n\nCall when a wait ends without the lock."},
            {"release", METHOD(mark_release), FAST,
             "release($self, /, *, shared=False)\n--\n\nCall before another can take the lock."},
            {"__reduce__", METHOD(reduce_marks), METH_NOARGS, NULL},
            {"_mark", METHOD(mark_with_flags), METH_VARARGS, NULL},
            {0},
        },
};

int locks_init(PyObject *module) {
    bool fine = lock_records_init(module) == 0 && lock_calls_init() == 0 &&
                standard_locks_init(module) == 0 &&
                intern_names((const char *[]){"shared", NULL}, shared_parameter) == 0 &&
                (marks_kind = PyUnicode_InternFromString("lock")) &&
                PyModule_AddType(module, &LockType) == 0 &&
                PyModule_AddType(module, &RLockType) == 0;
    return fine ? PyModule_AddType(module, &MarksType) : -1;
}
