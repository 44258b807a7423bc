"""The process that runs one query of the page, so that the server can always end it.

It reads a line of JSON on stdin. It answers with lines of JSON: the share done, and last the rows.
"""

import json
import os
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from tickscope.model.errors import TickscopeError
from tickscope.model.libraries import Hidden, require
from tickscope.model.system.machine import confine
from tickscope.model.tables import COLUMNS
from tickscope.query.trace import Trace

_DUCKDB_BYTES = 500_000_000
_MOST_BYTES = 2 * _DUCKDB_BYTES  # DuckDB's own limit does not cover single large values
_TELL_SECONDS = 0.1
_TOO_LARGE = "the query needs too much memory; select less, or use `tickscope sql`"


class _Teller:
    def __init__(self) -> None:
        # DuckDB can be made to log to stdout.
        self._file, self._lock = os.fdopen(os.dup(1), "w"), threading.Lock()
        os.dup2(2, 1)
        self._done = self._total = 0
        self._told_at = 0.0

    def tell(self, **message: Any) -> None:
        with self._lock:
            print(json.dumps(message), file=self._file, flush=True)

    def progress(self, steps: Sequence[Any]) -> Iterator[Any]:
        self._total += len(steps)
        for step in steps:
            yield step
            self._done += 1
            if time.monotonic() > self._told_at + _TELL_SECONDS:
                self._told_at = time.monotonic()
                self.tell(done=min(self._done / self._total, 0.99))


def _leave_with_the_server() -> NoReturn:
    os.read(0, 1)
    os._exit(1)


def _answer(request: dict[str, Any], teller: _Teller) -> dict[str, Any]:
    require("duckdb")
    require("pyarrow")
    from tickscope.query.sql.preview import preview
    from tickscope.query.sql.result import Result
    from tickscope.query.sql.running import Query

    trace = Trace(request["path"])
    query = Query(
        request["query"],
        {name: trace.table(name) for name in COLUMNS},
        _DUCKDB_BYTES,
        offered=request["offered"],
        may_spill=False,
        progress=teller.progress,
    )
    known = list(trace.table("problems"))
    confine(_MOST_BYTES)
    found = preview(Result(query, kept_bytes=0))
    return {**found, "problems": [each for each in trace.table("problems") if each not in known]}


def serve() -> None:
    request, teller = json.loads(sys.stdin.readline()), _Teller()
    threading.Thread(target=_leave_with_the_server, daemon=True).start()
    try:
        with Hidden("pandas"):
            teller.tell(done=1, **_answer(request, teller))
    except TickscopeError as error:
        teller.tell(done=1, error=str(error)[:2000])
    except MemoryError:
        teller.tell(done=1, error=_TOO_LARGE)
    except Exception as error:  # nobody would see a traceback
        teller.tell(done=1, error=f"the query failed: {error!r}"[:2000])
    os._exit(0)
