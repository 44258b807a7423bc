/* One event of any kind: its clock, what it takes and stages, and its row. None is trusted. */
#pragma once

#include "tracy_zones.h"

#define TAKES(rule, slot) ((rule)->takes >> (slot) & 1)

static int64_t ticks_to_ns(Decoder *self, uint64_t ticks) {
    const Knot *knot = self->knot, *last = self->knots + self->knot_count - 1;
    if (ticks < knot->ticks || (knot < last && ticks >= knot[1].ticks)) {
        for (knot = self->knots; knot < last;) {
            const Knot *middle = last - (last - knot) / 2;
            if (middle->ticks <= ticks) {
                knot = middle;
            } else {
                last = middle - 1;
            }
        }
    }
    return knot_ns(self->knot = knot, ticks);
}

static int64_t read_time(Decoder *self, const Rule *rule, const uint8_t *event) {
    uint64_t ticks = read_place(event, rule->time);
    if (rule->clock != TIME_ABSOLUTE)
        ticks = self->clocks[rule->clock] +=
            ticks + ((int64_t)ticks < 0 ? 0 : (uint64_t)rule->time_bias);
    if (rule->clock == TIME_GPU) return (int64_t)ticks;
    int64_t time_ns = ticks_to_ns(self, ticks);
    /* Some kernels give their samples no time, or one on another clock. */
    bool is_untimed =
        time_ns < 0 &&
        (!ticks || (rule->clock == TIME_SWITCH && (int64_t)(ticks - self->start_ticks) < 0));
    if (unlikely(is_untimed || time_ns > LATEST_NS || time_ns < -LATEST_NS)) {
        *(is_untimed ? &self->untimed_samples : &self->repaired_times) += 1;
        /* At a guessed time, a context switch would give threads false states. */
        bool is_switch = rule->clock == TIME_SWITCH && rule->if_early == EARLY_KEPT;
        return is_switch ? INT64_MIN : self->latest_ns;
    }
    if (time_ns > self->latest_ns) self->latest_ns = time_ns;
    return rule->if_early == EARLY_IMPOSSIBLE ? self->latest_ns : (self->recent_ns = time_ns);
}

static int64_t take(int64_t *slot) {
    int64_t value = *slot;
    *slot = 0;
    return value;
}

static int64_t read_field(const uint8_t *event, const Copy *copy) {
    uint64_t bits = read_place(event, copy->place);
    if (copy->source == FROM_SIGNED) {
        uint64_t sign = (uint64_t)1 << (copy->place.size * 8 - 1) % 64;
        bits = (bits ^ sign) - sign;
    } else if (copy->source == FROM_FLOAT32) {
        float narrow;
        memcpy(&narrow, &bits, sizeof narrow);
        double wide = narrow;
        memcpy(&bits, &wide, sizeof bits);
    }
    return (int64_t)bits;
}

/* Its text is its tail, or the staged bytes. A second string follows the first after a NUL. */
static bool add_row(Decoder *self, const Rule *rule, const uint8_t *event, size_t tail_length,
                    Track *track, int64_t *values) {
    Rows *rows = &self->groups[rule->group];
    size_t before = rows->text.count;
    bool fine = append_bytes(&rows->text, event + rule->size + rule->tail_bytes, tail_length);
    for (int slot = SLOT_STR; fine && slot <= SLOT_IMAGE; slot++) {
        if (!TAKES(rule, slot)) continue;
        fine = append_bytes(&rows->text, "", slot == SLOT_STR2) &&
               append_bytes(&rows->text, self->staged[slot].items, self->staged[slot].count);
    }
    if (!fine || !(vector_reserve(&rows->cells, rule->columns) || no_memory())) return false;
    values[FROM_LENGTH] = (int64_t)(rows->text.count - before);
    values[FROM_KIND] = rule->kind;
    int64_t *row = memset(rows->cells.items + rows->cells.count, 0, rule->columns * sizeof *row);
    for (const Copy *copy = rule->copies; copy < rule->copies + rule->copy_count; copy++) {
        if (copy->source == FROM_TRACK && !(values[FROM_TRACK] = track_id_of(self, track)))
            return false;
        row[copy->column] =
            copy->source < FROM_KIND ? read_field(event, copy) : values[copy->source];
    }
    rows->cells.count += rule->columns;
    return true;
}

/* Leaves the zone in `values`, or -1 if none is open. */
static bool name_zone(Decoder *self, Track *track, int64_t *values) {
    const OpenZone *zone = meant_zone(track);
    self->late_attributes += !zone;
    if (track->is_early) zone = NULL;
    values[FROM_ZONE] = zone ? zone->zone_id : -1;
    return !zone || !self->is_guest || emit(self, track, ZONE_ASK_ID, zone->zone_id);
}

