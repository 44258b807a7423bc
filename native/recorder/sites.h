/* Site ids: a per-thread cache in front of the Python resolver (`recorder/sites.py`). */
#pragma once

#include "../common/map.h"
#include "stacks.h"

/* clang-format off */
#define SITE_KINDS(X) \
    X(ZONE) X(FUNCTION) X(AUTO) X(C_CALL) X(GC) X(IMPORT) X(MESSAGE) X(PLOT) X(FRAME) \
    X(FRAME_SPAN) X(SECTION) X(KEY) X(BUILTIN_KEY) X(GENERATOR) X(POOL) X(STACK) X(LOCK) \
    X(FLOW)
/* clang-format on */

enum {
#define DECLARE_KIND(name) SITE_##name,
    SITE_KINDS(DECLARE_KIND)
#undef DECLARE_KIND
};

/* Options: 8 bits of kind, 8 of level, 16 of style, and the colour plus one (0 for none).
 * The style of a zone is the depth of its stack. */
#define LEVEL_INFO 2
#define LEVEL_FATAL 5
HOT uint64_t site_options(unsigned kind, unsigned level, unsigned style, uint32_t color) {
    return kind | level << 8 | style << 16 | (uint64_t)color << 32;
}
HOT unsigned asked_depth(uint64_t options) { return options >> 16 & 0xFF; }
#define PLAIN_OPTIONS(kind) site_options(kind, LEVEL_INFO, 0, 0)

/* A lookup gives an id and flags. Id 0 means that nothing is to be recorded. */
#define SITE_LIMIT (1u << 27)
#define SITE_ID(site) ((site) & (SITE_LIMIT - 1))
#define SITE_WITH_STACK (1u << 27)
#define SITE_NEEDS_OWNER (1u << 28) /* the zone may outlive the frame's turn on the thread */
#define SITE_IN_EXIT_STACK (1u << 29)
#define SITE_DROPPED (1u << 30) /* there was no room for the definition */
#define SITE_ERROR (1u << 31)   /* an exception is set */

typedef struct {
    const void *place; /* tells sites with the same name and options apart */
    PyObject *name;    /* an exact str, or None */
    uint64_t options;
    Frame *frame;      /* where the site is in the source, or NULL */
    PyObject *subject; /* what it stands for, if not that frame's code, or NULL */
} SiteKey;

SHARED _Atomic uint32_t site_generation;

uint32_t site_resolve(Thread *thread, const SiteKey *key, uint32_t hash);
uint32_t site_resolve_uncached(Thread *thread, const SiteKey *key);
void site_cache_free(Thread *thread);
int thread_introduce(Thread *thread);
bool is_entering_helper(PyCodeObject *code);
int sites_init(void);

HOT uint32_t site_hash(const SiteKey *key) {
    uint64_t name_hash = 0;
    if (key->name != Py_None) {
        Py_hash_t cached = ((PyASCIIObject *)key->name)->hash;
        name_hash = (uint64_t)(likely(cached != -1) ? cached : PyObject_Hash(key->name));
    }
    return (uint32_t)(((uintptr_t)key->place + name_hash + key->options) * 0x9E3779B97F4A7C15u >>
                      32);
}

HOT uint32_t site_lookup(Thread *thread, const SiteKey *key) {
    uint32_t hash = site_hash(key);
    if (likely(thread->site_generation == load_relaxed(&site_generation))) {
        for (uint32_t index = hash;; index++) {
            const CachedSite *slot = &thread->sites[index & thread->site_mask];
            if (likely(slot->place == key->place && slot->name == key->name &&
                       slot->options == key->options)) {
                return slot->site;
            }
            if (!slot->name || slot->hash == hash) break;
        }
    }
    SiteKey copy = *key; /* lets the compiler keep the caller's key in registers */
    return site_resolve(thread, &copy, hash);
}

HOT uint32_t site_here(Thread *thread, Frame *frame, PyObject *name, uint64_t options) {
    const void *place = frame ? frame_instruction(frame) : NULL;
    return site_lookup(thread, &(SiteKey){place, name, options, frame, NULL});
}

HOT uint32_t site_named(Thread *thread, PyObject *name, uint64_t options) {
    return site_lookup(thread, &(SiteKey){NULL, name, options, NULL, NULL});
}

/* Begins a zone at a looked-up site, or counts why not. `options` may be NULL. */
HOT void zone_begin_at(Thread *thread, uint32_t site, const uint64_t *options, ZoneRef *zone) {
    uint32_t id = site & (SITE_WITH_STACK | (SITE_LIMIT - 1));
    if (likely(id - 1 < SITE_LIMIT - 1)) { /* one test for both an id and no stack */
        zone_begin(thread, id, zone);
    } else if (SITE_ID(site)) {
        unsigned depth = stack_depth(options ? asked_depth(*options) : 0);
        zone_begin_with_stack(thread, SITE_ID(site), depth, zone);
    } else {
        if (site & SITE_DROPPED) count_loss(dropped_zones);
        *zone = (ZoneRef){0};
    }
}
