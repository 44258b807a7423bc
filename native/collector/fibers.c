/* Tasks, greenlets and fibers: their turns on threads, and the lanes that they share.
 *
 * A turn is a marker on its thread's stack. The zones above it are on the fiber's track, and are
 * parked when the turn ends.
 */
#include "drain.h"

typedef struct {
    uint32_t track;
    int64_t number, free_ns;
    Fiber *occupant;
    bool has_changed, was_told; /* since, and when, occupants were last taken */
} Lane;

/* Those of one thread. */
struct Lanes {
    VECTOR(Lane) all;
    VECTOR(uint32_t) vacant; /* a heap of places in `all`, so that the first lanes fill first */
};

struct Fiber {
    uint64_t key;
    uint32_t step, creator; /* the second is a track, until the first turn */
    int64_t created_ns, last_ns;
    TaskRow row;
    char *name;
    Lanes *lanes;
    uint32_t place;
    bool has_own_track;
    Stream *running_on;
    Fiber *parked_in; /* only ever compared */
    Parked parked;
};

static Fiber *find_fiber(Drain *drain, uint64_t key) {
    return map_pointer(map_get(&drain->fibers.by_key, key));
}

#define push(drain, vector, ...) \
    (vector_reserve(vector, 1) ? (void)((vector)->items[(vector)->count++] = __VA_ARGS__) \
                               : (void)((drain)->out_of_memory = true))

static void add_vacant(Drain *drain, Lanes *lanes, uint32_t place) {
    push(drain, &lanes->vacant, place);
    uint32_t *heap = lanes->vacant.items;
    for (size_t at = lanes->vacant.count - 1; !drain->out_of_memory && at; at = (at - 1) / 2) {
        if (heap[(at - 1) / 2] < place) break;
        heap[at] = heap[(at - 1) / 2];
        heap[(at - 1) / 2] = place;
    }
}

static uint32_t take_vacant(Lanes *lanes) {
    uint32_t *heap = lanes->vacant.items, first = heap[0];
    size_t count = --lanes->vacant.count, at = 0;
    for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && heap[child + 1] < heap[child];
        if (heap[count] < heap[child]) break;
        heap[at] = heap[child];
    }
    heap[at] = heap[count];
    return first;
}

static void note_change(Drain *drain, Fiber *fiber) {
    Lane *lane = &fiber->lanes->all.items[fiber->place];
    if (!lane->has_changed)
        push(drain, &drain->fibers.changed, (LanePlace){fiber->lanes, fiber->place});
    lane->has_changed = true;
}

static Lanes *lanes_of(Drain *drain, uint32_t thread_track) {
    Lanes *lanes = map_pointer(map_get(&drain->fibers.lanes, thread_track));
    if (lanes || !(lanes = calloc(1, sizeof *lanes))) return lanes;
    if (map_set(&drain->fibers.lanes, thread_track, map_value(lanes))) return lanes;
    free(lanes);
    return NULL;
}

/* Stays on a lane never touch, so a lane and a time name one task. */
static bool move_in(Drain *drain, Stream *stream, Fiber *fiber) {
    Lanes *lanes = lanes_of(drain, stream->thread_track);
    if (!lanes || !vector_reserve(&lanes->all, 1)) return PyErr_NoMemory(), false;
    if (!fiber->has_own_track && lanes->vacant.count &&
        lanes->all.items[lanes->vacant.items[0]].free_ns < stream->last_ns) {
        fiber->place = take_vacant(lanes);
    } else {
        PyObject *track = PyObject_CallMethod(
            drain->listener, "on_lane", "Iy#", stream->thread_track,
            fiber->has_own_track ? fiber->name : NULL, (Py_ssize_t)fiber->row.name_length);
        if (!track) return false;
        fiber->place = (uint32_t)lanes->all.count++;
        lanes->all.items[fiber->place] = (Lane){(uint32_t)PyLong_AsUnsignedLongMask(track)};
        Py_DECREF(track);
    }
    Lane *lane = &lanes->all.items[fiber->place];
    lane->occupant = fiber;
    fiber->lanes = lanes;
    fiber->row.track_id = lane->track;
    fiber->row.number = ++lane->number;
    fiber->row.start_ns = stream->last_ns;
    note_change(drain, fiber);
    if (fiber->creator) {
        push(drain, &drain->fibers.flows,
             (FlowRow){fiber->creator, fiber->created_ns, lane->track, stream->last_ns});
    }
    return true;
}

