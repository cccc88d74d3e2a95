"""From checked records to groups, and to the sources that give them back."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from geocluster_core.errors import InputError
from geocluster_core.runtime.arrays import Floats, Ints, starts_of
from geocluster_core.shapes import checks, families, keeping
from geocluster_core.shapes.groups.custom import CustomShapes
from geocluster_core.shapes.groups.group import Globe, Group
from geocluster_core.shapes.groups.hulls import Hulls
from geocluster_core.shapes.groups.meshes import Meshes, corners_of
from geocluster_core.shapes.groups.paths import NO_POLYGON, Paths
from geocluster_core.shapes.groups.solids import Boxes, Ellipses, Rectangles, no_rotation
from geocluster_core.shapes.records import (
    A_PLANE,
    Ball,
    Box,
    Capsule,
    Collection,
    Convex,
    Custom,
    Cylinder,
    Mesh,
    Point,
    Polygon,
    Polyline,
    Record,
    Rectangle,
    Segment,
    Triangle,
)
from geocluster_core.shapes.sources import CODES, Runs, Sources
from geocluster_core.shapes.spined import spined

type Made = tuple[list[Group], Sources]
RINGED = [CODES["polygon"], CODES["triangle"], CODES["convex"]]


def to_groups(records: Sequence[Any], globe: Globe | None) -> Made:
    """`records` are each a `Record` or None, and are left as they are."""
    widths = (len(run[0]) for record in records if record for run in record.runs() if len(run))
    dimensions = 2 if globe else next(widths, 2)
    if {Point}.issuperset(map(type, records)):
        at = [record.at for record in records]
        if globe or {dimensions}.issuperset(map(len, at)):
            paths = Paths.of_points(_array(at, dimensions), np.arange(len(at)), globe)
            return [paths], keeping.of_points(paths.coordinates, globe is not None)

    shapes, rows, sorts = _sorted(records, dimensions, globe)
    made = [
        _of_sort(sort, [shapes[place] for place in places], rows[places], dimensions, globe)
        for sort, places in sorts.items()
    ]
    sources = Sources.concat([sources for _, sources in made])
    if len(sorts) > 1:
        sources = sources.take(np.concatenate(list(sorts.values())).argsort())
    collections = np.array([type(record) is Collection for record in records])
    groups = [group for groups, _ in made for group in groups]
    return groups, keeping.by_row(sources, rows, collections, dimensions, globe is not None)


def _sorted(
    records: Sequence[Record | None], dimensions: int, globe: Globe | None
) -> tuple[list[Record], Ints, dict[type, list[int]]]:
    """The records and collections' parts that have points, their rows, and the places among them of each sort."""
    drawn = {Point, Segment, Polyline, Polygon, *([Triangle, Convex] if dimensions == 2 else [])}
    shapes: list[Record] = []
    rows, sorts = [], defaultdict(list)
    for row, record in enumerate(records):
        for shape in record.members() if isinstance(record, Collection) else (record,):
            if shape is None or not (widths := _widths(shape)):
                continue
            if not globe and widths != {dimensions}:
                raise InputError(f"has {5 - dimensions}D coordinates among {dimensions}D ones", row)
            if globe and type(shape) not in drawn and type(shape) not in (Ball, Capsule):
                raise InputError(f"a {type(shape).__name__.lower()} needs {A_PLANE}", row)
            sorts[Polyline if type(shape) in drawn else type(shape)].append(len(shapes))
            shapes.append(shape)
            rows.append(row)
    return shapes, np.array(rows, np.int64), sorts


def _widths(shape: Record) -> set[int]:
    """How many numbers its positions have."""
    widths: set[int] = set()
    for run in shape.runs():
        widths.update(map(len, run[:1] if isinstance(run, np.ndarray) else run))
    return widths


def _array(positions: Sequence[list[float]] | Floats, dimensions: int) -> Floats:
    """Coordinates past `dimensions` are heights on the Earth, and are dropped."""
    if isinstance(positions, np.ndarray):
        return np.ascontiguousarray(positions[:, :dimensions]).reshape(-1, dimensions)
    if not {dimensions}.issuperset(map(len, positions)):
        positions = [position[:dimensions] for position in positions]
    return np.fromiter(chain.from_iterable(positions), np.float64, len(positions) * dimensions).reshape(-1, dimensions)


