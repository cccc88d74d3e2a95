"""The usual query for a handful of points, where the call costs far more than the search.

Handing a tree's arrays to compiled code takes longer than a descent, so here they are handed over once.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numba.experimental import structref

from geocluster_core.arrays import Floats
from geocluster_core.jit import compiled
from geocluster_core.results import Array
from geocluster_core.search.batch import UNLIMITED, Batch
from geocluster_core.search.descend import descend
from geocluster_core.search.direct import code_for
from geocluster_core.search.tree import Tree
from geocluster_core.shapes.checks import is_in_range

# More points than this are quicker in a tile.
HANDFUL = 48
_INT64 = np.dtype(np.int64)


@structref.register
class _HeldType(types.StructRef):  # type: ignore[misc]
    pass


class _Held(structref.StructRefProxy):  # type: ignore[misc]
    """A tree in the form that compiled code uses."""


structref.define_proxy(_Held, _HeldType, ["tree", "metric"])


@compiled
def _hold(tree: Tree, metric: int) -> Any:
    return _Held(tree, metric)


@compiled
def _descend_each(held: Any, points: Floats, rows: Array, distances: Floats) -> bool:
    tree, hits = held.tree, np.empty((len(points), 1), np.int32)
    batch = Batch(points, held.metric, math.inf, 0.0, UNLIMITED, rows, distances, hits)
    geographic = len(tree.frame.origin) < len(tree.frame.anchor)
    point = 0
    while point < len(points) and is_in_range(points[point], geographic) and descend(tree, batch, point):
        point += 1
    return point == len(points)


class Express:
    def __init__(self, tree: Tree, metric: int) -> None:
        self._held, floats = _hold(tree, metric), np.empty((0, 0))
        self._descend_each = code_for(_descend_each, self._held, floats, floats.astype(np.int64), floats)

    def answer(self, points: Floats) -> tuple[Array, Array] | None:
        """Rows and distances, or None if some point is out of range or needs the walk."""
        shape = len(points), 1
        rows, distances = np.empty(shape, _INT64), np.empty(shape)
        return (rows, distances) if self._descend_each(self._held, points, rows, distances) else None
