"""The merge: every point visits the trees that can matter to it, nearest first, on whichever device.

Nothing is combined afterwards. Each search resumes from the entries and the reach that the earlier trees left in the
batch, so the collectors that order one tree's pieces order the whole forest's.
"""

import math
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from geocluster_core.query.plan import Plan
from geocluster_core.query.request import Request
from geocluster_core.results import Array
from geocluster_core.search.batch import NO_MATCH, UNBOUNDED, UNLIMITED, Batch, has_shapes
from geocluster_core.search.collect import FEW, Kept
from geocluster_core.search.driver import Driver, Search
from geocluster_core.search.filter import PieceFilter, is_narrow, suits_descent
from geocluster_core.search.learned import follow_critics
from geocluster_core.search.nearest import walk_nearest
from geocluster_core.search.route import NO_TREE, Route, choose_tree, finish
from geocluster_core.search.ties import PIECE_MASK
from geocluster_core.search.tree import START, STOP, Tree


class Visit(NamedTuple):
    tree: int
    # The numbers of the points that go there, or None for all.
    points: Array


def new_batch(driver: Driver, request: Request, columns: int) -> Batch:
    """With nothing found yet."""
    plan, points, types, alone = request.plan, request.points, driver.library, len(driver.forest.trees) == 1
    outputs = driver.outputs((len(points), columns), bool(plan.details) or plan.looks_inside or not alone)
    batch = driver.batch(points, plan.settings, outputs, request.deadline)
    if request.limits is not None:
        batch = batch._replace(limits=request.limits)
    if request.shapes:
        batch = batch._replace(shapes=request.shapes)
    if alone:
        return batch
    batch.rows[:, :1] = NO_MATCH
    return batch._replace(reaches=driver.full((len(points),), UNBOUNDED, types.float64))


def visits(driver: Driver, batch: Batch) -> Iterator[Visit]:
    """Each is to be searched before the next is asked for. After the last, the batch's answers are finished."""
    forest = driver.forest
    yield from [Visit(0, None)] if forest.routed == 1 else _routed(driver, batch)
    yield from (Visit(tree, None) for tree in range(forest.routed, len(forest.trees)))
    if len(forest.trees) != 1 and batch.rows.shape[1]:
        driver.sweep(finish, batch, 0, None)


def _routed(driver: Driver, batch: Batch) -> Iterator[Visit]:
    each, types, waiting = (len(batch.points),), driver.library, driver.numbers(len(batch.points))
    extents = batch.shapes.hulls if has_shapes(batch) else batch.points[:0]
    route = Route(driver.full(each, NO_TREE, types.int16), driver.full(each, -math.inf, types.float64), extents)
    while len(waiting) and driver.forest.routed:
        driver.sweep(choose_tree, batch, route, waiting)
        waiting, this_round = by_tree(driver, waiting, route.trees[waiting])
        yield from this_round


def by_tree(driver: Driver, points: Array, trees: Array) -> tuple[Array, list[Visit]]:
    """From each point's tree or `NO_TREE`: the points that have one, and each tree's share of them."""
    grouped = points[driver.library.argsort(trees, stable=True)]
    ends = list(accumulate(driver.library.bincount(trees - NO_TREE, minlength=1).tolist()))
    shares = [Visit(tree, grouped[start:stop]) for tree, (start, stop) in enumerate(pairwise(ends)) if start < stop]
    return grouped[ends[0] :], shares


def matches_of(driver: Driver, request: Request, points: Array, found: Kept) -> Batch:
    """A batch with one of the points for each match."""
    outputs = found.rows.reshape(-1, 1), found.ranks.reshape(-1, 1), found.hits.reshape(-1, 1)
    return driver.batch(points, request.plan.settings, outputs, request.deadline)


def launch_by_hit(driver: Driver, search: Search, matches: Batch, more: Any) -> None:
    """Run a search for each match, in the tree that has its piece."""
    types, trees = driver.library, driver.forest.trees
    each = [Visit(0, None)] if trees else []
    if len(trees) > 1:
        seams = types.asarray([tree.first_piece for tree in trees[1:]], device=matches.points.device)
        owners = types.searchsorted(seams, matches.hits[:, 0] & PIECE_MASK, side="right")
        each = by_tree(driver, driver.numbers(len(matches.points)), owners)[1]
    for tree, chosen in each:
        driver.launch(search, tree, matches, more, chosen)


def search_forest(driver: Driver, plan: Plan, batch: Batch, allowed: PieceFilter) -> None:
    """Fill in a batch with the k nearest."""
    few, unlimited = plan.options.k <= FEW, batch._replace(probes=UNLIMITED)
    for tree, points in visits(driver, batch):
        if plan.descends and driver.forest.proofs[tree] and suits_descent(allowed):
            driver.descend(tree, batch, allowed, points)
        elif plan.options.mode == "learned" and few and _critics_help(driver.forest.trees[tree], allowed):
            driver.launch(follow_critics, tree, batch, allowed, points)
        elif few:
            driver.launch(walk_nearest, tree, unlimited, allowed, points)
        else:
            driver.gather(tree, unlimited, allowed, points, None)


def _critics_help(tree: Tree, allowed: PieceFilter) -> bool:
    """A tree from an edit is all one cluster. A family that gives no bounds has endless boxes, and no useful walk."""
    is_divided = tree.clusters[0, STOP] - tree.clusters[0, START] < len(tree.members)
    return bool(is_divided and (not is_narrow(allowed) or tree.boxes[0, 0] == -math.inf))
