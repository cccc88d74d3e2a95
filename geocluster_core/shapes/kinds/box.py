"""A box along the axes: its lowest corner, then its highest."""

import math

from geocluster_core.runtime.arrays import Floats
from geocluster_core.runtime.jit import kernel, routine
from geocluster_core.shapes.kinds.kind import Kind
from geocluster_core.shapes.kinds.segment import ends
from geocluster_core.shapes.metrics import L2, shorter
from geocluster_core.shapes.vectors import (
    Vector,
    absolute,
    larger,
    largest,
    multiply,
    scale,
    signs,
    smaller,
    subtract,
    total,
    uniform,
    unit,
)


@kernel
def box_offset(low: Vector, high: Vector, point: Vector) -> Vector:
    """Clamping gives the closest point in every norm."""
    return subtract(point, smaller(larger(point, low), high))


@kernel
def offset(piece: Floats, point: Vector, metric: int) -> Vector:
    low, high = ends(piece, point)
    return box_offset(low, high, point)


@kernel
def support(piece: Floats, direction: Vector) -> float:
    low, high = ends(piece, direction)
    return total(larger(multiply(low, direction), multiply(high, direction)))


@kernel
def extreme(piece: Floats, direction: Vector) -> Vector:
    low, high = ends(piece, direction)
    return smaller(larger(scale(signs(direction), math.inf), low), high)


@kernel
def holds(piece: Floats, point: Vector) -> bool:
    return largest(absolute(offset(piece, point, L2))) == 0


@routine
def outline_offset(piece: Floats, point: Vector, metric: int) -> Vector:
    """From inside, the way out is straight to the nearest side."""
    if not holds(piece, point):
        return offset(piece, point, metric)
    (low, high), best = ends(piece, point), uniform(math.inf, point)
    for axis in range(len(point)):
        best = shorter(best, scale(unit(axis, point), point[axis] - low[axis]), metric)
        best = shorter(best, scale(unit(axis, point), point[axis] - high[axis]), metric)
    return best


BOX = Kind(
    "box",
    lambda dimensions: 2 * dimensions,
    3,
    offset,
    support,
    holds=holds,
    outline_offset=outline_offset,
    extreme=extreme,
)
