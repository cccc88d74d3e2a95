"""Pieces as dots, line segments and triangles to draw. Coordinates are places, so degrees on the Earth.

Straight kinds have outlines of their own. Any other is traced through its `offset` kernel, so a new kind
needs nothing here.
"""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from geocluster_core.inspect.caps import marks_of_caps
from geocluster_core.inspect.shading import shading
from geocluster_core.runtime.arrays import Flags, Floats, Ints
from geocluster_core.runtime.jit import compiled
from geocluster_core.search.forest import Forest
from geocluster_core.search.tree import Tree
from geocluster_core.shapes.earth import on_earth, places_of
from geocluster_core.shapes.extents import boxes_of, probe_like
from geocluster_core.shapes.forms import Pieces, offset
from geocluster_core.shapes.groups.solids import FACES
from geocluster_core.shapes.kinds import ARC, BOX, CELL, FILL, KINDS, POINT, ROTATED_BOX, SEGMENT, TRIANGLE, cap, fill
from geocluster_core.shapes.metrics import L2
from geocluster_core.shapes.table import reordered
from geocluster_core.shapes.vectors import Vector, read, write

PIECES_AT_ONCE = 10_000
# The probes around a traced piece, by dimensions: when it has the budget to itself, and in a crowd.
MOST_PROBES, FEWEST_PROBES = {2: 64, 3: 400}, {2: 7, 3: 9}
ARC_STEPS = 8
# A triangle with less than this height for each unit of its sides is too thin to see.
SLIVER = 0.005


class Marks(NamedTuple):
    """Simplices of one size, shaped (count, corners, dimensions), and the piece that each belongs to."""

    corners: Floats
    pieces: Ints


class Drawing(NamedTuple):
    """Marks are in the order of their shapes' rows."""

    dots: Marks
    segments: Marks
    triangles: Marks
    # How many of the forest's pieces are drawn.
    pieces: int


