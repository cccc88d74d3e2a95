"""The shapes that users hand to the builder."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, repeat
from typing import Any, Self, get_args

import numpy as np

from geocluster_core.errors import InputError
from geocluster_core.options import Edges
from geocluster_core.runtime.arrays import Floats, Ints
from geocluster_core.shapes import checks, keeping, labels, placing, record_groups
from geocluster_core.shapes import geometries as from_geometries
from geocluster_core.shapes import records as shape_records
from geocluster_core.shapes.crs import Crs
from geocluster_core.shapes.families import Family
from geocluster_core.shapes.groups.caps import Caps
from geocluster_core.shapes.groups.custom import CustomShapes
from geocluster_core.shapes.groups.group import Globe, Group
from geocluster_core.shapes.groups.meshes import Meshes, corners_of
from geocluster_core.shapes.groups.paths import NO_POLYGON, Paths
from geocluster_core.shapes.groups.solids import Boxes, Ellipses, Rectangles, no_rotation
from geocluster_core.shapes.labels import Id, Properties
from geocluster_core.shapes.sources import CODES, Sources
from geocluster_core.shapes.spined import spined


@dataclass(frozen=True, eq=False)
class ShapeSet:
    """Checked shapes, one for each row, with their ids, properties and coordinate system.

    `crs` is anything that pyproj takes; "planar" and None mean plain coordinates. With a geographic CRS,
    `edges` says how vertices are joined: "linear" in longitude and latitude (the default), "geodesic" on
    WGS84, or "spherical" along great circles.
    """

    count: int
    # Each group, and the row that its own rows count from. Only an empty set has empty ones, for their dimensions.
    groups: Sequence[tuple[Group, int]] = field(repr=False)
    system: Crs
    # None if no shape has an id, when each goes by its row.
    ids: list[Id | None] | None = field(repr=False)
    properties: Properties = field(repr=False)
    # Each row's geometry as it was given.
    sources: Sources = field(repr=False)
    # What a file's rows were taken for.
    read_as: str | None = field(default=None, repr=False)

    def __len__(self) -> int:
        return self.count

    @property
    def dimensions(self) -> int:
        return self.groups[0][0].dimensions if self.groups else 2

    @property
    def families(self) -> list[Family]:
        return list({group.family: None for group, _ in self.groups if isinstance(group, CustomShapes)})

    @property
    def crs(self) -> str | None:
        return self.system.name

    @property
    def edges(self) -> Edges | None:
        """What the shapes on the Earth were made with. If sets that differ were joined, the first that says."""
        globes = (group.globe for group, _ in self.groups if isinstance(group, Paths | Caps))
        return next((globe.edges for globe in globes if globe and globe.edges), None)

    @classmethod
    def _of(cls, sources: Sources, system: Crs, *groups: Group) -> Self:
        count = len(sources)
        drawn = [(group, 0) for group in groups if len(group.rows) or not count]
        return cls(count, drawn, system, None, Properties(count), sources)

    @classmethod
    def from_records(cls, records: Iterable[Any], crs: Any = None, edges: Edges | None = None) -> Self:
        """From dicts such as `{"type": "ball", "center": [0, 0], "radius": 1, "id": "a"}`, or decoded `Record`s."""
        system, parsed = Crs.parse(crs), shape_records.parse(records)
        groups, sources = record_groups.to_groups(parsed, _globe(system, edges))
        ids = [None if record is None else record.id for record in parsed]
        return cls._of(sources, system, *groups).labelled(ids, _properties(parsed))

    @classmethod
    def from_shapely(cls, geometries: Any, crs: Any = None, edges: Edges | None = None, drop_z: bool = False) -> Self:
        """From shapely geometries or a GeoSeries, whose CRS is the default. None and empty ones never match."""
        system = Crs.parse(getattr(geometries, "crs", None) if crs is None else crs)
        array = from_geometries.as_array(geometries)
        paths, sources = from_geometries.to_paths(array, _globe(system, edges), drop_z)
        return cls._of(sources, system, paths)

    @classmethod
    def mesh(cls, vertices: Any, faces: Any) -> Self:
        """One surface of triangles."""
        vertices, faces = checks.vectors(vertices, "vertices"), checks.numbers(faces, "faces")
        corners = corners_of(vertices, faces, row=0)
        return cls._of(
            keeping.of_mesh(vertices, faces) if len(corners) else Sources.not_kept(1),
            Crs(),
            Meshes(corners, np.zeros(len(corners), np.int64)),
        )

    @classmethod
    def scene(cls, triangles: Floats, faces: Ints, paths: Sequence[Floats]) -> Self:
        """One object of a mesh file: triangles with the numbers of their faces, and lines or single points."""
        sizes, count = np.array(list(map(len, paths)), np.int64), len(paths)
        drawn = Paths.of(
            np.concatenate([np.empty((0, 3)), *paths]),
            sizes,
            np.zeros(count, np.int64),
            np.full(count, NO_POLYGON),
            None,
        )
        surface = Meshes(triangles, np.zeros(len(triangles), np.int64), parts=faces)
        return cls._of(_scene_sources(triangles, drawn), Crs(), surface, drawn)

    @classmethod
    def points(cls, at: Any, crs: Any = None) -> Self:
        at, system = checks.vectors(at, "at"), Crs.parse(crs)
        paths = Paths.of_points(at, np.arange(len(at)), _globe(system, None))
        return cls._of(keeping.of_points(paths.coordinates, system.on_earth), system, paths)

    @classmethod
    def segments(cls, a: Any, b: Any, crs: Any = None, edges: Edges | None = None) -> Self:
        ends, system = _pairs(a, b, "a", "b"), Crs.parse(crs)
        count, _, dimensions = ends.shape
        columns = np.full(count, 2), np.arange(count), np.full(count, NO_POLYGON)
        paths = Paths.of(ends.reshape(-1, dimensions), *columns, _globe(system, edges))
        return cls._of(Sources.alike("segment", paths.coordinates.reshape(count, 2 * paths.dimensions)), system, paths)

    @classmethod
    def boxes(cls, centers: Any, sizes: Any, rotations: Any = None, crs: Any = None) -> Self:
        """`sizes` are full side lengths. `rotations` are degrees in 2D, quaternions [x, y, z, w] in 3D."""
        return cls._posed(Boxes, centers, sizes, rotations, crs)

    @classmethod
    def rectangles(cls, low: Any, high: Any, crs: Any = None) -> Self:
        """Boxes along the axes, in 2D or 3D, with exactly these lowest and highest corners."""
        corners = _pairs(low, high, "low", "high")
        count, _, dimensions = corners.shape
        group = Rectangles(corners, np.arange(count))
        return cls._of(Sources.alike("rectangle", corners.reshape(count, 2 * dimensions)), _planar(crs), group)

    @classmethod
    def ellipses(cls, centers: Any, radii: Any, rotations: Any = None, crs: Any = None) -> Self:
        """Ellipses or ellipsoids, rotated as `boxes` are."""
        return cls._posed(Ellipses, centers, radii, rotations, crs)

    @classmethod
    def _posed(cls, sort: type[Boxes | Ellipses], centers: Any, sizes: Any, rotations: Any, crs: Any) -> Self:
        centers, sizes = checks.vectors(centers, "centers"), checks.numbers(sizes, "sizes")
        count, dimensions = centers.shape
        if sizes.shape == (count,) and count != dimensions:
            sizes = sizes[:, None]
        upright = no_rotation(dimensions)
        turns = checks.one_each(upright if rotations is None else rotations, (count, *np.shape(upright)), "rotations")
        group = sort(centers, checks.one_each(sizes, centers.shape, "sizes"), turns, np.arange(count))
        given = np.column_stack([centers, group.sizes, *([] if rotations is None else [turns])])
        return cls._of(Sources.alike("box" if sort is Boxes else "ellipse", given), _planar(crs), group)

    @classmethod
    def balls(cls, centers: Any, radii: Any, crs: Any = None) -> Self:
        """Discs or spheres. On the Earth they are circles, and `radii` are metres on the ground."""
        ends = checks.vectors(centers, "centers")[:, None].repeat(2, axis=1)
        return cls._spined("ball", ends, radii, Crs.parse(crs), None)

    @classmethod
    def capsules(cls, a: Any, b: Any, radii: Any, crs: Any = None, edges: Edges | None = None) -> Self:
        """All within `radii` of the segments from `a` to `b`. On the Earth those are metres on the ground."""
        return cls._spined("capsule", _pairs(a, b, "a", "b"), radii, Crs.parse(crs), edges)

    @classmethod
    def cylinders(cls, a: Any, b: Any, radii: Any, crs: Any = None) -> Self:
        """With flat caps, whose centres are `a` and `b`. In 2D each is the rectangle that it covers."""
        return cls._spined("cylinder", _pairs(a, b, "a", "b"), radii, _planar(crs), None)

    @classmethod
    def _spined(cls, name: str, ends: Floats, radii: Any, system: Crs, edges: Edges | None) -> Self:
        rows = np.arange(len(ends))
        group, sources = spined(name, ends, checks.one_each(radii, rows.shape, "radii"), rows, _globe(system, edges))
        return cls._of(sources, system, group)

    @classmethod
    def custom(cls, family: Family, parameters: Any, crs: Any = None) -> Self:
        """Shapes of a family made by `geocluster_core.family`, with a row of parameters for each."""
        if not isinstance(family, Family):
            raise InputError("family must be a function decorated with geocluster_core.family")
        values = np.atleast_1d(checks.numbers(parameters, "parameters"))
        system, group = _planar(crs), CustomShapes(family, values, np.arange(len(values)))
        return cls._of(Sources.not_kept(len(values)), system, group)

    @classmethod
    def concat(cls, parts: Sequence[ShapeSet]) -> Self:
        """The rows of several sets, one after another."""
        *firsts, count = accumulate(map(len, parts), initial=0)
        drawn = [
            (part, first) for part, first in zip(parts, firsts, strict=True) if part.groups and (len(part) or not count)
        ]
        for part, first in drawn:
            if part.dimensions != drawn[0][0].dimensions or not part.system.is_like(drawn[0][0].system):
                raise InputError("its dimensions or crs differ from those of earlier rows", first)
        groups = [(group, first + shift) for part, first in drawn for group, shift in part.groups]
        properties = Properties.concat([part.properties for part in parts])
        sources = Sources.concat([part.sources for part in parts])
        joined = cls(count, groups, drawn[0][0].system if drawn else Crs(), None, properties, sources)
        return joined.labelled([id_ for part in parts for id_ in part.ids or repeat(None, len(part))])

    def labelled(self, ids: Any = None, properties: Mapping[str, Any] | None = None) -> Self:
        """A copy with ids (unique strings or integers, or None) and columns of JSON values."""
        return replace(
            self,
            ids=self.ids if ids is None else labels.checked_ids(ids, self.count),
            properties=self.properties if properties is None else Properties.of_columns(properties, self.count),
        )

    def placed(self, system: Crs, edges: Edges | None) -> Self:
        """The same shapes in an index's coordinate system. Those that state no CRS are taken to be in it.

        `edges` joins the vertices of shapes that come onto the Earth, unless they were made with their own.
        """
        if self.system.is_like(system):
            return self
        globe = _globe(system, self.edges or edges) if system.on_earth else None
        groups, sources = placing.placed(self.groups, self.sources, self.system, system, globe)
        return replace(self, groups=groups, system=system, sources=sources)


def _pairs(first: Any, second: Any, first_name: str, second_name: str) -> Floats:
    """Shaped (count, 2, dimensions)."""
    vectors = checks.vectors(first, first_name)
    return np.stack([vectors, checks.one_each(second, vectors.shape, second_name)], axis=1)


def _properties(records: Sequence[shape_records.Record | None]) -> Properties:
    given = [None if record is None else record.properties for record in records]
    try:
        return Properties.of_records(given) if any(given) else Properties(len(given))
    except InputError:
        shape_records.parse_each(records)  # It names the row, if it finds the same fault.
        raise


def _scene_sources(triangles: Floats, paths: Paths) -> Sources:
    """Triangles alone are not kept: a file's vertices and faces are not those of a record."""
    if not len(paths.rows):
        return Sources.not_kept(1)
    codes = np.where(paths.sizes > 1, CODES["polyline"], CODES["point"])
    lines = keeping.of_paths(codes, paths.vertices, paths.sizes, np.arange(len(codes)))
    parts = Sources.concat([keeping.of_mesh(*keeping.welded(triangles)), lines]) if len(triangles) else lines
    return keeping.by_row(parts, np.zeros(len(parts), np.int64), np.array([len(parts) > 1]), 3, on_earth=False)


def _globe(system: Crs, edges: Edges | None) -> Globe | None:
    if edges is not None and edges not in get_args(Edges):
        raise InputError(f"edges must be one of {', '.join(get_args(Edges))}, not {edges!r}")
    if edges not in (None, "linear") and not system.on_earth:
        raise InputError(f'`edges="{edges}"` needs a geographic crs')
    return Globe(system, edges) if system.on_earth else None


def _planar(crs: Any) -> Crs:
    system = Crs.parse(crs)
    if system.on_earth:
        raise InputError(f"boxes, rectangles, ellipses, cylinders and families need {shape_records.A_PLANE}")
    return system
