"""Reads the frame images of a trace back."""

import numpy as np
from everything import stored


def decode(data, width, height):
    """DXT1 as its specification has it, one pixel at a time."""
    pixels = np.zeros((height, width, 3))
    for block, (first, second, selectors) in enumerate(np.frombuffer(data, "<u2,<u2,<u4").tolist()):
        one, other = (
            np.array([(color >> 11) / 31, (color >> 5 & 63) / 63, (color & 31) / 31]) * 255
            for color in (first, second)
        )
        between = [(2 * one + other) / 3, (one + 2 * other) / 3]
        palette = [one, other, *(between if first > second else [(one + other) / 2, 0])]
        top, left = divmod(block, width // 4)
        for place in range(16):
            pixels[top * 4 + place // 4, left * 4 + place % 4] = palette[selectors >> 2 * place & 3]
    return pixels


def pictures(path):
    """As they are stored, in the order of their times."""
    found = []
    for rows in stored(path, "images"):
        for row, time_ns in enumerate(rows["time_ns"].tolist()):
            data = rows["dxt1"][row : row + 1].data
            found.append((time_ns, decode(data, rows["width"][row], rows["height"][row])))
    return [pixels for _, pixels in sorted(found, key=lambda each: each[0])]
