"""Collectors: what a search does with each piece in reach.

A collector keeps entries in the point's own outputs, and returns how many it holds and the rank beyond
which it wants no more.
"""

import math
from typing import NamedTuple

from geocluster_core.arrays import Floats, Ints
from geocluster_core.jit import kernel, routine, unsigned
from geocluster_core.search.batch import NO_MATCH, OVERFLOW, Batch
from geocluster_core.shapes.forms import Pieces
from geocluster_core.shapes.measure import Probe, distance_at, precedes

# Rounding may never prune a piece that ties.
LENIENCY = 1 + 1e-12
RECALL = 32


class Kept(NamedTuple):
    rows: Ints
    ranks: Floats
    hits: Ints


@kernel
def kept_for(batch: Batch, point: int) -> Kept:
    return Kept(batch.rows[point], batch.distances[point], batch.hits[point])


@kernel
def _put(kept: Kept, at: int, row: int, rank: float, hit: int) -> None:
    place = unsigned(at)
    kept.rows[place], kept.ranks[place], kept.hits[place] = row, rank, hit


@kernel
def _move(kept: Kept, source: int, target: int) -> None:
    place = unsigned(source)
    _put(kept, target, kept.rows[place], kept.ranks[place], kept.hits[place])


@kernel
def _beats(pieces: Pieces, rank: float, piece: int, kept: Kept, at: int) -> bool:
    theirs = kept.ranks[unsigned(at)]
    return bool(rank < theirs or (rank == theirs and precedes(pieces, piece, kept.hits[at])))


@kernel
def holds_nearer(kept: Kept, count: int, row: int, rank: float) -> bool:
    """Whether one of the latest entries has this shape at a lower rank. Its other pieces can then be passed over."""
    nearer = False
    for at in range(max(count - RECALL, 0), count):
        nearer |= (kept.rows[unsigned(at)] == row) & (kept.ranks[unsigned(at)] * LENIENCY < rank)
    return nearer


@kernel
def keep_nearest(pieces: Pieces, kept: Kept, count: int, piece: int, rank: float) -> tuple[int, float]:
    """Keep the nearest piece of each of the k nearest shapes, in order."""
    k, row, at = len(kept.rows), pieces.rows[piece], count
    for entry in range(0 if pieces.one_each else count):
        at = entry if kept.rows[entry] == row else at
    fresh = at == count and count < k
    at = min(at, k - 1)
    if fresh or _beats(pieces, rank, piece, kept, at):
        while at > 0 and _beats(pieces, rank, piece, kept, at - 1):
            _move(kept, at - 1, at)
            at -= 1
        _put(kept, at, row, rank, piece)
    count += fresh
    return count, kept.ranks[k - 1] if count == k else math.inf


@kernel
def keep_all(pieces: Pieces, kept: Kept, count: int, piece: int, rank: float) -> tuple[int, float]:
    """Keep every piece, unsorted. When full, merge each shape's pieces; give up if that frees too little."""
    if count == len(kept.rows):
        count = merge_shapes(pieces, kept, count)
        if 2 * count > len(kept.rows):
            return OVERFLOW, -math.inf
    _put(kept, count, pieces.rows[piece], rank, piece)
    return count + 1, math.inf


@routine
def merge_shapes(pieces: Pieces, kept: Kept, count: int) -> int:
    """Leave only the nearest piece of each shape."""
    if pieces.one_each:
        return count
    sort(kept, count, False)
    shapes = 0
    for at in range(count):
        if shapes == 0 or kept.rows[at] != kept.rows[shapes - 1]:
            _move(kept, at, shapes)
            shapes += 1
        elif _beats(pieces, kept.ranks[at], kept.hits[at], kept, shapes - 1):
            _move(kept, at, shapes - 1)
    return shapes


@routine
def sort(kept: Kept, count: int, by_rank: bool) -> None:
    """Shell sort, which needs no stack: by row, or by rank and then row."""
    gap = 1
    while gap < count // 3:
        gap = 3 * gap + 1
    while gap > 0:
        for start in range(gap, count):
            row, rank, hit, at = kept.rows[start], kept.ranks[start], kept.hits[start], start
            while at >= gap:
                decided = by_rank and rank != kept.ranks[at - gap]
                if not (rank < kept.ranks[at - gap] if decided else row < kept.rows[at - gap]):
                    break
                _move(kept, at - gap, at)
                at -= gap
            _put(kept, at, row, rank, hit)
        gap //= 3


@kernel
def finish(kept: Kept, count: int, probe: Probe, max_distance: float) -> None:
    """Turn sorted ranks into distances, and pad the rest."""
    for at in range(len(kept.rows)):
        distance = distance_at(kept.ranks[at], probe) if at < count else math.inf
        if at < count and distance <= max_distance:
            kept.ranks[at] = distance
        else:
            _put(kept, at, NO_MATCH, math.inf, NO_MATCH)
