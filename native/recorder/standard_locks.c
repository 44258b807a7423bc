/* `--locks`: hooks in the method tables of `_thread.lock` and `_thread.RLock`.
 *
 * Replacing `threading.Lock` would change the type of locks, and miss those that exist already and
 * every method that a `Condition` has bound. Each call reads the table anew, so this reaches all.
 */
#include <pthread.h>

#include "lock_calls.h"
#include "recorder.h"

#define SHARDS 64

/* What is known of each lock, by its address. */
static Map shards[SHARDS];
SHARED_LOCK(guards[SHARDS]);

HOT size_t shard_of(PyObject *lock) { return (uintptr_t)lock / 64 % SHARDS; }

/* Other interpreters share the tables, but not the GIL. */
HOT bool is_main_interpreter(PyThreadState *state) {
    return state->interp == PyInterpreterState_Main();
}

HOT Tracked *find(PyObject *lock) {
    size_t shard = shard_of(lock);
    shared_lock(guards[shard]);
    Tracked *tracked = map_pointer(map_get(&shards[shard], map_value(lock)));
    shared_unlock(guards[shard]);
    return tracked;
}

static void discard(Tracked *tracked) {
    tracked_clear(tracked);
    free(tracked);
}

static Tracked *adopt(PyObject *lock, const LockKind *kind) {
    if (!recording() || is_plumbing(thread_state())) return NULL;
    Tracked *made = calloc(1, sizeof *made);
    if (!made) return NULL;
    tracked_init(made, NULL, kind->name);
    size_t shard = shard_of(lock);
    shared_lock(guards[shard]);
    MapSlot *slot = map_claim(&shards[shard], map_value(lock));
    if (slot && !slot->value) slot->value = map_value(made);
    Tracked *tracked = slot ? map_pointer(slot->value) : NULL;
    shared_unlock(guards[shard]);
    if (tracked != made) discard(made);
    return tracked;
}

static Tracked *take(PyObject *lock) {
    size_t shard = shard_of(lock);
    shared_lock(guards[shard]);
    Tracked *tracked = map_pointer(map_get(&shards[shard], map_value(lock)));
    map_delete(&shards[shard], map_value(lock));
    shared_unlock(guards[shard]);
    return tracked;
}

HOT LockUse use_of(PyObject *lock, const LockKind *kind) {
    return (LockUse){is_main_interpreter(thread_state()) ? find(lock) : NULL, lock, kind, false};
}

HOT PyObject *acquire(PyObject *lock, const LockKind *kind, PyObject *arguments, PyObject *keywords,
                      unsigned flags) {
    LockUse use = use_of(lock, kind);
    if (!use.tracked && is_main_interpreter(thread_state())) use.tracked = adopt(lock, kind);
    if (use.tracked) return acquire_lock(&use, arguments, keywords, flags);
    return ((PyCFunctionWithKeywords)(void (*)(void))kind->functions[ACQUIRE])(lock, arguments,
                                                                               keywords);
}

#define HOOKS(kind) \
    static PyObject *kind##_acquire(PyObject *lock, PyObject *arguments, PyObject *keywords) { \
        return acquire(lock, &kind, arguments, keywords, 0); \
    } \
    static PyObject *kind##_enter(PyObject *lock, PyObject *arguments, PyObject *keywords) { \
        return acquire(lock, &kind, arguments, keywords, LOCK_SCOPED); \
    } \
    static PyObject *kind##_release(PyObject *lock, PyObject *Py_UNUSED(unused)) { \
        LockUse use = use_of(lock, &kind); \
        return use.tracked ? release_lock(&use) : kind.functions[RELEASE](lock, NULL); \
    }
HOOKS(plain_locks)
HOOKS(reentrant_locks)

static PyObject *release_save(PyObject *lock, PyObject *Py_UNUSED(unused)) {
    LockUse use = use_of(lock, &reentrant_locks);
    return use.tracked ? release_lock_fully(&use) : use.kind->functions[RELEASE_SAVE](lock, NULL);
}

