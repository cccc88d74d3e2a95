"""A capsule: whether it is hollow, its radius, then the ends of its spine. With equal ends it is a ball."""

from geocluster_core.runtime.arrays import Floats
from geocluster_core.runtime.jit import kernel, routine
from geocluster_core.shapes.kinds import segment
from geocluster_core.shapes.kinds.contact import HOLLOW, face_count, face_of, outline_concavity, touch
from geocluster_core.shapes.kinds.kind import Kind
from geocluster_core.shapes.metrics import L2, dual_norm, shorter, steepest
from geocluster_core.shapes.vectors import Vector, dot, fraction, length, perpendicular, scale, subtract, uniform

RADIUS, SPINE = 1, 2


@routine
def _by_contact(piece: Floats, point: Vector, best: Vector, inside: bool, metric: int) -> Vector:
    """Improve on `best` with the normals where the norm's ball touches either cap or the side.

    Outside, a normal shifts the spine onto the surface. Inside, it gives a supporting plane, and the
    nearest such plane is reached on the outline.
    """
    spine, radius = piece[SPINE:], piece[RADIUS]
    a, b = segment.ends(spine, point)
    for part in range(1 if dot(subtract(b, a), subtract(b, a)) == 0 else 3):
        from_end = scale(subtract(point, b if part == 1 else a), 1 / radius)
        axis = subtract(b, a) if part == 2 else uniform(0.0, point)
        for face in range(face_count(point)):
            met, normal = touch(from_end, face_of(face, metric, point), axis)
            if met and inside:
                gap = radius + max(dot(subtract(a, point), normal), dot(subtract(b, point), normal))
                best = shorter(best, scale(steepest(normal, metric), -gap / dual_norm(normal, metric)), metric)
            elif met:
                best = shorter(best, segment.offset(spine, subtract(point, scale(normal, radius)), metric), metric)
    return best


@kernel
def _offset(piece: Floats, point: Vector, metric: int, hollow: bool) -> Vector:
    radius = piece[RADIUS]
    from_spine = segment.offset(piece[SPINE:], point, L2 if radius > 0 else metric)
    if radius == 0:
        return from_spine
    away = length(from_spine)
    if away <= radius and not hollow:
        return uniform(0.0, point)
    if away > 1e-14 * radius:
        best = fraction(from_spine, away - radius, away)
    else:
        a, b = segment.ends(piece[SPINE:], point)
        best = scale(perpendicular(subtract(b, a)), radius)
    return best if metric == L2 else _by_contact(piece, point, best, away < radius, metric)


@kernel
def offset(piece: Floats, point: Vector, metric: int) -> Vector:
    return _offset(piece, point, metric, piece[HOLLOW] != 0)


@kernel
def outline_offset(piece: Floats, point: Vector, metric: int) -> Vector:
    return _offset(piece, point, metric, True)


@kernel
def support(piece: Floats, direction: Vector) -> float:
    return segment.support(piece[SPINE:], direction) + float(piece[RADIUS]) * length(direction)


@kernel
def extreme(piece: Floats, direction: Vector) -> Vector:
    return segment.extreme(piece[SPINE:], direction)


@kernel
def margin(piece: Floats) -> float:
    return float(piece[RADIUS])


@kernel
def holds(piece: Floats, point: Vector) -> bool:
    return bool(length(segment.offset(piece[SPINE:], point, L2)) <= piece[RADIUS])


CAPSULE = Kind(
    "capsule",
    lambda dimensions: 2 + 2 * dimensions,
    12,
    offset,
    support,
    holds=holds,
    outline_offset=outline_offset,
    concavity=outline_concavity,
    extreme=extreme,
    margin=margin,
)
