"""A point's way through a forest: the trees in order of their boxes' bounds, while they are in reach, and its end."""

import math
from typing import NamedTuple

from geocluster_core.runtime.arrays import Floats, Ints
from geocluster_core.runtime.jit import kernel, unsigned
from geocluster_core.search.batch import Batch, cutoff_at, first_reach, limit_for, narrowing, probe_for
from geocluster_core.search.bounds import extent_bound
from geocluster_core.search.collect import NO_ENTRY, entries_of, entry_at, finished, kept_for, write_entry
from geocluster_core.search.forest import Overview
from geocluster_core.search.living import Living, row_for_users
from geocluster_core.search.memory import Memory
from geocluster_core.search.tree import Frame
from geocluster_core.shapes.kinds.segment import ends

NO_TREE = -1
# The rows that are renumbered in one step.
RUN = 32


class Route(NamedTuple):
    """For each point: the tree that it was last sent to, and that tree's bound. It starts at minus infinity."""

    trees: Ints
    bounds: Floats
    # Where shapes ask, the extent of each. Otherwise it has no rows.
    extents: Floats


@kernel
def choose_tree(forest: Overview, batch: Batch, route: Route, point: int, memory: Memory) -> None:
    """Send a point to its next tree, or to `NO_TREE` if no other can matter."""
    probe, last, floor = probe_for(forest.frame, batch, point), route.trees[point], route.bounds[point]
    extent = ends(route.extents[point], probe.point) if len(route.extents) else (probe.point, probe.point)
    choice, least = NO_TREE, math.inf
    for tree in range(len(forest.boxes)):
        bound = extent_bound(forest.boxes[tree], forest.frame.anchor, probe, extent)
        if bound < least and (bound > floor or (bound == floor and tree > last)):
            choice, least = tree, bound
    in_reach = least <= cutoff_at(batch.reaches[point], first_reach(batch, point), narrowing(batch))
    route.trees[point], route.bounds[point] = choice if in_reach else NO_TREE, least


@kernel
def finish_point(frame: Frame, batch: Batch, point: int) -> None:
    """After the last tree, turn ranks into distances."""
    probe, count = probe_for(frame, batch, point), entries_of(batch, point)
    for at in range(batch.rows.shape[1]):
        entry = entry_at(kept_for(batch, point), at) if at < count else NO_ENTRY
        write_entry(batch, point, at, finished(entry, probe, limit_for(batch, point)))


@kernel
def renumber_point(living: Living, batch: Batch, point: int) -> None:
    """Give a point's matches the rows that users know them by. Nothing can be looked up by them afterwards."""
    rows = batch.rows[unsigned(point)]
    for at in range(len(rows)):
        rows[at] = row_for_users(living, rows[at])


@kernel
def finish(forest: Overview, batch: Batch, unused: int, point: int, memory: Memory) -> None:
    finish_point(forest.frame, batch, point)


@kernel
def renumber(forest: Overview, batch: Batch, unused: int, run: int, memory: Memory) -> None:
    for point in range(run * RUN, min((run + 1) * RUN, len(batch.rows))):
        renumber_point(forest.living, batch, point)
