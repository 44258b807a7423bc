/* Zone events to byte streams that compress well, and back.
 *
 * Each event is a token and the time since the last event on its track. A begin's token indexes
 * the chunk's own list of sites. Times before a begin (gaps) and before anything else (tails)
 * differ in their spread, so they go to separate streams. So do the first, second and later bytes
 * of every number, which has seven bits in each byte and a high bit for "more".
 */
#include "kernels.h"

enum { TOKENS, GAPS, TAILS, EXTRAS, CHANNEL_COUNT };
#define PLANES 3
#define MAX_NUMBER_BYTES 10

typedef VECTOR(uint8_t) Bytes;

HOT int64_t unzigzag(uint64_t value) { return (int64_t)(value >> 1 ^ -(value & 1)); }

#define put(planes, number) put_from(planes, 0, number)

HOT bool put_from(Bytes *planes, int plane, uint64_t number) {
    for (;; plane += plane < PLANES - 1, number >>= 7) {
        uint8_t *byte = vector_push(&planes[plane]);
        if (unlikely(!byte)) return false;
        *byte = (uint8_t)(number < 128 ? number : number | 128);
        if (number < 128) return true;
    }
}

/* The time of each track's last event, with the present track's kept at hand. */
typedef struct {
    Map others;
    int64_t start_ns, last_ns;
    uint32_t track_id;
    bool any;
} Clocks;

static bool switch_track(Clocks *clocks, uint32_t track_id) {
    /* Stored as an odd number, because the map has no zero values. */
    uint64_t kept = (uint64_t)minus(clocks->last_ns, clocks->start_ns) << 1 | 1;
    if (clocks->any && !map_set(&clocks->others, clocks->track_id, kept)) return false;
    clocks->last_ns = plus(clocks->start_ns, (int64_t)map_get(&clocks->others, track_id) >> 1);
    clocks->track_id = track_id;
    return clocks->any = true;
}

typedef struct {
    Bytes planes[CHANNEL_COUNT][PLANES];
    VECTOR(uint32_t) sites;
    VECTOR(ZoneEvent) entries; /* the first event of each track, and every resume */
    Map tokens_by_site;
    int64_t resumed_id;
} Encoder;

HOT bool encode_one(Encoder *encoder, Clocks *clocks, const ZoneEvent *event) {
    bool switches = !clocks->any || event->track_id != clocks->track_id;
    if (unlikely(event->code == ZONE_RESUME ||
                 (switches && !map_get(&clocks->others, event->track_id)))) {
        ZoneEvent *entry = vector_push(&encoder->entries);
        if (!entry) return false;
        *entry = *event;
    }
    if (unlikely(switches)) {
        if (!switch_track(clocks, event->track_id) || !put(encoder->planes[TOKENS], ZONE_TRACK) ||
            !put(encoder->planes[EXTRAS], event->track_id)) {
            return false;
        }
    }
    uint64_t delta = (uint64_t)minus(event->time_ns, clocks->last_ns);
    clocks->last_ns = event->time_ns;
    if (event->code < ZONE_BEGIN) {
        if (unlikely(event->code == ZONE_RESUME)) {
            if (!put(encoder->planes[EXTRAS], zigzag(minus(event->zone_id, encoder->resumed_id))))
                return false;
            encoder->resumed_id = event->zone_id;
        }
        return put(encoder->planes[TOKENS], event->code) && put(encoder->planes[TAILS], delta);
    }
    MapSlot *slot = map_claim(&encoder->tokens_by_site, event->code);
    if (unlikely(!slot)) return false;
    if (unlikely(!slot->value)) {
        slot->value = ZONE_BEGIN + encoder->sites.count;
        uint32_t *site = vector_push(&encoder->sites);
        if (!site) return false;
        *site = event->code - ZONE_BEGIN;
    }
    return put(encoder->planes[TOKENS], slot->value) && put(encoder->planes[GAPS], delta);
}

/* Begins of known sites and ends, with the first planes in registers. Returns where it stopped. */
static const ZoneEvent *encode_plain(Encoder *encoder, Clocks *clocks, const ZoneEvent *event,
                                     const ZoneEvent *end) {
    Bytes *const tokens = encoder->planes[TOKENS], *const gaps = encoder->planes[GAPS],
                 *const tails = encoder->planes[TAILS];
    uint8_t *token = tokens->items + tokens->count, *gap = gaps->items + gaps->count,
            *tail = tails->items + tails->count;
    const Map known = encoder->tokens_by_site;
    const uint32_t track_id = clocks->track_id;
    int64_t last_ns = clocks->last_ns;
    for (; event < end && event->track_id == track_id; event++) {
        uint64_t delta = (uint64_t)minus(event->time_ns, last_ns);
        uint64_t number = event->code == ZONE_END ? ZONE_END : map_get(&known, event->code);
        if (event->code != ZONE_END && (!number || number >= 128)) break;
        if (delta >= 128 && !put_from(number ? gaps : tails, 1, delta >> 7)) break;
        uint8_t low = (uint8_t)(delta < 128 ? delta : delta | 128);
        if (number) {
            *gap++ = low;
        } else {
            *tail++ = low;
        }
        *token++ = (uint8_t)number;
        last_ns = event->time_ns;
    }
    tokens->count = (size_t)(token - tokens->items);
    gaps->count = (size_t)(gap - gaps->items);
    tails->count = (size_t)(tail - tails->items);
    clocks->last_ns = last_ns;
    return event;
}

