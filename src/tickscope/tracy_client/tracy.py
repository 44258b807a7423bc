"""All that Tracy's package offers at its top level."""

from typing import Optional, Union

from tickscope.tracy_client.enums import ColorType, PlotFormatType
from tickscope.tracy_client.marks import (
    app_info,
    frame_image,
    frame_mark,
    frame_mark_end,
    frame_mark_start,
    is_enabled,
    message,
    plot,
    plot_config,
    program_name,
    thread_name,
)
from tickscope.tracy_client.memory import alloc, free
from tickscope.tracy_client.scoped import (
    Color,
    ScopedFrame,
    ScopedFrameDecorator,
    ScopedZone,
    ScopedZoneDecorator,
)

# Tracy's `import *` also brings `Optional` and `Union`, and a program may have come to rely on it.
__all__ = [
    "Color", "ColorType", "Optional", "PlotFormatType", "PlotType", "ScopedFrame",
    "ScopedFrameDecorator", "ScopedZone", "ScopedZoneDecorator", "Union", "alloc", "app_info",
    "frame_image", "frame_mark", "frame_mark_end", "frame_mark_start", "free", "is_enabled",
    "message", "plot", "plot_config", "program_name", "thread_name",
]  # fmt: skip

PlotType = int | PlotFormatType
