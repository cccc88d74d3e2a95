"""Kernels check no bounds, so everything from a file that they will follow is checked here."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from geocluster_core.errors import IndexFileError
from geocluster_core.results import IndexInfo
from geocluster_core.runtime.arrays import Flags, Floats, Ints, Named
from geocluster_core.runtime.jit import compiled, kernel, signed
from geocluster_core.search.proof import INSIDE, Proof
from geocluster_core.search.tree import LEAF, LINKS, MAX_DEPTH, NODE, START, UNITS, WIDTH, Frame, Tree
from geocluster_core.shapes import families
from geocluster_core.shapes.forms import Arcs, Pieces
from geocluster_core.shapes.kinds import CELL, CYLINDER, FAMILY, FILL, KINDS, cap, cell, fill
from geocluster_core.shapes.metrics import METRICS
from geocluster_core.shapes.rims import NO_RIMS, Rims
from geocluster_core.shapes.table import COLUMNS, kinds_among


def require(condition: Any, what: str) -> None:
    if not condition:
        raise IndexFileError(f"its {what} are damaged")


def between(values: Ints, low: int, high: int) -> bool:
    return not values.size or bool(low <= values.min() and values.max() < high)


def typed(arrays: Named, name: str, dtype: type, axes: int = 1) -> NDArray[Any]:
    require(arrays[name].dtype == dtype and arrays[name].ndim == axes, name)
    return arrays[name]


def check_settings(info: IndexInfo) -> None:
    require(info.dimensions in ((2,) if info.on_earth else (2, 3)), "settings")
    require(info.metric in METRICS and 0 <= info.shapes < 2**31, "settings")
    require([*map(len, info.bounds)] == [info.dimensions] * 2, "bounds")


def check_tree(tree: Tree, info: IndexInfo) -> None:
    _check_frame(tree.frame, info)
    _check_pieces(tree.pieces, info, len(tree.frame.anchor))
    count, trained = len(tree.pieces.rows), len(tree.critics)
    require(tree.boxes.shape == (len(tree.branches), 2 * len(tree.frame.anchor)), "boxes")
    check_nodes(tree.branches, count, "branches")
    check_nodes(tree.clusters, count, "clusters")
    require(len(tree.clusters) == trained * WIDTH and len(tree.members) == count, "clusters")
    require(between(tree.members, 0, count), "clusters")
    require(tree.critics.shape[1:] == (4, 4) and len(tree.hidden) == trained, "critics")
    require(tree.hidden.shape[2:] == (UNITS, UNITS + 1), "critics")


def check_proof(proof: Proof, pieces: Pieces, info: IndexInfo) -> None:
    _check_frame(proof.frame, info)
    for entries, cells, *_ in (proof.grid, proof.far):
        require(len(cells) == info.dimensions and all(side >= 1 and side % 1 == 0 for side in cells), "cells")
        require(np.prod(cells) == len(entries) and proof.critics.shape[1:] == (4, 4), "cells")
    entries = np.concatenate([proof.grid.entries, proof.far.entries])
    # A point outside the grid goes to the first list, which must be empty.
    require(proof.shortlists[:1].tolist() == [0], "shortlists")
    require(_descents_are_sound(proof.links, entries, proof.shortlists, len(pieces.rows)), "shortlists")


def _check_frame(frame: Frame, info: IndexInfo) -> None:
    places = info.dimensions
    require([*map(len, frame)] == [places, places, 3 if info.on_earth else places], "coordinates")


def _check_pieces(pieces: Pieces, info: IndexInfo, axes: int) -> None:
    lengths, width = {len(getattr(pieces, name)) for name in COLUMNS}, pieces.geometry.shape[1]
    require(len(lengths) == 1 and len(pieces.rows) and between(pieces.rows, 0, info.shapes), "pieces")
    require((type(pieces) is Arcs) == info.on_earth, "kinds")
    if family := families.of_form(type(pieces)):
        if (family.dimensions, family.kind.width(axes), family.metric) != (axes, width, info.metric):
            raise IndexFileError(f"family {family.name!r} had other dimensions, parameters or metric when it was built")
        require(not pieces.has_fills, "kinds")
        return
    present = kinds_among(pieces.kinds)
    require(
        between(pieces.kinds, CELL, len(KINDS))
        and FAMILY not in pieces.kinds
        and present <= vars(type(pieces))["known_kinds"],
        "kinds",
    )
    widths = [kind.width(axes) for kind in present] + [fill.width(info.dimensions)] * (FILL in pieces.kinds)
    widths += [cap.WIDTH] * (info.on_earth and width > cap.RADIUS)
    require(max(widths, default=0) <= width, "pieces")
    require(info.dimensions == 3 or CYLINDER not in present, "kinds")
    if len(records := pieces.along[pieces.kinds == CELL]):
        require(info.dimensions == 2 and width >= cell.WIDTH and _records_are_sound(pieces.rings, records), "cells")


def checked_rims(arrays: Named, info: IndexInfo) -> Rims:
    rims = Rims._make(typed(arrays, name, like.dtype.type, like.ndim) for name, like in NO_RIMS._asdict().items())
    require(all(array.shape[1:] == like.shape[1:] for array, like in zip(rims, NO_RIMS, strict=True)), "rims")
    require(len(rims.rows) == len(rims.boxes) == len(rims.sizes) and between(rims.rows, 0, info.shapes), "rims")
    require(between(rims.sizes, 0, 2**31) and rims.sizes.sum() == len(rims.edges), "rims")
    require(info.dimensions == 3 or not len(rims.rows), "rims")
    return rims


@compiled
def _records_are_sound(rings: Floats, starts: Floats) -> bool:
    """Every cell's record must end within the array."""
    for start in starts:
        at, more = int(start) if 0 <= start < len(rings) else len(rings), True
        while more:
            if not (at < len(rings) and 0 <= rings[at] < 4.0 * len(rings)):
                return False
            vertices, stride, more = cell.ring_at(rings, at)
            at += 1 + vertices * stride
        if at > len(rings):
            return False
    return True


def check_nodes(slots: Ints, pieces: int, name: str) -> None:
    """Branches or clusters must form a tree, no deeper than a walk's stack allows."""
    require(slots.shape[1] == 4 and len(slots) and len(slots) % WIDTH == 0, name)
    nodes, count = slots[:, NODE].reshape(-1, WIDTH), len(slots) // WIDTH
    require(between(slots[:, START:], 0, pieces + 1) and between(nodes, LEAF, count), name)
    level, seen = np.zeros(1, np.int32), 0
    for _ in range(MAX_DEPTH):
        seen, children = seen + len(level), nodes[level]
        require(seen <= count, name)
        level = children[children != LEAF]
    require(not len(level), name)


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
