"""The ways from any traces to one file, which `convert` and `update` share."""

import contextlib
import gzip
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tickscope.cli.output import progress_bar, say, say_problems
from tickscope.cli.reports.clocks import clock_lines
from tickscope.formats import opening, speedscope
from tickscope.formats.chrome import writer as chrome_writer
from tickscope.formats.merging.merge import Crop, merge
from tickscope.formats.tracy_file import versions
from tickscope.formats.tracy_file import writer as tracy_writer
from tickscope.formats.tracy_file.container import Compression, Packer, UnreadableError, is_tracy
from tickscope.formats.tracy_file.passing.context import Changes
from tickscope.formats.tracy_file.passing.passage import Passage
from tickscope.query.clocks import merged_clocks
from tickscope.query.explorer import Explorer
from tickscope.store.compression import zstd
from tickscope.store.log import StoppedError
from tickscope.store.writer import TraceWriter

_QUICKEST = Compression(is_zstandard=False, level=0, streams=1)


@dataclass
class Conversion:
    """`changes` apply to every kind of output, but for the version."""

    inputs: Sequence[str]
    extension: str
    crop: Crop
    changes: Changes
    compression: Compression = field(default_factory=Compression)
    barrier: str | None = None

    def __post_init__(self) -> None:
        self._problems: list[Any] = []
        self._clocks: list[Any] = []
        self._left_out: Mapping[str, int] = {}
        self.loaded_ns = time.monotonic_ns()
        self.version, self.payload_bytes = self.changes.newest, 0  # of a .tracy output

    def write(self, draft: str) -> None:
        """It may leave other files beside `draft`."""
        inputs, changes = self.inputs, self.changes
        if len(inputs) == 1 and self.crop == Crop() and is_tracy(inputs[0]):
            if self.extension == ".tracy":
                if self._copy_tracy(draft, changes, self.compression):
                    return
            elif changes.without or changes.more_sources or changes.renaming:
                changed, same_version = draft + ".tracy", changes._replace(newest=versions.NEWEST)
                if self._copy_tracy(changed, same_version, _QUICKEST):
                    inputs, changes = [changed], Changes()
        scratch = draft if self.extension == ".tick" else draft + ".tick"
        with Explorer(source := self.as_one_trace(inputs, changes, scratch)) as trace:
            self.loaded_ns = time.monotonic_ns()
            if self.extension != ".tick":
                self._left_out = self._export(trace, draft)
            elif source != draft:
                shutil.copyfile(source, draft)
            self._problems = list(trace.table("problems"))
            self._clocks = merged_clocks(trace.reader) if len(inputs) > 1 else []

    def report(self) -> None:
        for line in clock_lines(self._clocks):
            say(line)
        say_problems(self._problems)
        if self._left_out:
            listed = ", ".join(f"{what} ({count:,})" for what, count in self._left_out.items())
            say(f"{self.extension} has no place for {listed}")
        avoidable = [what for what in self._left_out if what in versions.AVOIDABLE_LOSSES]
        if avoidable and self.extension == ".tracy":
            say(
                f"--tracy-version 0.14 keeps {', '.join(avoidable)}, but older Tracy cannot load it"
            )

    def _copy_tracy(self, path: str, changes: Changes, compression: Compression) -> bool:
        """False if the input is damaged."""
        with (
            contextlib.suppress(UnreadableError),
            open(self.inputs[0], "rb") as source,
            open(path, "wb") as file,
        ):
            if changes.renaming:
                Passage(source, changes=changes)
                source.seek(0)
            with Packer(file, compression) as packer:
                passage = Passage(source, packer.write, changes)
            self.version, self.payload_bytes = passage.context.new_version, packer.payload_bytes
            self._problems, self._left_out = passage.problems(), +passage.context.lost
            return True
        return False

    def as_one_trace(self, inputs: Sequence[str], changes: Changes, scratch: str) -> str:
        """The path of a .tick with just what is wanted: the input itself, or else `scratch`."""
        implied = ("off_cpu", "cpu_times") * ("cpu_slices" in changes.without)
        crop = self.crop._replace(without=(*changes.without, *implied))
        resolver = changes.renaming.resolver if changes.renaming else None
        if len(inputs) == 1 and crop == Crop() and not (changes.more_sources or resolver):
            if (importer := opening.importer_for(inputs[0])) is None:
                return inputs[0]
            opening.import_to(importer, inputs[0], scratch)
            return scratch
        with contextlib.ExitStack() as stack:
            traces = [stack.enter_context(opening.explore(path)) for path in inputs]
            try:
                writer = stack.enter_context(TraceWriter.create(scratch))
                merge(
                    traces,
                    crop,
                    writer,
                    progress_bar,
                    more_sources=changes.more_sources,
                    resolver=resolver,
                    barrier=self.barrier,
                )
            except StoppedError as error:
                raise OSError(0, error.detail or "the disk is nearly full") from None
        return scratch

    def _export(self, trace: Explorer, path: str) -> dict[str, int]:
        if self.extension == ".tracy":
            with open(path, "wb") as file, Packer(file, self.compression) as packer:
                lost = tracy_writer.write_payload(
                    trace,
                    packer.write,
                    progress_bar,
                    version=self.version,
                    image_dictionary=self.changes.image_dictionary,
                )
            self.payload_bytes = packer.payload_bytes
            return lost
        openers: dict[str, Callable[..., Any]] = {".json.gz": gzip.open, ".json.zst": zstd.open}
        write = speedscope.write if self.extension == ".speedscope.json" else chrome_writer.write
        with openers.get(self.extension, open)(path, "xt", encoding="ascii") as text:
            return write(trace, text, progress_bar)
