"""A rotated box: its centre, half of each side, then the unit vector of each side."""

import math

from geocluster_core.runtime.arrays import Floats
from geocluster_core.runtime.jit import kernel, routine
from geocluster_core.shapes.kinds.box import box_offset
from geocluster_core.shapes.kinds.kind import Kind
from geocluster_core.shapes.kinds.segment import ends, segment_offset
from geocluster_core.shapes.kinds.triangle import triangle_offset
from geocluster_core.shapes.metrics import L2, shorter, steepest
from geocluster_core.shapes.vectors import (
    Vector,
    absolute,
    add,
    dot,
    into_axes,
    largest,
    multiply,
    out_of_axes,
    read,
    scale,
    signs,
    subtract,
    uniform,
)


@kernel
def _half_side(piece: Floats, side: int, like: Vector) -> Vector:
    axes = len(like)
    return scale(read(piece, (2 + side % axes) * axes, like), piece[axes + side % axes])


@routine
def _face_offset(piece: Floats, side: int, from_face: Vector, metric: int) -> Vector:
    """The offset from a face across `side`, given the offset from the face's middle."""
    first = _half_side(piece, side + 1, from_face)
    if len(from_face) == 2:
        return segment_offset(scale(first, -1.0), first, from_face, metric)
    second = _half_side(piece, side + 2, from_face)
    diagonal, best = add(first, second), from_face
    for corner in (subtract(first, second), subtract(second, first)):
        best = shorter(best, triangle_offset(scale(diagonal, -1.0), corner, diagonal, from_face, metric), metric)
    return best


@kernel
def offset(piece: Floats, point: Vector, metric: int) -> Vector:
    """Rotation keeps L2 distance but not L1 or L∞, which try each face that the point is outside."""
    centre, half = ends(piece, point)
    from_centre = subtract(point, centre)
    outside = box_offset(scale(half, -1.0), half, into_axes(piece, 2 * len(point), from_centre))
    best = out_of_axes(piece, 2 * len(point), outside)
    if metric != L2:
        for side in range(len(point)):
            if outside[side] != 0:
                middle = scale(_half_side(piece, side, point), 1.0 if outside[side] > 0 else -1.0)
                best = shorter(best, _face_offset(piece, side, subtract(from_centre, middle), metric), metric)
    return best


@kernel
def support(piece: Floats, direction: Vector) -> float:
    centre, half = ends(piece, direction)
    return dot(centre, direction) + dot(half, absolute(into_axes(piece, 2 * len(direction), direction)))


@kernel
def extreme(piece: Floats, direction: Vector) -> Vector:
    (centre, half), axes = ends(piece, direction), 2 * len(direction)
    return add(centre, out_of_axes(piece, axes, multiply(half, signs(into_axes(piece, axes, direction)))))


@kernel
def holds(piece: Floats, point: Vector) -> bool:
    centre, half = ends(piece, point)
    return largest(subtract(absolute(into_axes(piece, 2 * len(point), subtract(point, centre))), half)) <= 0


@routine
def outline_offset(piece: Floats, point: Vector, metric: int) -> Vector:
    """From inside, the nearest of the sides' planes is reached on the outline."""
    if not holds(piece, point):
        return offset(piece, point, metric)
    (centre, half), best = ends(piece, point), uniform(math.inf, point)
    for side in range(len(point)):
        normal = read(piece, (2 + side) * len(point), point)
        along, out = dot(subtract(point, centre), normal), steepest(normal, metric)
        best = shorter(best, scale(out, (along - math.copysign(half[side], along)) / dot(out, normal)), metric)
    return best


ROTATED_BOX = Kind(
    "rotated_box",
    lambda axes: axes * (2 + axes),
    8,
    offset,
    support,
    holds=holds,
    outline_offset=outline_offset,
    extreme=extreme,
)
