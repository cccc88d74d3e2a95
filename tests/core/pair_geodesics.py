"""The distance between two records on the Earth, by sampling their edges ever more densely with pyproj."""

from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
import shapely
from pyproj import Geod

WGS84, SPHERE = Geod(ellps="WGS84"), Geod(a=1e6, b=1e6)


def metres(places, others):
    places, others = np.broadcast_arrays(np.asarray(places, float), np.asarray(others, float))
    return WGS84.inv(places[..., 0], places[..., 1], others[..., 0], others[..., 1])[2]


class Edge(NamedTuple):
    start: np.ndarray
    stop: np.ndarray
    edges: str

    def at(self, ways):
        if self.edges == "linear":
            return self.start + ways[..., None] * (self.stop - self.start)
        globe = WGS84 if self.edges == "geodesic" else SPHERE
        heading, _, length = globe.inv(*self.start, *self.stop)
        return np.stack(globe.fwd(*np.broadcast_arrays(*self.start, heading, ways * length))[:2], axis=-1)

    def least(self, gaps_at, count, zooms):
        """For each of `count` functions of a place, its least value along the edge."""
        if (self.start == self.stop).all():
            return gaps_at(np.tile(self.start, (count, 1, 1)))[:, 0]
        ways, span = np.full((count, 1), 0.5), 0.5
        for steps in (17, *[7] * zooms):
            tried = (ways + np.linspace(-span, span, steps)).clip(0, 1)
            gaps = gaps_at(self.at(tried))
            ways, span = np.take_along_axis(tried, gaps.argmin(axis=1)[:, None], 1), 2 * span / (steps - 1)
        return gaps.min(axis=1)

    def from_places(self, places, zooms=20):
        return self.least(lambda own: metres(places[:, None], own), len(places), zooms)

    def from_edge(self, other):
        """For edges that do not cross."""
        ends = min(self.from_places(np.array(other[:2])).min(), other.from_places(np.array(self[:2])).min())
        return min(ends, self.least(lambda own: other.from_places(own[0], 12)[None], 1, 5)[0])


class Shape(NamedTuple):
    sides: list[Edge]
    # What it covers in degrees, again a turn to each side, and in metres how far it reaches beyond that.
    drawn: shapely.Geometry
    radius: float


def _line(sides):
    ways = np.linspace(0, 1, 2 if sides[0].edges == "linear" else 2000)[1:-1]
    line = np.vstack([*(np.vstack([side.start, side.at(ways)]) for side in sides), sides[-1].stop])
    if sides[0].edges != "linear":
        line[:, 0] = np.unwrap(line[:, 0], period=360)
    return line


def _copies(drawn):
    return [shapely.transform(drawn, lambda places, by=turn: places + np.array([by, 0])) for turn in (-360, 0, 360)]


def _area(ring):
    line = _line(ring)
    if abs(line[-1, 0] - line[0, 0]) > 180:
        pole = np.copysign(90, line[:, 1].mean())
        line = np.concatenate([line, [[line[-1, 0], pole], [line[0, 0], pole]]])
    return shapely.union_all(_copies(shapely.Polygon(line if abs(line[-1] - line[0]).max() > 1e-9 else line[:-1])))


def shape_of(record, edges):
    def sides(places):
        return [Edge(a, b, edges) for a, b in pairwise(np.array(places, float))]

    if record["type"] == "polygon":
        rings = [sides([*ring, ring[0]]) for ring in record["rings"]]
        outer, *holes = map(_area, rings)
        return Shape([side for ring in rings for side in ring], outer.difference(shapely.union_all(holes)), 0.0)
    line = sides(record.get("points") or [record.get(end) or record.get("at") or record["center"] for end in "ab"])
    places = _line(line)
    drawn = shapely.LineString(places) if np.ptp(places, axis=0).any() else shapely.Point(places[0])
    return Shape(line, shapely.GeometryCollection(_copies(drawn)), record.get("radius", 0.0))


def _between_sides(ones, others):
    """Only those pairs are searched that a coarse sampling cannot rule out."""
    ways, best, pairs = np.linspace(0, 1, 33), np.inf, []
    for one, other in product(ones, others):
        own, theirs = one.at(ways), other.at(ways)
        slack = sum(metres(line[1:], line[:-1]).max() for line in (own, theirs)) / 2
        pairs.append((metres(own[:, None], theirs).min() - slack, one, other))
    for least, one, other in sorted(pairs, key=lambda pair: pair[0]):
        if least < best:
            best = min(best, one.from_edge(other))
    return best


def distance(query, target):
    if any(shapely.intersects(part, shapely.get_parts(target.drawn)).any() for part in shapely.get_parts(query.drawn)):
        return 0.0
    return max(_between_sides(query.sides, target.sides) - query.radius - target.radius, 0.0)


def from_place(place, shape):
    if shapely.intersects_xy(shapely.get_parts(shape.drawn), *place).any():
        return 0.0
    return max(min(side.from_places(np.array([place]))[0] for side in shape.sides) - shape.radius, 0.0)
