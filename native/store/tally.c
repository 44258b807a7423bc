/* Statistics of zones by track and site, which can be merged. */
#include "kernels.h"

typedef struct {
    int64_t track_id, site_id, count, open_count;
    int64_t total_ns, self_ns, run_ns, nonrecursive_ns, min_ns, max_ns;
    double mean_ns, squares; /* `squares` sums the squared distances from the mean */
} Totals;

typedef struct {
    int64_t group, bucket, count;
} Bin;

/* Durations below 128 ns have a bucket each. Above, each doubling has 64, so the middle of a bucket
 * is within 0.8% of all in it. */
#define BUCKET_LIMIT 3712

HOT uint32_t bucket_of(int64_t dur_ns) {
    int shift = 57 - __builtin_clzll((uint64_t)dur_ns | 64);
    return (uint32_t)(shift * 64 + (dur_ns >> shift));
}

typedef struct {
    Totals totals;
    /* Rows are summed as distances from the first, which keeps a small spread exact. */
    int64_t pivot_ns, added;
    double distances, squared_distances;
    int64_t *plain_counts; /* by duration, once there are many rows */
} Group;

typedef struct {
    PyObject_HEAD
    VECTOR(Group) groups;
    Map group_numbers; /* track << 32 | site -> index + 1 */
    Map bins;          /* index << 16 | bucket -> count */
    int64_t first_ns, last_ns;
} Tally;

HOT Py_ssize_t find_group(Tally *self, uint32_t track_id, uint32_t site_id) {
    uint64_t key = (uint64_t)track_id << 32 | site_id, number = map_get(&self->group_numbers, key);
    if (likely(number)) return (Py_ssize_t)number - 1;
    if (!vector_reserve(&self->groups, 1) ||
        !map_set(&self->group_numbers, key, self->groups.count + 1))
        return -1;
    self->groups.items[self->groups.count] =
        (Group){.totals = {track_id, site_id, .min_ns = INT64_MAX}};
    return (Py_ssize_t)self->groups.count++;
}

HOT bool count_in_bin(Tally *self, Py_ssize_t group, uint64_t bucket, uint64_t count) {
    MapSlot *slot = map_claim(&self->bins, (uint64_t)group << 16 | bucket);
    if (likely(slot)) slot->value = slot->value + count ? slot->value + count : 1;
    return slot != NULL;
}

/* With many sites the bins outgrow the cache, so each is fetched some rows before it is counted. */
#define QUEUE_LENGTH 32

typedef struct {
    uint64_t keys[QUEUE_LENGTH];
    size_t count;
} BinQueue;

HOT bool count_queued(Tally *self, BinQueue *queue) {
    for (size_t index = 0; index < queue->count; index++) {
        uint64_t key = queue->keys[index];
        if (!count_in_bin(self, (Py_ssize_t)(key >> 16), key & 0xFFFF, 1)) return false;
    }
    queue->count = 0;
    return true;
}

HOT bool queue_bin(Tally *self, BinQueue *queue, Py_ssize_t group, uint64_t bucket) {
    uint64_t key = queue->keys[queue->count++] = (uint64_t)group << 16 | bucket;
    map_prefetch(&self->bins, key);
    return queue->count < QUEUE_LENGTH || count_queued(self, queue);
}

HOT void add_durations(Group *group, int64_t dur_ns, int64_t count) {
    double distance = (double)(dur_ns - group->pivot_ns);
    group->added += count;
    group->distances += distance * (double)count;
    group->squared_distances += distance * distance * (double)count;
    group->totals.total_ns = plus(group->totals.total_ns, dur_ns * count);
    if (dur_ns < group->totals.min_ns) group->totals.min_ns = dur_ns;
    if (dur_ns > group->totals.max_ns) group->totals.max_ns = dur_ns;
}

/* Only short zones can outrun the collector. Those of a busy group are counted by duration first,
 * and summed at the end. */
#define PLAIN_NS 512
#define BUSY_ROWS 4096
#define RECENT_SITES 64

typedef struct {
    uint64_t key;
    int64_t *counts, self_ns;
    Py_ssize_t group;
} Recent;

HOT uint64_t key_of(const ZoneRow *row) { return (uint64_t)row->site_id << 32 | row->track_id; }

HOT void forget(Tally *self, Recent *recent) {
    Totals *totals = recent->counts ? &self->groups.items[recent->group].totals : NULL;
    if (totals) totals->self_ns = plus(totals->self_ns, recent->self_ns);
}

