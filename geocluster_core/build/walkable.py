"""The least that makes pieces a tree: branches and their boxes. Builds go on from here, and edits stop."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from geocluster_core.build.frame import Domain, domain_around
from geocluster_core.build.hierarchy.branches import branch_out, enclose, mark_single_shapes
from geocluster_core.runtime.arrays import Floats, Ints
from geocluster_core.runtime.direct import direct_for
from geocluster_core.search.proof import blank_critics
from geocluster_core.search.tree import LEAF, MIXED, Tree, no_hidden_layers
from geocluster_core.shapes import families
from geocluster_core.shapes.extents import Extents, extents_of, probe_like
from geocluster_core.shapes.families import Family
from geocluster_core.shapes.forms import Pieces
from geocluster_core.shapes.metrics import METRICS
from geocluster_core.shapes.table import mean_cost, reordered

# A leaf of the walk takes about this many nanoseconds to scan, and has at least and at most so many pieces.
LEAF_COST, SMALLEST_LEAF, LARGEST_LEAF = 26, 4, 20
# A critic that sends every point to child 0.
NO_CRITICS = blank_critics(1), no_hidden_layers(1)


class TreeInput(NamedTuple):
    pieces: Pieces
    extents: Extents
    family: Family | None
    # Roughly the nanoseconds of one distance.
    cost: float
    geographic: bool
    # No shape has pieces both here and in another tree.
    whole: bool = True

    @classmethod
    def of(cls, pieces: Pieces, dimensions: int, geographic: bool, metric: str) -> Self:
        family = families.of_form(type(pieces))
        cost = family.kind.cost if family else mean_cost(pieces, METRICS[metric])
        return cls(pieces, extents_of(pieces, dimensions, geographic), family, cost, geographic)

    def domain(self) -> Domain:
        return domain_around(self.extents.places, self.extents.points, self.geographic)


def corners_of(inputs: Sequence[TreeInput], dimensions: int) -> Floats:
    """The low and high corners of some trees, as places."""
    if len(inputs) == 1:
        return inputs[0].extents.places
    corners = np.concatenate([given.extents.places for given in inputs] or [np.zeros((1, dimensions))])
    return np.array([corners.min(axis=0), corners.max(axis=0)])


def walkable(given: TreeInput, domain: Domain) -> tuple[Tree, Ints]:
    """A tree whose pieces are all one cluster, and the order that it put them in."""
    frame, leaf = domain.frame, round(min(max(LEAF_COST / given.cost, SMALLEST_LEAF), LARGEST_LEAF))
    order, branches = branch_out(given.extents.centres, leaf, frame.origin)
    pieces, count = reordered(given.pieces, order), len(order)
    space = len(frame.origin), given.geographic
    boxes = direct_for(enclose, type(pieces), *space)(branches, pieces, probe_like(*space), frame.anchor, domain.slack)
    if not pieces.one_each:
        mark_single_shapes(branches, pieces.rows)
    if given.family and not given.family.boxed:
        boxes[:] = np.repeat([-math.inf, math.inf], given.family.dimensions)
    clusters = np.array([(LEAF, MIXED, 0, count), *[(LEAF, MIXED, count, count)] * 3], np.int32)
    return Tree(pieces, frame, branches, boxes, clusters, np.arange(count, dtype=np.int32), *NO_CRITICS), order
