"""Shapes that ask in place of points, as kernels see them.

A shape's pieces are its *members*. They are cut into *runs* of neighbours, and each run walks a tree as one box.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from geocluster_core.runtime.arrays import Floats, Ints
from geocluster_core.runtime.direct import direct_for
from geocluster_core.runtime.jit import compiled, kernel, signed, unsigned
from geocluster_core.search.bounds import Extent, gap_rank
from geocluster_core.search.filter import by_groups
from geocluster_core.shapes.earth import on_earth, place_of
from geocluster_core.shapes.extents import box_of, probe_like
from geocluster_core.shapes.fills import is_fill
from geocluster_core.shapes.forms import Pieces
from geocluster_core.shapes.kinds import ARC, CELL, KINDS, fill
from geocluster_core.shapes.kinds.segment import ends
from geocluster_core.shapes.measure import Probe
from geocluster_core.shapes.metrics import LINF
from geocluster_core.shapes.pairs.between import BOXES, SEGMENTS, anchor_of, in_general
from geocluster_core.shapes.vectors import (
    absolute,
    add,
    larger,
    largest,
    read,
    scale,
    smaller,
    subtract,
    uniform,
    write,
)

# A run's members each have a bit of one number.
LONGEST_RUN = 60
# Extents grow by this share of their coordinates, so that rounding never parts two pieces that touch.
SLACK = 2e-14
# The columns of a run's roles: its segments; its cells; and the members that do not join the one before, so that a fill
# must test each by itself.
SEGMENT_BITS, CELL_BITS, LEADING_BITS = range(3)
ARCS = KINDS.index(ARC)


class Askers(NamedTuple):
    """A *hull* is a low corner and then a high one. The last two fields have a row for each shape."""

    pieces: Pieces
    # For each piece, two opposite corners of its extent, which for a segment are its ends.
    corners: Floats
    # Each member's piece.
    members: Ints
    # Where solid meshes may hold them, a point of each member. Otherwise it has no rows.
    anchors: Floats
    # Where each run's members start, and then where the last one's stop; and each run's roles and hull.
    runs: Ints
    roles: Ints
    run_hulls: Floats
    # Where each shape's runs start and stop, and its hull.
    spans: Ints
    hulls: Floats

    def some(self, shapes: slice | Ints) -> Askers:
        return self._replace(spans=self.spans[shapes], hulls=self.hulls[shapes])

    def member_spans(self) -> tuple[Ints, Ints]:
        """Where each shape's members start, and how many it has."""
        starts = self.runs[self.spans[:, 0]]
        return starts, self.runs[self.spans[:, 1]] - starts


def askers_of(pieces: Pieces, count: int, dimensions: int, geographic: bool) -> tuple[Askers, Floats]:
    """For the pieces of so many rows. Also gives a place by each shape, so that neighbours are searched in turn."""
    grouped, size, width = by_groups(pieces.rows, count), len(pieces.rows), 2 * (3 if geographic else dimensions)
    pieces, like, places = (
        in_general(pieces, geographic),
        probe_like(dimensions, geographic),
        np.zeros((count, dimensions)),
    )
    has_corners = pieces.geometry.shape[1] == width and stores_corners(pieces.kinds, like).all()
    askers = Askers(
        pieces,
        pieces.geometry if has_corners else np.empty((size, width)),
        grouped.members,
        np.empty((0, 3)),
        np.empty(size + 1, np.int32),
        np.empty((size, 3), np.int64),
        np.empty((size, width)),
        np.empty((count, 2), np.int32),
        np.zeros((count, width)),
    )
    runs = direct_for(_arrange, dimensions, geographic)(askers, grouped.starts, like, bool(has_corners), places)
    return askers._replace(
        runs=askers.runs[: runs + 1], roles=askers.roles[:runs], run_hulls=askers.run_hulls[:runs]
    ), places


def with_anchors(askers: Askers) -> Askers:
    """In 3D."""
    anchors = np.empty((len(askers.members), 3))
    _find_anchors(askers.pieces, askers.members, probe_like(3, False), anchors)
    return askers._replace(anchors=anchors)


