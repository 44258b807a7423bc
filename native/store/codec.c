/* Zone events to byte streams that compress well, and back.
 *
 * Each event is a token and the time since the last event on its track. A begin's token counts
 * among the sites seen under its parent's site in this chunk, so a few small tokens do for any
 * program. Times before a begin (gaps) and before anything else (tails) differ in their spread,
 * so they go to separate streams. So do the first, second and later bytes of every number, which
 * has seven bits in each byte and a high bit for "more".
 */
#include "kernels.h"

enum { TOKENS, GAPS, TAILS, EXTRAS, CHANNEL_COUNT };
#define PLANES 3
#define MAX_NUMBER_BYTES 10
#define RECENT_CHILDREN 64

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

/* A parent is a site, numbered from 1 within the chunk. 0 is none, or one begun earlier. */
typedef struct {
    int64_t last_ns;
    VECTOR(uint32_t) parents;
} Track;

typedef struct {
    Map by_id, parents_by_site;
    Track *present;
    uint32_t present_id;
    int64_t start_ns;
} Tracks;

static bool switch_track(Tracks *tracks, uint32_t track_id) {
    Track *track = map_pointer(map_get(&tracks->by_id, track_id));
    if (!track) {
        if (!(track = calloc(1, sizeof *track))) return false;
        if (!map_set(&tracks->by_id, track_id, map_value(track))) return free(track), false;
        track->last_ns = tracks->start_ns;
    }
    tracks->present = track;
    tracks->present_id = track_id;
    return true;
}

static void free_tracks(Tracks *tracks) {
    map_each(slot, &tracks->by_id) {
        Track *track = map_pointer(slot->value);
        vector_free(&track->parents);
        free(track);
    }
    map_free(&tracks->by_id);
    map_free(&tracks->parents_by_site);
}

/* 0 when memory is short. */
static uint32_t parent_number(Tracks *tracks, uint32_t site_id) {
    MapSlot *slot = map_claim(&tracks->parents_by_site, site_id);
    if (slot && !slot->value) slot->value = tracks->parents_by_site.count;
    return slot ? (uint32_t)slot->value : 0;
}

HOT uint32_t parent_on(const Track *track) {
    return track->parents.count ? *vector_last(&track->parents) : 0;
}

/* `parent` is the zone's own number, if it begins. */
HOT bool follow(Track *track, uint64_t code, uint32_t parent) {
    if (code < ZONE_RESUME) {
        track->parents.count -= track->parents.count > 0;
        return true;
    }
    uint32_t *top = vector_push(&track->parents);
    if (top) *top = parent;
    return top != NULL;
}

typedef struct {
    Bytes planes[CHANNEL_COUNT][PLANES];
    VECTOR(uint32_t) sites;
    VECTOR(ZoneEvent) entries; /* the first event of each track, and every resume */
    Map children;              /* parent << 32 | code -> its number as a parent << 32 | token */
    Map child_counts;
    MapSlot recent_children[RECENT_CHILDREN];
    int64_t resumed_id;
} Encoder;

static bool encode_new_child(Encoder *encoder, Tracks *tracks, uint64_t key) {
    uint32_t site_id = (uint32_t)key - ZONE_BEGIN, number = parent_number(tracks, site_id);
    uint64_t earlier = map_get(&encoder->child_counts, key >> 32);
    uint32_t *site = number ? vector_push(&encoder->sites) : NULL;
    if (site) *site = site_id;
    return site && map_set(&encoder->child_counts, key >> 32, earlier + 1) &&
           map_set(&encoder->children, key, (uint64_t)number << 32 | (ZONE_BEGIN + earlier)) &&
           follow(tracks->present, ZONE_BEGIN, number) &&
           put(encoder->planes[TOKENS], ZONE_NEW_CHILD);
}

