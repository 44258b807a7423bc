/* Python call stacks. Taking one allocates nothing, takes no lock and keeps no object, so it can
 * be done inside an allocator or a signal handler. */
#pragma once

#include "values.h"

#define DEEPEST_STACK 255
#define LONGEST_NAME_BYTES 1024
#define SITE_FIELDS 5 /* options, name, function or a frame's parent, file, line */

typedef struct {
    PyCodeObject *code;
    int offset; /* of the instruction, in bytes */
} Place;

SHARED unsigned forced_depth; /* for markup that asks for none */

HOT unsigned stack_depth(unsigned asked) { return asked ? asked : forced_depth; }

/* Fills `places`, innermost first, and returns how many. `state` is the calling thread's. */
size_t stack_walk(PyThreadState *state, Place *places, size_t depth);

/* A stack is the site of its innermost frame. These give 0 if it is empty or there is no room. */
uint32_t stack_intern(Thread *thread, const Place *places, size_t count);
uint32_t stack_of(Thread *thread, PyThreadState *state, unsigned depth);

/* The same, from the addresses of instructions alone. Call `stacks_watch_code` first. */
uint32_t stack_of_quickly(Thread *thread, PyThreadState *state, unsigned depth);
void stacks_watch_code(void);
/* Changes whenever an address may have come to stand for another stack. */
uint64_t stacks_generation(const Thread *thread);

/* A site that names a place, or none if that is NULL. 0 if there is no room. */
uint32_t define_place(Thread *thread, uint64_t options, const Place *place, uint32_t parent);

/* The same with a name of its own, defined once for all who ask. The place's code may be NULL. */
uint32_t named_place(Thread *thread, uint64_t options, PyObject *name, const Place *place);

/* The same for fields that are numbers and texts already, so it needs no GIL. */
uint32_t site_of_fields(Thread *thread, const Value fields[SITE_FIELDS]);

/* Returns how many bytes it wrote, which is at most four. */
HOT size_t put_utf8(char *bytes, Py_UCS4 point) {
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    size_t length = 0;
    bytes[length++] = (char)("\x00\xC0\xE0\xF0"[more] | point >> 6 * more);
    while (more--) bytes[length++] = (char)(0x80 | (point >> 6 * more & 0x3F));
    return length;
}

/* The text as UTF-8 in `buffer`, cut to fit. Python's own encoder would allocate. */
Value name_value(PyObject *text, char *buffer);

HOT Value stack_value(uint32_t stack) { return (Value){.tag = VALUE_STACK, .integer = stack}; }

COLD void zone_begin_with_stack(Thread *thread, uint32_t site, unsigned depth, ZoneRef *zone);
int stacks_init(PyObject *module);
