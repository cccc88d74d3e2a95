"""Proving a whole tree, within a memory budget."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from geocluster_core.arrays import Floats, Ints
from geocluster_core.build.demand import Demand
from geocluster_core.build.entries import entry_grid
from geocluster_core.build.frame import MARGIN, Domain
from geocluster_core.build.polytope import box_to, workspace
from geocluster_core.build.recipe import Recipe
from geocluster_core.build.refine import Market, Region, Workshop, divide, refine, worth_cutting
from geocluster_core.build.survey import Claim, scratch_for
from geocluster_core.search.tree import BIAS, LINKS, NODE, WALK, WIDTH, Tree, blank_critics, with_critics
from geocluster_core.shapes.forms import Pieces
from geocluster_core.shapes.kinds import FILL, SEGMENT
from geocluster_core.threads import each, shares

# Regions are refined in about this many rounds, of at least so many regions.
ROUNDS, SMALLEST_ROUND = 40, 16
# A round that takes more than this many times its share of the budget is done again.
OVERSPENT = 1.5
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
    demand: Demand
    # Nanoseconds for one distance.
    piece_cost: float


def prove(tree: Tree, domain: Domain, goal: Goal, report: Callable[[float], None]) -> Tree:
    """Give a tree its shortlists."""
    pieces, budget, (queries, uniform, (low, high)) = tree.pieces, goal.budget, goal.demand
    claim = Claim(pieces, tree.frame, goal.metric, domain.slack, domain.local_slack)
    root = Region(box_to(domain.size), (0.0,) * len(domain.size), _distinct(pieces), False, queries)
    # Dear pieces take longer to prove too, so their bytes are priced higher.
    market = Market(
        price=goal.recipe.thrift * float(np.clip(goal.piece_cost / SEGMENT.cost, 1, 3)) / len(root.candidates),
        piece_cost=float(goal.piece_cost),
        low=tuple(low.tolist()),
        high=tuple(high.tolist()),
        data_volume=float(np.maximum(high - low, MARGIN).prod()),
        uniform=uniform if goal.recipe.by_value else 1.0,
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
        families = each(lambda task: divide(claim, task[1], tree.critics[task[0]], _workshop(claim, task[1])), level)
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
    """Refine every region, in rounds that each sample the whole. What one spends sets the next one's price."""
    order, subtrees, price = np.random.default_rng(0).permutation(len(regions)), list[Subtree](), market.price

    def refined(task: tuple[Region, Market]) -> Subtree:
        return Subtree(*refine(claim, *task, _workshop(claim, task[0])))

    for share in shares(len(regions), max(len(regions) // ROUNDS, SMALLEST_ROUND)) if regions else ():
        fair = budget * (share.stop - share.start) / (len(regions) - share.start)
        while len(subtrees) < share.stop:
            tried = each(refined, [(regions[number], market._replace(price=price)) for number in order[share]])
            spent = sum(subtree.bytes for subtree in tried)
            ratio = float(np.clip((spent + 1) / (fair + 1), 0.5, 8))
            if spent <= min(budget, OVERSPENT * fair):
                subtrees, budget, price = subtrees + tried, budget - spent, max(market.price, price * ratio)
            else:
                # Bytes fall about as the root of the price.
                price *= max(ratio**2, 1.2)
        report(share.stop / len(regions))
    return [subtrees[place] for place in order.argsort()]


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
