"""Two pieces on the Earth: arcs, which may be the spines of circles and capsules.

Unlike geodesics, arcs may cross twice, or be nearest where they run side by side. Seen from above the longer one, the
other's way off it is very nearly a quadratic, whose turning point and roots give those places.
"""

import math

from geocluster_core.runtime.arrays import Floats
from geocluster_core.runtime.jit import kernel, routine
from geocluster_core.shapes.earth import NEAR, far_chord
from geocluster_core.shapes.kinds import arc
from geocluster_core.shapes.kinds.segment import ends
from geocluster_core.shapes.vectors import Vector, add, cross, dot, length, read, scale, subtract

ANYWHERE: Vector = (0.0, 0.0, 0.0)
ROOT_STEPS = 50

# A chord, or what stands for it far away, and its ends on the first spine and on the second.
type Link = tuple[float, Vector, Vector]


@kernel
def _at(row: Floats, way: float) -> Vector:
    a, b = ends(row, ANYWHERE)
    return add(add(a, scale(subtract(b, a), way)), scale(read(row, arc.BULGE, ANYWHERE), 4 * way * (1 - way)))


@kernel
def _link(point: Vector, other: Vector, chord: float) -> Link:
    return max(chord, far_chord(point, other)) if chord > NEAR else chord, point, other


@kernel
def _shorter(first: Link, second: Link) -> Link:
    return second if second[0] < first[0] else first


@kernel
def turned(link: Link) -> Link:
    return link[0], link[2], link[1]


@routine
def link_to(point: Vector, row: Floats) -> Link:
    """From a point to a spine. Across the Earth, the nearest place by a chord may lose to an end."""
    away = arc.spine_offset(row, point)
    best = _link(point, subtract(point, away), length(away))
    for end in range(2 if best[0] > NEAR else 0):
        other = read(row, 3 * end, point)
        best = _shorter(best, _link(point, other, length(subtract(point, other))))
    return best


@kernel
def _seen_from_above(base: Floats, point: Vector) -> tuple[float, float]:
    """How far along an arc a point is, as a share, and a multiple of how far to its side."""
    (a, b), bulge = ends(base, point), read(base, arc.BULGE, point)
    edge, from_a = subtract(b, a), subtract(point, a)
    way = dot(from_a, edge) / dot(edge, edge)
    way -= 4 * way * (1 - way) * dot(bulge, edge) / dot(edge, edge)
    return way, dot(subtract(from_a, scale(bulge, 4 * way * (1 - way))), cross(add(a, b), edge))


@kernel
def _aside(base: Floats, row: Floats, way: float) -> float:
    return _seen_from_above(base, _at(row, way))[1]


@kernel
def _root(base: Floats, row: Floats, start: float, stop: float) -> Vector:
    """By halving. The arc is on opposite sides at the start and the stop."""
    is_left = _aside(base, row, start) > 0
    for _ in range(ROOT_STEPS):
        middle = (start + stop) / 2
        start, stop = (middle, stop) if (_aside(base, row, middle) > 0) == is_left else (start, middle)
    return _at(row, start)


@routine
def _between_middles(row: Floats, base: Floats) -> Link:
    """Both have some length, and `base` has more."""
    best, first, last = (math.inf, ANYWHERE, ANYWHERE), _aside(base, row, 0.0), _aside(base, row, 1.0)
    turn, middle = 0.5, _aside(base, row, 0.5)
    bend = 4 * (first + last - 2 * middle)
    if abs(last - first) < abs(bend) / 2:
        turn -= (last - first) / bend
        best, middle = link_to(_at(row, turn), base), _aside(base, row, turn)
    for start, stop, sides in ((0.0, turn, first * middle), (turn, 1.0, middle * last)):
        if sides <= 0:
            point = _root(base, row, start, stop) if sides < 0 else _at(row, turn)
            if (sides < 0 or middle == 0) and 0 <= _seen_from_above(base, point)[0] <= 1:
                return 0.0, point, point
    return best


@kernel
def between_spines(first: Floats, second: Floats) -> Link:
    (a, b), (c, d) = ends(first, ANYWHERE), ends(second, ANYWHERE)
    best, lengths = link_to(a, second), (length(subtract(b, a)), length(subtract(d, c)))
    if lengths[0] == 0:
        return best
    best = _shorter(_shorter(best, link_to(b, second)), turned(_shorter(link_to(c, first), link_to(d, first))))
    if lengths[1] == 0 or not 0 < best[0] < NEAR:
        return best
    return _shorter(
        best, _between_middles(first, second) if lengths[0] <= lengths[1] else turned(_between_middles(second, first))
    )
