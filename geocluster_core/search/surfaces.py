"""A surface at a point of it: its normal, and the point's weights on the corners of its face."""

import math
from typing import Any

from geocluster_core.runtime.jit import chosen_by_type, kernel, routine
from geocluster_core.shapes.forms import Pieces, holds, outline_offset, support
from geocluster_core.shapes.kinds import KINDS, SEGMENT, TRIANGLE
from geocluster_core.shapes.kinds.segment import ends
from geocluster_core.shapes.kinds.triangle import SLIVER, corners
from geocluster_core.shapes.metrics import L2
from geocluster_core.shapes.vectors import (
    Vector,
    absolute,
    add,
    cross,
    dot,
    largest,
    length,
    scale,
    subtract,
    uniform,
    unit,
    without,
)
from geocluster_core.shapes.windings import given_corners, is_numbered, sense_of

# The kinds after the triangle are solids.
SEGMENTS, TRIANGLES = KINDS.index(SEGMENT), KINDS.index(TRIANGLE)
SOLIDS = frozenset(KINDS[TRIANGLES + 1 :])
NO_WEIGHTS = math.nan, math.nan, math.nan
# A share of the coordinates that is just more than their rounding.
ROUNDING = 1e-15
# The steps off a solid's surface: the first, as a share of the coordinates; how each grows; and how many there are.
FIRST_STEP, GROWTH, STEPS = 1e-13, 100.0, 4


@kernel
def _askew(like: Vector) -> Vector:
    """A unit vector in no special direction."""
    if len(like) == 2:
        return 0.8775825618903728, 0.479425538604203
    return 0.6712121661589577, 0.3666848775860826, 0.644217687237691


def _solid_normal(pieces: Pieces, piece: int, point: Vector, away: Vector) -> Vector:
    """A step off a convex surface along a normal has that normal as its L2 offset, and any other step has a nearer one.

    So this steps again and again. The first is too short to pass an edge, and later ones outgrow the rounding.
    """
    nearest, normal = subtract(point, away), _askew(point)
    size = abs(support(pieces, piece, normal)) + abs(support(pieces, piece, scale(normal, -1.0)))
    step = FIRST_STEP * (size + largest(absolute(point)) + largest(absolute(nearest)))
    if length(away) > step:
        normal = scale(away, (-1.0 if holds(pieces, piece, point) else 1.0) / length(away))
    for _ in range(STEPS):
        beside = add(nearest, scale(normal, step))
        off = outline_offset(pieces, piece, beside, L2)
        if length(away) == 0 and length(off) > 2 * step:
            return uniform(math.nan, point)
        if length(off) > 0:
            normal = scale(off, (-1.0 if holds(pieces, piece, beside) else 1.0) / length(off))
        step *= GROWTH
    return normal


def _no_normal(pieces: Pieces, piece: int, point: Vector, away: Vector) -> Vector:
    return uniform(math.nan, point)


def _if_form_has_solids(pieces: Any, *_: Any) -> Any:
    return _solid_normal if pieces.instance_class.known_kinds & SOLIDS else _no_normal


chosen_by_type(_solid_normal, _if_form_has_solids, inline=False)


@kernel
def _face_normal(pieces: Pieces, piece: int, like: Vector) -> Vector:
    """Of a triangle in space, or of the outline of a hollow box in the plane, which runs clockwise."""
    winding = pieces.along[piece]
    if len(like) == 2:
        if not (pieces.kinds[piece] == SEGMENTS and pieces.turns[piece] == 0 and winding < 0):
            return math.nan, math.nan
        a, b = ends(pieces.geometry[piece], like)
        span = length(subtract(b, a))
        return scale((a[1] - b[1], b[0] - a[0]), sense_of(winding) / span if span > 0 else math.nan)
    if pieces.kinds[piece] != TRIANGLES:
        return math.nan, math.nan, math.nan
    a, b, c = corners(pieces.geometry[piece], like)
    ab, ac = subtract(b, a), subtract(c, a)
    # Without a winding, the weight in a winding number may still tell which way the face runs.
    normal, sense = cross(ab, ac), 1.0 * pieces.turns[piece] if math.isnan(winding) else sense_of(winding)
    is_known = abs(sense) == 1 and dot(normal, normal) > SLIVER * dot(ab, ab) * dot(ac, ac)
    return scale(normal, sense / length(normal) if is_known else math.nan)


@kernel
def normal_of(pieces: Pieces, piece: int, point: Vector, away: Vector) -> Vector:
    """`away` is the point's offset from the piece. A solid has no normal at a point inside it."""
    if pieces.kinds[piece] > TRIANGLES:
        return _solid_normal(pieces, piece, point, away)
    return _face_normal(pieces, piece, point)


@kernel
def _weights(base: Vector, apex: Vector, at: Vector, rounding: float) -> tuple[float, float]:
    """Of the far end of a triangle's longest side, and of its apex. The vectors start at that side's near end.

    In a sliver the height is mostly rounding, so it is held to what the way along the base allows.
    """
    span, rise = dot(base, base), without(apex, base)
    if span == 0:
        return 0.0, 0.0
    way, foot = min(max(dot(at, base) / span, 0.0), 1.0), dot(apex, base) / span
    height, slack = dot(without(at, base), rise) / max(dot(rise, rise), 1e-300), rounding / math.sqrt(span)
    height = min(height, (way + slack) / max(foot, 1e-300), (1 - way + slack) / max(1 - foot, 1e-300))
    height = min(max(height, 0.0), 1.0)
    return min(max(way - height * foot, 0.0), 1 - height), height


@routine
def weights_of(pieces: Pieces, piece: int, point: Vector, away: Vector) -> Vector:
    """On the corners of a face as they were given. The piece may also be a side of the face, on a flat mesh's rim."""
    is_side = pieces.kinds[piece] == SEGMENTS and pieces.turns[piece] == 0
    if not ((is_side or pieces.kinds[piece] == TRIANGLES) and is_numbered(pieces.along[piece])):
        return NO_WEIGHTS
    a, b = ends(pieces.geometry[piece], point)
    c = a if is_side else corners(pieces.geometry[piece], point)[2]
    first, second, third = given_corners(pieces.along[piece])
    for _ in range(2):
        if length(subtract(b, a)) < max(length(subtract(c, b)), length(subtract(c, a))):
            a, b, c = b, c, a
            first, second, third = second, third, first
    rounding = ROUNDING * (length(point) + length(a) + length(b))
    on_b, on_c = _weights(subtract(b, a), subtract(c, a), subtract(subtract(point, a), away), rounding)
    weights = add(scale(unit(second, NO_WEIGHTS), on_b), scale(unit(third, NO_WEIGHTS), on_c))
    return add(weights, scale(unit(first, NO_WEIGHTS), 1 - on_c - on_b))
