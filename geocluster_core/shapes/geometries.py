"""From shapely geometries to paths."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from geocluster_core.errors import InputError
from geocluster_core.runtime.arrays import Ints
from geocluster_core.shapes import checks, keeping
from geocluster_core.shapes.groups.group import Globe
from geocluster_core.shapes.groups.paths import NO_POLYGON, Paths
from geocluster_core.shapes.sources import CODES, Sources

Geometries = NDArray[Any]

# The record type for each of shapely's simple types: Point, LineString, LinearRing and Polygon.
SIMPLE_CODES = np.array([CODES[name] for name in ("point", "polyline", "polyline", "polygon")], np.uint8)


def as_array(geometries: Any) -> Geometries:
    import shapely

    if isinstance(geometries, shapely.Geometry):
        geometries = [geometries]
    array = np.asarray(geometries if hasattr(geometries, "__len__") else list(geometries), dtype=object)
    if array.ndim != 1:
        raise InputError("geometries must be a flat sequence of shapely geometries")
    checks.refuse(~shapely.is_valid_input(array), np.arange(len(array)), "not a shapely geometry or None")
    return array


def simple_parts(geometries: Geometries) -> tuple[Geometries, Ints]:
    """The points, lines and polygons in geometries, in order, and which geometry each came from."""
    import shapely

    sources = np.flatnonzero(~(shapely.is_missing(geometries) | shapely.is_empty(geometries)))
    parts = geometries[sources]
    while (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
        parts, parents = shapely.get_parts(parts, return_index=True)
        drawn = ~shapely.is_empty(parts)
        parts, sources = parts[drawn], sources[parents][drawn]
    return parts, sources


def to_paths(geometries: Geometries, globe: Globe | None, drop_z: bool) -> tuple[Paths, Sources]:
    import shapely

    parts, rows = simple_parts(geometries)
    raised = shapely.has_z(parts) & (not drop_z and globe is None)
    if raised.any():
        checks.refuse(~raised, rows, "has no Z, but other shapes do; pass `drop_z=True` to ignore heights")

    types = shapely.get_type_id(parts)
    solid = types == shapely.GeometryType.POLYGON
    rings, owners = shapely.get_rings(parts, return_index=True)
    owners = np.concatenate([np.flatnonzero(~solid), owners])
    order = owners.argsort(kind="stable")
    paths, owners = np.concatenate([parts[~solid], rings])[order], owners[order]
    sizes = shapely.get_num_coordinates(paths).astype(np.int64)
    owners, sizes = owners[sizes > 0], sizes[sizes > 0]
    vertices = shapely.get_coordinates(paths, include_z=bool(raised.any()))
    drawn = Paths.of(vertices, sizes, rows[owners], np.where(solid[owners], owners, NO_POLYGON), globe)
    collections = shapely.get_type_id(geometries) >= shapely.GeometryType.MULTIPOINT
    if not (globe or types.any() or collections.any()):
        return drawn, Sources.not_kept(len(geometries))
    simple = keeping.of_paths(SIMPLE_CODES[types], vertices, sizes, owners)
    return drawn, keeping.by_row(simple, rows, collections, drawn.dimensions, globe is not None)
