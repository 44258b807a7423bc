#include "stacks.h"

#include "sites.h"

unsigned forced_depth;

/* Known stacks by fingerprint, for all threads. An entry is one word, the fingerprint's high bits
 * and the site, so it needs no lock. One that was pushed out is just defined again. */
#define BUCKETS (1 << 16)
#define WAYS 4
static _Atomic uint64_t known[BUCKETS][WAYS];

HOT uint64_t as_entry(uint64_t fingerprint, uint32_t site) {
    return fingerprint / SUBJECT_LIMIT * SUBJECT_LIMIT | site;
}

HOT uint64_t stir(uint64_t bits) {
    __uint128_t product = (__uint128_t)bits * 0x9E3779B97F4A7C15u;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

HOT uint32_t recall(uint64_t fingerprint) {
    for (int way = 0; way < WAYS; way++) {
        uint64_t entry = load_acquire(&known[fingerprint % BUCKETS][way]);
        if ((entry ^ fingerprint) < SUBJECT_LIMIT) return (uint32_t)(entry % SUBJECT_LIMIT);
    }
    return 0;
}

static void remember(uint64_t fingerprint, uint32_t site) {
    _Atomic uint64_t *ways = known[fingerprint % BUCKETS];
    for (int way = WAYS - 1; way; way--) store_release(&ways[way], load_acquire(&ways[way - 1]));
    store_release(ways, as_entry(fingerprint, site));
}

/* By content, since the address of code that was freed is soon that of other code. */
HOT uint64_t extend(uint64_t fingerprint, const Place *place) {
    PyCodeObject *code = place->code;
    uint64_t position = (uint64_t)code->co_firstlineno << 32 | (uint32_t)place->offset;
    uint64_t own = text_hash(code->co_qualname) + 3 * text_hash(code->co_filename) +
                   bytes_hash(code->co_linetable) + position;
    return stir(fingerprint ^ own);
}

Value name_value(PyObject *text, char *buffer) {
    size_t length = 0;
    for (Py_ssize_t index = 0;
         index < PyUnicode_GET_LENGTH(text) && length + 4 <= LONGEST_NAME_BYTES; index++) {
        length += put_utf8(buffer + length, PyUnicode_READ_CHAR(text, index));
    }
    return text_value(buffer, length);
}

static uint32_t write_site(Thread *thread, const Value fields[SITE_FIELDS]) {
    uint64_t site = session_count(next_site) + 1;
    bool written =
        site < SITE_LIMIT && write_record(thread, RECORD_SITE, &site, 1, fields, SITE_FIELDS, 0);
    return written ? (uint32_t)site : 0;
}

static COLD uint32_t write_place(Thread *thread, uint64_t options, PyObject *name,
                                 const Place *place, uint32_t parent) {
    char own_name[LONGEST_NAME_BYTES], function[LONGEST_NAME_BYTES], file[LONGEST_NAME_BYTES];
    Value fields[SITE_FIELDS] = {integer_value((int64_t)options), text_value("", 0)};
    if (place) {
        fields[1] = fields[2] = name_value(place->code->co_qualname, function);
        fields[3] = name_value(place->code->co_filename, file);
        fields[4] = integer_value(code_line(place->code, place->offset));
    }
    if (name) fields[1] = name_value(name, own_name);
    bool is_frame = (options & 0xFF) == SITE_STACK;
    if (is_frame) fields[2] = stack_value(parent);
    return write_site(thread, fields);
}

COLD uint32_t define_place(Thread *thread, uint64_t options, const Place *place, uint32_t parent) {
    return write_place(thread, options, NULL, place, parent);
}

/* Sites hold for one recording, and a new one has a new epoch. */
HOT uint64_t empty_fingerprint(const Thread *thread) {
    return (thread->identity >> 32) * 0xD6E8FEB86659FD93u;
}

/* Spares the ids that a full arena would use up. */
static bool has_no_room(const Thread *thread) {
    return load_relaxed(&session.arena->full) && !load_relaxed(&session.arena->wait_when_full) &&
           thread->credit < BLOCK_WORDS / 8;
}

uint32_t named_place(Thread *thread, uint64_t options, PyObject *name, const Place *place) {
    if (!place->code) place = NULL;
    uint64_t fingerprint = stir(stir(empty_fingerprint(thread) + options) ^ text_hash(name));
    if (place) fingerprint = extend(fingerprint, place);
    uint32_t site = recall(fingerprint);
    if (!site && !has_no_room(thread) && (site = write_place(thread, options, name, place, 0)))
        remember(fingerprint, site);
    return site;
}

HOT uint64_t extend_by_value(uint64_t fingerprint, const Value *value) {
    fingerprint = stir(fingerprint + value->tag);
    if (value_type(value) != VALUE_TEXT) return stir(fingerprint ^ (uint64_t)value->integer);
    const char *next = value->text, *end = next + (value->tag >> 8);
    uint64_t word;
    for (; end - next >= 8; next += 8) {
        memcpy(&word, next, 8);
        fingerprint = stir(fingerprint ^ word);
    }
    for (word = 0; next < end; next++) word = word << 8 | (uint8_t)*next;
    return stir(fingerprint ^ word);
}

uint32_t site_of_fields(Thread *thread, const Value fields[SITE_FIELDS]) {
    uint64_t fingerprint = empty_fingerprint(thread);
    for (int index = 0; index < SITE_FIELDS; index++)
        fingerprint = extend_by_value(fingerprint, &fields[index]);
    uint32_t site = recall(fingerprint);
    if (!site && !has_no_room(thread) && (site = write_site(thread, fields)))
        remember(fingerprint, site);
    return site;
}

static COLD uint32_t define_stack(Thread *thread, const Place *places, size_t count) {
    if (has_no_room(thread)) return 0;
    uint64_t fingerprint = empty_fingerprint(thread);
    uint32_t stack = 0;
    while (count--) {
        uint32_t parent = stack;
        fingerprint = extend(fingerprint, &places[count]);
        if ((stack = recall(fingerprint))) continue;
        if (!(stack = define_place(thread, PLAIN_OPTIONS(SITE_STACK), &places[count], parent)))
            break;
        remember(fingerprint, stack);
    }
    return stack;
}

uint32_t stack_intern(Thread *thread, const Place *places, size_t count) {
    if (!count) return 0;
    uint64_t fingerprint = empty_fingerprint(thread);
    for (size_t index = count; index--;) fingerprint = extend(fingerprint, &places[index]);
    uint32_t stack = recall(fingerprint);
    if (unlikely(!stack) && !(stack = define_stack(thread, places, count)))
        count_loss(dropped_events);
    return stack;
}

size_t stack_walk(PyThreadState *state, Place *places, size_t depth) {
    size_t count = 0;
    for (Frame *frame = state ? current_frame(state) : NULL; frame && count < depth;
         frame = frame_caller(frame)) {
        Place place = {frame_code(frame), frame_offset(frame)};
        if (likely(frame_has_started(frame, place.offset))) places[count++] = place;
    }
    return count;
}

uint32_t stack_of(Thread *thread, PyThreadState *state, unsigned depth) {
    Place places[DEEPEST_STACK];
    return stack_intern(thread, places, stack_walk(state, places, depth));
}

/* Addresses stand for the same code until any code is freed. */
#define RECENT_SLOTS (1 << 15)
static _Atomic uint64_t recent[RECENT_SLOTS], freed_code_count;
static destructor free_code;

static void count_freed_code(PyObject *code) {
    atomic_fetch_add(&freed_code_count, 1);
    free_code(code);
}

void stacks_watch_code(void) {
    if (free_code) return;
    free_code = PyCode_Type.tp_dealloc;
    atomic_thread_fence(memory_order_release);
    PyCode_Type.tp_dealloc = count_freed_code;
}

uint64_t stacks_generation(const Thread *thread) {
    return stir(empty_fingerprint(thread) + load_acquire(&freed_code_count));
}

uint32_t stack_of_quickly(Thread *thread, PyThreadState *state, unsigned depth) {
    Frame *innermost = state ? current_frame(state) : NULL, *frame = innermost;
    uint64_t fingerprint = stacks_generation(thread);
    for (unsigned left = depth; frame && left; frame = frame_caller(frame), left--)
        fingerprint = stir(fingerprint ^ frame_position(frame));
    uint64_t entry = load_acquire(&recent[fingerprint % RECENT_SLOTS]);
    if (likely((entry ^ fingerprint) < SUBJECT_LIMIT)) return (uint32_t)(entry % SUBJECT_LIMIT);

    unsigned started = 0; /* the stack must end where the fingerprint does */
    for (Frame *inner = innermost; inner != frame; inner = frame_caller(inner))
        started += frame_has_started(inner, frame_offset(inner));
    uint32_t stack = stack_of(thread, state, started);
    if (stack) store_release(&recent[fingerprint % RECENT_SLOTS], as_entry(fingerprint, stack));
    return stack;
}

/* Not from the resolver: a collection's zone must run no Python code. */
static uint32_t stack_key(Thread *thread) {
    static _Atomic uint64_t cached; /* epoch << 32 | site */
    uint64_t key = load_acquire(&cached), epoch = thread->identity >> 32;
    if (key >> 32 == epoch) return (uint32_t)key;
    Value fields[SITE_FIELDS] = {integer_value(PLAIN_OPTIONS(SITE_BUILTIN_KEY)),
                                 text_value("stack_id", strlen("stack_id"))};
    uint32_t site = write_site(thread, fields);
    if (site) store_release(&cached, epoch << 32 | site);
    return site;
}

void zone_begin_with_stack(Thread *thread, uint32_t site, unsigned depth, ZoneRef *zone) {
    Value stack = stack_value(stack_of(thread, thread_state(), depth));
    uint32_t key = stack.integer ? stack_key(thread) : 0;
    zone_begin(thread, site, zone);
    if (!zone->identity || !stack.integer) return;
    uint64_t head[] = {zone->identity << 32 | key, zone->serial};
    if (!key || !write_record(thread, RECORD_ATTRIBUTE, head, 2, &stack, 1, 0))
        count_loss(dropped_events);
}

static PyObject *force_stacks(PyObject *Py_UNUSED(module), PyObject *arguments) {
    unsigned char depth;
    if (!PyArg_ParseTuple(arguments, "b", &depth)) return NULL;
    forced_depth = depth;
    Py_RETURN_NONE;
}

int stacks_init(PyObject *module) {
    static PyMethodDef functions[] = {{"force_stacks", force_stacks, METH_VARARGS, NULL}, {0}};
    return PyModule_AddFunctions(module, functions);
}
