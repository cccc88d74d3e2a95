"""The pairs of an index's own shapes, as a file."""

from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa
from msgspec.structs import asdict

from geocluster_core.bulk.labels import Labels, columns_of, table_of
from geocluster_core.index import Index
from geocluster_core.io.arrow import detail_table
from geocluster_core.io.layer import BATCH_ROWS
from geocluster_core.io.writers import TABLE_WRITERS
from geocluster_core.options import PairOptions


def write_pairs(index: Index, options: PairOptions, file: BinaryIO, format: str) -> int:
    """A row for each pair, and their count."""
    pairs, labels = index.pairs(**asdict(options)), Labels(index, options.fields, options.text_ids)
    details = detail_table(pairs)

    def tables() -> Iterator[pa.Table]:
        for start in range(0, max(len(pairs), 1), BATCH_ROWS):
            batch = slice(start, start + BATCH_ROWS)
            first, second = (
                labels.at(pa.chunked_array([rows]), prefix)
                for rows, prefix in zip(pairs.rows[batch].T, ("first", "second"), strict=True)
            )
            yield table_of([first[0], second[0], *columns_of(details[batch]), *first[1:], *second[1:]])

    TABLE_WRITERS[format](file, tables())
    return len(pairs)
