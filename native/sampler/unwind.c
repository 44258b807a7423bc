/* `tickscope.sampler._unwind`: from a thread's registers and a copy of its stack to its callers. */
#include "../common/map.h"
#include "../common/vector.h"
#include "unwind_rules.h"

#define MOST_FRAMES 256
#define MOST_RULES 100000
#define SAMPLED_REGISTERS 17

static const uint8_t KEPT_REGISTERS[] = {RSP, 3, RBP, 12, 13, 14, 15}; /* across calls */

typedef struct {
    PyObject_HEAD
    Map known; /* from an address to its place in `rules`, plus one */
    VECTOR(Rule) rules;
} Unwinder;

typedef struct {
    uint64_t values[REGISTERS];
    uint32_t known; /* a bit for each */
} Registers;

typedef struct {
    const uint8_t *bytes;
    uint64_t address, size;
} Stack;

/* NULL for an address outside all code, or with an exception set. */
static const Rule *rule_at(Unwinder *self, uint64_t address, PyObject *locate) {
    uint64_t number = map_get(&self->known, address);
    if (likely(number)) return &self->rules.items[number - 1];
    PyObject *found = PyObject_CallFunction(locate, "K", (unsigned long long)address);
    FrameTable table;
    unsigned long long relative;
    bool is_code = found && found != Py_None &&
                   PyArg_ParseTuple(found, "iLK", &table.descriptor, &table.offset, &relative);
    Py_XDECREF(found);
    if (!is_code) return NULL;
    if (self->rules.count == MOST_RULES) {
        self->rules.count = 0;
        map_free(&self->known);
    }
    Rule *rule = vector_push(&self->rules);
    if (rule) *rule = find_rule(table, (int64_t)relative);
    if (rule && map_set(&self->known, address, self->rules.count)) return rule;
    PyErr_NoMemory();
    return NULL;
}

static bool evaluate(Place place, const Registers *registers, Stack stack, uint64_t *value) {
    if (place.kind < SUM || !(registers->known >> place.base & 1)) return false;
    uint64_t sum = registers->values[place.base] + (uint64_t)place.offset;
    if (place.kind == PLT_STUB && (int)(registers->values[RIP] & 15) >= place.added) sum += 8;
    if (place.kind == STORED_AT_SUM) {
        if (stack.size < 8 || sum - stack.address > stack.size - 8) return false;
        memcpy(&sum, stack.bytes + (sum - stack.address), 8);
        sum += (uint64_t)place.added;
    }
    *value = sum;
    return true;
}

static bool step_out(const Rule *rule, Registers *registers, Stack stack) {
    uint64_t cfa;
    if (!evaluate(rule->places[CFA], registers, stack, &cfa)) return false;
    registers->values[CFA] = cfa;
    registers->known |= 1u << CFA;
    Registers caller = *registers;
    caller.values[RSP] = cfa;
    for (int number = 0; number <= RIP; number++) {
        Place place = rule->places[number];
        if (place.kind == UNCHANGED) continue;
        /* An epilogue has popped it, though compilers still describe it as saved. */
        bool is_popped = place.kind == STORED_AT_SUM && place.base == CFA && number != RIP &&
                         cfa + (uint64_t)place.offset < stack.address;
        if (evaluate(place, registers, stack, &caller.values[number])) {
            caller.known |= 1u << number;
        } else if (!is_popped) {
            caller.known &= ~(1u << number);
        }
    }
    bool has_risen = caller.values[RSP] > registers->values[RSP];
    *registers = caller;
    registers->known &= ~(1u << CFA);
    return has_risen && caller.known >> RIP & 1;
}

static PyObject *unwind(Unwinder *self, PyObject *arguments) {
    /* DWARF's number for each register, in the kernel's order. */
    static const uint8_t numbers[SAMPLED_REGISTERS] = {0, 3, 2,  1,  4,  5,  6,  7, 16,
                                                       8, 9, 10, 11, 12, 13, 14, 15};
    const uint8_t *sampled, *copy;
    Py_ssize_t sampled_size, copy_size;
    PyObject *locate;
    if (!PyArg_ParseTuple(arguments, "y#y#O", &sampled, &sampled_size, &copy, &copy_size, &locate))
        return NULL;
    if (sampled_size != SAMPLED_REGISTERS * 8)
        return PyErr_Format(PyExc_ValueError, "expected %d registers", SAMPLED_REGISTERS);
    Registers registers = {.known = (1u << SAMPLED_REGISTERS) - 1};
    for (int index = 0; index < SAMPLED_REGISTERS; index++)
        memcpy(&registers.values[numbers[index]], sampled + index * 8, 8);
    Stack stack = {copy, registers.values[RSP], (uint64_t)copy_size};

    uint64_t addresses[MOST_FRAMES], address = registers.values[RIP];
    uint64_t kept[MOST_FRAMES][sizeof KEPT_REGISTERS];
    Py_ssize_t count = 0;
    bool is_whole = false;
    for (const Rule *rule; count < MOST_FRAMES && (rule = rule_at(self, address, locate));) {
        for (size_t index = 0; index < sizeof KEPT_REGISTERS; index++) {
            uint8_t number = KEPT_REGISTERS[index];
            kept[count][index] = registers.known >> number & 1 ? registers.values[number] : 0;
        }
        addresses[count++] = address;
        is_whole = rule->places[RIP].kind == UNDEFINED;
        if (is_whole || !step_out(rule, &registers, stack)) break;
        /* A call may be the last instruction of its function, or of its line. */
        address = registers.values[RIP] - !rule->is_signal_frame;
    }
    if (PyErr_Occurred()) return NULL;
    return Py_BuildValue("y#Ny#", (const char *)addresses, count * 8, PyBool_FromLong(is_whole),
                         (const char *)kept, count * (Py_ssize_t)sizeof *kept);
}

static void deallocate(Unwinder *self) {
    PyTypeObject *type = Py_TYPE(self);
    map_free(&self->known);
    vector_free(&self->rules);
    type->tp_free(self);
    Py_DECREF(type);
}

static PyObject *function_around(PyObject *Py_UNUSED(module), PyObject *arguments) {
    FrameTable table;
    unsigned long long address;
    if (!PyArg_ParseTuple(arguments, "iLK", &table.descriptor, &table.offset, &address))
        return NULL;
    Function function;
    bool is_found = find_function(table, (int64_t)address, &function);
    release_function(&function);
    if (!is_found) Py_RETURN_NONE;
    return Py_BuildValue("KK", address - (unsigned long long)function.start,
                         (unsigned long long)function.size);
}

static PyMethodDef methods[] = {{"unwind", METHOD(unwind), METH_VARARGS, NULL}, {0}};

static PyType_Spec specification = {
    .name = "tickscope.sampler._unwind.Unwinder",
    .basicsize = sizeof(Unwinder),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = (PyType_Slot[]){{Py_tp_dealloc, deallocate}, {Py_tp_methods, methods}, {0}},
};

static int add_type(PyObject *module) {
    PyObject *type = PyType_FromSpec(&specification);
    int result = PyModule_AddObjectRef(module, "Unwinder", type);
    Py_XDECREF(type);
    return result;
}

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "tickscope.sampler._unwind",
    .m_methods = (PyMethodDef[]){{"function_around", function_around, METH_VARARGS, NULL}, {0}},
    .m_slots = (PyModuleDef_Slot[]){{Py_mod_exec, add_type}, NO_GIL_SLOT{0}},
};

PyMODINIT_FUNC PyInit__unwind(void) { return PyModuleDef_Init(&definition); }
