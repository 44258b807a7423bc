/* The names by which streams refer to open zones. The file has the zones, but not those names, so a
 * collector that takes over gets them from the last checkpoint. */
#include "drain.h"

#define MOST_SUSPENDED 1024 /* more would slow each save */
#define NO_SPAN (-1)

typedef struct {
    uint64_t key;
    int64_t zone_id, step;
    uint32_t process, track;
} Name;

typedef VECTOR(Name) Names;

/* Those of Tracy's clients are left out, since no client outlives its collector's connection. */
static bool add_name(Names *names, uint64_t key, int64_t zone_id, const Span *span) {
    if (key >> 38 == GUEST_STREAM) return true;
    if (!vector_reserve(names, 1)) return false;
    names->items[names->count++] =
        span ? (Name){key, zone_id, span->step, span->process, span->track}
             : (Name){key, zone_id, NO_SPAN};
    return true;
}

PyObject *drain_zone_names(Drain *drain, PyObject *Py_UNUSED(unused)) {
    Names names = {0};
    bool fine = true;
    for (size_t index = 0; index < drain->streams.count; index++) {
        const Stream *stream = drain->streams.items[index];
        /* Zones in a task's turn are on a lane that no later stream takes up. */
        for (size_t depth = 0; depth < stream->emitted; depth++) {
            const StackZone *zone = &stream->stack.items[depth];
            if (zone->key == TURN_KEY) break;
            const Span *span =
                zone->is_span ? map_pointer(map_get(&drain->spans, zone->key)) : NULL;
            fine &= add_name(&names, zone->key, zone->zone_id, span);
        }
    }
    if (drain->spans.count && drain->spans.count <= MOST_SUSPENDED) {
        map_each(slot, &drain->spans) {
            const Span *span = map_pointer(slot->value);
            if (!span->running_on) fine &= add_name(&names, slot->key, span->zone_id, span);
        }
    }
    PyObject *result = fine ? vector_to_bytes(&names) : PyErr_NoMemory();
    vector_free(&names);
    return result;
}

static bool inherit_name(Drain *drain, const Name *name) {
    if (!map_set(&drain->inherited_keys, (uint64_t)name->zone_id, name->key)) return false;
    if (name->step == NO_SPAN) return true;
    Span *span = malloc(sizeof *span);
    if (!span || !map_set(&drain->spans, name->key, map_value(span))) return free(span), false;
    *span = (Span){name->zone_id, name->process, name->track, (uint32_t)name->step};
    return true;
}

PyObject *drain_inherit(Drain *drain, PyObject *arguments) {
    long long next_zone_id;
    const char *names;
    Py_ssize_t length;
    if (!PyArg_ParseTuple(arguments, "Ly#", &next_zone_id, &names, &length)) return NULL;
    drain->next_zone_id = next_zone_id;
    for (size_t at = 0; at + sizeof(Name) <= (size_t)length; at += sizeof(Name)) {
        Name name;
        memcpy(&name, names + at, sizeof name);
        if (!inherit_name(drain, &name)) return PyErr_NoMemory();
    }
    int status = streams_discover(drain);
    map_free(&drain->inherited_keys);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

int inherit_stack(Drain *drain, Stream *stream, PyObject *zone_ids) {
    for (Py_ssize_t index = 0; index < PyList_GET_SIZE(zone_ids); index++) {
        StackZone *zone = vector_push(&stream->stack);
        if (!zone) return PyErr_NoMemory(), -1;
        int64_t id = PyLong_AsLongLong(PyList_GET_ITEM(zone_ids, index));
        uint64_t key = map_get(&drain->inherited_keys, (uint64_t)id);
        if (!key) key = zone_key(0, (uint64_t)id); /* which no record names */
        Span *span = map_pointer(map_get(&drain->spans, key));
        if (span) span->running_on = stream;
        *zone = (StackZone){.key = key, .zone_id = id, .is_span = span != NULL};
        stream->emitted++;
    }
    return PyErr_Occurred() ? -1 : 0;
}
