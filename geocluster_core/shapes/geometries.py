"""From shapely geometries to paths."""

from typing import Any

import numpy as np

from geocluster_core.errors import InputError
from geocluster_core.shapes import checks
from geocluster_core.shapes.groups.group import Globe
from geocluster_core.shapes.groups.interiors import Geometries, simple_parts
from geocluster_core.shapes.groups.paths import NO_POLYGON, Paths


def as_array(geometries: Any) -> Geometries:
    import shapely

    if isinstance(geometries, shapely.Geometry):
        geometries = [geometries]
    array = np.asarray(geometries if hasattr(geometries, "__len__") else list(geometries), dtype=object)
    if array.ndim != 1:
        raise InputError("geometries must be a flat sequence of shapely geometries")
    checks.refuse(~shapely.is_valid_input(array), np.arange(len(array)), "not a shapely geometry or None")
    return array


def to_paths(geometries: Geometries, globe: Globe | None, drop_z: bool) -> Paths:
    import shapely

    parts, rows = simple_parts(geometries)
    raised = shapely.has_z(parts) & (not drop_z)
    if raised.any():
        checks.refuse(~raised, rows, "has no Z, but other shapes do; pass drop_z=True to ignore heights")

    solid = shapely.get_type_id(parts) == shapely.GeometryType.POLYGON
    rings, owners = shapely.get_rings(parts, return_index=True)
    owners = np.concatenate([np.flatnonzero(~solid), owners])
    order = owners.argsort(kind="stable")
    paths, owners = np.concatenate([parts[~solid], rings])[order], owners[order]
    sizes = shapely.get_num_coordinates(paths).astype(np.int64)
    owners, sizes = owners[sizes > 0], sizes[sizes > 0]
    vertices = shapely.get_coordinates(paths, include_z=bool(raised.any()))
    return Paths(vertices, sizes, rows[owners], np.where(solid[owners], owners, NO_POLYGON), globe)