/* Returns the first row that is not plain, or not of a recent group. */
HOT const ZoneRow *count_plain(Tally *self, Recent *recents, const ZoneRow *row,
                               const ZoneRow *end) {
    int64_t first_ns = self->first_ns, last_ns = self->last_ns;
    for (; row < end; row++) {
        Recent *recent = &recents[row->site_id % RECENT_SITES];
        if ((uint64_t)row->dur_ns >= PLAIN_NS || recent->key != key_of(row) || !recent->counts ||
            row->flags || row->run_ns != row->dur_ns) {
            break;
        }
        int64_t end_ns = plus(row->start_ns, row->dur_ns);
        first_ns = row->start_ns < first_ns ? row->start_ns : first_ns;
        last_ns = end_ns > last_ns ? end_ns : last_ns;
        recent->counts[row->dur_ns]++;
        recent->self_ns = plus(recent->self_ns, row->self_ns);
    }
    self->first_ns = first_ns;
    self->last_ns = last_ns;
    return row;
}

static bool sum_plain(Tally *self, Py_ssize_t index) {
    Group *group = &self->groups.items[index];
    Totals *totals = &group->totals;
    for (int64_t dur_ns = 0; group->plain_counts && dur_ns < PLAIN_NS; dur_ns++) {
        int64_t count = group->plain_counts[dur_ns];
        if (!count) continue;
        if (!count_in_bin(self, index, bucket_of(dur_ns), (uint64_t)count)) return false;
        add_durations(group, dur_ns, count);
        totals->run_ns = plus(totals->run_ns, dur_ns * count);
        totals->nonrecursive_ns = plus(totals->nonrecursive_ns, dur_ns * count);
        group->plain_counts[dur_ns] = 0;
    }
    return true;
}

HOT bool add_row(Tally *self, BinQueue *queue, Recent *recents, const ZoneRow *row) {
    Py_ssize_t index = find_group(self, row->track_id, row->site_id);
    if (unlikely(index < 0)) return false;
    Group *group = &self->groups.items[index];
    if (unlikely(!group->added)) group->pivot_ns = row->dur_ns < 0 ? 0 : row->dur_ns;
    if (group->added >= BUSY_ROWS && row->dur_ns < PLAIN_NS) {
        if (!group->plain_counts) group->plain_counts = calloc(PLAIN_NS, sizeof(int64_t));
        Recent *recent = &recents[row->site_id % RECENT_SITES];
        forget(self, recent);
        *recent = (Recent){key_of(row), group->plain_counts, 0, index};
    }
    Totals *totals = &group->totals;
    int64_t dur_ns = row->dur_ns < 0 ? 0 : row->dur_ns, end_ns = plus(row->start_ns, dur_ns);
    add_durations(group, dur_ns, 1);
    totals->open_count += row->flags & FLAG_OPEN;
    totals->self_ns = plus(totals->self_ns, row->self_ns);
    totals->run_ns = plus(totals->run_ns, row->run_ns);
    totals->nonrecursive_ns =
        plus(totals->nonrecursive_ns, row->flags & FLAG_RECURSIVE ? 0 : dur_ns);
    if (row->start_ns < self->first_ns) self->first_ns = row->start_ns;
    if (end_ns > self->last_ns) self->last_ns = end_ns;
    return queue_bin(self, queue, index, bucket_of(dur_ns));
}

static void merge_spread(Totals *totals, int64_t count, double mean_ns, double squares) {
    if (count <= 0) return;
    double share = (double)count / ((double)totals->count + (double)count),
           step = mean_ns - totals->mean_ns;
    totals->squares += squares + step * step * (double)totals->count * share;
    totals->mean_ns += step * share;
    totals->count = plus(totals->count, count);
}

static void settle(Group *group) {
    if (!group->added) return;
    double offset = group->distances / (double)group->added;
    merge_spread(&group->totals, group->added, (double)group->pivot_ns + offset,
                 group->squared_distances - offset * group->distances);
    group->added = 0;
    group->distances = group->squared_distances = 0;
}

static void merge_totals(Totals *into, const Totals *from) {
    merge_spread(into, from->count, from->mean_ns, from->squares);
    into->open_count = plus(into->open_count, from->open_count);
    into->total_ns = plus(into->total_ns, from->total_ns);
    into->self_ns = plus(into->self_ns, from->self_ns);
    into->run_ns = plus(into->run_ns, from->run_ns);
    into->nonrecursive_ns = plus(into->nonrecursive_ns, from->nonrecursive_ns);
    if (from->min_ns < into->min_ns) into->min_ns = from->min_ns;
    if (from->max_ns > into->max_ns) into->max_ns = from->max_ns;
}

