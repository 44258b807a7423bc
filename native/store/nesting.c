/* Replays zone events into rows. The writer and every reader use this one state machine. */
#include "kernels.h"

typedef struct {
    int64_t zone_id, parent_id, start_ns;
    int64_t run_ns, child_ns; /* in its finished slices, and in its finished children */
    int64_t slice_ns;         /* when the present slice began */
    uint32_t track_id, site_id, depth, flags;
    int64_t running_on; /* a track, or -1 while suspended */
} OpenZone;

#define SITE_CLASSES 256
#define SEARCHED 256 /* entries at the bottom of a stack */

typedef struct {
    VECTOR(OpenZone) stack;
    /* Stack entries by the low bits of their site: zero rules out recursion without a search. */
    uint32_t by_class[SITE_CLASSES];
    Map deep_counts; /* of the entries above those that are searched, by site */
} Track;

typedef struct {
    PyObject_HEAD
    Map tracks, suspended;
    int64_t next_zone_id;
} Nesting;

static Track *get_track(Nesting *self, uint32_t track_id) {
    Track *track = map_pointer(map_get(&self->tracks, track_id));
    if (track) return track;
    track = calloc(1, sizeof *track);
    if (track && map_set(&self->tracks, track_id, map_value(track))) return track;
    free(track);
    return NULL;
}

static void free_track(Track *track) {
    vector_free(&track->stack);
    map_free(&track->deep_counts);
    free(track);
}

/* Idle tracks keep no state, so a million short tasks cost nothing. */
static void release_if_idle(Nesting *self, Track *track, uint32_t track_id) {
    if (!track || track->stack.count) return;
    map_delete(&self->tracks, track_id);
    free_track(track);
}

/* Takes in the entry that lies just above the stack. */
HOT bool raise_stack(Track *track, uint32_t site_id) {
    if (unlikely(track->stack.count >= SEARCHED)) {
        MapSlot *slot = map_claim(&track->deep_counts, site_id);
        if (!slot) return false;
        slot->value++;
    }
    track->stack.count++;
    track->by_class[site_id % SITE_CLASSES]++;
    return true;
}

HOT OpenZone *lower_stack(Track *track) {
    OpenZone *zone = &track->stack.items[--track->stack.count];
    track->by_class[zone->site_id % SITE_CLASSES]--;
    if (unlikely(track->stack.count >= SEARCHED)) {
        MapSlot *slot = map_probe(&track->deep_counts, zone->site_id);
        if (slot->value > 1) {
            slot->value--;
        } else {
            map_delete(&track->deep_counts, zone->site_id);
        }
    }
    return zone;
}

static bool push(Track *track, const OpenZone *zone) {
    if (!vector_reserve(&track->stack, 1)) return false;
    track->stack.items[track->stack.count] = *zone;
    return raise_stack(track, zone->site_id);
}

static bool park(Nesting *self, const OpenZone *zone) {
    OpenZone *copy = map_pointer(map_get(&self->suspended, (uint64_t)zone->zone_id));
    if (!copy && (copy = malloc(sizeof *copy)) &&
        !map_set(&self->suspended, (uint64_t)zone->zone_id, map_value(copy))) {
        free(copy);
        return false;
    }
    if (!copy) return false;
    *copy = *zone;
    copy->running_on = -1;
    return true;
}

HOT bool is_on_stack(const Track *track, uint32_t site_id) {
    if (likely(!track->by_class[site_id % SITE_CLASSES])) return false;
    if (map_get(&track->deep_counts, site_id)) return true;
    for (size_t index = track->stack.count < SEARCHED ? track->stack.count : SEARCHED; index--;) {
        if (track->stack.items[index].site_id == site_id) return true;
    }
    return false;
}

HOT bool begin(Nesting *self, Track *track, const ZoneEvent *event) {
    uint32_t site_id = event->code - ZONE_BEGIN;
    if (!vector_reserve(&track->stack, 1)) return false;
    const OpenZone *parent = track->stack.count ? vector_last(&track->stack) : NULL;
    track->stack.items[track->stack.count] = (OpenZone){
        .zone_id = self->next_zone_id,
        .parent_id = parent ? parent->zone_id : -1,
        .start_ns = event->time_ns,
        .slice_ns = event->time_ns,
        .track_id = event->track_id,
        .site_id = site_id,
        .depth = parent ? parent->depth + 1 : 0,
        .flags = is_on_stack(track, site_id) ? FLAG_RECURSIVE : 0,
        .running_on = event->track_id,
    };
    self->next_zone_id = plus(self->next_zone_id, 1);
    return raise_stack(track, site_id);
}

