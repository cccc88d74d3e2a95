"""From shapely geometries to paths."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from geocluster_core.errors import InputError
from geocluster_core.runtime.arrays import Flags, Floats, Ints, spread, starts_of
from geocluster_core.shapes import checks, keeping
from geocluster_core.shapes.closing import mark_ends
from geocluster_core.shapes.groups.group import Globe
from geocluster_core.shapes.groups.paths import NO_POLYGON, Paths
from geocluster_core.shapes.sources import CODES, Sources

type Geometries = NDArray[Any]

# The record type of one path, by shapely's number for a geometry's type.
SIMPLE_CODES = np.array(
    [CODES[name] for name in ("point", "polyline", "polyline", "polygon", "point", "polyline", "polygon")], np.uint8
)


def as_array(geometries: Any) -> Geometries:
    import shapely

    if isinstance(geometries, shapely.Geometry):
        geometries = [geometries]
    array = np.asarray(geometries if hasattr(geometries, "__len__") else list(geometries), dtype=object)
    if array.ndim != 1:
        raise InputError("geometries must be a flat sequence of shapely geometries")
    checks.refuse(~shapely.is_valid_input(array), np.arange(len(array)), "not a shapely geometry or None")
    return array


def _have_several_parts(geometries: Geometries, types: Ints) -> Flags:
    """A collection counts even with one member, whose type is not known."""
    import shapely

    several, multiple = types > shapely.GeometryType.MULTIPOLYGON, types >= shapely.GeometryType.MULTIPOINT
    return np.asarray(several | (shapely.get_num_geometries(geometries) > 1) if multiple.any() else several)


def _parts_in(geometries: Geometries, types: Ints, sizes: Ints) -> tuple[Geometries, Ints, Ints, Ints]:
    """Each point, line or polygon; its geometry; its simple type; and its size.

    Taking a geometry apart copies it, so one with a single part stands for that part.
    """
    import shapely

    parts = geometries
    sources: Ints = np.arange(len(geometries))
    while (several := _have_several_parts(parts, types)).any():
        members, parents = shapely.get_parts(parts[several], return_index=True)
        drawn, counts = ~shapely.is_empty(members), np.ones(len(parts), np.int64)
        counts[several] = np.bincount(parents[drawn], minlength=np.count_nonzero(several))
        parts, sources, types, sizes = (column.repeat(counts) for column in (parts, sources, types, sizes))
        new, members = several.repeat(counts), members[drawn]
        parts[new], types[new], sizes[new] = members, shapely.get_type_id(members), shapely.get_num_coordinates(members)
    return parts, sources, SIMPLE_CODES[types], sizes


def _paths_in(parts: Geometries, solid: Flags, vertices: Floats, sizes: Ints) -> tuple[Ints, Ints]:
    """Each path's part and its size. shapely copies rings to count them, so it is asked only where there is doubt."""
    import shapely

    if not solid.any():
        return np.arange(len(parts)), sizes
    ends, doubted = mark_ends(vertices, sizes, solid)
    rings = shapely.get_num_coordinates(shapely.get_rings(shapely.get_geometry(parts[doubted], 0)))
    ends[spread(starts_of(sizes)[doubted], sizes[doubted])[rings.cumsum() - 1]] = True
    lasts = np.flatnonzero(ends)
    return sizes.cumsum().searchsorted(lasts, "right"), np.diff(lasts, prepend=-1)


def to_paths(geometries: Geometries, globe: Globe | None, drop_z: bool) -> tuple[Paths, Sources]:
    import shapely

    sizes = shapely.get_num_coordinates(geometries).astype(np.int64)
    rows = np.flatnonzero(sizes)
    present, sizes = geometries[rows], sizes[rows]
    raised = shapely.has_z(present) & (not drop_z and globe is None)
    if raised.any():
        checks.refuse(~raised, rows, "has no Z, but other shapes do; pass `drop_z=True` to ignore heights")
    vertices, types = shapely.get_coordinates(present, include_z=bool(raised.any())), shapely.get_type_id(present)
    collections = np.zeros(len(geometries), bool)
    collections[rows] = types >= shapely.GeometryType.MULTIPOINT
    parts, sources, codes, sizes = _parts_in(present, types, sizes)
    rows, solid = rows[sources], codes == CODES["polygon"]
    owners, sizes = _paths_in(parts, solid, vertices, sizes)
    drawn = Paths.of(vertices, sizes, rows[owners], np.where(solid[owners], owners, NO_POLYGON), globe)
    if not (globe or types.any()):
        return drawn, Sources.not_kept(len(geometries))
    simple = keeping.of_paths(codes, vertices, sizes, owners)
    return drawn, keeping.by_row(simple, rows, collections, drawn.dimensions, globe is not None)
