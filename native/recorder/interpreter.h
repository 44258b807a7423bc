/* Everything that depends on CPython's version or internals. */
#pragma once

#include "../common/basics.h"

#include <dlfcn.h>

#define HAS_MONITORING (PY_VERSION_HEX >= 0x030C0000)
/* Earlier, `with` makes two bound methods for each use. */
#define WITH_CALLS_METHODS_UNBOUND (PY_VERSION_HEX >= 0x030E0000)

#define Py_BUILD_CORE
#if PY_VERSION_HEX >= 0x030E0000
#include <internal/pycore_interpframe_structs.h>
#else
#undef _PyGC_FINALIZED
#endif
#include <internal/pycore_frame.h>
#undef Py_BUILD_CORE

typedef struct _PyInterpreterFrame Frame;

/* A wheel's name promises only the version. The layout settles with the first release candidate. */
static inline int check_interpreter(void) {
    bool is_settled = (Py_Version >> 4 & 15) >= PY_RELEASE_LEVEL_GAMMA &&
                      PY_RELEASE_LEVEL >= PY_RELEASE_LEVEL_GAMMA;
    size_t frame_size = offsetof(PyFrameObject, _f_frame_data) + offsetof(Frame, localsplus);
    if ((is_settled || Py_Version == PY_VERSION_HEX) &&
        PyCode_Type.tp_basicsize == offsetof(PyCodeObject, co_code_adaptive) &&
        (size_t)PyFrame_Type.tp_basicsize == frame_size) {
        return 0;
    }
    PyErr_SetString(PyExc_ImportError,
                    "tickscope was built for CPython " PY_VERSION ", whose internals are not those "
                    "of this interpreter; build it for this one, with pip's --no-binary tickscope");
    return -1;
}

/* Without a GIL these guard the little state that threads share. */
#ifdef Py_GIL_DISABLED
#define SHARED_LOCK(name) static PyMutex name
#define shared_lock(name) PyMutex_Lock(&name)
#define shared_unlock(name) PyMutex_Unlock(&name)
#define shared_lock_reset(name) memset(&name, 0, sizeof name)
#define BEGIN_EXCLUSIVE(object) Py_BEGIN_CRITICAL_SECTION(object)
#define END_EXCLUSIVE() Py_END_CRITICAL_SECTION()
#else
#define SHARED_LOCK(name) extern int name
#define shared_lock(name) ((void)0)
#define shared_unlock(name) ((void)0)
#define shared_lock_reset(name) ((void)0)
#define BEGIN_EXCLUSIVE(object) {
#define END_EXCLUSIVE() }
#endif

HOT PyThreadState *thread_state(void) {
#if PY_VERSION_HEX >= 0x030D0000
    return PyThreadState_GetUnchecked();
#else
    return _PyThreadState_UncheckedGet();
#endif
}

/* Passes over the markers that the interpreter leaves where C called into Python. */
HOT Frame *skip_entry_frames(Frame *frame) {
#if PY_VERSION_HEX >= 0x030E0000
    while (frame && unlikely(frame->owner >= FRAME_OWNED_BY_INTERPRETER)) frame = frame->previous;
#elif PY_VERSION_HEX >= 0x030C0000
    while (frame && unlikely(frame->owner == FRAME_OWNED_BY_CSTACK)) frame = frame->previous;
#endif
    return frame;
}

HOT Frame *current_frame(PyThreadState *state) {
#if PY_VERSION_HEX >= 0x030D0000
    return skip_entry_frames(state->current_frame);
#else
    return skip_entry_frames(state->cframe->current_frame);
#endif
}

HOT Frame *frame_caller(Frame *frame) { return skip_entry_frames(frame->previous); }

HOT PyCodeObject *frame_code(Frame *frame) {
#if PY_VERSION_HEX >= 0x030E0000
    return (PyCodeObject *)(frame->f_executable.bits & ~(uintptr_t)3);
#elif PY_VERSION_HEX >= 0x030D0000
    return (PyCodeObject *)frame->f_executable;
#else
    return frame->f_code;
#endif
}

HOT const void *frame_instruction(Frame *frame) {
#if PY_VERSION_HEX >= 0x030D0000
    return frame->instr_ptr;
#else
    return frame->prev_instr;
#endif
}

