"""The one call that stands for markup in a function that Numba compiles, and its types."""

from __future__ import annotations

import json
from functools import partialmethod
from typing import Any, NamedTuple

from numba.core import datamodel, errors, types
from numba.core.registry import cpu_target
from numba.core.typing import templates

from tickscope.recorder import _native
from tickscope.recorder.places import place

# The arguments that are passed on at run time.
MARKUP = {
    "zone": ("name", "active"),
    "frame": ("name",),
    "plot": ("name", "value"),
    "message": ("text",),
    "alloc": ("address", "size", "pool"),
    "free": ("address", "pool"),
}
METHODS = ("text", "label", "value")

_TEXT = (types.StringLiteral, types.UnicodeType)
_NUMBER = (types.Integer, types.Float, types.Boolean)
_ALLOWED = {
    "name": (*_TEXT, types.NoneType),
    "pool": (*_TEXT, types.NoneType),
    "text": _TEXT,
    "label": _TEXT,
    "active": (*_NUMBER, types.NoneType),
    "value": _NUMBER,
    "address": (types.Integer,),
    "size": (types.Integer,),
}


class Site(NamedTuple):
    kind: str  # of `MARKUP`, or "end" for a zone that an exception has left
    function: str
    file: str
    modules: str
    line: int
    serial: int  # within its function
    name: str | None = None
    level: str = "info"
    color: int | None = None

    def as_text(self) -> str:
        """Text is what Numba takes for a constant most readily."""
        return json.dumps(self, default=int)

    @classmethod
    def from_text(cls, text: str) -> Site:
        return cls(*json.loads(text))


class _ObjectModeZone:
    def __init__(self, site: Site, name: str | None, active: object) -> None:
        source = place(site.modules.partition(",")[0], site.function, site.file, site.line)
        is_active = active is None or active
        name = name or site.name or site.function
        self._zone = _native.begin_zone(source, name) if is_active else None

    def __call__(self, *exception: None) -> None:
        self._zone = None  # which ends it

    def _set(self, key: str, value: object) -> None:
        if self._zone:
            self._zone.set(key, value)

    text, value = partialmethod(_set, "text"), partialmethod(_set, "value")

    def label(self, label: object) -> None:
        if self._zone:
            self._zone.label(label)


def probe(text: str, *values: Any) -> Any:
    """Only code in object mode really calls this."""
    site = Site.from_text(text)
    if site.kind == "zone":
        return _ObjectModeZone(site, *values)
    if site.kind == "message":
        source = place(site.modules.partition(",")[0], site.function, site.file, site.line)
        _native.message_at(source, values[0], site.level)
    elif site.kind != "end":
        getattr(_native, site.kind)(*values)
    return None


class ZoneType(types.Callable, types.Dummy):  # type: ignore[misc]
    """It has no content: a zone's state is in the stack frame of the function that began it."""

    def __init__(self, site: Site) -> None:
        self.site = site
        super().__init__(f"zone({site.function}:{site.line}:{site.serial})")

    @property
    def key(self) -> Site:
        return self.site

    def get_call_type(self, context: Any, arguments: Any, keywords: Any) -> Any:
        return templates.signature(types.none, *arguments, recvr=self)

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True

    def get_impl_key(self, signature: Any) -> str:
        return "tickscope.end"


def _check(function: str, parameters: tuple[str, ...], arguments: Any) -> None:
    for parameter, argument in zip(parameters, arguments, strict=True):
        if not isinstance(argument, _ALLOWED[parameter]):
            raise errors.TypingError(f"the {parameter} of {function}() cannot be {argument}")


class _Probe(templates.AbstractTemplate):  # type: ignore[misc]
    key, prefer_literal = probe, True

    def generic(self, arguments: Any, keywords: Any) -> Any:
        if not isinstance(arguments[0], types.StringLiteral):
            return None
        site = Site.from_text(arguments[0].literal_value)
        _check(site.kind, MARKUP.get(site.kind, ()), arguments[1:])
        return templates.signature(
            ZoneType(site) if site.kind == "zone" else types.none, *arguments
        )


class _Refused(templates.AbstractTemplate):  # type: ignore[misc]
    key = "tickscope.markup"

    def generic(self, arguments: Any, keywords: Any) -> Any:
        raise errors.TypingError(
            "in compiled code, call tickscope's markup by a global name, with the arguments that "
            "it has in Python, and with a constant color and level"
        )


class _Methods(templates.AttributeTemplate):  # type: ignore[misc]
    key = ZoneType

    def generic_resolve(self, zone: ZoneType, method: str) -> Any:
        class Method(templates.AbstractTemplate):  # type: ignore[misc]
            key, prefer_literal = f"tickscope.{method}", True

            def generic(self, arguments: Any, keywords: Any) -> Any:
                _check(method, (method,), arguments)
                return templates.signature(types.none, *arguments, recvr=self.this)

        return types.BoundFunction(Method, zone) if method in METHODS else None


def install() -> None:
    datamodel.register_default(ZoneType)(datamodel.models.OpaqueModel)
    templates.infer_global(probe, types.Function(_Probe))
    templates.infer_getattr(_Methods)
    for kind in MARKUP:
        templates.infer_global(getattr(_native, kind), types.Function(_Refused))
    cpu_target.typing_context.install_registry(templates.builtin_registry)
