"""A Zstandard dictionary with which Tracy's viewer holds frame images in less memory."""

from collections.abc import Sequence

from tickscope.formats.spill import Spill
from tickscope.store.compression import zstd

_MOST_SAMPLED, _LARGEST = 32 << 20, 1 << 20
_SAMPLE_BYTES = 1 << 14
_HEADER_BYTES = 5


def dictionary_for(images: Spill, extents: Sequence[tuple[int, int]]) -> bytes:
    """Empty if there is too little to learn from."""
    stride = sum(length for _, length in extents) // _MOST_SAMPLED + 1
    samples = [
        images.read(offset + start, min(length - start, _SAMPLE_BYTES))
        for offset, length in extents[::stride]
        for start in range(_HEADER_BYTES, min(length, _MOST_SAMPLED), _SAMPLE_BYTES)
    ]
    try:
        size = min(sum(map(len, samples)) // 16, _LARGEST)
        return bytes(zstd.train_dict(samples, size).dict_content)
    except (zstd.ZstdError, ValueError):
        return b""
