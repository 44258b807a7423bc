"""The figures of `csvexport`, from what a pass added up."""

from itertools import groupby

from tickscope.formats import _tracy_tree_totals
from tickscope.formats.tracy_csv.layout import Figures, truncated_mean

MOST_LENGTHS = 1 << 19  # distinct ones, which percentiles need
_LENGTH_BITS = 47


def figures_of(totals: _tracy_tree_totals.Totals, percent: int | None) -> dict[int, Figures] | None:
    """By site. None if the percentiles cannot be had."""
    figures = {
        site_id: Figures(calls, total, least, most, ((high << 64 | low) * calls - total**2) / calls)
        for site_id, calls, total, least, most, high, low in totals.export()
    }
    if not percent:
        return figures
    if (pairs := totals.lengths()) is None:
        return None
    numbers = memoryview(pairs).cast("Q")
    counted = sorted(zip(numbers[::2], numbers[1::2], strict=True))
    for site_id, own in groupby(counted, lambda pair: pair[0] >> _LENGTH_BITS):
        lengths = [(key % (1 << _LENGTH_BITS), count) for key, count in own]
        rank = (figures[site_id].calls - 1) * percent / 100
        figures[site_id] = figures[site_id]._replace(truncated=truncated_mean(lengths, rank))
    return figures
