"""Shapes that ask in place of points, as kernels see them.

A shape's pieces are its *members*. They are cut into *runs* of neighbours, and each run walks a tree as one box.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from geocluster_core.runtime.arrays import Floats, Ints
from geocluster_core.runtime.direct import direct_for
from geocluster_core.runtime.jit import compiled, kernel, unsigned
from geocluster_core.runtime.lane_type import LANES
from geocluster_core.runtime.lanes import read_from
from geocluster_core.search.bounds import Extent, gap_rank
from geocluster_core.search.filter import by_groups
from geocluster_core.shapes.earth import on_earth, place_of
from geocluster_core.shapes.extents import box_of, probe_like
from geocluster_core.shapes.fills import is_fill
from geocluster_core.shapes.forms import Pieces
from geocluster_core.shapes.kinds import ARC, KINDS, fill
from geocluster_core.shapes.kinds.segment import ends
from geocluster_core.shapes.measure import Probe
from geocluster_core.shapes.metrics import LINF
from geocluster_core.shapes.pairs.between import BOXES, SEGMENTS, anchor_of, in_general
from geocluster_core.shapes.vectors import (
    Vector,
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

LONGEST_RUN = 3 * LANES
# Extents grow by this share of their coordinates, so that rounding never parts two pieces that touch.
SLACK = 2e-14
# The bits of a member's role: it is a segment; it does not join the member before, so a fill must test it by itself.
IS_SEGMENT, LEADS = 1, 2
ARCS = KINDS.index(ARC)


class Askers(NamedTuple):
    """A *hull* is a low corner and then a high one. The last two fields have a row for each shape."""

    pieces: Pieces
    # For each member: its piece's number; its role; and in a column, two opposite corners of its extent, which for a
    # segment are its ends. The last two run on for `LANES` more, so that a kernel may read past the end.
    members: Ints
    roles: Ints
    corners: Floats
    # Where solid meshes may hold them, a point of each member. Otherwise it has no rows.
    anchors: Floats
    # Where each run's members start, and then where the last one's stop; and each run's hull.
    runs: Ints
    run_hulls: Floats
    # Where each shape's runs start and stop, and its hull.
    spans: Ints
    hulls: Floats

    def some(self, shapes: slice | Ints) -> "Askers":
        return self._replace(spans=self.spans[shapes], hulls=self.hulls[shapes])

    def member_spans(self) -> tuple[Ints, Ints]:
        """Where each shape's members start, and how many it has."""
        starts = self.runs[self.spans[:, 0]]
        return starts, self.runs[self.spans[:, 1]] - starts


def askers_of(pieces: Pieces, count: int, dimensions: int, geographic: bool) -> tuple[Askers, Floats]:
    """For the pieces of so many rows. Also gives a place by each shape, so that neighbours are searched in turn."""
    grouped, size, width = by_groups(pieces.rows, count), len(pieces.rows), 2 * (3 if geographic else dimensions)
    askers = Askers(
        in_general(pieces, geographic),
        grouped.members,
        np.empty(size + LANES, np.int64),
        np.empty((width, size + LANES)),
        np.empty((0, 3)),
        np.empty(size + 1, np.int32),
        np.empty((size, width)),
        np.empty((count, 2), np.int32),
        np.zeros((count, width)),
    )
    askers.roles[size:], askers.corners[:, size:], places = 0, 0, np.zeros((count, dimensions))
    like = probe_like(dimensions, geographic)
    runs = direct_for(_arrange, dimensions, geographic)(askers, grouped.starts, like, places)
    return askers._replace(runs=askers.runs[: runs + 1], run_hulls=askers.run_hulls[:runs]), places


def with_anchors(askers: Askers) -> Askers:
    """In 3D."""
    anchors = np.empty((len(askers.members), 3))
    _find_anchors(askers.pieces, askers.members, probe_like(3, False), anchors)
    return askers._replace(anchors=anchors)


@kernel
def _vector_at(corners: Floats, row: int, member: int, lanes: Any, like: Vector) -> Vector:
    x, y = read_from(corners[row], member, lanes), read_from(corners[row + 1], member, lanes)
    if len(like) == 2:
        return x, y
    return x, y, read_from(corners[row + 2], member, lanes)


@kernel
def corners_at(corners: Floats, member: int, lanes: Any, like: Vector) -> Extent:
    """Of the members from this one on, as many as there are lanes."""
    return _vector_at(corners, 0, member, lanes, like), _vector_at(corners, len(like), member, lanes, like)


@kernel
def corners_of(pieces: Pieces, piece: int, like: Probe) -> Extent:
    kind = pieces.kinds[unsigned(piece)]
    if kind == SEGMENTS or kind == BOXES:  # noqa: SIM109, since Numba would search a tuple.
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


@compiled
def _arrange(askers: Askers, starts: Ints, like: Probe, places: Floats) -> int:
    """Fill in all that follows from the members, which start at `starts` for each shape. Returns the number of runs."""
    pieces, axes, count = askers.pieces, len(like.point), 0
    nothing = uniform(math.inf, like.point), uniform(-math.inf, like.point)
    for shape in range(len(places)):
        askers.spans[shape, 0], whole, hull, before = count, nothing, nothing, nothing
        for member in range(starts[shape], starts[shape + 1]):
            at, piece = unsigned(member), askers.members[unsigned(member)]
            corners, kind = corners_of(pieces, piece, like), pieces.kinds[unsigned(piece)]
            drawn = (
                ends(pieces.geometry[unsigned(piece)], like.point)
                if kind == (ARCS if on_earth(like) else SEGMENTS)
                else nothing
            )
            leads = not (is_fill(pieces, piece) or (drawn[0][0] < math.inf and _share_an_end(before, drawn)))
            askers.roles[at], extent, before = (
                IS_SEGMENT * (kind == SEGMENTS) + LEADS * leads,
                extent_between(corners),
                drawn,
            )
            for axis in range(axes):
                askers.corners[axis, at], askers.corners[axes + axis, at] = corners[0][axis], corners[1][axis]
            if gap_rank(hull, extent, LINF) > 0 or member - askers.runs[count - 1] == LONGEST_RUN:
                if member > starts[shape]:
                    _write_hull(askers.run_hulls[count - 1], hull)
                askers.runs[count], hull, count = member, nothing, count + 1
            hull, whole = _union(hull, extent), _union(whole, extent)
        askers.spans[shape, 1] = count
        if starts[shape] < starts[shape + 1]:
            _write_hull(askers.run_hulls[count - 1], hull)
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
