/* Merges what is too small to see at some zoom. `store/outlines.py` has the rules. */
#include <math.h>

#include "kernels.h"

typedef struct {
    int64_t start_ns, end_ns, count;
    int64_t id, peak_ns; /* these and the site are of the member with the highest value */
    double total, low, high, first, last;
    uint32_t owner, lane, site_id, flags;
} Span;

#define SEALED (1u << 31) /* nothing may join it */
#define EVERY_LANE UINT32_MAX

typedef struct {
    int64_t start_ns, end_ns, step_ns;
    int cell_shift, seals_first, folds_outside;
    uint32_t last_lane;
} Rules;

typedef struct {
    PyObject_HEAD
    Rules rules;
    VECTOR(Span) spans;
    Map newest; /* owner << 32 | lane -> index + 1 */
    Map only;   /* the keys to keep, unless empty */
} Outline;

HOT int64_t cell_of(const Rules *rules, int64_t start_ns) {
    if (rules->folds_outside && start_ns < rules->start_ns) return INT64_MIN;
    if (rules->folds_outside && start_ns > rules->end_ns) return INT64_MAX;
    return start_ns >> rules->cell_shift;
}

HOT bool is_small(const Rules *rules, const Span *span) {
    return span->count > 1 || minus(span->end_ns, span->start_ns) < rules->step_ns;
}

HOT bool can_join(const Rules *rules, const Span *into, const Span *span) {
    return !(into->flags & SEALED) && is_small(rules, into) && is_small(rules, span) &&
           cell_of(rules, into->start_ns) == cell_of(rules, span->start_ns) &&
           (rules->folds_outside || minus(span->start_ns, into->end_ns) < rules->step_ns);
}

HOT void join(Span *into, const Span *span) {
    if (span->start_ns < into->start_ns) into->start_ns = span->start_ns, into->first = span->first;
    if (span->end_ns >= into->end_ns) into->end_ns = span->end_ns, into->last = span->last;
    into->count = plus(into->count, span->count);
    into->total += span->total;
    into->flags |= span->flags;
    if (span->low < into->low || isnan(into->low)) into->low = span->low;
    if (span->high > into->high || isnan(into->high)) {
        into->high = span->high;
        into->id = span->id;
        into->peak_ns = span->peak_ns;
        into->site_id = span->site_id;
    }
}

/* Returns the span that now holds it, or NULL if it was left out or `fine` was cleared. */
HOT Span *add(Outline *self, const Span *span, bool *fine) {
    const Rules *rules = &self->rules;
    if (span->lane > rules->last_lane) return NULL;
    if (!rules->folds_outside && (span->end_ns < rules->start_ns || span->start_ns > rules->end_ns))
        return NULL;
    uint64_t key = (uint64_t)span->owner << 32 | span->lane, number = map_get(&self->newest, key);
    if (number && can_join(rules, &self->spans.items[number - 1], span)) {
        join(&self->spans.items[number - 1], span);
        return &self->spans.items[number - 1];
    }
    if (!number && self->only.count && !map_get(&self->only, key | EVERY_LANE) &&
        !map_get(&self->only, key))
        return NULL;
    if (!vector_reserve(&self->spans, 1) || !map_set(&self->newest, key, self->spans.count + 1))
        return *fine = false, NULL;
    Span *added = &self->spans.items[self->spans.count++];
    *added = *span;
    added->flags = (span->flags & ~SEALED) | (!number && rules->seals_first ? SEALED : 0);
    return added;
}

/* The newest span of a lane, while zones of a tight loop join it and change only its sums. */
#define RECENT_LANES 16

typedef struct {
    uint64_t key, lengths; /* how many there are from `low` on that a zone may have */
    int64_t end_ns, low, count, total, last, cell;
    size_t number; /* of the span, plus one; or 0 */
} Recent;

HOT uint64_t key_of(const Slice *slice) { return (uint64_t)slice->lane << 32 | slice->owner; }

HOT const Slice *extend(const Rules *rules, Recent *recents, const Slice *slice, const Slice *end) {
    for (; slice < end; slice++) {
        Recent *lane = &recents[slice->lane % RECENT_LANES];
        int64_t length = minus(slice->end_ns, slice->start_ns);
        if (lane->key != key_of(slice) || (uint64_t)minus(length, lane->low) >= lane->lengths ||
            slice->flags || slice->start_ns >> rules->cell_shift != lane->cell ||
            slice->start_ns > rules->end_ns ||
            (uint64_t)minus(slice->start_ns, lane->end_ns) >= (uint64_t)rules->step_ns) {
            break;
        }
        lane->end_ns = slice->end_ns;
        lane->total = plus(lane->total, lane->last = length);
        lane->count++;
    }
    return slice;
}

HOT void forget(Outline *self, Recent *lane) {
    if (lane->count) {
        Span *span = &self->spans.items[lane->number - 1];
        span->count = plus(span->count, lane->count);
        span->total += (double)lane->total;
        span->last = (double)lane->last;
        span->end_ns = lane->end_ns;
    }
    lane->count = 0;
    lane->lengths = 0;
}