static bool encode(Encoder *encoder, Clocks *clocks, const ZoneEvent *event, size_t count) {
    const ZoneEvent *end = event + count;
    /* An event adds a byte to each first plane at most, and one more token for a new track. */
    bool fine = vector_reserve(encoder->planes[TOKENS], 2 * count) &&
                vector_reserve(encoder->planes[GAPS], count) &&
                vector_reserve(encoder->planes[TAILS], count);
    while (fine && event < end) {
        fine = encode_one(encoder, clocks, event);
        if (fine) event = encode_plain(encoder, clocks, event + 1, end);
    }
    return fine;
}

PyObject *encode_events(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Py_buffer buffer;
    if (!PyArg_ParseTuple(arguments, "y*", &buffer)) return NULL;
    const ZoneEvent *events = buffer.buf;
    Py_ssize_t count = item_count(&buffer, sizeof *events);
    int64_t first_ns = INT64_MAX, last_ns = INT64_MIN;
    for (Py_ssize_t index = 0; index < count; index++) {
        if (events[index].time_ns < first_ns) first_ns = events[index].time_ns;
        if (events[index].time_ns > last_ns) last_ns = events[index].time_ns;
    }
    Encoder encoder = {0};
    Clocks clocks = {.start_ns = first_ns};
    bool fine = count >= 0 && encode(&encoder, &clocks, events, (size_t)count);
    PyBuffer_Release(&buffer);

    PyObject *streams = fine ? PyList_New(0) : count < 0 ? NULL : PyErr_NoMemory();
    for (int index = 0; index < CHANNEL_COUNT * PLANES; index++) {
        Bytes *plane = &encoder.planes[index / PLANES][index % PLANES];
        PyObject *bytes = streams ? vector_to_bytes(plane) : NULL;
        if (!bytes || PyList_Append(streams, bytes) < 0) Py_CLEAR(streams);
        Py_XDECREF(bytes);
        vector_free(plane);
    }
    PyObject *result = streams ? Py_BuildValue("NNNLL", streams, vector_to_bytes(&encoder.sites),
                                               vector_to_bytes(&encoder.entries),
                                               (long long)first_ns, (long long)last_ns)
                               : NULL;
    vector_free(&encoder.sites);
    vector_free(&encoder.entries);
    map_free(&encoder.tokens_by_site);
    map_free(&clocks.others);
    return result;
}

typedef struct {
    const uint8_t *next, *end;
} Reader;

HOT bool get(Reader *planes, uint64_t *number) {
    *number = 0;
    for (int index = 0; index < MAX_NUMBER_BYTES; index++) {
        Reader *reader = &planes[index < PLANES ? index : PLANES - 1];
        if (unlikely(reader->next == reader->end)) return false;
        uint8_t byte = *reader->next++;
        *number |= (uint64_t)(byte & 127) << 7 * index;
        if (byte < 128) return true;
    }
    return false;
}

/* Returns the number of events, or -1 if the streams are damaged. */
static Py_ssize_t decode(Reader planes[CHANNEL_COUNT][PLANES], const uint32_t *sites,
                         size_t site_count, Clocks *clocks, ZoneEvent *events) {
    ZoneEvent *event = events;
    int64_t resumed_id = 0;
    uint64_t token, delta, extra;
    while (planes[TOKENS][0].next < planes[TOKENS][0].end) {
        if (!get(planes[TOKENS], &token)) return -1;
        if (unlikely(token == ZONE_TRACK)) {
            if (!get(planes[EXTRAS], &extra) || !switch_track(clocks, (uint32_t)extra)) return -1;
            continue;
        }
        if (token >= ZONE_BEGIN) {
            if (unlikely(token - ZONE_BEGIN >= site_count) || !get(planes[GAPS], &delta)) return -1;
            token = ZONE_BEGIN + sites[token - ZONE_BEGIN];
        } else if (!get(planes[TAILS], &delta)) {
            return -1;
        } else if (unlikely(token == ZONE_RESUME)) {
            if (!get(planes[EXTRAS], &extra)) return -1;
            resumed_id = plus(resumed_id, unzigzag(extra));
        }
        clocks->last_ns = plus(clocks->last_ns, (int64_t)delta);
        *event++ = (ZoneEvent){clocks->last_ns, token == ZONE_RESUME ? resumed_id : 0,
                               clocks->track_id, (uint32_t)token};
    }
    return event - events;
}

static bool read_planes(PyObject *streams, Reader planes[CHANNEL_COUNT][PLANES]) {
    if (PyTuple_GET_SIZE(streams) != CHANNEL_COUNT * PLANES) return false;
    for (int index = 0; index < CHANNEL_COUNT * PLANES; index++) {
        PyObject *bytes = PyTuple_GET_ITEM(streams, index);
        if (!PyBytes_Check(bytes)) return false;
        const uint8_t *start = (const uint8_t *)PyBytes_AS_STRING(bytes);
        planes[index / PLANES][index % PLANES] = (Reader){start, start + PyBytes_GET_SIZE(bytes)};
    }
    return true;
}

PyObject *decode_events(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *streams;
    Py_buffer sites, events;
    long long start_ns;
    if (!PyArg_ParseTuple(arguments, "O!y*Lw*", &PyTuple_Type, &streams, &sites, &start_ns,
                          &events))
        return NULL;
    Reader planes[CHANNEL_COUNT][PLANES];
    Clocks clocks = {.start_ns = start_ns};
    Py_ssize_t count = -1, room = item_count(&events, sizeof(ZoneEvent));
    if (read_planes(streams, planes) && room >= planes[TOKENS][0].end - planes[TOKENS][0].next) {
        count =
            decode(planes, sites.buf, (size_t)sites.len / sizeof(uint32_t), &clocks, events.buf);
    }
    PyBuffer_Release(&sites);
    PyBuffer_Release(&events);
    map_free(&clocks.others);
    return count < 0 ? PyErr_Format(PyExc_ValueError, "the zone streams are damaged")
                     : PyLong_FromSsize_t(count);
}