HOT bool frame_is_generator(Frame *frame) { return frame->owner == FRAME_OWNED_BY_GENERATOR; }

/* Of a generator, coroutine or async generator. Reading the attribute would be audited. */
HOT PyCodeObject *generator_code(PyObject *generator) {
#if PY_VERSION_HEX >= 0x030C0000
    return frame_code((Frame *)&((PyGenObject *)generator)->gi_iframe);
#else
    return ((PyGenObject *)generator)->gi_code;
#endif
}

/* For the state of another thread, which only `copy` may read. Entry frames are not passed over. */
HOT bool copy_current_frame(PyThreadState *state, Frame **frame,
                            bool (*copy)(void *into, const void *source, size_t size)) {
#if PY_VERSION_HEX >= 0x030D0000
    return state && copy(frame, &state->current_frame, sizeof *frame);
#else
    _PyCFrame *inner;
    return state && copy(&inner, &state->cframe, sizeof inner) && inner &&
           copy(frame, (void *)((uintptr_t)inner + offsetof(_PyCFrame, current_frame)),
                sizeof *frame);
#endif
}

/* Of a frame with no caller. A whole stack begins where C called Python. */
HOT bool frame_can_be_root(Frame *frame) {
#if PY_VERSION_HEX >= 0x030C0000
    return !skip_entry_frames(frame);
#else
    return *(const char *)&frame->is_entry && !frame_is_generator(frame); /* a copy may be torn */
#endif
}

/* Of the instruction, in bytes. */
HOT int frame_offset(Frame *frame) {
#ifdef Py_GIL_DISABLED
    return PyUnstable_InterpreterFrame_GetLasti(frame); /* each thread has its own bytecode */
#else
    /* In integers, since the pointers of a copied frame may be anything. */
    uintptr_t first = (uintptr_t)frame_code(frame) + offsetof(PyCodeObject, co_code_adaptive);
    return (int)((uintptr_t)frame_instruction(frame) - first);
#endif
}

/* Tells instructions apart for as long as their code lives. */
HOT uint64_t frame_position(Frame *frame) {
#ifdef Py_GIL_DISABLED /* a thread's copy of the bytecode can go sooner */
    return (uintptr_t)frame_instruction(frame) + ((uint64_t)(uintptr_t)frame_code(frame) << 20);
#else
    return (uintptr_t)frame_instruction(frame);
#endif
}

/* Tracebacks leave out the others too. */
HOT bool frame_has_started(Frame *frame, int offset) {
    return offset >= frame_code(frame)->_co_firsttraceable * 2 || frame_is_generator(frame);
}

/* Reads the table of locations, since `PyCode_Addr2Line` may lock the code object. */
static inline int code_line(PyCodeObject *code, int offset) {
    const uint8_t *next = (const uint8_t *)PyBytes_AS_STRING(code->co_linetable);
    const uint8_t *end = next + PyBytes_GET_SIZE(code->co_linetable);
    unsigned line = (unsigned)code->co_firstlineno;
    while (next < end && offset >= 0) {
        unsigned form = *next >> 3 & 15, change = 0;
        offset -= ((*next++ & 7) + 1) * 2;
        if (form == PY_CODE_LOCATION_INFO_NO_COLUMNS || form == PY_CODE_LOCATION_INFO_LONG) {
            for (int shift = 0; next < end && shift < 32; shift += 6) {
                change |= (*next & 63u) << shift;
                if (!(*next++ & 64)) break;
            }
            line += change & 1 ? -(change >> 1) : change >> 1;
        } else if (form >= PY_CODE_LOCATION_INFO_ONE_LINE0 && form != PY_CODE_LOCATION_INFO_NONE) {
            line += form - PY_CODE_LOCATION_INFO_ONE_LINE0;
        }
        while (next < end && !(*next & 128)) next++;
    }
    return (int)line;
}

/* These two run no Python code, even for a subclass. */
HOT uint64_t text_hash(PyObject *text) {
    Py_hash_t cached = ((PyASCIIObject *)text)->hash;
    return (uint64_t)(likely(cached != -1) ? cached : PyUnicode_Type.tp_hash(text));
}

