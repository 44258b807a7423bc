"""One process's part in a recording: its hooks, and what it says about itself."""

from __future__ import annotations

import gc
import os
import sys

from tickscope.model.channel import RECORDING, SESSION_VARIABLE, Channel
from tickscope.model.system.processes import pid_namespace
from tickscope.recorder import (
    _native,
    failures,
    flows,
    gil,
    locks,
    memory,
    tasks,
    threads,
    tracy_start,
    values,
)
from tickscope.recorder.filters import rules_for_c
from tickscope.recorder.sites import Resolver, define, plain_options
from tickscope.recorder.targets import Targets
from tickscope.recorder.tracer import Tracer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from tickscope.recorder.sites import Answer

current: Session | None = None
last_calls: list[Callable[[], None]] = []  # of integrations, which may still record in them
on_fork: list[Callable[[], None]] = []  # called in a child that has joined the recording

# Modules of `tickscope.integrations` whose `_follow` is called once the program has loaded the
# library of that name. It returns what undoes it. Each is also a source that can be disabled.
_AUTOMATIC_INTEGRATIONS = ("logging", "numba")

_FOLLOW = """
try: from tickscope.recorder.control import follow
except ImportError: pass
else: follow(path)
"""


class _Invitation:
    """Travels with each `multiprocessing.Process`, and joins the recording when it is unpickled.

    The environment is not enough: a fork server keeps that of the moment when it was started.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        return (exec, (_FOLLOW, {"path": current.path})) if current else (tuple, ())


def _discard(items: list[Any], item: object) -> None:
    items[:] = [each for each in items if each is not item]


def _make_last_calls() -> None:
    for call in last_calls:
        call()


class Session:
    def __init__(self, path: str) -> None:
        """Raises OSError if there is no such recording any more."""
        with Channel(path) as channel:
            if channel["state"] != RECORDING:
                raise OSError("the recording has ended")
            self.options = channel.read_options()
            self._collector_pid = channel["collector_pid"]
        self.path, self._pid = path, os.getpid()
        self.targets = Targets(self.options["zones"])
        self._tracer = Tracer()
        self.resolver = Resolver(self.options, self._tracer)
        self._flows = flows.Flows(with_children=self.wants("children"))
        self._undo: list[Callable[[], object]] = []
        self._on_import: dict[str, Callable[[Any], None]] = {}

    def wants(self, source: str) -> bool:
        return source not in self.options["disabled"]

    def join(self) -> None:
        global current
        _native.attach(self.path)
        _native.force_stacks(self.options["stacks"])
        _native.configure_interface(rules_for_c(self.options["levels"]), self.wants("thread-names"))
        current = self
        self.announce()
        if self.wants("children"):
            os.environ[SESSION_VARIABLE] = self.path
            self._on_import["multiprocessing.process"] = self._invite_children
        else:
            os.environ.pop(SESSION_VARIABLE, None)
        self._on_import["threading"] = self._follow_threads
        if self.wants("crashes"):
            self._undo.append(failures.watch_crashes())
        if self.options["memory"] and memory.start(self.options):
            self._on_import |= dict.fromkeys(memory.NUMPY_CORES, memory.follow_numpy)
        if self.options["locks"]:
            self._undo.append(locks.follow_standard_locks())
        if self.wants("gc"):
            self._time_collections()
        if self.wants("flows"):
            self._undo.append(self._flows.stop)
            self._flows.start()
        if self.wants("tasks"):
            schedulers = tasks.Tasks()
            self._undo.append(schedulers.stop)
            self._on_import |= schedulers.on_import
            schedulers.start()
        self._on_import |= {
            name: self._integrate for name in _AUTOMATIC_INTEGRATIONS if self.wants(name)
        }
        if self.options["torch"]:
            self._on_import["torch"] = self._integrate
        self._hook_imports()
        self._tracer.start()
        if self.options["auto"]:
            self._tracer.trace_calls(self.options["c_calls"], self.options["max_depth"])
        elif self.options["zones"]:
            self._tracer.trace_named_calls(self.targets.any_out_of_reach())

    def announce(self, *, is_fork: bool = False) -> None:
        """Begin recording as a new process, which is also what the child of a fork is."""
        _native.resume()
        if self.options["sample_hz"]:
            _native.admit_collector()
        version = sys.version.split()[0] + getattr(sys, "abiflags", "")
        command = "\0".join(sys.orig_argv)[:8000]
        _native.write_fact(
            "process", os.getpid(), os.getppid(), pid_namespace(), command, len(sys.argv), version
        )
        if is_fork and self.options["flight"]:  # `getppid` forgets a parent that has ended
            _native.write_fact("forked", self._pid)
        self._pid = os.getpid()
        if self.wants("gil"):
            gil.watch(self._collector_pid if self.options["has_harmless_filter"] else None)
        _native.report_newer_header()
        threads.name_program()
        _name_thread()

    def finish(self) -> None:
        """At exit. Most hooks stay: changing them now could deadlock with daemon threads."""
        _make_last_calls()
        self._tracer.check()
        memory.stop()  # before the interpreter's teardown frees the leaks
        _native.write_fact("exit", failures.ending_exception(self.wants("crashes")))
        _native.configure_auto(False, False, 0)  # markup goes on, for finalizers
        self._let_client_connect()

    def _let_client_connect(self) -> None:
        if self.wants("tracy") and _native.is_live():
            tracy_start.wait_for_call(self.path)

    def leave(self, *, keeps_variable: bool = False) -> None:
        """Removing the variable raises in any other thread that is copying `os.environ`."""
        global current
        _make_last_calls()
        memory.stop()
        if _native.is_live():
            self._tracer.check()
        self._let_client_connect()
        _native.pause()
        current = None
        if not keeps_variable and os.environ.get(SESSION_VARIABLE) == self.path:
            del os.environ[SESSION_VARIABLE]
        self._tracer.stop()
        self.targets.unmark()
        while self._undo:
            self._undo.pop()()
        _native.forget_sites()
        if not getattr(sys, "_is_gil_enabled", lambda: True)():
            sys._current_frames()  # stops the world, so no thread is left inside the recorder
        _native.detach()

    def _follow_threads(self, threading: Any) -> None:
        if self.wants("thread-names"):
            self._undo.append(threads.follow_renames(threading))
        sees_all = self.options["sample_hz"] or self.options["memory"] or self.wants("gil")
        if self.wants("thread-names") and (sees_all or self.wants("flows")):
            self._undo.append(threads.name_all(threading))
        if self.wants("crashes"):
            self._undo.append(failures.watch_threads(threading))

    def _integrate(self, library: Any) -> None:
        if getattr(library.__spec__, "_initializing", False):
            self._on_import[library.__name__] = self._integrate  # for when it has loaded
            return
        name = f"tickscope.integrations.{library.__name__}"
        try:
            __import__(name)
            self._undo.append(sys.modules[name]._follow())
        except Exception as error:  # such as a module of the program's own with that name
            detail = f"{library.__name__} is not followed: {values.describe_exception(error)}"
            _native.write_fact("problem", "hook_unavailable", detail)

    def _time_collections(self) -> None:
        keys = [define(plain_options("key"), key) for key in ("generation", "collected")]
        sites = [define(plain_options("gc"), "gc"), *keys]
        if min(sites) > 0:
            callback = _native.gc_callback(*sites)
            gc.callbacks.append(callback)
            self._undo.append(lambda: _discard(gc.callbacks, callback))

    def _hook_imports(self) -> None:
        importlib = vars(sys.modules["_frozen_importlib"])
        name = "_find_and_load_unlocked"  # not called for modules that are already loaded
        load = importlib[name]
        watched = frozenset(self._on_import) | self.targets.modules | self._flows.modules
        hook = _native.import_hook(load, self.wants("imports"), watched, self._loaded)
        importlib[name] = hook
        self._undo.append(lambda: importlib[name] is hook and importlib.update({name: load}))
        for module in watched:
            self._loaded(module)

    def _loaded(self, name: str) -> None:
        if current is not self or not _native.is_live():
            return
        if name in sys.modules and (patch := self._on_import.pop(name, None)):
            patch(sys.modules[name])
        if self.wants("flows"):
            self._flows.follow(name)
        self.targets.mark_loaded()

    def _invite_children(self, process_module: Any) -> None:
        inherited = process_module.current_process()._config
        inherited["tickscope"] = _Invitation()
        self._undo.append(lambda: inherited.pop("tickscope", None))


def _resolve(*request: Any) -> Answer:
    session = current
    return session.resolver.resolve(*request) if session else (-1, None)


def _name_thread() -> bool:
    session = current
    return not (session and session.wants("thread-names")) or threads.name_current_thread()


_native.set_callbacks(resolve=_resolve, name_thread=_name_thread, describe=values.describe)
