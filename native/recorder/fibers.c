/* The records of fibers, and the table that finds the fiber of a task or greenlet. */
#include "fibers.h"

#include <pthread.h>

#define LEAVE_WORDS (RECORD_HEAD_WORDS + 1)
#define MOST_SKIPPED_FRAMES 8

_Atomic bool follows_tasks;

static PyTypeObject FiberType;
static _Atomic uint32_t last_id;
static PyObject *scheduler_files; /* endings of the files whose frames only pass a task on */

SHARED_LOCK(lock);
static Map by_owner; /* holds a reference to each */

static uint64_t audience_of(const Thread *thread) {
    return thread->identity >> 32 << 32 | (uint32_t)load_relaxed(&session.arena->collector_pid);
}

static uint64_t word_of(const Fiber *fiber, const Thread *thread, unsigned event, unsigned flags) {
    bool has_moved = fiber->last_identity != thread->identity && event != FIBER_CREATE;
    return (FiberWord){{event, fiber->kind, flags, has_moved, fiber->step, fiber->id}}.bits;
}

static bool note_outcome(Fiber *fiber, Thread *thread, bool written) {
    if (!written) return count_loss(dropped_events), false;
    fiber->step++;
    fiber->last_identity = thread->identity;
    return true;
}

static bool write_event(Fiber *fiber, Thread *thread, unsigned event, unsigned flags,
                        size_t extra) {
    uint64_t word = word_of(fiber, thread, event, flags);
    return note_outcome(fiber, thread,
                        write_record(thread, RECORD_FIBER, &word, 1, NULL, 0, extra));
}

static void write_name(Fiber *fiber, Thread *thread) {
    char buffer[LONGEST_NAME_BYTES];
    Value name = fiber->name ? name_value(fiber->name, buffer) : text_value("", 0);
    uint64_t head[] = {word_of(fiber, thread, FIBER_NAME, 0),
                       stack_intern(thread, &(Place){fiber->code, 0}, fiber->code != NULL)};
    note_outcome(fiber, thread, write_record(thread, RECORD_FIBER, head, 2, &name, 1, 0));
}

static bool is_schedulers(const Place *place) {
    for (Py_ssize_t index = 0; scheduler_files && index < PyTuple_GET_SIZE(scheduler_files);
         index++) {
        PyObject *ending = PyTuple_GET_ITEM(scheduler_files, index);
        if (PyUnicode_Tailmatch(place->code->co_filename, ending, 0, PY_SSIZE_T_MAX, 1) > 0)
            return true;
    }
    return false;
}

static uint32_t creating_stack(Thread *thread) {
    Place places[DEEPEST_STACK + MOST_SKIPPED_FRAMES];
    size_t depth = forced_depth ? forced_depth : 1, skipped = 0;
    size_t count = stack_walk(thread_state(), places, depth + MOST_SKIPPED_FRAMES);
    while (skipped + 1 < count && is_schedulers(&places[skipped])) skipped++;
    return stack_intern(thread, places + skipped, Py_MIN(count - skipped, depth));
}

/* A collector that replaces another is told again, under the same id. */
static bool announce(Fiber *fiber, Thread *thread, bool is_new) {
    uint64_t audience = audience_of(thread);
    if (likely(fiber->audience == audience)) return true;
    if (fiber->audience >> 32 != audience >> 32) fiber->id = atomic_fetch_add(&last_id, 1);
    uint64_t head[] = {word_of(fiber, thread, FIBER_CREATE, is_new ? 0 : FIBER_FOUND),
                       is_new ? creating_stack(thread) : 0};
    if (!note_outcome(fiber, thread, write_record(thread, RECORD_FIBER, head, 2, NULL, 0, 0)))
        return false;
    fiber->audience = audience;
    if (fiber->name) write_name(fiber, thread);
    return true;
}

static bool is_announced(const Fiber *fiber, const Thread *thread) {
    return thread && fiber->audience >> 32 == thread->identity >> 32;
}

void fiber_describe(Fiber *fiber, PyObject *name, PyCodeObject *code) {
    BEGIN_EXCLUSIVE(fiber);
    if (name && PyUnicode_CheckExact(name)) Py_XSETREF(fiber->name, Py_NewRef(name));
    if (code && !fiber->code) fiber->code = (PyCodeObject *)Py_NewRef(code);
    Thread *thread = this_thread();
    if (is_announced(fiber, thread)) write_name(fiber, thread);
    END_EXCLUSIVE();
}

