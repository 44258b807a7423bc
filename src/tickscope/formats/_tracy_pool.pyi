def split(data: bytes | memoryview, most: int, end: int, /) -> tuple[int, bytes, bytes, bytes]:
    """For whole strings: the bytes used, uint64 handles, uint64 ends after `end`, and the text."""
