/* Ids for what a Tracy client names again and again. Python is asked once for each. */
#pragma once

#include "tracy_stream.h"

/* The hash stands for the bytes. Two million of them collide once in ten million captures. */
static uint64_t hash_bytes(const Bytes *bytes, uint64_t seed) {
    uint64_t hash = seed ^ bytes->count * 0x9E3779B97F4A7C15u;
    for (size_t place = 0; place < bytes->count; place += 8) {
        uint64_t word = 0;
        if (bytes->count - place >= 8) {
            memcpy(&word, bytes->items + place, 8);
        } else {
            memcpy(&word, bytes->items + place, bytes->count - place);
        }
        __uint128_t product = (__uint128_t)(hash ^ word) * 0xD6E8FEB86659FD93u;
        hash = ((uint64_t)product ^ (uint64_t)(product >> 64)) + 0xA0761D6478BD642Fu;
    }
    return hash;
}

static uint32_t remember(Map *map, uint64_t key, PyObject *answer) {
    uint32_t id = answer_of(answer);
    return id && (map_set(map, key, id) || no_memory()) ? id : 0;
}

#define BYTES_ARGUMENT(bytes) (bytes)->count ? (bytes)->items : "", (Py_ssize_t)(bytes)->count

/* These return 0 with an exception. */

static uint32_t keyed_site(Decoder *self, uint64_t key) {
    uint64_t known = map_get(&self->keyed_sites, key);
    if (known) return (uint32_t)known;
    return remember(&self->keyed_sites, key,
                    PyObject_CallMethod(self->listener, "on_location", "L", (long long)key));
}

static uint32_t staged_site(Decoder *self) {
    Bytes *location = &self->staged[SLOT_LOC];
    uint64_t hash = hash_bytes(location, 0), known = map_get(&self->inline_sites, hash);
    if (known) return (uint32_t)known;
    return remember(
        &self->inline_sites, hash,
        PyObject_CallMethod(self->listener, "on_inline_location", "y#", BYTES_ARGUMENT(location)));
}

static uint32_t track_id_of(Decoder *self, Track *track) {
    if (track->id) return track->id;
    return track->id = answer_of(PyObject_CallMethod(self->listener,
                                                     track->is_fiber ? "on_fiber" : "on_thread",
                                                     "L", (long long)track->key));
}

/* Here 0 is no stack, and -1 an exception. */
static int64_t staged_stack(Decoder *self) {
    Bytes *native = &self->staged[SLOT_STACK], *named = &self->staged[SLOT_NAMED_STACK];
    if (!native->count && !named->count) return 0;
    uint64_t hash = hash_bytes(named, hash_bytes(native, 0)), id = map_get(&self->stacks, hash);
    if (!id) {
        id = remember(&self->stacks, hash,
                      PyObject_CallMethod(self->listener, "on_stack", "y#y#",
                                          BYTES_ARGUMENT(native), BYTES_ARGUMENT(named)));
    }
    native->count = named->count = 0;
    return id ? (int64_t)id : -1;
}

static Track *find_track(Decoder *self, uint64_t key, bool is_fiber) {
    Map *map = is_fiber ? &self->fibers : &self->threads;
    Track *track = map_pointer(map_get(map, key));
    if (track) return track;
    if ((track = calloc(1, sizeof *track)) && map_set(map, key, map_value(track))) {
        track->key = key;
        track->is_fiber = is_fiber;
        return track;
    }
    free(track);
    return PyErr_NoMemory(), NULL;
}

HOT Track *present_track(const Decoder *self) {
    return self->thread->fiber ? self->thread->fiber : self->thread;
}
