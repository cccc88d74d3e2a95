"""Every shape within a radius. Each tree gives lists, as do the shapes that hold a point, and these are joined."""

from collections.abc import Iterator, Sequence

from geocluster_core.errors import LimitError
from geocluster_core.query.inside import list_containers
from geocluster_core.query.merge import visits
from geocluster_core.query.plan import Plan
from geocluster_core.results import Array
from geocluster_core.search.batch import Batch
from geocluster_core.search.collect import Kept
from geocluster_core.search.driver import Driver, Sink
from geocluster_core.search.filter import PieceFilter
from geocluster_core.search.lists import Copy, Lists, copy_list, sort_list


def all_within(driver: Driver, plan: Plan, batch: Batch, allowed: PieceFilter, most: int | None) -> tuple[Array, Kept]:
    """The offsets of the points' matches, and those with their distances. The batch has no columns."""
    overlap, blocks, total = driver.forest.routed > 1 or plan.looks_inside, list[Lists](), 0
    for found in _sources(driver, plan, batch, allowed, most, hits=overlap or bool(plan.details)):
        blocks += found
        # Where a shape may be in several sources, only their merged lists can be over the limit.
        if most is not None and (total := total + sum(map(_size, found))) > most * (1 + overlap):
            blocks = [_merged(driver, batch, blocks)] if overlap else blocks
            _check(total := sum(map(_size, blocks)), most)
    if overlap:
        blocks = [_merged(driver, batch, blocks)]
    weaves = not overlap and len(driver.forest.trees) > 1
    offsets, lists = _joined(driver, batch, blocks, bool(plan.details), finishes=not weaves, merges=weaves)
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
    if plan.looks_inside:
        yield from ([block] for block in list_containers(driver, plan, batch, allowed))


def _size(lists: Lists) -> int:
    return int((lists.ends - lists.starts).sum())


def _check(count: int, most: int | None) -> None:
    if most is not None and count > most:
        raise LimitError(f"over {most:,} results are within the radius: ask for less at a time")


def _merged(driver: Driver, batch: Batch, blocks: Sequence[Lists]) -> Lists:
    """One list for each point, in order and with each shape once."""
    lists = _joined(driver, batch, blocks, hits=True, finishes=False)[1]
    driver.sweep(sort_list, batch, lists, None)
    return lists


def _joined(
    driver: Driver, batch: Batch, blocks: Sequence[Lists], hits: bool, finishes: bool, merges: bool = False
) -> tuple[Array, Lists]:
    """Each point's lists end to end, and their offsets."""
    types, count = driver.library, len(batch.points)
    sizes = driver.full((count + 1,), 0, types.int64)
    for block in blocks:
        sizes[1:][block.points] += block.ends - block.starts
    offsets = sizes.cumsum(0)
    sizes[:] = offsets
    entries = Kept(*driver.outputs((int(offsets[-1]),), hits))
    lists = Lists(driver.numbers(count, types.int64), offsets[:-1], sizes[:-1], entries)
    for block in blocks:
        # The lists of added trees are mostly empty.
        lines = driver.numbers(len(block.points))[block.ends > block.starts if merges else slice(None)]
        driver.sweep(copy_list, batch, Copy(block, lists, finishes, merges), lines)
    return offsets, lists
