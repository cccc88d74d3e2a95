"""The descent on a CPU, a tile of points at a time.

One point at a time, the processor waits for each cache miss and guesses each list's length wrongly. Here
each step is a loop over the whole tile with no branch in it, so misses overlap. Pairs of a point and a
simple piece are then copied into columns, where the compiler measures several with each instruction.
"""

import math
from typing import NamedTuple

import numpy as np

from geocluster_core.arrays import Floats, Ints
from geocluster_core.jit import compiled, kernel, unsigned
from geocluster_core.search.batch import Batch
from geocluster_core.search.descend import enter, list_at, settle, step
from geocluster_core.search.prefetch import prefetch
from geocluster_core.search.tree import LONGEST_LIST, Tree, probe_at, to_local
from geocluster_core.shapes.forms import restocked, straight_rank, vector_width
from geocluster_core.shapes.measure import Probe, chord_rank
from geocluster_core.shapes.metrics import L2
from geocluster_core.shapes.vectors import Vector, read, write

# Points in a tile, and pairs in the columns. A power of two would put every column in one cache set.
TILE, PAIRS = 128, 200
# Where a probe's place and its point start, among its numbers.
PLACE, POINT, PROBE = 0, 3, 6


class Seats(NamedTuple):
    """For each point of a tile."""

    links: Ints
    moving: Ints
    # Added to the number of one of its pairs, this gives that pair's place in `shortlists`.
    shifts: Ints
    hits: Ints
    best: Floats
    probes: Floats


class Pairs(NamedTuple):
    seats: Ints
    pieces: Ints
    ranks: Floats
    # A column for each pair.
    points: Floats
    geometry: Floats


@kernel
def _probe_in(tree: Tree, numbers: Floats, metric: int) -> Probe:
    return Probe(read(numbers, PLACE, tree.frame.origin), read(numbers, POINT, tree.frame.anchor), metric)


@kernel
def _local_in(tree: Tree, seats: Seats, seat: int) -> Vector:
    return to_local(tree.frame, read(seats.probes[seat], PLACE, tree.frame.origin))


@kernel
def _reach_leaves(tree: Tree, batch: Batch, points: Ints, seats: Seats) -> None:
    links, moving, count = seats.links, seats.moving, len(points)
    for seat in range(count):
        probe = probe_at(tree.frame, batch.points[points[seat]], batch.metric)
        write(seats.probes[seat, PLACE:], probe.place)
        write(seats.probes[seat, POINT:], probe.point)
        seats.best[seat] = math.inf
    for seat in range(count):
        links[seat], moving[seat] = enter(tree, _local_in(tree, seats, seat)), seat
    while count:
        waiting, count = count, 0
        for seat in moving[:waiting]:
            moving[unsigned(count)] = seat
            count += links[seat] >= 0
            prefetch(tree.critics, max(links[seat], 0))
            prefetch(tree.shortlists, max(~links[seat], 0))
        for seat in moving[:count]:
            links[seat] = step(tree, links[seat], _local_in(tree, seats, seat))


@kernel
def _line_up(tree: Tree, size: int, seats: Seats, advances: Ints) -> int:
    """Number the tile's pairs, and count them. At each pair, `advances` says how many seats to move on."""
    total = 0
    for seat in range(size):
        start, count = list_at(tree, seats.links[seat])
        prefetch(tree.shortlists, start + count - 1)
        seats.shifts[seat] = start - total
        total += count
        seats.moving[seat] = total
    advances[: total + 1] = 0
    for seat in range(size):
        advances[seats.moving[seat]] += 1
    return total


@kernel
def _list_pairs(tree: Tree, seats: Seats, advances: Ints, start: int, count: int, seat: int, pairs: Pairs) -> int:
    """Look up the pairs from `start`. `seat` is that of the pair before; returns that of the last."""
    for pair in range(count):
        seat += advances[unsigned(start + pair)]
        piece = tree.shortlists[unsigned(seats.shifts[unsigned(seat)] + start + pair)]
        pairs.seats[pair], pairs.pieces[pair] = seat, piece
        prefetch(tree.pieces.geometry, piece)
    return seat


@kernel
def _measure(tree: Tree, seats: Seats, count: int, metric: int, pairs: Pairs) -> None:
    width = vector_width(tree.pieces, tree.frame.anchor)
    if width == 0 or metric != L2 or tree.pieces.has_fills:
        for pair in range(count):
            probe = _probe_in(tree, seats.probes[pairs.seats[pair]], metric)
            pairs.ranks[pair] = chord_rank(tree.pieces, pairs.pieces[pair], probe)
        return
    points, in_columns = pairs.points.T, restocked(tree.pieces, pairs.geometry.T)
    for pair in range(count):
        piece = tree.pieces.geometry[pairs.pieces[pair]]
        write(points[unsigned(pair)], read(seats.probes[pairs.seats[pair]], POINT, tree.frame.anchor))
        for column in range(width):
            pairs.geometry[column, pair] = piece[column]
    for pair in range(count):
        pairs.ranks[pair] = straight_rank(in_columns, pair, read(points[unsigned(pair)], 0, tree.frame.anchor), L2)


@kernel
def _keep_best(seats: Seats, count: int, pairs: Pairs) -> None:
    for pair in range(count):
        seat, rank = pairs.seats[pair], pairs.ranks[pair]
        best, hit = seats.best[seat], seats.hits[seat]
        seats.hits[seat] = hit + (pairs.pieces[pair] - hit) * (rank < best)
        seats.best[seat] = min(best, rank)


@compiled
def descend_tiles(tree: Tree, batch: Batch, order: Ints) -> Ints:
    """Answer the points in `order`, and return those that are left for the walk."""
    links, shifts, numbers = np.empty(TILE, np.int32), np.empty(TILE, np.int64), np.empty((4, PAIRS), np.uint32)
    seats = Seats(links, numbers[0], shifts, numbers[1], np.empty(TILE), np.empty((TILE, PROBE)))
    columns = np.empty((3, PAIRS)), np.empty((tree.pieces.geometry.shape[1], PAIRS))
    pairs = Pairs(numbers[2], numbers[3], np.empty(PAIRS), *columns)
    advances, left, missed = np.empty(TILE * LONGEST_LIST + 1, np.uint8), np.empty_like(order), 0
    for first in range(0, len(order), TILE):
        points, size, seat = order[first : first + TILE], min(TILE, len(order) - first), 0
        _reach_leaves(tree, batch, points, seats)
        total = _line_up(tree, size, seats, advances)
        for done in range(0, total, PAIRS):
            count = min(PAIRS, total - done)
            seat = _list_pairs(tree, seats, advances, done, count, seat, pairs)
            _measure(tree, seats, count, batch.metric, pairs)
            _keep_best(seats, count, pairs)
        for seat in range(size):
            probe = _probe_in(tree, seats.probes[seat], batch.metric)
            left[unsigned(missed)] = points[seat]
            missed += not settle(tree, batch, points[seat], links[seat], probe, seats.best[seat], seats.hits[seat])
    return left[:missed]
