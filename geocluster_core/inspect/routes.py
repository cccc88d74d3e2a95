"""The path that the trained critics choose for a place, for evaluating and drawing a tree."""

import numpy as np

from geocluster_core.runtime.arrays import Floats, Ints
from geocluster_core.runtime.jit import compiled
from geocluster_core.search.bounds import box_bound
from geocluster_core.search.critics import highest, trained_scores
from geocluster_core.search.forest import Overview
from geocluster_core.search.tree import LEAF, MAX_DEPTH, NODE, UNITS, WIDTH, Tree, place_at, probe_at, to_local
from geocluster_core.shapes.metrics import L2


@compiled
def nearest_trees(forest: Overview, places: Floats) -> Ints:
    """For each place, the first tree whose box is nearest."""
    trees = np.zeros(len(places), np.int32)
    for row in range(len(places)):
        probe, least = probe_at(forest.frame, places[row], L2), np.inf
        for tree in range(len(forest.boxes)):
            bound = box_bound(forest.boxes[tree], forest.frame.anchor, probe)
            if bound < least:
                trees[row], least = tree, bound
    return trees


@compiled
def routes(tree: Tree, places: Floats) -> Ints:
    """The slot of each place at each trained level, shaped (places, levels). A short path repeats its last."""
    slots, levels = np.empty((len(places), MAX_DEPTH), np.int32), 1
    values = np.empty(2 * UNITS)
    for row in range(len(places)):
        local, node, level = to_local(tree.frame, place_at(tree.frame, places[row])), 0, 0
        while node != LEAF:
            slots[row, level:] = node * WIDTH + highest(trained_scores(tree, node, local, values))
            node, level = tree.clusters[slots[row, level], NODE], level + 1
        levels = max(levels, level)
    return slots[:, :levels]
