"""A program that reads a GDSII file with gdstk, and prints its `Library` as an .npz archive.

It is run by its path, and imports nothing of the package.
"""

import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# The round end of a path is followed to this share of a database unit, or of the path's width if that is more.
OF_A_UNIT, OF_THE_WIDTH = 0.25, 1e-4

REFERENCE = np.dtype(
    [
        ("parent", np.int64),
        ("child", np.int64),
        ("origin", np.float64, 2),
        ("mirrored", bool),
        ("scale", np.float64),
        ("radians", np.float64),
        # An array's columns and rows, and the step from each to the next.
        ("counts", np.float64, 2),
        ("steps", np.float64, (2, 2)),
    ]
)


class Library(NamedTuple):
    """Lengths are in database units, which are whole, so that placing a cell rounds nothing."""

    # The database units in a user unit.
    steps: NDArray[np.float64]
    # The cells that the file defines, and how many those are; then the cells that it only refers to.
    names: NDArray[np.str_]
    defined: NDArray[np.int64]
    # For each polygon, in the order of their cells: its cell, its layer and datatype, and its number of vertices.
    owners: NDArray[np.int64]
    tags: NDArray[np.int64]
    sizes: NDArray[np.int64]
    vertices: NDArray[np.float64]
    # In the order of their parents.
    references: NDArray[Any]


def _polygons_of(cell: Any) -> list[Any]:
    polygons: list[Any] = cell.polygons
    for path in cell.paths:
        path.tolerance = max(OF_A_UNIT, OF_THE_WIDTH * np.abs(path.widths()).max(initial=0))
        polygons += path.to_polygons()
    return polygons


def _placement(reference: Any) -> tuple[Any, ...]:
    """The columns of `REFERENCE` after the cells."""
    array = reference.repetition
    counts, steps = (1, 1), np.zeros((2, 2))
    if array.columns is not None:
        counts, steps = (
            (array.columns, array.rows),
            np.diag(array.spacing) if array.spacing else np.array([array.v1, array.v2]),
        )
    return reference.origin, reference.x_reflection, reference.magnification, reference.rotation, counts, steps


def _read(path: str) -> Library:
    import gdstk

    unit, precision = gdstk.gds_units(path)
    cells: list[Any] = gdstk.read_gds(path, unit=precision, tolerance=OF_A_UNIT).cells
    names = [cell.name for cell in cells]
    names += sorted({reference.cell_name for cell in cells for reference in cell.references} - set(names))
    numbers, owned = {name: number for number, name in enumerate(names)}, list(map(_polygons_of, cells))
    polygons = [polygon for own in owned for polygon in own]
    references = [
        (parent, numbers[reference.cell_name], *_placement(reference))
        for parent, cell in enumerate(cells)
        for reference in cell.references
    ]
    return Library(
        # The file's base-16 reals leave 1,000 a hair off.
        np.array(float(f"{unit / precision:.12g}")),
        np.array(names, str),
        np.array(len(cells)),
        np.arange(len(cells)).repeat(np.array(list(map(len, owned)), np.int64)),
        np.array([(polygon.layer, polygon.datatype) for polygon in polygons], np.int64).reshape(-1, 2),
        np.array([polygon.size for polygon in polygons], np.int64),
        np.concatenate([np.empty((0, 2)), *(polygon.points for polygon in polygons)]),
        np.array(references, REFERENCE),
    )


if __name__ == "__main__":
    import resource

    # A crash is expected of a damaged file, and should leave no core behind.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    np.savez(sys.stdout.buffer, **_read(sys.argv[1])._asdict())
