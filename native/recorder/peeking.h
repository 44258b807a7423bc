/* The stack of a thread that may be running. Its frames and their code can be freed at any moment,
 * so the kernel copies them, which turns a bad pointer into an error. One caller at a time. */
#pragma once

#include "stacks.h"

#include "../common/map.h"

#include <unistd.h>
#ifdef __linux__
#include <sys/prctl.h>
#include <sys/uio.h>
#endif

#define WINDOW_BYTES 4096
#define PEEK_ATTEMPTS 3
#define KNOWN_PEEKS 4096

static struct {
    int safe_seccomp_mode; /* a filter may kill for a call that it does not know */
    pid_t pid;
    unsigned window_count;
    uintptr_t window_addresses[4];
    char windows[4][WINDOW_BYTES];
    Place places[DEEPEST_STACK];
    size_t copied;
    _Alignas(16) char copies[1 << 18];
    struct {
        uint64_t fingerprint;
        uint32_t stack;
    } known[KNOWN_PEEKS];
} peeker;

static bool copy_own_memory(void *into, uintptr_t address, size_t size) {
#ifdef __linux__
    struct iovec local = {into, size}, remote = {(void *)address, size};
    return process_vm_readv(peeker.pid, &local, 1, &remote, 1, 0) == (ssize_t)size;
#else
    return (void)into, (void)address, (void)size, false;
#endif
}

/* Call before each peek. */
static bool begin_peek(void) {
#ifdef __linux__
    if (prctl(PR_GET_SECCOMP, 0, 0, 0, 0) > peeker.safe_seccomp_mode) return false;
#endif
    peeker.pid = getpid();
    peeker.window_count = 0;
    return true;
}

/* Whole pages are kept, so that neighbouring frames cost one call and are of one moment. */
static bool peek_at(void *into, const void *source, size_t size) {
    const unsigned most = Py_ARRAY_LENGTH(peeker.windows);
    for (uintptr_t address = (uintptr_t)source; size;) {
        size_t offset = address % WINDOW_BYTES, part = Py_MIN(size, WINDOW_BYTES - offset);
        unsigned index = 0, count = Py_MIN(peeker.window_count, most);
        while (index < count && peeker.window_addresses[index] != address - offset) index++;
        if (index == count) {
            index = peeker.window_count % most;
            if (!copy_own_memory(peeker.windows[index], address - offset, WINDOW_BYTES))
                return peeker.window_count = 0, false;
            peeker.window_addresses[index] = address - offset;
            peeker.window_count++;
        }
        memcpy(into, peeker.windows[index] + offset, part);
        into = (char *)into + part, address += part, size -= part;
    }
    return true;
}

/* NULL unless the object is of that type. */
static void *copy_head(const void *object, PyTypeObject *type, size_t size) {
    PyObject *copy = (PyObject *)(peeker.copies + peeker.copied);
    bool fits = size <= sizeof peeker.copies - peeker.copied;
    return fits && peek_at(copy, object, size) && Py_IS_TYPE(copy, type) ? copy : NULL;
}

/* Completes what `copy_head` began. The head stays as it was checked. */
static void *copy_body(void *copy, const void *object, size_t head, size_t body) {
    size_t room = sizeof peeker.copies - peeker.copied - head;
    if (body > room || !peek_at((char *)copy + head, (const char *)object + head, body))
        return NULL;
    peeker.copied += (head + body + 15) / 16 * 16;
    return copy;
}

static PyObject *copy_text(const PyObject *text) {
    size_t head = sizeof(PyASCIIObject);
    PyASCIIObject *copy = copy_head(text, &PyUnicode_Type, head);
    if (!copy || !copy->state.compact || (size_t)copy->length > sizeof peeker.copies) return NULL;
    unsigned width = copy->state.kind;
    if (width != 1 && (copy->state.ascii || (width != 2 && width != 4))) return NULL;
    size_t rest = copy->state.ascii ? 0 : sizeof(PyCompactUnicodeObject) - head;
    return copy_body(copy, text, head, rest + (size_t)copy->length * width);
}

static PyObject *copy_bytes(const PyObject *bytes) {
    size_t head = offsetof(PyBytesObject, ob_sval);
    PyVarObject *copy = copy_head(bytes, &PyBytes_Type, head);
    return copy ? copy_body(copy, bytes, head, (size_t)copy->ob_size) : NULL;
}

/* As much of it as `stack_intern` reads. */
static PyCodeObject *copy_code(const PyCodeObject *code) {
    size_t head = offsetof(PyCodeObject, co_code_adaptive);
    PyCodeObject *copy = copy_head(code, &PyCode_Type, head);
    bool is_whole = copy && copy_body(copy, code, head, 0) &&
                    (copy->co_qualname = copy_text(copy->co_qualname)) &&
                    (copy->co_filename = copy_text(copy->co_filename)) &&
                    (copy->co_linetable = copy_bytes(copy->co_linetable));
    return is_whole ? copy : NULL;
}

/* Fills `places` with the addresses of the real code. Returns how many, or 0 if it was torn. */
static size_t peek_places(PyThreadState *state) {
    Frame *address, frame;
    size_t count = 0;
    if (!copy_current_frame(state, &address, peek_at)) return 0;
    for (int steps = 0; address && count < DEEPEST_STACK; steps++) {
        if (steps > 2 * DEEPEST_STACK || !peek_at(&frame, address, offsetof(Frame, localsplus)))
            return 0;
        address = frame.previous;
        frame.previous = NULL;
        if (!address && !frame_can_be_root(&frame)) return 0;
        if (skip_entry_frames(&frame))
            peeker.places[count++] = (Place){frame_code(&frame), frame_offset(&frame)};
    }
    return count;
}

static uint32_t name_places(Thread *thread, size_t count) {
    const PyCodeObject *last_code = NULL;
    PyCodeObject *copy = NULL;
    size_t kept = 0;
    peeker.copied = 0;
    for (size_t index = 0; index < count; index++) {
        Place place = peeker.places[index];
        if (place.code != last_code) copy = copy_code(last_code = place.code);
        if (!copy || place.offset < -2 || place.offset / 2 >= Py_SIZE(copy)) return 0;
        if (place.offset / 2 >= copy->_co_firsttraceable && place.offset >= 0)
            peeker.places[kept++] = (Place){copy, place.offset};
    }
    return stack_intern(thread, peeker.places, kept);
}

/* 0 if it has no frames, or they changed under every attempt. Needs `stacks_watch_code`. */
static uint32_t peek_stack(Thread *thread, PyThreadState *state) {
    uint32_t stack = 0;
    for (int attempt = 0; !stack && attempt < PEEK_ATTEMPTS; attempt++) {
        uint64_t fingerprint = stacks_generation(thread);
        peeker.window_count = 0;
        size_t count = peek_places(state);
        for (const Place *place = peeker.places; place < peeker.places + count; place++)
            fingerprint = mix_bits(fingerprint ^ map_value(place->code)) + (uint32_t)place->offset;
        size_t slot = mix_bits(fingerprint) % KNOWN_PEEKS;
        if (peeker.known[slot].fingerprint == fingerprint) stack = peeker.known[slot].stack;
        if (!stack && count && (stack = name_places(thread, count))) {
            peeker.known[slot].fingerprint = fingerprint;
            peeker.known[slot].stack = stack;
        }
    }
    return stack;
}
