/* Automatic zones. `monitoring.c` (3.12 and later) and `profile_311.c` report the calls. */
#pragma once

#include "recorder.h"
#include "suspension.h"

typedef struct {
    _Atomic bool enabled;
    bool c_calls;
    size_t max_depth;
} AutoSettings;

SHARED AutoSettings auto_settings;

enum { AUTO_ERROR = -1, AUTO_SEEN, AUTO_UNWANTED };

int auto_push_c_call(Thread *thread, Frame *frame, PyObject *callable);
void auto_pop_c_call(Thread *thread, Frame *frame, PyObject *callable);
bool auto_pop_buried(Thread *thread, const void *frame, const void *callee);

HOT Thread *auto_thread(void) {
    return load_relaxed(&auto_settings.enabled) ? this_thread() : NULL;
}

HOT uint32_t auto_site(Thread *thread, Frame *frame) {
    PyObject *code = (PyObject *)frame_code(frame);
    return site_lookup(thread, &(SiteKey){code, Py_None, PLAIN_OPTIONS(SITE_AUTO), frame, code});
}

HOT void auto_push(Thread *thread, const void *frame, const void *callee, uint32_t site) {
    AutoCall *call = vector_push(&thread->calls);
    if (unlikely(!call)) return;
    call->frame = frame;
    call->callee = callee;
    zone_begin_at(thread, likely(thread->calls.count <= auto_settings.max_depth) ? site : 0, NULL,
                  &call->zone);
}

HOT int auto_push_frame(Thread *thread, Frame *frame) {
    uint32_t site = auto_site(thread, frame);
    if (unlikely(site & SITE_ERROR)) return AUTO_ERROR;
    if (!SITE_ID(site) && !(site & SITE_DROPPED)) return AUTO_UNWANTED;
    if (unlikely(thread->marked_code == frame_code(frame))) {
        thread->marked_code = NULL;
        site = 0;
    }
    auto_push(thread, frame, NULL, site);
    return AUTO_SEEN;
}

/* Ends the newest call if it is this one. */
HOT bool auto_pop(Thread *thread, const void *frame, const void *callee) {
    if (unlikely(!thread->calls.count)) return false;
    AutoCall *call = vector_last(&thread->calls);
    if (unlikely(call->frame != frame || call->callee != callee)) return false;
    zone_end(thread, &call->zone);
    thread->calls.count--;
    return true;
}

HOT int auto_pop_frame(Thread *thread, Frame *frame) {
    if (likely(auto_pop(thread, frame, NULL))) return AUTO_SEEN;
    /* Filtered out, begun before the recording, or buried under another greenlet's calls. */
    uint32_t site = auto_site(thread, frame);
    if (site & SITE_ERROR) return AUTO_ERROR;
    if (!SITE_ID(site) && !(site & SITE_DROPPED)) return AUTO_UNWANTED;
    auto_pop_buried(thread, frame, NULL);
    return AUTO_SEEN;
}
