"""Cutting a region until its shortlists are short, as far as each cut is worth its memory.

Refinement is a knapsack. A cut's value is the query time that it is expected to save, and its weight is
its bytes. Taking every cut whose value per byte beats one *price* is the greedy solution, and it lets
each region be refined alone.
"""

import math
from typing import NamedTuple

import numpy as np

from geocluster_core.arrays import Floats, Ints
from geocluster_core.build.polytope import Polytope, bounds, child_region
from geocluster_core.build.shortlist import Claim, Scratch, shortlist
from geocluster_core.jit import compiled, kernel
from geocluster_core.search.critics import best_child
from geocluster_core.search.tree import BIAS, INSIDE, LINKS, WALK, WIDTH
from geocluster_core.shapes.measure import precedes
from geocluster_core.shapes.vectors import Vector, read, subtract, write

# Roughly the nanoseconds of one step down, and the bytes of a cut: a critic, and lists for each piece.
STEP_COST, CUT_BYTES, BYTES_PER_PIECE = 4.0, 80, 12
# Float32 holds no finer cuts.
SMALLEST_SIDE = 2.0**-21
# Cuts in a row that may fail to shorten a long list.
MOST_STALLS = 2


class Region(NamedTuple):
    polytope: Polytope
    candidates: Ints
    # The region lies inside the shape of its one candidate.
    inside: bool
    # The user's sample queries that fall in it. Then its share of those or, with none, of the pieces.
    queries: Floats
    mass: float
    depth: int
    stalls: int


class Market(NamedTuple):
    """What decides whether a cut or a list is worth storing."""

    # Nanoseconds saved in the mean query, for each byte.
    price: float
    piece_cost: float
    domain_volume: float
    # Whether the user gave sample queries.
    sampled: bool
    # False cuts every region to one size, whatever that saves.
    by_value: bool


class Workshop(NamedTuple):
    """One thread's working memory."""

    room: tuple[Polytope, Polytope]
    scratch: Scratch
    kept: Ints


@kernel
def _longest(market: Market) -> float:
    """The length of list that takes as long to scan as a walk does."""
    return 60 + 60 / market.piece_cost


@kernel
def _share_of_queries(region: Region, market: Market, like: Vector) -> float:
    """Some queries are expected anywhere alike, and the rest where the mass is."""
    low, high = bounds(region.polytope, like)
    volume = 1.0
    for side in subtract(high, low):
        volume *= side
    uniform = 1.0 if not market.by_value else 0.05 if market.sampled else 0.5
    return uniform * volume / market.domain_volume + (1 - uniform) * region.mass


@compiled
def worth_cutting(region: Region, market: Market, like: Vector) -> bool:
    count = len(region.candidates)
    if count < 2 or region.stalls > MOST_STALLS:
        return False
    if not market.by_value:
        return _share_of_queries(region, market, like) > market.price * BYTES_PER_PIECE
    saved = 0.4 * (min(count, _longest(market)) - 1) * market.piece_cost - STEP_COST
    return _share_of_queries(region, market, like) * saved > market.price * (
        CUT_BYTES + BYTES_PER_PIECE * count
    )


@kernel
def _worth_listing(region: Region, market: Market, like: Vector) -> bool:
    count = len(region.candidates)
    saved = (_longest(market) - count) * market.piece_cost
    return count > 0 and 10 * _share_of_queries(region, market, like) * saved > market.price * (count + 1)


@kernel
def _gather(queries: Floats, first: int, critic: Floats, child: int, like: Vector) -> int:
    """Among the queries from `first` on, move those of one child to the front. Returns where they end."""
    for at in range(first, len(queries)):
        query = read(queries[at], 0, like)
        if best_child(critic, query) == child:
            write(queries[at], read(queries[first], 0, like))
            write(queries[first], query)
            first += 1
    return first


