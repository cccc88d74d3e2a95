"""Points, lines and polygons: everything that is drawn by joining vertices."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from geocluster_core.runtime.arrays import Floats, Ints, places_in_runs, spread, starts_of
from geocluster_core.runtime.jit import compiled, unsigned
from geocluster_core.shapes import checks
from geocluster_core.shapes.earth import points_at
from geocluster_core.shapes.forms import Pieces, blank_pieces
from geocluster_core.shapes.groups import globe
from geocluster_core.shapes.groups.group import Block, Globe
from geocluster_core.shapes.groups.interiors import MOST_VERTICES, Rings, cells
from geocluster_core.shapes.kinds import ARC, CELL, KINDS, POINT, SEGMENT, cell
from geocluster_core.shapes.vectors import Vector, length, read, subtract

NO_POLYGON = -1
NO_CELLS = Block(CELL, np.empty((0, cell.WIDTH)), np.empty(0, np.int32))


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
    # In the plane, a cell with more vertices than this is cut.
    cell_vertices: int = MOST_VERTICES

    @classmethod
    def of(cls, vertices: Floats, sizes: Ints, rows: Ints, polygons: Ints, globe: Globe | None) -> Self:
        """From coordinates as they were given. On the Earth they become degrees, with no heights."""
        vertices = vertices[:, :2] if globe else vertices
        checks.finite(vertices, rows, "a coordinate", sizes)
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
            paths, starts, stops = self._edges()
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

    def _edges(self) -> tuple[Ints, Ints, Ints]:
        """Each edge's path and its two vertices."""
        counts = _edges_in(self.sizes)
        starts = spread(starts_of(self.sizes), counts)
        return np.arange(len(counts)).repeat(counts), starts, starts + (self.sizes > 1).repeat(counts)

    def blocks(self, hollow: bool) -> Iterator[Block]:
        rings = np.flatnonzero(self.polygons != NO_POLYGON)
        if not (self._has_edges or len(rings)):
            yield self._points()
        elif self.globe:
            yield from self._on_the_earth(rings, self.globe)
        else:
            firsts, inside = starts_of(self.sizes), NO_CELLS
            if len(rings):
                outline = self._rings(rings, self.vertices, _edges_in(self.sizes))
                inside = cells(outline, most_vertices=self.cell_vertices, firsts=firsts[rings])
            yield _segments(self.vertices, firsts, self.sizes, self.rows, inside)

    def _on_the_earth(self, rings: Ints, surface: Globe) -> Iterator[Block]:
        paths, starts, stops = self._edges()
        arcs = globe.follow(self.vertices.take(starts, axis=0), self.vertices.take(stops, axis=0), surface)
        parts, paths = places_in_runs(self.rows[paths])[arcs.edges], paths[arcs.edges]
        # Each arc is a path of its own.
        points, sizes = points_at(np.hstack([arcs.starts, arcs.stops]).reshape(-1, 2)), self.sizes.clip(max=2)[paths]
        chords = _segments(points, np.arange(0, len(points), 2), sizes, self.rows[paths], NO_CELLS)
        yield replace(chords, kind=ARC, geometry=np.hstack([chords.geometry, arcs.bulges]), parts=parts)
        if len(rings):
            ringed = (self.polygons != NO_POLYGON).take(paths)
            outline = self._rings(rings, arcs.starts[ringed], np.bincount(paths))
            yield from globe.interiors(outline, arcs.middles[ringed], surface)

    def _rings(self, chosen: Ints, vertices: Floats, edges: Ints) -> Rings:
        """`edges` says how many each path has."""
        shells = np.diff(self.polygons[chosen], prepend=NO_POLYGON) != 0
        return Rings(vertices, edges[chosen], shells, self.rows[chosen])

    def _points(self) -> Block:
        """On the Earth a point is an arc of no length."""
        parts = places_in_runs(self.rows) if np.count_nonzero(self.rows[1:] == self.rows[:-1]) else 0
        if not self.globe:
            return Block(POINT, self.vertices, self.rows, parts)
        points = points_at(np.ascontiguousarray(self.vertices))
        return Block(ARC, np.hstack([points, points, np.zeros_like(points)]), self.rows, parts, turns=1)


def _edges_in(sizes: Ints) -> Ints:
    """A point is an edge of no length."""
    return np.maximum(sizes - 1, 1, dtype=np.int64)


def _segments(points: Floats, firsts: Ints, sizes: Ints, rows: Ints, inside: Block) -> Block:
    """The edges of paths that start at `firsts`, and then some cells. As one block they are a table without a copy."""
    edges, like = int(_edges_in(sizes).sum()), (0.0,) * points.shape[1]
    table = blank_pieces(edges + len(inside.rows), 2 * len(like))
    firsts, sizes, rows = (np.require(column, np.int64, ["C", "W"]) for column in (firsts, sizes, rows))
    _store_edges(np.require(points, np.float64, ["C", "W"]), firsts, sizes, rows, like, table)
    table.kinds[:edges], table.kinds[edges:] = KINDS.index(SEGMENT), CELL
    inside.write_to(table, slice(edges, None))
    return Block.of(table if inside.rings is None else table._replace(rings=inside.rings))


@compiled
def _store_edges(points: Floats, firsts: Ints, sizes: Ints, rows: Ints, like: Vector, table: Pieces) -> None:
    """Each edge's ends are in dictionary order."""
    axes, edge, part, before = len(like), 0, 0, 0.0
    for path, size in enumerate(sizes):
        if path and rows[path] != rows[path - 1]:
            part, before = 0, 0.0
        for vertex in range(firsts[path], firsts[path] + max(size - 1, 1)):
            a, b = read(points[unsigned(vertex)], 0, like), read(points[unsigned(vertex + (size > 1))], 0, like)
            at, backward, span = unsigned(edge), 0, length(subtract(b, a))
            for axis in range(axes - 1, -1, -1):
                backward = int(b[axis] < a[axis]) | (int(b[axis] == a[axis]) & backward)
            for axis in range(axes):
                table.geometry[at, unsigned(axes * backward + axis)] = a[axis]
                table.geometry[at, unsigned(axes * (1 - backward) + axis)] = b[axis]
            table.rows[at], table.parts[at], table.turns[at] = rows[path], part, 1 - 2 * backward
            table.along[at] = before + span * backward if size > 1 else math.nan
            edge, part, before = edge + 1, part + 1, before + span
