/* `tickscope.formats._tracy_encoder`: zone events of the store, as events of Tracy's protocol.
 *
 * Tracy's zones cannot pause, so each stretch in which a zone runs is a zone of its own. Whatever
 * the input, the output nests, and time never goes back on a thread.
 */
#include "../common/map.h"
#include "../common/vector.h"
#include "../common/zone_events.h"

#define PIECE_BYTES (96 << 10) /* with one more zone and all its texts, this still fits a frame */
#define EVENT_ROOM 32
#define WIDTHS 3
#define TAKEN INT64_MAX

enum { KEYED, KEYED_WITH_STACK, INLINE, INLINE_WITH_STACK, END, KINDS };
enum { AT_BEGIN, AT_PAUSE, AT_END };

typedef struct {
    int64_t id, bytes, bias; /* of an event and its time */
} Form;

typedef struct {
    uint64_t key; /* 0 if `before` holds the location */
    size_t before, after;
    char bytes[];
} Location;

typedef struct {
    int64_t zone_id;
    uint32_t site_id;
} Zone;

typedef struct {
    VECTOR(Zone) stack;
    int64_t last_ns;
    uint32_t thread; /* 0 while it has none, and then nothing is sent */
    bool borrows;
} Track;

typedef struct {
    PyObject_HEAD
    Form forms[KINDS][WIDTHS];
    uint8_t thread_event;
    Map tracks, locations, suspended;
    uint32_t first_shared, shared_count;
    int64_t *shared_free_ns;
    int64_t next_zone_id;
    /* The rest is of the piece being made. */
    VECTOR(char) out;
    PyObject *guide, *annotated;
    int64_t newest_annotated, clock_ns;
    uint32_t thread;
} Encoder;

static bool no_memory(void) { return PyErr_NoMemory() != NULL; }

/* Leaves room for an event of fixed size. */
HOT bool put(Encoder *self, const char *bytes, size_t count) {
    if (!vector_reserve(&self->out, count + EVENT_ROOM)) return no_memory();
    if (count) memcpy(self->out.items + self->out.count, bytes, count);
    self->out.count += count;
    return true;
}

HOT void put_number(Encoder *self, uint64_t number, size_t bytes) {
    memcpy(self->out.items + self->out.count, &number, sizeof number);
    self->out.count += bytes;
}

HOT void put_timed(Encoder *self, int kind, int64_t time_ns) {
    int64_t delta = time_ns - self->clock_ns;
    const Form *form = self->forms[kind];
    while (form->bytes < 8 && (uint64_t)(delta - form->bias) >> 8 * form->bytes) form++;
    put_number(self, (uint64_t)form->id, 1);
    put_number(self, (uint64_t)(delta < 0 ? delta : delta - form->bias), (size_t)form->bytes);
    self->clock_ns = time_ns;
}

HOT bool switch_to(Encoder *self, const Track *track) {
    if (likely(self->thread == track->thread)) return true;
    if (!put(self, NULL, 0)) return false;
    put_number(self, self->thread_event, 1);
    put_number(self, self->thread = track->thread, 4);
    self->clock_ns = 0;
    return true;
}

HOT int is_annotated(Encoder *self, int64_t zone_id) {
    if (likely(zone_id > self->newest_annotated)) return 0;
    PyObject *key = PyLong_FromLongLong(zone_id);
    int found = key ? PyDict_Contains(self->annotated, key) : -1;
    Py_XDECREF(key);
    return found;
}

/* The number of bytes, or -1. */
HOT Py_ssize_t put_annotations(Encoder *self, int64_t zone_id, int moment) {
    int found = is_annotated(self, zone_id);
    if (likely(found <= 0)) return found;
    PyObject *said = PyObject_CallMethod(self->guide, "annotate", "Li", (long long)zone_id, moment);
    char *bytes;
    Py_ssize_t count;
    bool fine = said && PyBytes_AsStringAndSize(said, &bytes, &count) == 0 &&
                put(self, bytes, (size_t)count);
    Py_XDECREF(said);
    return fine ? count : -1;
}

static COLD Location *new_location(Encoder *self, uint32_t site_id) {
    PyObject *answer = PyObject_CallMethod(self->guide, "locate", "I", site_id);
    const char *before, *after;
    Py_ssize_t before_bytes, after_bytes;
    unsigned long long key;
    Location *location = NULL;
    if (answer &&
        PyArg_ParseTuple(answer, "y#Ky#", &before, &before_bytes, &key, &after, &after_bytes)) {
        location = malloc(sizeof *location + (size_t)(before_bytes + after_bytes));
        if (location && map_set(&self->locations, site_id, map_value(location))) {
            *location = (Location){key, (size_t)before_bytes, (size_t)after_bytes};
            memcpy(location->bytes, before, location->before);
            memcpy(location->bytes + location->before, after, location->after);
        } else {
            free(location);
            location = (Location *)PyErr_NoMemory();
        }
    }
    Py_XDECREF(answer);
    return location;
}

