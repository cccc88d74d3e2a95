"""Every shape within a radius. Each tree gives lists, as do the shapes that hold a point, and these are joined."""

from collections.abc import Iterator

from geocluster_core.errors import LimitError
from geocluster_core.query.holders import list_holders
from geocluster_core.query.inside import list_containers
from geocluster_core.query.lists import joined, merged
from geocluster_core.query.merge import visits
from geocluster_core.query.plan import Plan
from geocluster_core.results import Array
from geocluster_core.search.batch import Batch, has_shapes
from geocluster_core.search.collect import Kept
from geocluster_core.search.driver import Driver, Sink
from geocluster_core.search.filter import PieceFilter
from geocluster_core.search.lists import Copy, Lists, copy_list


def all_within(driver: Driver, plan: Plan, batch: Batch, allowed: PieceFilter, most: int | None) -> tuple[Array, Kept]:
    """The offsets of the points' matches, and those with their distances. The batch has no columns."""
    overlap, blocks, total = driver.forest.routed > 1 or plan.looks_inside, list[Lists](), 0
    for found in _sources(driver, plan, batch, allowed, most, hits=overlap or bool(plan.details)):
        blocks += found
        # Where a shape may be in several sources, only their merged lists can be over the limit.
        if most is not None and (total := total + sum(map(_size, found))) > most * (1 + overlap):
            blocks = [merged(driver, batch, blocks)] if overlap else blocks
            _check(total := sum(map(_size, blocks)), most)
    if overlap:
        blocks = [merged(driver, batch, blocks)]
    weaves = not overlap and len(driver.forest.trees) > 1
    offsets, lists = joined(driver, batch, blocks, bool(plan.details), finishes=not weaves, merges=weaves)
    if weaves:
        driver.sweep(copy_list, batch, Copy(lists, lists._replace(ends=lists.starts + 0), True), None)
    _check(len(lists.entries.rows), most)
    return offsets, lists.entries


def _sources(
    driver: Driver, plan: Plan, batch: Batch, allowed: PieceFilter, most: int | None, hits: bool
) -> Iterator[list[Lists]]:
    """The blocks of lists from each visit to a tree, and then from the shapes that hold a point."""
    found, sizes = list[Lists](), list[int]()

    def take(block: Lists) -> None:
        found.append(block)
        if most is not None:
            sizes.append(_size(block))
            _check(sum(sizes), most)

    for tree, points in visits(driver, batch) if plan.limit >= 0 else ():
        driver.gather(tree, batch, allowed, points, Sink(take, hits))
        yield found
        found, sizes = [], []
    if plan.looks_inside and has_shapes(batch):
        yield [list_holders(driver, plan, batch, allowed)]
    elif plan.looks_inside:
        yield from ([block] for block in list_containers(driver, plan, batch, allowed))


def _size(lists: Lists) -> int:
    return int((lists.ends - lists.starts).sum())


def _check(count: int, most: int | None) -> None:
    if most is not None and count > most:
        raise LimitError(f"over {most:,} results are within the radius: ask for less at a time")
