/* Lets decorated functions recurse as deep as bare ones.
 *
 * Python calls Python without using the C stack, but a call through our wrapper does use it. When
 * the thread's stack runs low, the call goes on in a borrowed one. Where that cannot be done, it
 * raises RecursionError rather than crash.
 */
#include "recorder.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>

#if defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__)
#define CAN_BORROW_STACKS
#include <ucontext.h>
#endif

#define SHALLOW_BYTES (16 * 1024)
/* The interpreter's own limits assume that this much is left for whatever the deepest call does. */
#define AMPLE_BYTES (8u << 20)
#define C_CALLS_PER_LEVEL 3

static void set_stack(uintptr_t low, size_t size) {
    bool known = size > SHALLOW_BYTES;
    locals.stack_low = low;
    locals.stack_deep = known ? low + size - SHALLOW_BYTES : 1;
    locals.stack_margin = !known ? 0 : size / 4 * 3 < AMPLE_BYTES ? size / 4 * 3 : AMPLE_BYTES;
}

static COLD void find_stack(void) {
    void *low = NULL;
    size_t size = 0;
#if defined(__APPLE__)
    size = pthread_get_stacksize_np(pthread_self());
    low = (char *)pthread_get_stackaddr_np(pthread_self()) - size;
#elif defined(__linux__)
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        if (pthread_attr_getstack(&attributes, &low, &size) != 0) size = 0;
        pthread_attr_destroy(&attributes);
    }
#endif
    set_stack((uintptr_t)low, size);
}

/* An address outside the thread's stack is on some other, such as a C++ fiber's. */
static bool stack_is_below(unsigned share_of_margin) {
    if (!locals.stack_deep) find_stack();
    return (uintptr_t)__builtin_frame_address(0) - locals.stack_low <
           locals.stack_margin / share_of_margin;
}
#define stack_is_low() stack_is_below(1)
#define stack_is_spent() stack_is_below(6)

static void *raise_too_deep(void) {
    PyErr_SetString(PyExc_RecursionError,
                    "maximum recursion depth exceeded: calls through @tickscope.zone have filled "
                    "the C stack; use `with tickscope.zone(...)` in the function instead");
    return NULL;
}

int deep_call_enter(void) {
    if (stack_is_spent()) return raise_too_deep(), -1;
    return stack_is_low() ? 0 : refund_c_recursion(thread_state(), C_CALLS_PER_LEVEL);
}

void deep_call_leave(int refund) { add_c_recursion(thread_state(), -refund); }

static PyObject *call_here(vectorcallfunc function, PyObject *self, PyObject *const *arguments,
                           size_t count, PyObject *keywords) {
    int refund = deep_call_enter();
    if (refund < 0) return NULL;
    PyObject *result = function(self, arguments, count, keywords);
    deep_call_leave(refund);
    return result;
}

#ifdef CAN_BORROW_STACKS

#define BORROWED_BYTES (32u << 20)
#define GUARD_BYTES (64 * 1024)
#define MOST_BORROWED 16

typedef struct {
    vectorcallfunc function;
    PyObject *self, *const *arguments, *keywords, *result;
    size_t count;
    ucontext_t away, back;
} MovedCall;

static _Thread_local MovedCall *moving;
static _Thread_local int borrowed_count;
static _Atomic(void *) spare_stack;

static void run_moved_call(void) {
    MovedCall *call = moving;
    call->result =
        call_here(call->function, call->self, call->arguments, call->count, call->keywords);
    /* Going back would otherwise undo the program's changes to the signal mask. */
    pthread_sigmask(SIG_SETMASK, NULL, &call->back.uc_sigmask);
}

static void *borrow_stack(void) {
    /* Greenlets copy slices of one stack, and could not span two. */
    if (borrowed_count == MOST_BORROWED ||
        PyDict_GetItemString(PyImport_GetModuleDict(), "greenlet")) {
        return NULL;
    }
    void *stack = atomic_exchange(&spare_stack, NULL);
    if (stack) return stack;
    stack = mmap(NULL, BORROWED_BYTES, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (stack == MAP_FAILED) return NULL;
    mprotect(stack, GUARD_BYTES, PROT_NONE);
    return stack;
}

static COLD PyObject *call_on_new_stack(vectorcallfunc function, PyObject *self,
                                        PyObject *const *arguments, size_t count,
                                        PyObject *keywords) {
    char *stack = borrow_stack();
    if (!stack) return call_here(function, self, arguments, count, keywords);
    MovedCall call = {function, self, arguments, keywords, NULL, count};
    ThreadLocals outer = locals;
    if (tell_interpreter_of_stack(stack + GUARD_BYTES, BORROWED_BYTES - GUARD_BYTES)) {
        set_stack((uintptr_t)stack + GUARD_BYTES, BORROWED_BYTES - GUARD_BYTES);
        getcontext(&call.away);
        call.away.uc_stack = (stack_t){.ss_sp = stack, .ss_size = BORROWED_BYTES};
        call.away.uc_link = &call.back;
        makecontext(&call.away, run_moved_call, 0);
        moving = &call;
        borrowed_count++;
        swapcontext(&call.back, &call.away);
        borrowed_count--;
        moving = NULL;
        size_t outer_size = outer.stack_deep + SHALLOW_BYTES - outer.stack_low;
        set_stack(outer.stack_low, outer_size);
        tell_interpreter_of_stack(borrowed_count ? (void *)outer.stack_low : NULL, outer_size);
    } else {
        call.result = call_here(function, self, arguments, count, keywords);
    }
    void *unneeded = atomic_exchange(&spare_stack, stack);
    if (unneeded) munmap(unneeded, BORROWED_BYTES);
    return call.result;
}

#endif

PyObject *deep_call(vectorcallfunc function, PyObject *self, PyObject *const *arguments,
                    size_t count, PyObject *keywords) {
#ifdef CAN_BORROW_STACKS
    if (stack_is_low()) return call_on_new_stack(function, self, arguments, count, keywords);
#endif
    return call_here(function, self, arguments, count, keywords);
}
