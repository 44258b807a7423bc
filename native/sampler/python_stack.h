/* One thread's Python stack, as a node in a tree of all the stacks that were seen. */
#pragma once

#include "python_memory.h"

#define DEEPEST 4096
#define MOST_CODES (1 << 19)
#define MOST_NODES (1 << 22)
#define LONGEST_BYTECODE (1 << 22) /* in instructions */
#define LONGEST_NAME 4096
#define LONGEST_LINE_TABLE (1 << 22)
#define OBJECT_HEAD_BYTES 96 /* at least as long as that of a string */
#define GENERATOR_OWNER 1
#define FIRST_SHIM_OWNER 3

typedef struct {
    uint64_t name, file, lines, first_line,
        length; /* these tell it from a later one in its place */
    uint64_t checked_round, copy_index, copy_address;
    uint32_t number;
} Code;

/* Each of the next three is mirrored in `sampler/python_sampler.py`. */
typedef struct {
    uint32_t parent, code, instruction;
    uint32_t is_entry; /* C called it */
} Node;

/* Followed by the three objects, as they lie in memory. */
typedef struct {
    uint32_t process, first_line, lengths[3];
} CodeHead;

typedef struct {
    int64_t time_ns, weight_ns;
    uint64_t instruction; /* the address of the innermost frame's */
    uint32_t process, thread, node, is_waiting;
} Sample;

typedef struct {
    uint64_t code, instruction, copy_index;
    bool is_entry;
} RawFrame;

typedef struct {
    Pages pages;
    uint64_t round;
    Map nodes;
    uint32_t code_count;
    RawFrame raw_frames[DEEPEST]; /* both from the innermost */
    Node frames[DEEPEST];
    /* What Python has not taken yet. */
    VECTOR(Node) new_nodes;
    VECTOR(char) new_codes;
} Walker;

typedef struct {
    uint32_t id;
    pid_t pid;
    Layout layout;
    Map codes; /* by address */
} Interpreter;

static uint32_t copy_object(Walker *walker, const Interpreter *from, uint64_t address, size_t unit,
                            size_t longest, bool *fine) {
    uint64_t length = word_at(&walker->pages, address, from->layout.object_size, fine);
    size_t size = OBJECT_HEAD_BYTES + (length < longest ? length : longest) * unit;
    if (!(*fine = *fine && vector_reserve(&walker->new_codes, size))) return 0;
    /* It may reach past the object, and then past the mapping, so a part will do. */
    size = read_remote(from->pid, address, walker->new_codes.items + walker->new_codes.count, size);
    walker->new_codes.count += size;
    return (uint32_t)size;
}

/* Its names are copied at once, since a module's code is freed as soon as it has run. */
static bool describe_code(Walker *walker, const Interpreter *from, Code *code) {
    size_t start = walker->new_codes.count;
    bool fine =
        walker->code_count < MOST_CODES && vector_reserve(&walker->new_codes, sizeof(CodeHead));
    if (!fine) return false;
    walker->new_codes.count += sizeof(CodeHead);
    CodeHead head = {from->id, (uint32_t)code->first_line};
    head.lengths[0] = copy_object(walker, from, code->name, 4, LONGEST_NAME, &fine);
    head.lengths[1] = copy_object(walker, from, code->file, 4, LONGEST_NAME, &fine);
    head.lengths[2] = copy_object(walker, from, code->lines, 1, LONGEST_LINE_TABLE, &fine);
    memcpy(walker->new_codes.items + start, &head, sizeof head);
    if (fine) code->number = walker->code_count++;
    if (!fine) walker->new_codes.count = start;
    return fine;
}

static Code *code_at(Walker *walker, Interpreter *from, uint64_t address) {
    Code *known = map_pointer(map_get(&from->codes, address));
    /* One that was running in the last round has not been replaced since. */
    if (known && known->checked_round + 1 >= walker->round)
        return known->checked_round = walker->round, known;
    const Layout *layout = &from->layout;
    Pages *pages = &walker->pages;
    bool fine = true;
    if (word_at(pages, address, layout->object_type, &fine) != (uint64_t)layout->code_type)
        return NULL;
    Code code = {word_at(pages, address, layout->code_name, &fine),
                 word_at(pages, address, layout->code_file, &fine),
                 word_at(pages, address, layout->code_lines, &fine),
                 field_at(pages, address, layout->code_first_line, 4, &fine),
                 word_at(pages, address, layout->object_size, &fine),
                 .checked_round = walker->round};
    if (!fine || code.length >= LONGEST_BYTECODE) return NULL;
    if (known && !memcmp(known, &code, offsetof(Code, checked_round))) {
        code.number = known->number;
    } else if (!describe_code(walker, from, &code)) {
        return NULL;
    }
    if (!known && (known = malloc(sizeof *known)) &&
        !map_set(&from->codes, address, map_value(known)))
        return free(known), NULL;
    if (known) *known = code;
    return known;
}

