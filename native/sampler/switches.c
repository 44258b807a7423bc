/* Merges the kernel's rings of scheduler records by time, and pairs them into stretches. */
#include "../common/map.h"
#include "../common/vector.h"

enum { UNKNOWN, RUNNING, PREEMPTED, READY, BLOCKED }; /* these follow model/thread_states.py */
enum { CUT = 0, WAS_PREEMPTED = 103, HAS_BLOCKED = 104, HAS_EXITED = 108 };
enum { BY_THREAD = 1, BY_INTERRUPT };

enum { LOST = 2, NAME = 3, EXIT = 4, FORK = 7, WAKING = 9, SWITCH = 14, ANY_SWITCH = 15 };
#define IS_OUT (1 << 13)
#define IS_EXEC (1 << 13)
#define IS_PREEMPTED (1 << 14)
#define IN_INTERRUPT 0x58 /* hard, soft or unmaskable */
#define HEAD_WORD 128
#define TAIL_WORD 129
#define LONGEST_RECORD 128
/* A thread can be woken while it is still on its way to sleep. */
#define EARLY_WAKING_NS 50000
#define KEPT_DEAD_NS 1000000000

typedef union {
    struct {
        uint32_t kind;
        uint16_t flags, size;
    };
    uint64_t words[LONGEST_RECORD / 8];
    int32_t halves[LONGEST_RECORD / 4];
    uint8_t bytes[LONGEST_RECORD];
} Record;

typedef struct {
    int64_t ready_ns, from_cpu, woken_by, waker;
} Arrival;

/* In these two, a thread or a waker is a place in `named`. */
typedef struct {
    int64_t thread, start_ns, end_ns, cpu, ending;
    Arrival arrival;
} Slice;

typedef struct {
    int64_t thread, start_ns, end_ns, state;
} Absence;

typedef struct {
    int32_t pid, tid;
    int32_t root; /* the process whose events it has inherited */
    int state, cpu;
    bool is_heard, is_dead;
    int64_t since_ns, woken_ns, woken_by, waker;
    Arrival arrival;
} Thread;

typedef struct {
    Py_buffer memory;
    const uint8_t *data;
    uint64_t size, head, tail;
    uint64_t full_at; /* the place after which records may be missing, or 0 */
    int64_t last_ns, next_ns;
    int32_t occupant;
    int cpu;
    Record next;
} Ring;

typedef struct {
    PyObject_HEAD
    Ring *rings, **heap;
    size_t ring_count;
    Map threads; /* by tid */
    VECTOR(Slice) slices;
    VECTOR(Absence) absences;
    VECTOR(int64_t) named; /* each `pid << 32 | tid`, or 0 for no thread */
    Map places;            /* in `named`, plus one */
    PyObject *names;
    int64_t read_ns, blind_ns, lost;
    int64_t machine_ns; /* since when the rings hold every thread's switches, or 0 */
    int wakee_offset;
    bool is_short_of_memory, was_full;
} Pairer;

HOT int64_t key_of(int32_t pid, int32_t tid) { return (int64_t)pid << 32 | tid; }

HOT Thread *find(Pairer *self, int32_t tid) {
    return map_pointer(map_get(&self->threads, (uint32_t)tid));
}

/* NULL for idleness, and for a thread that has no id here. */
static Thread *meet(Pairer *self, int32_t pid, int32_t tid) {
    Thread *thread = find(self, tid);
    if (thread || pid <= 0 || tid <= 0) return thread;
    if ((thread = malloc(sizeof *thread)) &&
        map_set(&self->threads, (uint32_t)tid, map_value(thread))) {
        *thread = (Thread){pid, tid, .cpu = -1};
        return thread;
    }
    free(thread);
    self->is_short_of_memory = true;
    return NULL;
}

HOT int64_t place_of(Pairer *self, int64_t key) {
    uint64_t number = map_get(&self->places, (uint64_t)key);
    if (number) return (int64_t)number - 1;
    if (!vector_reserve(&self->named, 1) ||
        !map_set(&self->places, (uint64_t)key, self->named.count + 1))
        return self->is_short_of_memory = true, 0;
    self->named.items[self->named.count] = key;
    return (int64_t)self->named.count++;
}