static void add_row(Drain *drain, TaskRows *rows, const TaskRow *row, const char *name) {
    if (!vector_reserve(&rows->text, (size_t)row->name_length)) {
        drain->out_of_memory = true;
        return;
    }
    if (row->name_length)
        memcpy(rows->text.items + rows->text.count, name, (size_t)row->name_length);
    rows->text.count += (size_t)row->name_length;
    push(drain, &rows->rows, *row);
}

static void free_fiber(Fiber *fiber) {
    vector_free(&fiber->parked);
    free(fiber->name);
    free(fiber);
}

static void end_fiber(Drain *drain, Fiber *fiber, int64_t time_ns, bool is_open) {
    if (fiber->lanes) {
        Lane *lane = &fiber->lanes->all.items[fiber->place];
        lane->occupant = NULL;
        lane->free_ns = time_ns > fiber->last_ns ? time_ns : fiber->last_ns;
        fiber->row.dur_ns = lane->free_ns - fiber->row.start_ns;
        fiber->row.open = is_open;
        add_row(drain, &drain->fibers.ended, &fiber->row, fiber->name);
        note_change(drain, fiber);
        if (!fiber->has_own_track) add_vacant(drain, fiber->lanes, fiber->place);
    }
    map_delete(&drain->fibers.by_key, fiber->key);
    free_fiber(fiber);
}

void end_turn(Drain *drain, Stream *stream) {
    const StackZone *marker = &stream->stack.items[--stream->stack.count];
    if (stream->emitted > stream->stack.count) stream->emitted = stream->stack.count;
    Fiber *fiber = marker->fiber;
    int64_t start_ns = marker->start_ns, length = stream->last_ns - start_ns;
    stream->track = marker->outer_track;
    push(drain, &drain->fibers.turns,
         (TurnRow){fiber->row.track_id, stream->thread_track, start_ns, length, --stream->turns,
                   fiber->row.function_id});
    fiber->running_on = NULL;
    fiber->last_ns = stream->last_ns;
    fiber->row.run_ns += length;
    if (!fiber->row.turns++ || length > fiber->row.longest_ns) {
        fiber->row.longest_ns = length;
        fiber->row.longest_at_ns = start_ns;
    }
    lend(drain, stream, start_ns);
}

/* Parks all that lies above `floor`, innermost first. */
static void park(Drain *drain, Stream *stream, size_t floor, Parked *parked, Fiber *owner) {
    while (stream->stack.count > floor) {
        StackZone *top = vector_last(&stream->stack);
        if (top->key == TURN_KEY) {
            top->fiber->parked_in = owner;
            push(drain, parked, (ParkedItem){top->fiber->key, true});
            end_turn(drain, stream);
        } else {
            push(drain, parked, (ParkedItem){suspend_innermost(drain, stream), false});
        }
    }
}

static void enter(Drain *drain, Stream *stream, Fiber *fiber);

static void unpark(Drain *drain, Stream *stream, Parked *parked, const Fiber *owner) {
    while (parked->count) {
        ParkedItem item = parked->items[--parked->count];
        Fiber *inner = item.is_fiber ? find_fiber(drain, item.key) : NULL;
        if (inner && inner->parked_in == owner) enter(drain, stream, inner);
        if (!item.is_fiber) resume_parked(drain, stream, item.key);
    }
}

