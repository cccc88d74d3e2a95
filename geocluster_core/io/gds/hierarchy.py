"""From cells that refer to one another to polygons in their places."""

from collections import Counter, defaultdict
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geocluster_core.errors import InputError, LimitError
from geocluster_core.io.columns import listed
from geocluster_core.io.gds.parse import Library
from geocluster_core.runtime.arrays import Flags, Floats, Ints, spread, starts_of
from geocluster_core.shapes.table import MAX_PIECES

# KLayout's notes on where cells came from. It refers to them, but is no part of the layout.
CONTEXT = "$$$CONTEXT_INFO$$$"


class Placements(NamedTuple):
    """Each takes a vertex to `vertex @ matrix + shift`."""

    matrices: Floats
    shifts: Floats


def are_rectangles(vertices: Floats, sizes: Ints) -> Flags:
    """Which polygons have four sides, along the axes."""
    boxed = np.asarray(sizes == 4)
    corners = vertices[starts_of(sizes)[boxed, None] + np.arange(4)]
    level = corners == np.roll(corners, 1, axis=1)
    boxed[boxed] = (level[:, ::2].all(axis=1) & level[:, 1::2, ::-1].all(axis=1)).any(axis=1)
    return boxed


def top_cells(library: Library, chosen: str | None) -> list[int]:
    names, references = library.names[: library.defined].tolist(), library.references
    for name in (name for name, count in Counter(names).items() if count > 1):
        raise InputError(f"the file has two cells named {name!r:.60}")
    placed = set(references["child"][library.names[references["parent"]] != CONTEXT].tolist())
    tops = [cell for cell, name in enumerate(names) if cell not in placed and name != CONTEXT]
    if chosen is not None and chosen not in names:
        raise InputError(f"there is no `cell` {chosen!r:.60}; the top cells are {listed([names[top] for top in tops])}")
    return tops if chosen is None else [names.index(chosen)]


def flattened(library: Library, tops: list[int]) -> tuple[Ints, Floats]:
    """For each copy of a polygon, its number in the library, and then all their vertices. Parents' come first."""
    _check_numbers(library)
    order, references = _parents_first(library)
    _check_size(library, tops, order, references)
    waiting = defaultdict(list, {top: [Placements(np.eye(2)[None], np.zeros((1, 2)))] for top in tops})
    polygons: list[Ints] = [np.empty(0, np.int64)]
    vertices: list[Floats] = [np.empty((0, 2))]
    firsts = library.owners.searchsorted(np.arange(len(library.names) + 1))
    starts = np.append(0, library.sizes.cumsum())[firsts]
    for cell in (cell for cell in order if cell in waiting):
        if cell >= library.defined:
            raise InputError(f"the file refers to the cell {library.names.item(cell)!r:.60}, and does not define it")
        placed = Placements._make(map(np.concatenate, zip(*waiting.pop(cell), strict=True)))
        polygons.append(np.tile(np.arange(firsts[cell], firsts[cell + 1]), len(placed.shifts)))
        vertices.append(_moved(library.vertices[starts[cell] : starts[cell + 1]], placed))
        for child, own in references[cell].items():
            inner = _placements(own)
            matrices = (inner.matrices @ placed.matrices[:, None]).reshape(-1, 2, 2)
            waiting[child].append(Placements(matrices, _moved(inner.shifts, placed)))
    return np.concatenate(polygons), np.concatenate(vertices)


def _check_numbers(library: Library) -> None:
    references = library.references
    is_sound = 0 < library.steps < np.inf and (references["counts"] > 0).all() and library.sizes.all()
    if not (is_sound and all(np.isfinite(references[name]).all() for name in ("origin", "scale", "radians", "steps"))):
        raise InputError("the file is damaged: it has a unit, a polygon or a reference that cannot be")


# For each cell: its references to each of its children.
type References = dict[int, dict[int, NDArray[Any]]]


def _parents_first(library: Library) -> tuple[list[int], References]:
    """The cells, and the references that lead to something."""
    every = library.references[np.lexsort((library.references["child"], library.references["parent"]))]
    pairs, starts = np.unique(np.column_stack([every["parent"], every["child"]]), axis=0, return_index=True)
    references: References = {cell: {} for cell in range(len(library.names))}
    parents: dict[int, list[int]] = {cell: [] for cell in references}
    for (parent, child), own in zip(pairs.tolist(), np.split(every, starts)[1:], strict=True):
        references[parent][child] = own
        parents[child].append(parent)
    try:
        order = list(TopologicalSorter(parents).static_order())
    except CycleError as error:
        raise InputError(f"the cell {library.names.item(error.args[1][0])!r:.60} refers to itself") from None
    drawn = {*np.unique(library.owners).tolist(), *range(library.defined, len(library.names))}
    for cell in reversed(order):
        references[cell] = {child: own for child, own in references[cell].items() if child in drawn}
        drawn.update([cell] if references[cell] else [])
    return order, references


def _check_size(library: Library, tops: list[int], order: list[int], references: References) -> None:
    """Count without placing anything. A rectangle is one piece, unless some copy of its cell is tilted."""
    copies, tilted = np.zeros(len(order)), np.zeros(len(order), bool)
    copies[tops] = 1
    for cell in (cell for cell in order if copies[cell]):
        for child, own in references[cell].items():
            copies[child] += copies[cell] * own["counts"].prod(axis=1).sum()
            tilted[child] |= tilted[cell] or _turns(own).all(axis=0).any()
    boxed = are_rectangles(library.vertices, library.sizes) & ~tilted[library.owners]
    pieces = (copies[library.owners] * np.where(boxed, 1, library.sizes)).sum()
    for subject, count in (("pieces", pieces), ("copies of cells", copies.sum())):
        if count > MAX_PIECES:
            raise LimitError(
                f"the references make {count:,.12g} {subject}, and the limit is {MAX_PIECES:,}; choose a smaller `cell`"
            )


def _turns(references: NDArray[Any]) -> Floats:
    """Cosines and sines, which are exact for quarter turns."""
    turns = np.array([np.cos(references["radians"]), np.sin(references["radians"])])
    return np.where(np.abs(turns).min(axis=0) < 1e-14, turns.round(), turns)


def _placements(references: NDArray[Any]) -> Placements:
    """One for each member of each array. A cell is mirrored about x, scaled, turned and then shifted."""
    (cosine, sine), flip = _turns(references) * references["scale"], np.where(references["mirrored"], -1, 1)
    matrices = np.column_stack([cosine, sine, -sine * flip, cosine * flip]).reshape(-1, 2, 2)
    columns, rows = references["counts"].astype(np.int64).T
    owners = np.arange(len(references)).repeat(columns * rows)
    row, column = np.divmod(spread(np.zeros_like(rows), columns * rows), columns[owners])
    steps = references["steps"][owners]
    shifts = references["origin"][owners] + column[:, None] * steps[:, 0] + row[:, None] * steps[:, 1]
    return Placements(matrices[owners], shifts)


def _moved(vertices: Floats, placed: Placements) -> Floats:
    """All of them for each placement in turn."""
    return np.asarray(vertices @ placed.matrices + placed.shifts[:, None]).reshape(-1, 2)
