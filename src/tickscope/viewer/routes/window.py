"""The spans of some rows in a window of time.

The answer is a 4-byte length, that much JSON, and columns of little-endian doubles. The JSON gives
each table's `count`, the `fields` of its columns, and its words.
"""

import numpy as np

from tickscope.query.timeline import SERIES
from tickscope.store.outlines import WIDEST
from tickscope.store.pyramid import Window
from tickscope.viewer.answers import encode_json
from tickscope.viewer.parameters import Parameters, RequestError
from tickscope.viewer.routes import route
from tickscope.viewer.shown import Shown

_MOST_STEPS = 1 << 14
_DEFAULT_DEPTH = 64
_NESTED = ("zones", "suspended", "ghosts")


@route("window")
def window(shown: Shown, asked: Parameters) -> bytes:
    timeline = shown.explorer.timeline
    start_ns, end_ns = asked.time_range(is_required=True)
    shift, depth = (
        asked.integer("shift", None, 0, WIDEST),
        asked.integer("depth", _DEFAULT_DEPTH, 1, 2**31),
    )
    if (end_ns - start_ns) >> shift > _MOST_STEPS:
        raise RequestError(f"the window has over {_MOST_STEPS:,} steps; raise shift")
    rows = {table: asked.rows(table, are_series=table in SERIES) for table in timeline.pictures}
    asked.check_all_used()

    tables, columns = {}, []
    for table, keys in rows.items():
        if not keys:
            continue
        place = Window(start_ns, end_ns, shift)
        place = place._replace(last_lane=depth - 1) if table in _NESTED else place
        spans, fields, words = timeline.pictures[table](place, keys)
        tables[table] = {"count": len(spans), "fields": fields, "words": words}
        columns += [spans[name].astype(np.dtype("<f8")).tobytes() for name in fields]
    header = encode_json(tables)
    header += b" " * (-(len(header) + 4) % 8)
    return b"".join([len(header).to_bytes(4, "little"), header, *columns])
