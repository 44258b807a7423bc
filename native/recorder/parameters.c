/* Values that the user changes from the viewer. The program only reads the arena's header. */
#include "recorder.h"
#include "values.h"

#define LARGEST_VALUE (((int64_t)1 << 53) - 1) /* plots and the page hold doubles */
#define LONGEST_NAME 200
#define MOST_PARAMETERS 256
#define STEP_STYLE (2 << 2) /* see `marks.c` */

typedef struct {
    int64_t usual, least, most;
    bool is_switch;
} Declaration;

/* What this process has said of one name. Threads that race say it twice, which does no harm. */
typedef struct {
    _Atomic uint64_t key;
    _Atomic uint32_t declared_epoch, plotted_epoch;
    _Atomic int64_t plotted;
} Told;

static PyObject *names[5];
static Told told[MOST_PARAMETERS];
static _Atomic uint32_t overflow_epoch;

/* FNV-1a, as in `model/parameters.py`. It is never 0. */
static uint64_t key_of(const char *name, size_t length) {
    uint64_t key = 0xCBF29CE484222325u;
    for (size_t index = 0; index < length; index++)
        key = (key ^ (uint8_t)name[index]) * 0x100000001B3u;
    return key | (uint64_t)1 << 63;
}

static int64_t present_value(uint64_t key, const Declaration *declared) {
    for (uint64_t probe = 0; probe < SETTING_SLOTS; probe++) {
        Setting *setting = &session.arena->settings[(key + probe) % SETTING_SLOTS];
        uint64_t found = load_acquire(&setting->key);
        if (!found) break;
        if (found != key) continue;
        int64_t value = load_relaxed(&setting->value);
        return value < declared->least  ? declared->least
               : value > declared->most ? declared->most
                                        : value;
    }
    return declared->usual;
}

static Told *told_of(uint64_t key) {
    for (uint64_t probe = 0; probe < MOST_PARAMETERS; probe++) {
        Told *entry = &told[(key + probe) % MOST_PARAMETERS];
        uint64_t found = load_relaxed(&entry->key);
        if (!found && atomic_compare_exchange_strong(&entry->key, &found, key)) return entry;
        if (found == key) return entry;
    }
    return NULL;
}

static Value word(const char *text) { return text_value(text, strlen(text)); }

static bool write_fact(Thread *thread, const Value *values, size_t count) {
    return write_record(thread, RECORD_FACT, (uint64_t[]){0}, 0, values, count, 0);
}

/* What finds no room is tried again at the next call. */
static COLD int tell(Thread *thread, Told *entry, PyObject *name, const Declaration *declared,
                     int64_t value) {
    uint32_t epoch = (uint32_t)(thread->identity >> 32);
    if (load_relaxed(&entry->declared_epoch) != epoch) {
        Value fact[6] = {word("parameter"),
                         {0},
                         word(declared->is_switch ? "boolean" : "integer"),
                         integer_value(declared->usual),
                         integer_value(declared->least),
                         integer_value(declared->most)};
        if (value_from(name, AS_TEXT, &fact[1]) < 0) return -1;
        if (write_fact(thread, fact, 6)) store_relaxed(&entry->declared_epoch, epoch);
        value_release(&fact[1]);
    }
    PyObject *title = PyUnicode_FromFormat("parameter %U", name);
    if (!title) return -1;
    uint32_t site = site_named(thread, title, site_options(SITE_PLOT, LEVEL_INFO, STEP_STYLE, 0));
    Py_DECREF(title);
    if (site & SITE_ERROR) return -1;
    uint64_t head = (uint64_t)MARK_PLOT << 32 | SITE_ID(site);
    Value point = integer_value(value);
    if (!site || (SITE_ID(site) && load_relaxed(&entry->declared_epoch) == epoch &&
                  write_record(thread, RECORD_MARK, &head, 1, &point, 1, 0))) {
        store_relaxed(&entry->plotted, value);
        store_relaxed(&entry->plotted_epoch, epoch);
    } else {
        count_loss(dropped_events);
    }
    return 0;
}

