"""Files that other programs wrote, which lie beside the checkout if they are there at all."""

from pathlib import Path


def samples(pattern: str, most_bytes: int) -> list[Path]:
    found = sorted((Path(__file__).parents[2] / "shared").glob(pattern))
    return [path for path in found if path.stat().st_size <= most_bytes]
