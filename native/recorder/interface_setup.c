/* How native code finds the functions of `tickscope.h`, and the policy that they cannot ask for. */
#include "interface.h"

#include <stdio.h>

#ifdef __linux__
#include <link.h>
#include <sys/prctl.h>
#endif

#define SYSTEM_NAME_BYTES 16
#define GIVEN_NAME_BYTES 128

/* Each rule is a byte of its level plus one, a module and a zero. The last two bytes stay zero, so
 * a thread that reads while the next recording writes gets at worst a wrong answer. */
static char rules[sizeof((Arena *)0)->python_area];
static _Atomic bool names_threads;
static _Atomic uint32_t refused_version;
static char program_name[SYSTEM_NAME_BYTES];
static _Thread_local char given_name[GIVEN_NAME_BYTES + 1];

static int rule_for(const char *module, size_t length) {
    for (const char *rule = rules; *rule; rule += strlen(rule + 1) + 2) {
        if (strlen(rule + 1) == length && memcmp(rule + 1, module, length) == 0) return *rule - 1;
    }
    return -1;
}

/* As in `recorder/filters.py`. */
unsigned lowest_level(const char *modules) {
    int level;
    while (*rules && modules && *modules) {
        size_t whole = strcspn(modules, ",");
        for (size_t length = whole; length; length--) {
            bool is_package = length == whole || modules[length] == '.';
            if (is_package && (level = rule_for(modules, length)) >= 0) return (unsigned)level;
        }
        modules += whole + (modules[whole] == ',');
    }
    return (level = rule_for("", 0)) < 0 ? 0 : (unsigned)level;
}

static void write_text_fact(Thread *thread, const char *kind, Value subject, const char *text) {
    Value fields[] = {text_value(kind, strlen(kind)), subject, text_value(text, strlen(text))};
    if (!write_record(thread, RECORD_FACT, NULL, 0, fields, 3, 0)) count_loss(dropped_events);
}

static void read_system_name(char *name __attribute__((unused))) {
#ifdef __linux__
    prctl(PR_GET_NAME, name, 0, 0, 0);
#endif
}

void introduce_native_thread(Thread *thread) {
    thread->is_known_natively = true;
    if (!load_relaxed(&names_threads)) return;
    char name[SYSTEM_NAME_BYTES] = "";
    Value id = integer_value((int64_t)PyThread_get_thread_native_id());
    if (*given_name) {
        write_text_fact(thread, "thread", id, given_name);
        thread->named = true;
    } else if (!thread->named && (read_system_name(name), strcmp(name, program_name) != 0)) {
        write_text_fact(thread, "system_thread", id, name);
    }
}

void name_native_thread(const char *name) {
    Value value = c_text_value(name, GIVEN_NAME_BYTES);
    memcpy(given_name, value.text, value.tag >> 8);
    given_name[value.tag >> 8] = 0;
    Thread *thread = this_thread();
    if (thread) introduce_native_thread(thread);
}

static void report_refusal(void) {
    Thread *thread = load_relaxed(&refused_version) ? this_thread() : NULL;
    if (!thread) return;
    const char *kind = "newer_header";
    char detail[200];
    snprintf(detail, sizeof detail,
             "a library was built with version %u of tickscope.h, and this tickscope has %d; "
             "upgrade it to record that library",
             load_relaxed(&refused_version), TICKSCOPE_VERSION);
    write_text_fact(thread, "problem", text_value(kind, strlen(kind)), detail);
}

__attribute__((visibility("default"))) const tickscope_interface *
tickscope_interface_of(uint32_t version) {
    store_relaxed(&session.has_native_writers, true);
    if (version <= TICKSCOPE_VERSION) return &interface;
    store_relaxed(&refused_version, version);
    report_refusal();
    return NULL;
}

static PyObject *configure_interface(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *given;
    Py_ssize_t length;
    int with_names;
    if (!PyArg_ParseTuple(arguments, "y#p", &given, &length, &with_names)) return NULL;
    if ((size_t)length + 3 > sizeof rules) return PyErr_Format(PyExc_ValueError, "too many rules");
    memcpy(rules, given, (size_t)length + 1);
    store_relaxed(&names_threads, with_names);
    Py_RETURN_NONE;
}

static PyObject *report_newer_header(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    report_refusal();
    Py_RETURN_NONE;
}

/* For a JIT whose strings are laid out like Python's. The caller frees it. NULL if not recording.
 */
static char *copy_as_utf8(const void *data, int kind, size_t length) {
    if (length > MAX_TEXT_BYTES) length = MAX_TEXT_BYTES + 1;
    char *copy = recording() ? malloc(length * 4 + 1) : NULL, *next = copy;
    if (!copy) return NULL;
    for (size_t index = 0; index < length; index++)
        next += put_utf8(next, PyUnicode_READ(kind, data, (Py_ssize_t)index));
    *next = 0;
    return copy;
}

static PyObject *interface_addresses(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    const tickscope_interface *all = tickscope_interface_of(TICKSCOPE_VERSION);
#define ADDRESS(name, function) #name, (unsigned long long)(uintptr_t)function
#define MEMBER(name) ADDRESS(name, all->name)
    return Py_BuildValue("{sK sK sK sK sK sK sK sK sK sK sK sK sK}", MEMBER(begin),
                         MEMBER(begin_named), MEMBER(end), MEMBER(text), MEMBER(label),
                         MEMBER(value), MEMBER(frame), MEMBER(plot), MEMBER(message),
                         MEMBER(allocated), MEMBER(freed), ADDRESS(copy_as_utf8, copy_as_utf8),
                         ADDRESS(free_copy, free));
}

#ifdef __linux__
typedef VECTOR(char *) Paths;

static int note_library(struct dl_phdr_info *library, size_t Py_UNUSED(size), void *paths) {
    char **path = vector_push((Paths *)paths);
    if (path) *path = strdup(library->dlpi_name);
    return 0;
}

/* The list is copied first, since opening a library during the walk can deadlock. */
static void connect_earlier_libraries(void) {
    Paths paths = {0};
    dl_iterate_phdr(note_library, &paths);
    for (char **path = paths.items; paths.count; path++, paths.count--) {
        void *library = *path ? dlopen(**path ? *path : NULL, RTLD_LAZY | RTLD_NOLOAD) : NULL;
        void (*connect)(void) = library ? dlsym(library, "tickscope_connect") : NULL;
        if (connect) connect();
        if (library) dlclose(library);
        free(*path);
    }
    dlerror();
    vector_free(&paths);
}
#else
static void connect_earlier_libraries(void) {}
#endif

int interface_init(PyObject *module) {
    static PyMethodDef functions[] = {
        {"configure_interface", configure_interface, METH_VARARGS, NULL},
        {"report_newer_header", report_newer_header, METH_NOARGS, NULL},
        {"interface_addresses", interface_addresses, METH_NOARGS, NULL},
        {0},
    };
    read_system_name(program_name);
    connect_earlier_libraries();
    return PyModule_AddFunctions(module, functions);
}
