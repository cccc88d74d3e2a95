"""The columns that say which shape was found."""

from collections.abc import Collection
from functools import partial

import numpy as np
import pyarrow as pa

from geocluster_core.edit.reading import records_for_users
from geocluster_core.index import Index
from geocluster_core.io.arrow import labels_at
from geocluster_core.io.columns import distinct, json_column

type Named = list[tuple[str, pa.ChunkedArray]]


class Labels:
    """A column's type comes from all of the index's shapes, so it is the same in every batch."""

    def __init__(self, index: Index, fields: Collection[str], text_ids: bool) -> None:
        properties = index.properties if "properties" in fields else {}
        ids = (index.labels.texts_at if text_ids else index.labels.ids_at)(np.arange(len(index)))
        self._table = pa.table([json_column(list(each)) for each in (ids, *properties.values())], ["id", *properties])
        self._records = partial(records_for_users, index.contents) if "geometry" in fields else None

    def at(self, rows: pa.ChunkedArray, prefix: str) -> Named:
        """The ids, and then the properties and the records that were asked for. A null row has none."""
        table = self._table.take(rows)
        if self._records:
            table = table.append_column("geometry", labels_at(self._records, rows))
        return [(f"{prefix}_{name}", column) for name, column in columns_of(table)]


def table_of(columns: Named) -> pa.Table:
    return pa.table([column for _, column in columns], distinct(name for name, _ in columns))


def columns_of(table: pa.Table) -> Named:
    return list(zip(table.column_names, table.columns, strict=True))
