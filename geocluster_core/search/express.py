"""A simple query for a handful of points, where the call costs far more than the search.

Handing a tree's arrays to compiled code takes longer than a descent, so here they are handed over once.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numba.experimental import structref

from geocluster_core.arrays import Floats, Ints
from geocluster_core.jit import compiled
from geocluster_core.search.batch import OPEN_SIEVE, UNANSWERED, UNLIMITED, Batch, Sieve
from geocluster_core.search.cpu import DRIVERS
from geocluster_core.search.descend import descend
from geocluster_core.search.direct import code_for
from geocluster_core.search.engine import Plan
from geocluster_core.search.tree import Tree
from geocluster_core.search.walk import walk_nearest
from geocluster_core.shapes.checks import is_in_range

# From this many points on, a descent is quicker in tiles.
HANDFUL = 48
_INT64 = np.dtype(np.int64)


@structref.register
class _HeldType(types.StructRef):  # type: ignore[misc]
    pass


class _Held(structref.StructRefProxy):  # type: ignore[misc]
    """A tree in the form that compiled code uses."""


structref.define_proxy(_Held, _HeldType, ["tree", "sieve"])
_walk_each = DRIVERS[walk_nearest]


@compiled
def _hold(tree: Tree, sieve: Sieve) -> Any:
    return _Held(tree, sieve)


@compiled
def _answer(
    held: Any,
    points: Floats,
    rows: Ints,
    distances: Floats,
    metric: int,
    reach: float,
    descends: bool,
) -> bool:
    tree, hits, missed = held.tree, np.empty(rows.shape, np.int32), 0
    batch = Batch(points, metric, reach, 0.0, UNLIMITED, rows, distances, hits)
    left = np.empty(len(points), np.uint32)
    for point in range(len(points)):
        if not is_in_range(points[point], len(tree.frame.origin) < len(tree.frame.anchor)):
            return False
        rows[point, 0], left[missed] = UNANSWERED, point
        missed += not (descends and descend(tree, batch, point))
    if missed:
        _walk_each(tree, batch, held.sieve, left[:missed])
    return True


class Express:
    def __init__(self, tree: Tree) -> None:
        self._held, floats = _hold(tree, OPEN_SIEVE), np.empty((0, 0))
        self._answer = code_for(_answer, self._held, floats, floats.astype(_INT64), floats, 0, 0.0, True)

    def answer(self, points: Floats, plan: Plan) -> tuple[Ints, Floats] | None:
        """Rows and distances, or None if some point is out of range."""
        options, metric, descends, _ = plan
        shape, reach = (len(points), options.k), math.inf if options.max_distance is None else options.max_distance
        rows, distances = np.empty(shape, _INT64), np.empty(shape)
        return (rows, distances) if self._answer(self._held, points, rows, distances, metric, reach, descends) else None
