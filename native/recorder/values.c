#include "values.h"

#include "callbacks.h"
#include "sites.h"

static int value_from_text(PyObject *text, Value *value) {
    Py_ssize_t length = PyUnicode_GET_LENGTH(text);
    if (PyUnicode_IS_ASCII(text)) {
        value->owner = Py_NewRef(text);
        value->text = PyUnicode_DATA(text);
    } else {
        PyObject *start = PyUnicode_Substring(text, 0, MAX_TEXT_BYTES + 1);
        /* Lone surrogates become visible escapes, so the trace is always valid UTF-8. */
        value->owner = start ? PyUnicode_AsEncodedString(start, "utf-8", "backslashreplace") : NULL;
        Py_XDECREF(start);
        if (!value->owner) return -1;
        value->text = PyBytes_AS_STRING(value->owner);
        length = PyBytes_GET_SIZE(value->owner);
    }
    if (length > MAX_TEXT_BYTES) {
        length = MAX_TEXT_BYTES;
        while ((value->text[length] & 0xC0) == 0x80) length--;
        session_count(cut_texts);
    }
    value->tag = VALUE_TEXT | (uint64_t)length << 8;
    return 0;
}

/* 1 if `object` needs no help from Python, 0 if it does, -1 on error. */
static int value_from_plain(PyObject *object, int purpose, Value *value) {
    *value = (Value){.tag = VALUE_NONE};
    if (PyUnicode_CheckExact(object) && purpose != AS_NUMBER) {
        return value_from_text(object, value) < 0 ? -1 : 1;
    }
    if (purpose == AS_TEXT) return 0;
    if (PyFloat_CheckExact(object)) {
        *value = (Value){.tag = VALUE_FLOAT, .real = PyFloat_AS_DOUBLE(object)};
    } else if (PyLong_CheckExact(object) || PyBool_Check(object)) {
        int overflow;
        value->integer = PyLong_AsLongLongAndOverflow(object, &overflow);
        if (overflow) return 0;
        value->tag = PyBool_Check(object) && purpose != AS_NUMBER ? VALUE_BOOL : VALUE_INT;
    } else if (object != Py_None) {
        return 0;
    }
    return 1;
}

int value_from(PyObject *object, int purpose, Value *value) {
    int plain = value_from_plain(object, purpose, value);
    if (plain || is_finalizing()) return plain < 0 ? -1 : 0;
    PyObject *arguments[] = {object, PyLong_FromLong(purpose)};
    PyObject *described = call_quietly(callbacks.describe, arguments, 2, NULL);
    Py_DECREF(arguments[1]);
    if (!described) return -1;
    plain = value_from_plain(described, purpose, value);
    Py_DECREF(described);
    return plain < 0 ? -1 : 0;
}

static size_t value_bytes(const Value *value) {
    return value_type(value) == VALUE_TEXT ? value->tag >> 8 : sizeof value->integer;
}

bool write_record(Thread *thread, unsigned type, const uint64_t *head, size_t head_words,
                  const Value *values, size_t value_count, size_t extra) {
    size_t words = head_words;
    for (size_t index = 0; index < value_count; index++) {
        words += 1 + words_for(value_bytes(&values[index]));
    }
    if (!is_current(thread->identity)) return false;
    if (words >= MAX_RECORD_WORDS || !stream_reserve(thread, RECORD_HEAD_WORDS + words + extra)) {
        return false;
    }
    stream_start_record(thread, type, words);
    stream_write(thread, head, head_words * sizeof *head);
    for (size_t index = 0; index < value_count; index++) {
        const Value *value = &values[index];
        stream_write(thread, &value->tag, sizeof value->tag);
        const void *body =
            value_type(value) == VALUE_TEXT ? (const void *)value->text : &value->integer;
        stream_write(thread, body, value_bytes(value));
    }
    return true;
}

int write_attribute(const ZoneRef *zone, PyObject *key, unsigned key_kind, PyObject *object,
                    int purpose) {
    Thread *thread = is_current(zone->identity) ? this_thread() : NULL;
    if (!thread) return 0;
    uint32_t site = site_named(thread, key, PLAIN_OPTIONS(key_kind));
    Value value;
    if (site & SITE_ERROR || value_from(object, purpose, &value) < 0) return -1;
    uint64_t head[] = {zone->identity << 32 | SITE_ID(site), zone->serial};
    if (!is_current(zone->identity)) {
        /* The recording ended while the value was converted. */
    } else if (purpose == AS_NUMBER && value_type(&value) == VALUE_NONE) {
        session_count(bad_values);
    } else if (!SITE_ID(site) || !write_record(thread, RECORD_ATTRIBUTE, head, 2, &value, 1, 0)) {
        count_loss(dropped_events);
    }
    value_release(&value);
    return 0;
}
