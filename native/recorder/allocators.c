/* Hooks in Python's allocators and NumPy's.
 *
 * Each keeps the context of the allocator that it wraps. So only function pointers change, each in
 * one store, and a thread that allocates meanwhile finds a whole allocator either way.
 */
#include "tracking.h"

/* NumPy's `PyDataMem_Handler`, version 1, and its places in the table of NumPy's C API. */
typedef struct {
    char name[127];
    uint8_t version;
    void *ctx;
    void *(*malloc)(void *, size_t);
    void *(*calloc)(void *, size_t, size_t);
    void *(*realloc)(void *, void *, size_t);
    void (*free)(void *, void *, size_t);
} NumpyHandler;

enum { NUMPY_ABI_VERSION = 0, NUMPY_API_VERSION = 211, NUMPY_DEFAULT_HANDLER = 306 };
#define NUMPY_1_22 0xF

static PyMemAllocatorEx real_memory, real_object;
static NumpyHandler real_numpy, *hooked_numpy;

/* A resized block is a free and an allocation. The free comes first, before another thread can get
 * the address, so a block that cannot be resized is lost from sight. */
#define ALLOCATING_HOOKS(name, pool) \
    static __attribute__((noinline)) void *name##_tracked(void *context, size_t size) { \
        return track_allocation(pool, real_##name.malloc(context, size), size); \
    } \
    static void *name##_malloc(void *context, size_t size) { \
        return count_bytes(size) ? name##_tracked(context, size) \
                                 : real_##name.malloc(context, size); \
    } \
    static void *name##_calloc(void *context, size_t count, size_t size) { \
        void *block = real_##name.calloc(context, count, size); \
        return count_bytes(count * size) ? track_allocation(pool, block, count * size) : block; \
    } \
    static void *name##_realloc(void *context, void *old, size_t size) { \
        if (may_be_tracked(old)) track_free(pool, old); \
        void *block = real_##name.realloc(context, old, size); \
        return count_bytes(size) ? track_allocation(pool, block, size) : block; \
    }

/* The slow paths are apart, so that the usual ones save no registers. */
#define PYTHON_HOOKS(name) \
    ALLOCATING_HOOKS(name, POOL_PYTHON) \
    static __attribute__((noinline)) void name##_free_tracked(void *context, void *block) { \
        track_free(POOL_PYTHON, block); \
        real_##name.free(context, block); \
    } \
    static void name##_free(void *context, void *block) { \
        may_be_tracked(block) ? name##_free_tracked(context, block) \
                              : real_##name.free(context, block); \
    }

PYTHON_HOOKS(memory)
PYTHON_HOOKS(object)
ALLOCATING_HOOKS(numpy, POOL_NUMPY)

static void numpy_free(void *context, void *block, size_t size) {
    if (may_be_tracked(block)) track_free(POOL_NUMPY, block);
    real_numpy.free(context, block, size);
}

static struct Domain {
    PyMemAllocatorDomain id;
    PyMemAllocatorEx *real, hooks;
    bool is_chained; /* also while another tool's hooks, which call ours, keep them from going */
} domains[] = {
    {PYMEM_DOMAIN_MEM,
     &real_memory,
     {NULL, memory_malloc, memory_calloc, memory_realloc, memory_free}},
    {PYMEM_DOMAIN_OBJ,
     &real_object,
     {NULL, object_malloc, object_calloc, object_realloc, object_free}},
};

/* When tracemalloc stops it puts back the allocator that it found, dropping all hooks above its
 * own. So ours go beneath. Its contexts are its copies of those allocators: memory, raw, object. */
static PyMemAllocatorEx *beneath_tracemalloc(const struct Domain *domain) {
    PyMemAllocatorEx memory, object;
    PyMem_GetAllocator(PYMEM_DOMAIN_MEM, &memory);
    PyMem_GetAllocator(PYMEM_DOMAIN_OBJ, &object);
    bool is_on_top = PyTraceMalloc_Untrack(0, 0) != -2 && memory.malloc == object.malloc &&
                     (uintptr_t)object.ctx - (uintptr_t)memory.ctx == 2 * sizeof memory;
    return !is_on_top ? NULL : domain->id == PYMEM_DOMAIN_MEM ? memory.ctx : object.ctx;
}

