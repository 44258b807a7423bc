/* Lets decorated functions recurse as deep as the stack allows, and no deeper. */
#include "recorder.h"

#include <pthread.h>

#define SHALLOW_BYTES (16 * 1024)
#define MARGIN_BYTES (96 * 1024)
#define C_CALLS_PER_LEVEL 3

static void find_stack(void) {
    uintptr_t low = 0, size = 0;
#if defined(__APPLE__)
    size = pthread_get_stacksize_np(pthread_self());
    low = (uintptr_t)pthread_get_stackaddr_np(pthread_self()) - size;
#elif defined(__linux__)
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        void *address;
        size_t bytes;
        if (pthread_attr_getstack(&attributes, &address, &bytes) == 0) {
            low = (uintptr_t)address;
            size = bytes;
        }
        pthread_attr_destroy(&attributes);
    }
#endif
    bool known = size > SHALLOW_BYTES;
    locals.stack_deep = known ? low + size - SHALLOW_BYTES : 1;
    locals.stack_floor = known ? low + (size / 4 < MARGIN_BYTES ? size / 4 : MARGIN_BYTES) : 0;
}

int deep_call_enter(void) {
    if (!locals.stack_deep) find_stack();
    /* Far below the floor is some other stack, such as a C++ fiber's. */
    if (locals.stack_floor - (uintptr_t)__builtin_frame_address(0) < MARGIN_BYTES) {
        PyErr_SetString(PyExc_RecursionError,
                        "maximum recursion depth exceeded: calls through @tickscope.zone have "
                        "filled the C stack; use `with tickscope.zone(...)` in the function instead");
        return -1;
    }
    add_c_recursion(thread_state(), C_CALLS_PER_LEVEL);
    return 0;
}

void deep_call_leave(void) { add_c_recursion(thread_state(), -C_CALLS_PER_LEVEL); }
