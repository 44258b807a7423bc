/* Zones of a Tracy client in a recorded process, merged by time with those of the same thread.
 *
 * They arrive late, over a socket. So the streams of that process are read only up to a horizon,
 * before which no more can come.
 */
#include "drain.h"

#define TOLERANCE_NS 1000

static Stream *host_of(Drain *drain, const Guest *guest) {
    Stream *host = map_pointer(map_get(&drain->streams_by_id, guest->track));
    return host && !host->ended ? host : NULL;
}

static int64_t emitted_until(Drain *drain, uint32_t track) {
    const Stream *stream = map_pointer(map_get(&drain->streams_by_id, track));
    return stream ? stream->last_ns : (int64_t)map_get(&drain->last_times, track);
}

/* A zone that began before what the host has already emitted goes on a track beside it. */
static bool choose_side(Drain *drain, Guest *guest, int64_t time_ns) {
    guest->is_aside = time_ns < emitted_until(drain, guest->track) - TOLERANCE_NS;
    if (guest->is_aside && !guest->side_track) {
        PyObject *answer = PyObject_CallMethod(drain->listener, "on_late_guest", "I", guest->track);
        guest->side_track = answer ? (uint32_t)PyLong_AsUnsignedLongMask(answer) : 0;
        Py_XDECREF(answer);
    }
    guest->own.track = guest->is_aside ? guest->side_track : guest->track;
    return !PyErr_Occurred();
}

static bool apply(Drain *drain, Guest *guest, Stream *host, int64_t until_ns) {
    for (; guest->next < guest->queue.count; guest->next++) {
        const ZoneEvent *event = &guest->queue.items[guest->next];
        if (event->time_ns > until_ns) return true;
        if (!guest->depth && !choose_side(drain, guest, event->time_ns)) return false;
        Stream *stream = host && !guest->is_aside ? host : &guest->own;
        if (event->code == ZONE_ASK_ID) {
            PyObject *done = PyObject_CallMethod(
                drain->listener, "on_guest_zone", "LLI", (long long)event->zone_id,
                (long long)guest_zone_id(drain, stream, event->zone_id), stream->track);
            if (!done) return false;
            Py_DECREF(done);
            continue;
        }
        drain->repaired_times +=
            event->code != ZONE_ABANDON && event->time_ns < stream->last_ns - TOLERANCE_NS;
        if (event->time_ns > stream->last_ns) stream->last_ns = event->time_ns;
        guest->depth += event->code >= ZONE_BEGIN ? 1 : -1;
        pair_guest(drain, stream, event);
    }
    guest->next = guest->queue.count = 0;
    return true;
}

Outcome guests_make_way(Drain *drain, Stream *stream) {
    int64_t time_ns = ticks_to_ns(drain, stream->next_ticks);
    Guest *guest = map_pointer(map_get(&drain->guests, stream->id));
    if (guest && !apply(drain, guest, stream, time_ns)) return FAILED;
    /* A thread's own events come in order, so a later one shows that none is missing. */
    return time_ns <= stream->horizon_ns || (guest && guest->queue.count) ? DONE : HELD;
}

/* A thread had published all its earlier words before it made the guest's event. */
bool guests_catch_up(Drain *drain, bool forced) {
    map_each(slot, &drain->guests) {
        Guest *guest = map_pointer(slot->value);
        Stream *host = guest->queue.count ? host_of(drain, guest) : NULL;
        if (host && !forced && !stream_is_drained(drain, host)) continue;
        if (!apply(drain, guest, host, INT64_MAX)) return false;
    }
    return true;
}

int64_t guests_horizon(Drain *drain, const Stream *stream) {
    if (likely(!drain->horizons.count && !drain->guests.count)) return 0;
    int64_t horizon_ns = (int64_t)map_get(&drain->horizons, stream->process);
    Guest *guest = map_pointer(map_get(&drain->guests, stream->id));
    return horizon_ns ? horizon_ns : guest && guest->queue.count ? INT64_MAX : 0;
}

bool guests_add(Drain *drain, uint32_t process, const ZoneEvent *events, size_t count) {
    Guest *guest = NULL;
    for (const ZoneEvent *event = events; event < events + count; event++) {
        if (!guest || guest->track != event->track_id)
            guest = map_pointer(map_get(&drain->guests, event->track_id));
        if (!guest) {
            guest = calloc(1, sizeof *guest);
            if (!guest || !map_set(&drain->guests, event->track_id, map_value(guest)))
                return free(guest), false;
            guest->track = event->track_id;
            guest->own.process = process;
        }
        if (guest->next > guest->queue.count / 2) { /* or a busy queue would only ever grow */
            guest->queue.count -= guest->next;
            memmove(guest->queue.items, guest->queue.items + guest->next,
                    guest->queue.count * sizeof *event);
            guest->next = 0;
        }
        if (!vector_reserve(&guest->queue, 1)) return false;
        guest->queue.items[guest->queue.count++] = *event;
    }
    return true;
}

static void free_guest(Guest *guest) {
    vector_free(&guest->queue);
    vector_free(&guest->own.stack);
    free(guest);
}

void guests_forget(Drain *drain, uint32_t track) {
    Guest *guest = map_pointer(map_get(&drain->guests, track));
    map_delete(&drain->last_times, track);
    if (!guest || guest->queue.count || guest->own.stack.count) return;
    map_delete(&drain->guests, track);
    free_guest(guest);
}

void guests_free(Drain *drain) {
    map_each(slot, &drain->guests) free_guest(map_pointer(slot->value));
    map_free(&drain->guests);
    map_free(&drain->horizons);
    map_free(&drain->last_times);
}
