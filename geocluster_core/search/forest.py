"""A forest: any number of trees over one set of rows, some of which may be dead."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from geocluster_core.runtime.arrays import Floats, Ints
from geocluster_core.search.living import NONE_STORED, Living
from geocluster_core.search.proof import Proof
from geocluster_core.search.tree import WIDTH, Frame, Tree, frame_of
from geocluster_core.shapes.families import Family, of_form
from geocluster_core.shapes.rims import NO_RIMS, Rims

# Each point looks at the box of every tree.
MAX_TREES = 10_000
BUNDLE = 64


class OpenMeshes(NamedTuple):
    """The meshes with holes, in an order that keeps neighbours together."""

    # For each: its row, one of its pieces, its box, and its range of `edges`.
    rows: Ints
    pieces: Ints
    boxes: Floats
    spans: Ints
    edges: Floats
    # A box around each `BUNDLE` of them, and a bit for each row that is one of them.
    bundles: Floats
    row_bits: Ints


class Overview(NamedTuple):
    """What kernels know of a whole forest. A box is its low corner and then its high, and the frame moves nothing."""

    frame: Frame
    # Around each tree that points are routed to.
    boxes: Floats
    open_meshes: OpenMeshes
    living: Living


@dataclass(frozen=True, eq=False)
class Forest:
    """A shape's pieces may lie in several trees. Pieces and slots are numbered through the whole forest."""

    dimensions: int
    geographic: bool
    trees: Sequence[Tree] = ()
    # For each tree. One with no proof is walked.
    proofs: Sequence[Proof | None] = ()
    rims: Rims = NO_RIMS
    # How many of the last trees came from edits. They may each cover all the data, so every point visits them.
    added: int = 0
    # None are stored until the index is edited, and all are then alive.
    living: Living = NONE_STORED

    def with_trees(self, added: Iterable[tuple[Tree, Proof | None]]) -> Self:
        trees, proofs = list(self.trees), list(self.proofs)
        pieces, slots = self.pieces, sum(map(_slots_of, trees))
        for tree, proof in added:
            trees.append(tree._replace(first_piece=pieces, first_slot=slots))
            proofs.append(proof)
            pieces, slots = pieces + len(tree.pieces.rows), slots + _slots_of(tree)
        return replace(self, trees=tuple(trees), proofs=tuple(proofs))

    @property
    def is_edited(self) -> bool:
        return len(self.living.words) > 0

    @property
    def routed(self) -> int:
        """How many trees come before the added ones."""
        return len(self.trees) - self.added

    @cached_property
    def pieces(self) -> int:
        return sum(len(tree.pieces.rows) for tree in self.trees)

    @cached_property
    def families(self) -> list[Family]:
        return [family for form in {type(tree.pieces): None for tree in self.trees} if (family := of_form(form))]

    def piece_rows(self) -> Ints:
        """The row of each piece."""
        rows = [tree.pieces.rows for tree in self.trees]
        return rows[0] if len(rows) == 1 else np.concatenate([np.empty(0, np.int32), *rows])

    @cached_property
    def overview(self) -> Overview:
        places, points = np.zeros(self.dimensions), np.zeros(3 if self.geographic else self.dimensions)
        boxes = np.empty((self.routed, 2, len(points)))
        for box, tree in zip(boxes, self.trees, strict=False):
            children = tree.boxes[:WIDTH].reshape(WIDTH, 2, -1) + np.array(tree.frame.anchor)
            box[:] = children[:, 0].min(axis=0), children[:, 1].max(axis=0)
        frame = frame_of(places, places + 1, points, self.geographic)
        meshes = _open_meshes(self.rims, self.piece_rows()) if len(self.rims.rows) else NO_OPEN_MESHES
        return Overview(frame, boxes.reshape(-1, 2 * len(points)), meshes, self.living)


def _slots_of(tree: Tree) -> int:
    """Each tree's slots start a byte, so that filters of trees can be joined."""
    return len(tree.branches) + -len(tree.branches) % 8


def _open_meshes(rims: Rims, owners: Ints) -> OpenMeshes:
    """`owners` are the rows of the pieces."""
    rows, boxes, sizes, edges = rims
    a_piece, is_open = np.zeros((2, max(owners.max(initial=0), rows.max(initial=0)) + 1), np.int64)
    a_piece[owners], is_open[rows] = np.arange(len(owners)), True
    # In slabs along x, and along y within each.
    slabs = boxes[:, 0].argsort().argsort() // (BUNDLE * (1 + math.isqrt(len(rows) // BUNDLE)))
    order, firsts = np.lexsort((boxes[:, 1], slabs)), np.arange(0, len(rows), BUNDLE)
    spans, boxes = np.column_stack([sizes.cumsum() - sizes, sizes.cumsum()])[order], boxes[order]
    bundles = np.hstack([np.minimum.reduceat(boxes[:, :3], firsts), np.maximum.reduceat(boxes[:, 3:], firsts)])
    return OpenMeshes(
        rows[order], a_piece[rows[order]], boxes, spans, edges, bundles, np.packbits(is_open, bitorder="little")
    )


NO_OPEN_MESHES = _open_meshes(NO_RIMS, NO_RIMS.rows)
