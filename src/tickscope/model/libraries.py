"""The one way to say that an optional library is missing."""

from __future__ import annotations

import sys

from tickscope.model.errors import MissingLibraryError


def require(module: str, package: str | None = None) -> None:
    """Import `module`, which pip calls `package`. An ordinary import of it cannot fail then."""
    try:
        __import__(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        python = sys.executable or "python"
        message = (
            f"this needs {module}; install it with: {python} -m pip install {package or module}"
        )
        raise MissingLibraryError(message, name=module) from None


class Hidden:
    """Within this context, a module that is not yet imported seems not to be installed.

    PyArrow imports pandas if it can, which takes longer than most queries.
    """

    def __init__(self, module: str) -> None:
        self._module = module

    def __enter__(self) -> None:
        sys.meta_path.insert(0, self)

    def __exit__(self, *exception: object) -> None:
        sys.meta_path.remove(self)

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == self._module:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
