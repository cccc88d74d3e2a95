"""How near a piece is. Every search ranks pieces through this module, which is why they agree."""

import math
from typing import Any, NamedTuple

from geocluster_core.runtime.arrays import Floats
from geocluster_core.runtime.jit import kernel, routine
from geocluster_core.runtime.lanes import all_of, any_of, each_lane, select
from geocluster_core.shapes.earth import NEAR, OnEarth, arc_over, earth_only, far_chord, is_antipodal, on_earth
from geocluster_core.shapes.fills import fill_holds, is_fill
from geocluster_core.shapes.forms import Pieces, concavity, margin, offset, outline_offset, rank_where, straight_rank
from geocluster_core.shapes.kinds import arc
from geocluster_core.shapes.metrics import L2, dual_norm, norm_of, rank_of, to_norm
from geocluster_core.shapes.vectors import Vector, add, either, read, scale, subtract, uniform, unit


class Probe(NamedTuple):
    """What pieces are measured from. See `earth` for the difference between a place and a point."""

    place: Vector
    point: Vector
    metric: int


class EarthProbe(Probe, OnEarth):
    __slots__ = ()


@earth_only(planar=lambda space, place, point, metric: Probe(place, point, metric))
def probe_in(space: Any, place: Vector, point: Vector, metric: int) -> Probe:
    return EarthProbe(place, point, metric)


@kernel
def _fill_rank(pieces: Pieces, piece: int, place: Vector) -> float:
    return 0.0 if fill_holds(pieces, piece, place) else math.inf


@kernel
def chord_rank(pieces: Pieces, piece: int, probe: Probe, wanted: bool) -> float:
    """The rank by a straight line. A fill is at zero if it holds the place, and otherwise out of reach.

    Lanes that are not `wanted` get their rank or infinity, whichever is less work.
    """
    fill, found = is_fill(pieces, piece), math.inf
    if not all_of(fill):
        found = rank_where(pieces, piece, probe.point, probe.metric, select(fill, False, wanted))
    if any_of(fill):
        tested = fill & wanted & (not pieces.hollow)
        found = each_lane(_fill_rank, tested, (pieces, piece, probe.place), select(fill, math.inf, found))
    return found


@kernel
def is_far(rank: float, probe: Probe) -> bool:
    """Whether a chord is too long to stand for a geodesic."""
    return on_earth(probe) & (rank > NEAR * NEAR) & (rank < math.inf)


@routine
def _far_foot(row: Floats, point: Vector) -> tuple[float, Vector]:
    """`far_chord` to an arc, and the point where it ends. By the antipode, an end may beat the nearest by a chord."""
    foot = subtract(point, arc.spine_offset(row, point))
    best = far_chord(point, foot), foot
    for end in range(2 if is_antipodal(point, read(row, 0, point)) else 0):
        foot = read(row, 3 * end, point)
        chord = far_chord(point, foot)
        best = (chord, foot) if chord < best[0] else best
    return best


@earth_only(planar=lambda probe, pieces, piece: 0.0, inline=False)
def _far_rank(probe: Probe, pieces: Pieces, piece: int) -> float:
    chord = _far_foot(pieces.geometry[piece], probe.point)[0] - margin(pieces, piece)
    return chord * chord


@earth_only(planar=lambda probe, pieces, piece, away: away)
def as_ranked(probe: Probe, pieces: Pieces, piece: int, away: Vector) -> Vector:
    """From a piece's offset by a chord, that of the point which gave its rank."""
    if margin(pieces, piece) > 0 or not is_antipodal(probe.point, subtract(probe.point, away)):
        return away
    return subtract(probe.point, _far_foot(pieces.geometry[piece], probe.point)[1])


@kernel
def rank(pieces: Pieces, piece: int, probe: Probe, wanted: bool) -> float:
    """The rank that searches order by. It is never less than `chord_rank`."""
    straight = chord_rank(pieces, piece, probe, wanted)
    if any_of(is_far(straight, probe)):
        return max(straight, each_lane(_far_rank, is_far(straight, probe), (probe, pieces, piece), straight))
    return straight


@kernel
def outline_rank(pieces: Pieces, piece: int, probe: Probe, wanted: bool) -> float:
    """The rank if the piece's shape were hollow. It takes no lanes."""
    if is_fill(pieces, piece):
        return math.inf
    if on_earth(probe) and margin(pieces, piece) == 0:
        return rank(pieces, piece, probe, wanted)
    return rank_of(outline_offset(pieces, piece, probe.point, probe.metric), probe.metric)


@kernel
def distance_at(rank: float, probe: Probe) -> float:
    norm = to_norm(rank, probe.metric)
    return arc_over(norm) if on_earth(probe) else norm


@routine
def distance_to(pieces: Pieces, piece: int, point: Vector, metric: int) -> float:
    """The straight-line distance to a piece that is not a fill."""
    return to_norm(straight_rank(pieces, piece, point, metric), metric)


@kernel
def distance_and_slope(pieces: Pieces, piece: int, point: Vector, metric: int, step: float) -> tuple[float, Vector]:
    """The distance, and its gradient scaled to a dual norm of one, or zero on the piece.

    Under L1 and L∞ the offset does not tell the gradient, so it comes from differences over `step`.
    """
    slope = offset(pieces, piece, point, metric)
    # A family's offset is only an estimate.
    is_exact = all_of(concavity(pieces, piece) < math.inf)
    distance = norm_of(slope, metric) if is_exact else distance_to(pieces, piece, point, metric)
    if metric != L2:
        changes = uniform(0.0, point)
        for axis in range(len(point)):
            moved = distance_to(pieces, piece, add(point, scale(unit(axis, point), step)), metric)
            changes = add(changes, scale(unit(axis, point), moved - distance))
        slope = either(distance > 0, changes, slope)
    size = dual_norm(slope, metric)
    return distance, scale(slope, select(size > 1e-150, 1 / size, 0.0))
