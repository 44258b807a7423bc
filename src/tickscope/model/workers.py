"""Starting a worker: a child that runs one of our modules, and that no recording follows."""

import os
import sys

from tickscope.model.channel import SESSION_VARIABLE

_BOOTSTRAP = "import sys; sys.path[:] = sys.argv[1:]; from {} import serve; serve()"


def worker_command(module: str) -> list[str]:
    """It calls the module's `serve`, and finds the packages that this process finds."""
    paths = map(str, filter(None, sys.path))
    return [sys.executable, "-P", "-c", _BOOTSTRAP.format(module), *paths]


def worker_environment(**tuning: str) -> dict[str, str]:
    """BLAS would start threads that nothing uses."""
    left_out = (SESSION_VARIABLE, "TICKSCOPE")
    inherited = {name: value for name, value in os.environ.items() if name not in left_out}
    return inherited | {"OPENBLAS_NUM_THREADS": "1", **tuning}