static void enter(Drain *drain, Stream *stream, Fiber *fiber) {
    if (fiber->running_on) return;
    if (stream->last_ns < fiber->last_ns) stream->last_ns = fiber->last_ns;
    bool is_all_emitted = stream->emitted == stream->stack.count;
    push(drain, &stream->stack,
         (StackZone){TURN_KEY, .fiber = fiber, stream->last_ns, .outer_track = stream->track});
    if (drain->out_of_memory) return;
    stream->emitted += is_all_emitted;
    stream->turns++;
    stream->track = (uint32_t)fiber->row.track_id;
    fiber->running_on = stream;
    fiber->parked_in = NULL;
    unpark(drain, stream, &fiber->parked, fiber);
}

static void leave(Drain *drain, Fiber *fiber, int64_t time_ns) {
    Stream *stream = fiber->running_on;
    fiber->parked_in = NULL;
    if (!stream) return;
    if (stream->last_ns < time_ns && stream_is_drained(drain, stream)) stream->last_ns = time_ns;
    size_t floor = stream->stack.count;
    const StackZone *zones = stream->stack.items;
    while (zones[floor - 1].key != TURN_KEY || zones[floor - 1].fiber != fiber) floor--;
    park(drain, stream, floor, &fiber->parked, fiber);
    end_turn(drain, stream);
}

void leave_fibers(Drain *drain, Stream *stream) {
    for (size_t index = 0; stream->turns; index++) {
        const StackZone *zone = &stream->stack.items[index];
        if (zone->key == TURN_KEY) leave(drain, zone->fiber, stream->last_ns);
    }
}

static Fiber *create(Drain *drain, Stream *stream, uint64_t key, FiberWord word, uint64_t stack) {
    Fiber *fiber = calloc(1, sizeof *fiber);
    if (!fiber || !map_set(&drain->fibers.by_key, key, map_value(fiber))) {
        free(fiber);
        drain->out_of_memory = true;
        return NULL;
    }
    *fiber = (Fiber){
        .key = key,
        .creator = word.flags & FIBER_FOUND ? 0 : stream->track,
        .created_ns = stream->last_ns,
        .has_own_track = word.kind == FIBER_NAMED,
        .row = {.kind = word.kind == FIBER_NAMED ? FIBER_BY_HAND : word.kind,
                .stack_id = stack_id_of(drain, stack)},
    };
    return fiber;
}

static void rename_fiber(Drain *drain, Fiber *fiber, const char *name, size_t length) {
    char *copy = realloc(fiber->name, length + 1);
    drain->out_of_memory |= !copy;
    if (!copy) return;
    fiber->name = memcpy(copy, name, length);
    fiber->row.name_length = (int64_t)length;
    if (fiber->lanes) note_change(drain, fiber);
}

Outcome read_fiber(Drain *drain, Stream *stream, const uint64_t *body, size_t count,
                   uint64_t ticks) {
    FiberWord word = {.bits = body[0]};
    uint64_t key = (uint64_t)stream->process << 32 | word.id, stack = count > 1 ? body[1] : 0;
    size_t fixed = word.event == FIBER_NAME ? 3 : word.event == FIBER_CREATE ? 2 : 1;
    size_t length = word.event == FIBER_NAME && count > 2 ? body[2] >> 8 : 0;
    if (word.event > FIBER_END || length > MAX_TEXT_BYTES || count != fixed + words_for(length))
        return DAMAGED;
    Fiber *fiber = find_fiber(drain, key);
    /* What came before on another thread may be unread. */
    if (word.has_moved && (!fiber || fiber->step != word.step) && stream->patience > 0) return WAIT;
    if (awaits_stack(drain, stream, stack)) return WAIT;
    int64_t time_ns = advance(drain, stream, ticks);
    if (!fiber && word.event == FIBER_CREATE) fiber = create(drain, stream, key, word, stack);
    if (!fiber) return DONE; /* it was made under another collector */
    word.step++;
    fiber->step = word.step;

    if (word.event == FIBER_NAME) {
        fiber->row.function_id = stack_id_of(drain, stack);
        rename_fiber(drain, fiber, (const char *)(body + 3), length);
    } else if (word.event == FIBER_ENTER) {
        if (!fiber->lanes && !move_in(drain, stream, fiber)) return FAILED;
        if (word.flags & FIBER_DISPLACES && !stream->turns)
            park(drain, stream, 0, &stream->displaced, NULL);
        enter(drain, stream, fiber);
    } else if (word.event >= FIBER_LEAVE) {
        leave(drain, fiber, time_ns);
        if (word.flags & FIBER_DISPLACES && !stream->turns)
            unpark(drain, stream, &stream->displaced, NULL);
        if (word.event == FIBER_END) end_fiber(drain, fiber, time_ns, false);
    }
    return DONE;
}

