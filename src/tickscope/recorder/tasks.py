"""Follows asyncio's tasks and greenlets, once the program has imported them."""

from __future__ import annotations

import os
import sys

from tickscope.recorder import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_native.name_scheduler_files(
    *(f"asyncio/{name}.py" for name in ("tasks", "base_events", "taskgroups", "runners")),
    "anyio/_backends/_asyncio.py",
    "uvloop/__init__.py",
    "gevent/pool.py",
    *(os.path.join(os.path.dirname(__file__), name) for name in ("tasks.py", "fibers.py")),
)


class _ProbeLoop:
    """Runs one task by hand, to learn which callbacks tasks give to a loop."""

    def __init__(self) -> None:
        self.calls: list[tuple[Any, tuple[object, ...]]] = []

    def get_debug(self) -> bool:
        return False

    def call_soon(self, callback: object, *arguments: object, context: object = None) -> None:
        self.calls.append((callback, arguments))

    def run_last(self) -> object:
        callback, arguments = self.calls[-1]
        callback(*arguments)
        return callback


def _hook_c_tasks(native: Any) -> bool:
    async def probe() -> None:
        await future

    loop, outer_loop = _ProbeLoop(), native._get_running_loop()
    # Before 3.14 each loop has its own current task, and 3.12 raises if there is none to remove.
    is_shared = sys.version_info >= (3, 14)
    swap_task = native._swap_current_task if is_shared else lambda loop, task: None
    future = native.Future(loop=loop)
    native._set_running_loop(loop)
    outer_task = swap_task(loop, None)
    try:
        # With a name, it takes no number from the program's tasks.
        task = native.Task(probe(), loop=loop, name="probe")
        stepper = loop.run_last()
        future.set_result(None)
        return _native.hook_tasks(task, stepper, loop.run_last())
    finally:
        swap_task(loop, outer_task)
        native._set_running_loop(outer_loop)


def _hook_python_tasks(tasks: Any) -> Callable[[], None]:
    """nest_asyncio, among others, makes asyncio use its tasks that are written in Python."""

    def fiber_of(task: Any, *, is_new: bool = False) -> _native.Fiber | None:
        if not isinstance(task, tasks._PyTask):
            return None
        if fiber := _native.fiber_of_task(task, is_new):
            fiber.describe(task._name, task._coro)
        return fiber

    def register(task: Any) -> None:
        originals["register"](task)
        fiber_of(task, is_new=True)

    def enter(loop: object, task: Any) -> None:
        originals["enter"](loop, task)
        if fiber := fiber_of(task):
            fiber.enter()

    def leave(loop: object, task: Any) -> None:
        if fiber := fiber_of(task):
            fiber.leave(task._state != "PENDING")
        originals["leave"](loop, task)

    hooks: dict[str, object] = {"register": register, "enter": enter, "leave": leave}
    used = tasks._PyTask.__init__.__code__.co_names
    prefix = "_py_" if "_py_register_task" in used else "_"
    originals = {verb: getattr(tasks, f"{prefix}{verb}_task") for verb in hooks}

    def put(functions: dict[str, object]) -> None:
        vars(tasks).update({f"{prefix}{verb}_task": each for verb, each in functions.items()})

    put(hooks)
    return lambda: put(originals)


class Tasks:
    def __init__(self) -> None:
        self.on_import: dict[str, Callable[[Any], None]] = {
            "_asyncio": self._follow_c_tasks,
            "asyncio": self._follow_python_tasks,
            "greenlet._greenlet": self._follow_greenlets,
        }
        self._undo: Callable[[], None] | None = None

    def start(self) -> None:
        _native.follow_tasks(True)

    def stop(self) -> None:
        _native.follow_tasks(False)
        if self._undo:
            self._undo()

    def _attempt(self, library: str, hook: Callable[[], object]) -> None:
        try:
            works = hook()
        except Exception:  # a module that only has the name, or a release that works otherwise
            works = False
        if not works:
            detail = (
                f"this release of {library} works in an unknown way, so its tasks have no tracks"
            )
            _native.write_fact("problem", "hook_unavailable", detail)

    def _follow_c_tasks(self, native: Any) -> None:
        _native.follow_tasks(False)  # so that the probe is not recorded
        self._attempt("asyncio", lambda: _hook_c_tasks(native))
        _native.follow_tasks(True)

    def _follow_python_tasks(self, asyncio: Any) -> None:
        def hook() -> bool:
            self._undo = _hook_python_tasks(asyncio.tasks)
            return True

        self._attempt("asyncio", hook)

    def _follow_greenlets(self, module: Any) -> None:
        self._attempt(
            "greenlet",
            lambda: _native.hook_greenlets(module, module.greenlet, module.getcurrent()),
        )
