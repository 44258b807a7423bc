/* Reading another process's interpreter while it runs. Nothing that is read is trusted. */
#pragma once

#include "../common/basics.h"
#include "../common/clock.h"
#include "../common/map.h"
#include "../common/vector.h"

#include <sys/uio.h>

/* Offsets in the interpreter's structures, or -1. `sampler/python_layout.py` mirrors it. */
typedef struct {
    int64_t thread_list, code_type, gil; /* these are addresses; the last may be 0 */
    int64_t thread_next, thread_id, thread_frame, cframe_frame;
    int64_t frame_previous, frame_code, frame_instruction, frame_owner, frame_is_entry, frame_copy;
    int64_t code_file, code_name, code_lines, code_first_line, code_bytecode, code_copies;
    int64_t object_type, object_size, ascii_data, bytes_data, text_state, text_kind_bit, wide_data;
} Layout;

#define PAGE_BYTES 4096
#define CACHED_PAGES 8

/* One call copies a page, so the frames in it are of one moment. */
typedef struct {
    pid_t pid;
    unsigned count;
    uint64_t addresses[CACHED_PAGES];
    char bytes[CACHED_PAGES][PAGE_BYTES];
} Pages;

/* The pages that a thread's frames were in last time. */
typedef struct {
    unsigned count;
    uint64_t addresses[4];
} Guess;

static size_t read_pieces(pid_t pid, struct iovec *local, struct iovec *remote, size_t count) {
#ifdef __linux__
    ssize_t length = process_vm_readv(pid, local, count, remote, count, 0);
    return length < 0 ? 0 : (size_t)length;
#else
    (void)pid, (void)local, (void)remote, (void)count;
    return errno = ENOSYS, 0;
#endif
}

static size_t read_remote(pid_t pid, uint64_t address, void *into, size_t length) {
    return read_pieces(pid, &(struct iovec){into, length},
                       &(struct iovec){map_pointer(address), length}, 1);
}

/* A word and then those pages, in one call, so that they are as near in time as can be. */
static bool read_word_and_pages(Pages *pages, uint64_t address, uint64_t *word,
                                const Guess *guess) {
    struct iovec local[1 + CACHED_PAGES] = {{word, 8}},
                           remote[1 + CACHED_PAGES] = {{map_pointer(address), 8}};
    for (unsigned index = 0; index < guess->count; index++) {
        pages->addresses[index] = guess->addresses[index];
        local[1 + index] = (struct iovec){pages->bytes[index], PAGE_BYTES};
        remote[1 + index] = (struct iovec){map_pointer(guess->addresses[index]), PAGE_BYTES};
    }
    size_t length = read_pieces(pages->pid, local, remote, 1 + guess->count);
    pages->count = (unsigned)(length / PAGE_BYTES);
    return length >= 8;
}

static void add_to_guess(Guess *guess, uint64_t address) {
    address -= address % PAGE_BYTES;
    for (unsigned index = 0; index < guess->count; index++) {
        if (guess->addresses[index] == address) return;
    }
    if (guess->count < Py_ARRAY_LENGTH(guess->addresses))
        guess->addresses[guess->count++] = address;
}

static const char *page_at(Pages *pages, uint64_t address) {
    for (unsigned index = 0; index < pages->count && index < CACHED_PAGES; index++) {
        if (pages->addresses[index] == address) return pages->bytes[index];
    }
    unsigned index = pages->count % CACHED_PAGES;
    pages->addresses[index] = 1;
    if (read_remote(pages->pid, address, pages->bytes[index], PAGE_BYTES) != PAGE_BYTES)
        return NULL;
    pages->addresses[index] = address;
    pages->count++;
    return pages->bytes[index];
}

/* An aligned field of up to 8 bytes. Clears `fine` if it cannot be read. */
static uint64_t field_at(Pages *pages, uint64_t base, int64_t offset, size_t size, bool *fine) {
    uint64_t address = base + (uint64_t)offset, value = 0;
    const char *page =
        *fine && !(address % size) ? page_at(pages, address / PAGE_BYTES * PAGE_BYTES) : NULL;
    if (page) memcpy(&value, page + address % PAGE_BYTES, size);
    *fine = page != NULL;
    return value;
}

#define word_at(pages, base, offset, fine) field_at(pages, base, offset, 8, fine)
