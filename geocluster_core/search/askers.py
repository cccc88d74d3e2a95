"""Shapes that ask in place of points, as kernels see them."""

from typing import NamedTuple

import numpy as np

from geocluster_core.runtime.arrays import Floats, Ints
from geocluster_core.runtime.direct import direct_for
from geocluster_core.runtime.jit import compiled, kernel, unsigned
from geocluster_core.search.filter import by_groups
from geocluster_core.shapes.earth import on_earth, place_of
from geocluster_core.shapes.extents import box_of, probe_like
from geocluster_core.shapes.fills import is_fill
from geocluster_core.shapes.forms import Pieces
from geocluster_core.shapes.kinds import fill
from geocluster_core.shapes.kinds.segment import ends
from geocluster_core.shapes.measure import Probe
from geocluster_core.shapes.pairs.between import SEGMENTS, anchor_of, in_general
from geocluster_core.shapes.vectors import (
    Vector,
    absolute,
    add,
    larger,
    largest,
    read,
    smaller,
    subtract,
    uniform,
    write,
)

# Extents grow by this share of their coordinates, so that rounding never parts two pieces that touch.
SLACK = 2e-14


class Askers(NamedTuple):
    """An extent is a low corner and then a high one. The last two columns have an entry for each shape."""

    pieces: Pieces
    # The pieces' numbers, shape by shape, and the extent of each of those.
    members: Ints
    extents: Floats
    # Where solid meshes may hold them: a point of each member. Otherwise it has no rows.
    anchors: Floats
    # Where each shape's members start and stop, and their extent.
    spans: Ints
    hulls: Floats

    def some(self, shapes: slice | Ints) -> "Askers":
        return self._replace(spans=self.spans[shapes], hulls=self.hulls[shapes])


def askers_of(pieces: Pieces, count: int, dimensions: int, geographic: bool) -> tuple[Askers, Floats]:
    """For the pieces of so many rows. Also gives a place on each shape, by which neighbours are searched together."""
    pieces, grouped = in_general(pieces, geographic), by_groups(pieces.rows, count)
    axes, spans = 3 if geographic else dimensions, np.column_stack([grouped.starts[:-1], grouped.starts[1:]])
    extents, hulls = np.empty((len(pieces.rows), 2 * axes)), np.zeros((count, 2 * axes))
    askers = Askers(pieces, grouped.members, extents, np.empty((0, axes)), spans, hulls)
    places = np.zeros((count, dimensions))
    direct_for(_measure, dimensions, geographic)(askers, probe_like(dimensions, geographic), places)
    return askers, places


def with_anchors(askers: Askers) -> Askers:
    """In 3D."""
    anchors = np.empty((len(askers.members), 3))
    _find_anchors(askers.pieces, askers.members, probe_like(3, False), anchors)
    return askers._replace(anchors=anchors)


@kernel
def is_plain_segment(pieces: Pieces, piece: int, like: Probe) -> bool:
    is_segment: bool = pieces.kinds[unsigned(piece)] == SEGMENTS
    return is_segment & (len(like.point) == 2) & (not on_earth(like))


@kernel
def extent_of(pieces: Pieces, piece: int, like: Probe) -> tuple[Vector, Vector]:
    if pieces.kinds[unsigned(piece)] == SEGMENTS:
        a, b = ends(pieces.geometry[unsigned(piece)], like.point)
        return smaller(a, b), larger(a, b)
    return box_of(pieces, piece, like)


@compiled
def _measure(askers: Askers, like: Probe, places: Floats) -> None:
    axes = len(like.point)
    for shape in range(len(places)):
        (start, stop), least, most = askers.spans[shape], uniform(np.inf, like.point), uniform(-np.inf, like.point)
        for member in range(start, stop):
            low, high = extent_of(askers.pieces, askers.members[member], like)
            slack = uniform(SLACK * largest(larger(absolute(low), absolute(high))), low)
            low, high = subtract(low, slack), add(high, slack)
            write(askers.extents[member], low)
            write(askers.extents[member, axes:], high)
            least, most = smaller(least, low), larger(most, high)
        if start < stop:
            write(askers.hulls[shape], least)
            write(askers.hulls[shape, axes:], most)
            write(places[shape], place_of(like, add(least, most) if on_earth(like) else least))


@compiled
def _find_anchors(pieces: Pieces, members: Ints, like: Probe, anchors: Floats) -> None:
    for at, piece in enumerate(members):
        if is_fill(pieces, piece):
            write(anchors[at], read(pieces.geometry[piece], fill.CORNERS, like.point))
        else:
            write(anchors[at], anchor_of(like, pieces, piece))
