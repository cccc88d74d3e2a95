"""Lists of any length, one for each of some points, as a radius gives. They are joined by copying."""

from typing import NamedTuple

from geocluster_core.runtime.arrays import Ints
from geocluster_core.runtime.jit import kernel, unsigned
from geocluster_core.search.batch import Batch
from geocluster_core.search.collect import Kept, entries_of, entry_at, keep, kept_for
from geocluster_core.search.forest import Overview
from geocluster_core.search.memory import Memory
from geocluster_core.search.sorting import merge_shapes, sort
from geocluster_core.search.ties import precedes
from geocluster_core.shapes.measure import distance_at, probe_in


class Lists(NamedTuple):
    """No point has two lists. Hits may be left out, as no rows. A negative rank is a depth, as a distance."""

    points: Ints
    starts: Ints
    ends: Ints
    entries: Kept


class Copy(NamedTuple):
    source: Lists
    # A list for each point of the batch, in order.
    target: Lists
    # Ranks become distances.
    finishes: bool
    # The source and the target are in order and share no shape, and the target stays in order.
    merges: bool = False


@kernel
def append(source: Kept, start: int, end: int, target: Kept, at: int) -> int:
    """Copy some entries to `at`, and return where they end there."""
    for place in range(start, end):
        here, there = unsigned(place), unsigned(at + place - start)
        target.rows[there], target.ranks[there] = source.rows[here], source.ranks[here]
        if len(target.hits):
            target.hits[there] = source.hits[here]
    return at + end - start


@kernel
def _weave(source: Kept, start: int, end: int, target: Kept, first: int, stop: int) -> None:
    """Put entries among the target's from `first` up to `stop`, working backward so that none is overwritten."""
    for place in range(end - 1, start - 1, -1):
        rank, row, ahead = source.ranks[place], source.rows[place], place - start
        while stop > first and precedes(rank, row, target.ranks[stop - 1], target.rows[stop - 1]):
            stop -= 1
            append(target, stop, stop + 1, target, stop + ahead + 1)
        append(source, place, place + 1, target, stop + ahead)


@kernel
def copy_list(forest: Overview, batch: Batch, copy: Copy, line: int, memory: Memory) -> None:
    """Add a list to the end of its point's."""
    (source, target, finishes, merges), frame, at = copy, forest.frame, unsigned(line)
    anywhere, point = probe_in(frame, frame.origin, frame.anchor, batch.metric), unsigned(source.points[at])
    first = target.ends[point]
    target.ends[point] = append(source.entries, source.starts[at], source.ends[at], target.entries, first)
    if merges and first > target.starts[point]:
        _weave(source.entries, source.starts[at], source.ends[at], target.entries, target.starts[point], first)
    for place in range(source.ends[at] - source.starts[at] if finishes else 0):
        rank = source.entries.ranks[unsigned(source.starts[at] + place)]
        target.entries.ranks[unsigned(first + place)] = min(rank, 0.0) + distance_at(max(rank, 0.0), anywhere)


@kernel
def keep_list(forest: Overview, batch: Batch, lists: Lists, line: int, memory: Memory) -> None:
    """Put a list's entries, which hold distances, among its point's nearest."""
    point = lists.points[line]
    kept, count = kept_for(batch, point), entries_of(batch, point)
    for at in range(lists.starts[line], lists.ends[line]):
        count = keep(kept, count, entry_at(lists.entries, at), False)


@kernel
def sort_list(forest: Overview, batch: Batch, lists: Lists, line: int, memory: Memory) -> None:
    """Put a list in order, with each shape once."""
    start = lists.starts[line]
    lists.ends[line] = end = merge_shapes(lists.entries, start, lists.ends[line], memory.ranges)
    sort(lists.entries, start, end, start, end, memory.ranges)
