"""Tracy's frames, images, plots, messages and names. They answer alike, recording or not."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Literal, SupportsFloat

import tickscope
from tickscope.recorder import _native, images, threads
from tickscope.recorder.decorators import SWITCHED_OFF
from tickscope.tracy_client import names

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_Format = Literal["number", "bytes", "percent"]

_FORMATS: dict[int, _Format] = {0: "number", 1: "bytes", 2: "percent"}
_UNSTYLED = (None, None, None, None)

_styles: dict[int, tuple[_Format, bool, bool, int | None]] = {}
_open_frames: dict[int, AbstractContextManager[None, None]] = {}

message = _native.tracy_message


def is_enabled() -> bool:
    """Whether markup can be recorded at all, which is so unless `TICKSCOPE=off`."""
    return not SWITCHED_OFF


def program_name(name: str) -> bool:
    threads.give_program_name(names.as_text(name))
    return True


def thread_name(name: str) -> None:
    """Name this thread in traces. Its `threading.Thread` keeps its own name."""
    threads.give_thread_name(names.as_text(name))


def app_info(text: str) -> bool:
    tickscope.app_info(names.as_text(text))
    return True


def frame_mark() -> None:
    _native.frame()


def frame_mark_start(name: str) -> int:
    """Begin a frame of a set that has gaps. Returns the id that ends it."""
    frame, frame_id = _native.frame_span(names.as_text(name)), next(names.unused_ids)
    frame.__enter__()
    _open_frames[frame_id] = frame
    return frame_id


def frame_mark_end(name: int) -> bool:
    """`name` is an id from `frame_mark_start`. False if no such frame is open."""
    frame = _open_frames.pop(name, None)
    if frame is not None:
        frame.__exit__(None, None, None)
    return frame is not None


def frame_image(
    data: "ReadableBuffer", width: int, height: int, offset: int = 0, flip: bool = False
) -> bool:
    """Record RGBA pixels of the frame `offset` frames ago. False if there are too few."""
    with memoryview(data) as view:
        size = width * height * 4
        fits = 0 < min(width, height) <= max(width, height) <= images.LONGEST_SIDE
        if not (fits and size <= view.nbytes and 0 <= offset <= images.LONGEST_LAG):
            return False
        if _native.is_live():
            flat = (view if view.c_contiguous else memoryview(view.tobytes())).cast("B")
            pixels = flat[:size].cast("B", (height, width, 4))
            images.frame_image(pixels, flipped=flip, lag=offset, max_size=None)
        return True


def plot_config(
    name: str, type: int, step: bool = False, flip: bool = False, color: int = 0
) -> int:
    """Returns the plot's id. As in Tracy, `flip` says whether the plot is filled."""
    style = (_FORMATS.get(int(type), "number"), bool(step), bool(flip), names.as_color(color))
    _styles[plot_id := names.id_of(name)] = style
    return plot_id


def plot(id: int, value: SupportsFloat) -> bool:
    """False if no plot has that id."""
    if (name := names.by_id.get(id)) is None:
        return False
    # With each point, since the recording may have begun after `plot_config`.
    style, step, fill, color = _styles.get(id, _UNSTYLED)
    _native.plot(name, value, format=style, step=step, fill=fill, color=color)
    return True
