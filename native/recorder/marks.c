/* Frames, plots, messages and intervals: markup that is not a zone. */
#include "memory.h"
#include "recorder.h"
#include "values.h"

/* A plot's style: two bits each for its format, step and fill, where 0 leaves it unsaid. */
enum { STYLE_FORMAT = 0, STYLE_STEP = 2, STYLE_FILL = 4 };

static PyObject *name_parameter[2], *plot_parameters[7], *message_parameters[5], *plot_formats[4];
static PyObject *tracy_parameters[3], *main_frame_set;

bool write_mark(Thread *thread, uint64_t type, uint32_t site, const Value *values, size_t count,
                size_t extra) {
    uint64_t head = type << 32 | SITE_ID(site);
    bool written =
        SITE_ID(site) && write_record(thread, RECORD_MARK, &head, 1, values, count, extra);
    if (!written && site && is_current(thread->identity)) count_loss(dropped_events);
    return written;
}

static PyObject *frame_function(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                                Py_ssize_t count, PyObject *keywords) {
    PyObject *given = NULL;
    if (parse_arguments("frame", arguments, count, keywords, name_parameter, 1, 0, &given) < 0) {
        return NULL;
    }
    PyObject *name = parse_name(given && given != Py_None ? given : main_frame_set);
    if (!name) return NULL;
    Thread *thread = this_thread();
    uint32_t site = thread ? site_named(thread, name, PLAIN_OPTIONS(SITE_FRAME)) : 0;
    Py_DECREF(name);
    if (site & SITE_ERROR) return NULL;
    if (site) write_mark(thread, MARK_FRAME, site, &(Value){.tag = VALUE_NONE}, 1, 0);
    Py_RETURN_NONE;
}

static int parse_switch(PyObject *object, unsigned shift, unsigned *style) {
    if (!object || object == Py_None) return 0;
    int truth = PyObject_IsTrue(object);
    *style |= (unsigned)(truth + 1) << shift;
    return truth;
}

static PyObject *plot_function(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                               Py_ssize_t count, PyObject *keywords) {
    enum { NAME, VALUE, FORMAT, STEP, FILL, COLOR };
    PyObject *found[6] = {0};
    unsigned style = 0;
    uint32_t color;
    if (parse_arguments("plot", arguments, count, keywords, plot_parameters, 2, 2, found) < 0)
        return NULL;
    if (found[FORMAT] && found[FORMAT] != Py_None) {
        const char *rule = "format must be number, bytes or percent";
        if (parse_choice(found[FORMAT], rule, plot_formats, &style) < 0) return NULL;
        style = (style + 1) << STYLE_FORMAT;
    }
    if (parse_switch(found[STEP], STYLE_STEP, &style) < 0 ||
        parse_switch(found[FILL], STYLE_FILL, &style) < 0 ||
        parse_color(found[COLOR], &color) < 0) {
        return NULL;
    }
    PyObject *name = parse_name(found[NAME]);
    if (!name) return NULL;
    Thread *thread = this_thread();
    uint32_t site =
        thread ? site_named(thread, name, site_options(SITE_PLOT, LEVEL_INFO, style, color)) : 0;
    Py_DECREF(name);
    if (!site) Py_RETURN_NONE;

    Value value;
    if (site & SITE_ERROR || value_from(found[VALUE], AS_NUMBER, &value) < 0) return NULL;
    if (value_type(&value) == VALUE_NONE) {
        session_count(bad_values);
    } else {
        write_mark(thread, MARK_PLOT, site, &value, 1, 0);
    }
    Py_RETURN_NONE;
}

int write_message_at(Thread *thread, uint32_t site, PyObject *object, unsigned depth) {
    site &= ~(SITE_NEEDS_OWNER | SITE_IN_EXIT_STACK);
    if (!site) return 0;

    Value text;
    if (site & SITE_ERROR || value_from(object, AS_TEXT, &text) < 0) return -1;
    depth = is_current(thread->identity) ? stack_depth(depth) : 0;
    Value values[] = {text, stack_value(depth ? stack_of(thread, thread_state(), depth) : 0)};
    write_mark(thread, MARK_MESSAGE, site, values, depth ? 2 : 1, 0);
    value_release(&text);
    return 0;
}

