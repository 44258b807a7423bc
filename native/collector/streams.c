/* Following each stream through its blocks.
 *
 * Blocks are given back only by `release.c`, once their events are in the file. So the file
 * and the arena together always hold everything, and another collector can take over.
 */
#include "drain.h"

/* A whole pass over the other streams, begun after the record was seen, finds all it needs. */
#define PATIENCE 2

static uint32_t published(Block *block) {
    uint32_t used = load_acquire(&block->used);
    return used < BLOCK_WORDS ? used : BLOCK_WORDS;
}

/* The block after a full one, once its writer has moved there; else 0. */
static uint32_t following(Drain *drain, Block *block) {
    uint32_t next = load_acquire(&block->next);
    return is_block(drain, next) && published(arena_block(drain->arena, next)) ? next : 0;
}

void stream_free(Stream *stream) {
    vector_free(&stream->stack);
    vector_free(&stream->displaced);
    free(stream);
}

static int add_stream(Drain *drain, uint32_t index) {
    Block *block = arena_block(drain->arena, index);
    Stream found = {
        .id = block->stream,
        .process = block->process,
        .os_thread = block->os_thread,
        .head = index,
        .block = index,
        .position = block->position < BLOCK_WORDS ? block->position : BLOCK_WORDS,
        .ticks = block->ticks,
        .serial = block->serial,
        .patience = PATIENCE,
    };
    if (map_get(&drain->streams_by_id, found.id)) return 0;
    Stream *stream = malloc(sizeof *stream);
    if (!stream || !vector_reserve(&drain->streams, 1) ||
        !map_set(&drain->streams_by_id, found.id, map_value(stream))) {
        free(stream);
        return PyErr_NoMemory(), -1;
    }
    *stream = found;
    drain->streams.items[drain->streams.count++] = stream;

    PyObject *zone_ids, *answer = PyObject_CallMethod(drain->listener, "on_stream", "III", found.id,
                                                      found.process, found.os_thread);
    bool parsed =
        answer && PyArg_ParseTuple(answer, "IO!", &stream->track, &PyList_Type, &zone_ids);
    stream->thread_track = stream->track;
    /* Guests look for their host by its track, which may be one that the sampler made. */
    if (parsed && !map_get(&drain->streams_by_id, stream->track))
        map_set(&drain->streams_by_id, stream->track, map_value(stream));
    int status = parsed ? inherit_stack(drain, stream, zone_ids) : -1;
    Py_XDECREF(answer);
    return status;
}

int streams_discover(Drain *drain) {
    for (uint32_t group = 0; group * 64 < drain->block_count; group++) {
        uint64_t fresh = load_acquire(&drain->arena->heads[group]) & ~drain->known_heads[group];
        drain->known_heads[group] |= fresh;
        for (; fresh; fresh &= fresh - 1) {
            uint32_t index = group * 64 + (uint32_t)__builtin_ctzll(fresh);
            if (is_block(drain, index) && add_stream(drain, index) < 0) return -1;
        }
    }
    return 0;
}

/* Copies `count` words from the stream's position into `drain->record`, if all are there. */
static bool gather(Drain *drain, const Stream *stream, size_t count) {
    drain->record.count = 0;
    if (!vector_reserve(&drain->record, count)) {
        drain->out_of_memory = true;
        return false;
    }
    size_t position = stream->position;
    for (uint32_t index = stream->block; index; position = 0) {
        Block *block = arena_block(drain->arena, index);
        size_t used = published(block), part = used > position ? used - position : 0;
        if (part > count - drain->record.count) part = count - drain->record.count;
        memcpy(drain->record.items + drain->record.count, &block->words[position],
               part * sizeof(uint64_t));
        drain->record.count += part;
        if (drain->record.count == count) return true;
        index = used == BLOCK_WORDS ? following(drain, block) : 0;
    }
    return false;
}

static bool enter_next_block(Drain *drain, Stream *stream) {
    uint32_t next = following(drain, arena_block(drain->arena, stream->block));
    if (!next) return false;
    stream->block = next;
    stream->position -= BLOCK_WORDS;
    drain->held_blocks++;
    return true;
}

HOT Outcome approach(Drain *drain, Stream *stream, uint64_t ticks) {
    stream->next_ticks = ticks;
    return likely(!stream->horizon_ns) ? DONE : guests_make_way(drain, stream);
}

HOT Outcome read_word(Drain *drain, Stream *stream, uint64_t word) {
    uint64_t ticks = stream->ticks + word_amount(word);
    Outcome outcome = approach(drain, stream, ticks);
    if (unlikely(outcome != DONE)) return outcome;
    if (word_kind(word) == WORD_BEGIN) {
        uint32_t entry = site_entry(drain, word_subject(word));
        if (unlikely(!entry)) {
            if (stream->patience > 0) return WAIT;
            drain->unknown_sites++;
        }
        pair_begin(drain, stream, entry, advance(drain, stream, ticks));
        return DONE;
    }
    if (unlikely(word_kind(word) != WORD_END)) return DAMAGED;
    uint64_t serial = stream->serial - word_subject(word);
    StackZone *innermost = stream->stack.count ? vector_last(&stream->stack) : NULL;
    if (likely(innermost && innermost->key == zone_key(stream->id, serial) &&
               !innermost->is_span)) {
        pair_end(drain, stream, advance(drain, stream, ticks));
        return DONE;
    }
    return pair_step(drain, stream, RECORD_END, stream->id, serial, 0, ticks);
}

