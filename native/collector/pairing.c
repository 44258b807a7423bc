/* Turns ends that name their begins, in any order and on any thread, into nested events. */
#include "drain.h"

/* Zones above one that ends early carry on, each as a new slice. After this many they stay off the
 * stack, or thousands of interleaved greenlets would cost their number squared. */
#define MAX_LIFTS 8

void emit_begins(Drain *drain, Stream *stream, size_t depth) {
    for (; stream->emitted < depth; stream->emitted++) {
        StackZone *zone = &stream->stack.items[stream->emitted];
        zone->zone_id = drain->next_zone_id++;
        emit(drain, stream->track, ZONE_BEGIN + zone->site, zone->start_ns, 0);
    }
}

void emit_lasting_begins(Drain *drain, Stream *stream, int64_t now_ns) {
    size_t depth = stream->emitted;
    while (depth < stream->stack.count &&
           now_ns - stream->stack.items[depth].start_ns >= drain->min_duration_ns) {
        depth++;
    }
    emit_begins(drain, stream, depth);
}

static Span *find_span(Drain *drain, uint64_t key) {
    return map_pointer(map_get(&drain->spans, key));
}

static Span *make_span(Drain *drain, Stream *stream, StackZone *zone) {
    /* An inherited zone has no name that a later record could use. */
    if (zone->key >= INHERITED_SPAN_KEY) zone->key = zone_key(0, (uint64_t)zone->zone_id);
    Span *span = find_span(drain, zone->key);
    if (span) return span;
    span = malloc(sizeof *span);
    if (!span || !map_set(&drain->spans, zone->key, map_value(span))) {
        free(span);
        drain->out_of_memory = true;
        return NULL;
    }
    *span = (Span){zone->zone_id, stream->process, stream->track, 0, stream};
    zone->is_span = true;
    return span;
}

static void drop_span(Drain *drain, uint64_t key) {
    free(find_span(drain, key));
    map_delete(&drain->spans, key);
}

static ptrdiff_t stack_index(const Stream *stream, uint64_t key) {
    ptrdiff_t index = (ptrdiff_t)stream->stack.count - 1;
    while (index >= 0 && stream->stack.items[index].key != key) index--;
    return index;
}

static void emit_suspend(Drain *drain, Stream *stream, StackZone *zone) {
    Span *span = make_span(drain, stream, zone);
    if (span) span->running_on = NULL;
    emit(drain, stream->track, ZONE_SUSPEND, stream->last_ns, 0);
}

static void resume(Drain *drain, Stream *stream, uint64_t key, Span *span, uint8_t lifts) {
    emit_begins(drain, stream, stream->stack.count);
    StackZone *zone = vector_push(&stream->stack);
    if (!zone) {
        drain->out_of_memory = true;
        return;
    }
    *zone = (StackZone){.key = key, .zone_id = span->zone_id, .lifts = lifts, .is_span = true};
    stream->emitted++;
    span->running_on = stream;
    emit(drain, stream->track, ZONE_RESUME, stream->last_ns, span->zone_id);
}

/* Ends, abandons or suspends the zone at `index`, at the stream's present time. */
static void take_off_stack(Drain *drain, Stream *stream, size_t index, uint32_t code) {
    bool ends = code != ZONE_SUSPEND;
    StackZone *zones = stream->stack.items;
    size_t count = stream->stack.count;
    if (ends && index >= stream->emitted &&
        stream->last_ns - zones[index].start_ns < drain->min_duration_ns) {
        vector_remove(&stream->stack, index);
        return;
    }
    emit_begins(drain, stream, count);
    for (size_t above = count - 1; above > index; above--)
        emit_suspend(drain, stream, &zones[above]);
    if (ends) {
        if (zones[index].is_span) drop_span(drain, zones[index].key);
        emit(drain, stream->track, code, stream->last_ns, 0);
    } else {
        emit_suspend(drain, stream, &zones[index]);
    }
    stream->emitted = stream->stack.count = index;
    for (size_t above = index + 1; above < count; above++) {
        StackZone zone = zones[above];
        Span *span = find_span(drain, zone.key);
        if (span && zone.lifts < MAX_LIFTS) resume(drain, stream, zone.key, span, zone.lifts + 1);
    }
}

/* The stream whose stack holds the zone, if one does. It may be a nameless one of `inherited`. */
static Stream *find_running(Drain *drain, uint32_t origin, uint64_t serial, uint64_t inherited,
                            size_t *index) {
    uint64_t key = zone_key(origin, serial);
    Span *span = find_span(drain, key);
    Stream *stream = span ? span->running_on : map_pointer(map_get(&drain->streams_by_id, origin));
    if (!stream) return NULL;
    ptrdiff_t found = stack_index(stream, key);
    if (found < 0 && inherited && serial < stream->first_serial)
        found = stack_index(stream, inherited);
    *index = (size_t)found;
    return found < 0 ? NULL : stream;
}

