/* What the recorder's source files offer to the module and to each other. */
#pragma once

#include "sites.h"

struct Fiber;

/* Each adds its types and functions to the module. */
int zone_init(PyObject *module);
int marked_init(PyObject *module);
int proxies_init(PyObject *module);
int images_init(PyObject *module);
int parameters_init(PyObject *module);
int marks_init(PyObject *module);
int places_init(PyObject *module);
int runtime_init(PyObject *module);
int auto_init(PyObject *module);
int tracer_init(PyObject *module);
int generators_init(PyObject *module);
int fibers_init(PyObject *module);
int tasks_init(PyObject *module);
int greenlets_init(PyObject *module);
int flows_init(PyObject *module);
int gil_init(PyObject *module);
int failures_init(PyObject *module);
int allocators_init(PyObject *module);
int locks_init(PyObject *module);
int standard_locks_init(PyObject *module);
int interface_init(PyObject *module);
int intercepts_init(PyObject *module);
int direct_call_init(void);

/* Sets `extra` words aside, such as these for an interval's close. Counts a mark that it drops. */
#define CLOSE_WORDS (RECORD_HEAD_WORDS + 3)
bool write_mark(Thread *thread, uint64_t type, uint32_t site, const Value *values, size_t count,
                size_t extra);

/* `site` is as it was looked up. -1 if an exception is set. */
int write_message_at(Thread *thread, uint32_t site, PyObject *object, unsigned depth);

/* The cheapest way to call a Python function from C. */
vectorcallfunc quickest_call(PyObject *function);

/* A callable that runs inside a zone. */
typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    PyObject *function;
    vectorcallfunc own_call; /* what `function` had, for `--zone` to put back */
    vectorcallfunc call;     /* runs `function` */
    const void *code;        /* of the Python function behind it, if there is one */
    _Atomic uint64_t site;   /* epoch << 32 | site */
    PyObject *name;
    uint64_t options;
    PyObject *bind_arguments; /* gives the (name, value) pairs to record, or NULL */
    int mode;
    PyObject *weak_references;
} Marked;

enum {
    MODE_CALL,
    MODE_RESUMABLE,       /* returns a generator or coroutine, and runs nothing before that */
    MODE_MAYBE_RESUMABLE, /* another decorator stands between us and such a function */
    MODE_IMPOSED = 4,     /* a flag: marked by `--zone`, so our own Python code may call it too */
    MODE_FIBER = 8,       /* a flag: each call is a fiber, not a zone */
};

bool is_marked(PyObject *object);
uint32_t marked_resolve(Marked *marked, Thread *thread);
int write_arguments(const ZoneRef *zone, PyObject *pairs);

HOT uint32_t marked_site(Marked *marked, Thread *thread) {
    uint64_t cached = load_relaxed(&marked->site);
    if (likely(cached >> 32 == thread->identity >> 32 && thread->named)) return (uint32_t)cached;
    return marked_resolve(marked, thread);
}

bool is_resumable(PyObject *object);
/* Wraps a generator, coroutine or async generator. Takes over `inner` and `begun`. */
PyObject *proxy_new(Marked *marked, PyObject *inner, const ZoneRef *begun, PyObject *arguments);
/* The same for one whose steps are the turns of a fiber, which it takes over too. */
PyObject *proxy_in_fiber(PyObject *inner, struct Fiber *fiber);
PyObject *behind_proxies(PyObject *object);

/* A call through C uses stack that a plain Python call does not. */
HOT bool stack_is_deep(void) {
    return unlikely((uintptr_t)__builtin_frame_address(0) - 1 < locals.stack_deep - 1);
}
PyObject *deep_call(vectorcallfunc function, PyObject *self, PyObject *const *arguments,
                    size_t count, PyObject *keywords);
int deep_call_enter(void); /* returns what `deep_call_leave` takes, or -1 */
void deep_call_leave(int refund);
