"""From shapely geometries to paths."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from geocluster_core.errors import InputError
from geocluster_core.runtime.arrays import Flags, Ints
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

    sources = np.flatnonzero(shapely.get_num_coordinates(geometries))
    parts = geometries[sources]
    while (several := shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
        # Taking a geometry apart copies it, so the others are left alone.
        members, parents = shapely.get_parts(parts[several], return_index=True)
        drawn, counts = ~shapely.is_empty(members), np.ones(len(parts), np.int64)
        counts[several] = np.bincount(parents[drawn], minlength=np.count_nonzero(several))
        parts, sources = parts.repeat(counts), sources.repeat(counts)
        parts[several.repeat(counts)] = members[drawn]
    return parts, sources


def _paths_in(parts: Geometries, solid: Flags) -> tuple[Ints, Ints]:
    """The part that each line or ring is of, and its number of vertices."""
    import shapely

    counts = np.ones(len(parts), np.int64)
    counts[solid] += shapely.get_num_interior_rings(parts[solid])
    owners, holed = np.arange(len(parts)).repeat(counts), counts > 1
    sizes = shapely.get_num_coordinates(parts).astype(np.int64)[owners]
    sizes[holed[owners]] = shapely.get_num_coordinates(shapely.get_rings(parts[holed]))
    return owners[sizes > 0], sizes[sizes > 0]


def to_paths(geometries: Geometries, globe: Globe | None, drop_z: bool) -> tuple[Paths, Sources]:
    import shapely

    parts, rows = simple_parts(geometries)
    raised = shapely.has_z(parts) & (not drop_z and globe is None)
    if raised.any():
        checks.refuse(~raised, rows, "has no Z, but other shapes do; pass `drop_z=True` to ignore heights")

    types = shapely.get_type_id(parts)
    solid = types == shapely.GeometryType.POLYGON
    (owners, sizes), vertices = _paths_in(parts, solid), shapely.get_coordinates(parts, include_z=bool(raised.any()))
    drawn = Paths.of(vertices, sizes, rows[owners], np.where(solid[owners], owners, NO_POLYGON), globe)
    collections = shapely.get_type_id(geometries) >= shapely.GeometryType.MULTIPOINT
    if not (globe or types.any() or collections.any()):
        return drawn, Sources.not_kept(len(geometries))
    simple = keeping.of_paths(SIMPLE_CODES[types], vertices, sizes, owners)
    return drawn, keeping.by_row(simple, rows, collections, drawn.dimensions, globe is not None)
