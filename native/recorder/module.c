/* `tickscope.recorder._native`: joining a recording, and the records that Python writes. */
#include "callbacks.h"
#include "recorder.h"
#include "values.h"

#ifdef __linux__
#include <sys/prctl.h>
#endif

#define MAX_FIELDS 16

Callbacks callbacks;

static PyObject *set_callbacks(PyObject *Py_UNUSED(module), PyObject *arguments,
                               PyObject *keywords) {
    if (PyTuple_GET_SIZE(arguments) || !keywords)
        return PyErr_Format(PyExc_TypeError, "give keywords");
#define TAKE_CALLBACK(name) \
    if (!callbacks.name) callbacks.name = Py_XNewRef(PyDict_GetItemString(keywords, #name));
    CALLBACKS(TAKE_CALLBACK)
    Py_RETURN_NONE;
}

static PyObject *attach(PyObject *Py_UNUSED(module), PyObject *path) {
    PyObject *encoded;
    if (!PyUnicode_FSConverter(path, &encoded)) return NULL;
    int status = session_map(PyBytes_AS_STRING(encoded));
    Py_DECREF(encoded);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *detach(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    session_unmap();
    Py_RETURN_NONE;
}

static PyObject *resume(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    session_resume();
    Py_RETURN_NONE;
}

static PyObject *pause_recording(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    session_pause();
    Py_RETURN_NONE;
}

static PyObject *is_live(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyBool_FromLong(session_is_live());
}

static PyObject *admit_collector(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
#ifdef PR_SET_PTRACER
    /* It fails without Yama, where nothing is needed. */
    uint64_t pid = recording() ? load_relaxed(&session.arena->collector_pid) : 0;
    if (pid && pid <= INT_MAX) prctl(PR_SET_PTRACER, (unsigned long)pid, 0, 0, 0);
#endif
    Py_RETURN_NONE;
}

static PyObject *name_system_thread(PyObject *Py_UNUSED(module), PyObject *name) {
    const char *text = PyUnicode_AsUTF8(name);
    if (!text) return NULL;
#ifdef __linux__
    prctl(PR_SET_NAME, text, 0, 0, 0);
#endif
    Py_RETURN_NONE;
}

/* Returns the new site's id for RECORD_SITE, else 1; or -1 if the record was not written. */
static PyObject *write_fields(unsigned type, PyObject *const *fields, Py_ssize_t count) {
    if (count > MAX_FIELDS) return PyErr_Format(PyExc_TypeError, "too many fields");
    Thread *thread = this_thread();
    Value values[MAX_FIELDS];
    Py_ssize_t ready = 0;
    while (thread && ready < count && value_from(fields[ready], AS_ATTRIBUTE, &values[ready]) == 0)
        ready++;
    long result = -1;
    if (thread && ready == count) {
        uint64_t site = type == RECORD_SITE ? session_count(next_site) + 1 : 1;
        if (site < SITE_LIMIT &&
            write_record(thread, type, &site, type == RECORD_SITE, values, (size_t)count, 0)) {
            result = (long)site;
        }
    }
    while (ready) value_release(&values[--ready]);
    return PyErr_Occurred() ? NULL : PyLong_FromLong(result);
}

static PyObject *define_site(PyObject *Py_UNUSED(module), PyObject *const *fields,
                             Py_ssize_t count) {
    return write_fields(RECORD_SITE, fields, count);
}

static PyObject *write_fact(PyObject *Py_UNUSED(module), PyObject *const *fields,
                            Py_ssize_t count) {
    PyObject *result = write_fields(RECORD_FACT, fields, count);
    if (!result) return NULL;
    bool written = PyLong_AsLong(result) > 0;
    Py_DECREF(result);
    if (!written && recording()) count_loss(dropped_events);
    return PyBool_FromLong(written);
}

static PyObject *forget_sites(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    atomic_fetch_add(&site_generation, 1);
    Py_RETURN_NONE;
}

static PyObject *quietly(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                         Py_ssize_t count) {
    if (!count) return PyErr_Format(PyExc_TypeError, "give a function");
    return call_quietly(arguments[0], arguments + 1, (size_t)count - 1, NULL);
}

static PyObject *set_manual_clock(PyObject *Py_UNUSED(module), PyObject *time) {
    uint64_t ticks = PyLong_AsUnsignedLongLong(time);
    if (PyErr_Occurred()) return NULL;
    if (recording()) store_relaxed(&session.arena->manual_ticks, ticks);
    Py_RETURN_NONE;
}

static PyObject *time_clock_reads(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int source;
    Py_ssize_t count;
    if (!PyArg_ParseTuple(arguments, "in", &source, &count)) return NULL;
    volatile uint64_t sink;
    uint64_t start = monotonic_ns();
    for (Py_ssize_t index = 0; index < count; index++) sink = read_system_ticks(source);
    (void)sink;
    return PyLong_FromUnsignedLongLong(monotonic_ns() - start);
}

static int add_layout(PyObject *module) {
#define AS_WORD(name) #name " "
    if (PyModule_AddStringConstant(module, "HEADER_FIELDS", HEADER_FIELDS(AS_WORD)) < 0) return -1;
    return PyModule_AddStringConstant(module, "SITE_KINDS", SITE_KINDS(AS_WORD));
}

static int module_exec(PyObject *module) {
    /* The state is per process. A second import, after `sys.modules` was cleared, shares it. */
    static PyObject *first;
    if (PyInterpreterState_Get() != PyInterpreterState_Main()) {
        PyErr_SetString(PyExc_ImportError, "tickscope works in the main interpreter only");
        return -1;
    }
    if (first) return PyDict_Merge(PyModule_GetDict(module), PyModule_GetDict(first), 0);
    if (check_interpreter() < 0) return -1;
    if (streams_init() < 0 || direct_call_init() < 0 || sites_init() < 0 || arguments_init() < 0 ||
        zone_init(module) < 0 || marked_init(module) < 0 || proxies_init(module) < 0 ||
        marks_init(module) < 0 || runtime_init(module) < 0 || auto_init(module) < 0 ||
        tracer_init(module) < 0 || generators_init(module) < 0 || stacks_init(module) < 0 ||
        failures_init(module) < 0 || allocators_init(module) < 0 || gil_init(module) < 0 ||
        locks_init(module) < 0 || flows_init(module) < 0 || fibers_init(module) < 0 ||
        tasks_init(module) < 0 || greenlets_init(module) < 0 || places_init(module) < 0 ||
        interface_init(module) < 0 || intercepts_init(module) < 0 || add_layout(module) < 0) {
        return -1;
    }
    first = Py_NewRef(module);
    return 0;
}

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "tickscope.recorder._native",
    .m_methods =
        (PyMethodDef[]){
            {"set_callbacks", METHOD(set_callbacks), METH_VARARGS | METH_KEYWORDS, NULL},
            {"attach", attach, METH_O, NULL},
            {"detach", detach, METH_NOARGS, NULL},
            {"resume", resume, METH_NOARGS, NULL},
            {"pause", pause_recording, METH_NOARGS, NULL},
            {"is_live", is_live, METH_NOARGS, NULL},
            {"name_system_thread", name_system_thread, METH_O, NULL},
            {"admit_collector", admit_collector, METH_NOARGS, NULL},
            {"define_site", METHOD(define_site), METH_FASTCALL, NULL},
            {"write_fact", METHOD(write_fact), METH_FASTCALL, NULL},
            {"forget_sites", forget_sites, METH_NOARGS, NULL},
            {"quietly", METHOD(quietly), METH_FASTCALL, NULL},
            {"set_manual_clock", set_manual_clock, METH_O, NULL},
            {"time_clock_reads", time_clock_reads, METH_VARARGS, NULL},
            {0},
        },
    .m_slots = (PyModuleDef_Slot[]){{Py_mod_exec, module_exec}, NO_GIL_SLOT{0}},
};

PyMODINIT_FUNC PyInit__native(void) { return PyModuleDef_Init(&definition); }
