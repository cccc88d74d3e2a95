"""An edge on the Earth, as a shallow parabola: two ends, then how far its middle stands off their chord.

One such piece follows 20 km of a geodesic or a parallel to millimetres. Chords would have to be 40 times
shorter. With a radius in further columns, the piece is a `cap`.
"""

from geocluster_core.runtime.arrays import Floats
from geocluster_core.runtime.jit import kernel, routine
from geocluster_core.runtime.lanes import any_of
from geocluster_core.shapes.kinds import cap, segment
from geocluster_core.shapes.kinds.kind import Kind
from geocluster_core.shapes.metrics import L2, shorter
from geocluster_core.shapes.vectors import Vector, add, dot, either, length, scale, subtract

BULGE = cap.BULGE


@kernel
def _bulge(piece: Floats) -> Vector:
    return piece[BULGE], piece[BULGE + 1], piece[BULGE + 2]


@routine
def _curved_offset(a: Vector, b: Vector, bulge: Vector, point: Vector) -> Vector:
    """Newton's method from the middle. Beyond the centre of curvature, an end is closest."""
    from_a, edge = subtract(point, a), subtract(b, a)
    best, way, going = shorter(from_a, subtract(point, b), L2), 0.5, True
    for _ in range(4):
        off = subtract(from_a, add(scale(edge, way), scale(bulge, 4 * way * (1 - way))))
        best = either(going, shorter(best, off, L2), best)
        tangent = add(edge, scale(bulge, 4 - 8 * way))
        bend = dot(tangent, tangent) + 8 * dot(off, bulge)
        way += dot(off, tangent) / bend
        going &= (bend > 0) & (way > -1) & (way < 2)
        if not any_of(going):
            break
        way = min(max(way, 1e-12), 1 - 1e-12)
    return best


@kernel
def spine_offset(piece: Floats, point: Vector) -> Vector:
    """The offset from the arc itself, whatever its radius."""
    a, b = segment.ends(piece, point)
    bulge, straight = _bulge(piece), segment.segment_offset(a, b, point, L2)
    curved = dot(bulge, bulge) > 0
    return either(curved, _curved_offset(a, b, bulge, point), straight) if any_of(curved) else straight


@kernel
def offset(piece: Floats, point: Vector, metric: int) -> Vector:
    from_spine = spine_offset(piece, point)
    return cap.offset(piece, point, from_spine, piece[cap.HOLLOW] != 0) if cap.is_cap(piece) else from_spine


@kernel
def outline_offset(piece: Floats, point: Vector, metric: int) -> Vector:
    from_spine = spine_offset(piece, point)
    return cap.offset(piece, point, from_spine, True) if cap.is_cap(piece) else from_spine


@kernel
def holds(piece: Floats, point: Vector) -> bool:
    return cap.is_cap(piece) and length(cap.offset(piece, point, spine_offset(piece, point), False)) == 0


@kernel
def margin(piece: Floats) -> float:
    return piece[cap.RADIUS] if len(piece) > cap.RADIUS else 0.0


@kernel
def support(piece: Floats, direction: Vector) -> float:
    of_spine = segment.support(piece, direction) + max(dot(_bulge(piece), direction), 0.0)
    return of_spine + margin(piece) * length(direction) if cap.is_cap(piece) else of_spine


@kernel
def concavity(piece: Floats) -> float:
    return length(_bulge(piece)) + (cap.concavity(piece) if cap.is_cap(piece) else 0.0)


ARC = Kind(
    "arc",
    lambda _: BULGE + 3,
    7,
    offset,
    support,
    holds=holds,
    outline_offset=outline_offset,
    concavity=concavity,
    margin=margin,
)
