"""Telling shapes from points, without loading anything. The HTTP client shares this."""

import sys
from collections.abc import Mapping
from typing import Any

import msgspec


def _first_of(given: Any) -> Any:
    """The first entry of a flat collection that is not None, or a blank record. Anything else stands for itself."""
    is_flat = isinstance(given, list | tuple) or (getattr(given, "ndim", 0) == 1 and given.dtype == object)
    return next((entry for entry in given if entry is not None), {}) if is_flat and len(given) else given


def are_geometries(given: Any) -> bool:
    """One shapely geometry, a collection of them, or something of GeoPandas'."""
    shapely = sys.modules.get("shapely")
    return shapely is not None and (hasattr(type(given), "geom_type") or isinstance(_first_of(given), shapely.Geometry))


def are_shapes(given: Any) -> bool:
    """As `are_geometries`, or a `Shapes`, records or GeoJSON."""
    return (
        hasattr(type(given), "from_shapely")
        or isinstance(_first_of(given), Mapping | msgspec.Struct)
        or are_geometries(given)
    )