HOT bool encode_one(Encoder *encoder, Tracks *tracks, const ZoneEvent *event) {
    bool switches = !tracks->present || event->track_id != tracks->present_id;
    if (unlikely(event->code == ZONE_RESUME ||
                 (switches && !map_get(&tracks->by_id, event->track_id)))) {
        ZoneEvent *entry = vector_push(&encoder->entries);
        if (!entry) return false;
        *entry = *event;
    }
    if (unlikely(switches) &&
        (!switch_track(tracks, event->track_id) || !put(encoder->planes[TOKENS], ZONE_TRACK) ||
         !put(encoder->planes[EXTRAS], event->track_id))) {
        return false;
    }
    Track *track = tracks->present;
    uint64_t delta = (uint64_t)minus(event->time_ns, track->last_ns);
    track->last_ns = event->time_ns;
    if (unlikely(event->code == ZONE_LEND)) {
        return put(encoder->planes[TOKENS], ZONE_LEND) && put(encoder->planes[TAILS], delta) &&
               put(encoder->planes[EXTRAS], (uint64_t)event->zone_id);
    }
    if (event->code < ZONE_BEGIN) {
        if (unlikely(event->code == ZONE_RESUME)) {
            if (!put(encoder->planes[EXTRAS], zigzag(minus(event->zone_id, encoder->resumed_id))))
                return false;
            encoder->resumed_id = event->zone_id;
        }
        return follow(track, event->code, 0) && put(encoder->planes[TOKENS], event->code) &&
               put(encoder->planes[TAILS], delta);
    }
    uint64_t key = (uint64_t)parent_on(track) << 32 | event->code;
    uint64_t known = map_get(&encoder->children, key);
    bool fine = known ? follow(track, ZONE_BEGIN, (uint32_t)(known >> 32)) &&
                            put(encoder->planes[TOKENS], (uint32_t)known)
                      : encode_new_child(encoder, tracks, key);
    return fine && put(encoder->planes[GAPS], delta);
}

/* Known children and ends, with the first planes in registers. Returns where it stopped. */
static const ZoneEvent *encode_plain(Encoder *encoder, Tracks *tracks, const ZoneEvent *event,
                                     const ZoneEvent *end) {
    Bytes *const tokens = encoder->planes[TOKENS], *const gaps = encoder->planes[GAPS],
                 *const tails = encoder->planes[TAILS];
    uint8_t *token = tokens->items + tokens->count, *gap = gaps->items + gaps->count,
            *tail = tails->items + tails->count;
    const Map children = encoder->children;
    const uint32_t track_id = tracks->present_id;
    Track *const track = tracks->present;
    uint32_t *const parents = track->parents.items;
    size_t depth = track->parents.count;
    const size_t room = track->parents.capacity;
    int64_t last_ns = track->last_ns;
    for (; event < end && event->track_id == track_id; event++) {
        uint64_t delta = (uint64_t)minus(event->time_ns, last_ns);
        uint8_t low = (uint8_t)(delta < 128 ? delta : delta | 128);
        if (event->code == ZONE_END) {
            if (delta >= 128 && !put_from(tails, 1, delta >> 7)) break;
            depth -= depth > 0;
            *tail++ = low;
            *token++ = ZONE_END;
        } else {
            uint64_t key = (uint64_t)(depth ? parents[depth - 1] : 0) << 32 | event->code;
            MapSlot *recent = &encoder->recent_children[event->code % RECENT_CHILDREN];
            if (recent->key != key || !recent->value)
                *recent = (MapSlot){key, map_get(&children, key)};
            const uint64_t known = recent->value;
            if (!known || (uint32_t)known >= 128 || depth == room) break;
            if (delta >= 128 && !put_from(gaps, 1, delta >> 7)) break;
            parents[depth++] = (uint32_t)(known >> 32);
            *gap++ = low;
            *token++ = (uint8_t)known;
        }
        last_ns = event->time_ns;
    }
    tokens->count = (size_t)(token - tokens->items);
    gaps->count = (size_t)(gap - gaps->items);
    tails->count = (size_t)(tail - tails->items);
    track->parents.count = depth;
    track->last_ns = last_ns;
    return event;
}

