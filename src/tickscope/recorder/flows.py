"""Flows from where the standard library is handed work to where that work begins.

No function is wrapped. The hooks are descriptors on private attributes that the library touches at
those two moments, so they have returned before the program's code runs, and are in no traceback.
Objects keep their values in their own dictionaries, so they go on working once the hooks are gone.
"""

from __future__ import annotations

import _thread
import os
import sys

from tickscope.recorder import _native
from tickscope.recorder.sites import define, plain_options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from types import FrameType
    from typing import Any

    # Takes the object, the attribute's value, and the frame that asks. Returns the value to give.
    OnGet = Callable[[Any, Any, FrameType], Any]
    OnSet = Callable[[Any, Any], None]
    Hooks = list[tuple[str, str, type["_Hook"], OnGet | None, OnSet | None]]

_FLOW = "_tickscope_flow"  # holds a plain int, which any worker can unpickle
_JOB, _PROCESS, _LAUNCH = range(1, 4)
_POOL = "multiprocessing.pool"
_in_hand = _thread._local()  # what one hook leaves for the next on the same thread


def _key(family: int, pid: int, number: int) -> int:
    """For a flow whose two ends know the same facts, so that nothing has to travel."""
    return family << 56 | (pid & 0xFFFFFF) << 32 | number & 0xFFFFFFFF


def _module_of(frame: FrameType) -> object:
    return frame.f_globals.get("__name__")


class _Hook:
    def __init__(self, name: str, original: Any, on_get: Any, on_set: Any) -> None:
        self.name, self.original, self.on_get, self.on_set = name, original, on_get, on_set


class _Method(_Hook):
    """Notices a method being fetched."""

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        method = self.original.__get__(instance, owner)
        return method if instance is None else self.on_get(instance, method, _caller())

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        """For a library that patches the class, and takes the old method from its dictionary."""
        return self.original(*arguments, **keywords)


class _Field(_Hook):
    """Notices an instance's attribute being set or read."""

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        try:
            value = instance.__dict__[self.name]
        except (AttributeError, KeyError):
            raise AttributeError(self.name) from None
        return self.on_get(instance, value, _caller()) if self.on_get else value

    def __set__(self, instance: object, value: object) -> None:
        is_first = self.name not in instance.__dict__
        instance.__dict__[self.name] = value
        if is_first and self.on_set:
            self.on_set(instance, value)

    def __delete__(self, instance: object) -> None:
        if instance.__dict__.pop(self.name, self) is self:
            raise AttributeError(self.name)


def _caller() -> FrameType:
    """Of the hook that calls this. C code may have no frame above it."""
    hook = sys._getframe(1)
    return hook.f_back or hook


# Threads and executors


def _start_thread(thread: Any, method: Any, caller: FrameType) -> Any:
    if caller.f_code.co_name == "start":
        thread.__dict__[_FLOW] = _native.start_flow("thread")
    return method


def _arrive_from(*functions: str) -> OnGet:
    def arrive(holder: Any, value: Any, caller: FrameType) -> Any:
        if caller.f_code.co_name in functions:
            _native.end_flow(holder.__dict__.pop(_FLOW, None))
        return value

    return arrive


def _submit(item: Any, task: object) -> None:
    item.__dict__[_FLOW] = _native.start_flow("executor")


def _pick_up(item: Any, function: Any, caller: FrameType) -> Any:
    """The executor's own thread copies each work item into the one that it sends."""
    _in_hand.flow = item.__dict__.get(_FLOW)
    return function


def _pass_on(call: Any, function: object) -> None:
    if flow := _in_hand.__dict__.pop("flow", None):
        call.__dict__[_FLOW] = flow


# Pools. A task is a tuple that starts with its job's number, and a `map` is one job.


def _start_job(result: Any, job: object) -> None:
    if type(job) is int:
        has_one_task = type(result).__name__ == "ApplyResult"
        _native.start_flow("pool", _key(_JOB, os.getpid(), job), has_one_task)


def _begin_task(pid: int, task: Any) -> None:
    if isinstance(task, tuple) and len(task) == 5 and type(task[0]) is int:
        _native.end_flow(_key(_JOB, pid, task[0]))


def _watch_worker(queue: object, get: Any, caller: FrameType) -> Any:
    """A worker fetches `get` once. Its stand-in is made of built-ins, which have no frames."""
    if caller.f_code.co_name != "worker" or _module_of(caller) != _POOL:
        return get
    parent = sys.modules["multiprocessing.process"].parent_process()
    pid, itertools = parent.pid if parent else 0, sys.modules.get("itertools")

    def notice(task: object) -> object:
        _begin_task(pid, task)
        return task

    return map(notice, itertools.starmap(get, itertools.repeat(()))).__next__ if itertools else get


class _ThreadTask(tuple):  # type: ignore[type-arg]
    """A worker thread unpacks its task just before it runs it."""

    __slots__ = ()

    def __iter__(self) -> Iterator[Any]:
        _begin_task(os.getpid(), self)
        return super().__iter__()


