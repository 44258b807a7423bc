/* The functions of `tickscope.h`. Their callers may have no GIL, and no Python thread at all. */
#include "interface.h"

#include <math.h>

#include "memory_record.h"

#define LONGEST_SITE_TEXT 4096
#define OWN_TOKENS ((uint64_t)1 << 62) /* far from those of Python's intervals */

typedef struct {
    uint64_t identity, token;
    Thread *origin;
    uint32_t site;
} OpenSpan;

_Static_assert(sizeof(ZoneRef) <= sizeof(tickscope_zone) && !offsetof(ZoneRef, identity), "");
_Static_assert(sizeof(OpenSpan) <= sizeof(tickscope_span), "");

/* A lookup's answer, as in `sites.h`. `at` may be NULL. */
static uint32_t find_site(Thread *thread, uint64_t options, const char *name,
                          const tickscope_site *at) {
    Value fields[SITE_FIELDS] = {integer_value((int64_t)options),
                                 c_text_value(name, LONGEST_SITE_TEXT)};
    if (at && at->function) fields[2] = c_text_value(at->function, LONGEST_SITE_TEXT);
    if (at && at->file) {
        fields[3] = c_text_value(at->file, LONGEST_SITE_TEXT);
        fields[4] = integer_value(at->line > 0 ? at->line : 0);
    }
    uint32_t site = site_of_fields(thread, fields);
    return site ? site : SITE_DROPPED;
}

static uint32_t plain_site(Thread *thread, unsigned kind, const char *name) {
    return find_site(thread, PLAIN_OPTIONS(kind), name, NULL);
}

static uint32_t judge_site(Thread *thread, unsigned kind, const tickscope_site *at,
                           const char *name) {
    unsigned level = at->level < 0 ? 0 : at->level > LEVEL_FATAL ? LEVEL_FATAL : at->level;
    if (level < lowest_level(at->module_name)) return 0;
    uint32_t color = at->color < 0 ? 0 : (at->color & 0xFFFFFF) + 1;
    if (!name) name = at->name ? at->name : at->function;
    return find_site(thread, site_options(kind, level, 0, color), name, at);
}

/* A site caches epoch << 32 | id, with this bit if the id is a message's. */
#define OF_MESSAGE (1u << 31)

static COLD uint32_t resolve_site(Thread *thread, tickscope_site *at, uint32_t use) {
    uint32_t site = judge_site(thread, use ? SITE_MESSAGE : SITE_ZONE, at, NULL);
    if (site != SITE_DROPPED)
        __atomic_store_n(&at->cache_, thread->identity >> 32 << 32 | use | site, __ATOMIC_RELEASE);
    return site;
}

HOT uint32_t cached_site(Thread *thread, tickscope_site *at, uint32_t use) {
    uint64_t site =
        __atomic_load_n(&at->cache_, __ATOMIC_ACQUIRE) ^ (thread->identity >> 32 << 32 | use);
    return likely(site < SITE_LIMIT) ? (uint32_t)site : resolve_site(thread, at, use);
}

static int is_recording(void) { return session_is_live(); }

HOT void begin_at(Thread *thread, uint32_t site, tickscope_zone *zone) {
    if (likely(site - 1 < SITE_LIMIT - 1)) {
        zone_begin(thread, site, (ZoneRef *)zone);
    } else {
        if (site) count_loss(dropped_zones);
        ((ZoneRef *)zone)->identity = 0;
    }
}

static void begin(tickscope_zone *zone, tickscope_site *at) {
    Thread *thread = native_thread();
    begin_at(thread, thread ? cached_site(thread, at, 0) : 0, zone);
}

static void begin_named(tickscope_zone *zone, tickscope_site *at, const char *name) {
    Thread *thread = native_thread();
    begin_at(thread, thread ? judge_site(thread, SITE_ZONE, at, name) : 0, zone);
}

static void end(tickscope_zone *zone) {
    zone_end(locals.thread, (ZoneRef *)zone);
    ((ZoneRef *)zone)->identity = 0;
}

static Value counted_text(const char *text) {
    Value value = c_text_value(text, MAX_TEXT_BYTES);
    if (value.text[value.tag >> 8]) count_loss(cut_texts);
    return value;
}

static Value number_value(double number) {
    bool is_whole = fabs(number) < 0x1p53 && number == (double)(int64_t)number;
    return is_whole ? integer_value((int64_t)number) : (Value){.tag = VALUE_FLOAT, .real = number};
}

