"""Bringing shapes into the coordinate system of an index."""

from collections.abc import Sequence

import numpy as np

from geocluster_core.errors import InputError
from geocluster_core.runtime.arrays import Floats, Ints
from geocluster_core.shapes import checks, record_groups, records
from geocluster_core.shapes.crs import Crs
from geocluster_core.shapes.decoding import kept_records
from geocluster_core.shapes.groups.caps import Caps
from geocluster_core.shapes.groups.custom import CustomShapes
from geocluster_core.shapes.groups.group import Globe, Group
from geocluster_core.shapes.groups.paths import Paths
from geocluster_core.shapes.groups.solids import Capsules
from geocluster_core.shapes.sources import CODES, TYPES, Runs, Sources

type Groups = Sequence[tuple[Group, int]]
ONLY_PATHS = "only points, lines and polygons can be reprojected"
# The types whose last number is a radius.
ROUND = [CODES["ball"], CODES["capsule"]]


def placed(groups: Groups, sources: Sources, old: Crs, new: Crs, globe: Globe | None) -> tuple[Groups, Sources]:
    """For systems that are not alike. `globe` is that of the new one."""
    if old.name is not None and new.name is None:
        raise InputError(f"the shapes are in {old.name}, but the index has no crs")
    if old.name is None and not globe:
        return groups, sources
    if old.name is None and old.stated:
        raise InputError(f'the shapes have `crs="planar"`, but the index is on the Earth, in {new.name}')
    _refuse_solids(groups, sources, old, new)
    moved: list[tuple[Group, int]] = []
    for group, first in groups:
        try:
            if isinstance(group, Paths):
                vertices = _reprojected(group.coordinates, group.rows, group.sizes, old, new)
                moved.append((Paths.of(vertices, group.sizes, group.rows, group.polygons, globe), first))
            elif globe and isinstance(group, Caps | Capsules):
                ends = _reprojected(group.ends.reshape(-1, group.dimensions), group.rows, 2, old, new)
                moved.append((Caps.of(ends.reshape(group.ends.shape), group.radii, group.rows, globe), first))
            else:
                moved += [(flat, first) for flat in _flattened(group, first, sources, globe)]
        except InputError as error:
            raise InputError(error.cause, None if error.row is None else error.row + first) from None
    if not sources.count:
        return [(Paths.of_points(np.empty((0, 2)), np.arange(0), globe), 0)] if globe else moved, sources
    sources = _moved_sources(sources, groups[0][0].dimensions if groups else 2, old, new)
    return moved, _with_points(sources, moved) if globe else sources


def _refuse_solids(groups: Groups, sources: Sources, old: Crs, new: Crs) -> None:
    """Triangles and hulls in 3D may lose their heights and lie on the Earth, as their records may.

    So may balls and capsules, unless their radii are in a map's units.
    """
    faults, stays_round = [], new.on_earth and (old.on_earth or old.name is None)
    for group, first in groups:
        if isinstance(group, Paths) or not len(group.rows) or (stays_round and isinstance(group, Caps | Capsules)):
            continue
        codes = sources.codes[group.rows + first]
        wrong = np.flatnonzero(~np.isin(codes, [] if old.name else [CODES["triangle"], CODES["convex"]]))
        for place in wrong[:1]:
            is_mesh = TYPES[codes[place]] in ("not kept", "collection")
            name = "custom" if isinstance(group, CustomShapes) else "mesh" if is_mesh else TYPES[codes[place]]
            faults.append((int(group.rows[place]) + first, name))
    if old.name:
        # The hull of reprojected points is not the reprojected hull.
        faults += [(int(row), "convex") for row in np.flatnonzero(sources.types == CODES["convex"])[:1]]
    if faults:
        row, name = min(faults)
        cause = f"in {old.name} cannot go into {new.name}: {ONLY_PATHS}" if old.name else f"needs {records.A_PLANE}"
        raise InputError(f"a {name} {cause}", row)


def _flattened(group: Group, first: int, sources: Sources, globe: Globe | None) -> list[Group]:
    """Triangles or hulls in 3D, as polygons."""
    given: list[records.Record | None] = [None] * int(group.rows.max(initial=-1) + 1)
    parsed = records.parse(kept_records(sources.take(group.rows + first), group.dimensions))
    for row, record in zip(group.rows.tolist(), parsed, strict=True):
        given[row] = record
    return record_groups.to_groups(given, globe)[0]


def _reprojected(vertices: Floats, rows: Ints, sizes: Ints | int, old: Crs, new: Crs) -> Floats:
    """`sizes` says how many of the vertices each of `rows` has."""
    if old.name is None or not len(vertices):
        return vertices
    try:
        moved = new.reproject(vertices, old.name)
    except InputError as error:
        raise InputError(error.cause, None if error.row is None else rows.repeat(sizes)[error.row]) from None
    checks.finite(moved, rows.repeat(sizes), "a coordinate")
    return moved


def _moved_sources(sources: Sources, dimensions: int, old: Crs, new: Crs) -> Sources:
    """Every number must be a coordinate, but for radii, which stay as they are."""
    if not len(sources.types):
        return sources
    totals, is_round, numbers = (
        sources.numbers.sizes(len(sources)),
        np.isin(sources.types, ROUND),
        sources.numbers.values,
    )
    radii = totals.cumsum()[is_round] - 1
    sizes, vertices = totals // dimensions, np.delete(numbers, radii).reshape(-1, dimensions)
    vertices = _reprojected(vertices, np.arange(len(sources)), sizes, old, new)[:, : 2 if new.on_earth else dimensions]
    sizes = sizes * vertices.shape[1]
    numbers = np.insert(vertices.ravel(), sizes.cumsum()[is_round], numbers[radii])
    return Sources(len(sources), sources.types, Runs.of(sizes + is_round, numbers), sources.layouts)


def _with_points(sources: Sources, groups: Groups) -> Sources:
    """Keep the lone points too, since their pieces on the Earth are not exact."""
    only = groups[0][0] if len(groups) == 1 else None
    if isinstance(only, Paths) and len(only.rows) == len(sources) and not len(sources.types):
        return Sources.alike("point", only.coordinates)
    parts, places, kept, count = [sources], np.arange(len(sources)), sources.kept, len(sources)
    for group, first in groups:
        if isinstance(group, Paths) and (lone := ~kept[group.rows + first]).any():
            parts.append(Sources.alike("point", group.coordinates[lone.repeat(group.sizes)]))
            places[group.rows[lone] + first] = np.arange(count, count := count + len(parts[-1]))
    return Sources.concat(parts).take(places) if len(parts) > 1 else sources
