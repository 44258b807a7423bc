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
