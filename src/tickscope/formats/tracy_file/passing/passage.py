"""Takes the parts of the file in order."""

from typing import BinaryIO

from tickscope.formats import _tracy_tree_totals
from tickscope.formats.tracy_file import versions
from tickscope.formats.tracy_file.container import UnreadableError, Write
from tickscope.formats.tracy_file.passing import program, system
from tickscope.formats.tracy_file.passing.context import Changes, Context
from tickscope.model.problems import PROBLEMS

_LONGEST_NS = 1 << 61


class Passage:
    """Raises UnreadableError at any damage. The reader can do more with such a file."""

    def __init__(
        self,
        file: BinaryIO,
        write: Write = lambda data: None,
        changes: Changes = Changes(),  # noqa: B008 - a tuple
        *,
        is_self: bool = False,
        most_lengths: int = 0,
    ) -> None:
        self.context = context = Context(file, write, changes)
        built = self._pass_header()
        self.totals = _tracy_tree_totals.Totals(self.last_ns, is_self, most_lengths)
        system.pass_topology(context)
        self._crashed_tid, self._crash_key = context.fields("Q8xQ4x")
        program.pass_frames(context)
        program.pass_sections(context)
        context.pass_strings()
        program.pass_locks(context)
        program.pass_messages(context)
        program.pass_threads(context, self.totals)
        program.pass_gpus(context)
        program.pass_plots_and_memory(context)
        system.pass_stacks(context)
        system.pass_images(context)
        system.pass_scheduler(context)
        system.pass_symbols(context)
        system.pass_sources(context, built)
        context.catch_up()

    def _pass_header(self) -> int:
        """Returns when the program was built, or else when it ran."""
        context = self.context
        if context.loses(versions.NO_QUEUE_DELAY):
            context.put("q", 0)
        context.fields("8x" * (not context.had(versions.NO_QUEUE_DELAY)))
        self.last_ns, self._pid = context.fields("16xq8xQ25x")
        if not 0 <= self.last_ns < _LONGEST_NS:
            raise UnreadableError("its length makes no sense")
        context.fields("x" * context.had(versions.ON_DEMAND_FLAG))
        capture, name = context.text(), context.text()
        self._name, (started, built) = name or capture, context.fields("QQ")
        context.text()
        return int(built or started)

    def problems(self) -> list[dict[str, object]]:
        """Those that bear on zones, as the table would have them."""
        counts = zip(("repaired_times", "open_zones"), self.totals.faults(), strict=True)
        found = [(kind, count, PROBLEMS[kind]) for kind, count in counts if count]
        if self._crashed_tid:
            cause = " ".join(self.context.strings.keyed(self._crash_key).split())
            found.insert(
                0, ("process_killed", 1, f"{self._name} (pid {self._pid}) crashed: {cause}")
            )
        return [dict(zip(("kind", "count", "detail"), each, strict=True)) for each in found]