@compiled
def divide(claim: Claim, parent: Region, critic: Floats, market: Market, shop: Workshop) -> list[Region]:
    """The region of each of a critic's children. One that no point reaches has no candidates."""
    like, room, evidence, filled, listed, first = claim.frame.origin, shop.room[0], 0.0, 0, 0, 0
    drafts = []
    for child in range(WIDTH):
        corners, count, nearby = 0, 0, 0
        if child == 0 or critic[child - 1, BIAS] > -math.inf:
            corners = child_region(parent.polytope, critic, child, parent.depth, claim.local_slack, shop.room, like)
        polytope = Polytope(room.vertices[:corners].copy(), room.planes[:corners].copy())
        if corners:
            count, nearby = shortlist(claim, polytope, parent.candidates, shop.kept, shop.scratch)
        last = _gather(parent.queries, first, critic, child, like)
        weight = last - first + 0.5 * (corners > 0) if market.sampled else float(nearby)
        drafts.append((polytope, shop.kept[: abs(count)].copy(), count == INSIDE, parent.queries[first:last], weight))
        evidence, filled, listed, first = evidence + weight, filled + (corners > 0), listed + abs(count), last
    stalls = parent.stalls + 1 if filled > 1 and listed > 0.95 * filled * len(parent.candidates) else 0
    mass, depth = parent.mass / max(evidence, 0.5), parent.depth + 1
    return [
        Region(polytope, candidates, inside, queries, mass * weight, depth, stalls)
        for polytope, candidates, inside, queries, weight in drafts
    ]


@kernel
def _round_middle(low: float, high: float) -> float:
    """The simplest binary fraction in the middle half of a range, so that cuts line up with the grid."""
    step = 1.0
    while math.ceil((0.7 * low + 0.3 * high) / step) * step > 0.3 * low + 0.7 * high:
        step /= 2
    return math.ceil((0.7 * low + 0.3 * high) / step) * step


@kernel
def _compact_cut(polytope: Polytope, critic: Floats, like: Vector) -> bool:
    """Make a critic that halves the longest side, and the next if it is comparable. False if too small."""
    low, high = bounds(polytope, like)
    sides, first = subtract(high, low), 0
    for axis in range(len(like)):
        first = axis if sides[axis] > sides[first] * 1.001 else first
    second = (first + 1) % len(like)
    for axis in range(len(like)):
        second = axis if axis != first and sides[axis] > sides[second] * 1.001 else second
    if sides[first] < SMALLEST_SIDE:
        return False
    critic[:] = 0
    critic[0, first], critic[0, BIAS] = 1, -_round_middle(low[first], high[first])
    critic[1, BIAS] = critic[2, BIAS] = -math.inf
    if sides[second] > 0.4 * sides[first]:
        critic[1, second], critic[1, BIAS] = 1, -_round_middle(low[second], high[second])
        critic[2, first], critic[2, second], critic[2, BIAS] = 1, 1, critic[0, BIAS] + critic[1, BIAS]
    return True


@compiled
def refine(claim: Claim, root: Region, market: Market, shop: Workshop) -> tuple[Floats, Ints, Ints]:
    """Critics, their links and shortlists for a region, numbered as if they were a tree's only ones.

    The first link leads to the region itself.
    """
    like, critic = claim.frame.origin, np.zeros((LINKS, BIAS + 1), np.float32)
    weights = []
    links, lists = [np.int32(WALK)], [np.int32(0)]
    waiting = [(root, 0)]
    while waiting:
        region, link = waiting.pop()
        count = len(region.candidates)
        if worth_cutting(region, market, like) and _compact_cut(region.polytope, critic, like):
            children = divide(claim, region, critic, market, shop)
            if children[0].stalls == 0 or count > _longest(market) / 2:
                links[link] = np.int32(len(links) // WIDTH)
                for weight in critic.flat:
                    weights.append(weight)
                for child in children:
                    waiting.append((child, len(links)))
                    links.append(np.int32(WALK))
                continue
        if _worth_listing(region, market, like):
            links[link] = np.int32(~len(lists))
            lists.append(np.int32(INSIDE if region.inside else count))
            first = len(lists)
            for piece in region.candidates:
                at = len(lists)
                lists.append(piece)
                while at > first and precedes(claim.pieces, int(piece), int(lists[at - 1])):
                    lists[at], at = lists[at - 1], at - 1
                lists[at] = piece
    return np.array(weights), np.array(links), np.array(lists)
