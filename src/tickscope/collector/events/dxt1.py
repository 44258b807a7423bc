"""Compresses RGBA pixels to standard DXT1 (BC1), without their alpha."""

import numpy as np

from tickscope.store.columns import Array

_BLOCK = np.dtype([("first", "<u2"), ("second", "<u2"), ("selectors", "<u4")])
_LEVELS = np.array([[31], [63], [31]], np.float32)
_SHIFTS = np.array([[11], [5], [0]], np.uint16)
_SELECTORS = np.array([0, 2, 3, 1], np.uint32)  # by thirds of the way from the first colour
_PLACES = np.arange(0, 32, 2, dtype=np.uint32)[:, None]


def _blocks(pixels: Array) -> Array:
    """By channel, pixel and block, so that every step runs along all blocks at once."""
    height, width, _ = pixels.shape
    if height % 4 or width % 4:
        pixels = np.pad(pixels, ((0, -height % 4), (0, -width % 4), (0, 0)), "edge")
    grid = pixels.reshape(len(pixels) // 4, 4, -1, 4, 4)[..., :3].transpose(4, 1, 3, 0, 2)
    return np.ascontiguousarray(grid).reshape(3, 16, -1).astype(np.float32)


def _corners(blocks: Array) -> tuple[Array, Array]:
    """The ends of the diagonal of each block's bounding box that its colours lie along."""
    low, high = blocks.min(1), blocks.max(1)
    centred = blocks - blocks.mean(1, keepdims=True)
    red, green, blue = high - low
    widest = np.where(green >= blue, centred[1], centred[2])
    widest = np.where(red >= np.maximum(green, blue), centred[0], widest)
    falls = np.einsum("cpb,pb->cb", centred, widest) < 0
    return np.where(falls, low, high), np.where(falls, high, low)


def _quantise(colors: Array) -> tuple[Array, Array]:
    """As 16 bits, and as a decoder will see those."""
    levels = np.rint(colors * (_LEVELS / 255))
    return (levels.astype(np.uint16) << _SHIFTS).sum(0), levels * (255 / _LEVELS)


def compress(pixels: Array) -> bytes:
    """`pixels` is by row, column and channel. Edges are repeated up to a multiple of four."""
    blocks = _blocks(pixels)
    (one, one_seen), (other, other_seen) = map(_quantise, _corners(blocks))
    # The greater colour comes first, or the fourth selector would mean transparent.
    start = np.where(one >= other, one_seen, other_seen)
    way = one_seen + other_seen - 2 * start
    way *= 3 / np.maximum((way * way).sum(0), 1)
    thirds = np.einsum("cpb,cb->pb", blocks, way) - (start * way).sum(0)
    selectors = _SELECTORS.take(np.clip(thirds + 0.5, 0, 3).astype(np.uint8))
    packed = np.empty(len(one), _BLOCK)
    packed["first"], packed["second"] = np.maximum(one, other), np.minimum(one, other)
    packed["selectors"] = np.bitwise_or.reduce(selectors << _PLACES)
    return packed.tobytes()