static void set_hooks(struct Domain *domain, bool enable) {
    PyMemAllocatorEx top, *beneath = beneath_tracemalloc(domain), *place = beneath ? beneath : &top;
    PyMem_GetAllocator(domain->id, &top);
    if (enable ? domain->is_chained : place->malloc != domain->hooks.malloc) return;
    if (enable) {
        *domain->real = *place;
        domain->hooks.ctx = place->ctx;
        atomic_thread_fence(memory_order_release);
    }
    *place = enable ? domain->hooks : *domain->real;
    if (!beneath) PyMem_SetAllocator(domain->id, &top);
    domain->is_chained = enable;
}

/* Call only when not tracking. Then a hook that is reached resets the lottery. */
static bool is_reached(const struct Domain *domain) {
    bool is_object = domain->id == PYMEM_DOMAIN_OBJ;
    store_relaxed(&lottery.bytes_left, -2);
    void *block = is_object ? PyObject_Malloc(1) : PyMem_Malloc(1);
    is_object ? PyObject_Free(block) : PyMem_Free(block);
    return load_relaxed(&lottery.bytes_left) != -2;
}

static PyObject *track_memory(PyObject *Py_UNUSED(module), PyObject *arguments) {
    double interval;
    unsigned char depth;
    if (!PyArg_ParseTuple(arguments, "dbII", &interval, &depth, &tracking.pools[POOL_PYTHON],
                          &tracking.pools[POOL_NUMPY])) {
        return NULL;
    }
    tracking_stop();
    tracking.depth = depth;
    for (struct Domain *domain = domains; domain < domains + 2; domain++) {
        domain->is_chained = domain->is_chained && is_reached(domain);
        set_hooks(domain, true);
    }
    tracking_start(interval);
    Py_RETURN_NONE;
}

/* The default handler is changed in place, since a handler of our own would hold for one thread. */
static PyObject *track_numpy(PyObject *Py_UNUSED(module), PyObject *capsule) {
    if (hooked_numpy) Py_RETURN_TRUE;
    if (!PyCapsule_IsValid(capsule, NULL)) Py_RETURN_FALSE;
    void **api = PyCapsule_GetPointer(capsule, NULL);
    if (((unsigned (*)(void))api[NUMPY_ABI_VERSION])() >> 24 > 2 ||
        ((unsigned (*)(void))api[NUMPY_API_VERSION])() < NUMPY_1_22) {
        Py_RETURN_FALSE;
    }
    PyObject *wrapped = *(PyObject **)api[NUMPY_DEFAULT_HANDLER];
    if (!PyCapsule_IsValid(wrapped, "mem_handler")) Py_RETURN_FALSE;
    hooked_numpy = PyCapsule_GetPointer(wrapped, "mem_handler");
    real_numpy = *hooked_numpy;
    atomic_thread_fence(memory_order_release);
    hooked_numpy->free = numpy_free;
    hooked_numpy->realloc = numpy_realloc;
    hooked_numpy->calloc = numpy_calloc;
    hooked_numpy->malloc = numpy_malloc;
    Py_RETURN_TRUE;
}

static PyObject *untrack_memory(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    tracking_stop();
    bool were_kept = true;
    for (struct Domain *domain = domains; domain < domains + 2; domain++) {
        were_kept &= !domain->is_chained || is_reached(domain);
        set_hooks(domain, false);
    }
    if (hooked_numpy && hooked_numpy->malloc == numpy_malloc) {
        hooked_numpy->malloc = real_numpy.malloc;
        hooked_numpy->calloc = real_numpy.calloc;
        hooked_numpy->realloc = real_numpy.realloc;
        hooked_numpy->free = real_numpy.free;
        hooked_numpy = NULL;
    }
    return PyBool_FromLong(were_kept);
}

int allocators_init(PyObject *module) {
    static PyMethodDef functions[] = {
        {"track_memory", track_memory, METH_VARARGS, NULL},
        {"track_numpy", track_numpy, METH_O, NULL},
        {"untrack_memory", untrack_memory, METH_NOARGS, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
