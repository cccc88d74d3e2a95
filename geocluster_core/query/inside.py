"""Adding to an answer the shapes that hold each point: for `signed`, and for an index of solid meshes."""

import math
from collections.abc import Callable, Iterator

from geocluster_core.query.plan import Plan
from geocluster_core.results import Array
from geocluster_core.runtime.threads import shares
from geocluster_core.search.batch import NO_MATCH, UNLIMITED, Batch
from geocluster_core.search.collect import Kept
from geocluster_core.search.driver import Driver
from geocluster_core.search.filter import PieceFilter, for_points
from geocluster_core.search.inside import OVERFLOW, Containers, decide, measure_depths, rank_inside, wind
from geocluster_core.search.lists import Lists

# A point starts with room for this many shapes, and this many entries are held at a time.
FIRST_CAPACITY, MOST_ENTRIES = 2, 1 << 20

# Rows, distances and hits.
type Outputs = tuple[Array, Array, Array]


def add_containers(driver: Driver, plan: Plan, batch: Batch, allowed: PieceFilter) -> None:
    """Put them among the k nearest."""

    def nearest(chosen: Array, _: tuple[int, int]) -> Outputs:
        return batch.rows[chosen], batch.distances[chosen], batch.hits[chosen]

    for chosen, outputs in _rounds(driver, plan, batch, allowed, nearest):
        if not isinstance(chosen, slice):
            batch.rows[chosen], batch.distances[chosen], batch.hits[chosen] = outputs


def list_containers(driver: Driver, plan: Plan, batch: Batch, allowed: PieceFilter) -> Iterator[Lists]:
    """Give them as lists of their own."""

    def nothing(_: Array, shape: tuple[int, int]) -> Outputs:
        outputs = driver.outputs(shape, hits=True)
        outputs[0][:] = NO_MATCH
        return outputs

    everyone = driver.numbers(len(batch.points), driver.library.int64)
    for chosen, outputs in _rounds(driver, plan, batch, allowed, nothing):
        count, width = outputs[0].shape
        starts, entries = everyone[:count] * width, Kept(*(column.reshape(-1) for column in outputs))
        yield Lists(everyone[chosen], starts, starts + (outputs[0] >= 0).sum(1), entries)


def _rounds(
    driver: Driver, plan: Plan, batch: Batch, allowed: PieceFilter, start: Callable[[Array, tuple[int, int]], Outputs]
) -> Iterator[tuple[Array, Outputs]]:
    """Some points, as a slice or as numbers, and the outputs that `start` gave for them, with the shapes added.

    Points that too many shapes hold are left as they were, and come again with more room.
    """
    everyone = driver.numbers(len(batch.points), driver.library.int64)
    waiting: list[tuple[Array, int]] = [
        (share, FIRST_CAPACITY) for share in shares(len(everyone), MOST_ENTRIES // FIRST_CAPACITY)
    ]
    while waiting:
        chosen, capacity = waiting.pop()
        points = batch.points[chosen]
        outputs = start(chosen, (len(points), capacity))
        some = driver.batch(points, (batch.metric, math.inf, 0.0, UNLIMITED), outputs, batch.deadline)
        limits = batch.limits[chosen] if len(batch.limits) else batch.limits
        counts = _search(driver, plan, some, for_points(allowed, chosen), limits, capacity)
        yield chosen, outputs
        if len(crowded := everyone[chosen][counts == OVERFLOW]):
            waiting += [
                (crowded[share], 4 * capacity) for share in shares(len(crowded), max(1, MOST_ENTRIES // capacity // 4))
            ]


def _search(driver: Driver, plan: Plan, batch: Batch, allowed: PieceFilter, limits: Array, capacity: int) -> Array:
    """Returns each point's count of entries. A shape may lie in trees that were too far to search, so all are asked."""
    types, shape, trees = driver.library, (len(batch.points), capacity), range(len(driver.forest.trees))
    rows, depths, hits = driver.outputs(shape, hits=True)
    counts, windings = driver.full(shape[:1], 0, types.int32), driver.empty(shape, types.int32)
    found = Containers(counts, rows, windings, depths, hits, allowed, plan.options.signed, plan.limit, limits)
    for tree in trees:
        driver.launch(wind, tree, batch, found, None)
    driver.sweep(decide, batch, found, None)
    for tree in trees if plan.options.signed else ():
        driver.launch(measure_depths, tree, batch, found, None)
    driver.sweep(rank_inside, batch, found, None)
    return counts