static void annotate(ZoneRef *zone, const char *key, Value value) {
    Thread *thread = native_thread();
    if (!thread || !is_current(zone->identity)) return;
    uint32_t site = SITE_ID(plain_site(thread, SITE_BUILTIN_KEY, key));
    uint64_t head[] = {zone->identity << 32 | site, zone->serial};
    if (!site || !write_record(thread, RECORD_ATTRIBUTE, head, 2, &value, 1, 0))
        count_loss(dropped_events);
    if (thread->identity != zone->identity) zone_step(zone, RECORD_TOUCH);
}

static bool is_open(tickscope_zone *zone) { return is_current(((ZoneRef *)zone)->identity); }

static void add_text(tickscope_zone *zone, const char *text) {
    if (is_open(zone)) annotate((ZoneRef *)zone, "text", counted_text(text));
}

static void set_label(tickscope_zone *zone, const char *label) {
    if (is_open(zone)) annotate((ZoneRef *)zone, "label", counted_text(label));
}

static void set_value(tickscope_zone *zone, double value) {
    if (is_open(zone)) annotate((ZoneRef *)zone, "value", number_value(value));
}

static void mark_by_name(unsigned type, unsigned kind, const char *name, Value value) {
    Thread *thread = native_thread();
    if (thread) write_mark(thread, type, plain_site(thread, kind, name), &value, 1, 0);
}

static void frame(const char *name) {
    mark_by_name(MARK_FRAME, SITE_FRAME, name ? name : "main", (Value){.tag = VALUE_NONE});
}

static void plot(const char *name, double value) {
    mark_by_name(MARK_PLOT, SITE_PLOT, name, number_value(value));
}

static void begin_frame(tickscope_span *span, const char *name) {
    static _Atomic uint64_t next_token = OWN_TOKENS;
    OpenSpan *open = (OpenSpan *)span;
    *open = (OpenSpan){.origin = native_thread()};
    if (!open->origin) return;
    open->site = plain_site(open->origin, SITE_FRAME_SPAN, name);
    open->token = atomic_fetch_add(&next_token, 1);
    Value token = integer_value((int64_t)open->token);
    if (write_mark(open->origin, MARK_OPEN, open->site, &token, 1, CLOSE_WORDS))
        open->identity = open->origin->identity;
}

static void end_frame(tickscope_span *span) {
    OpenSpan *open = (OpenSpan *)span;
    Thread *thread = native_thread();
    if (thread && is_current(open->identity)) {
        stream_refund(open->origin, open->identity, CLOSE_WORDS);
        Value token = integer_value((int64_t)open->token);
        write_mark(thread, MARK_CLOSE, open->site, &token, 1, 0);
    }
    open->identity = 0;
}

static void message(tickscope_site *at, const char *text) {
    Thread *thread = native_thread();
    uint32_t site = thread ? cached_site(thread, at, OF_MESSAGE) : 0;
    if (!site) return;
    Value value = counted_text(text);
    write_mark(thread, MARK_MESSAGE, site, &value, 1, 0);
}

/* NULL is what a failed allocation gives, and what anyone may free. */
static void mark_memory(unsigned type, uintptr_t address, size_t size, const char *pool) {
    Thread *thread = address ? native_thread() : NULL;
    if (!thread) return;
    uint32_t site = SITE_ID(plain_site(thread, SITE_POOL, pool ? pool : "default"));
    if ((int64_t)size < 0) {
        count_loss(bad_values);
    } else if (site) {
        write_memory_record(thread, type, site, address, size, 0);
    } else {
        count_loss(dropped_events);
    }
}

static void allocated(uintptr_t address, size_t size, const char *pool) {
    mark_memory(MARK_ALLOCATE, address, size, pool);
}

static void freed(uintptr_t address, const char *pool) { mark_memory(MARK_FREE, address, 0, pool); }

const tickscope_interface interface = {
    .is_recording = is_recording,
    .begin = begin,
    .begin_named = begin_named,
    .end = end,
    .text = add_text,
    .label = set_label,
    .value = set_value,
    .frame = frame,
    .begin_frame = begin_frame,
    .end_frame = end_frame,
    .plot = plot,
    .message = message,
    .allocated = allocated,
    .freed = freed,
    .name_thread = name_native_thread,
};
