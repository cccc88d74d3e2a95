"""Points, lines and polygons: everything that is drawn by joining vertices."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from geocluster_core.runtime.arrays import Floats, Ints, comes_after, places_in_runs, run_starts
from geocluster_core.shapes import checks
from geocluster_core.shapes.earth import points_at
from geocluster_core.shapes.groups import globe
from geocluster_core.shapes.groups.group import Block, Globe
from geocluster_core.shapes.groups.interiors import Rings, cells
from geocluster_core.shapes.kinds import ARC, POINT, SEGMENT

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
        return cls(globe.system.to_places(vertices) if globe else vertices, sizes, rows, polygons, globe, vertices)

    @classmethod
    def of_points(cls, at: Floats, rows: Ints, globe: Globe | None) -> Self:
        return cls.of(at, np.ones(len(at), np.int8), rows, np.full(len(at), NO_POLYGON, np.int8), globe)

    def __post_init__(self) -> None:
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
                globe.goes_the_long_way(starts, stops, self.polygons[paths] != NO_POLYGON),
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

    def _edges(self) -> tuple[Ints, Floats, Floats]:
        """Each edge's path, start and stop. A point is an edge of no length."""
        paths = np.arange(len(self.sizes)).repeat(np.maximum(self.sizes - 1, 1))
        drawn = self.sizes > 1
        first = np.arange(len(paths)) + (drawn.cumsum() - drawn)[paths]
        return paths, self.vertices.take(first, axis=0), self.vertices.take(first + drawn[paths], axis=0)

    def blocks(self, hollow: bool) -> Iterator[Block]:
        if not self._has_edges and self.polygons.max(initial=NO_POLYGON) == NO_POLYGON:
            yield self._points()
            return
        paths, starts, stops = self._edges()
        parts = places_in_runs(self.rows[paths])
        if self.globe:
            arcs = globe.follow(starts, stops, self.globe)
            paths, parts, starts, stops = paths[arcs.edges], parts[arcs.edges], arcs.starts, arcs.stops
            yield self._outline(paths, parts, points_at(starts), points_at(stops), arcs.bulges)
        elif (self.sizes == 1).all():
            yield Block(POINT, starts, self.rows, parts)
        else:
            yield self._outline(paths, parts, starts, stops)

        ringed, rings = self.polygons[paths] != NO_POLYGON, np.flatnonzero(self.polygons != NO_POLYGON)
        if len(rings):
            shells = np.diff(self.polygons[rings], prepend=NO_POLYGON) != 0
            outline = Rings(starts[ringed], np.bincount(paths)[rings], shells, self.rows[rings])
            yield from globe.interiors(outline, arcs.middles[ringed], self.globe) if self.globe else [cells(outline)]

    def _points(self) -> Block:
        """On the Earth a point is an arc of no length."""
        parts = places_in_runs(self.rows) if np.count_nonzero(self.rows[1:] == self.rows[:-1]) else 0
        if not self.globe:
            return Block(POINT, self.vertices, self.rows, parts)
        points = points_at(np.ascontiguousarray(self.vertices))
        return Block(ARC, np.hstack([points, points, np.zeros_like(points)]), self.rows, parts, turns=1)

    def _outline(self, paths: Ints, parts: Ints, starts: Floats, stops: Floats, bulges: Floats | None = None) -> Block:
        rows, backward = self.rows[paths], comes_after(starts, stops)
        steps = stops - starts
        lengths = np.sqrt(np.einsum("ij,ij->i", steps, steps))
        before = lengths.cumsum() - lengths
        along = np.where(self.sizes[paths] > 1, before - before[run_starts(rows)] + lengths * backward, np.nan)
        swap = backward[:, None]
        columns = [np.where(swap, stops, starts), np.where(swap, starts, stops), *([] if bulges is None else [bulges])]
        return Block(ARC if self.globe else SEGMENT, np.hstack(columns), rows, parts, 1 - 2 * backward, along)
