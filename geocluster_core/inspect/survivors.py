"""What edits have left of a forest. Its trees keep dead pieces until they are rebuilt, and no picture may show them."""

from dataclasses import replace

import numpy as np

from geocluster_core.index import Index
from geocluster_core.inspect.drawing import Drawing, Marks, draw
from geocluster_core.runtime.arrays import Flags, Floats, Ints
from geocluster_core.search.batch import NO_MATCH
from geocluster_core.search.forest import Forest
from geocluster_core.search.living import WORD
from geocluster_core.shapes.extents import extents_of
from geocluster_core.shapes.table import reordered


def alive(forest: Forest) -> Flags:
    """Whether each piece is."""
    return forest.living.has(forest.piece_rows()) if forest.is_edited else np.ones(forest.pieces, bool)


def rows_in_answers(forest: Forest) -> Ints:
    """For each piece, the row that answers give its shape, or `NO_MATCH` if it is dead."""
    if not forest.is_edited:
        return forest.piece_rows()
    flags = forest.living.flags(0, WORD * len(forest.living.words))
    return np.where(flags, flags.cumsum(dtype=np.int32) - 1, NO_MATCH)[forest.piece_rows()]


def untrained(index: Index) -> Flags:
    """Whether each piece is alive in a tree that edits made, which is all one cluster."""
    contents, flags = index.contents, alive(index.forest)
    flags[: contents.layers[0].forest.pieces * contents.has_build] = False
    return flags


def living_bounds(index: Index) -> Floats:
    """The low and high corners of the living pieces, as places. With none, those that the index reports."""
    info = index.info
    if not (index.forest.is_edited and info.pieces):
        return index.places.bounds
    trees = _only_pieces(index.forest, alive(index.forest)).trees
    corners = np.concatenate([extents_of(tree.pieces, info.dimensions, info.on_earth).places for tree in trees])
    return np.array([corners.min(axis=0), corners.max(axis=0)])


def draw_living(forest: Forest, budget: int) -> Drawing:
    """As `draw`, spending nothing on the dead. Pieces keep the numbers that they have in `forest`."""
    if (kept := alive(forest)).all():
        return draw(forest, budget)
    drawing, numbers = draw(_only_pieces(forest, kept), budget), np.flatnonzero(kept)
    dots, segments, triangles = (Marks(corners, numbers[pieces]) for corners, pieces in drawing[:3])
    return Drawing(dots, segments, triangles, drawing.pieces)


def _only_pieces(forest: Forest, kept: Flags) -> Forest:
    """It cannot be searched: its branches and clusters still count the pieces that were left out."""
    trees = []
    for tree in forest.trees:
        if len(own := np.flatnonzero(kept[tree.first_piece :][: len(tree.pieces.rows)])):
            trees.append((tree._replace(pieces=reordered(tree.pieces, own)), None))
    return replace(forest, trees=(), proofs=(), added=0).with_trees(trees)
