"""The optional facts about a match: its closest point, its part, and what the line or the surface is like there."""

import math
from typing import NamedTuple

from geocluster_core.runtime.arrays import Floats, Ints
from geocluster_core.runtime.jit import kernel, unsigned
from geocluster_core.search.batch import NO_MATCH, Batch, probe_for
from geocluster_core.search.bearings import bearing_and_side, is_drawn
from geocluster_core.search.memory import Memory
from geocluster_core.search.surfaces import NO_WEIGHTS, normal_of, weights_of
from geocluster_core.search.ties import piece_in
from geocluster_core.search.tree import Tree
from geocluster_core.shapes.earth import earth_only, place_of
from geocluster_core.shapes.fills import is_fill
from geocluster_core.shapes.forms import Pieces, offset, outline_offset
from geocluster_core.shapes.measure import Probe, as_ranked
from geocluster_core.shapes.vectors import Vector, length, read, subtract, uniform, write


class Details(NamedTuple):
    """Outputs with one entry for each match. An array with no rows was not asked for."""

    closest: Floats
    part: Ints
    along: Floats
    bearing: Floats
    side: Ints
    normal: Floats
    barycentric: Floats


def _describe_planar_surface(probe: Probe, pieces: Pieces, piece: int, away: Vector, details: Details, at: int) -> None:
    if len(details.normal):
        write(details.normal[at], normal_of(pieces, piece, probe.point, away))
    if len(details.barycentric):
        write(details.barycentric[at], weights_of(pieces, piece, probe.point, away))


@earth_only(planar=_describe_planar_surface)
def _describe_surface(probe: Probe, pieces: Pieces, piece: int, away: Vector, details: Details, at: int) -> None:
    """The Earth has no surfaces."""


@kernel
def describe(tree: Tree, batch: Batch, details: Details, match: int, memory: Memory) -> None:
    """The batch has a point for each match. One that is no piece of this tree is taken for the inside of a shape."""
    pieces, probe, at = tree.pieces, probe_for(tree.frame, batch, match), unsigned(match)
    piece, closest, part = piece_in(tree, batch.hits[at, 0]), probe.place, NO_MATCH
    along, bearing, side = math.nan, math.nan, 0
    if len(details.normal):
        write(details.normal[at], uniform(math.nan, closest))
    if len(details.barycentric):
        write(details.barycentric[at], NO_WEIGHTS)
    if batch.rows[at, 0] < 0:
        closest = uniform(math.nan, closest)
    elif piece != NO_MATCH and not is_fill(pieces, piece):
        if batch.distances[at, 0] < 0:
            away = outline_offset(pieces, piece, probe.point, probe.metric)
        else:
            away = as_ranked(probe, pieces, piece, offset(pieces, piece, probe.point, probe.metric))
        nearest = subtract(probe.point, away)
        closest = place_of(probe, nearest) if len(details.closest) else closest
        part = pieces.parts[unsigned(piece)] if len(details.part) else part
        if len(details.along) and is_drawn(pieces, piece):
            from_end = length(subtract(nearest, read(pieces.geometry[unsigned(piece)], 0, nearest)))
            along = max(pieces.along[unsigned(piece)] + pieces.turns[unsigned(piece)] * from_end, 0.0)
        if len(details.bearing) + len(details.side) and is_drawn(pieces, piece):
            bearing, side = bearing_and_side(tree, piece, probe, away, memory)
        _describe_surface(probe, pieces, piece, away, details, at)
    if len(details.closest):
        write(details.closest[at], closest)
    if len(details.part):
        details.part[at] = part
    if len(details.along):
        details.along[at] = along
    if len(details.bearing):
        details.bearing[at] = bearing
    if len(details.side):
        details.side[at] = side if batch.distances[at, 0] != 0 else 0
