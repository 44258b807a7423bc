"""The names of C++ and Rust functions, as their authors wrote them."""

import contextlib
import ctypes
import functools
import re

# The compiler's copies and pieces of a function, and the versions of a symbol.
_SUFFIX = re.compile(r"(\.(cold|warm|part|isra|constprop|lto_priv|localalias|llvm|__uniq)\b|@).*")
_RUST_HASH = re.compile(r"::h[0-9a-f]{16}$")
_RUST_ESCAPE = re.compile(r"\$(SP|BP|RF|LT|GT|LP|RP|C|u[0-9a-f]{2})\$")
_RUST_SIGNS = {
    "SP": "@",
    "BP": "*",
    "RF": "&",
    "LT": "<",
    "GT": ">",
    "LP": "(",
    "RP": ")",
    "C": ",",
}


@functools.cache
def _cxx_runtime() -> ctypes.CDLL | None:
    """NumPy's wheels need it too, so it is nearly always there."""
    with contextlib.suppress(OSError):
        runtime = ctypes.CDLL("libstdc++.so.6")
        runtime.__cxa_demangle.restype = ctypes.c_void_p
        return runtime
    return None


def _itanium(name: str) -> str:
    runtime = _cxx_runtime()
    if not runtime or not (found := runtime.__cxa_demangle(name.encode(), None, None, None)):
        return name
    text = ctypes.string_at(found).decode(errors="backslashreplace")
    ctypes.CDLL(None).free(ctypes.c_void_p(found))
    return text


def _legacy_rust(path: str) -> str:
    path = re.sub(r"(^|::)_\$", r"\1$", path).replace("..", "::")
    return _RUST_ESCAPE.sub(
        lambda sign: _RUST_SIGNS.get(sign[1]) or chr(int(sign[1][1:], 16)), path
    )


@functools.lru_cache(4096)
def demangle(name: str) -> str:
    name = _SUFFIX.sub("", name) or name
    if name.startswith("_Z"):
        path, is_rust = _RUST_HASH.subn("", _itanium(name))
        return _legacy_rust(path) if is_rust else path
    if name.startswith("_R"):
        with contextlib.suppress(ImportError, ValueError):
            import pycxxfilt

            return pycxxfilt.demangle(name) or name
    return name
