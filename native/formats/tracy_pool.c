/* `tickscope.formats._tracy_pool`: the pool of a `.tracy` file, which has every zone's text.
 *
 *   string = u64 handle, u64 length, the bytes
 */
#include "../common/vector.h"

typedef struct {
    uint64_t handle, length;
} Header;

static PyObject *split(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Py_buffer data;
    unsigned long long most, end;
    if (!PyArg_ParseTuple(arguments, "y*KK", &data, &most, &end)) return NULL;
    size_t size = (size_t)data.len, used = 0, room = size / sizeof(Header) + 1;
    VECTOR(uint64_t) handles = {0}, ends = {0};
    VECTOR(char) text = {0};
    bool fine = vector_reserve(&handles, room) && vector_reserve(&ends, room) &&
                vector_reserve(&text, size + 1);
    while (fine && handles.count < most && size - used >= sizeof(Header)) {
        const char *next = (const char *)data.buf + used;
        Header header;
        memcpy(&header, next, sizeof header);
        if (header.length > size - used - sizeof header) break;
        memcpy(text.items + text.count, next + sizeof header, header.length);
        text.count += header.length;
        handles.items[handles.count++] = header.handle;
        ends.items[ends.count++] = end + text.count;
        used += sizeof header + header.length;
    }
    PyObject *result = fine ? Py_BuildValue("nNNN", (Py_ssize_t)used, vector_to_bytes(&handles),
                                            vector_to_bytes(&ends), vector_to_bytes(&text))
                            : PyErr_NoMemory();
    vector_free(&handles);
    vector_free(&ends);
    vector_free(&text);
    PyBuffer_Release(&data);
    return result;
}

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "tickscope.formats._tracy_pool",
    .m_methods = (PyMethodDef[]){{"split", split, METH_VARARGS, NULL}, {0}},
    .m_slots = (PyModuleDef_Slot[]){NO_GIL_SLOT{0}},
};

PyMODINIT_FUNC PyInit__tracy_pool(void) { return PyModuleDef_Init(&definition); }
