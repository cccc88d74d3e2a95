"""From shapely geometries to paths."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from geocluster_core.errors import InputError
from geocluster_core.runtime.arrays import Flags, Floats, Ints, starts_of
from geocluster_core.shapes import checks, keeping
from geocluster_core.shapes.groups.group import Globe
from geocluster_core.shapes.groups.paths import NO_POLYGON, Paths
from geocluster_core.shapes.sources import CODES, Sources

Geometries = NDArray[Any]

# The record type of one path, by shapely's number for a geometry's type. Then the numbers of Polygon and MultiPolygon.
SIMPLE_CODES = np.array(
    [CODES[name] for name in ("point", "polyline", "polyline", "polygon", "point", "polyline", "polygon")], np.uint8
)
AREAS = (3, 6)


def as_array(geometries: Any) -> Geometries:
    import shapely

    if isinstance(geometries, shapely.Geometry):
        geometries = [geometries]
    array = np.asarray(geometries if hasattr(geometries, "__len__") else list(geometries), dtype=object)
    if array.ndim != 1:
        raise InputError("geometries must be a flat sequence of shapely geometries")
    checks.refuse(~shapely.is_valid_input(array), np.arange(len(array)), "not a shapely geometry or None")
    return array


def _are_single_rings(vertices: Floats, sizes: Ints) -> Flags:
    """Of some geometries that each start with a ring: whether that first closes at the geometry's end."""
    firsts, flat = starts_of(sizes), np.ascontiguousarray(vertices[:, :2]).view(np.complex128)[:, 0]
    is_first = flat == flat[firsts].repeat(sizes)
    return np.asarray((np.add.reduceat(is_first, firsts) == 2) & is_first[firsts + sizes - 1])


def _paths_in(geometries: Geometries, types: Ints, sizes: Ints, single: Flags) -> tuple[Ints, Ints, Ints, Ints]:
    """For each point, line or polygon: its geometry and its simple type. For each line or ring: its part and its size.

    Taking a geometry apart copies it, so those that are known to be a `single` path are left alone.
    """
    import shapely

    parts, sources = geometries, np.arange(len(geometries))
    while (several := (types >= shapely.GeometryType.MULTIPOINT) & ~single).any():
        members, parents = shapely.get_parts(parts[several], return_index=True)
        drawn, counts = ~shapely.is_empty(members), np.ones(len(parts), np.int64)
        counts[several] = np.bincount(parents[drawn], minlength=np.count_nonzero(several))
        parts, sources, single = parts.repeat(counts), sources.repeat(counts), single.repeat(counts)
        types, sizes = types.repeat(counts), sizes.repeat(counts)
        new, members = several.repeat(counts), members[drawn]
        parts[new], types[new], sizes[new] = members, shapely.get_type_id(members), shapely.get_num_coordinates(members)
    holed, counts = (types == shapely.GeometryType.POLYGON) & ~single, np.ones(len(parts), np.int64)
    counts[holed] += shapely.get_num_interior_rings(parts[holed])
    owners, holed = np.arange(len(parts)).repeat(counts), counts > 1
    sizes = sizes[owners]
    sizes[holed[owners]] = shapely.get_num_coordinates(shapely.get_rings(parts[holed]))
    return sources, SIMPLE_CODES[types], owners[sizes > 0], sizes[sizes > 0]


def to_paths(geometries: Geometries, globe: Globe | None, drop_z: bool) -> tuple[Paths, Sources]:
    import shapely

    sizes = shapely.get_num_coordinates(geometries).astype(np.int64)
    rows = np.flatnonzero(sizes)
    present, sizes = geometries[rows], sizes[rows]
    raised = shapely.has_z(present) & (not drop_z and globe is None)
    if raised.any():
        checks.refuse(~raised, rows, "has no Z, but other shapes do; pass `drop_z=True` to ignore heights")
    vertices, types = shapely.get_coordinates(present, include_z=bool(raised.any())), shapely.get_type_id(present)
    collections, single = np.zeros(len(geometries), bool), np.isin(types, AREAS)
    collections[rows] = types >= shapely.GeometryType.MULTIPOINT
    if single.any():
        single &= _are_single_rings(vertices, sizes)
    sources, codes, owners, sizes = _paths_in(present, types, sizes, single)
    rows, solid = rows[sources], codes == CODES["polygon"]
    drawn = Paths.of(vertices, sizes, rows[owners], np.where(solid[owners], owners, NO_POLYGON), globe)
    if not (globe or types.any()):
        return drawn, Sources.not_kept(len(geometries))
    simple = keeping.of_paths(codes, vertices, sizes, owners)
    return drawn, keeping.by_row(simple, rows, collections, drawn.dimensions, globe is not None)