static void keep_stretch(Pairer *self, const Thread *thread, int64_t end_ns, int ending) {
    int64_t place = place_of(self, key_of(thread->pid, thread->tid));
    if (!vector_reserve(&self->slices, 1) || !vector_reserve(&self->absences, 1)) {
        self->is_short_of_memory = true;
    } else if (thread->state == RUNNING) {
        Slice *slice = &self->slices.items[self->slices.count++];
        *slice = (Slice){place, thread->since_ns, end_ns, thread->cpu, ending, thread->arrival};
        slice->arrival.waker = place_of(self, thread->arrival.waker);
    } else {
        self->absences.items[self->absences.count++] =
            (Absence){place, thread->since_ns, end_ns, thread->state};
    }
}

/* Ends its stretch, and begins another. */
static void change(Pairer *self, Thread *thread, int64_t time_ns, int state, int ending) {
    if (thread->state != UNKNOWN && time_ns > thread->since_ns)
        keep_stretch(self, thread, time_ns, ending);
    if (time_ns > thread->since_ns) thread->since_ns = time_ns;
    /* While records are missing, any thread without a CPU may have got one. */
    bool is_unsure = state != RUNNING && (thread->is_dead || time_ns < self->blind_ns);
    thread->state = is_unsure ? UNKNOWN : state;
    thread->arrival = (Arrival){0};
}

/* What was assumed of a thread gives way to a record from before that. */
HOT void hear(Thread *thread, int64_t time_ns) {
    if (!thread->is_heard && time_ns < thread->since_ns)
        thread->state = UNKNOWN, thread->since_ns = time_ns;
    thread->is_heard = true;
}

HOT Thread *occupant_of(Pairer *self, const Ring *ring) {
    Thread *thread = find(self, ring->occupant);
    return thread && thread->state == RUNNING && thread->cpu == ring->cpu ? thread : NULL;
}

static void switch_in(Pairer *self, Ring *ring, Thread *thread, int64_t time_ns) {
    Thread *occupant = occupant_of(self, ring);
    if (occupant && occupant != thread) change(self, occupant, time_ns, UNKNOWN, CUT);
    ring->occupant = thread ? thread->tid : 0;
    if (!thread) return;
    hear(thread, time_ns);
    if (thread->state == RUNNING && thread->cpu == ring->cpu) return; /* two events told of it */
    Arrival arrival = {.from_cpu = thread->cpu == ring->cpu ? 0 : thread->cpu + 1};
    /* After a longer sleep, a later wake-up may have gone unseen. */
    if (thread->state == BLOCKED && thread->woken_by &&
        (self->machine_ns || time_ns - thread->since_ns < EARLY_WAKING_NS))
        thread->state = READY, thread->woken_ns = thread->since_ns;
    if (thread->state == READY && time_ns >= thread->woken_ns) {
        arrival.ready_ns = time_ns - thread->woken_ns;
        arrival.woken_by = thread->woken_by, arrival.waker = thread->waker;
    }
    change(self, thread, time_ns, RUNNING, CUT);
    thread->cpu = ring->cpu, thread->arrival = arrival, thread->woken_by = 0;
}

static void switch_out(Pairer *self, Ring *ring, Thread *thread, int64_t time_ns, int ending) {
    ring->occupant = 0;
    if (!thread) return;
    /* One that has been watched for a while, and never came in, was there all along. */
    int64_t watched_ns = thread->since_ns ? thread->since_ns : self->machine_ns;
    if (!thread->is_heard && watched_ns && !self->blind_ns && thread->state == UNKNOWN) {
        thread->state = RUNNING;
        thread->since_ns = watched_ns > ring->last_ns ? watched_ns : ring->last_ns;
    }
    hear(thread, time_ns);
    if (thread->is_dead && ending == HAS_BLOCKED) ending = HAS_EXITED;
    thread->is_dead |= ending == HAS_EXITED;
    if (thread->state != RUNNING && thread->state != UNKNOWN && thread->cpu == ring->cpu &&
        !thread->is_dead)
        return; /* two events told of it */
    if (thread->state != RUNNING) thread->state = UNKNOWN;
    thread->cpu = ring->cpu;
    change(self, thread, time_ns, ending == WAS_PREEMPTED ? PREEMPTED : BLOCKED, ending);
    if (ending == WAS_PREEMPTED || time_ns - thread->woken_ns > EARLY_WAKING_NS)
        thread->woken_by = 0;
}

static void wake(Pairer *self, Thread *thread, int64_t time_ns, int by, int64_t waker) {
    if (!thread || (thread->state != BLOCKED && thread->state != RUNNING)) return;
    if (thread->state == BLOCKED) change(self, thread, time_ns, READY, CUT);
    thread->woken_ns = time_ns, thread->woken_by = by, thread->waker = waker;
}

