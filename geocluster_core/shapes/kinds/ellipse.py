"""An ellipse or ellipsoid: whether it is hollow, its centre, its positive radii, then their unit axes."""

import math

from geocluster_core.arrays import Floats
from geocluster_core.jit import kernel, routine
from geocluster_core.shapes.kinds.contact import HOLLOW, face_count, face_of, outline_dent, touch
from geocluster_core.shapes.kinds.kind import Kind
from geocluster_core.shapes.kinds.segment import ends
from geocluster_core.shapes.metrics import L2, shorter
from geocluster_core.shapes.vectors import (
    Vector,
    absolute,
    add,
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
)


@kernel
def _axes_column(like: Vector) -> int:
    return 1 + 2 * len(like)


@kernel
def _to_sphere(piece: Floats, vector: Vector) -> Vector:
    """A vector in the frame where the piece is the unit sphere."""
    return divide(into_axes(piece, _axes_column(vector), vector), ends(piece[1:], vector)[1])


@kernel
def _outline_offset(radii: Vector, local: Vector) -> Vector:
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


@routine
def offset(piece: Floats, point: Vector, metric: int) -> Vector:
    if not piece[HOLLOW] and crossing(piece, point):
        return uniform(0.0, point)
    (centre, radii), axes = ends(piece[1:], point), _axes_column(point)
    from_centre = subtract(point, centre)
    best = out_of_axes(piece, axes, _outline_offset(radii, into_axes(piece, axes, from_centre)))
    if metric != L2:
        for number in range(face_count(point)):
            motion, first, second = face_of(number, metric, point)
            face = _to_sphere(piece, motion), _to_sphere(piece, first), _to_sphere(piece, second)
            met, contact = touch(_to_sphere(piece, from_centre), face, uniform(0.0, point))
            if met:
                on_outline = out_of_axes(piece, axes, multiply(contact, radii))
                best = shorter(best, subtract(from_centre, on_outline), metric)
    return best


@kernel
def support(piece: Floats, direction: Vector) -> float:
    centre, radii = ends(piece[1:], direction)
    return dot(centre, direction) + length(multiply(radii, into_axes(piece, _axes_column(direction), direction)))


@kernel
def crossing(piece: Floats, point: Vector) -> int:
    on_sphere = _to_sphere(piece, subtract(point, ends(piece[1:], point)[0]))
    return int(dot(on_sphere, on_sphere) <= 1)


ELLIPSE = Kind("ellipse", lambda axes: 1 + axes * (2 + axes), 70, offset, support, crossing, outline_dent)