@kernel
def stores_corners(kind: Any, like: Probe) -> Any:
    """Whether a piece's geometry is two opposite corners of its extent."""
    return (kind == SEGMENTS) | (kind == BOXES) | ((kind == CELL) & (len(like.point) == 2))


@kernel
def corners_of(pieces: Pieces, piece: int, like: Probe) -> Extent:
    if stores_corners(pieces.kinds[unsigned(piece)], like):
        return ends(pieces.geometry[unsigned(piece)], like.point)
    return box_of(pieces, piece, like)


@kernel
def extent_between(corners: Extent) -> Extent:
    return smaller(corners[0], corners[1]), larger(corners[0], corners[1])


@kernel
def slack_of(extent: Extent) -> float:
    return SLACK * largest(larger(absolute(extent[0]), absolute(extent[1])))


@kernel
def grown(extent: Extent, slack: float) -> Extent:
    return subtract(extent[0], uniform(slack, extent[0])), add(extent[1], uniform(slack, extent[1]))


@kernel
def _union(first: Extent, second: Extent) -> Extent:
    return smaller(first[0], second[0]), larger(first[1], second[1])


@kernel
def _write_hull(row: Floats, extent: Extent) -> None:
    low, high = grown(extent, slack_of(extent))
    write(row, low)
    write(row[len(low) :], high)


@kernel
def _share_an_end(first: Extent, second: Extent) -> bool:
    (a, b), (c, d) = first, second
    to_c = min(largest(absolute(subtract(a, c))), largest(absolute(subtract(b, c))))
    return min(to_c, largest(absolute(subtract(a, d))), largest(absolute(subtract(b, d)))) == 0


@kernel
def _write_run(askers: Askers, run: int, start: int, roles: tuple[int, int, int], hull: Extent) -> None:
    askers.runs[unsigned(run)] = start
    write(askers.roles[unsigned(run)], roles)
    _write_hull(askers.run_hulls[unsigned(run)], hull)


@compiled
def _arrange(askers: Askers, starts: Ints, like: Probe, has_corners: bool, places: Floats) -> int:
    """Fill in all that follows from the members, which start at `starts` for each shape. Returns the number of runs."""
    pieces, axes, count = askers.pieces, len(like.point), 0
    nothing = uniform(math.inf, like.point), uniform(-math.inf, like.point)
    for piece in range(0 if has_corners else len(askers.corners)):
        first, second = corners_of(pieces, piece, like)
        write(askers.corners[piece], first)
        write(askers.corners[piece, axes:], second)
    for shape in range(len(places)):
        start, stop = signed(starts[shape]), signed(starts[shape + 1])
        askers.spans[shape, 0], whole, before = count, nothing, nothing
        while start < stop:
            member, hull, segments, cells, leading = start, nothing, 0, 0, 0
            while member < min(stop, start + LONGEST_RUN):
                piece = unsigned(askers.members[unsigned(member)])
                extent = extent_between(ends(askers.corners[piece], like.point))
                if member > start and gap_rank(hull, extent, LINF) > 0:
                    break
                kind, bit = pieces.kinds[piece], 1 << (member - start)
                is_drawn = kind == (ARCS if on_earth(like) else SEGMENTS)
                drawn = ends(pieces.geometry[piece], like.point) if is_drawn else nothing
                segments |= bit * (kind == SEGMENTS)
                cells |= bit * (kind == CELL and not pieces.hollow)
                leading |= bit * (not (is_fill(pieces, piece) or (is_drawn and _share_an_end(before, drawn))))
                member, hull, before = member + 1, _union(hull, extent), drawn
            _write_run(askers, count, start, (segments, cells, leading), hull)
            start, whole, count = member, _union(whole, hull), count + 1
        askers.spans[shape, 1] = count
        if starts[shape] < stop:
            _write_hull(askers.hulls[shape], whole)
            write(places[shape], place_of(like, scale(add(whole[0], whole[1]), 0.5)))
    askers.runs[count] = len(askers.members)
    return count


@compiled
def _find_anchors(pieces: Pieces, members: Ints, like: Probe, anchors: Floats) -> None:
    for at, piece in enumerate(members):
        if is_fill(pieces, piece):
            write(anchors[at], read(pieces.geometry[piece], fill.CORNERS, like.point))
        else:
            write(anchors[at], anchor_of(like, pieces, piece))
