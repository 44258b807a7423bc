"""What runs inside the profiled program. It uses the standard library only, and little of that."""

import sys


def _check_interpreter() -> None:
    """The recorder reads the interpreter's own structures, so it cannot guess."""
    name, version = sys.implementation.name, sys.version_info[:2]
    is_free = "t" in getattr(sys, "abiflags", "")
    if name != "cpython" or not (3, 14 if is_free else 11) <= version <= (3, 14):
        raise ImportError(
            "tickscope needs CPython 3.11 to 3.14, or free-threaded 3.14, and this is "
            f"{name} {version[0]}.{version[1]}{'t' * is_free}"
        )


_check_interpreter()
