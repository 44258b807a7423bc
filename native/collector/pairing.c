/* Turns ends that name their begins, in any order and on any thread, into nested events. */
#include "drain.h"

/* Zones above one that ends early carry on, each as a new slice. After this many they stay off the
 * stack, or thousands of interleaved greenlets would cost their number squared. */
#define MAX_LIFTS 8

/* The place of the first turn from `index` up, or the height of the stack. */
static size_t next_turn(const Stream *stream, size_t index) {
    if (!stream->turns) return stream->stack.count;
    while (index < stream->stack.count && stream->stack.items[index].key != TURN_KEY) index++;
    return index;
}

static uint32_t track_at(const Stream *stream, size_t index) {
    index = next_turn(stream, index);
    return index < stream->stack.count ? stream->stack.items[index].outer_track : stream->track;
}

void emit_begins(Drain *drain, Stream *stream, size_t depth) {
    for (; stream->emitted < depth; stream->emitted++) {
        StackZone *zone = &stream->stack.items[stream->emitted];
        if (zone->key == TURN_KEY) continue;
        zone->zone_id = drain->next_zone_id++;
        emit(drain, track_at(stream, stream->emitted), ZONE_BEGIN + zone->site, zone->start_ns, 0);
    }
}

/* The top of a stack from a turn's marker on, taken off while the track below it changes. */
typedef struct {
    StackZone *zones;
    size_t count;
    uint32_t track;
} Aside;

static Aside set_aside(Drain *drain, Stream *stream, size_t turn) {
    Aside aside = {NULL, stream->stack.count - turn, stream->track};
    if (!aside.count) return aside;
    emit_begins(drain, stream, stream->stack.count);
    drain->out_of_memory |= !(aside.zones = malloc(aside.count * sizeof *aside.zones));
    if (!aside.zones) return (Aside){0};
    memcpy(aside.zones, &stream->stack.items[turn], aside.count * sizeof *aside.zones);
    stream->emitted = stream->stack.count = turn;
    stream->track = aside.zones[0].outer_track;
    return aside;
}

static void put_back(Drain *drain, Stream *stream, Aside aside) {
    if (!aside.count) return;
    if (vector_reserve(&stream->stack, aside.count)) {
        memcpy(&stream->stack.items[stream->stack.count], aside.zones,
               aside.count * sizeof *aside.zones);
        stream->emitted = stream->stack.count += aside.count;
        stream->track = aside.track;
    } else {
        drain->out_of_memory = true;
    }
    free(aside.zones);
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
    Span *span = find_span(drain, zone->key);
    if (span) return span;
    span = malloc(sizeof *span);
    if (!span || !map_set(&drain->spans, zone->key, map_value(span))) {
        free(span);
        drain->out_of_memory = true;
        return NULL;
    }
    uint32_t track = track_at(stream, (size_t)(zone - stream->stack.items));
    *span = (Span){zone->zone_id, stream->process, track, 0, stream};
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
    if (ends && index >= stream->emitted &&
        stream->last_ns - zones[index].start_ns < drain->min_duration_ns) {
        vector_remove(&stream->stack, index);
        return;
    }
    Aside aside = set_aside(drain, stream, next_turn(stream, index));
    size_t count = stream->stack.count;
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
    put_back(drain, stream, aside);
}

uint64_t suspend_innermost(Drain *drain, Stream *stream) {
    emit_begins(drain, stream, stream->stack.count);
    StackZone *zone = vector_last(&stream->stack);
    emit_suspend(drain, stream, zone);
    stream->emitted = --stream->stack.count;
    return zone->key;
}

void resume_parked(Drain *drain, Stream *stream, uint64_t key) {
    Span *span = find_span(drain, key);
    if (span && !span->running_on) resume(drain, stream, key, span, 0);
}

void lend(Drain *drain, Stream *stream, int64_t start_ns) {
    if (!stream->stack.count || vector_last(&stream->stack)->key == TURN_KEY) return;
    /* As with a zone, the time of a turn under the minimum duration is its parent's. */
    if (stream->last_ns - start_ns < drain->min_duration_ns) return;
    emit_begins(drain, stream, stream->stack.count);
    emit(drain, stream->track, ZONE_LEND, stream->last_ns, stream->last_ns - start_ns);
}

/* A task's zone goes on below a fiber that it had entered. Any other does on top. */
static size_t home_of(const Stream *stream, const Span *span) {
    size_t turn = next_turn(stream, 0), count = stream->stack.count;
    while (turn < count && (turn = next_turn(stream, turn + 1)) < count) {
        if (stream->stack.items[turn].outer_track == span->track) break;
    }
    return turn;
}

/* The stream whose stack holds the zone, if one does. */
static Stream *find_running(Drain *drain, uint32_t origin, uint64_t serial, size_t *index) {
    uint64_t key = zone_key(origin, serial);
    Span *span = find_span(drain, key);
    Stream *stream = span ? span->running_on : map_pointer(map_get(&drain->streams_by_id, origin));
    if (!stream) return NULL;
    ptrdiff_t found = stack_index(stream, key);
    *index = (size_t)found;
    return found < 0 ? NULL : stream;
}

int64_t find_zone_id(Drain *drain, uint32_t origin, uint64_t serial) {
    size_t index;
    Stream *stream = find_running(drain, origin, serial, &index);
    if (stream) return stream->stack.items[index].zone_id;
    Span *span = find_span(drain, zone_key(origin, serial));
    return span ? span->zone_id : -1;
}

Outcome pair_step(Drain *drain, Stream *stream, unsigned type, uint32_t origin, uint64_t serial,
                  uint32_t step, uint64_t ticks) {
    uint64_t key = zone_key(origin, serial);
    size_t index = 0;
    Stream *holder = find_running(drain, origin, serial, &index);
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
        if (span && type != RECORD_SUSPEND) {
            Aside aside = set_aside(drain, stream, home_of(stream, span));
            resume(drain, stream, key, span, 0);
            if (type == RECORD_END && !drain->out_of_memory)
                take_off_stack(drain, stream, stream->stack.count - 1, ZONE_END);
            put_back(drain, stream, aside);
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
        if (vector_last(&stream->stack)->key == TURN_KEY) {
            end_turn(drain, stream);
            continue;
        }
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
        /* One that runs is on a stream of another process, as only a damaged arena can say. */
        if (span->process != process || span->running_on) continue;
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
        if (zone) *zone = (StackZone){key, {-1}, stream->last_ns, {event->code - ZONE_BEGIN}};
        emit_begins(drain, stream, stream->stack.count);
        return;
    }
    Span *span = stack_index(stream, key) < 0 ? find_span(drain, key) : NULL;
    if (span && !span->running_on) resume(drain, stream, key, span, 0);
    ptrdiff_t index = stack_index(stream, key);
    if (index >= 0) take_off_stack(drain, stream, (size_t)index, event->code);
}
