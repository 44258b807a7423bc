"""The interpreter's hooks: for automatic zones, and to see generators yield and resume."""

from __future__ import annotations

import sys

from tickscope.recorder import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType


def _report(detail: str) -> None:
    _native.write_fact("problem", "hook_unavailable", detail)


if sys.version_info >= (3, 12):
    _monitoring = sys.monitoring
    _EVENTS = _monitoring.events
    # Ids 0, 1, 2 and 5 are set aside for debuggers, coverage, cProfile and optimizers. Those tools
    # fail if theirs is taken, even when they start after us.
    _TOOL_IDS = (4, 3)
    _CALL_EVENTS = (
        _EVENTS.PY_START
        | _EVENTS.PY_RETURN
        | _EVENTS.PY_UNWIND
        | _EVENTS.PY_RESUME
        | _EVENTS.PY_THROW
        | _EVENTS.PY_YIELD
    )

    class Tracer:
        """Takes a `sys.monitoring` id only once there is something to watch."""

        _has_disabled_code = False

        def __init__(self) -> None:
            self._tool: int | None = None
            self._refused = False
            self._watched: list[CodeType] = []

        def _claim(self) -> int | None:
            for tool in _TOOL_IDS if self._tool is None and not self._refused else ():
                try:
                    _monitoring.use_tool_id(tool, "tickscope")
                except ValueError:
                    continue
                if self._tool is not None:  # another thread was first
                    _monitoring.free_tool_id(tool)
                    break
                self._tool = tool
                for event, callback in _native.MONITORING_CALLBACKS.items():
                    _monitoring.register_callback(tool, getattr(_EVENTS, event), callback)
                break
            if self._tool is None and not self._refused:
                self._refused = True
                _report(
                    "sys.monitoring ids 3 and 4 are both taken, so there are no automatic zones, "
                    "and run_ns may include time spent suspended"
                )
            return self._tool

        def start(self) -> None:
            """Nothing is needed until a generator owns a zone."""

        def trace_calls(self, c_calls: bool, max_depth: int) -> None:
            _native.configure_auto(True, c_calls, max_depth)
            self._watch_all_code(_CALL_EVENTS | (_EVENTS.CALL if c_calls else 0))

        def trace_named_calls(self, is_needed: bool) -> None:
            """Other code is let go at its first call, so this costs nothing to have on."""
            _native.configure_auto(True, False, 0)
            self._watch_all_code(_EVENTS.PY_START | _EVENTS.PY_UNWIND | _EVENTS.PY_THROW)

        def _watch_all_code(self, events: int) -> None:
            if (tool := self._claim()) is None:
                return
            if Tracer._has_disabled_code:  # by the filters of an earlier recording
                _monitoring.restart_events()
            Tracer._has_disabled_code = True
            _monitoring.set_events(tool, events)

        def watch_function(self, code: CodeType) -> None:
            self._watch(code, _EVENTS.PY_RETURN | _EVENTS.PY_YIELD | _EVENTS.PY_RESUME)

        def watch_generator(self, code: CodeType) -> None:
            self._watch(code, _EVENTS.PY_YIELD | _EVENTS.PY_RESUME)

        def _watch(self, code: CodeType, events: int) -> None:
            if (tool := self._claim()) is None:
                return
            self._watched.append(code)
            try:
                events |= _monitoring.get_local_events(tool, code)
                _monitoring.set_local_events(tool, code, events)
                _monitoring.set_events(tool, _monitoring.get_events(tool) | _EVENTS.PY_THROW)
            except ValueError:  # another thread has just stopped the recording
                return

        def check(self) -> None:
            """Tools share `sys.monitoring`, so none can push us out."""

        def stop(self) -> None:
            _native.configure_auto(False, False, 0)
            tool, self._tool, self._refused = self._tool, None, True
            if tool is None or _monitoring.get_tool(tool) != "tickscope":
                return
            _monitoring.set_events(tool, 0)
            for code in self._watched:
                _monitoring.set_local_events(tool, code, 0)
            for event in _native.MONITORING_CALLBACKS:
                _monitoring.register_callback(tool, getattr(_EVENTS, event), None)
            _monitoring.free_tool_id(tool)

else:

    class Tracer:
        """Uses each thread's one profile function, unless another profiler has it."""

        def __init__(self) -> None:
            self._tracing = False

        def start(self) -> None:
            _native.watch_generators(True)

        def trace_calls(self, c_calls: bool, max_depth: int) -> None:
            _native.configure_auto(True, c_calls, max_depth)
            self._tracing = True
            if _native.start_profiling():
                _report(
                    "another profiler holds sys.setprofile, so its threads have no automatic zones"
                )

        def trace_named_calls(self, is_needed: bool) -> None:
            if is_needed:  # it slows all code down
                self.trace_calls(False, 0)

        def watch_function(self, code: CodeType) -> None:
            """The profile function sees every call."""

        def watch_generator(self, code: CodeType) -> None:
            """All generators are watched from the start."""

        def check(self) -> None:
            if self._tracing and not _native.is_profiling():
                _report("the program called sys.setprofile, which ended its automatic zones")

        def stop(self) -> None:
            _native.configure_auto(False, False, 0)
            _native.stop_profiling()
            _native.watch_generators(False)