bool fiber_enter(Fiber *fiber, unsigned flags) {
    bool was_running;
    BEGIN_EXCLUSIVE(fiber);
    Thread *thread = (was_running = fiber->is_running) ? NULL : this_thread();
    fiber->is_running = true;
    if (thread && announce(fiber, thread, false) &&
        write_event(fiber, thread, FIBER_ENTER, flags, LEAVE_WORDS)) {
        fiber->turn_identity = thread->identity;
        fiber->turn_thread = thread;
    }
    END_EXCLUSIVE();
    return !was_running;
}

static void write_leaving(Fiber *fiber, unsigned event, unsigned flags) {
    BEGIN_EXCLUSIVE(fiber);
    bool is_in_turn = is_current(fiber->turn_identity);
    bool is_due = is_in_turn || (event == FIBER_END && is_current(fiber->audience));
    Thread *thread = is_due ? this_thread() : NULL;
    if (thread && thread->identity == fiber->turn_identity) {
        thread->credit += LEAVE_WORDS;
    } else if (is_in_turn) {
        stream_refund(fiber->turn_thread, fiber->turn_identity, LEAVE_WORDS);
    }
    if (is_announced(fiber, thread)) write_event(fiber, thread, event, flags, 0);
    if (event == FIBER_END) fiber->audience = 0;
    fiber->turn_identity = 0;
    fiber->is_running = false;
    END_EXCLUSIVE();
}

void fiber_leave(Fiber *fiber, unsigned flags) { write_leaving(fiber, FIBER_LEAVE, flags); }

void fiber_end(Fiber *fiber, unsigned flags) {
    write_leaving(fiber, FIBER_END, flags);
    if (!fiber->owner_address) return;
    shared_lock(lock);
    bool is_listed = map_pointer(map_get(&by_owner, map_value(fiber->owner_address))) == fiber;
    if (is_listed) map_delete(&by_owner, map_value(fiber->owner_address));
    shared_unlock(lock);
    if (!is_listed) return;
    Py_CLEAR(fiber->owner);
    Py_DECREF(fiber);
}

PyCodeObject *code_behind(PyObject *object) {
    object = behind_proxies(object);
    if (is_resumable(object)) return generator_code(object);
    if (PyMethod_Check(object)) object = PyMethod_GET_FUNCTION(object);
    if (is_marked(object)) return code_behind(((Marked *)object)->function);
    return PyFunction_Check(object) ? (PyCodeObject *)PyFunction_GET_CODE(object) : NULL;
}

/* Naming the thread runs Python code, so it comes before all else. */
static Fiber *new_fiber(unsigned kind) {
    Thread *thread = this_thread();
    if (thread && thread_introduce(thread) < 0) return NULL;
    Fiber *fiber = (Fiber *)PyType_GenericAlloc(&FiberType, 0);
    if (fiber) fiber->kind = kind;
    return fiber;
}

static void announce_as_new(Fiber *fiber) {
    Thread *thread = this_thread();
    if (thread) announce(fiber, thread, true);
}

Fiber *fiber_by_hand(PyObject *name, PyObject *function) {
    Fiber *fiber = new_fiber(FIBER_BY_HAND);
    if (!fiber) return NULL;
    fiber_describe(fiber, name, code_behind(function));
    announce_as_new(fiber);
    return fiber;
}

Fiber *fiber_of(PyObject *owner) {
    shared_lock(lock);
    Fiber *fiber = map_pointer(map_get(&by_owner, map_value(owner)));
    shared_unlock(lock);
    return fiber;
}

Fiber *fiber_adopt(PyObject *owner, unsigned kind, bool is_new) {
    Fiber *fiber = new_fiber(kind);
    if (!fiber) return NULL;
    fiber->owner_address = owner;
    fiber->owner = PyWeakref_NewRef(owner, (PyObject *)fiber);
    shared_lock(lock);
    MapSlot *slot = fiber->owner ? map_claim(&by_owner, map_value(owner)) : NULL;
    if (slot && !slot->value) slot->value = map_value(fiber);
    Fiber *listed = slot ? map_pointer(slot->value) : NULL;
    shared_unlock(lock);
    if (listed != fiber) {
        Py_CLEAR(fiber->owner);
        Py_DECREF(fiber);
        if (!listed && !PyErr_Occurred()) PyErr_NoMemory();
    } else if (is_new) {
        announce_as_new(fiber);
    }
    return listed;
}

