"""`convert` to Parquet: one table as a file, or every table in a folder."""

import os
import tempfile
from collections.abc import Sequence

from tickscope.cli.conversion import Conversion
from tickscope.cli.output import progress_bar, say, say_problems
from tickscope.cli.safe_output import check_output, whole_or_nothing
from tickscope.formats.merging.merge import Crop
from tickscope.formats.tracy_file.passing.context import Changes
from tickscope.model.errors import TickscopeError
from tickscope.model.libraries import Hidden, require
from tickscope.model.tables import COLUMNS
from tickscope.query.trace import Trace


def write_parquet(
    inputs: Sequence[str],
    crop: Crop,
    output: str,
    table: str | None,
    *,
    force: bool,
    barrier: str | None,
) -> None:
    require("pyarrow")
    from tickscope.formats import parquet

    if is_folder := output.endswith("/"):
        # `problems` comes last, with the damage that reading the others met.
        names = [table] if table else sorted(COLUMNS, key=lambda name: name == "problems")
        paths = {name: f"{output}{name}.parquet" for name in names}
    else:
        paths = {table or "zones": output}
    for path in paths.values():
        check_output(inputs, path, force=force)
    conversion = Conversion(inputs, ".tick", crop, Changes(), barrier=barrier)
    with (
        Hidden("pandas"),
        tempfile.TemporaryDirectory(prefix="tickscope-") as scratch,
        Trace(conversion.as_one_trace(inputs, Changes(), f"{scratch}/all.tick")) as trace,
    ):
        if is_folder:
            try:
                os.makedirs(output, exist_ok=True)
            except OSError as error:
                raise TickscopeError(f"cannot make {output}: {error.strerror}") from None
        for name, path in paths.items():
            with whole_or_nothing(path) as draft:
                parquet.write(trace, name, draft, progress_bar)
        say_problems(trace.table("problems"))
    if not (is_folder or table):
        say(f"{output} has the zones; --table picks another table, and FOLDER/ gets them all")
