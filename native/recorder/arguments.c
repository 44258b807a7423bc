/* Argument checks for the markup functions, without the cost of tuples and dictionaries. */
#include "sites.h"
#include "values.h"

static PyObject *levels[7];

int intern_names(const char *const *texts, PyObject **names) {
    for (; *texts; texts++, names++) {
        if (!(*names = PyUnicode_InternFromString(*texts))) return -1;
    }
    return 0;
}

int arguments_init(void) {
    return intern_names(
        (const char *[]){"trace", "debug", "info", "warning", "error", "fatal", NULL}, levels);
}

static Py_ssize_t index_of(PyObject *text, PyObject *const *names) {
    for (Py_ssize_t index = 0; names[index]; index++) {
        if (names[index] == text) return index;
    }
    for (Py_ssize_t index = 0; names[index] && PyUnicode_Check(text); index++) {
        if (PyUnicode_Compare(names[index], text) == 0) return index;
    }
    return -1;
}

/* Fills `found`, which starts as all NULL, in the order of the NULL-terminated `names`. */
int parse_arguments(const char *function, PyObject *const *arguments, Py_ssize_t count,
                    PyObject *keywords, PyObject *const *names, Py_ssize_t positional,
                    Py_ssize_t required, PyObject **found) {
    if (count > positional) {
        PyErr_Format(PyExc_TypeError, "%s() takes at most %zd positional argument%s, not %zd",
                     function, positional, positional == 1 ? "" : "s", count);
        return -1;
    }
    for (Py_ssize_t index = 0; index < count; index++) found[index] = arguments[index];
    for (Py_ssize_t index = 0; keywords && index < PyTuple_GET_SIZE(keywords); index++) {
        PyObject *keyword = PyTuple_GET_ITEM(keywords, index);
        Py_ssize_t place = index_of(keyword, names);
        if (place < count) {
            const char *fault = place < 0 ? "an unexpected keyword" : "multiple values for";
            PyErr_Format(PyExc_TypeError, "%s() got %s argument %R", function, fault, keyword);
            return -1;
        }
        found[place] = arguments[count + index];
    }
    for (Py_ssize_t index = count; index < required; index++) {
        if (!found[index]) {
            PyErr_Format(PyExc_TypeError, "%s() needs the argument %R", function, names[index]);
            return -1;
        }
    }
    return 0;
}

/* A new reference to an exact str, so that hashing it runs no user code. */
PyObject *parse_name(PyObject *object) {
    if (PyUnicode_Check(object)) return PyUnicode_FromObject(object);
    return PyErr_Format(PyExc_TypeError, "the name must be a str, not %s",
                        Py_TYPE(object)->tp_name);
}

int parse_color(PyObject *object, uint32_t *color) {
    *color = 0;
    if (!object || object == Py_None) return 0;
    bool is_integer = PyIndex_Check(object);
    Py_ssize_t value = is_integer ? PyNumber_AsSsize_t(object, NULL) : -1;
    if (value < 0 || value > 0xFFFFFF) {
        PyErr_Format(is_integer ? PyExc_ValueError : PyExc_TypeError,
                     "color must be an int from 0x000000 to 0xFFFFFF, not %R", object);
        return -1;
    }
    *color = (uint32_t)value + 1;
    return 0;
}

int parse_choice(PyObject *object, const char *what, PyObject *const *choices, unsigned *index) {
    Py_ssize_t found = index_of(object, choices);
    if (found < 0) {
        PyErr_Format(PyExc_ValueError, "%s, not %R", what, object);
        return -1;
    }
    *index = (unsigned)found;
    return 0;
}

int parse_level(PyObject *object, unsigned *level) {
    *level = LEVEL_INFO;
    if (!object) return 0;
    return parse_choice(object, "level must be trace, debug, info, warning, error or fatal", levels,
                        level);
}

static unsigned limit_depth(Py_ssize_t depth) {
    return depth < 0 ? 0 : depth < DEEPEST_STACK ? (unsigned)depth : DEEPEST_STACK;
}

int parse_depth(PyObject *object, unsigned *depth) {
    *depth = object == Py_True ? DEEPEST_STACK : 0;
    if (!object || object == Py_None || object == Py_True) return 0;
    bool is_integer = PyIndex_Check(object);
    Py_ssize_t value = is_integer ? PyNumber_AsSsize_t(object, NULL) : -1;
    if (value < 0) {
        PyErr_Format(is_integer ? PyExc_ValueError : PyExc_TypeError,
                     "stack must be a number of frames, not %R", object);
        return -1;
    }
    *depth = limit_depth(value);
    return 0;
}

int parse_tracy_depth(PyObject *object, unsigned *depth) {
    Py_ssize_t value = object && PyIndex_Check(object) ? PyNumber_AsSsize_t(object, NULL) : 0;
    *depth = limit_depth(value);
    return value == -1 && PyErr_Occurred() ? -1 : 0;
}

PyObject *tracy_text(PyObject *object) {
    bool is_bytes = PyBytes_Check(object) || PyByteArray_Check(object);
    return is_bytes ? PyUnicode_FromEncodedObject(object, "utf-8", "backslashreplace")
                    : Py_NewRef(object);
}

PyObject *parse_tracy_name(PyObject *object) {
    PyObject *text = tracy_text(object), *name = text ? parse_name(text) : NULL;
    Py_XDECREF(text);
    return name;
}

int parse_tracy_color(PyObject *object, uint32_t *color) {
    *color = 0;
    if (!object || object == Py_None) return 0;
    PyObject *number = PyLong_Check(object) ? Py_NewRef(object) : PyNumber_Long(object);
    if (!number) return -1;
    unsigned long bits = PyLong_AsUnsignedLongMask(number);
    Py_DECREF(number);
    if (bits) *color = (uint32_t)(bits & 0xFFFFFF) + 1;
    return 0;
}
