"""A cylinder with flat caps, in a capsule's columns: whether it is hollow, its radius, then the ends of its axis.

The radius is positive and the ends differ. Only tables in 3D hold cylinders: in 2D one is a box.
"""

import math

from geocluster_core.runtime.arrays import Floats
from geocluster_core.runtime.jit import kernel, routine
from geocluster_core.shapes.kinds import segment
from geocluster_core.shapes.kinds.capsule import RADIUS, SPINE
from geocluster_core.shapes.kinds.contact import HOLLOW, face_count, face_of, outline_concavity, touch
from geocluster_core.shapes.kinds.kind import Kind
from geocluster_core.shapes.metrics import L1, L2, shorter, steepest
from geocluster_core.shapes.vectors import (
    Vector,
    add,
    cross,
    dot,
    length,
    perpendicular,
    scale,
    subtract,
    uniform,
    unit,
    without,
)

# Unit vectors at right angles: the axis, and two across it.
type Axes = tuple[Vector, Vector, Vector]


@routine
def _axes_along(edge: Vector) -> Axes:
    axis = scale(edge, 1 / length(edge))
    first = perpendicular(axis)
    return axis, first, cross(axis, first)


@routine
def _outward(vector: Vector, axes: Axes) -> tuple[float, Vector]:
    """How far a vector leads from the axis, and which way: a unit vector across the axis, however short the lead."""
    _, first, second = axes
    x, y = dot(vector, first), dot(vector, second)
    away = math.hypot(x, y)
    if away < 1e-300:
        return 0.0, first
    return away, add(scale(first, x / away), scale(second, y / away))


@routine
def _off_plane(normal: Vector, height: float, metric: int) -> Vector:
    """The offset of a point that lies `height` along a plane's unit normal."""
    out = steepest(normal, metric)
    return scale(out, height / dot(out, normal))


@kernel
def _rim_direction(number: int, metric: int, like: Vector) -> tuple[bool, Vector]:
    """Whether the direction is normal to a plane where the norm bends, or else is a slope of the norm."""
    if metric == L1:
        if number < 3:
            return True, unit(number, like)
        return False, (1.0 - 2.0 * (number & 1), 1.0 - (number & 2), 1.0)
    if number < 3:
        return False, unit(number, like)
    return True, add(unit(number % 3, like), scale(unit((number + 1) % 3, like), 1.0 if number < 6 else -1.0))


@routine
def _cap_offset(from_centre: Vector, radius: float, axes: Axes, best: Vector, metric: int) -> Vector:
    """Improve on `best` with a cap, under L1 or L∞.

    If the closest point of the cap's plane is off the cap, the rim is closest. Around the rim the distance is least
    where the rim reaches furthest along a slope of the norm, or where it crosses a plane in which the norm bends.
    """
    axis = axes[0]
    away, outward = _outward(subtract(from_centre, _off_plane(axis, dot(from_centre, axis), metric)), axes)
    best = shorter(best, subtract(from_centre, scale(outward, min(away, radius))), metric)
    for number in range(7 if metric == L1 else 9):
        bends, direction = _rim_direction(number, metric, axis)
        away, outward = _outward(direction, axes)
        ahead, aside = uniform(0.0, axis), outward
        if bends and away > 0:
            cosine = min(max(dot(direction, from_centre) / away / radius, -1.0), 1.0)
            ahead, aside = scale(outward, cosine), scale(cross(axis, outward), math.sqrt(1 - cosine * cosine))
        for spoke in (add(ahead, aside), subtract(ahead, aside)):
            best = shorter(best, subtract(from_centre, scale(spoke, radius)), metric)
    return best


@routine
def _side_offset(piece: Floats, point: Vector, axes: Axes, best: Vector, inside: bool, metric: int) -> Vector:
    """Improve on `best` with the normals where the norm's ball touches the side, as a capsule does."""
    spine, radius = piece[SPINE:], piece[RADIUS]
    from_end = subtract(point, segment.ends(spine, point)[0])
    for face in range(face_count(point)):
        met, contact = touch(scale(from_end, 1 / radius), face_of(face, metric, point), axes[0])
        # Rounding tilts the contact of a face that moves along the axis, which would put it beyond a cap.
        normal = _outward(contact, axes)[1]
        if met and inside:
            best = shorter(best, _off_plane(normal, dot(from_end, normal) - radius, metric), metric)
        elif met:
            best = shorter(best, segment.offset(spine, subtract(point, scale(normal, radius)), metric), metric)
    return best


@routine
def _offset(piece: Floats, point: Vector, metric: int, hollow: bool) -> Vector:
    if len(point) == 2:
        # Tables in 2D share their form with those in 3D, and need not compile what follows.
        return uniform(math.inf, point)
    (a, b), radius = segment.ends(piece[SPINE:], point), piece[RADIUS]
    from_a, from_b, axes = subtract(point, a), subtract(point, b), _axes_along(subtract(b, a))
    axis, (away, outward) = axes[0], _outward(from_a, axes)
    past_a, past_b = dot(from_a, axis), dot(from_b, axis)
    inside = past_a >= 0 and past_b <= 0 and away <= radius
    if inside and not hollow:
        return uniform(0.0, point)
    if inside:
        # The nearest supporting plane is reached on the outline.
        best = scale(outward, away - radius)
        for height in (past_a, past_b):
            best = shorter(best, _off_plane(axis, height, metric), metric)
    else:
        best = add(scale(axis, min(past_a, 0.0) + max(past_b, 0.0)), scale(outward, max(away - radius, 0.0)))
        if metric != L2:
            for from_centre in (from_a, from_b):
                best = _cap_offset(from_centre, radius, axes, best, metric)
    return best if metric == L2 else _side_offset(piece, point, axes, best, inside, metric)


@kernel
def offset(piece: Floats, point: Vector, metric: int) -> Vector:
    return _offset(piece, point, metric, piece[HOLLOW] != 0)


@kernel
def outline_offset(piece: Floats, point: Vector, metric: int) -> Vector:
    return _offset(piece, point, metric, True)


@kernel
def holds(piece: Floats, point: Vector) -> bool:
    return length(_offset(piece, point, L2, False)) == 0


@routine
def support(piece: Floats, direction: Vector) -> float:
    a, b = segment.ends(piece[SPINE:], direction)
    return segment.support(piece[SPINE:], direction) + float(piece[RADIUS]) * length(without(direction, subtract(b, a)))


@routine
def extreme(piece: Floats, direction: Vector) -> Vector:
    a, b = segment.ends(piece[SPINE:], direction)
    if len(direction) == 2:
        return a
    outward = _outward(direction, _axes_along(subtract(b, a)))[1]
    return add(segment.further(a, b, direction), scale(outward, piece[RADIUS]))


CYLINDER = Kind(
    "cylinder",
    lambda dimensions: SPINE + 2 * dimensions,
    25,
    offset,
    support,
    holds=holds,
    outline_offset=outline_offset,
    concavity=outline_concavity,
    extreme=extreme,
)
