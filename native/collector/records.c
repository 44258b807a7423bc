/* Records: everything in a stream that is more than one word. Their bytes are not trusted. */
#include "../common/lock_events.h"
#include "drain.h"

typedef struct {
    const uint64_t *next, *end;
} Words;

typedef struct {
    unsigned type;
    uint64_t bits;
    const char *text;
    size_t length;
} Field;

static bool read_field(Words *words, Field *field) {
    if (words->next == words->end) return false;
    uint64_t tag = *words->next++;
    *field = (Field){.type = tag & 0xFF, .text = (const char *)words->next};
    if (field->type == VALUE_TEXT) field->length = tag >> 8;
    size_t size = field->type == VALUE_TEXT ? words_for(field->length) : 1;
    if (field->type > VALUE_STACK || size > (size_t)(words->end - words->next)) return false;
    if (field->type != VALUE_TEXT) field->bits = *words->next;
    words->next += size;
    return true;
}

static PyObject *field_object(const Field *field) {
    double real;
    switch (field->type) {
    case VALUE_BOOL:
        return PyBool_FromLong(field->bits != 0);
    case VALUE_INT:
    case VALUE_STACK:
        return PyLong_FromLongLong((int64_t)field->bits);
    case VALUE_FLOAT:
        memcpy(&real, &field->bits, sizeof real);
        return PyFloat_FromDouble(real);
    case VALUE_TEXT:
        return PyUnicode_DecodeUTF8(field->text, (Py_ssize_t)field->length, "backslashreplace");
    default:
        Py_RETURN_NONE;
    }
}

static Outcome read_fields(Words *words, PyObject **list) {
    *list = PyList_New(0);
    Outcome outcome = *list ? DONE : FAILED;
    for (Field field; outcome == DONE && words->next < words->end;) {
        PyObject *object = NULL;
        if (!read_field(words, &field)) {
            outcome = DAMAGED;
        } else if (!(object = field_object(&field)) || PyList_Append(*list, object) < 0) {
            outcome = FAILED;
        }
        Py_XDECREF(object);
    }
    if (outcome != DONE) Py_CLEAR(*list);
    return outcome;
}

static Outcome read_site(Drain *drain, const Stream *stream, Words *words) {
    uint64_t site = *words->next++;
    if (site >= SUBJECT_LIMIT || site > load_relaxed(&drain->arena->next_site)) return DAMAGED;
    Field field;
    for (Words rest = *words; read_field(&rest, &field);) {
        if (field.type == VALUE_STACK && awaits_stack(drain, stream, field.bits)) return WAIT;
    }
    PyObject *fields;
    Outcome outcome = read_fields(words, &fields);
    if (outcome != DONE) return outcome;
    PyObject *done = PyObject_CallMethod(drain->listener, "on_site", "KIN",
                                         (unsigned long long)site, stream->process, fields);
    Py_XDECREF(done);
    return done ? DONE : FAILED;
}

static Outcome read_fact(Drain *drain, Stream *stream, Words *words, int64_t time_ns) {
    PyObject *fields;
    Outcome outcome = read_fields(words, &fields);
    if (outcome != DONE) return outcome;
    PyObject *done = PyObject_CallMethod(drain->listener, "on_fact", "IILN", stream->process,
                                         stream->track, (long long)time_ns, fields);
    Py_XDECREF(done);
    return done ? DONE : FAILED;
}

static Outcome read_mark(Drain *drain, Stream *stream, Words *words, bool is_attribute,
                         uint64_t ticks) {
    uint64_t head = *words->next++;
    uint32_t entry = site_entry(drain, (uint32_t)head), high = (uint32_t)(head >> 32);
    Mark mark = {.track_id = stream->track, .site_id = entry_site_id(entry)};
    if (is_attribute) {
        mark.type = MARK_ATTRIBUTE;
        mark.zone_id = find_zone_id(drain, high, *words->next++);
    } else if (high < MARK_ATTRIBUTE) {
        mark.type = (uint16_t)high;
    } else {
        return DAMAGED;
    }
    Field field, stack = {0};
    if (!read_field(words, &field)) return DAMAGED;
    if (field.type == VALUE_STACK) stack = field;
    if (mark.type == MARK_MESSAGE && words->next < words->end && !read_field(words, &stack))
        return DAMAGED;
    if (awaits_stack(drain, stream, stack.bits)) return WAIT;
    if ((!entry || (mark.zone_id < 0 && high != stream->id)) && stream->patience > 0) return WAIT;

    mark.time_ns = advance(drain, stream, ticks);
    if (mark.zone_id < 0) {
        drain->late_attributes++;
        return DONE;
    }
    drain->unknown_sites += !entry;
    mark.bits = field.type == VALUE_STACK ? stack_id_of(drain, field.bits) : field.bits;
    mark.value_type = (uint16_t)field.type;
    if (mark.type == MARK_MESSAGE) mark.message_stack_id = stack_id_of(drain, stack.bits);
    int group = is_attribute                ? GROUP_ATTRIBUTES
                : mark.type == MARK_MESSAGE ? GROUP_MESSAGES
                : mark.type == MARK_PLOT    ? GROUP_PLOTS
                                            : GROUP_OTHERS;
    mark.text_length = group <= GROUP_MESSAGES ? (uint32_t)field.length : 0;
    Marks *marks = &drain->marks[group];
    if (!vector_reserve(&marks->rows, 1) || !vector_reserve(&marks->text, mark.text_length)) {
        drain->out_of_memory = true;
        return DONE;
    }
    marks->rows.items[marks->rows.count++] = mark;
    if (mark.text_length)
        memcpy(marks->text.items + marks->text.count, field.text, mark.text_length);
    marks->text.count += mark.text_length;
    return DONE;
}

