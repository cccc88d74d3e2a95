"""The proof for one region: which pieces can be nearest somewhere in it.

For any slope g of dual norm one, `g·x - support(A, g)` never exceeds the distance from x to piece A; the
distance's gradient at the region's centre makes that bound tight. The distance to a convex rival B is
convex. So if the bound for A exceeds the distance to B at every vertex, it does so throughout, and A is
dropped. The test is strict, which keeps ties.

Under L2 there is a second test, which is tighter where pieces are small beside the region. For any point q
of a rival, `distance(x, A)² - |x - q|²` is concave in x, so it too need only be positive at the vertices.
There, A lies behind its supporting plane and within a cylinder along g, which bounds its distance.

A rival that is far from convex cannot be used so. What is left then is that any true distance changes by
no more than the region's radius.
"""

import math
from typing import NamedTuple

import numpy as np

from geocluster_core.arrays import Floats, Ints
from geocluster_core.build.polytope import MOST_VERTICES, Polytope, bounds
from geocluster_core.jit import kernel, routine
from geocluster_core.search.tree import INSIDE, Frame
from geocluster_core.shapes.earth import NEAR, RADIANS, locate
from geocluster_core.shapes.forms import Pieces, dent, offset, support
from geocluster_core.shapes.kinds import fill
from geocluster_core.shapes.measure import Probe, distance_and_slope, distance_to, is_fill, on_earth, precedes
from geocluster_core.shapes.metrics import L2, norm_of
from geocluster_core.shapes.vectors import (
    Vector,
    add,
    divide,
    dot,
    largest,
    length,
    read,
    scale,
    subtract,
    uniform,
    write,
)

NO_PIECE = -1
# Rivals are the pieces that seem nearest this share of the way from the centre to each vertex.
TOWARDS_VERTEX = 0.7
# A region has a heading if it keeps more than so many pieces, and their slopes agree this well.
CROWD, AGREEMENT = 8, 0.9
# In metres: more than any radius of curvature of the Earth, and than a fill strays from its outline.
CURVATURE, FILL_ERROR = 6.5e6, 0.02


class Claim(NamedTuple):
    """What is being proved, and what rounding may do to a distance and to a local coordinate."""

    pieces: Pieces
    # Each piece's low and high corners.
    boxes: Floats
    frame: Frame
    metric: int
    slack: float
    local_slack: float


class Scratch(NamedTuple):
    # For each vertex: its place, and its point less the centre's.
    places: Floats
    spokes: Floats
    # For each rival: its piece, and a ceiling on its distance from each vertex.
    rivals: Ints
    ceilings: Floats
    # The squared distance from each vertex to one point of each rival; and, last, to the piece in question.
    squares: Floats
    # For each candidate: its distance from the centre, and its lower bound there and that bound's slope.
    distances: Floats
    floors: Floats
    slopes: Floats


def scratch_for(claim: Claim, candidates: int) -> Scratch:
    places, points, most = len(claim.frame.origin), len(claim.frame.anchor), MOST_VERTICES
    by_vertex = (
        np.empty((most, places)),
        np.empty((most, points)),
        np.empty(most + 1, np.int32),
        np.empty((most + 1, most)),
        np.empty((most + 2, most)),
    )
    return Scratch(*by_vertex, np.empty(candidates), np.empty(candidates), np.empty((candidates, points)))


@kernel
def _to_place(frame: Frame, local: Vector) -> Vector:
    return add(divide(local, frame.scale), frame.origin)


@kernel
def _survey(claim: Claim, region: Polytope, scratch: Scratch) -> tuple[Probe, float, float]:
    """Place the vertices. Returns the centre, a radius that covers the region, and how far it sags.

    On the Earth a region is a curved patch. It stays within the sag of its vertices' hull, by Taylor's theorem.
    """
    frame, count = claim.frame, len(region.vertices)
    mean = uniform(0.0, frame.origin)
    for vertex in range(count):
        mean = add(mean, scale(read(region.vertices[vertex], 0, mean), 1 / count))
    centre = Probe(_to_place(frame, mean), locate(_to_place(frame, mean), frame.anchor), claim.metric)
    radius, sag = 0.0, 0.0
    for vertex in range(count):
        place = _to_place(frame, read(region.vertices[vertex], 0, mean))
        spoke = subtract(locate(place, frame.anchor), centre.point)
        write(scratch.places[vertex], place)
        write(scratch.spokes[vertex], spoke)
        radius = max(radius, norm_of(spoke, claim.metric))
    if on_earth(centre):
        low, high = bounds(region, mean)
        half = scale(divide(subtract(high, low), frame.scale), RADIANS / 2)
        sag = CURVATURE / 2 * (half[0] + half[1]) ** 2
    return centre, radius + sag, sag


