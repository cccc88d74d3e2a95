"""From the shapes that a caller asks with to their pieces."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from geocluster_core.runtime.arrays import Floats, spread
from geocluster_core.search.askers import Askers, askers_of, with_anchors
from geocluster_core.shapes.forms import Pieces
from geocluster_core.shapes.groups.group import Block
from geocluster_core.shapes.groups.paths import NO_POLYGON, Paths
from geocluster_core.shapes.kinds import POINT
from geocluster_core.shapes.shape_set import ShapeSet
from geocluster_core.shapes.table import Part, block_of, ends_of_records, tabulate

# A hit has this much room to say which of a shape's pieces lies inside a solid mesh.
MAX_QUERY_PIECES = 1 << 26
CELL_VERTICES = 128


def lone_points(shapes: ShapeSet, dimensions: int) -> Floats | None:
    """If no shape is more than a point, their places, with NaN for those that are null or empty."""
    places, count = np.full((len(shapes), dimensions), np.nan), 0
    for group, first in shapes.groups if len(shapes) else ():
        if not (isinstance(group, Paths) and (group.sizes == 1).all() and (group.polygons == NO_POLYGON).all()):
            return None
        places[first + group.rows] = group.vertices
        count += len(group.rows)
    return places if count == np.count_nonzero(~np.isnan(places[:, 0])) else None


def with_large_cells(shapes: ShapeSet) -> ShapeSet:
    groups = [
        (replace(group, cell_vertices=CELL_VERTICES) if isinstance(group, Paths) else group, first)
        for group, first in shapes.groups
    ]
    return replace(shapes, groups=groups)


def table_of(parts: Sequence[Part], hollow: bool, axes: int) -> Pieces:
    """One table, even of no pieces. None may be of a family."""
    nothing = Part(None, Block(POINT, np.empty((0, axes)), np.arange(0)), 0)
    return tabulate(parts or [nothing], hollow, axes)[0]


def joined_shapes(each: Sequence[Askers], dimensions: int) -> Askers:
    *firsts, count = accumulate((len(askers.spans) for askers in each), initial=0)
    parts, axes = [], each[0].hulls.shape[1] // 2
    for askers, first in zip(each, firsts, strict=True):
        pieces, (starts, sizes) = askers.pieces, askers.member_spans()
        chosen, rows = askers.members[spread(starts, sizes)], np.arange(len(sizes)).repeat(sizes)
        parts.append(Part(None, block_of(pieces, chosen, rows, ends_of_records(pieces)), first))
    table = table_of([part for part in parts if len(part.block.rows)], False, axes)
    askers = askers_of(table, count, dimensions, axes > dimensions)[0]
    return with_anchors(askers) if any(len(askers.anchors) for askers in each) else askers
