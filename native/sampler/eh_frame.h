/* Finds the description of a function in a file's `.eh_frame`, by way of `.eh_frame_hdr`.
 *
 * The file is read and not mapped, since one that shrinks would mean SIGBUS. All places and
 * addresses here count from the start of `.eh_frame_hdr`.
 */
#pragma once

#include "../common/basics.h"

#include <unistd.h>

#define LONGEST_ENTRY (1 << 20)

typedef struct {
    const uint8_t *next, *end;
    bool failed; /* a read went past the end, and gave 0 */
} Cursor;

static Cursor take_part(Cursor *cursor, uint64_t size) {
    if (size > (uint64_t)(cursor->end - cursor->next)) {
        cursor->failed = true;
        size = 0;
    }
    cursor->next += size;
    return (Cursor){cursor->next - size, cursor->next, cursor->failed};
}

static uint64_t take_number(Cursor *cursor, size_t size) {
    uint64_t number = 0;
    Cursor part = take_part(cursor, size);
    memcpy(&number, part.next, (size_t)(part.end - part.next));
    return number;
}

/* A signed one comes back in two's complement, so that arithmetic on bad input only wraps. */
static uint64_t take_leb(Cursor *cursor, bool is_signed) {
    uint64_t number = 0, byte = 0x80;
    unsigned shift = 0;
    for (; byte & 0x80 && shift < 64; shift += 7)
        number |= ((byte = take_number(cursor, 1)) & 0x7f) << shift;
    return is_signed && byte & 0x40 && shift < 64 ? number | ~(uint64_t)0 << shift : number;
}

static uint64_t take_encoded(Cursor *cursor, uint64_t encoding) {
    static const size_t sizes[8] = {8, 0, 2, 4, 8};
    size_t size = sizes[encoding & 7];
    return size ? take_number(cursor, size) : take_leb(cursor, encoding & 8);
}

static bool has_more(const Cursor *cursor) { return !cursor->failed && cursor->next < cursor->end; }

typedef struct {
    int descriptor;
    long long offset; /* of `.eh_frame_hdr` in the file */
} FrameTable;

typedef struct {
    int64_t start;
    uint64_t size, code_factor, data_factor;
    bool is_signal_frame;
    Cursor common_program, own_program;
    uint8_t *common_entry, *own_entry; /* the CIE and the FDE, which the programs point into */
} Function;

static bool read_at(FrameTable table, int64_t place, void *into, size_t size) {
    off_t offset = (off_t)((uint64_t)table.offset + (uint64_t)place);
    return pread(table.descriptor, into, size, offset) == (ssize_t)size;
}

static bool read_entry(FrameTable table, int64_t place, uint8_t **entry, Cursor *cursor) {
    uint32_t size;
    if (!read_at(table, place, &size, 4) || size < 4 || size > LONGEST_ENTRY) return false;
    if (!(*entry = malloc(size)) || !read_at(table, place + 4, *entry, size)) return false;
    *cursor = (Cursor){*entry, *entry + size};
    return true;
}

/* The last row that starts at or before `address`: its start, and the place of its entry. */
static bool search_table(FrameTable table, int64_t address, int32_t found[2]) {
    /* Version 1, and the encodings that every linker uses. */
    uint32_t header[3], low = 0;
    if (!read_at(table, 0, header, sizeof header) || header[0] != 0x3b031b01) return false;
    for (uint32_t high = header[2]; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        int32_t row[2];
        if (!read_at(table, 12 + (int64_t)middle * 8, row, sizeof row)) return false;
        if (row[0] <= address) {
            memcpy(found, row, sizeof row);
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low > 0;
}

/* Whatever it returns, `release_function` must follow. */
static bool find_function(FrameTable table, int64_t address, Function *function) {
    *function = (Function){0};
    Cursor *own = &function->own_program, *common = &function->common_program;
    int32_t row[2] = {0};
    if (!search_table(table, address, row) || !read_entry(table, row[1], &function->own_entry, own))
        return false;
    int64_t common_place = (int64_t)row[1] + 4 - (int64_t)take_number(own, 4);
    if (!read_entry(table, common_place, &function->common_entry, common)) return false;
    if (take_number(common, 4) != 0) return false;
    uint64_t version = take_number(common, 1), encoding = 0;
    Cursor letters = *common;
    while (take_number(common, 1)) continue;
    function->code_factor = take_leb(common, false);
    function->data_factor = take_leb(common, true);
    (void)(version == 1 ? take_number(common, 1) : take_leb(common, false));
    bool is_augmented = take_number(&letters, 1) == 'z';
    Cursor data = take_part(common, is_augmented ? take_leb(common, false) : 0);
    for (uint64_t letter; is_augmented && (letter = take_number(&letters, 1));) {
        if (letter == 'R') encoding = take_number(&data, 1);
        if (letter == 'L') take_number(&data, 1);
        if (letter == 'P') take_encoded(&data, take_number(&data, 1));
        if (letter == 'S') function->is_signal_frame = true;
    }
    take_encoded(own, encoding); /* the start, which the table gave already */
    function->start = row[0];
    function->size = take_encoded(own, encoding);
    if (is_augmented) take_part(own, take_leb(own, false));
    return !common->failed && !own->failed && !data.failed &&
           (uint64_t)address - (uint64_t)function->start < function->size;
}

static void release_function(Function *function) {
    free(function->common_entry);
    free(function->own_entry);
}
