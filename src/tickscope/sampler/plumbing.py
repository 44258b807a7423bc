"""Tells the native frames that only carry a call from those that say what was done."""

import os
import re

EVALUATOR = "_PyEval_EvalFrameDefault"

_WHOLE_IMAGES = re.compile(
    r"/(tickscope/recorder/_native|lib-dynload/_asyncio|libffi[-\w]*)\.[^/]*$"
)
_PLATFORM = re.compile(
    r"/lib-dynload/|/(ld-linux-x86-64|lib(c|m|pthread|stdc\+\+|gcc_s))\.so[^/]*$"
)
_ANYWHERE = re.compile(
    r"_start|__libc_start_\w+|start_thread|_*(GI_+)?clone3?|py::.*|__Pyx_\w*Call\w*"
    r"|__Pyx_CyFunction_\w+|dispatcher_vectorcall"
    r"|(Dispatcher_call|compile_and_invoke|call_cfunc)\(Dispatcher\*.*"  # Numba's
)
_IN_THE_INTERPRETER = re.compile(
    r"""
    # Starting a program, a module or a thread
    main | Py_(Bytes|Run)?Main | pymain_\w+ | _?PyRun_\w+ | pyrun_\w+ | run_(mod|eval_code_obj)
    | builtin_(exec|eval|next|__build_class__|__import__)(_impl)? | thread_run | pythread_wrapper
    | _?PyImport_Import\w* | import_(name|find_and_load) | (_Py)?context_run
    # Running bytecode
    | _?PyEval_(Eval|Vector|Frame|Import|Unpack|Builtin|Load)\w* | _PyEvalFrame\w+ | _PyFrame_\w+
    | _TAIL_CALL_\w+ | PyUnstable_Code_GetExtra
    | _PyThreadState_(Push|Pop)\w+ | initialize_locals | clear_(thread|gen)_frame | _PyStack\w+
    | py_trampoline_evaluator | _?Py_?(Leave|Enter|Check)Recursive\w+ | _Py_Specialize_\w+
    | gen_(send|iternext|throw|close)\w* | _gen_throw | PyGen_am_send | async_gen_a\w+
    | task_(step|wakeup)\w* | TaskStepMethWrapper_call
    # Calling
    | \w*[vV]ectorcall\w* | _?Py\w+_(Fast|MakeTp)?Call\w* | _Py_CheckFunctionResult | do_call_core
    | (cfunction|method|type|wrapper|wrapperdescr|partial)_(raw_)?call | object_vacall | callmethod
    | slot_\w+ | wrap_\w+ | call_(method|attribute|unbound\w*) | _?PyArg_\w+ | vgetargs\w+
    # Dispatching on a type
    | _?Py(Number|Sequence|Mapping|Iter)_\w+ | (binary|ternary)_i?op1? | do_richcompare
    | _?PyObject_(Generic)?(Get|Set|Lookup|Rich|Is)\w+ | _PyType_Lookup\w* | PyType_IsSubtype
    | (property|method|func|getset)_(descr_)?get | _Py_Dealloc
    """,
    re.VERBOSE,
)


def is_interpreter(image: str) -> bool:
    return os.path.basename(image).startswith(("python", "libpython"))


def is_platform(image: str) -> bool:
    """Whether nearly every Python program runs in it."""
    return is_interpreter(image) or bool(_PLATFORM.search(image))


def is_plumbing(function: str, image: str) -> bool:
    return function == EVALUATOR or bool(
        _WHOLE_IMAGES.search(image)
        or _ANYWHERE.fullmatch(function)
        or (is_interpreter(image) and _IN_THE_INTERPRETER.fullmatch(function))
    )
