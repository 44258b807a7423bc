#include "auto.h"

AutoSettings auto_settings;

COLD bool auto_pop_buried(Thread *thread, const void *frame, const void *callee) {
    for (size_t index = thread->calls.count; index--;) {
        AutoCall *call = &thread->calls.items[index];
        if (call->frame == frame && call->callee == callee) {
            zone_end(thread, &call->zone);
            vector_remove(&thread->calls, index);
            return true;
        }
    }
    return false;
}

/* Bound methods come and go, but their definition stays. */
static const PyMethodDef *c_definition(PyObject *callable) {
    if (PyCFunction_Check(callable)) return ((PyCFunctionObject *)callable)->m_ml;
    if (Py_IS_TYPE(callable, &PyMethodDescr_Type))
        return ((PyMethodDescrObject *)callable)->d_method;
    return NULL;
}

static uint32_t c_call_site(Thread *thread, const PyMethodDef *definition, PyObject *callable) {
    return site_lookup(thread,
                       &(SiteKey){definition, Py_None, PLAIN_OPTIONS(SITE_C_CALL), NULL, callable});
}

int auto_push_c_call(Thread *thread, Frame *frame, PyObject *callable) {
    const PyMethodDef *definition = c_definition(callable);
    if (!definition) return AUTO_SEEN;
    /* The C calls of code that is filtered out are left out with it. */
    uint32_t caller = auto_site(thread, frame);
    if (caller & SITE_ERROR) return AUTO_ERROR;
    if (!SITE_ID(caller)) return caller & SITE_DROPPED ? AUTO_SEEN : AUTO_UNWANTED;
    uint32_t site = c_call_site(thread, definition, callable);
    if (site & SITE_ERROR) return AUTO_ERROR;
    if (site) auto_push(thread, frame, definition, site);
    return AUTO_SEEN;
}

void auto_pop_c_call(Thread *thread, Frame *frame, PyObject *callable) {
    const PyMethodDef *definition = c_definition(callable);
    if (!definition || !thread->calls.count || auto_pop(thread, frame, definition)) return;
    if (vector_last(&thread->calls)->frame != frame) auto_pop_buried(thread, frame, definition);
}

static PyObject *configure_auto(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int enabled, c_calls;
    Py_ssize_t max_depth;
    if (!PyArg_ParseTuple(arguments, "ppn", &enabled, &c_calls, &max_depth)) return NULL;
    auto_settings.c_calls = c_calls;
    auto_settings.max_depth = max_depth > 0 ? (size_t)max_depth : SIZE_MAX;
    store_release(&auto_settings.enabled, enabled);
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"configure_auto", configure_auto, METH_VARARGS, NULL},
    {0},
};

int auto_init(PyObject *module) { return PyModule_AddFunctions(module, functions); }
