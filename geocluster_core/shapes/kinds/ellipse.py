"""An ellipse or ellipsoid: whether it is hollow, its centre, its positive radii, then their unit axes."""

import math

from geocluster_core.runtime.arrays import Floats
from geocluster_core.runtime.jit import kernel, routine
from geocluster_core.shapes.kinds.contact import HOLLOW, face_count, face_of, outline_concavity, touch
from geocluster_core.shapes.kinds.kind import Kind
from geocluster_core.shapes.kinds.segment import ends
from geocluster_core.shapes.metrics import L2, shorter
from geocluster_core.shapes.vectors import (
    Vector,
    absolute,
    add,
    cross,
    divide,
    dot,
    into_axes,
    larger,
    largest,
    length,
    multiply,
    out_of_axes,
    scale,
    signs,
    subtract,
    uniform,
    without,
)


@kernel
def _axes_column(like: Vector) -> int:
    return 1 + 2 * len(like)


@kernel
def _in_own_axes(radii: Vector, local: Vector) -> Vector:
    """The L2 offset from the outline, in the ellipse's own axes.

    The closest point is `radii² * local / (gaps + root)` for the positive root that puts it on the
    outline. Newton's method on the reciprocal length climbs to that root without overshooting. Inside,
    a point on an axis has no such root, so it is nudged off.
    """
    size = largest(radii)
    radii = scale(radii, 1 / size)
    least = -largest(scale(radii, -1.0))
    nudged = larger(scale(absolute(local), 1 / size), uniform(1e-30 * least, local))
    gaps = multiply(subtract(radii, uniform(least, radii)), add(radii, uniform(least, radii)))
    pull = multiply(radii, nudged)
    root = largest(subtract(pull, gaps))
    for _ in range(200):
        shifted = add(gaps, uniform(root, gaps))
        on_sphere = divide(pull, shifted)
        squared = dot(on_sphere, on_sphere)
        step = squared * (math.sqrt(squared) - 1) / dot(on_sphere, divide(on_sphere, shifted))
        if not step > 1e-15 * root:
            break
        root += step
    outward = divide(multiply(nudged, signs(local)), add(gaps, uniform(root, gaps)))
    return scale(outward, (root - least * least) * size)


@kernel
def _across(motion: Vector, edge: Vector) -> Vector:
    """The normal of the plane that a moving edge sweeps. In 2D an edge sweeps everything, and it is zero."""
    if len(motion) == 2:
        return 0.0, 0.0
    return cross(motion, edge)


@routine
def _contact(radii: Vector, start: Vector, face: tuple[Vector, Vector, Vector]) -> tuple[bool, Vector]:
    """As `touch`, in the ellipse's own axes. The contact is on the unit sphere, which `radii` stretch.

    Stretching a flat ellipse into a sphere leaves all of a face's directions nearly parallel. So an edge or a side
    is described by its normals, which are found first and stay apart.
    """
    (motion, first, second), zero = face, uniform(0.0, radii)
    if dot(first, first) == 0:
        return touch(divide(start, radii), (divide(motion, radii), zero, zero), zero)
    normal = _across(motion, first) if dot(second, second) == 0 else zero
    aside = multiply(normal, radii)
    passing = scale(aside, dot(normal, start) / max(dot(aside, aside), 1e-300))
    ahead = multiply(without(without(motion, first), without(second, first)), radii)
    ahead, depth = without(without(ahead, aside), aside), 1 - dot(passing, passing)
    if not (depth >= 0 and length(ahead) > 0):
        return False, start
    return True, subtract(passing, scale(ahead, math.sqrt(depth) / length(ahead)))


@routine
def _offset(piece: Floats, point: Vector, metric: int, hollow: bool) -> Vector:
    if not hollow and holds(piece, point):
        return uniform(0.0, point)
    (centre, radii), axes = ends(piece[1:], point), _axes_column(point)
    from_centre = subtract(point, centre)
    local = into_axes(piece, axes, from_centre)
    best = out_of_axes(piece, axes, _in_own_axes(radii, local))
    if metric != L2:
        for number in range(face_count(point)):
            motion, first, second = face_of(number, metric, point)
            face = into_axes(piece, axes, motion), into_axes(piece, axes, first), into_axes(piece, axes, second)
            met, contact = _contact(radii, local, face)
            if met:
                on_outline = out_of_axes(piece, axes, multiply(contact, radii))
                best = shorter(best, subtract(from_centre, on_outline), metric)
    return best


@kernel
def offset(piece: Floats, point: Vector, metric: int) -> Vector:
    return _offset(piece, point, metric, piece[HOLLOW] != 0)


@kernel
def outline_offset(piece: Floats, point: Vector, metric: int) -> Vector:
    return _offset(piece, point, metric, True)


@kernel
def support(piece: Floats, direction: Vector) -> float:
    centre, radii = ends(piece[1:], direction)
    return dot(centre, direction) + length(multiply(radii, into_axes(piece, _axes_column(direction), direction)))


@kernel
def extreme(piece: Floats, direction: Vector) -> Vector:
    (centre, radii), axes = ends(piece[1:], direction), _axes_column(direction)
    pull = multiply(radii, into_axes(piece, axes, direction))
    on_sphere = scale(pull, 1 / length(pull)) if length(pull) > 0 else pull
    return add(centre, out_of_axes(piece, axes, multiply(radii, on_sphere)))


@kernel
def holds(piece: Floats, point: Vector) -> bool:
    centre, radii = ends(piece[1:], point)
    on_sphere = divide(into_axes(piece, _axes_column(point), subtract(point, centre)), radii)
    return dot(on_sphere, on_sphere) <= 1


ELLIPSE = Kind(
    "ellipse",
    lambda axes: 1 + axes * (2 + axes),
    70,
    offset,
    support,
    holds=holds,
    outline_offset=outline_offset,
    concavity=outline_concavity,
    extreme=extreme,
)