void abandon_fibers(Drain *drain, uint32_t process, int64_t time_ns) {
    VECTOR(Fiber *) found = {0};
    map_each(slot, &drain->fibers.by_key) {
        if (slot->key >> 32 == process) push(drain, &found, map_pointer(slot->value));
    }
    while (found.count) end_fiber(drain, found.items[--found.count], time_ns, true);
    vector_free(&found);
}

static PyObject *take_rows(TaskRows *rows) {
    PyObject *both =
        Py_BuildValue("NN", vector_to_bytes(&rows->rows), vector_to_bytes(&rows->text));
    rows->rows.count = rows->text.count = 0;
    return both;
}

PyObject *drain_take_tasks(Drain *drain, PyObject *Py_UNUSED(unused)) {
    Fibers *fibers = &drain->fibers;
    PyObject *taken =
        Py_BuildValue("NNN", take_rows(&fibers->ended), vector_to_bytes(&fibers->turns),
                      vector_to_bytes(&fibers->flows));
    fibers->turns.count = fibers->flows.count = 0;
    return taken;
}

PyObject *drain_take_occupants(Drain *drain, PyObject *Py_UNUSED(unused)) {
    TaskRows rows = {0};
    while (drain->fibers.changed.count) {
        LanePlace at = drain->fibers.changed.items[--drain->fibers.changed.count];
        Lane *lane = &at.lanes->all.items[at.place];
        if (lane->occupant) {
            add_row(drain, &rows, &lane->occupant->row, lane->occupant->name);
        } else if (lane->was_told) {
            add_row(drain, &rows, &(TaskRow){.track_id = lane->track}, NULL);
        }
        lane->has_changed = false;
        lane->was_told = lane->occupant;
    }
    PyObject *taken = take_rows(&rows);
    vector_free(&rows.rows);
    vector_free(&rows.text);
    return taken;
}

static void free_lanes(Lanes *lanes) {
    vector_free(&lanes->all);
    vector_free(&lanes->vacant);
    free(lanes);
}

PyObject *fibers_forget_lanes(Fibers *fibers, uint32_t thread_track) {
    Lanes *lanes = map_pointer(map_get(&fibers->lanes, thread_track));
    size_t count = lanes ? lanes->all.count : 0;
    for (size_t place = 0; place < count; place++) {
        if (lanes->all.items[place].occupant || lanes->all.items[place].has_changed) Py_RETURN_NONE;
    }
    PyObject *tracks = PyList_New((Py_ssize_t)count);
    for (size_t place = 0; tracks && place < count; place++) {
        PyObject *track = PyLong_FromUnsignedLong(lanes->all.items[place].track);
        if (!track || PyList_SetItem(tracks, (Py_ssize_t)place, track) < 0) Py_CLEAR(tracks);
    }
    if (tracks && lanes) {
        map_delete(&fibers->lanes, thread_track);
        free_lanes(lanes);
    }
    return tracks;
}

void fibers_free(Fibers *fibers) {
    map_each(slot, &fibers->by_key) free_fiber(map_pointer(slot->value));
    map_each(slot, &fibers->lanes) free_lanes(map_pointer(slot->value));
    map_free(&fibers->by_key);
    map_free(&fibers->lanes);
    vector_free(&fibers->changed);
    vector_free(&fibers->ended.rows);
    vector_free(&fibers->ended.text);
    vector_free(&fibers->turns);
    vector_free(&fibers->flows);
}