static bool encode(Encoder *encoder, Tracks *tracks, const ZoneEvent *event, size_t count) {
    const ZoneEvent *end = event + count;
    /* An event adds a byte to each first plane at most, and one more token for a new track. */
    bool fine = vector_reserve(encoder->planes[TOKENS], 2 * count) &&
                vector_reserve(encoder->planes[GAPS], count) &&
                vector_reserve(encoder->planes[TAILS], count);
    while (fine && event < end) {
        fine = encode_one(encoder, tracks, event);
        if (fine) event = encode_plain(encoder, tracks, event + 1, end);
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
    Tracks tracks = {.start_ns = first_ns};
    bool fine = count >= 0 && encode(&encoder, &tracks, events, (size_t)count);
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
    map_free(&encoder.children);
    map_free(&encoder.child_counts);
    free_tracks(&tracks);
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

typedef struct {
    uint32_t code, number;
} Child;

typedef VECTOR(Child) Children;

typedef struct {
    Reader planes[CHANNEL_COUNT][PLANES];
    const uint32_t *sites;
    size_t site_count, sites_used;
    Children *by_parent; /* there are no more parents than sites */
} Decoder;

HOT const Child *decode_child(Decoder *decoder, Tracks *tracks, uint64_t token) {
    Children *children = &decoder->by_parent[parent_on(tracks->present)];
    if (likely(token >= ZONE_BEGIN))
        return token - ZONE_BEGIN < children->count ? &children->items[token - ZONE_BEGIN] : NULL;
    if (token != ZONE_NEW_CHILD || decoder->sites_used == decoder->site_count) return NULL;
    uint32_t site_id = decoder->sites[decoder->sites_used++],
             number = parent_number(tracks, site_id);
    Child *child = number ? vector_push(children) : NULL;
    if (child) *child = (Child){ZONE_BEGIN + site_id, number};
    return child;
}

/* Returns the number of events, or -1 if the streams are damaged. */
static Py_ssize_t decode(Decoder *decoder, Tracks *tracks, ZoneEvent *events) {
    Reader(*planes)[PLANES] = decoder->planes;
    ZoneEvent *event = events;
    int64_t resumed_id = 0;
    uint64_t token, delta, extra;
    while (planes[TOKENS][0].next < planes[TOKENS][0].end) {
        if (!get(planes[TOKENS], &token)) return -1;
        if (unlikely(token == ZONE_TRACK)) {
            if (!get(planes[EXTRAS], &extra) || !switch_track(tracks, (uint32_t)extra)) return -1;
            continue;
        }
        Track *track = tracks->present;
        if (unlikely(!track)) return -1;
        if (unlikely(token == ZONE_LEND)) {
            if (!get(planes[TAILS], &delta) || !get(planes[EXTRAS], &extra)) return -1;
            track->last_ns = plus(track->last_ns, (int64_t)delta);
            *event++ = (ZoneEvent){track->last_ns, (int64_t)extra, tracks->present_id, ZONE_LEND};
            continue;
        }
        if (token > ZONE_TRACK) {
            const Child *child = decode_child(decoder, tracks, token);
            if (!child || !get(planes[GAPS], &delta) || !follow(track, ZONE_BEGIN, child->number))
                return -1;
            token = child->code;
        } else if (!get(planes[TAILS], &delta) || !follow(track, token, 0)) {
            return -1;
        } else if (unlikely(token == ZONE_RESUME)) {
            if (!get(planes[EXTRAS], &extra)) return -1;
            resumed_id = plus(resumed_id, unzigzag(extra));
        }
        track->last_ns = plus(track->last_ns, (int64_t)delta);
        *event++ = (ZoneEvent){track->last_ns, token == ZONE_RESUME ? resumed_id : 0,
                               tracks->present_id, (uint32_t)token};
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
    Decoder decoder = {.sites = sites.buf, .site_count = (size_t)sites.len / sizeof(uint32_t)};
    Tracks tracks = {.start_ns = start_ns};
    const Reader *tokens = decoder.planes[TOKENS];
    Py_ssize_t count = -1, room = item_count(&events, sizeof(ZoneEvent));
    decoder.by_parent = calloc(decoder.site_count + 1, sizeof(Children));
    if (decoder.by_parent && read_planes(streams, decoder.planes) &&
        room >= tokens->end - tokens->next)
        count = decode(&decoder, &tracks, events.buf);
    for (size_t parent = 0; decoder.by_parent && parent <= decoder.site_count; parent++)
        vector_free(&decoder.by_parent[parent]);
    free(decoder.by_parent);
    PyBuffer_Release(&sites);
    PyBuffer_Release(&events);
    free_tracks(&tracks);
    return count < 0 ? PyErr_Format(PyExc_ValueError, "the zone streams are damaged")
                     : PyLong_FromSsize_t(count);
}
