"""Two solid convex pieces, in any norm, from their extreme points alone.

The L2 gap between their cores is the distance from zero to the set of their points' differences, which GJK finds
(Gilbert, Johnson and Keerthi, 1988). Under L1 and L∞ the first piece is grown by the norm's ball until they touch. The
gap is convex in that growth, so Newton's method never overshoots, and among flat sides it ends exactly.
"""

import math
from typing import NamedTuple

from geocluster_core.runtime.jit import kernel, routine
from geocluster_core.shapes.forms import Pieces, extreme, margin
from geocluster_core.shapes.metrics import L2, dual_norm, steepest, to_rank
from geocluster_core.shapes.pairs.segments import Meeting
from geocluster_core.shapes.pairs.simplex import blend, nearest_face, with_corner
from geocluster_core.shapes.vectors import Vector, add, dot, length, scale, subtract, uniform

# As shares of the pieces' span: the gap that counts as touching, and how near its two bounds must come.
TOUCHING, SETTLED = 4e-15, 2e-14
# At a tangent the gap only tends to zero. Under this share, pieces touch unless some direction is seen to part them.
TANGENT = 1e-12
# Round pieces take a few dozen steps. The search ends sooner if this many in a row gain nothing.
MOST_STEPS, IDLE_STEPS, MOST_GROWTHS = 200, 4, 40


class Pair(NamedTuple):
    first: Pieces
    own: int
    second: Pieces
    other: int
    metric: int


class Gap(NamedTuple):
    # From the second core to the first, grown; and its end on the first core, before it grew.
    offset: Vector
    origin: Vector
    # By how much the first may surely grow before the pieces touch, and the longest difference that was seen.
    room: float
    span: float


@kernel
def swapped(pair: Pair) -> Pair:
    return Pair(pair.second, pair.other, pair.first, pair.own, pair.metric)


@routine
def extreme_of(pieces: Pieces, piece: int, direction: Vector) -> Vector:
    return extreme(pieces, piece, direction)


@kernel
def _corner(pair: Pair, growth: float, direction: Vector) -> tuple[Vector, Vector]:
    """The difference that is furthest against a direction, and its point of the first core."""
    back = scale(direction, -1.0)
    origin = extreme_of(pair.first, pair.own, back)
    difference = subtract(origin, extreme_of(pair.second, pair.other, direction))
    return add(difference, scale(steepest(back, pair.metric), growth)) if growth > 0 else difference, origin


@kernel
def _gap(pair: Pair, growth: float, margins: float, start: Vector, most: float) -> Gap:
    """GJK. It gives up once there is room to grow by more than `most`."""
    offset, origin = _corner(pair, growth, start)
    corners, origins, used = (offset, offset, offset), (origin, origin, origin), 1
    best, size, span, room, idle = (offset, origin), length(offset), length(offset), 0.0, 0
    for _ in range(MOST_STEPS):
        if size <= TOUCHING * span or idle == IDLE_STEPS:
            break
        corner, source = _corner(pair, growth, offset)
        span, reached = max(span, length(corner)), dot(corner, offset)
        room = max(room, (reached - margins * size) / dual_norm(offset, pair.metric))
        if room > most + TOUCHING * span or size - reached / size <= SETTLED * span:
            best = offset, origin
            break
        face, offset, weights = nearest_face(corner, corners, used)
        origin, free, size = blend(source, origins, weights), ~face & (face + 1), length(offset)
        corners, origins, used = with_corner(corners, free, corner), with_corner(origins, free, source), face | free
        best, idle = ((offset, origin), 0) if size < length(best[0]) else (best, idle + 1)
    return Gap(best[0], best[1], room, span)


@routine
def between_convex(pair: Pair, like: Vector, most: float) -> Meeting:
    """The rank is infinite if the distance is surely over `most`."""
    radius = margin(pair.first, pair.own)
    margins, growth, start = radius + margin(pair.second, pair.other), 0.0, uniform(1.0, like)
    distance, origin = math.inf, like
    for _ in range(MOST_GROWTHS):
        gap = _gap(pair, growth, margins, start, most - growth)
        size, noise = length(gap.offset), TOUCHING * gap.span
        if gap.room > most - growth + noise:
            return math.inf, origin
        origin = subtract(gap.origin, scale(gap.offset, radius / max(size, margins, 1e-300)))
        if size - margins <= (noise if gap.room > noise else TANGENT * gap.span):
            return to_rank(growth, pair.metric), origin
        if pair.metric == L2:
            return (size - margins) ** 2 if margins else dot(gap.offset, gap.offset), origin
        distance = growth + (size - margins) * size / dual_norm(gap.offset, pair.metric)
        if gap.room <= noise:
            break
        growth, start = growth + gap.room, gap.offset
    return distance, origin
