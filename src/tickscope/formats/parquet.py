"""Tables as Parquet files."""

import json

import pyarrow as pa
import pyarrow.parquet

from tickscope.query.table import Progress
from tickscope.query.trace import Trace

_GROUP_BYTES = 32 << 20  # in memory


def write(trace: Trace, name: str, path: str, progress: Progress = iter) -> None:
    table = trace.table(name)
    # Times and ids that rise take less room as differences.
    rising = [each for each in table.columns if each.endswith("_ns")]
    rising += [each for each in table.columns if each in ("zone_id", "parent_id")]
    with (
        open(path, "xb") as file,
        pyarrow.parquet.ParquetWriter(
            file,
            table.schema,
            compression="zstd",
            use_dictionary=[each for each in table.schema.names if each not in rising],
            column_encoding=dict.fromkeys(rising, "DELTA_BINARY_PACKED"),
        ) as writer,
    ):
        group, size = [], 0
        for batch in table.arrow_batches(table.schema.names, progress):
            group.append(batch)
            if (size := size + batch.nbytes) >= _GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group))
                group, size = [], 0
        if group:
            writer.write_table(pa.Table.from_batches(group))
        problems = json.dumps(list(trace.table("problems")))
        writer.add_key_value_metadata({"tickscope.problems": problems})
