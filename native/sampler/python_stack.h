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
#define TRUSTED_NS 4000000   /* of a caller's code; the innermost is trusted an eighth as long */
#define MOST_TRUSTED_NS 100000000 /* of a function that has been in its place for long */
#define GENERATOR_OWNER 1
#define FIRST_SHIM_OWNER 3

typedef struct {
    /* These tell it from a later one in its place. */
    uint64_t name, file, lines, first_line, length, file_ending;
    uint64_t seen_round, checked_ns, copy_index, copy_address;
    uint64_t found_ns, trusted_until_ns;
    uint32_t number;
    bool is_named; /* unlike a module, whose code goes however long it has run */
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
    uint64_t round, now_ns;
    Map nodes;
    Map code_numbers; /* plus one, by a hash of the content, so that forks share them */
    bool is_full;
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

static uint32_t copy_object(Walker *walker, const Interpreter *from, uint64_t address, bool is_text,
                            uint64_t *hash, bool *fine) {
    const Layout *layout = &from->layout;
    uint64_t length = word_at(&walker->pages, address, layout->object_size, fine),
             longest = is_text ? LONGEST_NAME : LONGEST_LINE_TABLE;
    if (length > longest) length = longest;
    size_t size = OBJECT_HEAD_BYTES + length * (is_text ? 4 : 1);
    if (!(*fine = *fine && vector_reserve(&walker->new_codes, size))) return 0;
    /* It may reach past the object, and then past the mapping, so a part will do. */
    char *copy = walker->new_codes.items + walker->new_codes.count;
    size = read_remote(from->pid, address, copy, size);
    walker->new_codes.count += size;
    /* Only the content counts: the head has a hash that differs from one process to the next. */
    size_t start = (size_t)layout->bytes_data, width = 1;
    if (is_text && (size_t)layout->text_state + 4 <= size) {
        uint32_t state;
        memcpy(&state, copy + layout->text_state, 4);
        state >>= layout->text_kind_bit;
        start = (size_t)(state >> 4 & 1 ? layout->ascii_data : layout->wide_data);
        width = state & 7;
    }
    *hash = mix_bits(*hash + length);
    for (size_t place = start; place < start + length * width && place < size; place++)
        *hash = mix_bits(*hash + (uint8_t)copy[place] + 1);
    return (uint32_t)size;
}

/* Its names are copied at once, since a module's code is freed as soon as it has run. */
static bool describe_code(Walker *walker, const Interpreter *from, Code *code) {
    size_t start = walker->new_codes.count;
    bool fine = vector_reserve(&walker->new_codes, sizeof(CodeHead));
    if (!fine) return false;
    walker->new_codes.count += sizeof(CodeHead);
    CodeHead head = {from->id, (uint32_t)code->first_line};
    uint64_t hash = code->first_line;
    head.lengths[0] = copy_object(walker, from, code->name, true, &hash, &fine);
    head.lengths[1] = copy_object(walker, from, code->file, true, &hash, &fine);
    head.lengths[2] = copy_object(walker, from, code->lines, false, &hash, &fine);
    memcpy(walker->new_codes.items + start, &head, sizeof head);
    hash = hash >> 1 | 1;
    uint64_t count = walker->code_numbers.count, known = map_get(&walker->code_numbers, hash);
    if (fine && !known) {
        walker->is_full |= count >= MOST_CODES;
        fine = count < MOST_CODES && map_set(&walker->code_numbers, hash, count + 1);
    }
    code->number = (uint32_t)(known ? known - 1 : count);
    if (!fine || known) walker->new_codes.count = start;
    return fine;
}

/* The last bytes of a name. The code of one module after another can have the same pointers. */
static uint64_t ending_of(Pages *pages, const Layout *layout, uint64_t text, bool *fine) {
    uint64_t length = word_at(pages, text, layout->object_size, fine), ending = 0;
    for (uint64_t back = 1; back <= length && back <= 32; back++) {
        uint64_t octet = field_at(pages, text + length - back, layout->ascii_data, 1, fine);
        ending = mix_bits(ending + octet);
    }
    return ending;
}

static Code *code_at(Walker *walker, Interpreter *from, uint64_t address, uint64_t trusted_ns) {
    Code *known = map_pointer(map_get(&from->codes, address));
    if (known && (walker->now_ns < known->trusted_until_ns ||
                  (known->seen_round + 1 >= walker->round &&
                   walker->now_ns < known->checked_ns + trusted_ns)))
        return known->seen_round = walker->round, known;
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
                 .seen_round = walker->round,
                 .checked_ns = walker->now_ns};
    code.file_ending = ending_of(pages, layout, code.file, &fine);
    if (!fine || code.length >= LONGEST_BYTECODE) return NULL;
    if (known && !memcmp(known, &code, offsetof(Code, seen_round))) {
        code.number = known->number;
        code.found_ns = known->found_ns;
        code.is_named = known->is_named;
    } else {
        code.found_ns = walker->now_ns;
        code.is_named = field_at(pages, code.name, layout->ascii_data, 1, &fine) != '<';
        if (!describe_code(walker, from, &code)) return NULL;
    }
    if (code.is_named)
        code.trusted_until_ns =
            walker->now_ns + Py_MIN((walker->now_ns - code.found_ns) / 16, MOST_TRUSTED_NS);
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
        Code *code = code_at(walker, from, raw->code, index ? TRUSTED_NS : TRUSTED_NS / 8);
        if (!code) return false;
        /* A frame that has not started is one before its first. */
        uint64_t after =
            (raw->instruction - bytecode_of(&walker->pages, &from->layout, raw, code) + 2) / 2;
        if (after > code->length) return code->trusted_until_ns = 0, false;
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
                walker->is_full = true;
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
