"""PyTorch: zones for `--torch`, and markup that `torch.compile` can pass over."""

from __future__ import annotations

from collections.abc import Callable

from tickscope.model.libraries import require

require("torch")

__all__: list[str] = []


def _follow() -> Callable[[], None]:
    from tickscope.integrations.torch._following import follow

    return follow()