static int write_message(PyObject *object, unsigned level, uint32_t color, unsigned depth) {
    Thread *thread = this_thread();
    if (!thread) return 0;
    uint64_t options = site_options(SITE_MESSAGE, level, 0, color);
    uint32_t site = site_here(thread, current_frame(thread_state()), Py_None, options);
    return write_message_at(thread, site, object, depth);
}

static PyObject *message_function(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                                  Py_ssize_t count, PyObject *keywords) {
    enum { TEXT, LEVEL, COLOR, STACK };
    PyObject *found[4] = {0};
    unsigned level, depth;
    uint32_t color;
    if (parse_arguments("message", arguments, count, keywords, message_parameters, 1, 1, found) <
            0 ||
        parse_level(found[LEVEL], &level) < 0 || parse_depth(found[STACK], &depth) < 0 ||
        parse_color(found[COLOR], &color) < 0) {
        return NULL;
    }
    return write_message(found[TEXT], level, color, depth) < 0 ? NULL : Py_NewRef(Py_None);
}

/* In C so that the message's file and line are its caller's. */
static PyObject *tracy_message_function(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                                        Py_ssize_t count, PyObject *keywords) {
    PyObject *found[2] = {0};
    uint32_t color;
    if (parse_arguments("message", arguments, count, keywords, tracy_parameters, 2, 1, found) < 0 ||
        parse_tracy_color(found[1], &color) < 0) {
        return NULL;
    }
    PyObject *text = tracy_text(found[0]);
    int status = text ? write_message(text, LEVEL_INFO, color, 0) : -1;
    Py_XDECREF(text);
    return status < 0 ? NULL : Py_NewRef(Py_True);
}

/* A discontinuous frame or a section. Its close repeats the token of its open. */
typedef struct {
    uint64_t identity, token;
    Thread *origin;
    const void *frame;
    uint32_t site;
} OpenInterval;

typedef struct {
    PyObject_HEAD
    PyObject *name;
    unsigned kind;
    VECTOR(OpenInterval) entries;
} Interval;

static _Atomic uint64_t next_token;

static PyObject *interval_enter(Interval *self, PyObject *Py_UNUSED(unused)) {
    Thread *thread = this_thread();
    if (!thread) Py_RETURN_NONE;
    uint32_t site = site_named(thread, self->name, PLAIN_OPTIONS(self->kind));
    if (site & SITE_ERROR) return NULL;
    uint64_t token = atomic_fetch_add(&next_token, 1);
    Value value = {.tag = VALUE_INT, .integer = (int64_t)token};
    bool written = write_mark(thread, MARK_OPEN, site, &value, 1, CLOSE_WORDS);
    BEGIN_EXCLUSIVE(self);
    OpenInterval *entry = vector_push(&self->entries);
    if (entry)
        *entry = (OpenInterval){written ? thread->identity : 0, token, thread,
                                current_frame(thread_state()), site};
    END_EXCLUSIVE();
    Py_RETURN_NONE;
}

static PyObject *interval_exit(Interval *self, PyObject *const *Py_UNUSED(arguments),
                               Py_ssize_t Py_UNUSED(count)) {
    Thread *thread = this_thread();
    OpenInterval entry = {0};
    BEGIN_EXCLUSIVE(self);
    /* One object may be in use by several tasks or threads. */
    const void *frame = current_frame(thread_state());
    size_t index = self->entries.count;
    while (index && self->entries.items[index - 1].frame != frame) index--;
    for (size_t later = self->entries.count; later && !index; later--) {
        if (self->entries.items[later - 1].origin == thread) index = later;
    }
    if (self->entries.count) {
        index = (index ? index : self->entries.count) - 1;
        entry = self->entries.items[index];
        vector_remove(&self->entries, index);
    }
    END_EXCLUSIVE();
    if (!thread || !is_current(entry.identity)) Py_RETURN_NONE;
    stream_refund(entry.origin, entry.identity, CLOSE_WORDS);
    write_mark(thread, MARK_CLOSE, entry.site,
               &(Value){.tag = VALUE_INT, .integer = (int64_t)entry.token}, 1, 0);
    Py_RETURN_NONE;
}

