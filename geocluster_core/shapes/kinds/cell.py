"""A box of a polygon's interior: its low corner, then its high one. Like a fill, it only says whether it holds a place.

It has a *record* in a flat array: the shell and then the holes, as far as they matter within the box. A place is
inside if a ray from it crosses the shell an odd number of times, and no hole. So rings need not be valid.

Each ring is a header and its vertices. On the Earth each vertex may be followed by the control point of the parabola
that leaves it, or by itself if that edge is straight. A shell with no vertices surrounds the whole box.
"""

import math

from geocluster_core.runtime.arrays import Floats
from geocluster_core.runtime.jit import kernel, routine, unsigned
from geocluster_core.runtime.lanes import any_of, select, width_of
from geocluster_core.shapes.vectors import Vector, larger, largest, smaller, subtract, wedge

WIDTH = 4


@kernel
def header_of(vertices: int, curved: bool, more: bool) -> float:
    """`more` says that another ring follows."""
    return 4.0 * vertices + 2.0 * curved + 1.0 * more


@kernel
def ring_at(rings: Floats, at: int) -> tuple[int, int, bool]:
    """A ring's number of vertices, the floats in each, and whether another ring follows."""
    header = int(rings[unsigned(at)])
    return header >> 2, 2 + (header & 2), bool(header & 1)


@kernel
def pair_at(rings: Floats, at: int) -> Vector:
    return rings[unsigned(at)], rings[unsigned(at + 1)]


@kernel
def _turn(a: Vector, b: Vector, place: Vector) -> float:
    """Positive if the place is left of the way from a to b. The way back gives exactly its negative."""
    return wedge(subtract(a, place), subtract(b, place))


@kernel
def _is_left(a: Vector, b: Vector, place: Vector) -> bool:
    """A place on the line counts as a hair along x from there, and a far smaller hair along y."""
    turn = _turn(a, b, place)
    return select(turn != 0, turn > 0, a[1] > b[1] if a[1] != b[1] else b[0] > a[0])


@kernel
def _in_bulge(a: Vector, control: Vector, b: Vector, place: Vector) -> bool:
    """Whether the place is between a parabola and its chord."""
    side = _turn(a, b, control)
    on_a, on_b, on_control = _turn(b, control, place), _turn(control, a, place), _turn(a, b, place)
    between = (on_a * side > 0) & (on_b * side > 0) & (4 * on_a * on_b > on_control * on_control)
    return between & (_is_left(a, b, place) == (side > 0))


@kernel
def surrounds(rings: Floats, first: int, vertices: int, stride: int, place: Vector) -> bool:
    """Whether a ray along x crosses a ring an odd number of times. Rounding matters only on the ring itself."""
    odd, before = False, first + (vertices - 1) * stride
    for at in range(first, first + vertices * stride, stride):
        a, b = pair_at(rings, before), pair_at(rings, at)
        straddles = (a[1] > place[1]) != (b[1] > place[1])
        if width_of(straddles) > 1 or any_of(straddles):
            odd = odd != (straddles & (_is_left(a, b, place) == (b[1] > a[1])))
        if stride > 2:
            odd = odd != _in_bulge(a, pair_at(rings, before + 2), b, place)
        before = at
    return odd


@routine
def _within_rings(rings: Floats, record: int, place: Vector) -> bool:
    at, inside, more = record, True, True
    while any_of(inside) and more:
        vertices, stride, more = ring_at(rings, at)
        inside &= (vertices == 0) | (surrounds(rings, at + 1, vertices, stride, place) == (at == record))
        at += 1 + vertices * stride
    return inside


@kernel
def holds(piece: Floats, rings: Floats, record: int, place: Vector) -> bool:
    x, y = place[0], place[1]
    boxed: bool = (piece[0] <= x) & (x <= piece[2]) & (piece[1] <= y) & (y <= piece[3])
    return boxed & _within_rings(rings, record, (x, y)) if any_of(boxed) else boxed


@kernel
def _is_clear(a: Vector, b: Vector, places: Floats, slack: float) -> bool:
    """Whether some places all lie to one side of the line from a to b, by more than `slack`."""
    least, most = math.inf, -math.inf
    for place in places:
        turn = wedge(subtract(b, a), subtract((place[0], place[1]), a))
        least, most = min(least, turn), max(most, turn)
    return max(least, -most) > slack * (abs(b[0] - a[0]) + abs(b[1] - a[1]))


@routine
def may_meet(rings: Floats, record: int, places: Floats, low: Vector, high: Vector, slack: float) -> bool:
    """False only if the rings hold none of the hull of `places`, whose box is from `low` to `high`."""
    at, more = record, True
    while more:
        vertices, stride, more = ring_at(rings, at)
        first, at = at + 1, at + 1 + vertices * stride
        for start in range(first, at, stride):
            a, control = pair_at(rings, start), pair_at(rings, start + stride - 2)
            b = pair_at(rings, start + stride if start + stride < at else first)
            before, beyond = (
                subtract(low, larger(larger(a, b), control)),
                subtract(smaller(smaller(a, b), control), high),
            )
            if largest(larger(before, beyond)) <= slack and not (control == a and _is_clear(a, b, places, slack)):
                return True
    return _within_rings(rings, record, (places[0, 0], places[0, 1]))
