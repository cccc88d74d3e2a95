"""Telling from its pieces what sort of shape a row was."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from geocluster_core.shapes import families
from geocluster_core.shapes.crs import Crs
from geocluster_core.shapes.decoding import Geometry
from geocluster_core.shapes.fills import are_fills
from geocluster_core.shapes.forms import Pieces
from geocluster_core.shapes.kinds import ARC, CELL, FILL, KINDS, POINT, SEGMENT, TRIANGLE, cap, fill
from geocluster_core.shapes.recovery import arcs, lines, polygons, solids

COLUMNS = ("geometry", "kinds", "rows", "parts", "turns", "along")
ARCS, POINTS, SEGMENTS, TRIANGLES = map(KINDS.index, (ARC, POINT, SEGMENT, TRIANGLE))


def recovered(tables: Sequence[Pieces], dimensions: int, system: Crs) -> Iterator[tuple[int, Geometry]]:
    """Each row that has pieces, and its record."""
    built_in = []
    for table in tables:
        if family := families.of_form(type(table)):
            parameters = table.geometry[:, 2 * dimensions : 2 * dimensions + family.parameters].tolist()
            for row, own in zip(table.rows.tolist(), parameters, strict=True):
                yield row, {"type": "custom", "family": family.name, "parameters": own}
        elif len(table.rows):
            built_in.append(table)
    if not built_in:
        return
    pieces = _joined(built_in)
    is_point = (pieces.kinds == POINTS) | (np.isin(pieces.kinds, (SEGMENTS, ARCS)) & lines.are_points(pieces))
    lone = is_point & (np.bincount(pieces.rows)[pieces.rows] == 1)
    at = arcs.coordinates_of(pieces.geometry[lone, :3], system) if system.on_earth else pieces.geometry[lone]
    for row, position in zip(pieces.rows[lone].tolist(), at[:, :dimensions].tolist(), strict=True):
        yield row, {"type": "point", "at": position}

    order = np.flatnonzero(~lone)
    order = order[np.lexsort((pieces.parts[order], pieces.rows[order]))]
    for start, stop in pairwise([*np.flatnonzero(np.diff(pieces.rows[order], prepend=-1)).tolist(), len(order)]):
        own = _some(pieces, order[start:stop])
        parts = _parts(own, dimensions, system)
        yield int(own.rows[0]), parts[0] if len(parts) == 1 else {"type": "collection", "parts": parts}


def _joined(tables: Sequence[Pieces]) -> Pieces:
    if len(tables) == 1:
        return Pieces(*tables[0])
    width, recorded, widened = max(table.geometry.shape[1] for table in tables), 0, []
    for table in tables:
        geometry = np.pad(table.geometry, ((0, 0), (0, width - table.geometry.shape[1])))
        widened.append(table._replace(geometry=geometry, along=table.along + recorded * (table.kinds == CELL)))
        recorded += len(table.rings)
    columns = [np.concatenate([getattr(table, name) for table in widened]) for name in (*COLUMNS, "rings")]
    return Pieces._make([*columns, *tables[0][len(columns) :]])


def _some(pieces: Pieces, chosen: np.ndarray) -> Pieces:
    return pieces._replace(**{name: getattr(pieces, name)[chosen] for name in COLUMNS})


def _capsule_on_earth(caps: np.ndarray, system: Crs) -> Geometry:
    """Caps are the arcs that have no direction."""
    first, last = caps[:, cap.JOINED : cap.JOINED + 2].argmin(axis=0)
    a, b = arcs.coordinates_of(np.array([caps[first, :3], caps[last, 3:6]]), system).tolist()
    return solids.spined("capsule", a, b, float(caps[0, cap.RADIUS]))


def _parts(pieces: Pieces, dimensions: int, system: Crs) -> list[Geometry]:
    """The records that make up one row, from its pieces in the order of their parts."""
    kinds, geometry = pieces.kinds, pieces.geometry
    if KINDS[max(kinds[0], 0)] in solids.SOLIDS:
        return [solids.solid(KINDS[kinds[0]], geometry[0], dimensions)]
    if kinds[0] == ARCS and not pieces.turns[0]:
        return [_capsule_on_earth(geometry, system)]
    # The rim of a flat mesh is segments too, but they have no direction.
    is_edge = (kinds == ARCS) | (kinds == SEGMENTS)
    drawn, faces = is_edge & (pieces.turns != 0), kinds == TRIANGLES
    insides, parts = are_fills(kinds), []
    if faces.any():
        corners = geometry[faces, : 3 * dimensions].reshape(-1, 3, dimensions)
        may_be_hull = dimensions == 3 and not (drawn | (kinds == POINTS)).any()
        parts.append(solids.surface(corners, pieces.turns[faces], may_be_hull, filled=bool(insides.any())))
    elif (kinds == FILL).any() and dimensions == 2 and (not drawn.any() or (is_edge & ~drawn).any()):
        corners = geometry[kinds == FILL, fill.CORNERS : fill.width(2)].reshape(-1, 3, 2)
        parts.append(solids.mesh(corners))
        insides = kinds == CELL
    parts += [{"type": "point", "at": at} for at in geometry[kinds == POINTS, :dimensions].tolist()]
    if drawn.any():
        filled = dimensions == 2 and bool(insides.any())
        edges = _some(pieces, drawn)
        paths = arcs.paths_of(edges, filled, system) if system.on_earth else lines.paths_of(edges, filled, dimensions)
        parts += polygons.assembled(paths, _some(pieces, insides), system) if filled else lines.records_of(paths)
    return parts
