"""The collector for many shapes: all those within a radius, or the k nearest for a large k.

Entries are piled up as they come, and sorted once. For the k nearest, a pile has room for twice as many, and a
selection halves it whenever it fills. Most radii hold few shapes, so their first entries are kept in order instead.
"""

import math
from typing import NamedTuple

from geocluster_core.runtime.arrays import Floats, Ints
from geocluster_core.runtime.jit import kernel, routine, signed, unsigned
from geocluster_core.runtime.lanes import each_lane, for_lanes, select
from geocluster_core.search.batch import Batch, first_reach, limit_for, probe_for
from geocluster_core.search.collect import (
    FEW,
    Entry,
    Held,
    Kept,
    conclude,
    entry_at,
    improves,
    keep,
    rank_held,
    resume,
    set_entry,
    would_take,
)
from geocluster_core.search.filter import PieceFilter
from geocluster_core.search.lists import Lists
from geocluster_core.search.memory import Memory
from geocluster_core.search.nearest import walk_tree
from geocluster_core.search.sorting import merge_shapes, sort
from geocluster_core.search.tree import Tree
from geocluster_core.search.walk import ANY_ROW, Asker
from geocluster_core.shapes.measure import Probe, distance_at

# How many of its latest entries a pile looks through for a shape.
RECALL = 32


class Piles(NamedTuple):
    """Lists that are being filled. The last of their entries belongs to none, and takes what is thrown away."""

    lists: Lists
    # Where each list's room stops; a list with none is left out. One whose end is beyond this says so what it needs.
    stops: Ints
    reaches: Floats
    allowed: PieceFilter


class Pile(NamedTuple):
    """One list, or one for each lane."""

    piles: Piles
    line: int
    # How many shapes are wanted, or 0 for all.
    k: int
    # Entries go here until it is full.
    first: Kept
    ranges: Ints

    def offer(self, held: Held, entry: Entry, one_each: bool) -> Held:
        if held[0] < FEW and not self.k:
            return keep(self.first, held[0], entry, one_each), held[1]
        for_lanes(_add, entry[1] < math.inf, (self, entry, one_each))
        return held[0], min(held[1], self.piles.reaches[unsigned(self.line)])

    def rank_held(self, count: int, row: int, wanted: bool) -> float:
        found = rank_held(self.first, count, row, wanted)
        return found if count < FEW and not self.k else min(found, each_lane(_recall, wanted, (self, row), math.inf))

    def would_take(self, count: int, entry: Entry) -> bool:
        return (count == FEW) | would_take(self.first, count, entry)


@kernel
def _span(pile: Pile) -> tuple[int, int, int]:
    """Where a pile starts, where its entries end, and where its room stops."""
    piles, line = pile.piles, unsigned(pile.line)
    return piles.lists.starts[line], piles.lists.ends[line], piles.stops[line]


@kernel
def _recall(pile: Pile, row: int) -> float:
    (start, end, stop), entries, found = _span(pile), pile.piles.lists.entries, math.inf
    for at in range(max(start, min(end, stop) - RECALL), min(end, stop)):
        found = min(found, select(entries.rows[unsigned(at)] == row, entries.ranks[unsigned(at)], math.inf))
    return found


@routine
def _trim(entries: Kept, start: int, end: int, k: int, in_order: bool, one_each: bool, ranges: Ints) -> int:
    """Leave the k nearest shapes, with the furthest last. Returns where they end."""
    end = end if one_each else merge_shapes(entries, start, end, ranges)
    last = min(end, start + k) - 1 if k else end - 1
    sort(entries, start, end, start if in_order else last, last, ranges)
    return last + 1


@kernel
def _cut_back(pile: Pile, in_order: bool, one_each: bool) -> None:
    (start, end, _), lists = _span(pile), pile.piles.lists
    lists.ends[pile.line] = end = _trim(lists.entries, start, end, pile.k, in_order, one_each, pile.ranges)
    if pile.k and end - start == pile.k:
        pile.piles.reaches[pile.line] = min(pile.piles.reaches[pile.line], lists.entries.ranks[end - 1])


