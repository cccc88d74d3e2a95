"""Which pieces each point may match."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from geocluster_core.runtime.arrays import Flags, Ints, starts_of
from geocluster_core.runtime.jit import compiled, kernel, routine, signed, unsigned
from geocluster_core.runtime.lanes import each_lane, in_lane
from geocluster_core.search.batch import NO_MATCH
from geocluster_core.search.course import Course
from geocluster_core.search.forest import Forest
from geocluster_core.search.living import NO_BITS, is_set, words_of
from geocluster_core.search.tree import START, STOP, Tree

NO_NUMBERS = np.empty(0, np.int32)
# In place of a row to skip, this less a place in `skip_lists` says where a list starts.
FIRST_LIST = -2


class PieceFilter(NamedTuple):
    """Empty arrays mean no such restriction. Pieces and slots are numbered through the whole forest."""

    # A bit for each row that may match, and for each branch that holds a piece of one.
    rows: Ints = NO_BITS
    slots: Ints = NO_BITS
    # The share of the rows that may match.
    share: float = 1.0
    # Each piece's group. A point matches only the group that it wants, which is `members[starts[g]:starts[g + 1]]`.
    groups: Ints = NO_NUMBERS
    members: Ints = NO_NUMBERS
    starts: Ints = NO_NUMBERS
    # For each point: the group that it wants, and a row that it skips.
    wanted: Ints = NO_NUMBERS
    skipped: Ints = NO_NUMBERS
    # Lists of rows to skip, each as its length and then its rows in order.
    skip_lists: Ints = NO_NUMBERS
    # Each point also skips the rows before its own.
    skips_earlier: bool = False
    course: Course = Course()


def by_rows(forest: Forest, passes: Flags, first: int) -> PieceFilter:
    """The filter for the rows that pass, which count from `first`. It fills whole words, so that another can follow."""
    slots = [NO_BITS]
    for tree in forest.trees:
        before = np.zeros(len(tree.pieces.rows) + 1, np.int32)
        before[1:] = passes[tree.pieces.rows - first]
        before.cumsum(out=before)
        slots.append(np.packbits(before[tree.branches[:, START]] < before[tree.branches[:, STOP]], bitorder="little"))
    share = np.count_nonzero(passes) / max(len(passes), 1)
    return PieceFilter(words_of(passes).view(np.uint8), np.concatenate(slots), share)


def by_groups(groups: Ints, count: int) -> PieceFilter:
    """From each piece's group, which is under `count`, or `NO_MATCH`."""
    members, starts = _sorted_by_group(groups, count)
    return PieceFilter(groups=groups, members=members, starts=starts)


@compiled
def _sorted_by_group(groups: Ints, count: int) -> tuple[Ints, Ints]:
    """A counting sort. Each group's cursor ends up at the next one's start."""
    starts = np.zeros(count + 2, np.int32)
    for group in groups:
        starts[group + 2] += group != NO_MATCH
    for group in range(count):
        starts[group + 2] += starts[group + 1]
    members = np.empty(starts[-1], np.int32)
    for piece, group in enumerate(groups):
        if group != NO_MATCH:
            members[starts[group + 1]] = piece
            starts[group + 1] += 1
    return members, starts[:-1]


def for_points(allowed: PieceFilter, chosen: Any) -> PieceFilter:
    """The filter for some of a batch's points, chosen by a slice or by their numbers."""
    if not differs_by_point(allowed):
        return allowed
    wanted, skipped, headings = (column[chosen] if len(column) else column for column in _by_point(allowed))
    return allowed._replace(wanted=wanted, skipped=skipped, course=allowed.course._replace(headings=headings))


def joined_filters(filters: Sequence[PieceFilter]) -> PieceFilter:
    """For the points of several batches, which have the same restrictions."""
    if not any(map(differs_by_point, filters)):
        return filters[0]
    wanted, skipped, headings = map(np.concatenate, zip(*map(_by_point, filters), strict=True))
    if len(lists := np.concatenate([each.skip_lists for each in filters])):
        shifts = starts_of(np.array([len(each.skip_lists) for each in filters]))
        skipped -= shifts.repeat([len(each.skipped) for each in filters]) * (skipped <= FIRST_LIST)
    course = filters[0].course._replace(headings=headings)
    return filters[0]._replace(wanted=wanted, skipped=skipped, skip_lists=lists, course=course)


def _by_point(allowed: PieceFilter) -> tuple[Any, Any, Any]:
    return allowed.wanted, allowed.skipped, allowed.course.headings


@kernel
def differs_by_point(allowed: PieceFilter) -> bool:
    return len(allowed.wanted) > 0 or len(allowed.skipped) > 0 or len(allowed.course.headings) > 0


@kernel
def is_narrow(allowed: PieceFilter) -> bool:
    """Critics know nothing of filters, so where few rows pass, following them is mostly wasted."""
    return allowed.share < 0.25 or len(allowed.wanted) > 0


@kernel
def suits_descent(allowed: PieceFilter) -> bool:
    return not (is_narrow(allowed) or differs_by_point(allowed))


@kernel
def place_among(numbers: Ints, low: int, high: int, number: int) -> int:
    """The first place from `low` up to `high`, in an ascending run, that holds no less than a number."""
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if numbers[unsigned(middle)] < number else (low, middle)
    return low


@routine
def _is_listed(lists: Ints, skipped: int, row: int) -> bool:
    start = FIRST_LIST - skipped + 1
    return bool(lists[place_among(lists, start, start + lists[start - 1] - 1, row)] == row)


@kernel
def skips(allowed: PieceFilter, point: int, row: int) -> bool:
    if len(allowed.skipped) == 0:
        return False
    skipped = signed(allowed.skipped[unsigned(point)])
    if len(allowed.skip_lists):
        return each_lane(_is_listed, skipped <= FIRST_LIST, (allowed.skip_lists, skipped, row), skipped == row)
    return row <= skipped if allowed.skips_earlier else row == skipped


@kernel
def _group_of(allowed: PieceFilter, point: int) -> int:
    """The points of a packet all want the same."""
    return signed(allowed.wanted[unsigned(in_lane(point, 0))])


@kernel
def admits(allowed: PieceFilter, point: int, row: int, piece: int) -> bool:
    """Apart from `skips`. `piece` is the number in the forest of any piece of the row."""
    in_group = len(allowed.wanted) == 0 or allowed.groups[unsigned(piece)] == _group_of(allowed, point)
    return bool(in_group and is_set(allowed.rows, row))


@kernel
def admits_any(tree: Tree, allowed: PieceFilter, point: int, slot: int) -> bool:
    """Whether a branch holds a piece that the point wants. This keeps a rare filter from walking everywhere."""
    if len(allowed.wanted) == 0:
        return is_set(allowed.slots, tree.first_slot + slot)
    group, branch = _group_of(allowed, point), tree.branches[unsigned(slot)]
    start, stop = tree.first_piece + branch[START], tree.first_piece + branch[STOP]
    if start < stop and allowed.groups[start] == group:
        return True
    last = signed(allowed.starts[group + 1])
    first = place_among(allowed.members, signed(allowed.starts[group]), last, start)
    return bool(first < last and allowed.members[first] < stop)
