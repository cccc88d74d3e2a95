"""Two pieces on the Earth, of which either may have a radius. They are nearest on the way between their spines."""

import math

from geocluster_core.runtime.jit import kernel, routine
from geocluster_core.shapes.earth import arc_over, toward
from geocluster_core.shapes.forms import Pieces, margin
from geocluster_core.shapes.groups.globe import TOLERANCE
from geocluster_core.shapes.kinds import arc
from geocluster_core.shapes.measure import Probe, probe_in, rank
from geocluster_core.shapes.pairs.arcs import between_spines
from geocluster_core.shapes.pairs.convex import Pair, swapped
from geocluster_core.shapes.pairs.nested import HALVINGS, between_overlapping, is_held
from geocluster_core.shapes.pairs.segments import Meeting, nearer
from geocluster_core.shapes.vectors import Vector, length, read, subtract


@routine
def _rank_from(like: Probe, pieces: Pieces, piece: int, point: Vector) -> float:
    return rank(pieces, piece, probe_in(like, like.place, point, like.metric), True)


@routine
def moved(point: Vector, goal: Vector, metres: float) -> Vector:
    return toward(point, goal, metres) if metres != 0 else point


@kernel
def _way_out(pair: Pair, inside: Vector, outside: Vector) -> Vector:
    low, high = 0.0, 1.01 * arc_over(length(subtract(outside, inside)))
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        low, high = (middle, high) if is_held(pair, moved(inside, outside, middle)) else (low, middle)
    return moved(inside, outside, low)


@routine
def _within_rim(like: Probe, pair: Pair, shared: Vector) -> Meeting:
    """The second is hollow, and `shared` is in both as solids. The first crosses the rim, or is nearest at an end."""
    best = math.inf, shared
    for end in range(2):
        point = read(pair.first.geometry[pair.own], 3 * end, shared)
        foot = subtract(point, arc.spine_offset(pair.second.geometry[pair.other], point))
        point = moved(point, foot, -margin(pair.first, pair.own))
        leaves = not is_held(pair, point)
        point = _way_out(pair, shared, point) if leaves else point
        found = _rank_from(like, pair.second, pair.other, point)
        best = nearer(best, (0.0 if leaves and found < TOLERANCE**2 else found, point))
    return best


@kernel
def between_caps(like: Probe, pair: Pair) -> Meeting:
    first, own, second, other, _ = pair
    chord, start, goal = between_spines(first.geometry[own], second.geometry[other])
    if margin(first, own) + margin(second, other) == 0:
        return chord * chord, start
    covers = chord == 0 or is_held(swapped(pair), goal)
    origin = goal if covers else moved(start, goal, margin(first, own))
    if covers or is_held(pair, origin):
        return between_overlapping(like, pair, origin, _within_rim)
    return _rank_from(like, second, other, origin), origin