static PyObject *acquire_restore(PyObject *lock, PyObject *arguments) {
    LockUse use = use_of(lock, &reentrant_locks);
    return use.tracked ? restore_lock(&use, arguments)
                       : use.kind->functions[ACQUIRE_RESTORE](lock, arguments);
}

#define WITH_KEYWORDS (METH_VARARGS | METH_KEYWORDS)

static struct {
    const LockKind *kind;
    const char *name;
    int flags;
    PyCFunction hook, own;
} hooks[] = {
    {&plain_locks, "acquire", WITH_KEYWORDS, METHOD(plain_locks_acquire)},
    {&plain_locks, "acquire_lock", WITH_KEYWORDS, METHOD(plain_locks_acquire)},
    {&plain_locks, "__enter__", WITH_KEYWORDS, METHOD(plain_locks_enter)},
    {&plain_locks, "release", METH_NOARGS, plain_locks_release},
    {&plain_locks, "release_lock", METH_NOARGS, plain_locks_release},
    {&plain_locks, "__exit__", METH_VARARGS, plain_locks_release},
    {&reentrant_locks, "acquire", WITH_KEYWORDS, METHOD(reentrant_locks_acquire)},
    {&reentrant_locks, "__enter__", WITH_KEYWORDS, METHOD(reentrant_locks_enter)},
    {&reentrant_locks, "release", METH_NOARGS, reentrant_locks_release},
    {&reentrant_locks, "__exit__", METH_VARARGS, reentrant_locks_release},
    {&reentrant_locks, "_release_save", METH_NOARGS, release_save},
    {&reentrant_locks, "_acquire_restore", METH_VARARGS, acquire_restore},
};
#define HOOK_COUNT (sizeof hooks / sizeof *hooks)

/* Of plain locks, and of reentrant ones. */
static allocfunc own_allocs[2];
static destructor own_deallocs[2];

static PyObject *alloc_lock(PyTypeObject *type, Py_ssize_t count) {
    const LockKind *kind = type == plain_locks.type ? &plain_locks : &reentrant_locks;
    PyObject *lock = own_allocs[kind->is_reentrant](type, count);
    if (lock) adopt(lock, kind);
    return lock;
}

static void dealloc_lock(PyObject *lock) {
    /* Only after the lock is gone, since dropping its code can run Python. */
    Tracked *tracked = take(lock);
    own_deallocs[!Py_IS_TYPE(lock, plain_locks.type)](lock);
    if (tracked) discard(tracked);
}

static PyObject *follow_locks(PyObject *Py_UNUSED(module), PyObject *enable) {
    PyMethodDef *methods[HOOK_COUNT];
    for (size_t index = 0; index < HOOK_COUNT; index++) {
        PyTypeObject *type = hooks[index].kind->type;
        methods[index] = type ? find_method(type, hooks[index].name, hooks[index].flags) : NULL;
        if (!methods[index]) Py_RETURN_FALSE;
    }
    PyTypeObject *types[] = {plain_locks.type, reentrant_locks.type};
    for (int index = 0; index < 2; index++) {
        if (!own_allocs[index]) {
            own_allocs[index] = types[index]->tp_alloc;
            own_deallocs[index] = types[index]->tp_dealloc;
            atomic_thread_fence(memory_order_release);
            types[index]->tp_dealloc = dealloc_lock; /* for good: known locks outlive a recording */
        }
        types[index]->tp_alloc = enable == Py_True ? alloc_lock : own_allocs[index];
    }
    for (size_t index = 0; index < HOOK_COUNT; index++) {
        if (!hooks[index].own) hooks[index].own = methods[index]->ml_meth;
        methods[index]->ml_meth = enable == Py_True ? hooks[index].hook : hooks[index].own;
    }
    Py_RETURN_TRUE;
}

static void reset_guards(void) { shared_lock_reset(guards); }

int standard_locks_init(PyObject *module) {
    static PyMethodDef functions[] = {{"follow_locks", follow_locks, METH_O, NULL}, {0}};
    pthread_atfork(NULL, NULL, reset_guards);
    return PyModule_AddFunctions(module, functions);
}