@kernel
def _floor_at(scratch: Scratch, candidate: int, spoke: Vector) -> float:
    return float(scratch.floors[candidate] + dot(read(scratch.slopes[candidate], 0, spoke), spoke))


@kernel
def _measure(claim: Claim, candidates: Ints, centre: Probe, radius: float, scratch: Scratch) -> tuple[int, int]:
    """Bound each candidate. Returns the nearest one that is no fill, and the first fill over the centre."""
    pieces, nearest, least, cover = claim.pieces, NO_PIECE, math.inf, NO_PIECE
    for candidate, piece in enumerate(candidates):
        if is_fill(pieces, piece):
            scratch.distances[candidate] = scratch.floors[candidate] = math.inf
            write(scratch.slopes[candidate], uniform(0.0, centre.point))
            if (cover == NO_PIECE or precedes(pieces, piece, cover)) and fill.holds(
                pieces.geometry[piece], centre.place
            ):
                cover = piece
            continue
        distance, slope = distance_and_slope(pieces, piece, centre.point, claim.metric, 1e-4 * radius)
        scratch.distances[candidate] = distance
        scratch.floors[candidate] = dot(slope, centre.point) - support(pieces, piece, slope)
        write(scratch.slopes[candidate], slope)
        if distance < least:
            nearest, least = candidate, distance
    return nearest, cover


@kernel
def _pick_rivals(claim: Claim, candidates: Ints, nearest: int, centre: Probe, corners: int, scratch: Scratch) -> int:
    """Choose rivals, put a ceiling on each at every vertex, and return how many there are."""
    pieces, count = claim.pieces, 0
    for towards in range(-1, corners):
        choice, least, spoke = nearest, math.inf, uniform(0.0, centre.point)
        if towards >= 0:
            spoke = scale(read(scratch.spokes[towards], 0, centre.point), TOWARDS_VERTEX)
            for candidate in range(len(candidates)):
                floor = abs(_floor_at(scratch, candidate, spoke))
                choice, least = candidate if floor < least else choice, min(floor, least)
        piece, known = candidates[choice], False
        for rival in range(count):
            known |= scratch.rivals[rival] == piece
        if known or dent(pieces, piece) == math.inf:
            continue
        spot = subtract(spoke, offset(pieces, piece, add(centre.point, spoke), L2))
        for vertex in range(corners):
            gap = subtract(read(scratch.spokes[vertex], 0, spot), spot)
            scratch.squares[count, vertex] = dot(gap, gap)
            point = add(centre.point, read(scratch.spokes[vertex], 0, centre.point))
            scratch.ceilings[count, vertex] = distance_to(pieces, piece, point, claim.metric) + 2 * dent(pieces, piece)
        scratch.rivals[count] = piece
        count += 1
    return count


@kernel
def _is_beaten(scratch: Scratch, candidate: int, rivals: int, corners: int, slack: float, like: Vector) -> bool:
    for rival in range(rivals):
        vertex = 0
        while vertex < corners:
            floor = _floor_at(scratch, candidate, read(scratch.spokes[vertex], 0, like))
            if not floor > scratch.ceilings[rival, vertex] + slack:
                break
            vertex += 1
        if vertex == corners:
            return True
    return False