HOT Outcome read_memory(Drain *drain, Stream *stream, const uint64_t *body, size_t length,
                        uint64_t ticks) {
    uint32_t entry = site_entry(drain, word_subject(body[0])), type = word_kind(body[0]);
    uint32_t stack = word_amount(body[0]);
    if (type < MARK_ALLOCATE || type > MARK_TRACKED_FREE || length != 2u + is_allocation(type))
        return DAMAGED;
    if ((!entry && stream->patience > 0) || awaits_stack(drain, stream, stack)) return WAIT;
    drain->unknown_sites += !entry;
    Mark *mark = vector_push(&drain->marks[GROUP_MEMORY].rows);
    if (!mark) {
        drain->out_of_memory = true;
        return DONE;
    }
    *mark = (Mark){.time_ns = advance(drain, stream, ticks),
                   .size = is_allocation(type) ? (int64_t)body[2] : 0,
                   .bits = body[1],
                   .track_id = stream->track,
                   .site_id = entry_site_id(entry),
                   .stack_id = stack_id_of(drain, stack),
                   .type = (uint16_t)type};
    return DONE;
}

uint32_t read_memory_records(Drain *drain, Stream *stream, const uint64_t *words, uint32_t position,
                             uint32_t used) {
    while (position < used && !stream->horizon_ns) {
        const uint64_t *record = &words[position], word = *record;
        uint32_t count = word_amount(word);
        if (word != make_word(WORD_RECORD, RECORD_MEMORY, count) || count < 3 ||
            count >= used - position ||
            read_memory(drain, stream, record + 2, count - 1, record[1]) != DONE) {
            break;
        }
        position += 1 + count;
    }
    return position;
}

static Outcome read_lock(Drain *drain, Stream *stream, const uint64_t *body, uint64_t ticks) {
    uint32_t entry = site_entry(drain, word_subject(body[0])), stack = word_amount(body[0]);
    if (word_kind(body[0]) > LOCK_GIVE_UP) return DAMAGED;
    if ((!entry && stream->patience > 0) || awaits_stack(drain, stream, stack)) return WAIT;
    drain->unknown_sites += !entry;
    Mark *mark = vector_push(&drain->marks[GROUP_LOCKS].rows);
    drain->out_of_memory |= !mark;
    if (!mark) return DONE;
    *mark = (Mark){.time_ns = advance(drain, stream, ticks),
                   .bits = body[1],
                   .track_id = stream->track,
                   .site_id = entry_site_id(entry),
                   .stack_id = stack_id_of(drain, stack),
                   .type = (uint16_t)word_kind(body[0])};
    return DONE;
}

static Outcome read_pixels(Drain *drain, Stream *stream, Words *words, int64_t time_ns) {
    ImageShape shape = {.word = *words->next++};
    unsigned long long offset = *words->next++;
    Field piece;
    if (!read_field(words, &piece) || !shape.width || !shape.height) return DAMAGED;
    PyObject *done =
        PyObject_CallMethod(drain->listener, "on_pixels", "IIL(HHHH)Ky#", stream->process,
                            stream->track, (long long)time_ns, shape.width, shape.height,
                            shape.flipped, shape.lag, offset, piece.text, (Py_ssize_t)piece.length);
    Py_XDECREF(done);
    return done ? DONE : FAILED;
}

Outcome read_record(Drain *drain, Stream *stream, unsigned type, const uint64_t *all,
                    size_t count) {
    uint64_t ticks = all[0];
    Words words = {all + 1, all + count};
    switch (type) {
    case RECORD_CLOCK:
        advance(drain, stream, ticks);
        return DONE;
    case RECORD_THREAD_END:
        advance(drain, stream, ticks);
        leave_fibers(drain, stream);
        suspend_stack(drain, stream);
        stream->ended = true;
        return DONE;
    case RECORD_END:
    case RECORD_SUSPEND:
    case RECORD_RESUME:
    case RECORD_TOUCH:
        if (count != 3) return DAMAGED;
        return pair_step(drain, stream, type, (uint32_t)(all[1] >> 32), all[2], (uint32_t)all[1],
                         ticks);
    case RECORD_ATTRIBUTE:
    case RECORD_MARK:
        return count < 3 ? DAMAGED
                         : read_mark(drain, stream, &words, type == RECORD_ATTRIBUTE, ticks);
    case RECORD_SITE:
        advance(drain, stream, ticks);
        return count < 2 ? DAMAGED : read_site(drain, stream, &words);
    case RECORD_FACT:
        return read_fact(drain, stream, &words, advance(drain, stream, ticks));
    case RECORD_MEMORY:
        return count < 3 ? DAMAGED : read_memory(drain, stream, words.next, count - 1, ticks);
    case RECORD_GIL_WAIT:
        return count != 5 ? DAMAGED : read_gil_wait(drain, stream, words.next, ticks);
    case RECORD_LOCK:
        return count != 3 ? DAMAGED : read_lock(drain, stream, words.next, ticks);
    case RECORD_FLOW:
        return count != 4 ? DAMAGED : read_flow(drain, stream, words.next, ticks);
    case RECORD_FIBER:
        return count < 2 ? DAMAGED : read_fiber(drain, stream, words.next, count - 1, ticks);
    case RECORD_PIXELS:
        return count < 4 ? DAMAGED
                         : read_pixels(drain, stream, &words, advance(drain, stream, ticks));
    default:
        return DAMAGED;
    }
}