static void go_blind(Pairer *self, Ring *ring, int64_t until_ns) {
    if (until_ns > self->blind_ns) self->blind_ns = until_ns;
    map_each(slot, &self->threads) {
        Thread *thread = map_pointer(slot->value);
        if (thread->state != RUNNING || thread->cpu == ring->cpu)
            change(self, thread, ring->last_ns, UNKNOWN, CUT);
    }
}

static void be_born(Pairer *self, const int32_t *ids, int64_t time_ns) {
    Thread *thread = meet(self, ids[0], ids[2]), *parent = find(self, ids[3]);
    if (!thread) return;
    change(self, thread, time_ns, UNKNOWN, CUT); /* its id may have been another's */
    *thread = (Thread){ids[0], ids[2], parent ? parent->root : 0, .cpu = -1, .is_heard = true};
    change(self, thread, time_ns, READY, CUT);
    thread->woken_ns = time_ns, thread->woken_by = BY_THREAD;
    thread->waker = key_of(ids[1], ids[3]);
}

static void take_name(Pairer *self, Ring *ring, int64_t time_ns) {
    const Record *record = &ring->next;
    int32_t pid = record->halves[2], tid = record->halves[3];
    const char *text = (const char *)record->bytes + 16;
    PyObject *name =
        Py_BuildValue("Ly#", (long long)key_of(pid, tid), text, (Py_ssize_t)strnlen(text, 16));
    self->is_short_of_memory |= !name || PyList_Append(self->names, name) < 0;
    Py_XDECREF(name);
    Thread *thread = record->flags & IS_EXEC ? meet(self, pid, tid) : NULL;
    if (!thread) return;
    /* Whichever thread called exec has the first one's id now, and its own ends unannounced. */
    Thread *caller = occupant_of(self, ring);
    if (caller && caller != thread) caller->is_dead = true;
    thread->is_dead = false;
    if (thread->is_heard) switch_in(self, ring, thread, time_ns);
}

static void apply(Pairer *self, Ring *ring) {
    const Record *record = &ring->next;
    const int32_t *ids = &record->halves[record->size / 4 - 4];
    int64_t time_ns = ring->next_ns;
    Thread *thread;
    switch (record->kind) {
    case SWITCH:
    case ANY_SWITCH:
        thread = meet(self, ids[0], ids[1]);
        if (!(record->flags & IS_OUT))
            switch_in(self, ring, thread, time_ns);
        else
            switch_out(self, ring, thread ? thread : occupant_of(self, ring), time_ns,
                       record->flags & IS_PREEMPTED ? WAS_PREEMPTED : HAS_BLOCKED);
        break;
    case WAKING: { /* the waker, the time, a length, and the tracepoint's fields */
        const uint8_t *fields = record->bytes + 28;
        int32_t wakee, pid = record->halves[2], tid = record->halves[3];
        memcpy(&wakee, fields + self->wakee_offset, sizeof wakee);
        bool is_thread = !(fields[2] & IN_INTERRUPT) && pid > 0 && tid > 0;
        wake(self, find(self, wakee), time_ns, is_thread ? BY_THREAD : BY_INTERRUPT,
             is_thread ? key_of(pid, tid) : 0);
        return;
    }
    case FORK:
        be_born(self, &record->halves[2], time_ns);
        return;
    case EXIT: /* a thread's own events end here, a little before it does */
        thread = meet(self, record->halves[2], record->halves[4]);
        if (!self->machine_ns)
            switch_out(self, ring, thread, time_ns, HAS_EXITED);
        else if (thread)
            thread->is_dead = true;
        return;
    case NAME:
        take_name(self, ring, time_ns);
        return;
    case LOST:
        self->lost += (int64_t)record->words[2];
        go_blind(self, ring, (int64_t)record->words[4]);
        return;
    default:
        return;
    }
    ring->last_ns = time_ns;
}

/* Copies the ring's next record. False if it has none. */
static bool peek(Pairer *self, Ring *ring, int64_t now_ns) {
    if (ring->full_at && ring->tail >= ring->full_at) {
        ring->full_at = 0;
        go_blind(self, ring, now_ns);
    }
    if (ring->tail >= ring->head) return false;
    Record *record = &ring->next;
    const uint64_t *words = (const uint64_t *)ring->data, mask = ring->size / 8 - 1;
    record->words[0] = words[ring->tail / 8 & mask];
    if (record->size < 24 || record->size > LONGEST_RECORD) { /* none that was asked for */
        record->size = record->size < 8 ? 8 : record->size;
        record->kind = 0;
        return true;
    }
    size_t count = record->size / 8;
    for (size_t index = 1; index < count; index++)
        record->words[index] = words[(ring->tail / 8 + index) & mask];
    /* A loss began right after the record before. */
    if (record->kind != LOST)
        ring->next_ns = (int64_t)record->words[record->kind == WAKING ? 2 : count - 1];
    return true;
}