static PyObject *on_owner_gone(Fiber *self, PyObject *Py_UNUSED(arguments),
                               PyObject *Py_UNUSED(keywords)) {
    fiber_end(self, 0);
    Py_RETURN_NONE;
}

static void fiber_dealloc(Fiber *self) {
    write_leaving(self, FIBER_END, 0);
    Py_XDECREF(self->name);
    Py_XDECREF(self->code);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *enter_method(Fiber *self, PyObject *Py_UNUSED(unused)) {
    Thread *thread = this_thread();
    if (thread && thread_introduce(thread) < 0) return NULL;
    return PyBool_FromLong(fiber_enter(self, 0));
}

static PyObject *leave_method(Fiber *self, PyObject *ends) {
    (ends == Py_True ? fiber_end : fiber_leave)(self, 0);
    Py_RETURN_NONE;
}

static PyObject *describe_method(Fiber *self, PyObject *arguments) {
    PyObject *name, *function;
    if (!PyArg_ParseTuple(arguments, "OO", &name, &function)) return NULL;
    if (name != self->name) fiber_describe(self, name, code_behind(function));
    Py_RETURN_NONE;
}

static PyTypeObject FiberType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tickscope.recorder._native.Fiber",
    .tp_basicsize = sizeof(Fiber),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_call = (ternaryfunc)on_owner_gone,
    .tp_dealloc = (destructor)fiber_dealloc,
    .tp_methods = (PyMethodDef[]){{"enter", METHOD(enter_method), METH_NOARGS, NULL},
                                  {"leave", METHOD(leave_method), METH_O, NULL},
                                  {"describe", METHOD(describe_method), METH_VARARGS, NULL},
                                  {0}},
};

static PyObject *make_fiber(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *name;
    int has_own_track;
    if (!PyArg_ParseTuple(arguments, "Up", &name, &has_own_track)) return NULL;
    Fiber *fiber = new_fiber(has_own_track ? FIBER_NAMED : FIBER_BY_HAND);
    if (fiber) fiber_describe(fiber, name, NULL);
    if (fiber) announce_as_new(fiber);
    return (PyObject *)fiber;
}

static PyObject *step_in_fiber(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *name, *inner, *function;
    if (!PyArg_ParseTuple(arguments, "UOO", &name, &inner, &function)) return NULL;
    if (!is_resumable(inner)) Py_RETURN_NONE;
    Fiber *fiber = fiber_by_hand(name, function);
    return fiber ? proxy_in_fiber(Py_NewRef(inner), fiber) : NULL;
}

static PyObject *fiber_of_task(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *task;
    int is_new;
    if (!PyArg_ParseTuple(arguments, "Op", &task, &is_new)) return NULL;
    if (!PyType_SUPPORTS_WEAKREFS(Py_TYPE(task))) Py_RETURN_NONE;
    Fiber *fiber = fiber_of(task);
    return Py_XNewRef(fiber ? fiber : fiber_adopt(task, FIBER_TASK, is_new));
}

static PyObject *follow_tasks(PyObject *Py_UNUSED(module), PyObject *flag) {
    store_relaxed(&follows_tasks, flag == Py_True);
    Py_RETURN_NONE;
}

static PyObject *name_scheduler_files(PyObject *Py_UNUSED(module), PyObject *endings) {
    if (!scheduler_files) scheduler_files = Py_NewRef(endings);
    Py_RETURN_NONE;
}

static void after_fork(void) { shared_lock_reset(lock); }

int fibers_init(PyObject *module) {
    static PyMethodDef functions[] = {
        {"make_fiber", make_fiber, METH_VARARGS, NULL},
        {"step_in_fiber", step_in_fiber, METH_VARARGS, NULL},
        {"fiber_of_task", fiber_of_task, METH_VARARGS, NULL},
        {"follow_tasks", follow_tasks, METH_O, NULL},
        {"name_scheduler_files", name_scheduler_files, METH_VARARGS, NULL},
        {0},
    };
    pthread_atfork(NULL, NULL, after_fork);
    return PyModule_AddType(module, &FiberType) < 0 ? -1 : PyModule_AddFunctions(module, functions);
}