HOT OpenZone *end_slice(Track *track, int64_t time_ns) {
    OpenZone *zone = lower_stack(track);
    int64_t length = clamp(minus(time_ns, zone->slice_ns), INT64_MAX);
    zone->run_ns = plus(zone->run_ns, length);
    if (track->stack.count) zone[-1].child_ns = plus(zone[-1].child_ns, length);
    return zone;
}

HOT ZoneRow finish(const OpenZone *zone, int64_t time_ns, bool abandoned) {
    int64_t dur_ns = clamp(minus(time_ns, zone->start_ns), INT64_MAX);
    int64_t run_ns = clamp(zone->run_ns, dur_ns);
    return (ZoneRow){
        zone->zone_id,
        zone->parent_id,
        zone->start_ns,
        dur_ns,
        clamp(minus(run_ns, zone->child_ns), run_ns),
        run_ns,
        zone->track_id,
        zone->site_id,
        zone->depth,
        zone->flags | (abandoned ? FLAG_OPEN : 0),
    };
}

/* A suspended zone is resumed just to be abandoned, and does not run. */
HOT bool is_formality(const Track *track, const ZoneEvent *event) {
    const OpenZone *zone = vector_last(&track->stack);
    return unlikely(event->code == ZONE_ABANDON) && zone->slice_ns == event->time_ns &&
           zone->slice_ns != zone->start_ns;
}

HOT Slice top_slice(const Track *track, const ZoneEvent *event) {
    const OpenZone *zone = vector_last(&track->stack);
    uint32_t flags = (event->code == ZONE_ABANDON ? FLAG_OPEN : 0) |
                     (event->code == ZONE_SUSPEND ? FLAG_SUSPENDED : 0) |
                     (zone->slice_ns != zone->start_ns ? FLAG_RESUMED : 0);
    return (Slice){zone->slice_ns,
                   event->time_ns,
                   zone->zone_id,
                   event->track_id,
                   (uint32_t)track->stack.count - 1,
                   zone->site_id,
                   flags};
}

/* A begin with its end right behind it, as most are, never needs the stack. */
HOT void pass_leaf(Nesting *self, Track *track, const ZoneEvent *event) {
    self->next_zone_id = plus(self->next_zone_id, 1);
    if (!track->stack.count) return;
    int64_t *child_ns = &vector_last(&track->stack)->child_ns;
    *child_ns = plus(*child_ns, clamp(minus(event[1].time_ns, event->time_ns), INT64_MAX));
}

HOT ZoneRow leaf_row(const Nesting *self, const Track *track, const ZoneEvent *event) {
    const OpenZone *parent = track->stack.count ? vector_last(&track->stack) : NULL;
    uint32_t site_id = event->code - ZONE_BEGIN;
    int64_t dur_ns = clamp(minus(event[1].time_ns, event->time_ns), INT64_MAX);
    return (ZoneRow){
        .zone_id = self->next_zone_id,
        .parent_id = parent ? parent->zone_id : -1,
        .start_ns = event->time_ns,
        .dur_ns = dur_ns,
        .self_ns = dur_ns,
        .run_ns = dur_ns,
        .track_id = event->track_id,
        .site_id = site_id,
        .depth = parent ? parent->depth + 1 : 0,
        .flags = is_on_stack(track, site_id) ? FLAG_RECURSIVE : 0,
    };
}

static bool resume(Nesting *self, Track *track, const ZoneEvent *event, const char **fault) {
    OpenZone *zone = map_pointer(map_get(&self->suspended, (uint64_t)event->zone_id));
    if (!zone) {
        *fault = "a zone is resumed that was not suspended";
        return false;
    }
    zone->slice_ns = event->time_ns;
    zone->running_on = event->track_id;
    if (!push(track, zone)) return false;
    map_delete(&self->suspended, (uint64_t)event->zone_id);
    free(zone);
    return true;
}