static void sift_down(Ring **heap, size_t count, size_t place) {
    for (size_t child; (child = 2 * place + 1) < count; place = child) {
        child += child + 1 < count && heap[child + 1]->next_ns < heap[child]->next_ns;
        if (heap[place]->next_ns <= heap[child]->next_ns) return;
        Ring *lower = heap[place];
        heap[place] = heap[child], heap[child] = lower;
    }
}

HOT _Atomic uint64_t *control_word(Ring *ring, int index) {
    return (_Atomic uint64_t *)ring->memory.buf + index;
}

static PyObject *pairer_read(Pairer *self, PyObject *arguments) {
    long long until_ns, now_ns;
    if (!PyArg_ParseTuple(arguments, "LL", &until_ns, &now_ns)) return NULL;
    size_t count = 0;
    for (Ring *ring = self->rings; ring < self->rings + self->ring_count; ring++) {
        ring->head = load_acquire(control_word(ring, HEAD_WORD));
        /* The kernel owns up to a loss only once it has room again, which is too late. */
        if (!ring->full_at && ring->head - ring->tail + LONGEST_RECORD > ring->size)
            ring->full_at = ring->head, self->was_full = true;
        if (peek(self, ring, now_ns)) self->heap[count++] = ring;
    }
    for (size_t place = count; place--;) sift_down(self->heap, count, place);
    while (count && self->heap[0]->next_ns <= until_ns) {
        Ring *ring = self->heap[0];
        if (ring->next.kind) apply(self, ring);
        ring->tail += ring->next.size;
        if (!peek(self, ring, now_ns)) self->heap[0] = self->heap[--count];
        sift_down(self->heap, count, 0);
    }
    for (Ring *ring = self->rings; ring < self->rings + self->ring_count; ring++)
        store_release(control_word(ring, TAIL_WORD), ring->tail);
    if (until_ns > self->read_ns) self->read_ns = until_ns;
    if (self->is_short_of_memory) return PyErr_NoMemory();
    return PyLong_FromSize_t(self->slices.count + self->absences.count);
}

static PyObject *pairer_take(Pairer *self, PyObject *arguments) {
    long long running_ns, off_ns;
    if (!PyArg_ParseTuple(arguments, "LL", &running_ns, &off_ns)) return NULL;
    VECTOR(Thread *) gone = {0};
    map_each(slot, &self->threads) {
        Thread *thread = map_pointer(slot->value);
        int64_t age_ns = self->read_ns - thread->since_ns;
        if (thread->state == UNKNOWN) {
            if (thread->is_dead && age_ns > KEPT_DEAD_NS && vector_reserve(&gone, 1))
                gone.items[gone.count++] = thread;
        } else if (age_ns > (thread->state == RUNNING ? running_ns : off_ns)) {
            change(self, thread, self->read_ns, thread->state, CUT);
            if (thread->state == BLOCKED) thread->woken_by = 0;
        }
    }
    for (size_t index = 0; index < gone.count; index++) {
        map_delete(&self->threads, (uint32_t)gone.items[index]->tid);
        free(gone.items[index]);
    }
    vector_free(&gone);
    PyObject *taken = Py_BuildValue(
        "NNNNL", vector_to_bytes(&self->named), vector_to_bytes(&self->slices),
        vector_to_bytes(&self->absences), PyList_GetSlice(self->names, 0, PY_SSIZE_T_MAX),
        (long long)(self->lost ? self->lost : self->was_full));
    self->named.count = self->slices.count = self->absences.count = 0;
    map_free(&self->places);
    if (PyList_SetSlice(self->names, 0, PY_SSIZE_T_MAX, NULL) < 0) Py_CLEAR(taken);
    return taken;
}

static PyObject *pairer_assume(Pairer *self, PyObject *arguments) {
    int pid, tid, state, cpu;
    long long time_ns;
    if (!PyArg_ParseTuple(arguments, "iiLii", &pid, &tid, &time_ns, &state, &cpu)) return NULL;
    Thread *thread = meet(self, pid, tid);
    if (!thread) return self->is_short_of_memory ? PyErr_NoMemory() : Py_NewRef(Py_None);
    if (thread->is_dead && thread->state == UNKNOWN) *thread = (Thread){pid, tid, .cpu = -1};
    if (!thread->root) thread->root = pid;
    if (!thread->is_heard) thread->state = state, thread->cpu = cpu, thread->since_ns = time_ns;
    Py_RETURN_NONE;
}

