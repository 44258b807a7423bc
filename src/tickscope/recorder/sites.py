"""Gives each site its id, and decides whether it is recorded. C caches the answers."""

from __future__ import annotations

import os
import sys

from tickscope.model.channel import SITE_KINDS
from tickscope.recorder import _native
from tickscope.recorder.decorators import innermost
from tickscope.recorder.filters import Patterns, lowest_level, module_names
from tickscope.recorder.places import Place

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Hashable, Mapping
    from types import CodeType
    from typing import Any

    from tickscope.model.options import Options
    from tickscope.recorder.tracer import Tracer

    Answer = tuple[int, str | None]

_UNWANTED, _DROPPED = 0, -1
_INFO = 2
_MOST_REMEMBERED = 1 << 18
_LONGEST_NAME = 4096
_LONGEST_CELL = 60_000
_OWN_CODE = tuple(
    os.path.join(os.path.dirname(os.path.dirname(__file__)), part)
    for part in ("recorder", "model", "integrations", "tracy_client", "__init__.py")
)


def plain_options(kind: str) -> int:
    return SITE_KINDS.index(kind) | _INFO << 8


def define(
    options: int,
    name: str,
    function: str | None = None,
    file: str | None = None,
    line: int | None = None,
) -> int:
    return _native.define_site(options, name[:_LONGEST_NAME], function, file, line)


def _text(value: object, default: str) -> str:
    return str.__str__(value) if isinstance(value, str) else default


def _locate(function: Any) -> tuple[str, str, str | None, int | None]:
    """The module, qualified name, file and line of any callable."""
    inner = innermost(function)
    kind = type(inner)
    name = _text(getattr(inner, "__qualname__", None), kind.__qualname__)
    name = _text(getattr(function, "__qualname__", None), name)
    module = _text(getattr(inner, "__module__", None), "")
    code = getattr(inner, "__code__", None) or getattr(kind.__call__, "__code__", None)
    if type(code) is not type(_locate.__code__):
        return module, name, None, None
    return module, name, code.co_filename, code.co_firstlineno


def _c_function_name(function: Any) -> tuple[str, str]:
    """Methods go by the class that defines them, since all its subclasses share one site."""
    owner, name = getattr(function, "__objclass__", None), function.__name__
    bound_to = getattr(function, "__self__", None)
    if owner is None and bound_to is not None and not issubclass(type(bound_to), type(sys)):
        classes = (*(bound_to.__mro__ if issubclass(type(bound_to), type) else ()),)
        definers = [
            kind
            for kind in (*classes, *type(bound_to).__mro__)
            if type(vars(kind).get(name)).__name__.endswith("method_descriptor")
        ]
        owner = definers[0] if definers else None
    if owner is not None:
        return _text(owner.__module__, ""), f"{owner.__qualname__}.{name}"
    module = _text(function.__module__, "")
    return module, name if module in ("", "builtins") else f"{module}.{name}"


class Resolver:
    """The sites of one recording in one process."""

    def __init__(self, options: Options, tracer: Tracer) -> None:
        self._levels = options["levels"]
        self._auto = options["auto"]
        self._include, self._exclude = Patterns(options["include"]), Patterns(options["exclude"])
        self._tracer = tracer
        self._sends_source = "source" not in options["disabled"]
        self._files_seen: set[str | None] = set()
        self._named = set(options["zones"])
        # C's caches point at the names and code objects that these values keep alive.
        self._known: dict[Hashable, tuple[Answer, object]] = {}
        self._retired: object = None

    def resolve(
        self,
        subject: Any,
        line: int,
        name: str | None,
        options: int,
        namespace: Mapping[str, Any] | None,
    ) -> Answer:
        kind = SITE_KINDS[options & 0xFF]
        identity: Hashable = id(subject)
        if kind == "function":  # functions can hold the program's data, so they are not kept
            identity = subject = _locate(subject)
        elif kind == "c_call":
            identity = subject = _c_function_name(subject)
        key = (identity, line, name, options)
        known = self._known.get(key)
        if known is None:
            site = self._define(kind, subject, line, name, options, namespace or {})
            if site == _DROPPED:
                return site, None
            if len(self._known) >= _MOST_REMEMBERED:
                _native.forget_sites()
                self._retired, self._known = self._known, {}
            known = self._known.setdefault(key, ((site, name), subject))
        return known[0]

    def _define(
        self,
        kind: str,
        subject: Any,
        line: int | None,
        name: str | None,
        options: int,
        namespace: Mapping[str, Any],
    ) -> int:
        if kind == "auto":
            return self._define_automatic(subject, options, module_names(namespace))
        if kind == "c_call":
            module, function = subject
            unwanted = module.startswith("tickscope") or self._exclude.match(
                [module], function, None
            )
            return _UNWANTED if unwanted else define(options, function, function)
        if kind == "generator":
            self._tracer.watch_generator(subject)
            return _UNWANTED
        if kind == "import":
            is_ours = str(name).startswith("tickscope.")
            return _UNWANTED if is_ours else define(options, f"import {name}")
        if kind == "function":
            module, function, file, line = subject
            namespace = getattr(sys.modules.get(module), "__dict__", {"__name__": module})
        elif type(subject) is Place:
            function, file = subject.function, subject.file
            line, namespace = subject.line, {"__name__": subject.module}
        elif kind in ("zone", "message") and subject is not None:
            function, file = subject.co_qualname, subject.co_filename
        else:
            return define(options, name or "")
        if self._levels and options >> 8 & 0xFF < lowest_level(
            self._levels, module_names(namespace)
        ):
            return _UNWANTED
        self._send_source(file)
        return define(options, (function or "") if name is None else name, function, file, line)

    def _send_source(self, file: str | None) -> None:
        """A notebook's cells are in no file, so the collector cannot copy them itself."""
        if not self._sends_source or file in self._files_seen:
            return
        self._files_seen.add(file)
        cache = getattr(sys.modules.get("linecache"), "cache", None)
        match cache.get(file) if type(cache) is dict else None:
            case (int(size), None, list(lines), _) if size < _LONGEST_CELL:
                text = "".join(line for line in lines if type(line) is str)
                _native.write_fact("source", file, text[:_LONGEST_CELL])

    def _define_automatic(self, code: CodeType, options: int, modules: list[str]) -> int:
        function, file = code.co_qualname, code.co_filename
        named = self._named and self._named & {f"{name}.{function}" for name in modules}
        for target in named or ():
            _native.write_fact("found", target)
        if named:
            self._tracer.watch_function(code)
            options = plain_options("function")  # so that no minimum duration applies
        elif (
            not self._auto
            or file.startswith(_OWN_CODE)
            or (self._include and not self._include.match(modules, function, file))
            or (self._exclude and self._exclude.match(modules, function, file))
        ):
            return _UNWANTED
        self._send_source(file)
        return define(options, function, function, file, code.co_firstlineno)
