/* The two ends of a flow. The collector pairs them by their key. */
#include "recorder.h"
#include "values.h"

/* Ids are above those that programs count for themselves, and exact as doubles. */
#define NO_FLOW ((uint64_t)1 << 52)
#define LONGEST_NUMBER 18 /* digits that always fit */

static PyObject *flow_parameters[4];

static void write_end(Thread *thread, unsigned role, uint32_t site, uint64_t key, uint64_t since) {
    uint64_t body[] = {(uint64_t)role << 32 | SITE_ID(site), key, since};
    bool written = !(site & SITE_DROPPED) && write_record(thread, RECORD_FLOW, body, 3, NULL, 0, 0);
    if (!written && is_current(thread->identity)) count_loss(dropped_events);
}

/* The count starts at a random number, so that ids of other recordings match none of these. */
static uint64_t new_id(void) { return NO_FLOW | (session_count(next_flow) & (NO_FLOW - 1)); }

/* A number is the same id in digits, as a header or a file may carry it. */
static uint64_t key_of_text(const char *text, size_t length) {
    size_t sign = length && text[0] == '-';
    bool is_number =
        length > sign && length - sign <= LONGEST_NUMBER && (text[sign] != '0' || length == 1);
    uint64_t number = 0, hash = 0xCBF29CE484222325u;
    for (size_t index = 0; index < length; index++) {
        unsigned digit = (unsigned)(text[index] - '0');
        if (index >= sign) is_number &= digit < 10, number = number * 10 + digit;
        hash = (hash ^ (unsigned char)text[index]) * 0x100000001B3u;
    }
    return !is_number ? hash : sign ? -number : number;
}

static int key_of(PyObject *id, uint64_t *key) {
    const int64_t limit = 1000000000000000000;
    if (PyLong_CheckExact(id)) {
        int overflow;
        long long number = PyLong_AsLongLongAndOverflow(id, &overflow);
        if (!overflow && number > -limit && number < limit) return *key = (uint64_t)number, 0;
    } else if (PyFloat_CheckExact(id)) {
        double real = PyFloat_AS_DOUBLE(id);
        if (fabs(real) < (double)limit && real == floor(real))
            return *key = (uint64_t)(int64_t)real, 0;
    } else if (PyBytes_Check(id)) {
        return *key = key_of_text(PyBytes_AS_STRING(id), (size_t)PyBytes_GET_SIZE(id)), 0;
    }
    Value text;
    if (value_from(id, AS_TEXT, &text) < 0) return -1;
    *key = value_type(&text) == VALUE_TEXT ? key_of_text(text.text, text.tag >> 8) : NO_FLOW;
    value_release(&text);
    return 0;
}

static int arrive_by_hand(PyObject *id) {
    Thread *thread = this_thread();
    uint64_t key;
    if (!thread) return 0;
    if (thread_introduce(thread) < 0 || key_of(id, &key) < 0) return -1;
    if (key != NO_FLOW) write_end(thread, 0, 0, key, 0);
    return 0;
}

/* `key` is NO_FLOW for a new one, and stays so unless a recording runs. */
static int start(PyObject *name, unsigned role, uint64_t *key, uint64_t since) {
    Thread *thread = this_thread();
    uint32_t site = thread ? site_named(thread, name, PLAIN_OPTIONS(SITE_FLOW)) : 0;
    if (site & SITE_ERROR) return -1;
    if (!site) return 0;
    if (*key == NO_FLOW) *key = new_id();
    write_end(thread, role | FLOW_START, site, *key, since);
    return 0;
}