int64_t find_zone_id(Drain *drain, uint32_t origin, uint64_t serial) {
    size_t index;
    Stream *stream = find_running(drain, origin, serial, INHERITED_KEY, &index);
    if (stream) return stream->stack.items[index].zone_id;
    Span *span = find_span(drain, zone_key(origin, serial));
    return span ? span->zone_id : -1;
}

Outcome pair_step(Drain *drain, Stream *stream, unsigned type, uint32_t origin, uint64_t serial,
                  uint32_t step, uint64_t ticks) {
    uint64_t key = zone_key(origin, serial);
    size_t index = 0;
    uint64_t inherited = type == RECORD_RESUME ? 0 : step ? INHERITED_SPAN_KEY : INHERITED_KEY;
    Stream *holder = find_running(drain, origin, serial, inherited, &index);
    Span *span = find_span(drain, key);
    /* Streams are read in no order, so what came before this step may be unread in another. */
    bool known = holder || span, in_turn = step == (span ? span->step : 0);
    bool elsewhere = type != RECORD_TOUCH && holder && holder != stream &&
                     !stream_is_drained(drain, holder) && !holder->waiting;
    bool may_come = known ? !in_turn || elsewhere : origin != stream->id;
    if (may_come && stream->patience > 0) return WAIT;

    int64_t time_ns = advance(drain, stream, ticks);
    if (!known) {
        drain->unmatched_ends += type == RECORD_END;
        return DONE;
    }
    if (holder) holder->stack.items[index].key = key; /* names an inherited zone */
    if (type == RECORD_TOUCH) {
        if (holder) emit_begins(drain, holder, index + 1);
        if (holder) make_span(drain, holder, &holder->stack.items[index]);
    } else if (holder == stream) {
        if (type != RECORD_RESUME)
            take_off_stack(drain, stream, index, type == RECORD_END ? ZONE_END : ZONE_SUSPEND);
    } else {
        if (holder) {
            if (holder->last_ns < time_ns && stream_is_drained(drain, holder))
                holder->last_ns = time_ns;
            take_off_stack(drain, holder, index, ZONE_SUSPEND);
        }
        span = find_span(drain, key);
        if (span && type != RECORD_SUSPEND) resume(drain, stream, key, span, 0);
        if (span && type == RECORD_END && !drain->out_of_memory) {
            take_off_stack(drain, stream, stream->stack.count - 1, ZONE_END);
        }
    }
    if (type != RECORD_END && (span = find_span(drain, key))) span->step = step + 1;
    return DONE;
}

/* When a thread ends, its open zones may yet be ended by another. */
void suspend_stack(Drain *drain, Stream *stream) {
    while (stream->stack.count)
        take_off_stack(drain, stream, stream->stack.count - 1, ZONE_SUSPEND);
}

void abandon_stack(Drain *drain, Stream *stream, int64_t time_ns) {
    emit_begins(drain, stream, stream->stack.count);
    if (time_ns > stream->last_ns) stream->last_ns = time_ns;
    while (stream->stack.count) {
        StackZone *zone = &stream->stack.items[--stream->stack.count];
        if (zone->is_span) drop_span(drain, zone->key);
        emit(drain, stream->track, ZONE_ABANDON, stream->last_ns, 0);
        drain->open_zones++;
    }
    stream->emitted = 0;
}

void abandon_spans(Drain *drain, uint32_t process, int64_t time_ns) {
    VECTOR(uint64_t) keys = {0};
    map_each(slot, &drain->spans) {
        Span *span = map_pointer(slot->value);
        if (span->process != process) continue;
        uint64_t *key = vector_push(&keys);
        if (!key) {
            drain->out_of_memory = true;
            break;
        }
        *key = slot->key;
        emit(drain, span->track, ZONE_RESUME, time_ns, span->zone_id);
        emit(drain, span->track, ZONE_ABANDON, time_ns, 0);
        drain->open_zones++;
    }
    while (keys.count) drop_span(drain, keys.items[--keys.count]);
    vector_free(&keys);
}

HOT uint64_t guest_key(int64_t serial) { return zone_key(GUEST_STREAM, (uint64_t)serial); }

int64_t guest_zone_id(Drain *drain, const Stream *stream, int64_t serial) {
    ptrdiff_t index = stack_index(stream, guest_key(serial));
    Span *span = index < 0 ? find_span(drain, guest_key(serial)) : NULL;
    return span ? span->zone_id : index < 0 ? -1 : stream->stack.items[index].zone_id;
}

void pair_guest(Drain *drain, Stream *stream, const ZoneEvent *event) {
    uint64_t key = guest_key(event->zone_id);
    if (event->code >= ZONE_BEGIN) {
        StackZone *zone = vector_push(&stream->stack);
        drain->out_of_memory |= !zone;
        if (zone) *zone = (StackZone){key, -1, stream->last_ns, event->code - ZONE_BEGIN};
        emit_begins(drain, stream, stream->stack.count);
        return;
    }
    Span *span = stack_index(stream, key) < 0 ? find_span(drain, key) : NULL;
    if (span && !span->running_on) resume(drain, stream, key, span, 0);
    ptrdiff_t index = stack_index(stream, key);
    if (index >= 0) take_off_stack(drain, stream, (size_t)index, event->code);
}
