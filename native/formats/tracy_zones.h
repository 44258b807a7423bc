/* A Tracy client's begins and ends, as strictly nested zone events. */
#pragma once

#include "tracy_names.h"

#define DEEPEST (1 << 20)
#define DEEPEST_SEARCH 1024 /* for a zone that ends out of turn */

static bool emit(Decoder *self, const Track *track, uint32_t code, int64_t zone_id) {
    ZoneEvent *event = vector_push(&self->events);
    if (event) *event = (ZoneEvent){track->last_ns, zone_id, track->id, code};
    return event || no_memory();
}

/* Zones that reach into the trace from before it begin at its start. */
static bool advance(Decoder *self, Track *track, int64_t time_ns) {
    if (time_ns < 0 && !track->last_ns && (track->is_early || !track->stack.count))
        return track->is_early = true;
    if (!track_id_of(self, track)) return false;
    for (size_t depth = 0; track->is_early && depth < track->stack.count; depth++) {
        OpenZone *zone = &track->stack.items[depth];
        uint32_t site_id = (uint32_t)zone->zone_id;
        if (!emit(self, track, ZONE_BEGIN + site_id, zone->zone_id = self->next_zone_id++))
            return false;
    }
    track->is_early = false;
    /* Two cores' counters, or two knots, differ by a little. */
    self->repaired_times += time_ns < track->last_ns - 1000;
    if (time_ns > track->last_ns) track->last_ns = time_ns;
    return true;
}

static bool begin_zone(Decoder *self, Track *track, uint32_t site_id, int64_t time_ns) {
    if (track->stack.count >= DEEPEST)
        return PyErr_Format(PyExc_ValueError, "zones are nested over a million deep");
    if (!advance(self, track, time_ns)) return false;
    OpenZone *zone = vector_push(&track->stack);
    if (!zone) return no_memory();
    *zone = (OpenZone){track->is_early ? site_id : self->next_zone_id++, track->check};
    track->check = 0;
    return track->is_early || emit(self, track, ZONE_BEGIN + site_id, zone->zone_id);
}

/* The zone that an end or attribute is about, or NULL. */
static OpenZone *meant_zone(Track *track) {
    uint64_t check = track->check;
    track->check = 0;
    for (size_t depth = 1; depth <= track->stack.count && depth <= DEEPEST_SEARCH; depth++) {
        OpenZone *zone = &track->stack.items[track->stack.count - depth];
        if (!check || zone->check == check) return zone;
    }
    return NULL;
}

/* Any zones above it carry on, each as a new slice. */
static bool end_zone(Decoder *self, Track *track, int64_t time_ns) {
    OpenZone *zone = meant_zone(track);
    if (!zone) return self->unmatched_ends++, true;
    if (!advance(self, track, time_ns)) return false;
    OpenZone *const top = self->is_guest || track->is_early ? zone : vector_last(&track->stack);
    bool fine = true;
    for (OpenZone *above = top; above > zone; above--) fine &= emit(self, track, ZONE_SUSPEND, 0);
    self->early_events += track->is_early;
    fine &= track->is_early || emit(self, track, ZONE_END, zone->zone_id);
    for (OpenZone *above = zone + 1; above <= top; above++)
        fine &= emit(self, track, ZONE_RESUME, above->zone_id);
    size_t index = (size_t)(zone - track->stack.items);
    vector_remove(&track->stack, index);
    return fine;
}

static bool abandon_zones(Decoder *self, Track *track, int64_t time_ns) {
    if (track->stack.count && !advance(self, track, time_ns)) return false;
    self->open_zones += track->stack.count;
    while (track->stack.count) {
        if (!emit(self, track, ZONE_ABANDON, track->stack.items[--track->stack.count].zone_id))
            return false;
    }
    return true;
}

#define PLAIN_BYTES 24 /* that may be read from the start of a plain event */

HOT uint64_t word_at(const uint8_t *place) {
    uint64_t word;
    memcpy(&word, place, sizeof word);
    return word;
}

/* The usual begins and ends, with all state in registers. Stops at the first of another kind. */
static __attribute__((noinline)) const uint8_t *read_plain_zones(Decoder *self, const uint8_t *next,
                                                                 const uint8_t *end) {
    Track *const track = present_track(self);
    if (!track->id || track->check || track->is_early || !track->stack.capacity ||
        !self->keyed_sites.count || end - next < PLAIN_BYTES ||
        !vector_reserve(&self->events, (size_t)(end - next) / 3)) {
        return next;
    }
    /* The first knot also serves for all before it. */
    const Knot knot = *self->knot;
    const uint64_t lowest = self->knot == self->knots ? 0 : knot.ticks;
    const uint64_t reach = (self->knot + 1 < self->knots + self->knot_count ? self->knot[1].ticks
                                                                            : (uint64_t)INT64_MAX) -
                           lowest;
    const Map sites = self->keyed_sites;
    const uint32_t track_id = track->id;
    OpenZone *const bottom = track->stack.items, *const ceiling = bottom + track->stack.capacity;
    OpenZone *above = bottom + track->stack.count;
    ZoneEvent *event = self->events.items + self->events.count;
    uint64_t ticks = self->clocks[TIME_THREAD];
    int64_t last_ns = track->last_ns, zone_id = self->next_zone_id;
    /* With its size in a register, where the next event starts need not wait for this one's rule.
     */
    const uint8_t begin_id = self->usual_begin, end_id = self->usual_end;
    const size_t begin_size = self->rules[begin_id].size, end_size = self->rules[end_id].size;
    const uint64_t mask = self->rules[end_id].time_mask;
    for (end -= PLAIN_BYTES; next <= end;) {
        uint64_t later = ticks + (word_at(next + 1) & mask);
        int64_t time_ns = knot_ns(&knot, later);
        if (unlikely(time_ns < last_ns || time_ns > LATEST_NS || later - lowest >= reach)) break;
        if (*next == end_id && above > bottom) {
            *event++ = (ZoneEvent){time_ns, (--above)->zone_id, track_id, ZONE_END};
            next += end_size;
        } else if (*next == begin_id && above < ceiling) {
            uint64_t key = word_at(next + begin_size - sizeof key);
            uint32_t site_id = (uint32_t)map_probe(&sites, key)->value;
            if (unlikely(!site_id)) break;
            *above++ = (OpenZone){zone_id, 0};
            *event++ = (ZoneEvent){time_ns, zone_id++, track_id, ZONE_BEGIN + site_id};
            next += begin_size;
        } else {
            break;
        }
        ticks = later;
        last_ns = time_ns;
    }
    self->events.count = (size_t)(event - self->events.items);
    self->clocks[TIME_THREAD] = ticks;
    self->next_zone_id = zone_id;
    track->stack.count = (size_t)(above - bottom);
    self->recent_ns = track->last_ns = last_ns;
    if (last_ns > self->latest_ns) self->latest_ns = last_ns;
    return next;
}