static PyObject *pairer_forget(Pairer *self, PyObject *argument) {
    long pid = PyLong_AsLong(argument);
    map_each(slot, &self->threads) {
        Thread *thread = map_pointer(slot->value);
        if (thread->root == pid) thread->state = UNKNOWN, thread->is_dead = true;
    }
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *pairer_knows(Pairer *self, PyObject *argument) {
    long tid = PyLong_AsLong(argument);
    Thread *thread = find(self, (int32_t)tid);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(thread && !thread->is_dead);
}

static PyObject *pairer_census(Pairer *self, PyObject *Py_UNUSED(unused)) {
    PyObject *roots = PySet_New(NULL);
    int count = 0;
    map_each(slot, &self->threads) {
        const Thread *thread = map_pointer(slot->value);
        if (!roots || thread->is_dead) continue;
        count += thread->root != 0;
        PyObject *root = PyLong_FromLong(thread->root);
        if (!root || PySet_Add(roots, root) < 0) Py_CLEAR(roots);
        Py_XDECREF(root);
    }
    return Py_BuildValue("Ni", roots, count);
}

static void pairer_dealloc(Pairer *self) {
    for (size_t index = 0; index < self->ring_count; index++)
        PyBuffer_Release(&self->rings[index].memory);
    map_each(slot, &self->threads) free(map_pointer(slot->value));
    map_free(&self->threads);
    map_free(&self->places);
    vector_free(&self->named);
    vector_free(&self->slices);
    vector_free(&self->absences);
    free(self->rings);
    free(self->heap);
    Py_XDECREF(self->names);
    Py_TYPE(self)->tp_free(self);
}

static bool add_ring(Pairer *self, PyObject *description) {
    Ring *ring = &self->rings[self->ring_count];
    Py_ssize_t offset;
    if (!PyArg_ParseTuple(description, "iw*n", &ring->cpu, &ring->memory, &offset)) return false;
    self->ring_count++;
    ring->size = (uint64_t)(ring->memory.len - offset);
    if (offset <= 8 * TAIL_WORD || offset % 8 || ring->memory.len < offset + LONGEST_RECORD ||
        ring->size & (ring->size - 1))
        return PyErr_SetString(PyExc_ValueError, "that is no ring"), false;
    ring->data = (const uint8_t *)ring->memory.buf + offset;
    return true;
}

static PyObject *pairer_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(words)) {
    PyObject *rings;
    unsigned char wakee_offset;
    long long machine_ns;
    if (!PyArg_ParseTuple(arguments, "O!bL", &PyTuple_Type, &rings, &wakee_offset, &machine_ns))
        return NULL;
    if (wakee_offset > LONGEST_RECORD - 32)
        return PyErr_Format(PyExc_ValueError, "the offset is beyond any record");
    Pairer *self = (Pairer *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    size_t count = (size_t)PyTuple_GET_SIZE(rings);
    self->wakee_offset = wakee_offset, self->machine_ns = machine_ns;
    self->rings = calloc(count + 1, sizeof(Ring)), self->heap = calloc(count + 1, sizeof(Ring *));
    bool fine = self->rings && self->heap ? (self->names = PyList_New(0)) : PyErr_NoMemory();
    for (size_t index = 0; fine && index < count; index++)
        fine = add_ring(self, PyTuple_GET_ITEM(rings, index));
    if (!fine) Py_CLEAR(self);
    return (PyObject *)self;
}

static PyTypeObject PairerType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tickscope.sampler._switches.Pairer",
    .tp_basicsize = sizeof(Pairer),
    .tp_new = pairer_new,
    .tp_dealloc = (destructor)pairer_dealloc,
    .tp_methods =
        (PyMethodDef[]){
            {"read", METHOD(pairer_read), METH_VARARGS, NULL},
            {"take", METHOD(pairer_take), METH_VARARGS, NULL},
            {"assume", METHOD(pairer_assume), METH_VARARGS, NULL},
            {"forget", METHOD(pairer_forget), METH_O, NULL},
            {"knows", METHOD(pairer_knows), METH_O, NULL},
            {"census", METHOD(pairer_census), METH_NOARGS, NULL},
            {0},
        },
};

MODULE_OF_ONE_TYPE(sampler, _switches, PairerType)
