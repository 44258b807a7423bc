/* The record of one allocation or free. */
#pragma once

#include "stream.h"

HOT void write_memory_record(Thread *thread, unsigned type, uint32_t pool, uint64_t address,
                             uint64_t size, uint32_t stack) {
    uint32_t count = RECORD_HEAD_WORDS + (is_allocation(type) ? 3 : 2);
    if (likely(thread->credit >= count)) {
        thread->credit -= count;
    } else if (!stream_reserve(thread, count)) {
        count_loss(dropped_events);
        return;
    }
    thread->ticks = now_ticks();
    uint64_t words[] = {make_word(WORD_RECORD, RECORD_MEMORY, count - 1), thread->ticks,
                        make_word(type, pool, stack), address, size};
    if (unlikely(thread->used + count > BLOCK_WORDS)) {
        thread->unwritten = count;
        stream_write(thread, words, count * sizeof *words);
        return;
    }
    for (uint32_t index = 0; index < count; index++)
        thread->block->words[thread->used + index] = words[index];
    store_release(&thread->block->used, thread->used += count);
}
