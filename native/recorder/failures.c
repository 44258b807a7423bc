/* Where a program crashed or raised: a message with a stack. */
#include "recorder.h" /* first, for the features that Python.h turns on */

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/syscall.h>
#endif

#define SIGNAL_STACK_BYTES (1 << 20) /* other handlers will run on it too */

static struct FatalSignal {
    int number;
    const char *text;
    struct sigaction previous;
    bool is_chained;
} fatal_signals[] = {
    {SIGSEGV, "crashed with SIGSEGV"}, {SIGBUS, "crashed with SIGBUS"},
    {SIGILL, "crashed with SIGILL"},   {SIGFPE, "crashed with SIGFPE"},
    {SIGABRT, "crashed with SIGABRT"}, {0},
};

static _Atomic uintptr_t crashing_thread;
static sigjmp_buf rescue_point;

static void write_failure(Thread *thread, unsigned level, Value text, const Place *places,
                          size_t count) {
    uint32_t site =
        define_place(thread, site_options(SITE_MESSAGE, level, 0, 0), count ? places : NULL, 0);
    uint64_t head = (uint64_t)MARK_MESSAGE << 32 | site;
    Value values[] = {text, stack_value(stack_intern(thread, places, count))};
    if (!site || !write_record(thread, RECORD_MARK, &head, 1, values, 2, 0))
        count_loss(dropped_events);
}

static PyObject *write_exception(PyObject *Py_UNUSED(module), PyObject *arguments) {
    unsigned char level;
    PyObject *description;
    PyTracebackObject *outermost;
    if (!PyArg_ParseTuple(arguments, "bUO!", &level, &description, &PyTraceBack_Type, &outermost))
        return NULL;
    Thread *thread = this_thread();
    Value text;
    if (!thread) Py_RETURN_NONE;
    if (thread_introduce(thread) < 0 || value_from(description, AS_TEXT, &text) < 0) return NULL;
    Place places[DEEPEST_STACK];
    size_t length = 0;
    for (PyTracebackObject *entry = outermost; entry; entry = entry->tb_next) length++;
    size_t count = length < DEEPEST_STACK ? length : DEEPEST_STACK;
    for (PyTracebackObject *entry = outermost; entry && length; entry = entry->tb_next) {
        if (--length >= count) continue;
        places[length] = (Place){PyFrame_GetCode(entry->tb_frame), entry->tb_lasti};
        Py_DECREF(places[length].code); /* the traceback keeps it */
    }
    if (!length) write_failure(thread, level, text, places, count);
    value_release(&text);
    Py_RETURN_NONE;
}

/* Another thread that faults meanwhile does so again, until its own handler is back. */
static void rescue(int Py_UNUSED(number)) {
    if (atomic_load(&crashing_thread) == (uintptr_t)pthread_self()) siglongjmp(rescue_point, 1);
}

/* The frames may be what was damaged, and a fault on them must not replace the real signal. */
static void write_crash(const char *text) {
    struct sigaction guard = {.sa_handler = rescue, .sa_flags = SA_ONSTACK}, on_segv, on_bus;
    sigset_t faults, before;
    sigemptyset(&faults);
    sigaddset(&faults, SIGSEGV);
    sigaddset(&faults, SIGBUS);
    sigaction(SIGSEGV, &guard, &on_segv);
    sigaction(SIGBUS, &guard, &on_bus);
    pthread_sigmask(SIG_UNBLOCK, &faults, &before);
    if (!sigsetjmp(rescue_point, 0)) {
        Place places[DEEPEST_STACK];
        size_t count = stack_walk(PyGILState_GetThisThreadState(), places, DEEPEST_STACK);
        Thread *thread = crashing_thread_stream();
        if (thread)
            write_failure(thread, LEVEL_FATAL, text_value(text, strlen(text)), places, count);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    sigaction(SIGSEGV, &on_segv, NULL);
    sigaction(SIGBUS, &on_bus, NULL);
}

static void on_fatal_signal(int number, siginfo_t *details, void *Py_UNUSED(context)) {
    int saved_errno = errno;
    struct FatalSignal *fatal = fatal_signals;
    while (fatal[1].number && fatal->number != number) fatal++;
    uintptr_t first = 0, self = (uintptr_t)pthread_self();
    if (!recording()) {
        /* Nothing to write. */
    } else if (atomic_compare_exchange_strong(&crashing_thread, &first, self)) {
        write_crash(fatal->text);
        atomic_store(&crashing_thread, UINTPTR_MAX); /* one is enough */
    } else {
        /* Threads often crash together, and the first must get to finish. */
        for (int waits = 100; waits && atomic_load(&crashing_thread) != UINTPTR_MAX; waits--)
            nanosleep(&(struct timespec){0, 10000000}, NULL);
    }
    /* The signal is blocked until this returns, so a core dump shows the place of the fault. */
    sigaction(number, &fatal->previous, NULL);
    bool is_sent = false;
#ifdef SYS_rt_tgsigqueueinfo
    is_sent = !syscall(SYS_rt_tgsigqueueinfo, getpid(), syscall(SYS_gettid), number, details);
#else
    (void)details;
#endif
    if (!is_sent) raise(number);
    errno = saved_errno;
}

/* Any other handler may recover, as those of Java and Go do. Of the interpreter's own two, only
 * faulthandler's has SA_NODEFER. */
static bool is_deadly(const struct sigaction *action) {
    Dl_info handler, python;
    return action->sa_handler == SIG_DFL ||
           (action->sa_flags & SA_NODEFER && dladdr((void *)action->sa_handler, &handler) &&
            dladdr(PyFloat_Type.tp_name, &python) && handler.dli_fbase == python.dli_fbase);
}

/* Without one, no handler can run once the stack has overflowed. */
static void give_signal_stack(void) {
    static bool given;
    stack_t stack;
    if (given || sigaltstack(NULL, &stack) < 0 || !(stack.ss_flags & SS_DISABLE)) return;
    given = true;
    void *memory =
        mmap(NULL, SIGNAL_STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory != MAP_FAILED)
        sigaltstack(&(stack_t){.ss_sp = memory, .ss_size = SIGNAL_STACK_BYTES}, NULL);
}

static PyObject *watch_crashes(PyObject *Py_UNUSED(module), PyObject *enable) {
    struct sigaction ours = {.sa_sigaction = on_fatal_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    for (struct FatalSignal *fatal = fatal_signals; fatal->number; fatal++) {
        struct sigaction now;
        if (sigaction(fatal->number, NULL, &now) < 0) continue;
        if (now.sa_handler == SIG_DFL) fatal->is_chained = false;
        /* A handler that came after ours may pass signals on to it, so must not follow it too. */
        if (enable == Py_True && !fatal->is_chained && is_deadly(&now)) {
            fatal->previous = now;
            fatal->is_chained = sigaction(fatal->number, &ours, NULL) == 0;
        } else if (enable != Py_True && now.sa_sigaction == on_fatal_signal) {
            fatal->is_chained = sigaction(fatal->number, &fatal->previous, NULL) < 0;
        }
    }
    if (enable == Py_True) give_signal_stack();
    Py_RETURN_NONE;
}

int failures_init(PyObject *module) {
    static PyMethodDef functions[] = {
        {"write_exception", write_exception, METH_VARARGS, NULL},
        {"watch_crashes", watch_crashes, METH_O, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
