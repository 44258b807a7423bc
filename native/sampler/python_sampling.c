/* `tickscope.sampler._python_sampling`: a thread that needs no GIL, here or in its targets. */
#include "python_threads.h"

#include <pthread.h>
#include <signal.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

#define LONGEST_NAP_NS 20000000
#define MOST_DEBT_NS 50000000

typedef struct {
    PyObject_HEAD
    pthread_t thread;
    pthread_mutex_t mutex; /* for all below */
    _Atomic bool is_running;
    int64_t period_ns, rest_factor;
    VECTOR(Target) targets;
    Harvest harvest;
} Sampler;

static int64_t cpu_ns(void) { return (int64_t)clock_ns(CLOCK_THREAD_CPUTIME_ID); }

static void *sample_forever(void *argument) {
    Sampler *self = argument;
#ifdef __linux__
    prctl(PR_SET_TIMERSLACK, 1000);
#endif
    int64_t due_ns = (int64_t)monotonic_ns(), beat_ns = due_ns, used_ns = cpu_ns(),
            usual_cost_ns = 0;
    while (load_relaxed(&self->is_running)) {
        int64_t now_ns = (int64_t)monotonic_ns(), nap_ns = due_ns - now_ns;
        if (nap_ns > 0) {
            nanosleep(&(struct timespec){0, nap_ns < LONGEST_NAP_NS ? nap_ns : LONGEST_NAP_NS},
                      NULL);
            continue;
        }
        pthread_mutex_lock(&self->mutex);
        uint64_t round = ++self->harvest.walker.round;
        for (size_t index = 0; index < self->targets.count; index++)
            sample_target(&self->harvest, &self->targets.items[index]);
        pthread_mutex_unlock(&self->mutex);

        /* With very many threads, the rate gives way rather than the machine. */
        int64_t cost_ns = cpu_ns() - used_ns;
        used_ns += cost_ns;
        /* One dear round, which meets much new code, must not leave a long gap. */
        if (cost_ns > 4 * usual_cost_ns + self->period_ns)
            cost_ns = 4 * usual_cost_ns + self->period_ns;
        usual_cost_ns += (cost_ns - usual_cost_ns) / 32;
        int64_t step_ns = usual_cost_ns * self->rest_factor;
        if (step_ns < self->period_ns) step_ns = self->period_ns;
        /* After a late wake-up it goes a little faster, for a while. */
        beat_ns += step_ns;
        if (beat_ns < now_ns - MOST_DEBT_NS) beat_ns = now_ns - MOST_DEBT_NS;
        due_ns = beat_ns > now_ns + step_ns * 2 / 3 ? beat_ns : now_ns + step_ns * 2 / 3;
        /* An even beat could fall in step with the program's own. */
        due_ns += (int64_t)(mix_bits(round) % (uint64_t)(step_ns / 2)) - step_ns / 4;
    }
    return NULL;
}

static void lock(Sampler *self) {
    Py_BEGIN_ALLOW_THREADS;
    pthread_mutex_lock(&self->mutex);
    Py_END_ALLOW_THREADS;
}

static PyObject *sampler_add(Sampler *self, PyObject *arguments) {
    Target target = {.seen_ns = (int64_t)monotonic_ns()};
    const char *layout;
    Py_ssize_t length;
    if (!PyArg_ParseTuple(arguments, "Iiy#", &target.interpreter.id, &target.interpreter.pid,
                          &layout, &length))
        return NULL;
    if (length != sizeof(Layout)) return PyErr_Format(PyExc_ValueError, "that is no layout");
    memcpy(&target.interpreter.layout, layout, sizeof(Layout));
    lock(self);
    bool fine = vector_reserve(&self->targets, 1);
    if (fine) self->targets.items[self->targets.count++] = target;
    pthread_mutex_unlock(&self->mutex);
    return fine ? Py_NewRef(Py_None) : PyErr_NoMemory();
}

static PyObject *sampler_remove(Sampler *self, PyObject *argument) {
    uint32_t id = (uint32_t)PyLong_AsUnsignedLongMask(argument);
    int obstacle = 0;
    if (PyErr_Occurred()) return NULL;
    lock(self);
    for (size_t index = self->targets.count; index--;) {
        if (self->targets.items[index].interpreter.id != id) continue;
        obstacle = self->harvest.walker.is_full ? ENOSPC : self->targets.items[index].obstacle;
        free_target(&self->harvest, &self->targets.items[index]);
        vector_remove(&self->targets, index);
    }
    pthread_mutex_unlock(&self->mutex);
    return PyLong_FromLong(obstacle);
}

