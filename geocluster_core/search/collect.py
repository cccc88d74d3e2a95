"""The collector for a few nearest shapes, which keeps them in order.

A *collector* is what a search does with the pieces in reach. Its `offer` takes one, and returns the reach that is
left. Its `rank_held` tells how near a shape is already known to be, and `would_take` whether an
entry could change anything. The search of a forest's next tree resumes from a collector's entries, so collecting is
also merging.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from geocluster_core.runtime.arrays import Floats, Ints
from geocluster_core.runtime.jit import kernel, method, unsigned
from geocluster_core.runtime.lanes import all_of, any_of, load, select, store, width_of
from geocluster_core.search.batch import NO_MATCH, Batch, first_reach, limit_for
from geocluster_core.search.ties import precedes
from geocluster_core.shapes.measure import Probe, distance_at

# A row, a rank and a hit.
type Entry = tuple[int, float, int]
# How many entries are in use, in the fullest lane, and the reach.
type Held = tuple[int, float]

# The most that are kept in order. More are piled up.
FEW = 64
NO_LIMIT = 2**63 - 1
NO_ENTRY = NO_MATCH, math.inf, NO_MATCH


class Kept(NamedTuple):
    """Working memory with room for k entries: the nearest piece of each of the nearest shapes."""

    rows: Ints
    ranks: Floats
    hits: Ints

    def offer(self, held: Held, entry: Entry, one_each: bool) -> Held:
        count, k = keep(self, held[0], entry, one_each), len(self.rows)
        return count, min(held[1], load(self.ranks, k - 1)) if count == k else held[1]

    def rank_held(self, count: int, row: int, wanted: bool) -> float:
        rank = math.inf
        for at in range(count):
            rank = select(load(self.rows, at) == row, load(self.ranks, at), rank)
        return rank

    def would_take(self, count: int, entry: Entry) -> bool:
        takes = (count < len(self.rows)) | beats(entry, entry_at(self, max(count - 1, 0)))
        for at in range(count):
            own = entry_at(self, at)
            takes = select(own[0] == entry[0], select(improves(own, entry), False, True), takes)
        return takes


offer: Callable[[Any, Held, Entry, bool], Held] = method("offer")
rank_held: Callable[[Any, int, int, bool], float] = method("rank_held")
would_take: Callable[[Any, int, Entry], bool] = method("would_take")


@kernel
def room_for(batch: Batch) -> int:
    return min(batch.rows.shape[1], FEW)


@kernel
def kept_for(batch: Batch, point: int) -> Kept:
    """A lone point's own outputs, as working memory."""
    return Kept(batch.rows[point], batch.distances[point], batch.hits[point])


@kernel
def entry_at(kept: Kept, at: int) -> Entry:
    return load(kept.rows, at), load(kept.ranks, at), load(kept.hits, at)


@kernel
def set_entry(kept: Kept, at: int, entry: Entry) -> None:
    store(kept.rows, at, entry[0])
    store(kept.ranks, at, entry[1])
    store(kept.hits, at, entry[2])


@kernel
def either_entry(condition: bool, a: Entry, b: Entry) -> Entry:
    return select(condition, a[0], b[0]), select(condition, a[1], b[1]), select(condition, a[2], b[2])


@kernel
def beats(entry: Entry, other: Entry) -> bool:
    return precedes(entry[1], entry[0], other[1], other[0])


@kernel
def improves(entry: Entry, other: Entry) -> bool:
    """Between two pieces of one shape."""
    return precedes(entry[1], entry[2], other[1], other[2])


@kernel
def _insert(kept: Kept, top: int, entry: Entry, last: int) -> None:
    """Each entry that is beaten moves up a place, as far as `last`, which is overwritten. No lane's is above `top`."""
    # Lanes seldom agree on a place, and a wrong guess at a branch costs several steps, so they look in strides.
    first, stride = top, 2 * width_of(load(kept.ranks, 0)) - 1
    while first >= stride and any_of(entry[1] <= load(kept.ranks, first - stride)):
        first -= stride
    for at in range(max(first - stride + 1, 0), top + 1):
        here = entry_at(kept, at)
        wins = beats(entry, here) & (at <= last)
        set_entry(kept, at, either_entry(wins, entry, here))
        entry = either_entry(wins, here, entry)


@kernel
def keep(kept: Kept, count: int, entry: Entry, surely_new: bool) -> int:
    """Put an entry in its place, if it beats the last, and its own shape's. An infinite rank is no entry."""
    top = min(count, len(kept.rows) - 1)
    if count == top:
        set_entry(kept, top, NO_ENTRY)
    if surely_new:
        _insert(kept, top, entry, NO_LIMIT)
    else:
        last, own = top, NO_ENTRY
        for at in range(count):
            same = load(kept.rows, at) == entry[0]
            last, own = select(same, at, last), either_entry(same, entry_at(kept, at), own)
        known = improves(own, entry)
        if all_of(known):
            return count
        _insert(kept, top, (entry[0], select(known, math.inf, entry[1]), entry[2]), last)
    return top + any_of(load(kept.ranks, top) < math.inf)


@kernel
def entries_of(batch: Batch, point: int) -> int:
    count = 0
    while count < batch.rows.shape[1] and batch.rows[point, count] >= 0:
        count += 1
    return count


@kernel
def resume(batch: Batch, point: int, kept: Kept) -> Held:
    """Take up what earlier trees left a point."""
    if len(batch.reaches) == 0:
        return 0, first_reach(batch, point)
    rows, ranks, hits = batch.rows[unsigned(point)], batch.distances[unsigned(point)], batch.hits[unsigned(point)]
    count, present = 0, True
    while count < batch.rows.shape[1]:
        present &= rows[count] >= 0
        if not any_of(present):
            break
        set_entry(kept, count, either_entry(present, (rows[count], ranks[count], hits[count]), NO_ENTRY))
        count += 1
    return count, min(batch.reaches[unsigned(point)], first_reach(batch, point))


@kernel
def finished(entry: Entry, probe: Probe, max_distance: float) -> Entry:
    """With a distance in place of the rank, or no entry if that is too far."""
    distance = distance_at(entry[1], probe)
    return either_entry(distance <= max_distance, (entry[0], distance, entry[2]), NO_ENTRY)


@kernel
def write_entry(batch: Batch, point: int, at: int, entry: Entry) -> None:
    batch.rows[unsigned(point)][at], batch.distances[unsigned(point)][at] = entry[0], entry[1]
    if len(batch.hits):
        batch.hits[unsigned(point)][at] = entry[2]


@kernel
def conclude(batch: Batch, point: int, kept: Kept, held: Held, probe: Probe) -> None:
    """End a point's search of one tree: with its answer, or with what the next tree resumes from."""
    (count, reach), is_last = held, len(batch.reaches) == 0
    for at in range(batch.rows.shape[1]):
        entry = entry_at(kept, at) if at < count else NO_ENTRY
        write_entry(batch, point, at, finished(entry, probe, limit_for(batch, point)) if is_last else entry)
    if not is_last:
        batch.reaches[unsigned(point)] = reach
