"""Rebuilding a tree from a file's arrays. Kernels check no bounds, so everything they will follow is checked here."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geocluster_core.arrays import Flags, Ints
from geocluster_core.errors import IndexFileError
from geocluster_core.jit import compiled, kernel, signed
from geocluster_core.results import IndexInfo
from geocluster_core.search.direct import Direct
from geocluster_core.search.tree import (
    INSIDE,
    LEAF,
    LINKS,
    MAX_DEPTH,
    NODE,
    START,
    UNITS,
    WIDTH,
    Frame,
    Grid,
    Tree,
    room_for_critics,
)
from geocluster_core.shapes import families
from geocluster_core.shapes.forms import Pieces
from geocluster_core.shapes.kinds import ARC, FILL, KINDS, fill
from geocluster_core.shapes.metrics import METRICS
from geocluster_core.shapes.table import formed

# Each stored array's type and number of axes.
COLUMNS = {
    "geometry": (np.float64, 2),
    "kinds": (np.int8, 1),
    "rows": (np.int32, 1),
    "parts": (np.int32, 1),
    "turns": (np.int8, 1),
    "along": (np.float64, 1),
    "clusters": (np.int32, 2),
    "boxes": (np.float32, 2),
    "critics": (np.float32, 3),
    "hidden": (np.float32, 4),
    "shortlists": (np.int32, 1),
    "entries": (np.int32, 1),
}


def arrays_of(tree: Tree) -> dict[str, NDArray[Any]]:
    fields = tree._asdict() | tree.pieces._asdict() | tree.grid._asdict()
    return {name: fields[name] for name in COLUMNS}


def _require(condition: Any, what: str) -> None:
    if not condition:
        raise IndexFileError(f"its {what} are damaged")


def _between(values: Ints, low: int, high: int) -> bool:
    return not values.size or bool(low <= values.min() and values.max() < high)


def assemble(
    arrays: Mapping[str, NDArray[Any]],
    info: IndexInfo,
    frame: Frame,
    trained: int,
    cells: tuple[float, ...],
    resolution: float,
) -> Tree:
    for name, (dtype, axes) in COLUMNS.items():
        array = arrays[name]
        _require(array.dtype == dtype and array.ndim == axes and (array.size or name == "hidden"), name)
    places, points = info.dimensions, info.dimensions + info.geographic
    _require(2 <= places <= points <= 3 and info.metric in METRICS and info.shapes < 2**31, "settings")
    _require([*map(len, frame), len(cells)] == [places, places, points, places], "coordinates")
    pieces = _pieces(arrays, info, places, points)
    clusters, boxes, shortlists, entries = (arrays[name] for name in ("clusters", "boxes", "shortlists", "entries"))
    _require(clusters.shape[1] == 4 and boxes.shape == (len(clusters), 2 * points) and len(boxes) % WIDTH == 0, "boxes")
    check_clusters(clusters, len(pieces.rows))
    _require(arrays["critics"].shape[1:] == (4, 4) and 1 <= trained <= len(arrays["critics"]), "critics")
    hidden = arrays["hidden"]
    _require(len(hidden) == trained and hidden.shape[2:] == (UNITS, UNITS + 1), "critics")
    critics = room_for_critics(len(arrays["critics"]))
    critics[:] = arrays["critics"]
    _require(all(side >= 1 and side % 1 == 0 for side in cells) and np.prod(cells) == len(entries), "cells")
    _require(_descents_are_sound(critics.view(np.int32), entries, shortlists, len(pieces.rows)), "shortlists")
    grid = Grid(entries, cells, resolution)
    return Tree(pieces, frame, clusters, boxes, trained, critics, critics.view(np.int32), hidden, shortlists, grid)


def _pieces(arrays: Mapping[str, NDArray[Any]], info: IndexInfo, places: int, points: int) -> Pieces:
    columns = [arrays[name] for name in Pieces._fields if name in COLUMNS]
    geometry, kinds, rows = columns[:3]
    _require({len(column) for column in columns} == {len(rows)} and _between(rows, 0, info.shapes), "pieces")
    if info.family is not None:
        family = families.find(info.family)
        built = places, points, geometry.shape[1], info.metric
        if (family.dimensions, family.dimensions, family.kind.width(points), family.metric) != built:
            raise IndexFileError(f"family {family.name!r} had other dimensions, parameters or metric when it was built")
        return family.form(*columns, one_each=True)  # type: ignore[misc,arg-type]
    _require(_between(kinds, FILL, len(KINDS)), "kinds")
    present = [KINDS[code] for code in np.flatnonzero(np.bincount(kinds[kinds != FILL]))]
    widths = [kind.width(points) for kind in present] + [fill.width(places)] * bool((kinds == FILL).any())
    _require(present and max(widths) <= geometry.shape[1], "pieces")
    _require(all((kind is ARC) == info.geographic for kind in present), "kinds")
    return formed(columns, info.hollow, points)


def check_clusters(clusters: Ints, pieces: int) -> None:
    """Clusters must form a tree, no deeper than a walk's stack allows."""
    nodes, count = clusters[:, NODE].reshape(-1, WIDTH), len(clusters) // WIDTH
    _require(_between(clusters[:, START:], 0, pieces + 1) and _between(nodes, LEAF, count), "clusters")
    level, seen = np.zeros(1, np.int32), 0
    for _ in range(MAX_DEPTH):
        seen, children = seen + len(level), nodes[level]
        _require(seen <= count, "clusters")
        level = children[children != LEAF]
    _require(not len(level), "clusters")


@Direct
@compiled
def _descents_are_sound(links: Ints, entries: Ints, shortlists: Ints, pieces: int) -> bool:
    """Every descent must end, at a list that stays in bounds and names real pieces."""
    heads, at, sound = np.zeros(len(shortlists), np.bool_), 0, True
    while at < len(shortlists):
        heads[at], count = True, signed(shortlists[at])
        sound &= count >= INSIDE
        for piece in shortlists[at + 1 : at + 1 + abs(count)]:
            sound &= 0 <= piece < pieces
        at += 1 + abs(count)
    for node in range(len(links)):
        for link in links[node, LINKS]:
            sound &= _leads_on(link, node, len(links), heads)
    for link in entries:
        sound &= _leads_on(link, -1, len(links), heads)
    return sound and at == len(shortlists)


@kernel
def _leads_on(link: int, node: int, nodes: int, heads: Flags) -> bool:
    return node < link < nodes if link >= 0 else ~link < len(heads) and bool(heads[~link])