class _ThreadJobs:
    def __init__(self, queue: Any) -> None:
        self._queue = queue

    def __getattr__(self, name: str) -> Any:
        return getattr(self._queue, name)

    def put(self, job: Any) -> None:
        match job:
            case (tasks, set_length):
                job = (map(_ThreadTask, tasks), set_length)
        self._queue.put(job)


def _queue_for_threads(pool: object, queue: Any, caller: FrameType) -> Any:
    is_submitting = _module_of(caller) == _POOL and caller.f_code.co_name != "__init__"
    return _ThreadJobs(queue) if is_submitting else queue


# Processes


def _process_key(process: Any) -> int:
    facts = process.__dict__
    return _key(_PROCESS, facts.get("_parent_pid") or 0, (facts.get("_identity") or (0,))[-1])


def _start_process(process: Any, method: Any, caller: FrameType) -> Any:
    if caller.f_code.co_name == "start" and process.__dict__.get("_popen") is None:
        _native.start_flow("process", _process_key(process))
    return method


def _begin_process(process: Any, method: Any, caller: FrameType) -> Any:
    _native.end_flow(_process_key(process))
    return method


def _prepare_launch(popen: object, method: Any, caller: FrameType) -> Any:
    _in_hand.launch = _native.flow_moment()
    return method


def _launched(popen: Any, method: Any, caller: FrameType) -> Any:
    """Only now is the child's pid known."""
    since, pid = _in_hand.__dict__.pop("launch", None), popen.__dict__.get("pid")
    if since is not None and type(pid) is int:
        _native.start_flow("process", _key(_LAUNCH, os.getpid(), pid), True, since)
    return method


def arrive_from_fork() -> None:
    frame: FrameType | None = sys._getframe()
    while frame and str(_module_of(frame)).startswith("tickscope."):
        frame = frame.f_back
    # These have flows of their own, from where the program asked for the process.
    if not (frame and str(_module_of(frame)).startswith(("multiprocessing.", "subprocess"))):
        _native.end_flow(_native.fork_flow())


_IN_PROCESS: dict[str, Hooks] = {
    "threading": [
        ("Thread", "_bootstrap", _Method, _start_thread, None),
        ("Thread", "_bootstrap_inner", _Method, _arrive_from("_bootstrap"), None),
    ],
    "concurrent.futures.thread": [
        ("_WorkItem", name, _Field, _arrive_from("run"), _submit)
        for name in ("fn", "task")  # the second from 3.14 on
    ],
    _POOL: [
        ("ApplyResult", "_job", _Field, None, _start_job),
        ("IMapIterator", "_job", _Field, None, _start_job),
        ("ThreadPool", "_taskqueue", _Field, _queue_for_threads, None),
    ],
}
_TO_CHILDREN: dict[str, Hooks] = {
    "concurrent.futures.process": [
        ("_WorkItem", "fn", _Field, _pick_up, _submit),
        ("_CallItem", "fn", _Field, _arrive_from("_process_worker"), _pass_on),
    ],
    "multiprocessing.queues": [("SimpleQueue", "get", _Method, _watch_worker, None)],
    "multiprocessing.process": [
        ("BaseProcess", "_check_closed", _Method, _start_process, None),
        ("BaseProcess", "_bootstrap", _Method, _begin_process, None),
    ],
    "subprocess": [
        ("Popen", "_execute_child", _Method, _prepare_launch, None),
        ("Popen", "_close_pipe_fds", _Method, _launched, None),
    ],
}


class Flows:
    """The hooks of one recording."""

    def __init__(self, *, with_children: bool) -> None:
        self._hooks = _IN_PROCESS | (_TO_CHILDREN if with_children else {})
        self._placed: list[tuple[type, _Hook]] = []
        self.modules = frozenset(self._hooks)

    def start(self) -> None:
        if "subprocess" in self.modules:
            _native.end_flow(_key(_LAUNCH, os.getppid(), os.getpid()), True)
            _native.set_fork_site(define(plain_options("flow"), "process"))

    def follow(self, name: str) -> None:
        """Hook a module once it is loaded. What is not as expected is left alone."""
        if name not in sys.modules:
            return
        for class_name, attribute, kind, on_get, on_set in self._hooks.pop(name, ()):
            owner = getattr(sys.modules[name], class_name, None)
            if not isinstance(owner, type):
                continue
            original = vars(owner).get(attribute)
            if type(original) is type(_key) if kind is _Method else not hasattr(owner, attribute):
                hook = kind(attribute, original, on_get, on_set)
                setattr(owner, attribute, hook)
                self._placed.append((owner, hook))

    def stop(self) -> None:
        _native.set_fork_site(0)
        while self._placed:
            owner, hook = self._placed.pop()
            if vars(owner).get(hook.name) is not hook:
                continue
            if hook.original is None:
                delattr(owner, hook.name)
            else:
                setattr(owner, hook.name, hook.original)