static int read_parameter(Thread *thread, PyObject *name, const Declaration *declared,
                          int64_t *value) {
    Value text;
    if (value_from(name, AS_TEXT, &text) < 0) return -1;
    uint64_t key = key_of(text.text, text.tag >> 8);
    value_release(&text);
    uint32_t epoch = (uint32_t)(thread->identity >> 32);
    Told *entry = told_of(key);
    if (!entry) {
        if (atomic_exchange(&overflow_epoch, epoch) != epoch)
            write_fact(thread, (Value[]){word("problem"), word("too_many_parameters"), word("")},
                       3);
        return 0;
    }
    *value = present_value(key, declared);
    if (load_relaxed(&entry->plotted_epoch) == epoch && load_relaxed(&entry->plotted) == *value)
        return 0;
    return tell(thread, entry, name, declared, *value);
}

static int parse_integer(PyObject *object, const char *what, int64_t *value) {
    if (!PyIndex_Check(object)) {
        PyErr_Format(PyExc_TypeError, "%s, not %s", what, Py_TYPE(object)->tp_name);
        return -1;
    }
    int overflow;
    *value = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (*value == -1 && PyErr_Occurred()) return -1;
    if (!overflow && *value >= -LARGEST_VALUE && *value <= LARGEST_VALUE) return 0;
    PyErr_SetString(PyExc_ValueError, "a parameter's numbers must lie between -2**53 and 2**53");
    return -1;
}

static int parse_declaration(PyObject *usual, PyObject *least, PyObject *most, Declaration *found) {
    bool has_least = least && least != Py_None, has_most = most && most != Py_None;
    if (PyBool_Check(usual)) {
        *found = (Declaration){usual == Py_True, 0, 1, true};
        if (!has_least && !has_most) return 0;
        PyErr_SetString(PyExc_TypeError, "a switch has no min or max");
        return -1;
    }
    *found = (Declaration){0, -LARGEST_VALUE, LARGEST_VALUE, false};
    if (parse_integer(usual, "the default must be an int or a bool", &found->usual) < 0 ||
        (has_least && parse_integer(least, "min must be an int", &found->least) < 0) ||
        (has_most && parse_integer(most, "max must be an int", &found->most) < 0))
        return -1;
    if (found->usual >= found->least && found->usual <= found->most) return 0;
    PyErr_Format(PyExc_ValueError, "the default, %R, must lie between min and max", usual);
    return -1;
}

static PyObject *parameter_function(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                                    Py_ssize_t count, PyObject *keywords) {
    enum { NAME, DEFAULT, MIN, MAX };
    PyObject *found[4] = {0};
    Declaration declared;
    if (parse_arguments("parameter", arguments, count, keywords, names, 2, 2, found) < 0 ||
        parse_declaration(found[DEFAULT], found[MIN], found[MAX], &declared) < 0)
        return NULL;
    PyObject *name = parse_name(found[NAME]);
    if (!name) return NULL;
    int64_t value = declared.usual;
    int status = 0;
    Thread *thread = session_is_live() ? this_thread() : NULL;
    if (PyUnicode_GET_LENGTH(name) > LONGEST_NAME) {
        PyErr_Format(PyExc_ValueError, "the name may have %d characters at most", LONGEST_NAME);
        status = -1;
    } else if (thread) {
        status = read_parameter(thread, name, &declared, &value);
    }
    Py_DECREF(name);
    if (status < 0) return NULL;
    return declared.is_switch ? PyBool_FromLong((long)value) : PyLong_FromLongLong(value);
}

static PyMethodDef functions[] = {
    {"parameter", METHOD(parameter_function), METH_FASTCALL | METH_KEYWORDS,
     "parameter(name, default, *, min=None, max=None)\n--\n\n"
     "The present value of an integer or a switch that the live viewer can change.\n\n"
     "Call it each time that the value is needed. With no recording it returns `default`."},
    {0},
};

int parameters_init(PyObject *module) {
    if (intern_names((const char *[]){"name", "default", "min", "max", NULL}, names) < 0) return -1;
    return PyModule_AddFunctions(module, functions);
}
