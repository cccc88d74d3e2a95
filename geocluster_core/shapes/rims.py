"""The rims of the holes in meshes, which give an open mesh its inside.

The generalised winding number is the share of all directions in which a point sees the mesh from behind (Jacobson and
others, 2013). Draw each rim out backward along x into an endless tube. That closes the mesh, so a ray forward along x
counts its whole winding number. What is left is the tubes' solid angle, which depends on the rims alone.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from geocluster_core.runtime.arrays import Floats, Ints, spread, starts_of
from geocluster_core.runtime.jit import kernel, routine
from geocluster_core.shapes.kinds.segment import ends
from geocluster_core.shapes.kinds.triangle import seen_along_x
from geocluster_core.shapes.vectors import Vector, length, subtract

# The column after an edge's two ends: how many more faces run along it forward than backward.
EXCESS = 6
# A winding number of just a half, as on the plane of a flat hole, is outside whatever the rounding.
HALF = 0.5 + 1e-9
HAIR = 1e-100


class Rims(NamedTuple):
    # For each open mesh: its row, its low and high corners, and its number of edges.
    rows: Ints
    boxes: Floats
    sizes: Ints
    edges: Floats


NO_RIMS = Rims(np.empty(0, np.int32), np.empty((0, 6)), np.empty(0, np.int32), np.empty((0, EXCESS + 1)))


def shifted(rims: Rims, rows: int) -> Rims:
    return rims._replace(rows=rims.rows + rows) if len(rims.rows) else rims


def taken(rims: Rims, rows: Ints) -> Rims:
    """The rims of some distinct rows, which are numbered from 0 in the order given."""
    if not len(rims.rows):
        return rims
    _, own, places = np.intersect1d(rims.rows, rows, assume_unique=True, return_indices=True)
    edges = rims.edges[spread(starts_of(rims.sizes)[own], rims.sizes[own])]
    return Rims(places.astype(np.int32), rims.boxes[own], rims.sizes[own], edges)


def joined(parts: Sequence[Rims]) -> Rims:
    if not parts:
        return NO_RIMS
    return Rims._make(np.concatenate(columns).astype(columns[0].dtype) for columns in zip(NO_RIMS, *parts, strict=True))


@kernel
def _seen_from(point: Vector, vertex: Vector) -> Vector:
    """How far a vertex's direction falls short of the ray's, and the way to it across the ray.

    One that is on the ray counts as a hair off it, as `seen_along_x` has it.
    """
    away = subtract(vertex, point)
    x, y, z = away[0], away[1], away[-1]
    if x <= 0:
        return length(away) - x, y, z
    return (0.0, -1.0, -HAIR) if y == 0 and z == 0 else ((y * y + z * z) / (length(away) + x), y, z)


@routine
def encloses(edges: Floats, crossings: int, point: Vector) -> bool:
    """Whether an open mesh's winding number passes a half, given its rims and the crossings of the point's ray."""
    angle = 0.0
    for edge in edges:
        a, b = ends(edge, point)
        first, second = _seen_from(point, a), _seen_from(point, b)
        side = seen_along_x(subtract(a, point), subtract(b, point))[1]
        across = abs(first[1] * second[2] - first[2] * second[1])
        along = first[0] * second[0] + first[1] * second[1] + first[2] * second[2]
        angle += edge[EXCESS] * side * math.atan2(across, along)
    return abs(crossings - angle / (2 * math.pi)) > HALF