static PyObject *flow_function(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                               Py_ssize_t count, PyObject *keywords) {
    enum { NAME, ID, ARRIVE };
    PyObject *found[3] = {0};
    if (parse_arguments("flow", arguments, count, keywords, flow_parameters, 1, 0, found) < 0)
        return NULL;
    if (found[NAME] == Py_None) found[NAME] = NULL;
    if (found[ID] == Py_None) found[ID] = NULL;
    if (found[NAME] ? !PyUnicode_Check(found[NAME]) : found[ID] || !found[ARRIVE]) {
        return PyErr_Format(PyExc_TypeError,
                            "start a flow with flow(\"name\"), and end it with flow(arrive=id)");
    }
    if (found[ARRIVE] && found[ARRIVE] != Py_None && arrive_by_hand(found[ARRIVE]) < 0) return NULL;
    if (!found[NAME]) Py_RETURN_NONE;

    PyObject *own = found[ID];
    uint64_t key = NO_FLOW;
    if (own && recording() && key_of(own, &key) < 0) return NULL;
    PyObject *name = parse_name(found[NAME]);
    int status = !name ? -1 : own && key == NO_FLOW ? 0 : start(name, 0, &key, 0);
    Py_XDECREF(name);
    return status < 0 ? NULL : own ? Py_NewRef(own) : PyLong_FromUnsignedLongLong(key);
}

static PyObject *start_flow(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *name;
    unsigned long long given = NO_FLOW, since = 0;
    int once = true;
    if (!PyArg_ParseTuple(arguments, "U|KpK", &name, &given, &once, &since)) return NULL;
    uint64_t key = given;
    if (start(name, FLOW_AUTOMATIC | (once ? FLOW_ONCE : 0), &key, since) < 0) return NULL;
    return PyLong_FromUnsignedLongLong(key);
}

static PyObject *end_flow(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *given;
    int is_guess = false;
    if (!PyArg_ParseTuple(arguments, "O|p", &given, &is_guess)) return NULL;
    uint64_t key = PyLong_CheckExact(given) ? PyLong_AsUnsignedLongLongMask(given) : NO_FLOW;
    Thread *thread = key != NO_FLOW ? this_thread() : NULL;
    if (thread) write_end(thread, FLOW_AUTOMATIC | (is_guess ? FLOW_GUESS : 0), 0, key, 0);
    Py_RETURN_NONE;
}

static PyObject *flow_moment(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyLong_FromUnsignedLongLong(recording() ? now_ticks() : 0);
}

static _Atomic uint32_t fork_site;
static _Thread_local uint64_t fork_key;

/* Runs no Python code, because a KeyboardInterrupt raised in a fork hook would be swallowed. */
static PyObject *start_fork_flow(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    uint32_t site = load_relaxed(&fork_site);
    Thread *thread = site ? this_thread() : NULL;
    fork_key = thread ? new_id() : 0;
    if (thread) write_end(thread, FLOW_START | FLOW_AUTOMATIC | FLOW_ONCE, site, fork_key, 0);
    Py_RETURN_NONE;
}

static PyObject *fork_flow(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyLong_FromUnsignedLongLong(fork_key ? fork_key : NO_FLOW);
}

static PyObject *set_fork_site(PyObject *Py_UNUSED(module), PyObject *site) {
    long id = PyLong_AsLong(site);
    store_relaxed(&fork_site, id > 0 ? (uint32_t)id : 0);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyMethodDef functions[] = {
    {"flow", METHOD(flow_function), METH_FASTCALL | METH_KEYWORDS,
     "flow(name=None, *, id=None, arrive=None)\n--\n\n"
     "Draw an arrow from cause to effect. `id = flow(\"name\")` starts it, and\n"
     "`flow(arrive=id)` ends it, in any thread, task or process. `id=` gives it an id of your "
     "own."},
    {"start_flow", start_flow, METH_VARARGS, NULL},
    {"end_flow", end_flow, METH_VARARGS, NULL},
    {"flow_moment", flow_moment, METH_NOARGS, NULL},
    {"start_fork_flow", start_fork_flow, METH_NOARGS, NULL},
    {"fork_flow", fork_flow, METH_NOARGS, NULL},
    {"set_fork_site", set_fork_site, METH_O, NULL},
    {0},
};

int flows_init(PyObject *module) {
    if (intern_names((const char *[]){"name", "id", "arrive", NULL}, flow_parameters) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
