"""Turns the program's objects into plain values.

Arguments and attributes run no code of the program's: a `repr` can recurse, take minutes or send a
query. Only `text`, `label`, `message`, `value` and `plot` convert, since that is their job.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

    Plain = str | int | float | None

_AS_ATTRIBUTE, AS_TEXT, _AS_NUMBER = range(3)

ARGUMENT_LENGTH = 120
_MOST_ITEMS = 8
_DEEPEST = 3
_BRACKETS: dict[type, str] = {list: "[]", tuple: "()", set: "{}", frozenset: "{}", dict: "{}"}


def _cut(text: str) -> str:
    return text if len(text) <= ARGUMENT_LENGTH else text[: ARGUMENT_LENGTH - 3] + "..."


def _is_a(value: object, module: str, name: str) -> bool:
    # Not isinstance, which asks the object for its `__class__` and so wakes lazy proxies.
    kind = getattr(sys.modules.get(module), name, None)
    return isinstance(kind, type) and issubclass(type(value), kind)


def _sketch_items(value: Any, depth: int) -> str:
    brackets = _BRACKETS[type(value)]
    items = []
    if depth < _DEEPEST:
        # Copied first: another thread may be changing the container.
        for _, item in list(zip(range(_MOST_ITEMS), value, strict=False)):
            text = _sketch(item, depth + 1)
            if type(value) is dict:
                plain_key = type(item) in (str, int)
                text += ": " + (_sketch(value.get(item), depth + 1) if plain_key else "...")
            items.append(text)
    if len(value) > len(items):
        items.append("...")
    return _cut(brackets[0] + ", ".join(items) + brackets[1])


def _sketch(value: Any, depth: int = 0) -> str:
    kind = type(value)
    if kind is str or kind is bytes or kind is bytearray:
        return repr(value[:ARGUMENT_LENGTH])
    if kind is int and value.bit_length() > 256:
        return f"<int of {value.bit_length()} bits>"
    if value is None or any(kind is plain for plain in (int, float, bool, complex)):
        return repr(value)
    if kind is range:
        return f"range({', '.join(map(_sketch, (value.start, value.stop, value.step)))})"
    if type(kind) is type and kind in _BRACKETS:
        return _sketch_items(value, depth)
    if _is_a(value, "enum", "Enum"):
        return f"{kind.__name__}.{value._name_}"
    if _is_a(value, "pathlib", "PurePath") and kind.__module__.startswith("pathlib"):
        return str(value)
    if kind.__name__ == "ndarray" and kind.__module__ == "numpy":
        return f"<ndarray {value.dtype.name} {value.shape}>"
    return f"<{kind.__qualname__}>"


def _as_attribute(value: Any) -> Plain:
    kind = type(value)
    if _is_a(value, "numpy", "generic"):
        value = value.item()
        kind = type(value)
    if value is None or kind is bool:
        return value  # type: ignore[no-any-return]
    if not _is_a(value, "enum", "Enum"):
        if issubclass(kind, str):
            return str.__str__(value)
        if issubclass(kind, float):
            return float.__float__(value)
        if issubclass(kind, int) and int.bit_length(value) < 64:
            return int.__int__(value)
    try:
        return _cut(_sketch(value))
    except (RuntimeError, AttributeError):  # changed by another thread, or not yet set up
        return f"<{kind.__qualname__}>"


def _as_number(value: Any) -> Plain:
    if isinstance(value, (str, bytes)):
        return None
    try:
        whole = int(value.__index__())
    except (AttributeError, TypeError):
        return float(value)
    return whole if whole.bit_length() < 64 else float(whole)


def describe(value: object, purpose: int) -> Plain:
    """Called for objects that are not already plain. None means "not a number"."""
    if purpose == _AS_ATTRIBUTE:
        return _as_attribute(value)
    try:
        return str.__str__(str(value)) if purpose == AS_TEXT else _as_number(value)
    except Exception:
        return f"<{type(value).__qualname__}>" if purpose == AS_TEXT else None


def describe_exception(error: BaseException) -> str:
    arguments = vars(BaseException)["args"].__get__(error)  # a subclass may have its own `args`
    plain = [part if type(part) is str else _as_attribute(part) for part in arguments[:2]]
    return f"{type(error).__qualname__}: {', '.join(map(str, plain))}".removesuffix(": ")[:1000]


class ArgumentBinder:
    """Names the arguments of a call, for `@zone(args=True)`."""

    def __init__(self, function: Callable[..., object], skip: Iterable[str]) -> None:
        from inspect import Parameter, signature

        try:
            parameters = list(signature(function).parameters.values())
        except (TypeError, ValueError):  # some built-in functions have no signature
            parameters = [Parameter("args", Parameter.VAR_POSITIONAL)]
        by_kind = {parameter.kind: parameter.name for parameter in parameters}
        self.positional = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self.rest = by_kind.get(Parameter.VAR_POSITIONAL, "")
        self.named = {parameter.name for parameter in parameters}
        self.skip = {skip} if isinstance(skip, str) else set(skip)
        self.skip_unnamed = by_kind.get(Parameter.VAR_KEYWORD) in self.skip
        # A misspelt name would quietly record what was meant to stay out of the trace.
        if self.skip - self.named and Parameter.VAR_KEYWORD not in by_kind:
            unknown = ", ".join(sorted(map(repr, self.skip - self.named)))
            raise ValueError(f"skip names {unknown}, which {function!r} does not take")
        self.skip |= {"", "self", "cls"}

    def __call__(self, /, *arguments: object, **keywords: object) -> list[tuple[str, Plain]]:
        pairs: list[tuple[str, object]] = list(zip(self.positional, arguments, strict=False))
        if len(arguments) > len(self.positional):
            pairs.append((self.rest, arguments[len(self.positional) :]))
        pairs += [
            (str.__str__(name), value)
            for name, value in keywords.items()
            if name in self.named or not self.skip_unnamed
        ]
        plain = [(name, _as_attribute(value)) for name, value in pairs if name not in self.skip]
        return [(name, _cut(value) if type(value) is str else value) for name, value in plain]
