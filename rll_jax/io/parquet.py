"""Reads a Parquet file, whose columns keep their types."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from rll_jax.errors import blaming
from rll_jax.io import cells, files


def read(file: files.File) -> cells.Cells:
    """Reads every column. A named pandas index comes first, and an unnamed one is left out."""
    # pandas teaches Arrow its periods and intervals when it first converts one.
    pa.array(pd.PeriodIndex([], freq="D"))
    with blaming(file, "is damaged or is not a Parquet file"), files.open_seekable(file) as content:
        stored = pyarrow.parquet.ParquetFile(content)
        cells.check_width(len(stored.schema_arrow), file)
        groups = map(stored.metadata.row_group, range(stored.num_row_groups))
        files.check_unpacked_size(sum(group.total_byte_size for group in groups), file)
        table = stored.read()
    # pandas stores an index after the columns, where it would pass for the label.
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    names = table.column_names
    order = [i for i, name in enumerate(names) if name in index and "__index_level_" not in name]
    order += [i for i, name in enumerate(names) if name not in index]
    rows = pd.RangeIndex(1, len(table) + 1, name="row")
    return cells.Cells([_decoded(table.column(i)) for i in order], rows, [names[i] for i in order])


def _decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A dictionary is only a way to store repeated values, and so are bytes that are text."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if "binary" in str(column.type) and not pa.types.is_nested(column.type):
        return pa.chunked_array([map(cells.spell, column.to_pylist())], pa.large_string())
    return column
