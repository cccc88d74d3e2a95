"""Tables of boxes, balls and ellipses: a centre, and columns that give a size."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from geocluster_core.errors import InputError
from geocluster_core.io.columns import Position, find, listed, numbers
from geocluster_core.runtime.arrays import Floats
from geocluster_core.shapes.checks import refuse
from geocluster_core.shapes.crs import Crs
from geocluster_core.shapes.records import Ball
from geocluster_core.shapes.shape_set import ShapeSet

ROTATIONS = {2: ("rotation",), 3: ("qx", "qy", "qz", "qw")}
METRES = "m|met(re|er)s?"


def sized_shapes(
    table: pa.Table, centre: Position, crs: str | None, read: Callable[[pa.Table, list[str]], Floats] = numbers
) -> tuple[ShapeSet, tuple[str, ...]] | None:
    """The shapes and the columns that they took, or None if no column gives a size. Degrees take only a radius."""
    dimensions = len(centre.names)
    used: list[str] = []

    def take(*keys: str) -> Floats | None:
        names = _all_or_none(table.column_names, keys)
        used.extend(names)
        return read(table, names) if names else None

    def per_axis(prefix: str) -> Floats | None:
        return take(*(f"{prefix}_{axis}" for axis in "xyz"[:dimensions]))

    def rotations() -> Floats | None:
        values = take(*ROTATIONS[dimensions])
        return values[:, 0] if values is not None and dimensions == 2 else values

    centres, planar = numbers(table, centre.names), not centre.degrees
    if planar and (sizes := per_axis("size")) is not None:
        shapes, nouns = ShapeSet.boxes(centres, sizes, rotations(), crs), ("rectangles", "boxes")
    elif planar and (radii := per_axis("radius")) is not None:
        shapes, nouns = ShapeSet.ellipses(centres, radii, rotations(), crs), ("ellipses", "ellipsoids")
    elif planar and (sides := take("side")) is not None:
        sizes = sides.repeat(dimensions, axis=1)
        shapes, nouns = ShapeSet.boxes(centres, sizes, rotations(), crs), ("squares", "cubes")
    elif (radii := take("radius")) is not None:
        shapes, nouns = _balls(centres, radii[:, 0], used[-1], crs), ("circles", "spheres")
    else:
        return None
    return replace(shapes, read_as=taken_from(nouns[dimensions - 2], used)), (*centre.names, *used)


def _balls(centres: Floats, radii: Floats, column: str, crs: str | None) -> ShapeSet:
    """A row with no centre is a null shape, as it is among points."""
    unit = re.search(r"[(\[]\s*(.*?)\s*[)\]]", column)
    if unit and Crs.parse(crs).on_earth and not re.fullmatch(METRES, unit[1], re.IGNORECASE):
        raise InputError(f"a radius on the Earth is in metres, and the column {listed([column])} names another unit")
    blank = np.isnan(centres[:, 0])
    refuse(np.isnan(radii) & ~blank, np.arange(len(radii)), f"{listed([column])} is blank")
    if not blank.any():
        return ShapeSet.balls(centres, radii, crs)
    rows = zip(blank, centres.tolist(), radii.tolist(), strict=True)
    return ShapeSet.from_records([None if null else Ball(center, radius) for null, center, radius in rows], crs)


def taken_from(noun: str, columns: Sequence[str]) -> str:
    """As in "points, from the columns lon and lat"."""
    *others, last = (name[:60] for name in columns)
    return f"{noun}, from the columns {', '.join(others)} and {last}" if others else f"{noun}, from the column {last}"


def _all_or_none(names: Sequence[str], keys: Sequence[str]) -> list[str]:
    found = [name for key in keys if (name := find(names, key.replace("_", "_?")))]
    if 0 < len(found) < len(keys):
        raise InputError(f"the columns {listed(keys)} go together, and the table has only {listed(found)}")
    return found
