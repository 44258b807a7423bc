"""`pytest --tickscope`. Every run of pytest loads this, so without the flag it only adds flags."""

from __future__ import annotations

import os
import shlex
from collections.abc import Generator
from typing import Any

import pytest

from tickscope.model.errors import TickscopeError
from tickscope.recorder import _native, control
from tickscope.recorder.decorators import innermost
from tickscope.recorder.places import Place, place

__all__: list[str] = []

_Wrapper = Generator[None, Any, None]


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("tickscope").addoption
    add("--tickscope", action="store_true", help="record a trace, with a section for each test")
    add(
        "--tickscope-output",
        metavar="FILE.tick",
        help="record to this file, replacing it (default: trace.tick, numbered if that exists)",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    output = config.getoption("tickscope_output")
    if not (config.getoption("tickscope") or output) or config.getoption("help"):
        return
    path = None
    is_worker = hasattr(config, "workerinput")  # of xdist; it has joined as a child
    if not is_worker and (output or not control.is_recording()):
        if output and not output.endswith(".tick"):  # it may be a test that took the value's place
            raise pytest.UsageError(f"--tickscope-output must end in .tick, unlike {output}")
        try:
            path = control.start(output, force=bool(output))
        except TickscopeError as error:
            raise pytest.UsageError(f"tickscope: {error}") from None
        config.add_cleanup(control.stop)
    config.pluginmanager.register(_Markup(path), "tickscope-markup")


def _place_of(function: object) -> Place:
    if (code := getattr(innermost(function), "__code__", None)) is None:
        return place("pytest")
    return place(str(function.__module__), code.co_qualname, code.co_filename, code.co_firstlineno)


class _Markup:
    def __init__(self, path: str | None) -> None:
        self._path = path
        self._outcome = "passed"

    @pytest.hookimpl(hookwrapper=True)
    def pytest_collection(self) -> _Wrapper:
        with _native.section("collection"):
            yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> _Wrapper:
        self._outcome = "passed"
        name = getattr(item, "originalname", item.name)  # so that its cases add up
        with _native.section(item.nodeid):
            zone = _native.begin_zone(_place_of(getattr(item, "function", None)), name)
            if name != item.name:
                zone.label(item.name)
            yield
            zone.set("outcome", self._outcome)
            zone.end()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[object]) -> _Wrapper:
        is_own = str(getattr(fixturedef.func, "__module__", "")) != "_pytest.python"
        name = f"fixture {fixturedef.argname}"  # each argument of `parametrize` is a fixture too
        zone = _native.begin_zone(_place_of(fixturedef.func), name) if is_own else None
        yield
        if zone is not None:
            zone.end()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_teardown(self) -> _Wrapper:
        zone = _native.begin_zone(place("pytest"), "teardown")
        yield
        zone.end()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not report.passed:
            self._outcome = report.outcome

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._path is not None:
            path = shlex.quote(os.path.relpath(self._path))
            terminalreporter.write_sep("-", f"tickscope view {path}")
