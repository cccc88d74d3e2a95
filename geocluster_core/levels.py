"""The trained levels of a tree: the cluster of each piece, and the region of each place.

A cluster and its region share a number, their slot.
"""

import numpy as np

from geocluster_core.arrays import Floats, Ints
from geocluster_core.search.routes import routes
from geocluster_core.search.tree import NODE, START, WIDTH, Tree

PLACES_AT_ONCE = 2**16


def lineage(tree: Tree) -> Ints:
    """Each trained slot's ancestor at each level, shaped (levels, slots). Further down it is its own."""
    paths: list[list[int]] = []
    leading_to = {0: list[int]()}
    for slot in range(tree.trained * WIDTH):
        paths.append([*leading_to[slot // WIDTH], slot])
        leading_to[int(tree.clusters[slot, NODE])] = paths[-1]
    levels = max(map(len, paths))
    return np.array([path + path[-1:] * (levels - len(path)) for path in paths], np.int32).T


def clusters_of(tree: Tree) -> Ints:
    """The deepest trained slot that holds each piece."""
    slots = np.empty(len(tree.pieces.rows), np.int32)
    for slot, (start, stop) in enumerate(tree.clusters[: tree.trained * WIDTH, START:]):
        slots[start:stop] = slot
    return slots


def regions_at(tree: Tree, places: Floats) -> Ints:
    """The deepest trained slot that the critics choose for each place. Coordinates are the last axis."""
    flat = np.ascontiguousarray(places, np.float64).reshape(-1, places.shape[-1])
    parts = np.array_split(flat, len(flat) // PLACES_AT_ONCE + 1)
    return np.concatenate([routes(tree, part)[:, -1].copy() for part in parts]).reshape(places.shape[:-1])


def raster(corner: Floats, across: Floats, down: Floats, width: int, height: int) -> Floats:
    """The middles of the pixels of a parallelogram, shaped (height, width, dimensions)."""
    columns, rows = (np.arange(width) + 0.5) / width, (np.arange(height) + 0.5) / height
    return corner + columns[:, None] * across + rows[:, None, None] * down
