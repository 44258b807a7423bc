"""One run of a query, in a database of its own that can reach nothing but the given tables."""

import contextlib
import re
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import pyarrow as pa

from tickscope.model.errors import QueryError
from tickscope.model.system.machine import usable_cpus
from tickscope.model.units import format_size
from tickscope.query.sql.scanning import Dataset
from tickscope.query.table import Progress, Table

# Not an import statement, or each user's type checker would read DuckDB, and through it Polars.
duckdb = import_module("duckdb")

_BYTES_PER_THREAD = 256_000_000  # each keeps its own copy of every group
_BATCH_ROWS = 1 << 14
_READING = ("SELECT", "EXPLAIN", "MULTI")  # the last is a PIVOT
_NO_EXTENSIONS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "allow_persistent_secrets": False,
}
_INTERRUPTED = ("Query interrupted", "INTERRUPT Error")  # how DuckDB passes on Ctrl-C
_ONLY_THE_TRACE = "SQL can only read the trace"


@dataclass(frozen=True)
class Query:
    text: str
    tables: Mapping[str, Any]  # each a Table, or anything else that DuckDB can scan
    memory_bytes: int
    parameters: Sequence[Any] | Mapping[str, Any] | None = None
    offered: Mapping[str, Any] = field(default_factory=dict)  # parameters that it need not use
    may_spill: bool = True
    progress: Progress = iter


def _statement(connection: Any, text: str) -> Any:
    if "\0" in text or text.encode(errors="replace").decode() != text:
        raise QueryError("the query has a NUL, or bytes that are not UTF-8")
    statements = connection.extract_statements(text)
    if len(statements) != 1:
        raise QueryError(f"give one query, not {len(statements)}; WITH names the steps of one")
    if statements[0].type.name not in _READING:
        raise QueryError(f"{_ONLY_THE_TRACE}: use SELECT, PIVOT, DESCRIBE, SUMMARIZE or EXPLAIN")
    return statements[0]


class Run:
    """The query goes only a little further than its batches have been taken."""

    def __init__(self, query: Query) -> None:
        self._query = query
        self._failures: list[BaseException] = []
        resources = contextlib.ExitStack()
        # Also at exit, since DuckDB's threads must not call into an interpreter that is ending.
        self.close = weakref.finalize(self, resources.close)
        with self._explained():
            connection = self._connect(resources)
            statement = _statement(connection, query.text)
            used = {k: v for k, v in query.offered.items() if k in statement.named_parameters}
            relation = connection.sql(query.text, params=query.parameters or used or None)
            self._reader = relation.to_arrow_reader(_BATCH_ROWS)
            resources.callback(self._reader.close)
            self._interrupt = resources.callback(connection.interrupt)
            self.schema: pa.Schema = self._reader.schema

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        return self

    def __next__(self) -> pa.RecordBatch:
        if not self.close.alive:
            raise QueryError("the result was closed while it was being read")
        # In a thread, since Arrow would not notice Ctrl-C until a batch is full.
        with self._explained(), ThreadPoolExecutor(1) as pool:
            try:
                reading = pool.submit(self._reader.read_next_batch)
                while not wait([reading], 0.1).done:
                    pass  # a signal that another thread caught does not end a wait
                return reading.result()
            except KeyboardInterrupt:
                self._interrupt()
                raise

    def _connect(self, resources: contextlib.ExitStack) -> Any:
        query, folder = self._query, ""
        if query.may_spill:
            folder = resources.enter_context(tempfile.TemporaryDirectory(prefix="tickscope-"))
        threads = query.memory_bytes // _BYTES_PER_THREAD
        config = _NO_EXTENSIONS | {
            "temp_directory": folder,
            "memory_limit": f"{query.memory_bytes}B",
            "threads": max(min(usable_cpus(), threads), 1),
        }
        connection = resources.enter_context(duckdb.connect(":memory:", config=config))
        for name, table in query.tables.items():
            is_ours = isinstance(table, Table)
            connection.register(
                name, Dataset(table, query.progress, self._failures) if is_ours else table
            )
        connection.execute(
            "SET enable_progress_bar = false; SET python_enable_replacements = false;"
            "SET enable_external_access = false; SET lock_configuration = true"
        )
        return connection

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.close()
            if self._failures:
                raise self._failures[0] from None
            if str(error).startswith(_INTERRUPTED):
                raise KeyboardInterrupt from None
            if isinstance(error, (duckdb.Error, pa.ArrowException, OSError, MemoryError)):
                raise QueryError(self._reason(error)) from None
            raise

    def _reason(self, error: BaseException) -> str:
        text = str(error).strip()
        if isinstance(error, MemoryError) or text.startswith("Out of Memory"):
            remedy = "allow more with --memory, or `memory=`"
            return (
                f"the query needs over {format_size(self._query.memory_bytes)} of memory; filter "
                "first, use approx_quantile for median, or "
                + (remedy if self._query.may_spill else "use `tickscope sql`, which can spill")
            )
        if text.startswith("Permission Error") or re.search(r"^INSTALL \w+;", text, re.MULTILINE):
            return f"{_ONLY_THE_TRACE}: it has no files, network or extensions"
        return text