def _of_sort(sort: type, records: list[Any], rows: Ints, dimensions: int, globe: Globe | None) -> Made:
    if sort is Polyline:
        return _drawn(records, rows, dimensions, globe)
    if sort is Custom:
        return _custom(records, rows), Sources.not_kept(len(rows))
    if sort is Mesh:
        vertices = [_array(mesh.vertices, dimensions) for mesh in records]
        faces = [checks.numbers(mesh.faces, "faces") for mesh in records]
        corners = list(map(corners_of, vertices, faces, rows.tolist(), strict=True))
        meshes = Meshes(np.concatenate(corners), rows.repeat(list(map(len, corners))))
        return [meshes], Sources.concat(list(map(keeping.of_mesh, vertices, faces, strict=True)))
    if sort is Convex:
        clouds = [_array(record.points, dimensions) for record in records]
        codes, sizes = np.full(len(rows), CODES["convex"]), np.array(list(map(len, clouds)))
        return [Hulls(clouds, rows)], keeping.of_paths(codes, np.concatenate(clouds), sizes, np.arange(len(rows)))
    return _regular(sort, records, rows, dimensions, globe)


def _custom(records: list[Custom], rows: Ints) -> list[Group]:
    """A group for each family."""
    groups: list[Group] = []
    for family in map(families.find, {record.family: None for record in records}):
        given = [record.parameters for record in records if record.family == family.name]
        own = rows[[record.family == family.name for record in records]]
        wrong = np.array(list(map(len, given))) != family.parameters
        checks.refuse(wrong, own, f"a {family.name} has {family.parameters} parameters")
        groups.append(CustomShapes(family, np.array(given, np.float64), own))
    return groups


def _regular(sort: type, records: list[Any], rows: Ints, dimensions: int, globe: Globe | None) -> Made:
    """Records that all have the same number of positions."""
    flat = _array([position for record in records for position in record.positions()], dimensions)
    name, positions = sort.__name__.lower(), flat.reshape(len(rows), -1, dimensions)
    if sort is Triangle:
        return [Meshes(positions, rows, encloses=False)], Sources.alike(name, flat.reshape(len(rows), -1))
    if sort is Rectangle:
        return [Rectangles(positions, rows)], Sources.alike(name, flat.reshape(len(rows), -1))
    if sort in (Ball, Capsule, Cylinder):
        radii = np.array([record.radius for record in records], np.float64)
        around, sources = spined(name, positions, radii, rows, globe)
        return [around], sources
    first, second, upright = positions[:, 0], positions[:, 1], no_rotation(dimensions)
    rotations = [upright if record.rotation is None else record.rotation for record in records]
    wrong = np.array([type(rotation) is not type(upright) for rotation in rotations])
    checks.refuse(wrong, rows, "a rotation is degrees in 2D and a quaternion [x, y, z, w] in 3D")
    group = (Boxes if sort is Box else Ellipses)(first, second, np.array(rotations), rows)
    numbers = np.column_stack([first, second, group.rotations])
    sizes = np.where([record.rotation is None for record in records], 2 * dimensions, numbers.shape[1])
    runs = Runs.of(sizes, numbers[np.arange(numbers.shape[1]) < sizes[:, None]])
    return [group], Sources(len(rows), np.full(len(rows), CODES[name], np.uint8), runs)


def _drawn(records: list[Any], rows: Ints, dimensions: int, globe: Globe | None) -> Made:
    codes = np.array([CODES[record.__struct_config__.tag] for record in records])
    vertices, sizes, owners = _runs(records, dimensions)
    sources = keeping.of_paths(codes, vertices, sizes, owners)
    if CODES["convex"] in codes:
        hulls = [_hull(each, row) if type(each) is Convex else each for each, row in zip(records, rows, strict=True)]
        vertices, sizes, owners = _runs(hulls, dimensions)
    sizes, owners = sizes[sizes > 0], owners[sizes > 0]
    firsts, ringed = starts_of(sizes), np.isin(codes[owners], RINGED)
    is_open = ringed & (vertices[firsts] != vertices[firsts + sizes - 1]).any(axis=1)
    closed = np.insert(vertices, (firsts + sizes)[is_open], vertices[firsts[is_open]], axis=0)
    return [Paths.of(closed, sizes + is_open, rows[owners], np.where(ringed, owners, NO_POLYGON), globe)], sources


def _runs(records: list[Record], dimensions: int) -> tuple[Floats, Ints, Ints]:
    """All the vertices, and the size and the record of each line or ring."""
    runs: list[Sequence[list[float]]] = []
    counts = []
    for record in records:
        own = record.runs()
        runs += own
        counts.append(len(own))
    if np.ndarray in map(type, runs):
        vertices = np.concatenate([_array(run, dimensions) for run in runs])
    else:
        vertices = _array(list(chain.from_iterable(runs)), dimensions)
    return vertices, np.array(list(map(len, runs))), np.arange(len(records)).repeat(counts)


def _hull(record: Convex, row: int) -> Polygon:
    import shapely

    cloud = _array(record.points, 2)
    checks.finite(cloud, np.full(len(cloud), row), "a coordinate")
    return Polygon(rings=[shapely.get_coordinates(shapely.convex_hull(shapely.multipoints(cloud))).tolist()])
