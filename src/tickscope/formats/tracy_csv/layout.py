"""The lines of `tracy-csvexport`, which sites get one, and in what order."""

import math
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from tickscope.formats import csv_text
from tickscope.formats.tracy_file.strings import FIRST_DYNAMIC_SITE
from tickscope.model.tables import Site

_ZONES = "name src_file src_line total_ns total_perc counts mean_ns min_ns max_ns std_ns"
_TRUNCATED = " percentile_ns truncated_mean_ns"
_MASK = 2**64 - 1


class CsvOptions(NamedTuple):
    separator: str = ","
    filter: str = ""
    is_case_sensitive: bool = False
    is_self: bool = False
    clean: Callable[[str], str] = str


class Figures(NamedTuple):
    calls: int
    total_ns: int
    min_ns: int
    max_ns: int
    squares: float  # of the distances from the mean
    truncated: tuple[int, ...] = ()


def truncated_mean(
    lengths: Sequence[tuple[int, int]], rank: float, count: int = 0, total: int = 0
) -> tuple[int, int]:
    """The length at `rank`, interpolated, and the mean of all that are not above it.

    `lengths` are sorted, each with its count. `count` and `total` are of those below them.
    """
    counts = list(accumulate((each for _, each in lengths), initial=count))[1:]
    lower, upper = (
        lengths[min(bisect(counts, place), len(lengths) - 1)][0]
        for place in (math.floor(rank), math.ceil(rank))
    )
    percentile = lower + (upper - lower) * (rank - math.floor(rank))
    for length, each in lengths:
        if length <= max(percentile, lower):
            count, total = count + each, total + length * each
    return math.floor(percentile + 0.5), total // count


def _murmur(number: int) -> int:
    number &= _MASK
    for factor in (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53):
        number = (number ^ number >> 33) * factor & _MASK
    return number ^ number >> 33


class CsvLayout:
    """`tracy_locations` counts those of the `.tracy` file that the sites came from, if any."""

    def __init__(
        self, options: CsvOptions, sites: Mapping[int, Any], tracy_locations: object
    ) -> None:
        self._options, self._sites, self._tracy_locations = options, sites, tracy_locations
        self._quote = csv_text.quoter(options.separator, options.clean)

    def _line(self, *fields: object) -> str:
        return self._options.separator.join(map(str, fields)) + "\n"

    def _lines(self, prefix: Iterable[object], *columns: Iterable[object]) -> str:
        varying = [csv_text.Column("%s", list(each)) for each in columns]
        cells: list[str | csv_text.Column] = [*map(str, prefix), *varying]
        return csv_text.lines(cells, len(varying[0].values), self._options.separator)

    def _site(self, site_id: int) -> Any:
        return self._sites.get(site_id) or Site()

    def _place(self, site_id: int) -> tuple[str, str, int]:
        site = self._site(site_id)
        return self._quote(site.name), self._quote(site.file), site.line or 0

    def _wanted(self, site_ids: Iterable[int]) -> list[int]:
        """In the order of stock's hash table, if the trace came from a `.tracy` file."""
        fold: Callable[[str], str] = str if self._options.is_case_sensitive else str.lower
        part = fold(self._options.filter)
        wanted = [key for key in sorted(site_ids) if part in fold(self._site(key).name)]
        if type(self._tracy_locations) is not int:
            return wanted
        slots = 1 << max(math.ceil(max(self._tracy_locations, 1) / 0.8) - 1, 7).bit_length()
        hashes = {
            key: _murmur(FIRST_DYNAMIC_SITE - key if key > FIRST_DYNAMIC_SITE else key)
            for key in wanted
        }
        return sorted(wanted, key=lambda key: ((hashes[key] >> 5) % slots, -(hashes[key] % 32)))

    def table_of(
        self, figures: Mapping[int, Figures], length_ns: int, *, is_truncated: bool = False
    ) -> Iterator[str]:
        yield self._line(*(_ZONES + _TRUNCATED * is_truncated).split())
        for site_id in self._wanted(figures):
            calls, total, least, most, squares, truncated = figures[site_id]
            share = 100 * total / max(length_ns, 1)
            has_spread = calls > 1 and least < most and squares > 0
            spread = math.sqrt(squares / (calls - 1)) if has_spread else 0
            numbers = (total, f"{share:.6f}", calls, total // calls, least, most, f"{spread:.6f}")
            yield self._line(*self._place(site_id), *numbers, *truncated)