/* Where the next of each goes; NULL for what is not wanted. */
typedef struct {
    ZoneRow *row;
    Slice *slice;
} Output;

HOT bool replay(Nesting *self, const ZoneEvent *events, Py_ssize_t count, Output *output) {
    ZoneRow *row = output->row;
    Slice *slice = output->slice;
    Track *track = NULL;
    uint32_t track_id = 0;
    const char *fault = NULL;
    bool fine = true;
    for (const ZoneEvent *event = events; fine && event < events + count; event++) {
        if (unlikely(!track || event->track_id != track_id)) {
            release_if_idle(self, track, track_id);
            track_id = event->track_id;
            if (!(track = get_track(self, track_id))) return PyErr_NoMemory(), false;
        }
        if (event->code >= ZONE_BEGIN && event + 1 < events + count && event[1].code == ZONE_END &&
            event[1].track_id == track_id) {
            if (slice) {
                *slice++ = (Slice){event->time_ns,
                                   event[1].time_ns,
                                   self->next_zone_id,
                                   track_id,
                                   (uint32_t)track->stack.count,
                                   event->code - ZONE_BEGIN,
                                   0};
            }
            if (row) *row++ = leaf_row(self, track, event);
            pass_leaf(self, track, event++);
        } else if (event->code >= ZONE_BEGIN) {
            fine = begin(self, track, event);
        } else if (likely(event->code <= ZONE_ABANDON && track->stack.count)) {
            if (slice && !is_formality(track, event)) *slice++ = top_slice(track, event);
            const OpenZone *zone = end_slice(track, event->time_ns);
            if (row) *row++ = finish(zone, event->time_ns, event->code == ZONE_ABANDON);
        } else if (event->code == ZONE_RESUME) {
            fine = resume(self, track, event, &fault);
        } else if (event->code == ZONE_SUSPEND && track->stack.count) {
            if (slice) *slice++ = top_slice(track, event);
            fine = park(self, end_slice(track, event->time_ns));
        } else if (event->code == ZONE_LEND) {
            int64_t *child_ns = track->stack.count ? &vector_last(&track->stack)->child_ns : NULL;
            if (child_ns) *child_ns = plus(*child_ns, clamp(event->zone_id, INT64_MAX));
        } else {
            fault = "a zone ends that had not begun";
            fine = false;
        }
    }
    release_if_idle(self, track, track_id);
    *output = (Output){row, slice};
    if (fault) return PyErr_SetString(PyExc_ValueError, fault), false;
    return fine || PyErr_NoMemory();
}

static void *room_for(const Py_buffer *buffer, size_t size, Py_ssize_t count) {
    Py_ssize_t room = item_count(buffer, size);
    if (room > 0 && room < count) PyErr_SetString(PyExc_ValueError, "too little room");
    return room > 0 ? buffer->buf : NULL;
}

static PyObject *nesting_apply(Nesting *self, PyObject *arguments) {
    Py_buffer events, rows, slices;
    if (!PyArg_ParseTuple(arguments, "y*w*w*", &events, &rows, &slices)) return NULL;
    Py_ssize_t count = item_count(&events, sizeof(ZoneEvent));
    const Output first = {room_for(&rows, sizeof(ZoneRow), count),
                          room_for(&slices, sizeof(Slice), count)};
    Output last = first;
    bool fine = !PyErr_Occurred() && replay(self, events.buf, count, &last);
    PyBuffer_Release(&events);
    PyBuffer_Release(&rows);
    PyBuffer_Release(&slices);
    return fine ? Py_BuildValue("nn", first.row ? last.row - first.row : 0,
                                first.slice ? last.slice - first.slice : 0)
                : NULL;
}

typedef VECTOR(OpenZone) OpenZones;

static bool add_zones(OpenZones *found, const OpenZone *zones, size_t count) {
    if (!count) return true;
    if (!vector_reserve(found, count)) return false;
    memcpy(found->items + found->count, zones, count * sizeof *zones);
    found->count += count;
    return true;
}

static bool add_stack(OpenZones *found, const Track *track) {
    return !track || add_zones(found, track->stack.items, track->stack.count);
}