static COLD Track *new_track(Encoder *self, uint32_t track_id) {
    PyObject *answer = PyObject_CallMethod(self->guide, "own_thread", "I", track_id);
    uint32_t thread = answer ? (uint32_t)PyLong_AsUnsignedLong(answer) : 0;
    Py_XDECREF(answer);
    if (PyErr_Occurred()) return NULL;
    Track *track = malloc(sizeof *track);
    if (track) *track = (Track){.thread = thread, .borrows = !thread};
    if (track && map_set(&self->tracks, track_id, map_value(track))) return track;
    free(track);
    return (Track *)PyErr_NoMemory();
}

/* Tracks beyond the server's limit have a thread only while they have a zone. */
static void borrow_thread(Encoder *self, Track *track) {
    for (uint32_t index = 0; !track->thread && index < self->shared_count; index++) {
        if (self->shared_free_ns[index] > track->last_ns) continue;
        self->shared_free_ns[index] = TAKEN;
        track->thread = self->first_shared + index;
    }
}

HOT bool begin(Encoder *self, Track *track, Zone zone) {
    if (unlikely(track->borrows) && !track->stack.count) borrow_thread(self, track);
    if (!vector_reserve(&track->stack, 1)) return no_memory();
    track->stack.items[track->stack.count++] = zone;
    if (unlikely(!track->thread)) return true;
    const Location *location = map_pointer(map_get(&self->locations, zone.site_id));
    if (unlikely(!location) && !(location = new_location(self, zone.site_id))) return false;
    if (!switch_to(self, track)) return false;
    Py_ssize_t stack = put_annotations(self, zone.zone_id, AT_BEGIN);
    if (stack < 0 || !put(self, location->bytes, location->before)) return false;
    put_timed(self, (location->key ? KEYED : INLINE) + (stack > 0), track->last_ns);
    put_number(self, location->key, location->key ? 8 : 0);
    return put(self, location->bytes + location->before, location->after);
}

HOT bool end(Encoder *self, Track *track, bool pauses) {
    if (unlikely(!track->stack.count)) return true; /* its begin was lost to damage */
    Zone zone = track->stack.items[--track->stack.count];
    if (pauses && !map_set(&self->suspended, (uint64_t)zone.zone_id, zone.site_id + 1ull)) {
        return no_memory();
    }
    if (unlikely(!track->thread)) return true;
    if (!switch_to(self, track) ||
        put_annotations(self, zone.zone_id, pauses ? AT_PAUSE : AT_END) < 0 ||
        !put(self, NULL, 0)) {
        return false;
    }
    put_timed(self, END, track->last_ns);
    if (unlikely(track->borrows) && !track->stack.count) {
        self->shared_free_ns[track->thread - self->first_shared] = track->last_ns;
        track->thread = 0;
    }
    return true;
}

/* The next event, or NULL. */
HOT const ZoneEvent *step(Encoder *self, Track *track, const ZoneEvent *event, bool is_last) {
    if (likely(event->time_ns > track->last_ns)) track->last_ns = event->time_ns;
    if (event->code >= ZONE_BEGIN) {
        Zone zone = {self->next_zone_id, event->code - ZONE_BEGIN};
        self->next_zone_id = (int64_t)((uint64_t)self->next_zone_id + 1);
        return begin(self, track, zone) ? event + 1 : NULL;
    }
    if (unlikely(event->code == ZONE_LEND)) return event + 1;
    if (likely(event->code != ZONE_RESUME)) {
        return end(self, track, event->code == ZONE_SUSPEND) ? event + 1 : NULL;
    }
    uint64_t site = map_get(&self->suspended, (uint64_t)event->zone_id);
    map_delete(&self->suspended, (uint64_t)event->zone_id);
    if (!is_last && event[1].code == ZONE_ABANDON && event[1].track_id == event->track_id &&
        event[1].time_ns == event->time_ns) {
        /* It is resumed just to be abandoned, so it needs a zone only to carry its texts. */
        int found = is_annotated(self, event->zone_id);
        if (found <= 0) return found ? NULL : event + 2;
    }
    Zone zone = {event->zone_id, site ? (uint32_t)(site - 1) : 0};
    return begin(self, track, zone) ? event + 1 : NULL;
}

