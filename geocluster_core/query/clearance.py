"""A grid of how far the shapes that edits added are, which lets most points ignore them.

A point whose matches in the other trees are nearer than that has its answer already.
"""

import math
from dataclasses import replace

import numpy as np

from geocluster_core.options import QueryOptions
from geocluster_core.query import engine
from geocluster_core.query.plan import Plan
from geocluster_core.query.request import Request
from geocluster_core.results import IndexInfo
from geocluster_core.runtime.arrays import Floats, Ints
from geocluster_core.runtime.jit import compiled, unsigned
from geocluster_core.search.cpu import CpuDriver
from geocluster_core.search.filter import PieceFilter
from geocluster_core.search.forest import Forest
from geocluster_core.shapes.vectors import Vector

CELLS_PER_PIECE, FEWEST_CELLS, MOST_CELLS = 256, 1 << 12, 1 << 19
# The grid reaches this share of the data's longest side beyond it.
MARGIN = 0.05
# No degree is longer than this, in metres.
DEGREE = 111_700.0
# Covers float32, and how far the Earth's distances may stray from a true metric.
SAFETY = 0.999
NORMS = {"l1": 1, "l2": 2, "linf": math.inf}


def cells_for(forest: Forest) -> int:
    """Making a cell takes about as long as answering a point."""
    pieces = sum(len(tree.pieces.rows) for tree in forest.trees[forest.routed :])
    return min(max(CELLS_PER_PIECE * pieces, FEWEST_CELLS), MOST_CELLS)


class Clearance:
    """For the index's own metric. `bounds` are the data's low and high corners, as places."""

    def __init__(self, forest: Forest, info: IndexInfo, bounds: Floats, threads: int | None) -> None:
        margin = max(MARGIN * np.ptp(bounds, axis=0).max(), 1e-6 * np.abs(bounds).max(), 1e-30)
        low, high = bounds[0] - margin, bounds[1] + margin
        if info.on_earth:
            low, high = np.maximum(low, (-180, -90)), np.minimum(high, (180.001, 90))
        side = (np.prod(high - low) / cells_for(forest)) ** (1 / len(low))
        counts = np.ceil((high - low) / side).astype(np.int64)
        steps = (high - low) / counts
        centres = np.ascontiguousarray(low + steps * (np.indices(tuple(counts)).reshape(len(low), -1).T + 0.5))
        added = zip(forest.trees[forest.routed :], forest.proofs[forest.routed :], strict=True)
        alone = replace(Forest(forest.dimensions, forest.geographic).with_trees(added), added=forest.added - 1)
        found = engine.answer(CpuDriver(alone, threads), Request(centres, _plan_for(info), PieceFilter()))
        radius = np.linalg.norm(steps / 2, NORMS[info.metric]) * (DEGREE if info.on_earth else 1)
        self._least = (SAFETY * found["distances"][:, 0] - radius / SAFETY).astype(np.float32)
        self._grid = tuple(low.tolist()), tuple((1 / steps).tolist()), tuple(counts.astype(float).tolist())

    def disturbed(self, points: Floats, distances: Floats, limit: float) -> Ints:
        """The points for which an added shape may be as near as their last match, and within the limit."""
        return _disturbed(points, distances, limit, self._least, *self._grid)


def load_kernel(dimensions: int) -> None:
    ones = (1.0,) * dimensions
    _disturbed(np.empty((0, dimensions)), np.empty((0, 1)), 0.0, np.empty(0, np.float32), ones, ones, ones)


def _plan_for(info: IndexInfo) -> Plan:
    return replace(Plan.of(QueryOptions(), info), looks_inside=False)


@compiled
def _disturbed(
    points: Floats, distances: Floats, limit: float, least: Floats, low: Vector, scale: Vector, counts: Vector
) -> Ints:
    chosen, count = np.empty(len(points), np.int64), 0
    for point in range(len(points)):
        cell, inside = 0, True
        for axis in range(len(low)):
            position = (points[point, axis] - low[axis]) * scale[axis]
            inside &= (position >= 0) & (position < counts[axis])
            cell = cell * int(counts[axis]) + int(min(max(position, 0.0), counts[axis] - 1))
        chosen[unsigned(count)] = point
        count += not inside & (min(distances[point, distances.shape[1] - 1], limit) < least[unsigned(cell)])
    return chosen[:count]