def draw(forest: Forest, budget: int = 1_500_000) -> Drawing:
    """Pieces are taken at random until they make about `budget` marks. Curves coarsen before that."""
    dimensions, total = forest.dimensions, max(forest.pieces, 1)
    probes = int(np.clip(budget // (2 * total), FEWEST_PROBES[dimensions], MOST_PROBES[dimensions]))
    blocks, drawn = [Marks(np.empty((0, size, dimensions)), np.empty(0, np.int64)) for size in (1, 2, 3)], 0
    for tree in forest.trees:
        order, room = (
            np.random.default_rng(0).permutation(len(tree.pieces.rows)),
            budget * len(tree.pieces.rows) / total,
        )
        for start in range(0, len(order), PIECES_AT_ONCE):
            chosen = order[start : start + PIECES_AT_ONCE]
            added = list(_marks_of(tree, chosen, probes))
            blocks, drawn, room = blocks + added, drawn + len(chosen), room - sum(len(marks.pieces) for marks in added)
            if room <= 0:
                break
    dots, segments, triangles = (_gathered(blocks, size, forest.piece_rows()) for size in (1, 2, 3))
    return Drawing(dots, segments, triangles, drawn)


def _marks_of(tree: Tree, chosen: Ints, probes: int) -> Iterator[Marks]:
    dimensions, geometry = len(tree.frame.origin), tree.pieces.geometry
    if on_earth(tree.frame) and geometry.shape[1] > cap.RADIUS:
        is_cap = (tree.pieces.kinds[chosen] == KINDS.index(ARC)) & (geometry[chosen, cap.RADIUS] > 0)
        caps, chosen = chosen[is_cap], chosen[~is_cap]
        for corners, owners in marks_of_caps(geometry[caps], probes) if len(caps) else ():
            yield Marks(corners, tree.first_piece + caps[owners])
    for code in np.unique(tree.pieces.kinds[chosen]):
        alike = chosen[tree.pieces.kinds[chosen] == code]
        pieces = reordered(tree.pieces, alike)
        outline = OUTLINES.get(KINDS[code] if code >= 0 else code)
        for corners, owners in outline(pieces, dimensions) if outline else _traced(pieces, dimensions, probes):
            yield Marks(corners, tree.first_piece + alike[owners])


def _gathered(blocks: list[Marks], size: int, rows: Ints) -> Marks:
    alike = [block for block in blocks if block.corners.shape[1] == size]
    corners, pieces = map(np.concatenate, zip(*alike, strict=True))
    order = rows[pieces].argsort(kind="stable")
    return Marks(corners[order], pieces[order])


def _vertices(pieces: Pieces, count: int, dimensions: int, start: int = 0) -> Floats:
    """The first `count` vectors of each piece."""
    return pieces.geometry[:, start : start + count * dimensions].reshape(-1, count, dimensions)


def _marks(vertices: Floats, simplices: Ints | list[list[int]]) -> Marks:
    """The same simplices over each piece's vertices."""
    corners = vertices[:, simplices]
    return Marks(corners.reshape(-1, *corners.shape[2:]), np.arange(len(vertices)).repeat(len(simplices)))


def _only(marks: Marks, kept: Flags) -> Marks:
    return Marks(marks.corners[kept], marks.pieces[kept])


def _lines(segments: Marks) -> Iterator[Marks]:
    """A segment of no length would not show, so it becomes a dot."""
    empty = (segments.corners[:, 0] == segments.corners[:, 1]).all(axis=1)
    yield _only(segments, ~empty)
    yield _only(Marks(segments.corners[:, :1], segments.pieces), empty)


def _surface(triangles: Marks) -> Iterator[Marks]:
    """Slivers get lines too: they are all there is of a wire, or of a curve in space."""
    a, b, c = np.moveaxis(triangles.corners, 1, 0)
    thin = np.linalg.norm(np.cross(b - a, c - a), axis=1) <= SLIVER * ((b - a) ** 2 + (c - a) ** 2).sum(axis=1)
    yield triangles
    for edge in ([0, 1], [1, 2]):
        yield Marks(triangles.corners[thin][:, edge], triangles.pieces[thin])


def _points(pieces: Pieces, dimensions: int) -> Iterator[Marks]:
    yield _marks(_vertices(pieces, 1, dimensions), [[0]])


def _segments(pieces: Pieces, dimensions: int) -> Iterator[Marks]:
    return _lines(_marks(_vertices(pieces, 2, dimensions), [[0, 1]]))


def _triangles(pieces: Pieces, dimensions: int) -> Iterator[Marks]:
    vertices = _vertices(pieces, 3, dimensions)
    yield _marks(vertices, [[0, 1, 2]])
    if dimensions == 2:
        yield _marks(vertices, [[0, 1], [1, 2], [2, 0]])


def _fills(pieces: Pieces, dimensions: int) -> Iterator[Marks]:
    """Tetrahedra are hidden by their hull, and curved fills are hairlines beside an edge."""
    if dimensions == 2 and not pieces.hollow:
        triangles = _marks(_vertices(pieces, 3, 2, fill.CORNERS), [[0, 1, 2]])
        yield _only(triangles, pieces.geometry[:, fill.STYLE] == fill.WHOLE)


def _cells(pieces: Pieces, dimensions: int) -> Iterator[Marks]:
    if not pieces.hollow:
        corners, owners = shading(pieces.geometry, pieces.rings, pieces.along)
        yield Marks(corners.reshape(-1, 3, 2), owners)


def _boxes(pieces: Pieces, dimensions: int) -> Iterator[Marks]:
    bounds, ends = _vertices(pieces, 2, dimensions), list(product((0, 1), repeat=dimensions))
    return _sides(bounds[:, ends, np.arange(dimensions)])


def _rotated_boxes(pieces: Pieces, dimensions: int) -> Iterator[Marks]:
    vectors, signs = _vertices(pieces, 2 + dimensions, dimensions), list(product((-1, 1), repeat=dimensions))
    return _sides(vectors[:, :1] + (vectors[:, 1:2] * signs) @ vectors[:, 2:])


def _sides(corners: Floats) -> Iterator[Marks]:
    """From the corners of boxes, in binary order."""
    yield _marks(corners, FACES[corners.shape[2]])
    if corners.shape[2] == 2:
        yield from _lines(_marks(corners, [[0, 1], [1, 3], [3, 2], [2, 0]]))


def _arcs(pieces: Pieces, dimensions: int) -> Iterator[Marks]:
    """An arc that crosses the antimeridian runs off the map there, and not back across it."""
    vectors = _vertices(pieces, 3, 3)
    curved = vectors[:, 2].any(axis=1)
    for chosen, steps in ((~curved, 1), (curved, ARC_STEPS)):
        way = np.linspace(0, 1, steps + 1)
        points = np.column_stack([1 - way, way, 4 * way * (1 - way)]) @ vectors[chosen]
        places = places_of(points.reshape(-1, 3)).reshape(-1, steps + 1, 2)
        places[..., 0] = np.unwrap(places[..., 0], period=360)
        corners, owners = _marks(places, [[step, step + 1] for step in range(steps)])
        yield from _lines(Marks(corners, np.flatnonzero(chosen)[owners]))


OUTLINES: dict[object, Callable[[Pieces, int], Iterator[Marks]]] = {
    FILL: _fills,
    CELL: _cells,
    POINT: _points,
    SEGMENT: _segments,
    TRIANGLE: _triangles,
    BOX: _boxes,
    ROTATED_BOX: _rotated_boxes,
    ARC: _arcs,
}


def _traced(pieces: Pieces, dimensions: int, probes: int) -> Iterator[Marks]:
    """Shrink a ring or a sphere of probes onto each piece: each probe moves to its closest point.

    What then spans a hollow, with its middle far from the piece, is left out.
    """
    low, high = boxes_of(pieces, probe_like(dimensions, geographic=False))
    reach, like = np.linalg.norm(high - low, axis=1) / 2, (0.0,) * dimensions
    directions, facets = _sphere(dimensions, probes)
    around = ((low + high) / 2)[:, None] + reach[:, None, None] * directions
    owners = np.arange(len(around)).repeat(probes)
    vertices = around - _offsets(pieces, owners, around.reshape(-1, dimensions), like).reshape(around.shape)

    def on_piece(marks: Marks, slack: float) -> Marks:
        strays = np.linalg.norm(_offsets(pieces, marks.pieces, marks.corners.mean(axis=1), like), axis=1)
        return _only(marks, strays <= slack * reach[marks.pieces])

    skin = on_piece(_marks(vertices, facets), 2 / probes ** (1 / (dimensions - 1)))
    if dimensions == 3:
        yield from _surface(skin)
    else:
        yield from _lines(skin)
        yield on_piece(_marks(vertices, [[0, corner, corner + 1] for corner in range(1, probes - 1)]), 0)


@cache
def _sphere(dimensions: int, count: int) -> tuple[Floats, Ints]:
    """Evenly spread unit vectors, and the segments or triangles that join them."""
    numbers = np.arange(count)
    if dimensions == 2:
        angles = 2 * np.pi * numbers / count
        return np.column_stack([np.cos(angles), np.sin(angles)]), np.column_stack([numbers, numbers - 1])
    from scipy.spatial import ConvexHull

    angles, heights = np.pi * (3 - np.sqrt(5)) * numbers, 1 - (2 * numbers + 1) / count
    rings = np.sqrt(1 - heights**2)
    directions = np.column_stack([rings * np.cos(angles), rings * np.sin(angles), heights])
    return directions, ConvexHull(directions).simplices


@compiled
def _offsets(pieces: Pieces, owners: Ints, points: Floats, like: Vector) -> Floats:
    offsets = np.empty_like(points)
    for row in range(len(points)):
        write(offsets[row], offset(pieces, owners[row], read(points[row], 0, like), L2))
    return offsets