@kernel
def _is_beaten_by_a_point(
    box: Floats, centre: Vector, scratch: Scratch, candidate: int, rivals: int, corners: int, slack: float
) -> bool:
    low, high = read(box[0], 0, centre), read(box[1], 0, centre)
    middle, radius = subtract(scale(add(low, high), 0.5), centre), length(subtract(high, low)) / 2 + slack
    slope, mine, most = read(scratch.slopes[candidate], 0, centre), scratch.squares[-1], 0.0
    for vertex in range(corners):
        spoke = read(scratch.spokes[vertex], 0, centre)
        ahead = max(_floor_at(scratch, candidate, spoke), 0.0)
        from_middle = subtract(spoke, middle)
        aside = max(length(subtract(from_middle, scale(slope, dot(slope, from_middle)))) - radius, 0.0)
        mine[vertex] = ahead * ahead + aside * aside
        most = max(most, mine[vertex])
    margin = 4 * slack * (math.sqrt(most) + radius)
    for rival in range(rivals):
        vertex = 0
        while vertex < corners and mine[vertex] > scratch.squares[rival, vertex] + margin:
            vertex += 1
        if vertex == corners:
            return True
    return False


@kernel
def _last_contender(claim: Claim, centre: Probe, rivals: int, corners: int, scratch: Scratch) -> int:
    """The lowest row of a solid rival that covers the region. Higher rows can only tie with it, and lose."""
    row = np.iinfo(np.int32).max
    for rival in range(rivals):
        covers = not on_earth(centre)
        for vertex in range(corners):
            covers &= scratch.ceilings[rival, vertex] == 0
        row = min(row, claim.pieces.rows[scratch.rivals[rival]]) if covers else row
    return row


@routine
def shortlist(
    claim: Claim, region: Polytope, candidates: Ints, kept: Ints, scratch: Scratch
) -> tuple[int, int, Vector]:
    """Copy to `kept` the candidates that may be nearest in the region.

    Returns their number, or `INSIDE` with one piece kept; how many pieces lie in or by the region; and its
    heading, as `cuts` describes it.
    """
    pieces, corners = claim.pieces, len(region.vertices)
    centre, radius, sag = _survey(claim, region, scratch)
    nearest, cover = _measure(claim, candidates, centre, radius, scratch)
    reach = radius + claim.slack + FILL_ERROR * on_earth(centre)
    nearby, first_nearby = 0, np.iinfo(np.int32).max
    for candidate, piece in enumerate(candidates):
        if scratch.distances[candidate] <= reach:
            nearby, first_nearby = nearby + 1, min(first_nearby, pieces.rows[piece])
    # With no outline in a region, a shape holds all of it or none.
    if cover != NO_PIECE and pieces.rows[cover] < first_nearby:
        kept[0] = cover
        return INSIDE, 0, scale(centre.place, 0.0)

    closest = scratch.distances[nearest] if nearest != NO_PIECE else math.inf
    if on_earth(centre) and closest - radius > NEAR:
        return 0, 0, scale(centre.place, 0.0)
    rivals = _pick_rivals(claim, candidates, nearest, centre, corners, scratch) if nearest != NO_PIECE else 0
    last_row, count = _last_contender(claim, centre, rivals, corners, scratch), 0
    slopes = scale(centre.place, 0.0)
    fill_slack = 10 * claim.local_slack * largest(divide(uniform(1.0, centre.place), claim.frame.scale))
    for candidate, piece in enumerate(candidates):
        if is_fill(pieces, piece):
            keep = nearby > 0 and fill.may_meet(
                pieces.geometry[piece], scratch.places[:corners], fill_slack, centre.place
            )
        else:
            keep = scratch.distances[candidate] <= closest + 2 * reach and not _is_beaten(
                scratch, candidate, rivals, corners, claim.slack + 2 * sag + FILL_ERROR * on_earth(centre), centre.point
            )
            if keep and rivals and claim.metric == L2 and not on_earth(centre):
                keep = not _is_beaten_by_a_point(
                    claim.boxes[piece], centre.point, scratch, candidate, rivals, corners, claim.slack
                )
        kept[count] = piece
        if keep and pieces.rows[piece] <= last_row:
            count, slopes = count + 1, add(slopes, read(scratch.slopes[candidate], 0, slopes))
    one_way = claim.metric == L2 and not on_earth(centre) and length(slopes) > AGREEMENT * count > 0 and count > CROWD
    return count, nearby, scale(slopes, closest * claim.frame.scale[0] / count if one_way else 0.0)
