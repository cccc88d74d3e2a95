"""Points, lines and polygons: everything that is drawn by joining vertices."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from geocluster_core.runtime.arrays import Flags, Floats, Ints, places_in_runs
from geocluster_core.runtime.jit import compiled, unsigned
from geocluster_core.shapes import checks
from geocluster_core.shapes.earth import points_at
from geocluster_core.shapes.groups import globe
from geocluster_core.shapes.groups.group import Block, Globe
from geocluster_core.shapes.groups.interiors import Rings, cells
from geocluster_core.shapes.kinds import ARC, POINT, SEGMENT, arc
from geocluster_core.shapes.vectors import Vector, length, read, subtract

NO_POLYGON = -1


@dataclass(frozen=True)
class Paths:
    """Runs of vertices, in the order of their rows. A path of one vertex is a point.

    Rings are closed, and the first ring of a polygon is its shell.
    """

    vertices: Floats
    # For each path: its number of vertices, which is at least one; its row; its polygon, if a ring.
    sizes: Ints
    rows: Ints
    polygons: Ints
    globe: Globe | None
    # The vertices in their own CRS, which differ only on a Mercator map.
    coordinates: Floats

    @classmethod
    def of(cls, vertices: Floats, sizes: Ints, rows: Ints, polygons: Ints, globe: Globe | None) -> Self:
        """From coordinates as they were given. On the Earth they become degrees, with no heights."""
        vertices = vertices[:, :2] if globe else vertices
        checks.finite(vertices, rows if len(vertices) == len(rows) else rows.repeat(sizes), "a coordinate")
        paths = cls(globe.system.to_places(vertices) if globe else vertices, sizes, rows, polygons, globe, vertices)
        paths._check()
        return paths

    @classmethod
    def of_points(cls, at: Floats, rows: Ints, globe: Globe | None) -> Self:
        return cls.of(at, np.ones(len(at), np.int8), rows, np.full(len(at), NO_POLYGON, np.int8), globe)

    def _check(self) -> None:
        if self.dimensions == 3:
            cause = "polygons are 2D, but this has Z; pass `drop_z=True` to ignore heights"
            checks.refuse(self.polygons != NO_POLYGON, self.rows, cause)
        if not self.globe:
            return
        reach = np.abs(self.vertices.T, order="C")
        if not (reach.max(axis=1, initial=0) <= checks.MAX_DEGREES).all():
            checks.refuse(
                ~(reach.T <= checks.MAX_DEGREES),
                self.rows.repeat(self.sizes),
                'the coordinates cannot be degrees of [longitude, latitude]; give their `crs`, or `crs="planar"`',
            )
        if self.globe.edges is None and not self.globe.system.mercator and self._has_edges:
            paths, _, starts, stops = self._edges()
            checks.refuse(
                globe.goes_the_long_way(
                    self.vertices[starts], self.vertices[stops], self.polygons[paths] != NO_POLYGON
                ),
                self.rows[paths],
                'an edge spans more than 180 degrees of longitude; pass `edges="geodesic"` to cross the '
                'antimeridian, or `edges="linear"` to go the long way',
            )

    @property
    def dimensions(self) -> int:
        return int(self.vertices.shape[1])

    @property
    def _has_edges(self) -> bool:
        return len(self.vertices) > len(self.sizes)

    def _edges(self) -> tuple[Ints, Ints, Ints, Ints]:
        return _edges_of(*(np.require(column, np.int64, ["C", "W"]) for column in (self.sizes, self.rows)))

    def blocks(self, hollow: bool) -> Iterator[Block]:
        if not self._has_edges and self.polygons.max(initial=NO_POLYGON) == NO_POLYGON:
            yield self._points()
            return
        (paths, parts, starts, stops), places = self._edges(), self.vertices
        if self.globe:
            arcs = globe.follow(places.take(starts, axis=0), places.take(stops, axis=0), self.globe)
            paths, parts, places = paths[arcs.edges], parts[arcs.edges], np.concatenate([arcs.starts, arcs.stops])
            starts, stops = np.arange(len(places), dtype=np.int32).reshape(2, -1)
            yield self._outline(paths, parts, points_at(places), (starts, stops), arcs.bulges)
        elif (self.sizes == 1).all():
            yield Block(POINT, places, self.rows, parts)
        else:
            yield self._outline(paths, parts, places, (starts, stops))

        if len(rings := np.flatnonzero(self.polygons != NO_POLYGON)):
            ringed = (self.polygons != NO_POLYGON).take(paths) if len(rings) < len(self.sizes) else slice(None)
            shells, sizes = np.diff(self.polygons[rings], prepend=NO_POLYGON) != 0, np.bincount(paths)[rings]
            outline = Rings(places.take(starts[ringed], axis=0), sizes, shells, self.rows[rings])
            yield from globe.interiors(outline, arcs.middles[ringed], self.globe) if self.globe else [cells(outline)]

    def _points(self) -> Block:
        """On the Earth a point is an arc of no length."""
        parts = places_in_runs(self.rows) if np.count_nonzero(self.rows[1:] == self.rows[:-1]) else 0
        if not self.globe:
            return Block(POINT, self.vertices, self.rows, parts)
        points = points_at(np.ascontiguousarray(self.vertices))
        return Block(ARC, np.hstack([points, points, np.zeros_like(points)]), self.rows, parts, turns=1)

    def _outline(
        self, paths: Ints, parts: Ints, points: Floats, ends: tuple[Ints, Ints], bulges: Floats | None = None
    ) -> Block:
        """`ends` are the places among `points` where each edge starts and stops."""
        rows, like = self.rows.astype(np.int32).take(paths), (0.0,) * points.shape[1]
        geometry, drawn = np.empty((len(paths), (2 + bool(self.globe)) * len(like))), (self.sizes > 1).take(paths)
        turns, along = _store_edges(np.require(points, np.float64, ["C", "W"]), *ends, rows, drawn, like, geometry)
        if bulges is not None:
            geometry[:, arc.BULGE :] = bulges
        return Block(ARC if self.globe else SEGMENT, geometry, rows, parts, turns, along)


@compiled
def _edges_of(sizes: Ints, rows: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    """Each edge's path, its number within its shape, and its two vertices. A point is an edge of no length."""
    count, first, edge, part = 0, 0, 0, 0
    for size in sizes:
        count += max(size - 1, 1)
    paths, (parts, starts, stops) = np.empty(count, np.int64), np.empty((3, count), np.int32)
    for path, size in enumerate(sizes):
        part = part if path and rows[path] == rows[path - 1] else 0
        for vertex in range(first, first + max(size - 1, 1)):
            at = unsigned(edge)
            paths[at], parts[at], starts[at], stops[at] = path, part, vertex, vertex + (size > 1)
            edge, part = edge + 1, part + 1
        first += size
    return paths, parts, starts, stops


@compiled
def _store_edges(
    points: Floats, starts: Ints, stops: Ints, rows: Ints, drawn: Flags, like: Vector, geometry: Floats
) -> tuple[Ints, Floats]:
    """Write each edge's ends in dictionary order, and return the columns `turns` and `along`."""
    turns, along, axes, before, row = np.empty(len(rows), np.int8), np.empty(len(rows)), len(like), 0.0, -1
    for edge in range(len(rows)):
        a, b = read(points[unsigned(starts[edge])], 0, like), read(points[unsigned(stops[edge])], 0, like)
        backward, size = 0, length(subtract(b, a))
        for axis in range(axes - 1, -1, -1):
            backward = int(b[axis] < a[axis]) | (int(b[axis] == a[axis]) & backward)
        for axis in range(axes):
            geometry[edge, unsigned(axes * backward + axis)] = a[axis]
            geometry[edge, unsigned(axes * (1 - backward) + axis)] = b[axis]
        before, row = before * (rows[edge] == row), rows[edge]
        turns[edge], along[edge] = 1 - 2 * backward, before + size * backward if drawn[edge] else math.nan
        before += size
    return turns, along