static PyObject *zones_to_bytes(OpenZones *found, bool fine) {
    PyObject *bytes = fine ? vector_to_bytes(found) : PyErr_NoMemory();
    vector_free(found);
    return bytes;
}

static PyObject *nesting_open_zones(Nesting *self, PyObject *Py_UNUSED(unused)) {
    OpenZones found = {0};
    bool fine = true;
    map_each(slot, &self->tracks) fine &= add_stack(&found, map_pointer(slot->value));
    map_each(slot, &self->suspended) fine &= add_zones(&found, map_pointer(slot->value), 1);
    return zones_to_bytes(&found, fine);
}

static PyObject *nesting_needed_by(Nesting *self, PyObject *arguments) {
    Py_buffer buffer;
    if (!PyArg_ParseTuple(arguments, "y*", &buffer)) return NULL;
    const ZoneEvent *events = buffer.buf;
    Py_ssize_t count = item_count(&buffer, sizeof *events);
    OpenZones found = {0};
    Map tracks_seen = {0}, zones_seen = {0};
    bool fine = true;
    for (Py_ssize_t index = 0; index < count; index++) {
        uint32_t track_id = events[index].track_id;
        if (unlikely(!index || track_id != events[index - 1].track_id) &&
            !map_get(&tracks_seen, track_id)) {
            fine &= map_set(&tracks_seen, track_id, 1) &&
                    add_stack(&found, map_pointer(map_get(&self->tracks, track_id)));
        }
        if (likely(events[index].code != ZONE_RESUME)) continue;
        uint64_t zone_id = (uint64_t)events[index].zone_id;
        const OpenZone *zone = map_pointer(map_get(&self->suspended, zone_id));
        if (zone && !map_get(&zones_seen, zone_id)) {
            fine &= map_set(&zones_seen, zone_id, 1) && add_zones(&found, zone, 1);
        }
    }
    PyBuffer_Release(&buffer);
    map_free(&tracks_seen);
    map_free(&zones_seen);
    return count < 0 ? NULL : zones_to_bytes(&found, fine);
}

static PyObject *nesting_next_zone_id(Nesting *self, PyObject *Py_UNUSED(unused)) {
    return PyLong_FromLongLong(self->next_zone_id);
}

static PyObject *nesting_new(PyTypeObject *type, PyObject *arguments,
                             PyObject *Py_UNUSED(keywords)) {
    Py_buffer buffer;
    long long next_zone_id;
    if (!PyArg_ParseTuple(arguments, "y*L", &buffer, &next_zone_id)) return NULL;
    const OpenZone *zones = buffer.buf;
    Py_ssize_t count = item_count(&buffer, sizeof *zones);
    Nesting *self = count < 0 ? NULL : (Nesting *)type->tp_alloc(type, 0);
    if (self) self->next_zone_id = next_zone_id;
    for (Py_ssize_t index = 0; self && index < count; index++) {
        const OpenZone *zone = &zones[index];
        Track *track = zone->running_on < 0 ? NULL : get_track(self, (uint32_t)zone->running_on);
        if (!(zone->running_on < 0 ? park(self, zone) : track && push(track, zone))) {
            Py_CLEAR(self);
            PyErr_NoMemory();
        }
    }
    PyBuffer_Release(&buffer);
    return (PyObject *)self;
}

static void nesting_dealloc(Nesting *self) {
    map_each(slot, &self->tracks) free_track(map_pointer(slot->value));
    map_each(slot, &self->suspended) free(map_pointer(slot->value));
    map_free(&self->tracks);
    map_free(&self->suspended);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject NestingType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tickscope.store._kernels.Nesting",
    .tp_basicsize = sizeof(Nesting),
    .tp_new = nesting_new,
    .tp_dealloc = (destructor)nesting_dealloc,
    .tp_methods =
        (PyMethodDef[]){
            {"apply", METHOD(nesting_apply), METH_VARARGS, NULL},
            {"open_zones", METHOD(nesting_open_zones), METH_NOARGS, NULL},
            {"needed_by", METHOD(nesting_needed_by), METH_VARARGS, NULL},
            {"next_zone_id", METHOD(nesting_next_zone_id), METH_NOARGS, NULL},
            {0},
        },
};
