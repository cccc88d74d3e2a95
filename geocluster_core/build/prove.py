"""Proving a whole tree, within a memory budget."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from geocluster_core.arrays import Floats, Ints
from geocluster_core.build.entries import entry_grid
from geocluster_core.build.frame import MARGIN, Domain
from geocluster_core.build.polytope import box_to, workspace
from geocluster_core.build.recipe import Recipe
from geocluster_core.build.refine import Market, Region, Workshop, divide, refine, worth_cutting
from geocluster_core.build.shortlist import Claim, scratch_for
from geocluster_core.search.tree import BIAS, LINKS, NODE, WALK, WIDTH, Tree, blank_critics, with_critics
from geocluster_core.shapes.extents import extents_of
from geocluster_core.shapes.forms import Pieces
from geocluster_core.shapes.kinds import FILL, SEGMENT
from geocluster_core.threads import each, shares

# A pilot refines one region in this many, to find the price at which all of them fit the budget.
PILOT = 16
GRID_SHARE = 0.08


class Subtree(NamedTuple):
    """What `refine` returns."""

    weights: Floats
    links: Ints
    lists: Ints

    @property
    def bytes(self) -> int:
        return self.weights.nbytes + self.links[1:].nbytes + self.lists[1:].nbytes


class Goal(NamedTuple):
    metric: int
    budget: int
    recipe: Recipe
    # Local coordinates; there may be none.
    sample_queries: Floats
    # Nanoseconds for one distance.
    piece_cost: float


def prove(tree: Tree, domain: Domain, goal: Goal, report: Callable[[float], None]) -> Tree:
    """Give a tree its shortlists."""
    pieces, budget, queries = tree.pieces, goal.budget, goal.sample_queries
    extents = extents_of(pieces, len(domain.size), geographic=len(domain.size) < len(tree.frame.anchor))
    claim = Claim(pieces, extents.boxes, tree.frame, goal.metric, domain.slack, domain.local_slack)
    low, high = domain.to_local(extents.places)
    root = Region(box_to(domain.size), (0.0,) * len(domain.size), _distinct(pieces), False, queries, 1.0, 0, 0)
    # Dear pieces take longer to prove too, so their bytes are priced higher.
    market = Market(
        price=goal.recipe.thrift * float(np.clip(goal.piece_cost / SEGMENT.cost, 1, 4)) / len(root.candidates),
        piece_cost=float(goal.piece_cost),
        low=tuple(low.tolist()),
        high=tuple(high.tolist()),
        data_volume=float(np.maximum(high - low, MARGIN).prod()),
        sampled=len(queries) > 0,
        by_value=goal.recipe.by_value,
    )
    slots, regions = _trained_regions(tree, claim, root, market)
    report(0.2)
    subtrees = _refine_within(claim, regions, market, (1 - GRID_SHARE) * budget, lambda done: report(0.2 + 0.75 * done))
    tree = _grafted(tree, slots, subtrees)
    most_cells = min(GRID_SHARE * budget / 4, 12 * len(tree.critics))
    return tree._replace(grid=entry_grid(tree, domain.size, most_cells))


def _distinct(pieces: Pieces) -> Ints:
    """The pieces that can ever win: of identical ones, only the first in the order of ties."""
    mixed = np.einsum("ij,j->i", pieces.geometry, np.sqrt(np.arange(pieces.geometry.shape[1]) + np.pi))
    order = mixed.argsort()
    level = mixed[order[1:]] == mixed[order[:-1]]
    suspects = np.union1d(order[1:][level], order[:-1][level])
    suspects = suspects[np.lexsort((pieces.parts[suspects], pieces.rows[suspects], mixed[suspects]))]
    earlier, later = suspects[:-1], suspects[1:]
    same = (pieces.geometry[earlier] == pieces.geometry[later]).all(axis=1) & (
        pieces.kinds[earlier] == pieces.kinds[later]
    )
    wins = (pieces.kinds != FILL) | (not pieces.hollow)
    wins[later[same]] = False
    return np.flatnonzero(wins).astype(np.int32)


def _workshop(claim: Claim, region: Region) -> Workshop:
    count = len(region.candidates)
    return Workshop(workspace(len(claim.frame.origin)), scratch_for(claim, count), np.empty(count + 1, np.int32))


def _trained_regions(tree: Tree, claim: Claim, root: Region, market: Market) -> tuple[list[int], list[Region]]:
    """Carry the lists down the trained nodes, linking those on the way. Returns the slots where that stops."""
    level, slots, regions = [(0, root)], [], []
    while level:
        families = each(
            lambda task: divide(claim, task[1], tree.critics[task[0]], market, _workshop(claim, task[1])), level
        )
        parents, level = level, []
        for (parent, _), family in zip(parents, families, strict=True):
            for slot, region in enumerate(family, parent * WIDTH):
                node = tree.clusters[slot, NODE]
                if 0 <= node < tree.trained and worth_cutting(region, market):
                    tree.links[parent, LINKS, slot % WIDTH] = node
                    level.append((int(node), region))
                elif len(region.candidates):
                    slots.append(slot)
                    regions.append(region)
    return slots, regions


def _refine_within(
    claim: Claim, regions: Sequence[Region], market: Market, budget: float, report: Callable[[float], None]
) -> list[Subtree]:
    """Refine every region, at the least price for which the result fits."""

    def refined(some: Sequence[Region], price: float, allowance: float, shown: bool = False) -> list[Subtree]:
        """It stops as soon as it is over the allowance."""
        priced, subtrees = market._replace(price=price), list[Subtree]()
        for share in shares(len(some), max(len(some) // 20, 8)):
            subtrees += each(
                lambda region: Subtree(*refine(claim, region, priced, _workshop(claim, region))), some[share]
            )
            if _size(subtrees) > allowance:
                break
            if shown:
                report(share.stop / len(some))
        return subtrees

    stride = max(1, min(PILOT, len(regions) // 32))
    allowance = budget if stride == 1 else 0.95 * budget / stride
    price, subtrees = _least_price(lambda price: refined(regions[::stride], price, allowance), market.price, allowance)
    while len(subtrees) < len(regions) or _size(subtrees) > budget:
        subtrees, price = refined(regions, price, budget, shown=True), 1.5 * price
    return subtrees


def _size(subtrees: Sequence[Subtree]) -> int:
    return sum(subtree.bytes for subtree in subtrees)


def _least_price(
    refined: Callable[[float], list[Subtree]], price: float, allowance: float
) -> tuple[float, list[Subtree]]:
    """Raise the price until the subtrees fit, then bisect back while much of the allowance is unspent."""
    too_low = price
    while _size(subtrees := refined(price)) > allowance:
        too_low, price = price, 4 * price
    while price > 1.2 * too_low and _size(subtrees) < 0.92 * allowance:
        middle = math.sqrt(price * too_low)
        if _size(tried := refined(middle)) > allowance:
            too_low = middle
        else:
            price, subtrees = middle, tried
    return price, subtrees


def _grafted(tree: Tree, slots: Sequence[int], subtrees: Sequence[Subtree]) -> Tree:
    """The tree with each subtree hung from its slot."""
    critics = blank_critics(tree.trained + sum(len(subtree.links) // WIDTH for subtree in subtrees))
    critics[: tree.trained] = tree.critics
    links = critics.view(np.int32)[:, LINKS]
    node, listed = tree.trained, 0
    for slot, subtree in zip(slots, subtrees, strict=True):
        moved = subtree.links + np.select([subtree.links > WALK, subtree.links < WALK], [node, -listed])
        added = slice(node, node := node + len(moved) // WIDTH)
        links[divmod(slot, WIDTH)], links[added] = moved[0], moved[1:].reshape(-1, WIDTH)
        critics[added, :LINKS] = subtree.weights.reshape(-1, LINKS, BIAS + 1)
        listed += len(subtree.lists) - 1
    shortlists = np.concatenate([tree.shortlists, *(subtree.lists[1:] for subtree in subtrees)])
    return with_critics(tree, critics)._replace(shortlists=shortlists)