@kernel
def _add(pile: Pile, entry: Entry, one_each: bool) -> None:
    (start, end, stop), entries = _span(pile), pile.piles.lists.entries
    last = min(end, stop) - 1
    if not one_each and last >= start and entries.rows[unsigned(last)] == entry[0]:
        if improves(entry, entry_at(entries, last)):
            set_entry(entries, last, entry)
        return
    set_entry(entries, min(end, stop - 1), entry)
    pile.piles.lists.ends[unsigned(pile.line)] = end + 1
    if end + 1 == stop and (pile.k or not one_each):
        _cut_back(pile, False, one_each)
        # A radius' pile that is still over half full needs more room.
        if 2 * pile.piles.lists.ends[pile.line] > start + stop:
            pile.piles.lists.ends[pile.line] = stop + 1


@kernel
def _add_first(pile: Pile, count: int, probe: Probe, max_distance: float) -> None:
    """Put the kept entries on the pile, in every lane at once."""
    (_, end, stop), entries = _span(pile), pile.piles.lists.entries
    for at in range(count):
        row, found, hit = entry_at(pile.first, at)
        place = unsigned(select(end < stop, end, len(entries.rows) - 1))
        entries.rows[place], entries.ranks[place], entries.hits[place] = row, found, hit
        end += select((found < math.inf) & (distance_at(found, probe) <= max_distance), 1, 0)
    pile.piles.lists.ends[unsigned(pile.line)] = end


@kernel
def _kept_in(pile: Pile) -> Kept:
    (start, _, stop), entries = _span(pile), pile.piles.lists.entries
    return Kept(entries.rows[start:stop], entries.ranks[start:stop], entries.hits[start:stop])


@kernel
def _resume(pile: Pile, batch: Batch, point: int) -> None:
    count, pile.piles.reaches[pile.line] = resume(batch, point, _kept_in(pile))
    pile.piles.lists.ends[pile.line] += count


@kernel
def _conclude(pile: Pile, batch: Batch, point: int, probe: Probe, one_each: bool) -> None:
    _cut_back(pile, True, one_each)
    (start, end, _), lists = _span(pile), pile.piles.lists
    if pile.k:
        conclude(batch, point, _kept_in(pile), (end - start, pile.piles.reaches[pile.line]), probe)
    while end > start and distance_at(lists.entries.ranks[unsigned(end - 1)], probe) > limit_for(batch, point):
        end -= 1
    lists.ends[unsigned(pile.line)] = end


@kernel
def walk_piled(tree: Tree, batch: Batch, piles: Piles, line: int, memory: Memory) -> None:
    """Answer the point of a list. If the batch has no columns, the answer is every shape in reach, left in the list."""
    pile, at = Pile(piles, line, batch.rows.shape[1], memory.kept, memory.ranges), unsigned(line)
    point, (start, _, stop) = signed(piles.lists.points[at]), _span(pile)
    asker, live = Asker(point, probe_for(tree.frame, batch, point), piles.allowed, ANY_ROW), start < stop
    piles.lists.ends[at], piles.reaches[at] = start, select(live, first_reach(batch, point), -1.0)
    for_lanes(_resume, live & (pile.k > 0), (pile, batch, point))
    count = walk_tree(batch, tree, asker, pile, (0, piles.reaches[at]), memory)[0]
    unsorted = (piles.lists.ends[at] > start) | (pile.k > 0)
    _add_first(pile, count, asker.probe, limit_for(batch, point))
    fits = piles.lists.ends[at] <= stop
    enough = max(start + 2 * len(tree.pieces.rows) + FEW + 2, stop + 1)
    piles.lists.ends[at] = min(piles.lists.ends[at], enough)
    for_lanes(_conclude, live & unsorted & fits, (pile, batch, point, asker.probe, tree.pieces.one_each))
