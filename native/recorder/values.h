/* Python values on their way into records. */
#pragma once

#include "stream.h"

typedef struct {
    uint64_t tag; /* VALUE_* | length << 8 */
    union {
        int64_t integer;
        double real;
        const char *text;
    };
    PyObject *owner; /* keeps `text` alive */
} Value;

/* How objects other than None, bool, int, float and str are converted: see `values.py`. */
enum { AS_ATTRIBUTE, AS_TEXT, AS_NUMBER };

int value_from(PyObject *object, int purpose, Value *value);
HOT void value_release(Value *value) { Py_XDECREF(value->owner); }
HOT unsigned value_type(const Value *value) { return value->tag & 0xFF; }
HOT Value integer_value(int64_t integer) { return (Value){.tag = VALUE_INT, .integer = integer}; }
HOT Value text_value(const char *text, size_t length) {
    return (Value){.tag = VALUE_TEXT | (uint64_t)length << 8, .text = text};
}

/* Writes `head` and `values` as one record, and sets `extra` words aside. False if dropped. */
bool write_record(Thread *thread, unsigned type, const uint64_t *head, size_t head_words,
                  const Value *values, size_t value_count, size_t extra);

/* `key_kind` is SITE_KEY or SITE_BUILTIN_KEY. */
int write_attribute(const ZoneRef *zone, PyObject *key, unsigned key_kind, PyObject *object,
                    int purpose);

/* Arguments of the markup functions. They are checked whether or not a recording is running,
 * so that a program behaves the same either way. */
int parse_arguments(const char *function, PyObject *const *arguments, Py_ssize_t count,
                    PyObject *keywords, PyObject *const *names, Py_ssize_t positional,
                    Py_ssize_t required, PyObject **found);
int intern_names(const char *const *texts, PyObject **names);
PyObject *parse_name(PyObject *object);
int parse_color(PyObject *object, uint32_t *color);
int parse_choice(PyObject *object, const char *what, PyObject *const *choices, unsigned *index);
int parse_level(PyObject *object, unsigned *level);
int parse_depth(PyObject *object, unsigned *depth);
/* Tracy's functions take bytes for text, and any number for a colour or a depth. 0 is none. */
PyObject *tracy_text(PyObject *object);
PyObject *parse_tracy_name(PyObject *object);
int parse_tracy_color(PyObject *object, uint32_t *color);
int parse_tracy_depth(PyObject *object, unsigned *depth);
int arguments_init(void);
