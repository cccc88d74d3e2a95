"""A grid of how far the shapes that edits added are, which lets most points ignore them.

A point whose matches in the other trees are nearer than that has its answer already.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from geocluster_core.options import QueryOptions
from geocluster_core.query import engine
from geocluster_core.query.plan import Plan
from geocluster_core.query.request import Request
from geocluster_core.results import IndexInfo
from geocluster_core.runtime.arrays import Floats, Ints
from geocluster_core.runtime.direct import direct_for
from geocluster_core.runtime.jit import compiled, unsigned
from geocluster_core.search.cpu import CpuDriver
from geocluster_core.search.filter import PieceFilter
from geocluster_core.search.forest import Forest
from geocluster_core.shapes.metrics import L2, METRICS, norm_of
from geocluster_core.shapes.vectors import Vector, add, multiply, read, scale, subtract, uniform, unit

CELLS_PER_PIECE, FEWEST_CELLS, MOST_CELLS = 1024, 1 << 12, 1 << 19
# The grid reaches this share of the data's longest side beyond it.
MARGIN = 0.05
# No degree is longer than this, in metres.
DEGREE = 111_700.0
# Covers float32, and how far the Earth's distances may stray from a true metric.
SAFETY = 0.999
# A share of a cell that is more than rounding can move a point.
ROUNDING = 0.01


class Grid(NamedTuple):
    # From each cell's centre to the nearest added shape.
    clearances: Floats
    metric: int
    # For each axis: where the cells start, how many make a unit, how many there are, and at most how long one is.
    low: Vector
    scale: Vector
    counts: Vector
    lengths: Vector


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
        lengths = steps * (DEGREE if info.on_earth else 1) / SAFETY
        vectors = (tuple(map(float, vector)) for vector in (low, 1 / steps, counts, lengths))
        self._grid = Grid((SAFETY * found["distances"][:, 0]).astype(np.float32), METRICS[info.metric], *vectors)

    def disturbed(self, points: Floats, distances: Floats, limit: float) -> Ints:
        """The points for which an added shape may be as near as their last match, and within the limit."""
        chosen: Ints = direct_for(_disturbed, len(self._grid.low))(self._grid, points, distances, limit)
        return chosen


def load_kernel(dimensions: int) -> None:
    grid = Grid(np.empty(0, np.float32), L2, *[(1.0,) * dimensions] * 4)
    _disturbed(grid, np.empty((0, dimensions)), np.empty((0, 1)), 0.0)


def _plan_for(info: IndexInfo) -> Plan:
    return replace(Plan.of(QueryOptions(), info), looks_inside=False)


@compiled
def _disturbed(grid: Grid, points: Floats, distances: Floats, limit: float) -> Ints:
    """A point's clearance is at least its cell's, less its way from the cell's centre."""
    chosen, count = np.empty(len(points), np.int64), 0
    for point in range(len(points)):
        position = multiply(subtract(read(points[point], 0, grid.low), grid.low), grid.scale)
        cell, inside, way = 0, True, uniform(0.0, position)
        for axis in range(len(position)):
            inside &= (position[axis] >= 0) & (position[axis] < grid.counts[axis])
            step = int(min(max(position[axis], 0.0), grid.counts[axis] - 1))
            cell = cell * int(grid.counts[axis]) + step
            way = add(way, scale(unit(axis, way), position[axis] - step - 0.5))
        reach = min(distances[point, distances.shape[1] - 1], limit)
        reach += norm_of(multiply(way, grid.lengths), grid.metric) + ROUNDING * grid.lengths[0]
        chosen[unsigned(count)] = point
        count += not inside & (reach < grid.clearances[unsigned(cell)])
    return chosen[:count]
