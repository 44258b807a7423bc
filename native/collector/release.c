/* Giving back the blocks whose events are in the file.
 *
 * It is planned first and then carried out, so that another collector can finish it from the plan,
 * wherever this one dies. That costs one block at most.
 */
#include "drain.h"

/* Where a collector is to take up a stream. */
typedef struct {
    uint32_t old_head, head; /* the second is 0 once the stream has ended */
    uint32_t stream, process, os_thread, position;
    uint64_t ticks, serial;
} Move;

typedef struct {
    VECTOR(Move) moves;
    VECTOR(uint32_t) blocks;
} Plan;

static bool plan_stream(Drain *drain, Stream *stream, Plan *plan) {
    uint32_t index = stream->head, head = stream->ended ? 0 : stream->block;
    if (!vector_reserve(&plan->moves, 1)) return false;
    plan->moves.items[plan->moves.count++] = (Move){index,
                                                    head,
                                                    stream->id,
                                                    stream->process,
                                                    stream->os_thread,
                                                    stream->position,
                                                    stream->ticks,
                                                    stream->serial};
    drain->known_heads[index / 64] &= ~block_bit(index);
    if (head) drain->known_heads[head / 64] |= block_bit(head);
    stream->head = head;
    stream->moved = false;
    for (uint32_t left = drain->block_count; left && index != head && is_block(drain, index);
         left--) {
        if (!vector_reserve(&plan->blocks, 1)) return false;
        plan->blocks.items[plan->blocks.count++] = index;
        index = load_acquire(&arena_block(drain->arena, index)->next);
    }
    return true;
}

static void forget_stream(Drain *drain, Stream *stream) {
    map_delete(&drain->streams_by_id, stream->id);
    map_delete(&drain->streams_by_id, stream->track);
    if (stream->last_ns > 0) map_set(&drain->last_times, stream->track, (uint64_t)stream->last_ns);
    stream_free(stream);
}

PyObject *drain_plan_release(Drain *drain, PyObject *Py_UNUSED(unused)) {
    Plan plan = {0};
    bool fine = true;
    size_t kept = 0;
    for (size_t index = 0; index < drain->streams.count; index++) {
        Stream *stream = drain->streams.items[index];
        if (stream->moved || stream->ended) fine &= plan_stream(drain, stream, &plan);
        if (stream->ended) {
            forget_stream(drain, stream);
        } else {
            drain->streams.items[kept++] = stream;
        }
    }
    drain->streams.count = kept;
    drain->held_blocks = 0;
    PyObject *result =
        fine ? Py_BuildValue("NN", vector_to_bytes(&plan.moves), vector_to_bytes(&plan.blocks))
             : PyErr_NoMemory();
    vector_free(&plan.moves);
    vector_free(&plan.blocks);
    return result;
}

/* It can be repeated until the first block is given back. */
static void make_move(Drain *drain, const Move *move) {
    Arena *arena = drain->arena;
    if (move->old_head != move->head && is_block(drain, move->old_head))
        atomic_fetch_and(&arena->heads[move->old_head / 64], ~block_bit(move->old_head));
    if (!is_block(drain, move->head)) return;
    Block *block = arena_block(arena, move->head);
    block->stream = move->stream;
    block->process = move->process;
    block->os_thread = move->os_thread;
    block->position = move->position;
    block->ticks = move->ticks;
    block->serial = move->serial;
    atomic_fetch_or(&arena->heads[move->head / 64], block_bit(move->head));
}

PyObject *drain_release(Drain *drain, PyObject *arguments) {
    unsigned long long progress;
    const char *moves, *blocks;
    Py_ssize_t move_bytes, block_bytes;
    if (!PyArg_ParseTuple(arguments, "Ky#y#", &progress, &moves, &move_bytes, &blocks,
                          &block_bytes))
        return NULL;
    Arena *arena = drain->arena;
    atomic_store(&arena->release, progress);
    for (size_t at = 0; !(uint32_t)progress && at + sizeof(Move) <= (size_t)move_bytes;
         at += sizeof(Move)) {
        Move move;
        memcpy(&move, moves + at, sizeof move);
        make_move(drain, &move);
    }
    for (uint32_t index; (uint32_t)progress < (size_t)block_bytes / sizeof index;) {
        memcpy(&index, blocks + (uint32_t)progress * sizeof index, sizeof index);
        /* Counted first: once it is free it may be claimed, and must not be freed again. */
        store_release(&arena->release, ++progress);
        if (is_block(drain, index))
            atomic_fetch_and(&arena->claimed[index / 64], ~block_bit(index));
    }
    store_relaxed(&arena->full, 0);
    Py_RETURN_NONE;
}