/* The usual words, with all state in registers. Stops at the first that needs `read_word`. */
static uint32_t read_plain_words(Drain *drain, Stream *stream, const uint64_t *words,
                                 uint32_t position, uint32_t used) {
    const Knot knot = drain->knots[0];
    if (drain->min_duration_ns || stream->horizon_ns || stream->ticks < knot.ticks ||
        !vector_reserve(&drain->events, BLOCK_WORDS) || !vector_reserve(&stream->stack, 1)) {
        return position;
    }
    ZoneEvent *event = drain->events.items + drain->events.count;
    StackZone *const bottom = stream->stack.items, *const ceiling = bottom + stream->stack.capacity;
    StackZone *above = bottom + stream->stack.count;
    const uint32_t *const sites = drain->sites.items, track = stream->track, id = stream->id;
    const size_t site_count = drain->sites.count;
    uint64_t ticks = stream->ticks, serial = stream->serial;
    int64_t time_ns = stream->last_ns, zone_id = drain->next_zone_id;
    for (; position < used; position++) {
        uint64_t word = words[position];
        uint32_t subject = word_subject(word), code = ZONE_END;
        if (word_kind(word) == WORD_BEGIN && subject < site_count && sites[subject] &&
            above < ceiling) {
            code = ZONE_BEGIN + entry_site_id(sites[subject]);
            above->key = zone_key(id, serial++);
            above->zone_id = zone_id++;
            above->lifts = 0;
            above++->is_span = false;
        } else if (word_kind(word) == WORD_END && above > bottom &&
                   above[-1].key == zone_key(id, serial - subject) && !above[-1].is_span) {
            above--;
        } else {
            break;
        }
        int64_t converted = knot_ns(&knot, ticks += word_amount(word));
        if (converted > time_ns) time_ns = converted;
        *event++ = (ZoneEvent){time_ns, 0, track, code};
    }
    drain->events.count = (size_t)(event - drain->events.items);
    drain->next_zone_id = zone_id;
    stream->emitted = stream->stack.count = (size_t)(above - bottom);
    stream->ticks = ticks;
    stream->serial = serial;
    stream->last_ns = time_ns;
    return position;
}

/* Reads about `budget` words at most. Returns how many, or -1 with an exception. */
int stream_read(Drain *drain, Stream *stream, size_t budget) {
    size_t taken = 0;
    Outcome outcome = DONE;
    stream->horizon_ns = guests_horizon(drain, stream);
    while (outcome == DONE && taken < budget && !stream->ended) {
        if (stream->position == BLOCK_WORDS && !enter_next_block(drain, stream)) break;
        Block *block = arena_block(drain->arena, stream->block);
        uint32_t used = published(block), start = stream->position, position = start;
        if (position >= used) break;

        uint64_t word = 0;
        if (stream->damaged) position = used; /* still consumed, so that the arena does not fill */
        for (; position < used; position++) {
            position = read_plain_words(drain, stream, block->words, position, used);
            if (position < used && word_kind(block->words[position]) == WORD_RECORD)
                position = read_memory_records(drain, stream, block->words, position, used);
            if (position == used) break;
            word = block->words[position];
            if (word_kind(word) == WORD_RECORD ||
                (outcome = read_word(drain, stream, word)) != DONE)
                break;
        }
        taken += position - start;
        stream->position = position;
        if (position > start) stream->patience = PATIENCE;
        if (outcome != DONE || position == used) continue;

        size_t count = word_amount(word);
        if (!count || count > MAX_RECORD_WORDS) {
            outcome = DAMAGED;
        } else if (!gather(drain, stream, 1 + count)) {
            break;
        } else if ((outcome = approach(drain, stream, drain->record.items[1])) == DONE &&
                   (outcome = read_record(drain, stream, word_subject(word),
                                          drain->record.items + 1, count)) == DONE) {
            taken += 1 + count;
            stream->patience = PATIENCE;
            stream->position += 1 + (uint32_t)count;
            while (stream->position > BLOCK_WORDS && enter_next_block(drain, stream)) continue;
            if (stream->position > BLOCK_WORDS) stream->position = BLOCK_WORDS;
        }
    }
    if (outcome == DAMAGED) {
        stream->damaged = true;
        drain->damaged_streams++;
        taken++;
    }
    stream->waiting = outcome == WAIT;
    stream->moved |= taken > 0;
    drain->held_blocks += stream->ended && taken;
    return outcome == FAILED ? -1 : (int)taken;
}

/* A record cut short by its writer's death counts as nothing. */
bool stream_is_drained(Drain *drain, Stream *stream) {
    if (stream->ended) return true;
    Block *block = arena_block(drain->arena, stream->block);
    uint32_t position = stream->position;
    if (position == BLOCK_WORDS) {
        uint32_t next = following(drain, block);
        if (!next) return true;
        block = arena_block(drain->arena, next);
        position = 0;
    }
    if (position >= published(block)) return true;
    uint64_t word = block->words[position];
    if (word_kind(word) != WORD_RECORD || word_amount(word) > MAX_RECORD_WORDS || stream->damaged)
        return false;
    size_t missing = position + 1 + (size_t)word_amount(word);
    for (; missing > BLOCK_WORDS; missing -= BLOCK_WORDS) {
        uint32_t next = published(block) == BLOCK_WORDS ? following(drain, block) : 0;
        if (!next) return true;
        block = arena_block(drain->arena, next);
    }
    return missing > published(block);
}
