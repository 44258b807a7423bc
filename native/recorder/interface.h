/* What the files behind `tickscope.h` share. Nothing of theirs that it reaches may touch Python. */
#pragma once

#include "recorder.h"

#define TICKSCOPE_INLINE_
#include "../../src/tickscope/include/tickscope.h"

SHARED const tickscope_interface interface;

/* The lowest level that `--filter` wants of a module. Commas separate its names. */
unsigned lowest_level(const char *modules);

void name_native_thread(const char *name);
COLD void introduce_native_thread(Thread *thread);

HOT Thread *native_thread(void) {
    Thread *thread = this_thread();
    if (unlikely(thread && !thread->is_known_natively)) introduce_native_thread(thread);
    return thread;
}

/* Cut between two characters if it is longer. NULL is empty. */
static inline Value c_text_value(const char *text, size_t longest) {
    size_t length = text ? strnlen(text, longest + 1) : 0;
    if (length > longest) {
        length = longest;
        for (int back = 0; back < 3 && (text[length] & 0xC0) == 0x80; back++) length--;
    }
    return text_value(text ? text : "", length);
}
