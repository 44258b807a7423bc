#include "sites.h"

#include "callbacks.h"

#define FIRST_CAPACITY 16
#define LARGEST_CAPACITY (1u << 17)

/* Starts above a new thread's 0, so that its empty cache is never read. */
_Atomic uint32_t site_generation = 1;

static PyObject *enter_name, *async_enter_name, *exit_stack_name, *async_exit_stack_name;

int sites_init(void) {
    enter_name = PyUnicode_InternFromString("__enter__");
    async_enter_name = PyUnicode_InternFromString("__aenter__");
    exit_stack_name = PyUnicode_InternFromString("enter_context");
    async_exit_stack_name = PyUnicode_InternFromString("enter_async_context");
    return PyErr_Occurred() ? -1 : 0;
}

/* Whether this code enters context managers on behalf of its caller. */
bool is_entering_helper(PyCodeObject *code) {
    PyObject *name = code->co_name;
    return name == enter_name || name == async_enter_name || name == exit_stack_name ||
           name == async_exit_stack_name;
}

void site_cache_free(Thread *thread) {
    free(thread->sites);
    thread->sites = NULL;
    thread->site_mask = thread->site_count = thread->site_generation = 0;
}

static void put(CachedSite *slots, uint32_t mask, const CachedSite *site) {
    uint32_t index = site->hash;
    while (slots[index & mask].name) index++;
    slots[index & mask] = *site;
}

static void remember(Thread *thread, const CachedSite *site, uint32_t generation) {
    if (thread->site_generation != generation || thread->site_count * 2 >= LARGEST_CAPACITY) {
        site_cache_free(thread);
    }
    if (thread->site_count * 2 >= thread->site_mask) {
        uint32_t capacity = thread->sites ? (thread->site_mask + 1) * 2 : FIRST_CAPACITY;
        CachedSite *slots = calloc(capacity, sizeof *slots);
        if (!slots) return;
        for (uint32_t index = 0; thread->sites && index <= thread->site_mask; index++) {
            if (thread->sites[index].name) put(slots, capacity - 1, &thread->sites[index]);
        }
        free(thread->sites);
        thread->sites = slots;
        thread->site_mask = capacity - 1;
        thread->site_generation = generation;
    }
    put(thread->sites, thread->site_mask, site);
    thread->site_count++;
}

/* Names built at run time are new objects each time, so they are compared by content. */
static const CachedSite *find_equal(Thread *thread, const SiteKey *key, uint32_t hash) {
    if (thread->site_generation != load_relaxed(&site_generation)) return NULL;
    for (uint32_t index = hash; thread->sites[index & thread->site_mask].name; index++) {
        const CachedSite *slot = &thread->sites[index & thread->site_mask];
        if (slot->hash != hash || slot->place != key->place || slot->options != key->options) {
            continue;
        }
        if (slot->name == key->name || (slot->name != Py_None && key->name != Py_None &&
                                        PyUnicode_Compare(slot->name, key->name) == 0)) {
            return slot;
        }
    }
    return NULL;
}

int thread_introduce(Thread *thread) {
    if (thread->named || is_finalizing()) return 0;
    thread->named = true; /* a collection inside the callback must not call it again */
    PyObject *known = call_quietly(callbacks.name_thread, NULL, 0, NULL);
    thread->named = known == Py_True;
    Py_XDECREF(known);
    return known ? 0 : -1;
}

static uint32_t frame_flags(Frame *frame) {
    if (!frame) return 0;
    PyCodeObject *code = frame_code(frame);
    if (code->co_name == exit_stack_name) return SITE_NEEDS_OWNER | SITE_IN_EXIT_STACK;
    return frame_is_generator(frame) || is_entering_helper(code) ? SITE_NEEDS_OWNER : 0;
}

/* Automatic zones have none: the zones around them say the same. */
static uint32_t stack_flag(uint64_t options) {
    unsigned kind = options & 0xFF;
    bool is_zone = kind == SITE_ZONE || kind == SITE_FUNCTION || kind == SITE_IMPORT;
    return is_zone && stack_depth(asked_depth(options)) ? SITE_WITH_STACK : 0;
}

static PyObject *ask_resolver(const SiteKey *key) {
    Frame *frame = key->frame;
    PyObject *subject = key->subject ? key->subject
                        : frame      ? (PyObject *)frame_code(frame)
                                     : Py_None;
    PyThreadState_EnterTracing(thread_state()); /* so that `--memory` passes over these */
    PyObject *line = PyLong_FromLong(frame && !key->subject ? frame_line(frame) : 0);
    PyObject *options = PyLong_FromUnsignedLongLong(key->options);
    PyThreadState_LeaveTracing(thread_state());
    PyObject *globals = frame && frame->f_globals ? frame->f_globals : Py_None;
    PyObject *arguments[] = {subject, line, key->name, options, globals};
    PyObject *answer = line && options ? call_quietly(callbacks.resolve, arguments, 5, NULL) : NULL;
    Py_XDECREF(line);
    Py_XDECREF(options);
    return answer;
}

/* `kept_name` is borrowed from the resolver, or NULL if the answer must not be cached. */
static uint32_t resolve(Thread *thread, const SiteKey *key, PyObject **kept_name) {
    *kept_name = NULL;
    uint64_t identity = thread->identity;
    PyObject *answer = thread_introduce(thread) == 0 ? ask_resolver(key) : NULL, *name;
    int id;
    bool answered = answer && PyArg_ParseTuple(answer, "iO", &id, &name);
    Py_XDECREF(answer);
    /* Late in shutdown the resolver's own modules are gone, which is not the program's fault. */
    if (!answered) return is_finalizing() ? (PyErr_Clear(), 0) : SITE_ERROR;
    /* Other code ran meanwhile, and may have stopped the recording or forked. */
    if (thread->identity != identity || !is_current(identity)) return 0;
    if (id < 0) return SITE_DROPPED;
    *kept_name = name;
    return (uint32_t)id | frame_flags(key->frame) | (id ? stack_flag(key->options) : 0);
}

uint32_t site_resolve_uncached(Thread *thread, const SiteKey *key) {
    PyObject *kept_name;
    return resolve(thread, key, &kept_name);
}

uint32_t site_resolve(Thread *thread, const SiteKey *key, uint32_t hash) {
    const CachedSite *equal = find_equal(thread, key, hash);
    if (equal) return equal->site;
    uint32_t generation = load_relaxed(&site_generation);
    PyObject *kept_name;
    uint32_t site = resolve(thread, key, &kept_name);
    if (kept_name && generation == load_relaxed(&site_generation)) {
        remember(thread, &(CachedSite){key->place, kept_name, key->options, hash, site},
                 generation);
    }
    return site;
}
