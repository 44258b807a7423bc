/* `tickscope.store._kernels`. Its functions are described in `_kernels.pyi`. */
#include "kernels.h"

static int module_exec(PyObject *module) {
    PyTypeObject *types[] = {&CallPathsType, &NestingType, &OutlineType, &TallyType};
    for (size_t index = 0; index < Py_ARRAY_LENGTH(types); index++) {
        if (PyModule_AddType(module, types[index]) < 0) return -1;
    }
    return 0;
}

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "tickscope.store._kernels",
    .m_methods =
        (PyMethodDef[]){
            {"pack_numbers", pack_numbers, METH_O, NULL},
            {"encode_events", encode_events, METH_VARARGS, NULL},
            {"decode_events", decode_events, METH_VARARGS, NULL},
            {0},
        },
    .m_slots = (PyModuleDef_Slot[]){{Py_mod_exec, module_exec}, NO_GIL_SLOT{0}},
};

PyMODINIT_FUNC PyInit__kernels(void) { return PyModuleDef_Init(&definition); }
