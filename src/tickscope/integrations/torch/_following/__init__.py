"""The zones of `--torch`.

PyTorch's own hooks would change what `torch.compile` traces and warns of, and those for a backward
pass forbid changing tensors in place. So its functions are intercepted instead.
"""

from __future__ import annotations

from collections.abc import Callable

from tickscope.integrations.torch._following import loading, modules, steps
from tickscope.integrations.torch._following.intercepts import Intercepts


def follow() -> Callable[[], None]:
    intercepts = Intercepts()
    frames = steps.Steps(intercepts)
    modules.Modules(intercepts, frames.begin_first)
    loading.Loading(intercepts, frames.begin_first)
    return intercepts.stop
