"""The public names of Tracy's extension module, with every member of its enumerations."""

# ruff: noqa: N999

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
    program_name,
    thread_name,
)
from tickscope.tracy_client.memory import alloc, free

MEMBERS: dict[str, ColorType | PlotFormatType] = {
    **ColorType.__members__,
    **PlotFormatType.__members__,
}
globals().update(MEMBERS)

__all__ = [
    "ColorType", "PlotFormatType", "alloc", "app_info", "frame_image", "frame_mark",
    "frame_mark_end", "frame_mark_start", "free", "is_enabled", "message", "plot", "program_name",
    "thread_name",
]  # fmt: skip
__all__.extend(MEMBERS)
