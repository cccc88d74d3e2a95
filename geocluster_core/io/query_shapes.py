"""Files of queries whose shapes no column of geometries could hold: shape records, and the objects of a mesh."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from geocluster_core.io.columns import Position, distinct, json_column
from geocluster_core.io.layer import Layer
from geocluster_core.options import Edges
from geocluster_core.shapes.labels import to_columns
from geocluster_core.shapes.records import parse
from geocluster_core.shapes.shape_set import ShapeSet

LABELS = ("id", "properties")


@dataclass(kw_only=True)
class ShapeLayer(Layer):
    """One batch of ids and properties, and a shape for each of its rows."""

    # Takes the CRS that the coordinates turn out to be in.
    shapes: Callable[[str | None], ShapeSet]

    def position(self, columns: str | None, geographic: bool) -> Position:
        return Position(())


def record_layer(items: list[Any], crs: str | None, edges: Edges | None) -> ShapeLayer:
    """Each record's geometry is also a column, as JSON text. Unlike in a build, ids may repeat."""
    records = parse(items)
    ids = [record and record.id for record in records]
    properties = to_columns([record and record.properties for record in records])
    drawn = [item and {name: item[name] for name in item if name not in LABELS} for item in items]
    table = _table(ids, properties, ("geometry", drawn))
    return _layer(table, crs, lambda told: ShapeSet.from_records(drawn, told, edges))


def shape_layer(shapes: ShapeSet) -> ShapeLayer:
    """For shapes that are in the index's coordinates. Those with no ids go by their rows."""
    table = _table(shapes.ids or range(len(shapes)), shapes.properties)
    return _layer(table, "planar", lambda _: shapes)


def _table(ids: Sequence[Any], properties: Mapping[str, list[Any]], *more: tuple[str, list[Any]]) -> pa.Table:
    columns = [*([("id", ids)] if set(ids) != {None} else []), *properties.items(), *more]
    return pa.table([json_column(cells) for _, cells in columns], distinct(name for name, _ in columns))


def _layer(table: pa.Table, crs: str | None, shapes: Callable[[str | None], ShapeSet]) -> ShapeLayer:
    return ShapeLayer(table.schema, iter([table]), len(table), crs=crs, shapes=shapes)
