"""Queries and answers as Arrow streams. Some columns, by their names, hold a value for each point or shape."""

from typing import Any, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from geocluster_core.io.arrow import result_table, table_points
from geocluster_core.results import IndexInfo
from geocluster_service.arrow_streams import MEDIA_TYPE, numbers, open_table, scalars, scalars_or_lists
from geocluster_service.catalog import Served
from geocluster_service.queries.batcher import Share
from geocluster_service.queries.body import LIMITS, Body
from geocluster_service.queries.column_shapes import shapes_in

MATCH = "match."
PER_POINT = ("exclude", "heading", *LIMITS)


class ArrowBody(Body):
    media_type = MEDIA_TYPE

    def open(self, body: bytes) -> None:
        table = open_table(body)
        own = {name: table[name] for name in table.column_names if name in PER_POINT}
        matched = [name for name in table.column_names if name.startswith(MATCH)]
        self.per_point = own | {"match": table.select(matched)} if matched else own
        self.expect_limits(self.per_point)
        self.count, self._table = len(table), table.drop_columns([*own, *matched])
        self.shapes = shapes_in(self._table, self.settings)

    def points(self, info: IndexInfo) -> NDArray[np.float64]:
        return table_points(self._table, info, cast("str | None", self.options.crs))

    def values_of(self, name: str, given: Any) -> Any:
        if name == "match":
            return {column.removeprefix(MATCH): scalars(column, given[column]) for column in given.column_names}
        return scalars_or_lists(name, given, self.settings.max_results) if name == "exclude" else numbers(name, given)

    def encode(self, served: Served, answer: Share) -> memoryview:
        table = result_table(answer.result[answer.points])
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        return memoryview(sink.getvalue())