HOT uint64_t bytes_hash(PyObject *bytes) {
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    Py_hash_t cached = ((PyBytesObject *)bytes)->ob_shash;
#pragma GCC diagnostic pop
    return (uint64_t)(likely(cached != -1) ? cached : PyBytes_Type.tp_hash(bytes));
}

static inline int frame_line(Frame *frame) {
#if PY_VERSION_HEX >= 0x030C0000
    return PyUnstable_InterpreterFrame_GetLine(frame);
#else
    return PyCode_Addr2Line(frame->f_code, _PyInterpreterFrame_LASTI(frame) * 2);
#endif
}

static inline void add_python_recursion(PyThreadState *state, int calls) {
#if PY_VERSION_HEX >= 0x030C0000
    state->py_recursion_remaining += calls;
#else
    state->recursion_remaining += calls;
#endif
}

/* 3.12 and 3.13 count nested C calls against a fixed limit, whatever stack is left. */
static inline void add_c_recursion(PyThreadState *state, int calls) {
#if PY_VERSION_HEX >= 0x030C0000 && PY_VERSION_HEX < 0x030E0000
    state->c_recursion_remaining += calls;
#else
    (void)state, (void)calls;
#endif
}

/* Gives back up to `calls`, never beyond what a thread starts with. Returns how many. */
static inline int refund_c_recursion(PyThreadState *state, int calls) {
#if defined(Py_C_RECURSION_LIMIT) && PY_VERSION_HEX < 0x030E0000
    int used = Py_C_RECURSION_LIMIT - state->c_recursion_remaining;
#elif defined(C_RECURSION_LIMIT)
    int used = C_RECURSION_LIMIT - state->c_recursion_remaining;
#else
    int used = calls;
#endif
    calls = used < 0 ? 0 : used < calls ? used : calls;
    add_c_recursion(state, calls);
    return calls;
}

/* 3.14 checks the stack's bounds itself. NULL means the thread's own. False if it cannot be told.
 */
static inline bool tell_interpreter_of_stack(void *low, size_t size) {
#if PY_VERSION_HEX >= 0x030E0000
    /* Looked up by name, because the first releases of 3.14 lack both. */
    int (*set)(PyThreadState *, void *, size_t) =
        dlsym(RTLD_DEFAULT, "PyUnstable_ThreadState_SetStackProtection");
    void (*reset)(PyThreadState *) =
        dlsym(RTLD_DEFAULT, "PyUnstable_ThreadState_ResetStackProtection");
    if (!set || !reset) return false;
    if (low) return set(thread_state(), low, size) == 0;
    reset(thread_state());
#else
    (void)low, (void)size;
#endif
    return true;
}

static inline bool is_finalizing(void) {
#if PY_VERSION_HEX >= 0x030D0000
    return Py_IsFinalizing();
#else
    return _Py_IsFinalizing();
#endif
}

/* Makes every call of a Python function object go to `call`. */
#if PY_VERSION_HEX >= 0x030C0000
static inline int redirect_function(PyObject *function, vectorcallfunc call, bool Py_UNUSED(away)) {
    PyFunction_SetVectorcall((PyFunctionObject *)function, call);
    return 0;
}
#else
static inline PyObject *reduce_by_name(PyObject *function, PyObject *Py_UNUSED(unused)) {
    return Py_NewRef(((PyFunctionObject *)function)->func_qualname);
}

/* 3.11 runs exact functions inline, whatever their vectorcall, so the object gets a subtype. */
static inline int redirect_function(PyObject *function, vectorcallfunc call, bool away) {
    static PyMethodDef methods[] = {{"__reduce__", reduce_by_name, METH_NOARGS, NULL}, {0}};
    static PyTypeObject subtype = {
        PyVarObject_HEAD_INIT(NULL, 0)
        .tp_name = "function",
        .tp_base = &PyFunction_Type,
        .tp_methods = methods,
    };
    if (!subtype.tp_dict) {
        /* Its own `__doc__` would hide the function's. */
        if (PyType_Ready(&subtype) < 0 || PyDict_DelItemString(subtype.tp_dict, "__doc__") < 0) {
            return -1;
        }
        PyType_Modified(&subtype);
    }
    Py_SET_TYPE(function, away ? &subtype : &PyFunction_Type);
    ((PyFunctionObject *)function)->vectorcall = call;
    ((PyFunctionObject *)function)->func_version = 0;
    return 0;
}
#endif
