"""A segment: two ends, in dictionary order, so that shapes which share an edge tie exactly."""

from geocluster_core.runtime.arrays import Floats
from geocluster_core.runtime.jit import kernel, routine
from geocluster_core.runtime.lanes import select
from geocluster_core.shapes.kinds.kind import Kind
from geocluster_core.shapes.metrics import L1, L2, shorter
from geocluster_core.shapes.vectors import Vector, dot, either, fraction, read, scale, subtract


@kernel
def ends(piece: Floats, like: Vector) -> tuple[Vector, Vector]:
    return read(piece, 0, like), read(piece, len(like), like)


@kernel
def _part_way(from_a: Vector, from_b: Vector, edge: Vector, part: float, whole: float) -> Vector:
    """The offset from `part / whole` of the way along. At either end it is exact, and `whole` may be 0."""
    ahead, span = max(part, 0.0), max(whole, 1e-300)
    # Lines cross in the plane, and should tie there. In space, triangles cannot afford the divisions.
    step = fraction(edge, ahead, span) if len(edge) == 2 else scale(edge, ahead / span)
    return either(part >= whole, from_b, subtract(from_a, step))


@routine
def _best_kink(from_a: Vector, from_b: Vector, edge: Vector, best: Vector, metric: int) -> Vector:
    """Along a segment, L1 distance bends only where a component vanishes, and L∞ where two are level."""
    axes = len(edge)
    for kink in range(axes if metric == L1 else axes * (axes - 1)):
        axis, other = kink % axes, (kink + 1) % axes
        sign = 0.0 if metric == L1 else 1.0 if kink < axes * (axes - 1) // 2 else -1.0
        part, whole = from_a[axis] + sign * from_a[other], edge[axis] + sign * edge[other]
        best = shorter(best, _part_way(from_a, from_b, edge, select(whole >= 0, part, -part), abs(whole)), metric)
    return best


@kernel
def segment_offset(a: Vector, b: Vector, point: Vector, metric: int) -> Vector:
    from_a, from_b, edge = subtract(point, a), subtract(point, b), subtract(b, a)
    foot = _part_way(from_a, from_b, edge, dot(from_a, edge), dot(edge, edge))
    return foot if metric == L2 else _best_kink(from_a, from_b, edge, foot, metric)


@kernel
def offset(piece: Floats, point: Vector, metric: int) -> Vector:
    a, b = ends(piece, point)
    return segment_offset(a, b, point, metric)


@kernel
def support(piece: Floats, direction: Vector) -> float:
    a, b = ends(piece, direction)
    return max(dot(a, direction), dot(b, direction))


@kernel
def further(a: Vector, b: Vector, direction: Vector) -> Vector:
    return either(dot(subtract(b, a), direction) > 0, b, a)


@kernel
def extreme(piece: Floats, direction: Vector) -> Vector:
    a, b = ends(piece, direction)
    return further(a, b, direction)


SEGMENT = Kind("segment", lambda dimensions: 2 * dimensions, 4, offset, support, extreme=extreme)
