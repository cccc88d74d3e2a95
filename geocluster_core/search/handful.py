"""The k nearest for a handful of points on a CPU, where calling compiled code costs far more than the search.

Handing over a tree's arrays takes longer than a descent, so here they are handed over once, and a tree takes one call.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.experimental import structref

from geocluster_core.runtime.arrays import Floats, Ints
from geocluster_core.runtime.deadline import check_in_time
from geocluster_core.runtime.direct import Direct, direct_for
from geocluster_core.runtime.jit import allocating, compiled, signed
from geocluster_core.search.batch import NO_MATCH, NO_SHAPES, UNBOUNDED, Batch, Settings
from geocluster_core.search.collect import Kept
from geocluster_core.search.course import Course
from geocluster_core.search.cpu import sort_of
from geocluster_core.search.descend import descend
from geocluster_core.search.filter import PieceFilter, suits_descent
from geocluster_core.search.forest import Forest
from geocluster_core.search.living import Living
from geocluster_core.search.loops import loop_of
from geocluster_core.search.nearest import walk_nearest
from geocluster_core.search.proof import Proof, proof_of_nothing
from geocluster_core.search.route import finish_point, renumber_point
from geocluster_core.search.tree import EarthFrame, Frame, Tree

# From this many points on, a descent is quicker in tiles.
HANDFUL = 48


@structref.register
class _HeldType(types.StructRef):  # type: ignore[misc]
    pass


class _Held(structref.StructRefProxy):  # type: ignore[misc]
    """A tree and what goes with it, in the form that compiled code uses."""


structref.define_proxy(_Held, _HeldType, ["tree", "proof", "living", "is_first", "is_last"])
_walk_each = allocating(loop_of(walk_nearest))


@compiled
def _hold(tree: Tree, proof: Proof, living: Living, is_first: bool, is_last: bool) -> Any:
    return _Held(tree, proof, living, is_first, is_last)


@allocating
def _alike_for_all(rows: Ints, slots: Ints, share: float, points: Floats) -> PieceFilter:
    """Handing over the filter's empty arrays would take longer than a descent too."""
    none = slots[:0].view(np.int32)
    course = Course(points[:0], -1.0, rows[:0], rows[:0])
    return PieceFilter(rows, slots, share, none, none, none, none, none, none, len(none) > 0, course)


@compiled
def _search(
    held: Any,
    points: Floats,
    settings: Settings,
    passing: tuple[Ints, Ints, float],
    descends: bool,
    deadline: Floats,
    rows: Ints,
    distances: Floats,
    hits: Ints,
    reaches: Floats,
) -> None:
    """A forest's only tree needs no `hits` and no `reaches`."""
    tree, proof, left, missed = held.tree, held.proof, np.empty(len(points), np.uint32), 0
    batch = Batch(points, *settings, rows, distances, hits, reaches, deadline, reaches[:0], signed(NO_SHAPES))
    allowed, room = _alike_for_all(*passing, points), np.empty(3, np.int64)
    kept = Kept(room[:1], room[1:2].view(np.float64), room[2:])
    for point in range(len(points)):
        if held.is_first and len(reaches):
            rows[point, 0], reaches[point] = NO_MATCH, UNBOUNDED
        left[missed] = point
        missed += not (descends and suits_descent(allowed) and descend(tree, proof, batch, allowed.rows, point, kept))
    if missed:
        _walk_each(tree, batch, allowed, left[:missed])
    for point in range(len(points) if held.is_last else 0):
        if len(reaches):
            finish_point(tree.frame, batch, point)
        if len(held.living.words):
            renumber_point(held.living, batch, point)


_NO_HITS, _NO_REACHES = np.empty((0, 1), np.int64), np.empty(0)


def _held(forest: Forest, number: int) -> tuple[Direct, Any, bool]:
    """A tree's code, the tree as that takes it, and whether it has a proof."""
    tree, proof, ends = forest.trees[number], forest.proofs[number], (number == 0, number == len(forest.trees) - 1)
    hold, search = direct_for(_hold, *sort_of(tree)), direct_for(_search, *sort_of(tree))
    return search, hold(tree, proof or _no_proof(*sort_of(tree)[1:]), forest.living, *ends), proof is not None


@cache
def _no_proof(frame: type[Frame], axes: int) -> Proof:
    """It is never followed, but compiled code needs its type."""
    return proof_of_nothing(frame((0.0,) * axes, (0.0,) * axes, (0.0,) * (3 if frame is EarthFrame else axes)))


class Handful:
    """Every point visits every tree, and all have the same filter and limit."""

    def __init__(self, forest: Forest) -> None:
        self._trees = [_held(forest, number) for number in range(len(forest.trees))]

    def nearest(
        self, points: Floats, k: int, settings: Settings, allowed: PieceFilter, descends: bool, deadline: Floats
    ) -> dict[str, Any]:
        shape = len(points), k
        rows, distances, hits, reaches = np.empty(shape, np.int64), np.empty(shape), _NO_HITS, _NO_REACHES
        if len(self._trees) > 1:
            hits, reaches = np.empty(shape, np.int64), np.empty(len(points))
        for search, held, proven in self._trees:
            search(held, points, settings, allowed[:3], descends and proven, deadline, rows, distances, hits, reaches)
            check_in_time(deadline)
        return {"rows": rows, "distances": distances}
