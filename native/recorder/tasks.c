/* asyncio's tasks, on any loop. A loop runs a task only by calling one of two C callables. */
#include "fibers.h"
#include "slots.h"

typedef struct {
    PyObject_HEAD
    PyObject *task;
} StepCallback; /* how asyncio's TaskStepMethWrapper begins */

static PyTypeObject *task_type;
static PyCFunction is_done, get_name, get_coro, original_set_name, original_wakeup;
static initproc original_init;
static ternaryfunc original_step;
static PyObject *eager_keyword;

static bool is_followed(PyObject *task) {
    return is_following_tasks() && task && PyObject_TypeCheck(task, task_type);
}

/* What fails to be learnt here is only missing from the trace. */
static void describe(Fiber *fiber, PyObject *task, PyObject *coroutine) {
    PyObject *name = get_name(task, NULL);
    fiber_describe(fiber, name, coroutine ? code_behind(coroutine) : NULL);
    if (!name) PyErr_Clear();
    Py_XDECREF(name);
}

static void end_turn(Fiber *fiber, PyObject *task) {
    PyObject *done = is_done(task, NULL);
    (done == Py_True ? fiber_end : fiber_leave)(fiber, 0);
    Py_XDECREF(done);
    Py_DECREF(fiber);
}

/* Sets `turn` to the task's fiber, if it entered that. */
static int begin_turn(PyObject *task, Fiber **turn) {
    *turn = NULL;
    if (!is_followed(task)) return 0;
    Fiber *fiber = fiber_of(task);
    if (!fiber) { /* it is older than the recording */
        if (!(fiber = fiber_adopt(task, FIBER_TASK, false))) return -1;
        PyObject *coroutine = get_coro(task, NULL);
        if (!coroutine) PyErr_Clear();
        describe(fiber, task, coroutine);
        Py_XDECREF(coroutine);
    }
    if (fiber_enter(fiber, 0)) *turn = (Fiber *)Py_NewRef(fiber);
    return 0;
}

static PyObject *step(PyObject *callback, PyObject *arguments, PyObject *keywords) {
    PyObject *task = ((StepCallback *)callback)->task;
    Fiber *turn;
    if (begin_turn(task, &turn) < 0) return NULL;
    PyObject *result = original_step(callback, arguments, keywords);
    if (turn) end_turn(turn, task);
    return result;
}

static PyObject *wakeup(PyObject *task, PyObject *future) {
    Fiber *turn;
    if (begin_turn(task, &turn) < 0) return NULL;
    PyObject *result = original_wakeup(task, future);
    if (turn) end_turn(turn, task);
    return result;
}

static int init(PyObject *task, PyObject *arguments, PyObject *keywords) {
    if (!is_followed(task)) return original_init(task, arguments, keywords);
    Fiber *fiber = (Fiber *)Py_XNewRef(fiber_adopt(task, FIBER_TASK, true));
    if (!fiber) return -1;
    /* An eager task has its first turn right here. */
    bool is_eager = keywords && PyDict_GetItem(keywords, eager_keyword) == Py_True;
    bool has_entered = is_eager && fiber_enter(fiber, 0);
    PyObject *coroutine = PyTuple_GET_SIZE(arguments) ? PyTuple_GET_ITEM(arguments, 0) : NULL;
    int status = original_init(task, arguments, keywords);
    if (status == 0) describe(fiber, task, coroutine);
    if (has_entered) {
        end_turn(fiber, task);
    } else {
        Py_DECREF(fiber);
    }
    return status;
}

static PyObject *set_name(PyObject *task, PyObject *name) {
    PyObject *result = original_set_name(task, name);
    Fiber *fiber = result && PyObject_TypeCheck(task, task_type) ? fiber_of(task) : NULL;
    if (fiber) describe(fiber, task, NULL);
    return result;
}

static PyCFunction reader(const char *name) {
    PyMethodDef *found = definition_of(own_member(task_type, name), METH_NOARGS);
    return found ? found->ml_meth : NULL;
}

/* Takes a task and the two callbacks that it gave to a loop. False if they are not as expected. */
static PyObject *hook_tasks(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *task, *stepper, *waker;
    if (!PyArg_ParseTuple(arguments, "OOO", &task, &stepper, &waker)) return NULL;
    if (original_init) return PyBool_FromLong(Py_TYPE(task) == task_type);
    Py_XSETREF(task_type, (PyTypeObject *)Py_NewRef(Py_TYPE(task)));
    PyMethodDef *waking = definition_of(waker, METH_O);
    PyMethodDef *naming = definition_of(own_member(task_type, "set_name"), METH_O);
    bool is_stepper = (size_t)Py_TYPE(stepper)->tp_basicsize >= sizeof(StepCallback) &&
                      ((StepCallback *)stepper)->task == task && !PyVectorcall_Function(stepper);
    if (!is_stepper || !waking || !naming || !(is_done = reader("done")) ||
        !(get_name = reader("get_name")) || !(get_coro = reader("get_coro"))) {
        Py_RETURN_FALSE;
    }
    replace_slot(Py_TYPE(stepper)->tp_call, step, original_step);
    replace_slot(waking->ml_meth, wakeup, original_wakeup);
    replace_slot(naming->ml_meth, set_name, original_set_name);
    return replace_init(task_type, init, &original_init) < 0 ? NULL : Py_NewRef(Py_True);
}

int tasks_init(PyObject *module) {
    static PyMethodDef functions[] = {{"hook_tasks", hook_tasks, METH_VARARGS, NULL}, {0}};
    eager_keyword = PyUnicode_InternFromString("eager_start");
    return eager_keyword ? PyModule_AddFunctions(module, functions) : -1;
}
