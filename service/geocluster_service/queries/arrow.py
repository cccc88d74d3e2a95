"""Queries and answers as Arrow streams. Columns named `exclude` and `match.PROPERTY` apply per point."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from geocluster_core.io.arrow import result_table, table_points
from geocluster_core.results import IndexInfo
from geocluster_service.arrow_streams import MEDIA_TYPE, open_table, scalars
from geocluster_service.catalog import Served
from geocluster_service.queries.batcher import Share
from geocluster_service.queries.body import Body

MATCH = "match."


class ArrowBody(Body):
    media_type = MEDIA_TYPE

    def open(self, body: bytes) -> None:
        self._table = open_table(body)
        names = self._table.column_names
        self.per_point = {name: self._table[name] for name in names if name == "exclude" or name.startswith(MATCH)}
        self.count = len(self._table)

    def points(self, info: IndexInfo) -> NDArray[np.float64]:
        return table_points(self._table.drop_columns([*self.per_point]), info, self.options.crs)

    def per_point_values(self) -> dict[str, Any]:
        columns = {name: scalars(name, column) for name, column in self.per_point.items()}
        exclude = columns.pop("exclude", None)
        match = {name.removeprefix(MATCH): values for name, values in columns.items()}
        return {"exclude": exclude, "match": match or None}

    def encode(self, served: Served, answer: Share) -> memoryview:
        table = result_table(answer.result[answer.points])
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        return memoryview(sink.getvalue())
