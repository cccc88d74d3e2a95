"""Shapes in any form that a caller may give them."""

from collections.abc import Mapping
from itertools import count
from typing import Any

from geocluster_core.errors import InputError
from geocluster_core.options import Edges
from geocluster_core.shapes.crs import Crs
from geocluster_core.shapes.features import as_record
from geocluster_core.shapes.shape_set import ShapeSet
from geocluster_core.sorts import are_geometries


def as_shapes(given: Any, crs: Any = None, edges: Edges | None = None) -> ShapeSet:
    """From `Shapes`, shapely geometries, a GeoSeries, records or GeoJSON. `crs` is for those that have none."""
    if isinstance(given, ShapeSet):
        return given
    if are_geometries(given):
        given = getattr(given, "geometry", given)
        system = Crs.parse(getattr(given, "crs", None) or crs)
        return ShapeSet.from_shapely(given, system, edges if system.on_earth else None)
    if isinstance(given, str | bytes) or not hasattr(given, "__iter__"):
        raise InputError(f"shapes must be a Shapes, shapely geometries or records, not {type(given).__name__}")
    records, system = map(as_record, [given] if isinstance(given, Mapping) else given, count()), Crs.parse(crs)
    return ShapeSet.from_records(records, system, edges if system.on_earth else None)