static void interval_dealloc(Interval *self) {
    for (size_t index = 0; index < self->entries.count; index++) {
        stream_refund(self->entries.items[index].origin, self->entries.items[index].identity,
                      CLOSE_WORDS);
    }
    Py_XDECREF(self->name);
    vector_free(&self->entries);
    PyObject_Free(self);
}

static PyTypeObject IntervalType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tickscope.Interval",
    .tp_basicsize = sizeof(Interval),
    .tp_dealloc = (destructor)interval_dealloc,
    .tp_methods =
        (PyMethodDef[]){
            {"__enter__", METHOD(interval_enter), METH_NOARGS, NULL},
            {"__exit__", METHOD(interval_exit), METH_FASTCALL, NULL},
            {0},
        },
};

static PyObject *interval_new(const char *function, unsigned kind, PyObject *const *arguments,
                              Py_ssize_t count, PyObject *keywords) {
    PyObject *given = NULL;
    if (parse_arguments(function, arguments, count, keywords, name_parameter, 1, 1, &given) < 0)
        return NULL;
    Interval *self = (Interval *)PyType_GenericAlloc(&IntervalType, 0);
    if (!self) return NULL;
    self->kind = kind;
    if (!(self->name = parse_name(given))) Py_CLEAR(self);
    return (PyObject *)self;
}

static PyObject *frame_span_function(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                                     Py_ssize_t count, PyObject *keywords) {
    return interval_new("frame_span", SITE_FRAME_SPAN, arguments, count, keywords);
}

static PyObject *section_function(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                                  Py_ssize_t count, PyObject *keywords) {
    return interval_new("section", SITE_SECTION, arguments, count, keywords);
}

#define FAST (METH_FASTCALL | METH_KEYWORDS)

static PyMethodDef functions[] = {
    {"frame", METHOD(frame_function), FAST,
     "frame(name=None)\n--\n\nEnd a frame and begin the next, in the main frame set or a named "
     "one."},
    {"frame_span", METHOD(frame_span_function), FAST,
     "frame_span(name)\n--\n\nMake a `with` block one frame of a set whose frames have gaps."},
    {"section", METHOD(section_function), FAST,
     "section(name)\n--\n\nMark a `with` block as a phase of the whole program."},
    {"plot", METHOD(plot_function), FAST,
     "plot(name, value, *, format=None, step=None, fill=None, color=None)\n--\n\n"
     "Add a point to a plot. A style given once holds for the whole plot."},
    {"message", METHOD(message_function), FAST,
     "message(text, *, level='info', color=None, stack=0)\n--\n\nPut a line of text on the "
     "timeline."},
    {"tracy_message", METHOD(tracy_message_function), FAST,
     "tracy_message(message, color=0)\n--\n\nPut a line of text on the timeline."},
    {0},
};

int marks_init(PyObject *module) {
    if (intern_names((const char *[]){"name", NULL}, name_parameter) < 0 ||
        intern_names((const char *[]){"name", "value", "format", "step", "fill", "color", NULL},
                     plot_parameters) < 0 ||
        intern_names((const char *[]){"text", "level", "color", "stack", NULL},
                     message_parameters) < 0 ||
        intern_names((const char *[]){"message", "color", NULL}, tracy_parameters) < 0 ||
        memory_init(module) < 0 || images_init(module) < 0 || parameters_init(module) < 0 ||
        intern_names((const char *[]){"number", "bytes", "percent", NULL}, plot_formats) < 0 ||
        !(main_frame_set = PyUnicode_InternFromString("main")) || PyType_Ready(&IntervalType) < 0) {
        return -1;
    }
    return PyModule_AddFunctions(module, functions);
}
