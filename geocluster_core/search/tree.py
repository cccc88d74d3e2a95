"""The index as flat arrays. This layout is also the file's.

Nodes are numbered parents first. The first `trained` nodes are the paper's tree: they have both a
critic and clusters. Below them the two part ways. Clusters go on splitting the *pieces*, for the walk;
critics go on cutting *space*, until each region has a short list.
"""

from typing import NamedTuple

import numpy as np

from geocluster_core.arrays import Floats, Ints
from geocluster_core.jit import kernel
from geocluster_core.shapes.earth import locate, wrapped
from geocluster_core.shapes.forms import Pieces
from geocluster_core.shapes.measure import Probe
from geocluster_core.shapes.vectors import Vector, multiply, read, subtract

# The most children of a node. Child `c` of node `n` has the slot `n * WIDTH + c`.
WIDTH = 4
# Clusters nest no deeper than this, so a walk's stack never overflows.
MAX_DEPTH = 42
STACK = (WIDTH - 1) * MAX_DEPTH + WIDTH

# The columns of a cluster: the node that splits it or `LEAF`; the row that all its pieces share or `MIXED`;
# and its range of pieces.
NODE, ROW, START, STOP = range(4)
LEAF = MIXED = -1

# A critic is one cache line. Rows 0 to 2 score children 1 to 3 against child 0: a weight for each axis,
# and a bias in the last column. The last row, read as integers, holds the four links.
BIAS, LINKS = 3, 3
# A link of zero or more is a node. Any other is the complement of a place in `shortlists`, which holds
# a count and that many pieces, in the order that they win ties. The first list is empty: it means "walk".
WALK = ~0
# In place of a count: the whole region lies inside the shape of the one piece that follows.
INSIDE = -1

LONGEST_LIST = 400
# The units of a hidden layer.
UNITS = 32


class Frame(NamedTuple):
    """Critics see a place as `(place - origin) * scale`; boxes see a point as `point - anchor`."""

    origin: Vector
    scale: Vector
    anchor: Vector


class Grid(NamedTuple):
    """Cells over the proven domain, which starts at the frame's origin."""

    # For each cell, the deepest link whose region holds all of it.
    entries: Ints
    # The number of cells along each axis, and in one unit of the frame.
    cells: Vector
    resolution: float


class Tree(NamedTuple):
    pieces: Pieces
    frame: Frame
    # By slot: the cluster, and its box as the low corner and then the high.
    clusters: Ints
    boxes: Floats
    trained: int
    critics: Floats
    # The memory of `critics`, as integers.
    links: Ints
    # For each trained node, the layers that add to its scores, if any. A layer's last column is its bias.
    hidden: Floats
    shortlists: Ints
    grid: Grid


def room_for_critics(count: int) -> Floats:
    """Zeros, aligned to cache lines."""
    spare = np.zeros((count + 1) * 16, np.float32)
    return spare[-spare.ctypes.data % 64 // 4 :][: count * 16].reshape(count, 4, 4)


def blank_critics(count: int) -> Floats:
    """Critics that send every point to child 0 and on to the walk."""
    critics = room_for_critics(count)
    critics[:, :LINKS, BIAS] = -np.inf
    critics.view(np.int32)[:, LINKS] = WALK
    return critics


def no_hidden_layers(nodes: int) -> Floats:
    return np.empty((nodes, 0, UNITS, UNITS + 1), np.float32)


def with_critics(tree: Tree, critics: Floats) -> Tree:
    return tree._replace(critics=critics, links=critics.view(np.int32))


@kernel
def place_at(frame: Frame, row: Floats) -> Vector:
    return wrapped(read(row, 0, frame.origin), frame.anchor)


@kernel
def probe_at(frame: Frame, row: Floats, metric: int) -> Probe:
    place = place_at(frame, row)
    return Probe(place, locate(place, frame.anchor), metric)


@kernel
def to_local(frame: Frame, place: Vector) -> Vector:
    return multiply(subtract(place, frame.origin), frame.scale)
