"""Sorting and selecting entries in place, with no recursion and no branch on the data in the inner loop."""

from geocluster_core.runtime.arrays import Ints
from geocluster_core.runtime.jit import kernel, routine, signed
from geocluster_core.search.collect import Kept, beats, entry_at, improves, set_entry

# Shorter ranges than this are sorted by insertion.
SHORT = 20


@kernel
def _pick(kept: Kept, start: int, stop: int) -> int:
    """The middle one of three entries. They are drawn by a hash, so that no order of input is slow."""
    third, dice = (stop - start) // 3, (start * 2654435761 + stop * 1597334677) >> 8 & 0xFFFF
    first = start + (dice * third >> 16)
    a, b, c = entry_at(kept, first), entry_at(kept, first + third), entry_at(kept, first + 2 * third)
    return first + third * max(int(beats(a, b) == beats(b, c)), 2 * int(beats(a, c) == beats(c, b)))


@kernel
def _insert_each(kept: Kept, start: int, stop: int) -> None:
    for place in range(start + 1, stop):
        entry, at = entry_at(kept, place), place
        while at > start and beats(entry, entry_at(kept, at - 1)):
            set_entry(kept, at, entry_at(kept, at - 1))
            at -= 1
        set_entry(kept, at, entry)


@kernel
def _partition(kept: Kept, start: int, stop: int) -> int:
    """Lomuto's. Returns the pivot's place."""
    picked = _pick(kept, start, stop)
    pivot, below = entry_at(kept, picked), start
    set_entry(kept, picked, entry_at(kept, stop - 1))
    for at in range(start, stop - 1):
        entry = entry_at(kept, at)
        set_entry(kept, at, entry_at(kept, below))
        set_entry(kept, below, entry)
        below += beats(entry, pivot)
    set_entry(kept, stop - 1, entry_at(kept, below))
    set_entry(kept, below, pivot)
    return below


@routine
def sort(kept: Kept, start: int, stop: int, first: int, last: int, ranges: Ints) -> None:
    """Quicksort from `start` up to `stop`, only as far as puts places `first` to `last` right. Ties fall anyhow."""
    top = 0
    while True:
        matters = start <= last and first < stop
        if matters and stop - start >= SHORT:
            pivot = _partition(kept, start, stop)
            # The longer side waits, which bounds the stack.
            if 2 * pivot < start + stop:
                ranges[top], ranges[top + 1], stop = pivot + 1, stop, pivot
            else:
                ranges[top], ranges[top + 1], start = start, pivot, pivot + 1
            top += 2
            continue
        _insert_each(kept, start, stop if matters else start)
        if not top:
            return
        top -= 2
        start, stop = signed(ranges[top]), signed(ranges[top + 1])


@routine
def merge_shapes(kept: Kept, start: int, stop: int, ranges: Ints) -> int:
    """Leave only the nearest piece of each shape. Returns where they stop."""
    # With their columns turned, entries sort by row and then by hit.
    turned = Kept(kept.hits, kept.rows, kept.ranks)  # type: ignore[arg-type]
    sort(turned, start, stop, start, stop, ranges)
    end = start
    for at in range(start, stop):
        entry = entry_at(kept, at)
        is_new = end == start or entry[0] != kept.rows[end - 1]
        end += is_new
        if is_new or improves(entry, entry_at(kept, end - 1)):
            set_entry(kept, end - 1, entry)
    return end
