"""A triangle: three corners, in dictionary order, so that neighbours compute a shared edge alike."""

import math

from geocluster_core.runtime.arrays import Floats
from geocluster_core.runtime.jit import kernel, routine
from geocluster_core.runtime.lanes import any_of, select
from geocluster_core.shapes.kinds.kind import Kind
from geocluster_core.shapes.kinds.segment import further, segment_offset
from geocluster_core.shapes.metrics import L2, rank_of, steepest
from geocluster_core.shapes.vectors import Vector, cross, dot, either, fraction, read, subtract, uniform, wedge

# With a smaller squared sine than this the normal is noise, and the edges are as near as the face.
SLIVER = 1e-17

# An offset and its rank.
type Ranked = tuple[Vector, float]


@kernel
def corners(piece: Floats, like: Vector) -> tuple[Vector, Vector, Vector]:
    return read(piece, 0, like), read(piece, len(like), like), read(piece, 2 * len(like), like)


@kernel
def _onto_plane(ab: Vector, ac: Vector, from_a: Vector, metric: int) -> tuple[Vector, float, float, float, float]:
    """The way off the triangle's plane, and how far along it the point is; the weights of b and c at its foot; and
    what the distance and the weights are to be divided by."""
    if len(ab) == 2:
        area = wedge(ab, ac)
        whole = select(area * area > SLIVER * dot(ab, ab) * dot(ac, ac), area * area, 0.0)
        return (0.0, 0.0), 0.0, wedge(from_a, ac) * area, wedge(ab, from_a) * area, whole
    normal = cross(ab, ac)
    slide = steepest(normal, metric)
    whole = select(dot(normal, normal) > SLIVER * dot(ab, ab) * dot(ac, ac), dot(normal, slide), 0.0)
    return slide, dot(normal, from_a), dot(from_a, cross(ac, slide)), dot(from_a, cross(slide, ab)), whole


@kernel
def _or_edge(best: Ranked, seen: bool, a: Vector, b: Vector, point: Vector, metric: int) -> Ranked:
    if not any_of(seen):
        return best
    away = segment_offset(a, b, point, metric)
    found = select(seen, rank_of(away, metric), math.inf)
    return either(found < best[1], away, best[0]), min(best[1], found)


@kernel
def _nearest(a: Vector, b: Vector, c: Vector, point: Vector, metric: int) -> Ranked:
    """Drop the point onto the plane. If it misses, the closest point is on an edge that the foot can see."""
    slide, height, on_b, on_c, whole = _onto_plane(subtract(b, a), subtract(c, a), subtract(point, a), metric)
    on_a, sliver = whole - on_b - on_c, whole == 0
    best, over = (point, math.inf), min(on_a, min(on_b, on_c)) > 0
    if any_of(over):
        plane = fraction(slide, height, max(whole, 1e-300))
        best = plane, select(over, rank_of(plane, metric), math.inf)
    best = _or_edge(best, (on_c <= 0) | sliver, a, b, point, metric)
    best = _or_edge(best, (on_b <= 0) | sliver, a, c, point, metric)
    return _or_edge(best, (on_a <= 0) | sliver, b, c, point, metric)


@kernel
def triangle_offset(a: Vector, b: Vector, c: Vector, point: Vector, metric: int) -> Vector:
    return _nearest(a, b, c, point, metric)[0]


@kernel
def offset(piece: Floats, point: Vector, metric: int) -> Vector:
    a, b, c = corners(piece, point)
    return triangle_offset(a, b, c, point, metric)


@kernel
def rank(piece: Floats, point: Vector, metric: int) -> float:
    a, b, c = corners(piece, point)
    return _nearest(a, b, c, point, metric)[1]


@kernel
def support(piece: Floats, direction: Vector) -> float:
    a, b, c = corners(piece, direction)
    return max(max(dot(a, direction), dot(b, direction)), dot(c, direction))


@kernel
def extreme(piece: Floats, direction: Vector) -> Vector:
    a, b, c = corners(piece, direction)
    return further(further(a, b, direction), c, direction)


@kernel
def seen_along_x(a: Vector, b: Vector) -> tuple[float, int]:
    """The area that an edge spans as seen along x, and its sign as if the ray were nudged off any tie."""
    area = a[1] * b[-1] - a[-1] * b[1]
    lean = area if area != 0 else a[-1] - b[-1] if a[-1] != b[-1] else b[1] - a[1]
    return area, int(lean > 0) - int(lean < 0)


@kernel
def crossing(piece: Floats, point: Vector) -> int:
    """1 or -1, by the way the triangle faces, if a ray from the point along x passes through it."""
    a, b, c = corners(piece, point)
    a, b, c = subtract(a, point), subtract(b, point), subtract(c, point)
    (on_c, ab), (on_a, bc), (against_b, ac) = seen_along_x(a, b), seen_along_x(b, c), seen_along_x(a, c)
    ahead = (on_a * a[0] - against_b * b[0] + on_c * c[0]) * ab > 0
    return ab if ab == bc == -ac and ahead else 0


@routine
def holds(piece: Floats, point: Vector) -> bool:
    """Only in the plane has a triangle an inside."""
    if len(point) != 2:
        return False
    away = offset(piece, point, L2)
    return dot(away, away) == 0


@kernel
def outline_offset(piece: Floats, point: Vector, metric: int) -> Vector:
    """A flat mesh's outline is in segments."""
    return uniform(math.inf, point) if len(point) == 2 else offset(piece, point, metric)


TRIANGLE = Kind(
    "triangle", lambda axes: 3 * axes, 18, offset, support, crossing, holds, outline_offset, rank=rank, extreme=extreme
)