static PyObject *sampler_take(Sampler *self, PyObject *starts_afresh) {
    Harvest *harvest = &self->harvest;
    lock(self);
    if (starts_afresh == Py_True) {
        for (size_t index = 0; index < self->targets.count; index++)
            forget_stacks(harvest, &self->targets.items[index]);
        map_free(&harvest->walker.nodes);
        map_free(&harvest->walker.code_numbers);
    }
    PyObject *taken = Py_BuildValue(
        "NNNNK", vector_to_bytes(&harvest->walker.new_codes),
        vector_to_bytes(&harvest->walker.new_nodes), vector_to_bytes(&harvest->samples),
        vector_to_bytes(&harvest->gil_waits), (unsigned long long)harvest->torn);
    harvest->walker.new_codes.count = harvest->walker.new_nodes.count = harvest->samples.count =
        harvest->gil_waits.count = harvest->torn = 0;
    pthread_mutex_unlock(&self->mutex);
    return taken;
}

static PyObject *sampler_new(PyTypeObject *type, PyObject *arguments,
                             PyObject *Py_UNUSED(keywords)) {
    long long period_ns, rest_factor;
    if (!PyArg_ParseTuple(arguments, "LL", &period_ns, &rest_factor)) return NULL;
    if (period_ns < 1000) return PyErr_Format(PyExc_ValueError, "the period is too short");
    Sampler *self = (Sampler *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    self->period_ns = self->harvest.period_ns = period_ns;
    self->rest_factor = rest_factor;
    pthread_mutex_init(&self->mutex, NULL);
    sigset_t all, before; /* signals are for Python's main thread */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    self->is_running = true;
    int failure = pthread_create(&self->thread, NULL, sample_forever, self);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!failure) return (PyObject *)self;
    self->is_running = false;
    Py_DECREF(self);
    errno = failure;
    return PyErr_SetFromErrno(PyExc_OSError);
}

static void sampler_dealloc(Sampler *self) {
    if (atomic_exchange(&self->is_running, false)) pthread_join(self->thread, NULL);
    Harvest *harvest = &self->harvest;
    while (self->targets.count) free_target(harvest, &self->targets.items[--self->targets.count]);
    vector_free(&self->targets);
    vector_free(&harvest->samples);
    vector_free(&harvest->gil_waits);
    vector_free(&harvest->walker.new_codes);
    vector_free(&harvest->walker.new_nodes);
    map_free(&harvest->walker.nodes);
    map_free(&harvest->walker.code_numbers);
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject SamplerType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tickscope.sampler._python_sampling.Sampler",
    .tp_basicsize = sizeof(Sampler),
    .tp_new = sampler_new,
    .tp_dealloc = (destructor)sampler_dealloc,
    .tp_methods =
        (PyMethodDef[]){
            {"add", METHOD(sampler_add), METH_VARARGS, NULL},
            {"remove", METHOD(sampler_remove), METH_O, NULL},
            {"take", METHOD(sampler_take), METH_O, NULL},
            {0},
        },
};

static PyObject *read_memory(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int pid;
    unsigned long long address;
    unsigned short length;
    char bytes[USHRT_MAX];
    if (!PyArg_ParseTuple(arguments, "iKH", &pid, &address, &length)) return NULL;
    errno = EFAULT;
    if (read_remote(pid, address, bytes, length) != length)
        return PyErr_SetFromErrno(PyExc_OSError);
    return PyBytes_FromStringAndSize(bytes, length);
}

static int module_exec(PyObject *module) { return PyModule_AddType(module, &SamplerType); }

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "tickscope.sampler._python_sampling",
    .m_methods = (PyMethodDef[]){{"read_memory", read_memory, METH_VARARGS, NULL}, {0}},
    .m_slots = (PyModuleDef_Slot[]){{Py_mod_exec, module_exec}, NO_GIL_SLOT{0}},
};

PyMODINIT_FUNC PyInit__python_sampling(void) { return PyModuleDef_Init(&definition); }
