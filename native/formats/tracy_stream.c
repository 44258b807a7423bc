/* `tickscope.formats._tracy_stream`. Its methods are described in `_tracy_stream.pyi`. */
#include "../common/hand_over.h"
#include "tracy_events.h"

static PyObject *decoder_follow(Decoder *self, PyObject *rules) {
    if (!PyBytes_Check(rules) || PyBytes_GET_SIZE(rules) != sizeof self->rules)
        return PyErr_Format(PyExc_TypeError, "there must be 256 rules");
    memcpy(self->rules, PyBytes_AS_STRING(rules), sizeof self->rules);
    for (int id = 0; id < 256; id++) {
        if (self->rules[id].role == ROLE_PLAIN_BEGIN) self->usual_begin = (uint8_t)id;
        if (self->rules[id].role == ROLE_END) self->usual_end = (uint8_t)id;
    }
    Py_RETURN_NONE;
}

static PyObject *decoder_read(Decoder *self, PyObject *arguments) {
    Py_buffer frame, knots;
    long long zone_id;
    if (!PyArg_ParseTuple(arguments, "y*y*LO", &frame, &knots, &zone_id, &self->listener))
        return NULL;
    const uint8_t *next = frame.buf, *const end = next + frame.len;
    self->next_zone_id = zone_id;
    self->knots = knots.buf;
    self->knot_count = (size_t)knots.len / sizeof(Knot);
    if (self->knot_count) {
        self->knot = self->knots + self->knot_count - 1;
    } else {
        next = NULL;
        PyErr_SetString(PyExc_TypeError, "there must be a knot");
    }
    while (next && next < end) {
        uint8_t role = self->rules[*next].role;
        if (role == ROLE_PLAIN_BEGIN || role == ROLE_END) next = read_plain_zones(self, next, end);
        if (next < end) next = read_event(self, next, end);
    }
    PyBuffer_Release(&frame);
    PyBuffer_Release(&knots);
    return next ? Py_NewRef(Py_None) : NULL;
}

static PyObject *decoder_abandon(Decoder *self, PyObject *arguments) {
    long long time_ns, zone_id;
    bool fine = PyArg_ParseTuple(arguments, "LLO", &time_ns, &zone_id, &self->listener);
    if (fine) self->next_zone_id = zone_id;
    map_each(slot, &self->threads)
        fine = fine && abandon_zones(self, map_pointer(slot->value), time_ns);
    map_each(slot, &self->fibers)
        fine = fine && abandon_zones(self, map_pointer(slot->value), time_ns);
    return fine ? PyLong_FromSize_t(self->open_zones) : NULL;
}

static PyObject *decoder_progress(Decoder *self, PyObject *Py_UNUSED(unused)) {
    return Py_BuildValue("nLLL", (Py_ssize_t)self->events.count, (long long)self->next_zone_id,
                         (long long)self->latest_ns, (long long)self->recent_ns);
}

static PyObject *decoder_take_events(Decoder *self, PyObject *Py_UNUSED(unused)) {
    PyObject *events = vector_hand_over(&self->events);
    self->events.count = 0;
    return events;
}

static PyObject *decoder_take_rows(Decoder *self, PyObject *Py_UNUSED(unused)) {
    PyObject *batches = PyList_New(0);
    for (int group = 0; batches && group < GROUPS; group++) {
        Rows *rows = &self->groups[group];
        if (!rows->cells.count) continue;
        PyObject *batch = Py_BuildValue("iNN", group, vector_to_bytes(&rows->cells),
                                        vector_to_bytes(&rows->text));
        if (!batch || PyList_Append(batches, batch) < 0) Py_CLEAR(batches);
        Py_XDECREF(batch);
        rows->cells.count = rows->text.count = 0;
    }
    return batches;
}

static PyObject *decoder_take_repairs(Decoder *self, PyObject *Py_UNUSED(unused)) {
#define AS_FORMAT(name) "sK"
#define AS_ITEM(name) , #name, (unsigned long long)self->name
#define AS_RESET(name) self->name = 0;
    PyObject *repairs = Py_BuildValue("{" REPAIRS(AS_FORMAT) "}" REPAIRS(AS_ITEM));
    REPAIRS(AS_RESET)
    return repairs;
}

static PyObject *decoder_new(PyTypeObject *type, PyObject *arguments,
                             PyObject *Py_UNUSED(keywords)) {
    int is_guest;
    unsigned long long start_ticks;
    if (!PyArg_ParseTuple(arguments, "pK", &is_guest, &start_ticks)) return NULL;
    Decoder *self = (Decoder *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    self->is_guest = is_guest;
    self->start_ticks = start_ticks;
    if (!(self->thread = find_track(self, 0, false))) Py_CLEAR(self);
    return (PyObject *)self;
}

static void free_tracks(Map *tracks) {
    map_each(slot, tracks) {
        Track *track = map_pointer(slot->value);
        vector_free(&track->stack);
        free(track);
    }
    map_free(tracks);
}

static void decoder_dealloc(Decoder *self) {
    free_tracks(&self->threads);
    free_tracks(&self->fibers);
    map_free(&self->keyed_sites);
    map_free(&self->inline_sites);
    map_free(&self->stacks);
    vector_free(&self->events);
    for (int slot = 0; slot < SLOT_POOL; slot++) vector_free(&self->staged[slot]);
    for (Rows *rows = self->groups; rows < self->groups + GROUPS; rows++) {
        vector_free(&rows->cells);
        vector_free(&rows->text);
    }
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject DecoderType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tickscope.formats._tracy_stream.Decoder",
    .tp_basicsize = sizeof(Decoder),
    .tp_new = decoder_new,
    .tp_dealloc = (destructor)decoder_dealloc,
    .tp_methods =
        (PyMethodDef[]){
            {"follow", METHOD(decoder_follow), METH_O, NULL},
            {"read", METHOD(decoder_read), METH_VARARGS, NULL},
            {"abandon", METHOD(decoder_abandon), METH_VARARGS, NULL},
            {"progress", METHOD(decoder_progress), METH_NOARGS, NULL},
            {"take_events", METHOD(decoder_take_events), METH_NOARGS, NULL},
            {"take_rows", METHOD(decoder_take_rows), METH_NOARGS, NULL},
            {"take_repairs", METHOD(decoder_take_repairs), METH_NOARGS, NULL},
            {0},
        },
};

MODULE_OF_ONE_TYPE(formats, _tracy_stream, DecoderType)
