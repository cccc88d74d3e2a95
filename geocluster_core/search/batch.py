"""What a search reads and writes for each point, and how far it need look."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types

from geocluster_core.runtime.arrays import Floats, Ints
from geocluster_core.runtime.deadline import NEVER
from geocluster_core.runtime.jit import chosen_by_type, kernel, unsigned
from geocluster_core.runtime.lanes import select
from geocluster_core.search.tree import Frame, probe_at
from geocluster_core.shapes.measure import Probe
from geocluster_core.shapes.metrics import to_rank

NO_MATCH = UNLIMITED = -1
# Rounding may never prune a piece that ties.
LENIENCY = 1 + 1e-12
UNBOUNDED = 1e300
NO_LIMITS: Floats = np.empty(0)
# In place of `Askers`, where points ask. A GPU's kernels cannot be given None.
NO_SHAPES = 0

# A batch's metric, max_distance, epsilon and probes.
type Settings = tuple[int, float, float, int]


class Batch(NamedTuple):
    points: Floats
    metric: int
    max_distance: float
    epsilon: float
    # How many clusters of a tree a search may scan, or `UNLIMITED`.
    probes: int
    # Outputs, shaped (points, k). Until a point is done, its distances hold ranks. Hits may be left out, as no rows.
    rows: Ints
    distances: Floats
    hits: Ints
    # The rank beyond which each point wants no more, after the trees so far. Empty where there is only one tree.
    reaches: Floats
    deadline: Floats = NEVER
    # For each point, in place of `max_distance`.
    limits: Floats = NO_LIMITS
    # Where shapes ask, each has one of the points, which only stands for it.
    shapes: Any = NO_SHAPES


def has_shapes(batch: Batch) -> bool:
    return isinstance(batch.shapes, tuple)


def without_shapes(batch: Batch) -> Batch:
    return batch._replace(shapes=NO_SHAPES) if has_shapes(batch) else batch


def for_shapes[Function: Callable[..., Any]](instead: Callable[..., Any]) -> Callable[[Function], Function]:
    """Make a kernel whose first argument is a batch. Where shapes ask, `instead` is compiled in its place."""

    def choose_between(function: Function) -> Function:
        return chosen_by_type(function, lambda batch, *_: function if isinstance(batch[-1], types.Integer) else instead)

    return choose_between


@kernel
def probe_for(frame: Frame, batch: Batch, point: int) -> Probe:
    return probe_at(frame, batch.points[unsigned(point)], batch.metric)


@kernel
def limit_among(limits: Floats, point: int, shared: float) -> float:
    return limits[unsigned(point)] if len(limits) else shared


@kernel
def limit_for(batch: Batch, point: int) -> float:
    """The radius or max_distance, which may be negative."""
    return limit_among(batch.limits, point, batch.max_distance)


@kernel
def first_reach(batch: Batch, point: int) -> float:
    """Finite, so that empty clusters and fills that miss, whose ranks are infinite, are out of reach."""
    limit = limit_for(batch, point)
    return select(limit < 0, -1.0, min(to_rank(limit, batch.metric) * LENIENCY, UNBOUNDED))


@kernel
def narrowing(batch: Batch) -> float:
    """A box is worth entering up to this share of the rank of the last shape that a point holds."""
    return LENIENCY / to_rank(1 + batch.epsilon, batch.metric)


@kernel
def cutoff_at(reach: float, first: float, share: float) -> float:
    """From the reach, `first_reach` and `narrowing`: the highest bound of a box that is worth entering."""
    return select(reach < first, reach * share, first)
