"""A convex piece that overlaps a hollow round one. It crosses that outline, or is nearest to it at an extreme.

Depth is concave. So from any point, going to the piece's extreme along the outline's normal comes no deeper. That is
repeated from each side, edge and corner of a cube, which between them reach every corner of a box or a segment.
"""

import math
from collections.abc import Callable

from geocluster_core.runtime.jit import kernel, routine
from geocluster_core.shapes.forms import Pieces, concavity, holds, margin, offset
from geocluster_core.shapes.kinds import KINDS, TRIANGLE
from geocluster_core.shapes.kinds.contact import face_count, face_of
from geocluster_core.shapes.measure import Probe
from geocluster_core.shapes.metrics import L2, LINF, rank_of
from geocluster_core.shapes.pairs.convex import Pair, extreme_of, swapped
from geocluster_core.shapes.pairs.segments import Meeting, nearer
from geocluster_core.shapes.vectors import Vector, add, length, read, scale, subtract

TRIANGULAR = KINDS.index(TRIANGLE)
MOST_STEPS, HALVINGS, CROSSING_STEPS = 100, 60, 300
# Under L1 and L∞, a normal is taken this share of the way back from the outline.
JUST_INSIDE = 1e-5


@routine
def offset_from(pieces: Pieces, piece: int, point: Vector, metric: int) -> Vector:
    return offset(pieces, piece, point, metric)


@routine
def is_held(pair: Pair, point: Vector) -> bool:
    return holds(pair.second, pair.other, point)


@kernel
def _unit(vector: Vector) -> Vector:
    return scale(vector, 1 / max(length(vector), 1e-300))


@kernel
def furthest(pieces: Pieces, piece: int, direction: Vector) -> Vector:
    """On the piece's outline."""
    return add(extreme_of(pieces, piece, direction), scale(_unit(direction), margin(pieces, piece)))


@kernel
def _crossing(pair: Pair, inside: Vector, outside: Vector) -> Vector:
    for _ in range(HALVINGS):
        middle = scale(add(inside, outside), 0.5)
        inside, outside = (middle, outside) if is_held(pair, middle) else (inside, middle)
    return inside


@kernel
def _climb(pair: Pair, point: Vector, direction: Vector, shared: Vector) -> Meeting:
    """Between outlines that are nearly parallel each step turns little, so every other one is longer while that gains.

    A long step overshoots wherever the outlines are not parallel. The plain step that follows takes that back.
    """
    best, tried, normal, stride, was_plain = (math.inf, point), direction, direction, 1.0, False
    for _ in range(MOST_STEPS):
        if not is_held(pair, point):
            return 0.0, _crossing(pair, shared, point)
        away = offset_from(pair.second, pair.other, point, pair.metric)
        gained = rank_of(away, pair.metric) < best[0]
        if gained:
            best, direction = (rank_of(away, pair.metric), point), tried
            if pair.metric != L2:
                away = offset_from(pair.second, pair.other, subtract(point, scale(away, 1 - JUST_INSIDE)), L2)
            normal = _unit(scale(away, -1.0))
        elif was_plain:
            break
        if was_plain:
            tried = _unit(add(direction, scale(subtract(normal, direction), stride)))
        else:
            tried, stride = normal, 3 * stride if gained else max(stride / 4, 2.0)
        was_plain = not was_plain
        point = furthest(pair.first, pair.own, tried)
    return best


@routine
def within_outline(like: Probe, pair: Pair, shared: Vector) -> Meeting:
    """The second piece is hollow, and `shared` is in both if they are taken as solid."""
    best, is_triangle = (math.inf, shared), pair.first.kinds[pair.own] == TRIANGULAR
    for start in range(3 if is_triangle else face_count(shared)):
        direction = _unit(face_of(start, LINF, shared)[0])
        if is_triangle:
            point = read(pair.first.geometry[pair.own], start * len(shared), shared)
        else:
            point = furthest(pair.first, pair.own, direction)
        best = nearer(best, _climb(pair, point, direction, shared))
        if best[0] == 0:
            break
    return best


@kernel
def between_overlapping(like: Probe, pair: Pair, shared: Vector, within: Callable[..., Meeting]) -> Meeting:
    """Either may be hollow, and the other lie `within` it. `shared` is in both if they are taken as solid."""
    first, own, second, other, metric = pair
    is_hollow = concavity(second, other) == math.inf
    found = within(like, pair, shared) if is_hollow else (0.0, shared)
    if found[0] > 0 or concavity(first, own) < math.inf:
        return found
    rank, point = within(like, swapped(pair), shared)
    origin = subtract(point, offset_from(first, own, point, metric))
    # Going from one outline to the other in turn leads to where they cross.
    for _ in range(CROSSING_STEPS if is_hollow and rank == 0 else 0):
        point = subtract(origin, offset_from(second, other, origin, L2))
        origin, before = subtract(point, offset_from(first, own, point, L2)), origin
        if origin == before:
            break
    return rank, origin
