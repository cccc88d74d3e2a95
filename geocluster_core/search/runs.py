"""A run of a shape's members, as it walks. A set of its members is a number with a bit for each."""

import math
from typing import NamedTuple

from geocluster_core.runtime.jit import kernel, signed, unsigned
from geocluster_core.search.askers import (
    CELL_BITS,
    LEADING_BITS,
    SEGMENT_BITS,
    Askers,
    extent_between,
    slack_of,
)
from geocluster_core.search.batch import LENIENCY
from geocluster_core.search.bounds import Extent, gap_rank
from geocluster_core.search.living import ones_in
from geocluster_core.shapes.forms import Pieces
from geocluster_core.shapes.kinds.segment import ends
from geocluster_core.shapes.measure import Probe
from geocluster_core.shapes.pairs.between import between
from geocluster_core.shapes.pairs.segments import Meeting


class Run(NamedTuple):
    """`like` gives the space and the metric. A tree's segments are measured as many at a time as `lanes` has."""

    like: Probe
    askers: Askers
    start: int
    # Sets: all its members, and those with each role.
    members: int
    segments: int
    cells: int
    leading: int
    hull: Extent
    slack: float
    lanes: int


@kernel
def run_of(askers: Askers, number: int, like: Probe, lanes: int) -> Run:
    start, stop = signed(askers.runs[unsigned(number)]), signed(askers.runs[unsigned(number + 1)])
    roles, hull = askers.roles[unsigned(number)], ends(askers.run_hulls[unsigned(number)], like.point)
    segments, cells, leading = roles[SEGMENT_BITS], roles[CELL_BITS], roles[LEADING_BITS]
    return Run(like, askers, start, (1 << (stop - start)) - 1, segments, cells, leading, hull, slack_of(hull), lanes)


@kernel
def first_piece(run: Run, members: int) -> int:
    """Of the first member of a set."""
    return signed(run.askers.members[unsigned(run.start + ones_in(~members & (members - 1)))])


@kernel
def but_first(members: int) -> int:
    return members & (members - 1)


@kernel
def own_corners(run: Run, own: int) -> Extent:
    return ends(run.askers.corners[unsigned(own)], run.like.point)


@kernel
def gap_from(run: Run, own: int, extent: Extent) -> float:
    return gap_rank(extent_between(own_corners(run, own)), extent, run.like.metric)


@kernel
def members_near(run: Run, members: int, extent: Extent, reach: float) -> tuple[int, int]:
    """Those of a set whose extents are in reach of another, and those whose extents are nearest to it."""
    near, nearest, least = 0, 0, math.inf
    while members:
        gap, bit = gap_from(run, first_piece(run, members), extent), members & -members
        near |= bit * (gap <= reach * LENIENCY)
        nearest = nearest * (gap >= least) | bit * (gap <= least)
        members, least = but_first(members), min(least, gap)
    return near, nearest


@kernel
def meeting_of(run: Run, own: int, pieces: Pieces, piece: int, reach: float) -> Meeting:
    return between(run.like, run.askers.pieces, own, pieces, piece, reach)
