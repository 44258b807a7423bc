/* Tells when generators and coroutines yield and resume on CPython 3.11.
 *
 * That version has no event for it short of the profile function, which slows all code down. But
 * it enters generators only through a few C slots of their types, so those are wrapped while a
 * recording runs.
 */
#include "auto.h"

int profile_function(PyObject *unused, PyFrameObject *frame_object, int event, PyObject *argument);

/* Both awaitables of an async generator start like this. */
typedef struct {
    PyObject_HEAD
    PyGenObject *generator;
} AsyncItem;

static COLD void report(PyObject *object, void (*event)(const void *)) {
    /* The profile function reports the same moments, in the right order with automatic zones. */
    if (thread_state()->c_profilefunc == profile_function) return;
    bool is_item = !PyGen_CheckExact(object) && !PyCoro_CheckExact(object);
    PyGenObject *generator = is_item ? ((AsyncItem *)object)->generator : (PyGenObject *)object;
    if (generator->gi_frame_state != FRAME_EXECUTING) event(generator->gi_iframe);
}

#define WRAP(name, result_type, parameters, arguments) \
    static result_type(*name##_original) parameters; \
    static result_type name parameters { \
        if (any_suspendable()) report(self, generator_resumed); \
        result_type result = name##_original arguments; \
        if (any_suspendable()) report(self, generator_suspended); \
        return result; \
    }

#define WRAP_NEXT(name) WRAP(name, PyObject *, (PyObject * self), (self))
#define WRAP_SLOT(name) \
    WRAP(name, PySendResult, (PyObject * self, PyObject * value, PyObject * *out), \
         (self, value, out))
#define WRAP_SEND(name) WRAP(name, PyObject *, (PyObject * self, PyObject * value), (self, value))
#define WRAP_THROW(name) \
    WRAP(name, PyObject *, (PyObject * self, PyObject *const *values, Py_ssize_t count), \
         (self, values, count))

WRAP_NEXT(generator_next)
WRAP_NEXT(item_next)
WRAP_NEXT(item_throw_next)
WRAP_SLOT(generator_slot)
WRAP_SLOT(coroutine_slot)
WRAP_SEND(generator_send)
WRAP_SEND(coroutine_send)
WRAP_SEND(item_send)
WRAP_THROW(generator_throw)
WRAP_THROW(coroutine_throw)
WRAP_THROW(item_throw)

static void *method_slot(PyTypeObject *type, const char *name, int flags) {
    for (PyMethodDef *method = type->tp_methods; method->ml_name; method++) {
        if (strcmp(method->ml_name, name) == 0 && method->ml_flags == flags)
            return &method->ml_meth;
    }
    return NULL;
}

typedef void (*AnyFunction)(void);

/* The original stays known after it is put back: a wrapper may still be running. */
static void swap(void *slot, AnyFunction wrapper, void *original, bool enable) {
    AnyFunction present;
    if (!slot) return;
    memcpy(&present, slot, sizeof present);
    if (enable && present != wrapper) {
        memcpy(original, &present, sizeof present);
        memcpy(slot, &wrapper, sizeof wrapper);
    } else if (!enable && present == wrapper) {
        memcpy(slot, original, sizeof present);
    }
}

static PyObject *watch_generators(PyObject *Py_UNUSED(module), PyObject *flag) {
    bool enable = flag == Py_True;
#define SWAP(slot, name) swap(slot, (AnyFunction)name, &name##_original, enable)
    SWAP(&PyGen_Type.tp_iternext, generator_next);
    SWAP(&_PyAsyncGenASend_Type.tp_iternext, item_next);
    SWAP(&_PyAsyncGenAThrow_Type.tp_iternext, item_throw_next);
    SWAP(&PyGen_Type.tp_as_async->am_send, generator_slot);
    SWAP(&PyCoro_Type.tp_as_async->am_send, coroutine_slot);
    SWAP(method_slot(&PyGen_Type, "send", METH_O), generator_send);
    SWAP(method_slot(&PyCoro_Type, "send", METH_O), coroutine_send);
    SWAP(method_slot(&_PyAsyncGenASend_Type, "send", METH_O), item_send);
    SWAP(method_slot(&PyGen_Type, "throw", METH_FASTCALL), generator_throw);
    SWAP(method_slot(&PyCoro_Type, "throw", METH_FASTCALL), coroutine_throw);
    SWAP(method_slot(&_PyAsyncGenASend_Type, "throw", METH_FASTCALL), item_throw);
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"watch_generators", watch_generators, METH_O, NULL},
    {0},
};

int generators_init(PyObject *module) { return PyModule_AddFunctions(module, functions); }
