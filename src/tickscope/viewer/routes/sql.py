"""Starting a SQL query, asking how far it is, and cancelling it."""

from typing import Any

from tickscope.model.tables import COLUMNS
from tickscope.viewer.parameters import Parameters, RequestError
from tickscope.viewer.routes import route
from tickscope.viewer.shown import Shown
from tickscope.viewer.sql_jobs import Jobs

_LONGEST_QUERY = 20_000
_JOBS = Jobs()


@route("tables")
def tables(shown: Shown, asked: Parameters) -> dict[str, Any]:
    return {"tables": COLUMNS}


@route("sql", "POST")
def start(shown: Shown, asked: Parameters) -> dict[str, Any]:
    if len(query := asked.text("query", "")) > _LONGEST_QUERY:
        raise RequestError(f"a query may have {_LONGEST_QUERY:,} characters at most")
    start_ns, end_ns = asked.time_range()
    asked.check_all_used()
    offered = {"start_ns": start_ns, "end_ns": end_ns}
    return {"id": _JOBS.start(shown.explorer.reader, query, offered)}


@route("sql")
async def state(shown: Shown, asked: Parameters) -> dict[str, Any]:
    return await _JOBS.state(asked.text("id", ""))


@route("sql", "DELETE")
def cancel(shown: Shown, asked: Parameters) -> dict[str, Any]:
    _JOBS.cancel(asked.text("id", ""))
    return {}