static PyObject *encoder_encode(Encoder *self, PyObject *arguments) {
    Py_buffer data;
    long long newest;
    if (!PyArg_ParseTuple(arguments, "y*OO!L", &data, &self->guide, &PyDict_Type, &self->annotated,
                          &newest)) {
        return NULL;
    }
    const ZoneEvent *const first = data.buf, *const last = first + (size_t)data.len / sizeof *first;
    const ZoneEvent *event = put(self, NULL, 0) ? first : NULL;
    Track *track = NULL;
    uint32_t track_id = 0;
    self->newest_annotated = newest;
    self->out.count = self->thread = 0;
    while (event && event < last && self->out.count < PIECE_BYTES) {
        if (unlikely(!track || event->track_id != track_id)) {
            track = map_pointer(map_get(&self->tracks, track_id = event->track_id));
            if (!track) track = new_track(self, track_id);
        }
        event = track ? step(self, track, event, event + 1 == last) : NULL;
    }
    PyObject *result =
        event ? Py_BuildValue("nN", (Py_ssize_t)(event - first), vector_to_bytes(&self->out))
              : NULL;
    PyBuffer_Release(&data);
    return result;
}

static PyObject *encoder_number_from(Encoder *self, PyObject *zone_id) {
    int64_t expected = self->next_zone_id;
    self->next_zone_id = PyLong_AsLongLong(zone_id);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(expected == self->next_zone_id);
}

static PyObject *encoder_open_zones(Encoder *self, PyObject *Py_UNUSED(unused)) {
    VECTOR(ZoneEvent) events = {0};
    size_t count = self->suspended.count;
    map_each(slot, &self->tracks) count += ((Track *)map_pointer(slot->value))->stack.count;
    if (!vector_reserve(&events, count + 1)) return PyErr_NoMemory();
    map_each(slot, &self->tracks) {
        const Track *track = map_pointer(slot->value);
        for (size_t index = track->stack.count; index--;) {
            events.items[events.count++] = (ZoneEvent){0, track->stack.items[index].zone_id,
                                                       (uint32_t)slot->key, ZONE_ABANDON};
        }
    }
    map_each(slot, &self->suspended) {
        events.items[events.count++] = (ZoneEvent){0, (int64_t)slot->key, 0, ZONE_RESUME};
    }
    PyObject *bytes = vector_to_bytes(&events);
    vector_free(&events);
    return bytes;
}

static bool are_sound(const Form (*forms)[WIDTHS]) {
    for (int index = 0; index < KINDS * WIDTHS; index++) {
        int64_t bytes = forms[index / WIDTHS][index % WIDTHS].bytes;
        if (bytes > 8 || bytes < (index % WIDTHS == WIDTHS - 1 ? 8 : 1)) return false;
    }
    return true;
}

static PyObject *encoder_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(names)) {
    const char *forms;
    Py_ssize_t size;
    Encoder *self = (Encoder *)type->tp_alloc(type, 0);
    bool fine = self && PyArg_ParseTuple(arguments, "y#bII", &forms, &size, &self->thread_event,
                                         &self->first_shared, &self->shared_count);
    if (fine && size == sizeof self->forms) memcpy(self->forms, forms, sizeof self->forms);
    if (fine && !are_sound((const Form(*)[WIDTHS])self->forms)) {
        fine = PyErr_Format(PyExc_ValueError, "each kind needs three forms, the last of 8 bytes");
    }
    if (fine && !(self->shared_free_ns = calloc(self->shared_count + 1ull, sizeof(int64_t)))) {
        fine = no_memory();
    }
    if (!fine) Py_CLEAR(self);
    return (PyObject *)self;
}

static void encoder_dealloc(Encoder *self) {
    map_each(slot, &self->tracks) {
        Track *track = map_pointer(slot->value);
        vector_free(&track->stack);
        free(track);
    }
    map_each(slot, &self->locations) free(map_pointer(slot->value));
    map_free(&self->tracks);
    map_free(&self->locations);
    map_free(&self->suspended);
    vector_free(&self->out);
    free(self->shared_free_ns);
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject EncoderType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tickscope.formats._tracy_encoder.Encoder",
    .tp_basicsize = sizeof(Encoder),
    .tp_new = encoder_new,
    .tp_dealloc = (destructor)encoder_dealloc,
    .tp_methods =
        (PyMethodDef[]){
            {"encode", METHOD(encoder_encode), METH_VARARGS, NULL},
            {"number_from", METHOD(encoder_number_from), METH_O, NULL},
            {"open_zones", METHOD(encoder_open_zones), METH_NOARGS, NULL},
            {0},
        },
};

MODULE_OF_ONE_TYPE(formats, _tracy_encoder, EncoderType)
