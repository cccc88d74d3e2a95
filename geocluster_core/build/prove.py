"""Proving a whole tree, within a memory budget."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from geocluster_core.arrays import Floats, Ints
from geocluster_core.build.entries import entry_grid
from geocluster_core.build.frame import Domain
from geocluster_core.build.polytope import box_to, workspace
from geocluster_core.build.refine import Market, Region, Workshop, divide, refine, worth_cutting
from geocluster_core.build.shortlist import Claim, scratch_for
from geocluster_core.search.tree import BIAS, LINKS, NODE, WALK, WIDTH, Tree, blank_critics, with_critics
from geocluster_core.shapes.forms import Pieces
from geocluster_core.shapes.kinds import FILL, KINDS
from geocluster_core.shapes.metrics import L2
from geocluster_core.threads import each, shares

# A pilot refines one region in this many, to find the price at which all of them fit the budget.
PILOT = 16
GRID_SHARE = 0.15


class Subtree(NamedTuple):
    """What `refine` returns."""

    weights: Floats
    links: Ints
    lists: Ints

    @property
    def bytes(self) -> int:
        return self.weights.nbytes + self.links[1:].nbytes + self.lists[1:].nbytes


def prove(
    tree: Tree, domain: Domain, metric: int, budget: int, thrift: float, report: Callable[[float], None]
) -> Tree:
    """Give a tree its shortlists. `thrift` is the least price of a byte, times the number of pieces."""
    pieces = tree.pieces
    claim = Claim(pieces, tree.frame, metric, domain.slack, domain.local_slack)
    candidates = _distinct(pieces)
    costs = np.array([*(kind.cost for kind in KINDS), 5.0])[pieces.kinds]
    piece_cost = float(costs.mean()) * (1 if metric == L2 else 2)
    market = Market(thrift / len(candidates), piece_cost, float(domain.size.prod()))
    slots, regions = _trained_regions(
        tree, claim, Region(box_to(domain.size), candidates, False, 1.0, 0, 0), market
    )
    report(0.2)
    subtrees = _refine_within(
        claim, regions, market, (1 - GRID_SHARE) * budget, lambda done: report(0.2 + 0.75 * done)
    )
    tree = _grafted(tree, slots, subtrees)
    most_cells = min(GRID_SHARE * budget / 4, 8 * len(tree.critics))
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
    return Workshop(
        workspace(len(claim.frame.origin)), scratch_for(claim, count), np.empty(count + 1, np.int32)
    )


def _trained_regions(
    tree: Tree, claim: Claim, root: Region, market: Market
) -> tuple[list[int], list[Region]]:
    """Carry the lists down the trained nodes, linking those on the way. Returns the slots where that stops."""
    level, slots, regions = [(0, root)], [], []
    while level:
        families = each(
            lambda task: divide(claim, task[1], tree.critics[task[0]], _workshop(claim, task[1])), level
        )
        parents, level = level, []
        for (parent, _), family in zip(parents, families, strict=True):
            for slot, region in enumerate(family, parent * WIDTH):
                node = tree.clusters[slot, NODE]
                if 0 <= node < tree.trained and worth_cutting(region, market, claim.frame.origin):
                    tree.links[parent, LINKS, slot % WIDTH] = node
                    level.append((int(node), region))
                elif len(region.candidates):
                    slots.append(slot)
                    regions.append(region)
    return slots, regions


def _refine_within(
    claim: Claim, regions: Sequence[Region], market: Market, budget: float, report: Callable[[float], None]
) -> list[Subtree]:
    """Refine every region, raising the price until the result fits."""

    def work(number: int) -> Subtree:
        return Subtree(*refine(claim, regions[number], market, _workshop(claim, regions[number])))

    order = np.random.default_rng(0).permutation(len(regions)).tolist()
    done: dict[int, Subtree] = {}
    while len(done) < len(regions):
        for share in shares(len(order), max(8, len(order) // PILOT)):
            done.update(zip(order[share], each(work, order[share]), strict=True))
            spent = sum(subtree.bytes for subtree in done.values())
            expected = spent * len(regions) / len(done)
            if spent > budget or (share.start == 0 and expected > 0.93 * budget):
                market = market._replace(price=market.price * min(expected / (0.85 * budget + 1), 4) ** 2)
                done.clear()
                break
            report(len(done) / len(regions))
    return [done[number] for number in range(len(regions))]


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
