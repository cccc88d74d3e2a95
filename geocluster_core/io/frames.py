"""A GeoDataFrame's columns as the ids and properties of its shapes."""

from typing import Any

import pyarrow as pa

from geocluster_core.io.columns import distinct, id_column
from geocluster_core.io.shapes import json_values, labelled
from geocluster_core.shapes.shape_set import ShapeSet


def with_columns(shapes: ShapeSet, frame: Any) -> ShapeSet:
    """As a file of the frame would give them, in which a named index is a column too."""
    columns = [(name, frame.index.get_level_values(level)) for level, name in enumerate(frame.index.names)]
    columns = [(name, level) for name, level in columns if name is not None and name not in frame.columns]
    columns += [(name, column) for name, column in frame.items() if name != frame.geometry.name]
    names = distinct(str(name) for name, _ in columns)
    properties = {name: _values(column) for name, (_, column) in zip(names, columns, strict=True)}
    ids = properties.pop(id_column(names, None) or "", [])
    return labelled(shapes, ids, properties, "rename or drop the frame's `id` column to go by row numbers")


def _values(column: Any) -> list[Any]:
    """Further geometries become WKT. Objects, which may be of several types, are checked as any property is."""
    if column.dtype.name == "geometry":
        column = column.to_wkt(rounding_precision=-1)
    try:
        return json_values(pa.array(column, from_pandas=True))
    except pa.ArrowException, OverflowError:
        return list(column.astype(object).where(column.notna(), None))
