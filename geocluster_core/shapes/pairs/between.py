"""Any two pieces, by whichever method suits their kinds. Their tables are as `in_general` gives them."""

import math

from geocluster_core.runtime.jit import kernel, routine
from geocluster_core.shapes.earth import earth_only, place_of
from geocluster_core.shapes.fills import fill_holds, is_fill
from geocluster_core.shapes.forms import Arcs, Mixed, Pieces, margin
from geocluster_core.shapes.kinds import BOX, KINDS, POINT, SEGMENT
from geocluster_core.shapes.kinds.segment import ends
from geocluster_core.shapes.measure import Probe
from geocluster_core.shapes.metrics import rank_of, to_norm
from geocluster_core.shapes.pairs.caps import between_caps, moved
from geocluster_core.shapes.pairs.convex import Pair, between_convex
from geocluster_core.shapes.pairs.nested import between_overlapping, furthest, offset_from, within_outline
from geocluster_core.shapes.pairs.segments import Meeting, between_segments
from geocluster_core.shapes.vectors import Vector, larger, read, smaller, subtract, uniform, unit

POINTS, SEGMENTS, BOXES = map(KINDS.index, (POINT, SEGMENT, BOX))


def in_general(pieces: Pieces, on_earth: bool) -> Pieces:
    """In the one form that a space's pairs are compiled for. A shape that asks may meet another many times."""
    return (Arcs if on_earth else Mixed)(*pieces)._replace(one_each=False)


def _anchor_off_the_earth(like: Probe, pieces: Pieces, piece: int) -> Vector:
    if pieces.kinds[piece] <= SEGMENTS:
        return read(pieces.geometry[piece], 0, like.point)
    return furthest(pieces, piece, unit(0, like.point))


@earth_only(planar=_anchor_off_the_earth)
def anchor_of(like: Probe, pieces: Pieces, piece: int) -> Vector:
    """Some point of a piece that is not a fill."""
    a, b = ends(pieces.geometry[piece], like.point)
    return moved(a, b, -margin(pieces, piece))


@routine
def _if_held(like: Probe, holder: Pieces, fill: int, pieces: Pieces, piece: int) -> Meeting:
    """Outlines that do not meet are wholly inside each other or wholly apart, so one point tells."""
    if holder.hollow or is_fill(pieces, piece):
        return math.inf, like.point
    anchor = anchor_of(like, pieces, piece)
    return 0.0 if fill_holds(holder, fill, place_of(like, anchor)) else math.inf, anchor


@kernel
def _between_boxes(pair: Pair, like: Vector) -> Meeting:
    (low, high), (least, most) = ends(pair.first.geometry[pair.own], like), ends(pair.second.geometry[pair.other], like)
    gap = larger(larger(subtract(least, high), subtract(low, most)), uniform(0.0, like))
    return rank_of(gap, pair.metric), smaller(larger(least, low), high)


@earth_only(planar=lambda like, pair, reach: _off_the_earth(like, pair, like.point, reach))
def _between_outlines(like: Probe, pair: Pair, reach: float) -> Meeting:
    return between_caps(like, pair)


@kernel
def _off_the_earth(like: Probe, pair: Pair, vector: Vector, reach: float) -> Meeting:
    first, own, second, other, metric = pair
    kinds = first.kinds[own], second.kinds[other]
    if kinds[0] == POINTS:
        point = read(first.geometry[own], 0, vector)
        return rank_of(offset_from(second, other, point, metric), metric), point
    if kinds[1] == POINTS:
        point = read(second.geometry[other], 0, vector)
        away = offset_from(first, own, point, metric)
        return rank_of(away, metric), subtract(point, away)
    if kinds[0] == kinds[1] == BOXES:
        return _between_boxes(pair, vector)
    if len(vector) == 2:  # noqa: SIM102, since only a test by itself is decided as it compiles.
        if kinds[0] == kinds[1] == SEGMENTS:
            (a, b), (c, d) = ends(first.geometry[own], vector), ends(second.geometry[other], vector)
            return between_segments(a, b, c, d, metric)
    solid = between_convex(pair, vector, to_norm(reach, metric) * (1 + 1e-9))
    return solid if solid[0] > 0 else between_overlapping(like, pair, solid[1], within_outline)


@routine
def between(like: Probe, first: Pieces, own: int, second: Pieces, other: int, reach: float) -> Meeting:
    """`like` gives the space and the metric. A rank that is above `reach` may come back as infinity."""
    if is_fill(first, own):
        return _if_held(like, first, own, second, other)
    if is_fill(second, other):
        return _if_held(like, second, other, first, own)
    return _between_outlines(like, Pair(first, own, second, other, like.metric), reach)
