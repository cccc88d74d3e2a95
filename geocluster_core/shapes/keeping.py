"""Making `Sources` from the arrays that shapes are read into."""

import numpy as np

from geocluster_core.runtime.arrays import Flags, Floats, Ints, starts_of
from geocluster_core.shapes.checks import MAX_COORDINATE
from geocluster_core.shapes.sources import CODES, HEADER, Runs, Sources


def of_points(at: Floats, on_earth: bool) -> Sources:
    """Off the Earth a point's piece is exact."""
    return Sources.alike("point", at) if on_earth else Sources.not_kept(len(at))


def of_paths(codes: Ints, vertices: Floats, sizes: Ints, owners: Ints) -> Sources:
    """Simple shapes of the types `codes`, from paths in the order of the shapes that own them."""
    count, ringed = len(codes), codes[owners] == CODES["polygon"]
    numbers = Runs.of(_totals(owners, sizes, count) * vertices.shape[1], vertices.ravel())
    layouts = Runs.of(np.bincount(owners[ringed], minlength=count), sizes[ringed].astype(np.int32))
    return Sources(count, codes.astype(np.uint8), numbers, layouts)


def of_mesh(vertices: Floats, faces: Floats | Ints) -> Sources:
    """A vertex that no face uses need not be valid. If one is not, only those in use are kept."""
    if not np.abs(vertices).max(initial=0) <= MAX_COORDINATE:
        vertices, faces = welded(vertices[faces.astype(np.int64).reshape(-1, 3)])
    if not len(vertices):
        return Sources.not_kept(1)
    numbers = Runs.of(np.array([vertices.size]), vertices.ravel())
    layouts = Runs.of(np.array([faces.size]), faces.astype(np.int32).ravel())
    return Sources(1, np.array([CODES["mesh"]], np.uint8), numbers, layouts)


def welded(corners: Floats) -> tuple[Floats, Ints]:
    """The distinct vertices of triangles, in the order of their first use, and the faces."""
    points = corners.reshape(-1, corners.shape[2])
    order = np.lexsort(points.T)
    ordered, fresh = points[order], np.ones(len(points), bool)
    fresh[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
    firsts = np.empty_like(order)
    firsts[order] = order[fresh][fresh.cumsum() - 1]
    is_first = firsts == np.arange(len(points))
    return points[is_first], (is_first.cumsum() - 1)[firsts].reshape(-1, 3)


def by_row(shapes: Sources, rows: Ints, collections: Flags, dimensions: int, on_earth: bool) -> Sources:
    """From simple shapes, in the order of their `rows`. Only the rows flagged in `collections` may have several.

    Lone points off the Earth are left out, since their pieces are exact.
    """
    count, is_part = len(collections), collections[rows]
    keep = shapes.kept & (is_part | on_earth | (shapes.codes != CODES["point"]))
    if not keep.any():
        return Sources.not_kept(count)
    if not keep.all():
        shapes, rows, is_part = shapes.take(np.flatnonzero(keep)), rows[keep], is_part[keep]
    if len(shapes) == count and not is_part.any():
        return shapes
    types = np.zeros(count, np.uint8)
    types[rows] = np.where(is_part, CODES["collection"], shapes.types)
    numbers, lengths = shapes.numbers.sizes(len(rows)), shapes.layouts.sizes(len(rows))
    headers = np.column_stack([shapes.types, numbers // dimensions, lengths])[is_part]
    layouts = np.insert(shapes.layouts.values, starts_of(lengths)[is_part].repeat(HEADER), headers.ravel())
    return Sources(
        count,
        types,
        Runs.of(_totals(rows, numbers, count), shapes.numbers.values),
        Runs.of(_totals(rows, lengths + HEADER * is_part, count), layouts),
    )


def _totals(owners: Ints, sizes: Ints, count: int) -> Ints:
    return np.bincount(owners, sizes, count).astype(np.int64)