HOT void remember(Outline *self, Recent *lane, const Slice *slice, const Span *span) {
    /* Spans that were merged in may hold any values. */
    if (!(span->low >= 0 && span->low <= span->high && span->high < (double)self->rules.step_ns))
        return;
    *lane = (Recent){key_of(slice),
                     (uint64_t)(span->high - span->low) + 1,
                     span->end_ns,
                     (int64_t)span->low,
                     .cell = cell_of(&self->rules, span->start_ns),
                     .number = (size_t)(span - self->spans.items) + 1};
}

static bool add_slices(Outline *self, const Slice *slices, size_t count, const double *values) {
    const Rules rules = self->rules;
    const Slice *const end = slices + count;
    Recent recents[RECENT_LANES] = {0};
    bool fine = true;
    for (const Slice *slice = slices; fine && (slice = extend(&rules, recents, slice, end)) < end;
         slice++) {
        double value =
            values ? values[slice - slices] : (double)minus(slice->end_ns, slice->start_ns);
        Span span = {slice->start_ns, slice->end_ns, 1,     slice->id, slice->start_ns, value,
                     value,           value,         value, value,     slice->owner,    slice->lane,
                     slice->site_id,  slice->flags};
        Recent *lane = &recents[slice->lane % RECENT_LANES];
        forget(self, lane);
        Span *holder = add(self, &span, &fine);
        if (holder && holder->count > 1 && !values && !rules.folds_outside)
            remember(self, lane, slice, holder);
    }
    for (int index = 0; index < RECENT_LANES; index++) forget(self, &recents[index]);
    return fine;
}

static PyObject *outline_add(Outline *self, PyObject *arguments) {
    Py_buffer slices, values = {0};
    if (!PyArg_ParseTuple(arguments, "y*|y*", &slices, &values)) return NULL;
    Py_ssize_t count = item_count(&slices, sizeof(Slice));
    if (count > 0 && values.obj && item_count(&values, sizeof(double)) != count)
        PyErr_SetString(PyExc_ValueError, "each slice needs one value");
    if (count > 0 && !PyErr_Occurred() && !add_slices(self, slices.buf, (size_t)count, values.buf))
        PyErr_NoMemory();
    PyBuffer_Release(&slices);
    PyBuffer_Release(&values);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *outline_merge(Outline *self, PyObject *arguments) {
    Py_buffer spans;
    if (!PyArg_ParseTuple(arguments, "y*", &spans)) return NULL;
    Py_ssize_t count = item_count(&spans, sizeof(Span));
    bool fine = true;
    for (Py_ssize_t index = 0; fine && index < count; index++)
        add(self, (const Span *)spans.buf + index, &fine);
    PyBuffer_Release(&spans);
    return count < 0 ? NULL : fine ? Py_NewRef(Py_None) : PyErr_NoMemory();
}

static PyObject *outline_export(Outline *self, PyObject *Py_UNUSED(unused)) {
    PyObject *bytes = vector_to_bytes(&self->spans);
    for (size_t index = 0; bytes && index < self->spans.count; index++)
        ((Span *)PyBytes_AS_STRING(bytes))[index].flags &= ~SEALED;
    return bytes;
}

static PyObject *outline_size(Outline *self, PyObject *Py_UNUSED(unused)) {
    return PyLong_FromSize_t(self->spans.count);
}

static PyObject *outline_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"shift",       "cell_bits",     "start_ns",  "end_ns", "only",
                            "seals_first", "folds_outside", "last_lane", NULL};
    int shift, cell_bits;
    long long start_ns = INT64_MIN, end_ns = INT64_MAX;
    Py_buffer only = {0};
    Rules rules = {.last_lane = EVERY_LANE};
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "ii|$LLy*ppI", names, &shift, &cell_bits,
                                     &start_ns, &end_ns, &only, &rules.seals_first,
                                     &rules.folds_outside, &rules.last_lane))
        return NULL;
    shift = (int)clamp(shift, 62);
    rules.start_ns = start_ns;
    rules.end_ns = end_ns;
    rules.step_ns = (int64_t)1 << shift;
    rules.cell_shift = (int)clamp((int64_t)shift + cell_bits, 63);
    Py_ssize_t count = item_count(&only, sizeof(int64_t));
    Outline *self = count < 0 ? NULL : (Outline *)type->tp_alloc(type, 0);
    if (self) self->rules = rules;
    for (Py_ssize_t index = 0; self && index < count; index++) {
        if (!map_set(&self->only, ((const uint64_t *)only.buf)[index], 1)) {
            Py_CLEAR(self);
            PyErr_NoMemory();
        }
    }
    PyBuffer_Release(&only);
    return (PyObject *)self;
}

static void outline_dealloc(Outline *self) {
    vector_free(&self->spans);
    map_free(&self->newest);
    map_free(&self->only);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject OutlineType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tickscope.store._kernels.Outline",
    .tp_basicsize = sizeof(Outline),
    .tp_new = outline_new,
    .tp_dealloc = (destructor)outline_dealloc,
    .tp_methods =
        (PyMethodDef[]){
            {"add", METHOD(outline_add), METH_VARARGS, NULL},
            {"merge", METHOD(outline_merge), METH_VARARGS, NULL},
            {"export", METHOD(outline_export), METH_NOARGS, NULL},
            {"size", METHOD(outline_size), METH_NOARGS, NULL},
            {0},
        },
};