/* Without a GIL, each thread runs a copy of its own. */
static uint64_t bytecode_of(Pages *pages, const Layout *layout, const RawFrame *frame, Code *code) {
    if (!frame->copy_index) return frame->code + (uint64_t)layout->code_bytecode;
    if (frame->copy_index != code->copy_index) {
        bool fine = true;
        uint64_t copies = word_at(pages, frame->code, layout->code_copies, &fine);
        code->copy_address = word_at(pages, copies, 8 * (1 + (int64_t)frame->copy_index), &fine);
        code->copy_index = fine ? frame->copy_index : 0;
    }
    return code->copy_address;
}

/* Only the links, which change all the time. Returns the depth, or -1 if they make no sense. */
static int read_frames(Walker *walker, const Layout *layout, uint64_t frame, Guess *guess) {
    Pages *pages = &walker->pages;
    bool fine = true, is_root = true;
    int depth = 0;
    for (int steps = 0; frame && depth < DEEPEST; steps++) {
        RawFrame raw = {word_at(pages, frame, layout->frame_code, &fine) & ~(uint64_t)3,
                        word_at(pages, frame, layout->frame_instruction, &fine)};
        if (layout->frame_copy >= 0)
            raw.copy_index = field_at(pages, frame, layout->frame_copy, 4, &fine);
        if (layout->frame_is_entry >= 0)
            raw.is_entry = field_at(pages, frame, layout->frame_is_entry, 1, &fine);
        uint64_t owner = field_at(pages, frame, layout->frame_owner, 1, &fine),
                 previous = word_at(pages, frame, layout->frame_previous, &fine);
        if (!fine || previous == frame || steps > 2 * DEEPEST) return -1;
        if (owner < FIRST_SHIM_OWNER) {
            walker->raw_frames[depth++] = raw;
        } else if (depth) {
            walker->raw_frames[depth - 1].is_entry = true;
        }
        /* A whole stack begins where C called Python. A generator that has yielded has no caller.
         */
        is_root = owner >= FIRST_SHIM_OWNER || (raw.is_entry && owner != GENERATOR_OWNER);
        add_to_guess(guess, frame);
        frame = previous;
    }
    return frame || is_root ? depth : -1;
}

static bool identify_frames(Walker *walker, Interpreter *from, int depth) {
    for (int index = 0; index < depth; index++) {
        const RawFrame *raw = &walker->raw_frames[index];
        Code *code = code_at(walker, from, raw->code);
        if (!code) return false;
        /* A frame that has not started is one before its first. */
        uint64_t after =
            (raw->instruction - bytecode_of(&walker->pages, &from->layout, raw, code) + 2) / 2;
        if (after > code->length) return false;
        walker->frames[index] =
            (Node){0, code->number, (uint32_t)(after ? after - 1 : 0), raw->is_entry};
    }
    return true;
}

static uint32_t node_of(Walker *walker, int depth) {
    uint32_t parent = 0;
    while (depth--) {
        Node node = walker->frames[depth];
        uint64_t key = (uint64_t)parent << 42 | (uint64_t)node.code << 23 | node.instruction << 1 |
                       node.is_entry;
        uint32_t number = (uint32_t)map_get(&walker->nodes, key);
        if (!number) {
            number = (uint32_t)walker->nodes.count + 1;
            if (number >= MOST_NODES || !vector_reserve(&walker->new_nodes, 1) ||
                !map_set(&walker->nodes, key, number)) {
                break;
            }
            node.parent = parent;
            walker->new_nodes.items[walker->new_nodes.count++] = node;
        }
        parent = number;
    }
    return parent;
}

#define ATTEMPTS 8

/* False if the stack changed under every attempt. Node 0 is a thread with no Python frame. */
static bool read_stack(Walker *walker, Interpreter *from, uint64_t state, Guess *guess,
                       Sample *sample) {
    const Layout *layout = &from->layout;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        uint64_t place = state + (uint64_t)layout->thread_frame, frame = 0;
        if (layout->cframe_frame >= 0) {
            if (!read_remote(from->pid, place, &place, 8)) return false;
            place += (uint64_t)layout->cframe_frame;
        }
        if (!read_word_and_pages(&walker->pages, place, &frame, guess)) continue;
        guess->count = 0;
        int depth = read_frames(walker, layout, frame, guess);
        if (depth < 0 || !identify_frames(walker, from, depth)) continue;
        sample->instruction = depth ? walker->raw_frames[0].instruction : 0;
        sample->node = node_of(walker, depth);
        return true;
    }
    return false;
}
