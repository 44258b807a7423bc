"""Frame images, from whatever a program draws on."""

from __future__ import annotations

import sys

from tickscope.recorder import _native
from tickscope.recorder.values import describe_exception

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

LONGEST_LAG, LONGEST_SIDE = 255, 65532


def frame_image(
    image: object,
    *,
    flipped: bool = False,
    transposed: bool = False,
    lag: int = 0,
    max_size: int | None = 512,
) -> None:
    """Record what this frame shows, or the one `lag` frames ago.

    `image` is an array of grey, RGB or RGBA, a pygame surface or a Pillow image. `flipped` says
    that the bottom row comes first, and `transposed` that x comes before y. One with a side above
    `max_size` is thinned out.
    """
    lag = _checked("lag", lag, 0, LONGEST_LAG)
    size = LONGEST_SIDE if max_size is None else _checked("max_size", max_size, 1, LONGEST_SIDE)
    if not _native.is_live():
        return
    try:
        pixels, is_by_column = _pixels_of(image)
        if not _native.write_image(pixels, flipped, is_by_column != bool(transposed), lag, size):
            _native.write_fact("problem", "dropped_images", "")
    except Exception as error:
        detail = f"frame_image cannot use this {type(image).__name__}: {describe_exception(error)}"
        _native.write_fact("problem", "bad_images", detail)


def _checked(name: str, value: int, least: int, most: int) -> int:
    if (is_integer := hasattr(value, "__index__")) and least <= (
        number := value.__index__()
    ) <= most:
        return number
    refusal = ValueError if is_integer else TypeError
    raise refusal(f"{name} must be an int from {least} to {most}, not {value!r}")


def _pixels_of(image: Any) -> tuple[Any, bool]:
    """As a buffer, and whether x comes first in it. Only rare kinds of image are copied."""
    if _is_a(image, "pygame", "Surface"):
        if image.get_bitsize() >= 24:
            return image.get_view("3"), True
        return _shaped(sys.modules["pygame.image"].tobytes(image, "RGB"), *image.get_size()), False
    if _is_a(image, "PIL.Image", "Image"):
        rgb = image if image.mode == "RGB" else image.convert("RGB")
        return _shaped(rgb.tobytes(), *image.size), False
    if hasattr(type(image), "__array__"):
        return (image.detach() if getattr(image, "requires_grad", 0) else image).__array__(), False
    return image, False


def _is_a(image: object, module: str, name: str) -> bool:
    return isinstance(image, getattr(sys.modules.get(module), name, ()))


def _shaped(rgb: bytes, width: int, height: int) -> memoryview:
    return memoryview(rgb).cast("B", (height, width, 3))
