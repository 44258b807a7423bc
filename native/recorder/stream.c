/* The slow paths of writing a stream: claiming blocks, long records, and a full arena. */
#include "stream.h"

#include <unistd.h>

/* A collector this silent is dead or stopped, and is not waited for. */
#define SILENCE_LIMIT_NS 2000000000
#define WAIT_STEP_NS 200000

/* The lowest free block, so that the same few pages stay warm. 0 if there is none. */
static uint32_t try_claim(Arena *arena, uint32_t block_count) {
    if (load_relaxed(&arena->full)) return 0;
    for (uint32_t group = 0; group * 64 < block_count; group++) {
        uint64_t taken = load_relaxed(&arena->claimed[group]);
        if (group == 0) taken |= block_bit(FIRST_BLOCK) - 1;
        while (~taken) {
            uint32_t index = group * 64 + (uint32_t)__builtin_ctzll(~taken);
            if (index >= block_count) break;
            uint64_t before = atomic_fetch_or(&arena->claimed[group], block_bit(index));
            if (!(before & block_bit(index))) return index;
            taken |= before;
        }
    }
    store_relaxed(&arena->full, 1); /* spares everyone the search until blocks are freed */
    return 0;
}

/* Waits for room if the user asked for that and a collector is at work. */
static bool wait_for_room(Arena *arena, uint64_t *waiting_since) {
    if (!load_relaxed(&arena->wait_when_full)) return false;
    uint64_t now = monotonic_ns();
    if ((int64_t)(now - load_relaxed(&arena->heartbeat_ns)) > SILENCE_LIMIT_NS) return false;
    if (!*waiting_since) *waiting_since = now;
    if (now - *waiting_since > SILENCE_LIMIT_NS) {
        /* Idle threads hold every block, so none will ever come free. */
        store_relaxed(&arena->wait_when_full, 0);
        return false;
    }
    nanosleep(&(struct timespec){0, WAIT_STEP_NS}, NULL);
    atomic_fetch_add(&arena->waited_ns, monotonic_ns() - now);
    return true;
}

static bool add_block(Thread *thread) {
    Arena *arena = session.arena;
    uint32_t index, block_count = session.block_count;
    uint64_t waiting_since = 0;
    do {
        if (!is_current(thread->identity)) return false;
        if (load_relaxed(&arena->state) != STATE_RECORDING) {
            uint32_t epoch = (uint32_t)(thread->identity >> 32); /* and not the next recording's */
            atomic_compare_exchange_strong(&session.epoch, &epoch, 0);
            return false;
        }
        index = try_claim(arena, block_count);
    } while (!index && wait_for_room(arena, &waiting_since));
    if (!index) return false;

    Block *block = arena_block(arena, index);
    store_relaxed(&block->used, 0);
    store_relaxed(&block->next, 0);
    thread->credit += BLOCK_WORDS;
    if (thread->last_block) {
        store_release(&thread->last_block->next, index);
    } else {
        block->stream = (uint32_t)thread->identity;
        block->process = session.process;
        block->os_thread = (uint32_t)PyThread_get_thread_native_id();
        block->position = 0;
        block->ticks = block->serial = 0;
        atomic_fetch_or(&arena->heads[index / 64], block_bit(index));
        thread->block = block;
        thread->used = 0;
        thread->credit -= RECORD_HEAD_WORDS; /* for RECORD_THREAD_END */
    }
    thread->last_block = block;
    return true;
}

bool stream_reserve(Thread *thread, size_t words) {
    if (thread->credit < (int64_t)words) {
        int saved_errno = errno;
        thread->credit += atomic_exchange(&thread->refunded, 0);
        while (thread->credit < (int64_t)words && add_block(thread)) continue;
        errno = saved_errno;
        if (thread->credit < (int64_t)words) return false;
    }
    thread->credit -= (int64_t)words;
    return true;
}

void stream_refund(Thread *origin, uint64_t identity, int64_t words) {
    if (is_current(identity) && origin->identity == identity)
        atomic_fetch_add(&origin->refunded, words);
}

/* Fails only if the arena was taken away or overwritten. */
static bool leave_full_block(Thread *thread) {
    if (thread->used < BLOCK_WORDS) return true;
    uint32_t next = load_relaxed(&thread->block->next);
    if (next < FIRST_BLOCK || next >= session.block_count) return false;
    Block *block = arena_block(session.arena, next);
    atomic_thread_fence(memory_order_acquire); /* so that it is not the next recording's arena */
    if (!is_current(thread->identity)) return false;
    thread->block = block;
    thread->used = 0;
    return true;
}

void stream_write(Thread *thread, const void *bytes, size_t length) {
    while (length && leave_full_block(thread)) {
        size_t room = (BLOCK_WORDS - thread->used) * sizeof(uint64_t);
        size_t part = length < room ? length : room;
        memcpy(&thread->block->words[thread->used], bytes, part);
        thread->used += (uint32_t)words_for(part);
        store_release(&thread->block->used, thread->used);
        thread->unwritten -= words_for(part);
        bytes = (const char *)bytes + part;
        length -= part;
    }
}

void stream_start_record(Thread *thread, unsigned type, size_t words) {
    thread->unwritten = RECORD_HEAD_WORDS + words;
    thread->ticks = now_ticks();
    uint64_t head[RECORD_HEAD_WORDS] = {make_word(WORD_RECORD, type, 1 + words), thread->ticks};
    stream_write(thread, head, sizeof head);
}

COLD void zone_begin_slowly(Thread *thread, uint32_t site, ZoneRef *zone) {
    if (!stream_reserve(thread, RECORD_HEAD_WORDS + 1 + END_WORDS)) {
        count_loss(dropped_zones);
        *zone = (ZoneRef){0};
        return;
    }
    stream_start_record(thread, RECORD_CLOCK, 0);
    *zone = (ZoneRef){thread->identity, thread->serial++, thread, 0};
    uint64_t word = make_word(WORD_BEGIN, site, 0);
    thread->unwritten = 1;
    stream_write(thread, &word, sizeof word);
}

static void write_zone_record(Thread *thread, unsigned type, const ZoneRef *zone) {
    uint64_t body[] = {zone->identity << 32 | zone->step, zone->serial};
    stream_start_record(thread, type, 2);
    stream_write(thread, body, sizeof body);
}

COLD void zone_end_slowly(ZoneRef *zone) {
    Thread *thread = this_thread();
    if (!thread || !is_current(zone->identity)) return;
    if (thread->identity != zone->identity) {
        stream_refund(zone->origin, zone->identity, END_WORDS);
        if (!stream_reserve(thread, END_WORDS)) {
            count_loss(dropped_events);
            return;
        }
    }
    write_zone_record(thread, RECORD_END, zone);
}

void zone_step(ZoneRef *zone, unsigned record_type) {
    Thread *thread = is_current(zone->identity) ? this_thread() : NULL;
    if (!thread) return;
    if (!stream_reserve(thread, END_WORDS)) {
        count_loss(dropped_events);
        return;
    }
    write_zone_record(thread, record_type, zone);
    zone->step++;
}
