"""Which zones and messages are wanted. Each site is judged once, when it is first met."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping
    from typing import Any

_MAIN_MODULES = ("__main__", "__mp_main__")


def module_names(namespace: Mapping[str, Any]) -> list[str]:
    """What a module may be called in a filter. The main script also goes by its file's name."""
    name = namespace.get("__name__")
    if not isinstance(name, str):
        return [""]
    if name not in _MAIN_MODULES:
        return [name]
    imported_as, file = getattr(namespace.get("__spec__"), "name", None), namespace.get("__file__")
    if isinstance(imported_as, str):
        return [imported_as, "__main__"]
    if isinstance(file, str):
        return [os.path.splitext(os.path.basename(file))[0], "__main__"]
    return ["__main__"]


def lowest_level(levels: Mapping[str, int], modules: Iterable[str]) -> int:
    """The rule for the longest matching package wins."""
    for module in modules:
        while module:
            if module in levels:
                return levels[module]
            module = module.rpartition(".")[0]
    return levels.get("", 0)


def rules_for_c(levels: Mapping[str, int]) -> bytes:
    """As `native/recorder/interface_setup.c` reads them."""
    rules = (f"{level + 1:c}{name}\0" for name, level in levels.items() if "\0" not in name)
    return "".join(rules).encode(errors="replace")


def _matcher(pattern: str) -> Callable[[str], object]:
    if any(character in pattern for character in "*?["):
        from fnmatch import translate
        from re import compile

        return compile(translate(pattern)).match
    return lambda text: text == pattern or text.startswith((pattern + ".", pattern + "/"))


class Patterns:
    """Matches functions by package, dotted name or path, with or without wildcards."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._matchers = [_matcher(pattern) for pattern in patterns]

    def __bool__(self) -> bool:
        return bool(self._matchers)

    def match(self, modules: list[str], function: str, file: str | None) -> bool:
        texts = [*modules, *(f"{module}.{function}" for module in modules), function]
        if file:
            texts += [file, os.path.basename(file)]
        return any(matches(text) for matches in self._matchers for text in texts)
