/* Numbers each distinct stack of sites. Number 0 is the root. */
#include "kernels.h"

typedef struct {
    uint32_t parent, site_id;
} Path;

typedef VECTOR(uint32_t) Stack;

typedef struct {
    PyObject_HEAD
    VECTOR(Path) paths; /* without the root */
    Map numbers;        /* parent << 32 | site -> number */
    size_t most;
} CallPaths;

HOT bool find_path(CallPaths *self, uint32_t parent, uint32_t site_id, uint32_t *number) {
    uint64_t key = (uint64_t)parent << 32 | site_id;
    if ((*number = (uint32_t)map_get(&self->numbers, key)) || self->paths.count >= self->most)
        return true;
    if (!vector_reserve(&self->paths, 1) || !map_set(&self->numbers, key, self->paths.count + 1))
        return false;
    self->paths.items[self->paths.count++] = (Path){parent, site_id};
    *number = (uint32_t)self->paths.count;
    return true;
}

/* A slice ends after those inside it, so backwards each comes after its parent. */
static bool number_slices(CallPaths *self, const Slice *slices, size_t count, uint32_t *numbers) {
    Map stacks = {0};
    bool fine = true;
    for (size_t index = count; fine && index--;) {
        const Slice *slice = &slices[index];
        Stack *stack = map_pointer(map_get(&stacks, slice->owner));
        if (unlikely(!stack)) {
            stack = calloc(1, sizeof *stack);
            if (!(fine = stack && map_set(&stacks, slice->owner, map_value(stack)))) {
                free(stack);
                break;
            }
        }
        numbers[index] = 0;
        if (unlikely(slice->lane > stack->count)) continue;
        stack->count = slice->lane;
        uint32_t parent = stack->count ? *vector_last(stack) : 0;
        fine = vector_reserve(stack, 1) && find_path(self, parent, slice->site_id, &numbers[index]);
        if (fine && numbers[index]) stack->items[stack->count++] = numbers[index];
    }
    map_each(slot, &stacks) {
        Stack *stack = map_pointer(slot->value);
        vector_free(stack);
        free(stack);
    }
    map_free(&stacks);
    return fine;
}

static PyObject *paths_number(CallPaths *self, PyObject *arguments) {
    Py_buffer slices;
    if (!PyArg_ParseTuple(arguments, "y*", &slices)) return NULL;
    Py_ssize_t count = item_count(&slices, sizeof(Slice));
    PyObject *numbers =
        count < 0 ? NULL : PyBytes_FromStringAndSize(NULL, count * (Py_ssize_t)sizeof(uint32_t));
    if (numbers &&
        !number_slices(self, slices.buf, (size_t)count, (uint32_t *)PyBytes_AS_STRING(numbers))) {
        Py_CLEAR(numbers);
        PyErr_NoMemory();
    }
    PyBuffer_Release(&slices);
    return numbers;
}

static PyObject *paths_export(CallPaths *self, PyObject *Py_UNUSED(unused)) {
    return vector_to_bytes(&self->paths);
}

static PyObject *paths_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    unsigned most;
    if (!PyArg_ParseTuple(arguments, "I", &most)) return NULL;
    CallPaths *self = (CallPaths *)type->tp_alloc(type, 0);
    if (self) self->most = most;
    return (PyObject *)self;
}

static void paths_dealloc(CallPaths *self) {
    vector_free(&self->paths);
    map_free(&self->numbers);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject CallPathsType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tickscope.store._kernels.CallPaths",
    .tp_basicsize = sizeof(CallPaths),
    .tp_new = paths_new,
    .tp_dealloc = (destructor)paths_dealloc,
    .tp_methods =
        (PyMethodDef[]){
            {"number", METHOD(paths_number), METH_VARARGS, NULL},
            {"export", METHOD(paths_export), METH_NOARGS, NULL},
            {0},
        },
};