static bool play_role(Decoder *self, const Rule *rule, const uint8_t *event, size_t tail_length,
                      Track **track, int64_t *values) {
    uint64_t subject = read_place(event, rule->subject);
    Track *thread;
    switch (rule->role) {
    case ROLE_NONE:
        return true;
    case ROLE_PLAIN_BEGIN:
    case ROLE_BEGIN:
        if (!begin_zone(self, *track, (uint32_t)values[FROM_SITE], values[FROM_TIME])) return false;
        return !rule->columns || name_zone(self, *track, values);
    case ROLE_END:
        return end_zone(self, *track, values[FROM_TIME]);
    case ROLE_ATTRIBUTE:
        return name_zone(self, *track, values);
    case ROLE_CHECK:
        (*track)->check = subject | (uint64_t)1 << 32;
        return true;
    case ROLE_THREAD:
        if (!(thread = find_track(self, read_place(event, rule->thread), false))) return false;
        self->thread = thread;
        self->clocks[TIME_THREAD] = 0;
        return true;
    case ROLE_FIBER_ENTER:
    case ROLE_FIBER_LEAVE:
        if (!(thread = find_track(self, read_place(event, rule->thread), false))) return false;
        thread->fiber = rule->role == ROLE_FIBER_ENTER ? find_track(self, subject, true) : NULL;
        *track = thread->fiber ? thread->fiber : thread;
        return thread->fiber || rule->role == ROLE_FIBER_LEAVE;
    case ROLE_STAGE_POOL:
        self->staged_pool = (int64_t)subject;
        return true;
    case ROLE_STAGE_TSTACK:
        (*track)->staged_stack = values[FROM_STACK];
        return true;
    case ROLE_STAGE_SSTACK:
        self->staged_serial_stack = values[FROM_STACK];
        return true;
    default:
        self->staged[rule->role - ROLE_STAGE_TAIL].count = 0;
        return append_bytes(&self->staged[rule->role - ROLE_STAGE_TAIL],
                            event + rule->size + rule->tail_bytes, tail_length);
    }
}

/* Returns where the next event starts, or NULL with an exception. */
static const uint8_t *read_event(Decoder *self, const uint8_t *event, const uint8_t *end) {
    const Rule *rule = &self->rules[*event];
    size_t size = (size_t)rule->size + rule->tail_bytes, tail_length = 0;
    if (!rule->size)
        return PyErr_Format(PyExc_ValueError, "it sent the unknown event %d", *event), NULL;
    if (rule->tail_bytes && size <= (size_t)(end - event))
        tail_length = read_place(event, (Place){rule->size, rule->tail_bytes}) + rule->tail_bias;
    if (size + tail_length > (size_t)(end - event))
        return PyErr_Format(PyExc_ValueError, "it sent an event that is cut off"), NULL;

    Track *track = present_track(self);
    int64_t values[SOURCES] = {0};
    if (rule->clock) values[FROM_TIME] = read_time(self, rule, event);
    if (rule->location.size || TAKES(rule, SLOT_LOC)) {
        values[FROM_SITE] = rule->location.size
                                ? keyed_site(self, read_place(event, rule->location))
                                : staged_site(self);
        if (!values[FROM_SITE]) return NULL;
    }
    if (TAKES(rule, SLOT_STACK) && (values[FROM_STACK] = staged_stack(self)) < 0) return NULL;
    if (TAKES(rule, SLOT_TSTACK)) values[FROM_STACK] = take(&track->staged_stack);
    if (TAKES(rule, SLOT_SSTACK)) values[FROM_STACK] = take(&self->staged_serial_stack);
    if (TAKES(rule, SLOT_POOL)) values[FROM_POOL] = take(&self->staged_pool);

    if (!play_role(self, rule, event, tail_length, &track, values)) return NULL;
    bool is_dropped = values[FROM_TIME] < 0 && rule->if_early == EARLY_DROPPED;
    self->early_events += is_dropped;
    if (values[FROM_TIME] < 0 && rule->if_early == EARLY_MOVED) values[FROM_TIME] = 0;
    if (rule->columns && values[FROM_ZONE] >= 0 && !is_dropped &&
        !add_row(self, rule, event, tail_length, track, values)) {
        return NULL;
    }
    for (int slot = SLOT_STR; rule->takes && slot <= SLOT_LOC; slot++) {
        if (TAKES(rule, slot)) self->staged[slot].count = 0;
    }
    return event + size + tail_length;
}
