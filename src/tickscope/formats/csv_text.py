"""CSV in which text stays text."""

from collections.abc import Callable

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def defused(text: str) -> str:
    """The apostrophe keeps a spreadsheet from running it."""
    return "'" + text if text.startswith(_FORMULA_STARTS) else text


def quoter(separator: str, clean: Callable[[str], str] = str) -> Callable[[str | None], str]:
    """Makes a field of a text. Unlike the `csv` module, it takes any string as the separator."""
    special = {'"', "\n", "\r", *separator}

    def quote(text: str | None) -> str:
        text = defused(clean(text or ""))
        return text if special.isdisjoint(text) else '"' + text.replace('"', '""') + '"'

    return quote
