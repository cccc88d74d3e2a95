"""Joining the lists that several searches gave each point."""

from collections.abc import Sequence

from geocluster_core.results import Array
from geocluster_core.search.batch import Batch
from geocluster_core.search.collect import Kept
from geocluster_core.search.driver import Driver
from geocluster_core.search.lists import Copy, Lists, copy_list, sort_list


def merged(driver: Driver, batch: Batch, blocks: Sequence[Lists]) -> Lists:
    """One list for each point, in order and with each shape once."""
    lists = joined(driver, batch, blocks, hits=True, finishes=False)[1]
    driver.sweep(sort_list, batch, lists, None)
    return lists


def joined(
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
