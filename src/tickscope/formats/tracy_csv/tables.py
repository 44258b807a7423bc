"""The tables that `tracy-csvexport` prints, from any trace."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from tickscope.formats.csv_text import Column, lines
from tickscope.formats.spill import Spill
from tickscope.formats.tracy_csv import figures as tracy_figures
from tickscope.formats.tracy_csv.layout import CsvLayout, CsvOptions, Figures
from tickscope.formats.tracy_terms import zone_text
from tickscope.model.tables import STORED, Process
from tickscope.query import rows as tables
from tickscope.query.lookups import Lookups
from tickscope.query.table import Progress
from tickscope.store import framing
from tickscope.store.columns import Array, Columns, concatenate, pick

_CALLS = ["name", "src_file", "src_line", "ns_since_start", "exec_time_ns", "thread", "value"]
_GPU = ["name", "src_file", "Time from start of program", "GPU execution time"]
_STOCK_NAME = "Frame"  # what stock calls the default pool and the CPU usage
_SORTED_ROWS = 1 << 18


def _gathered(batches: Iterable[Columns]) -> Iterator[Columns]:
    """A live capture saves so often that a chunk has only a few rows of each site."""
    waiting, count = list[Columns](), 0
    for batch in batches:
        waiting.append(batch)
        if (count := count + len(batch["site_id"])) >= _SORTED_ROWS:
            yield concatenate(waiting)
            waiting, count = [], 0
    if waiting:
        yield concatenate(waiting)


def _by_site(
    batches: Iterable[Columns], names: tuple[str, ...], then_by: str
) -> dict[int, Iterator[Array]]:
    """Regroups rows through the disk. Each site's come as int64 columns, in pieces."""
    spill, pieces = Spill(), defaultdict[int, list[tuple[int, int]]](list)
    for batch in _gathered(batches):
        order = np.lexsort((batch[then_by], batch["site_id"]))
        site_ids, starts, counts = np.unique(
            batch["site_id"][order], return_index=True, return_counts=True
        )
        first = spill.size // (8 * len(names))
        for site_id, start, count in zip(
            site_ids.tolist(), starts.tolist(), counts.tolist(), strict=True
        ):
            pieces[site_id].append((first + start, count))
        spill.write(np.stack([batch[name][order].astype(np.int64) for name in names], axis=1))

    def read(places: list[tuple[int, int]]) -> Iterator[Array]:
        for start, count in places:
            data = spill.read(start * 8 * len(names), count * 8 * len(names))
            yield np.frombuffer(data, np.int64).reshape(count, -1).T

    return {site_id: read(places) for site_id, places in pieces.items()}