static PyObject *tally_add(Tally *self, PyObject *arguments) {
    Py_buffer buffer;
    if (!PyArg_ParseTuple(arguments, "y*", &buffer)) return NULL;
    Py_ssize_t count = item_count(&buffer, sizeof(ZoneRow));
    const ZoneRow *row = buffer.buf, *end = count > 0 ? row + count : row;
    BinQueue queue = {0};
    Recent recents[RECENT_SITES] = {0};
    while ((row = count_plain(self, recents, row, end)) < end &&
           add_row(self, &queue, recents, row))
        row++;
    for (int index = 0; index < RECENT_SITES; index++) forget(self, &recents[index]);
    bool fine = row == end && count_queued(self, &queue);
    PyBuffer_Release(&buffer);
    return count < 0 ? NULL : fine ? Py_NewRef(Py_None) : PyErr_NoMemory();
}

static bool merge(Tally *self, const Totals *totals, Py_ssize_t group_count, const Bin *bins,
                  Py_ssize_t bin_count) {
    Py_ssize_t *indexes = malloc(((size_t)group_count + 1) * sizeof *indexes);
    bool fine = indexes != NULL;
    for (Py_ssize_t group = 0; fine && group < group_count; group++) {
        indexes[group] = -1;
        if (totals[group].count <= 0) continue;
        indexes[group] =
            find_group(self, (uint32_t)totals[group].track_id, (uint32_t)totals[group].site_id);
        fine = indexes[group] >= 0;
        if (fine) merge_totals(&self->groups.items[indexes[group]].totals, &totals[group]);
    }
    for (const Bin *bin = bins; fine && bin < bins + bin_count; bin++) {
        bool wanted = (uint64_t)bin->group < (uint64_t)group_count && indexes[bin->group] >= 0 &&
                      (uint64_t)bin->bucket < BUCKET_LIMIT && bin->count > 0;
        if (wanted)
            fine = count_in_bin(self, indexes[bin->group], (uint64_t)bin->bucket,
                                (uint64_t)bin->count);
    }
    free(indexes);
    return fine;
}

static PyObject *tally_merge(Tally *self, PyObject *arguments) {
    Py_buffer groups, bins;
    long long first_ns, last_ns;
    if (!PyArg_ParseTuple(arguments, "y*y*LL", &groups, &bins, &first_ns, &last_ns)) return NULL;
    Py_ssize_t group_count = item_count(&groups, sizeof(Totals)),
               bin_count = item_count(&bins, sizeof(Bin));
    if (!PyErr_Occurred() && !merge(self, groups.buf, group_count, bins.buf, bin_count))
        PyErr_NoMemory();
    if (first_ns < self->first_ns) self->first_ns = first_ns;
    if (last_ns > self->last_ns) self->last_ns = last_ns;
    PyBuffer_Release(&groups);
    PyBuffer_Release(&bins);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *tally_export(Tally *self, PyObject *Py_UNUSED(unused)) {
    for (size_t index = 0; index < self->groups.count; index++) {
        if (!sum_plain(self, (Py_ssize_t)index)) return PyErr_NoMemory();
    }
    PyObject *groups =
        PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(self->groups.count * sizeof(Totals)));
    PyObject *keys =
        PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(self->bins.count * sizeof(MapSlot)));
    for (size_t index = 0; groups && index < self->groups.count; index++) {
        settle(&self->groups.items[index]);
        ((Totals *)PyBytes_AS_STRING(groups))[index] = self->groups.items[index].totals;
    }
    MapSlot *next = keys ? (MapSlot *)PyBytes_AS_STRING(keys) : NULL;
    map_each(slot, &self->bins) {
        if (next) *next++ = *slot;
    }
    return Py_BuildValue("NNLL", groups, keys, (long long)self->first_ns, (long long)self->last_ns);
}

static PyObject *tally_size(Tally *self, PyObject *Py_UNUSED(unused)) {
    return PyLong_FromSize_t(self->groups.count * 4 + self->bins.count);
}

static PyObject *tally_new(PyTypeObject *type, PyObject *Py_UNUSED(arguments),
                           PyObject *Py_UNUSED(keywords)) {
    Tally *self = (Tally *)type->tp_alloc(type, 0);
    if (self) self->first_ns = INT64_MAX, self->last_ns = INT64_MIN;
    return (PyObject *)self;
}

static void tally_dealloc(Tally *self) {
    while (self->groups.count) free(self->groups.items[--self->groups.count].plain_counts);
    vector_free(&self->groups);
    map_free(&self->group_numbers);
    map_free(&self->bins);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject TallyType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tickscope.store._kernels.Tally",
    .tp_basicsize = sizeof(Tally),
    .tp_new = tally_new,
    .tp_dealloc = (destructor)tally_dealloc,
    .tp_methods =
        (PyMethodDef[]){
            {"add", METHOD(tally_add), METH_VARARGS, NULL},
            {"merge", METHOD(tally_merge), METH_VARARGS, NULL},
            {"export", METHOD(tally_export), METH_NOARGS, NULL},
            {"size", METHOD(tally_size), METH_NOARGS, NULL},
            {0},
        },
};