class CsvExport(CsvLayout):
    """Each method yields the text of one table."""

    def __init__(self, lookups: Lookups, options: CsvOptions, progress: Progress = iter) -> None:
        self._lookups, self._reader, self._progress = lookups, lookups.reader, progress
        notes = self._reader.notes()
        super().__init__(options, self._reader.definitions["sites"], notes.get("tracy_locations"))

    def _counted_rows(self) -> Iterator[Array]:
        chunks = self._reader.frames(framing.ZONES)
        return tracy_figures.counted_rows(
            self._reader, chunks, self._options.is_self, self._progress
        )

    def _stored(self, table: str) -> Iterator[Columns]:
        return (self._reader.rows(table, frame) for frame in self._reader.frames(STORED[table].tag))

    def zones(self, percent: int | None = None) -> Iterator[str]:
        summary = tracy_figures.totals(self._reader, self._options.is_self, self._progress)
        groups, extras = summary.groups, list[tuple[int, ...]]([()] * len(summary.groups))
        if percent and len(groups):
            extras = [*tracy_figures.truncated_means(summary, self._counted_rows(), percent)]
        endings = self._reader.frames(framing.END)
        length_ns = (endings[-1].high if endings else 0) or self._reader.end_ns
        rows = groups[["site_id", "count", "total_ns", "min_ns", "max_ns", "squares"]].tolist()
        figures = {
            row[0]: Figures._make((*row[1:], extra))
            for row, extra in zip(rows, extras, strict=True)
        }
        return self.table_of(figures, length_ns, is_truncated=bool(percent))

    def calls(self) -> Iterator[str]:
        names = ("zone_id", "start_ns", "dur_ns", "track_id")
        is_wanted = np.array(self._wanted([0, *self._sites]), np.int64)
        wanted = (
            rows if not self._options.filter else pick(rows, np.isin(rows["site_id"], is_wanted))
            for rows in self._counted_rows()
        )
        pieces = _by_site(
            ({name: rows[name] for name in ("site_id", *names)} for rows in wanted),
            names,
            "zone_id",
        )
        yield self._line(*_CALLS)
        for site_id in self._wanted(pieces):
            for zone_ids, *numbers in pieces[site_id]:
                said = tables.annotations(self._lookups, zone_ids, ("text", "value"))
                texts = [
                    "" if text is value is None else self._quote("\n".join(zone_text(text, value)))
                    for text, value in zip(
                        said["text"].tolist(), said["value"].tolist(), strict=True
                    )
                ]
                yield self._lines(self._place(site_id), *(each.tolist() for each in numbers), texts)

    def _plot(self, name: str, times: Array, values: Array) -> str:
        cells = (self._quote(name), "", "", Column("%d", times.tolist()), "", "")
        return lines((*cells, Column("%.6f", values.tolist())), len(times), self._options.separator)

    def _plot_names(self, keys: Iterable[int]) -> list[tuple[int, str]]:
        """No column has the process, so it goes before a name that several use."""
        plots = {key: (self._site(key >> 32).name, key & 0xFFFFFFFF) for key in sorted(keys)}
        users, names = Counter(name for name, _ in set(plots.values())), []
        for key, (name, process_id) in plots.items():
            process = self._reader.definitions["processes"].get(process_id, Process())
            names.append((key, f"{process.name}[{process.pid}]/" * (users[name] > 1) + name))
        return names

    def plots(self) -> Iterator[str]:
        """More rows for `calls`. The use of each pool of memory is a plot too."""
        is_tracy = self._tracy_locations is not None

        def changes(batch: Columns) -> Columns:
            free_ns = self._lookups.late("frees").columns(batch["allocation_id"], "free_ns")[
                "free_ns"
            ]
            freed = np.flatnonzero(np.not_equal(free_ns, np.array(None)))
            return {
                "site_id": np.append(batch["site_id"], batch["site_id"][freed]),
                "time_ns": np.append(batch["alloc_ns"], free_ns[freed].astype(np.int64)),
                "size": np.append(batch["size"], -batch["size"][freed]),
            }

        for site_id, pieces in _by_site(
            map(changes, self._stored("allocations")), ("time_ns", "size"), "time_ns"
        ).items():
            times, sizes = np.concatenate([np.zeros((2, 1), np.int64), *pieces], axis=1)
            order, name = np.argsort(times, kind="stable"), self._site(site_id).name
            yield self._plot(
                _STOCK_NAME if is_tracy and name == "default" else name,
                times[order],
                np.cumsum(sizes[order]),
            )

        def points(batch: Columns) -> Columns:
            """Forked processes share their sites, so the process is part of the key."""
            process_ids = self._lookups.of_tracks(batch["track_id"])["process_id"]
            return {
                "site_id": batch["site_id"] << 32 | process_ids.astype(np.int64),
                "time_ns": batch["time_ns"],
                "bits": batch["value"].view(np.int64),
            }

        plots = _by_site(map(points, self._stored("plots")), ("time_ns", "bits"), "time_ns")
        for key, name in self._progress(self._plot_names(plots)):
            for times, bits in plots[key]:
                yield self._plot(
                    _STOCK_NAME if is_tracy and name == "CPU usage" else name,
                    times,
                    bits.copy().view(np.float64),
                )

    def messages(self) -> Iterator[str]:
        if not self._reader.frames(STORED["messages"].tag):
            yield "There are currently no messages!\n"
            return
        yield self._line("MessageName", "total_ns")
        for batch in self._stored("messages"):
            order = np.argsort(batch["time_ns"], kind="stable")
            yield self._lines(
                (),
                map(self._quote, batch["text"][order].strings()),
                batch["time_ns"][order].tolist(),
            )

    def gpu_zones(self) -> Iterator[str]:
        yield self._line(*_GPU)
        pieces = _by_site(self._stored("gpu_zones"), ("gpu_zone_id",), "gpu_zone_id")
        for site_id in self._wanted(pieces):
            for (zone_ids,) in pieces[site_id]:
                found = self._lookups.late("gpu_times").columns(zone_ids, "start_ns", "dur_ns")
                has_length = found["dur_ns"].astype(bool)
                yield self._lines(
                    self._place(site_id)[:2],
                    found["start_ns"][has_length],
                    found["dur_ns"][has_length],
                )
