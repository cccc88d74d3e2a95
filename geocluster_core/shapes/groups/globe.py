"""Edges and interiors on the Earth, followed to a few millimetres."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from geocluster_core.errors import LimitError
from geocluster_core.runtime.arrays import Flags, Floats, Ints, starts_of
from geocluster_core.shapes.earth import MEAN_RADIUS, points_at
from geocluster_core.shapes.groups.group import Block, Globe
from geocluster_core.shapes.groups.interiors import Rings, cells

# In metres: how far an arc may stray from its edge, and the bulge under which it is taken as straight.
TOLERANCE, STRAIGHT = 0.002, 0.001
# The most bulge for each unit of an arc's length.
SHALLOW = 0.002
TURNS = (-1, 0, 1)
# Longitudes and latitudes may be rounded slightly outward.
MAP = (-180.00001, -90.00001, 180.00001, 90.00001)


@dataclass(frozen=True)
class Arcs:
    """Stretches of edges, in order. Starts, middles and stops are places; bulges are in metres."""

    edges: Ints
    starts: Floats
    middles: Floats
    stops: Floats
    bulges: Floats


def goes_the_long_way(starts: Floats, stops: Floats, ringed: Flags) -> Flags:
    """Edges that were probably meant to cross the antimeridian. The frame of a world map is not."""
    span = np.abs(stops[:, 0] - starts[:, 0])
    at_pole = np.abs(starts[:, 1] + stops[:, 1]) > 179.999
    return np.asarray((span > 180) & ~at_pole & ~(ringed & (span > 359.999)))


def _beside(places: Floats, others: Floats) -> Floats:
    """The same places, with longitudes within 180 degrees of the others'."""
    return np.asarray(places - np.round((places - others) / 360) * (360, 0))


def _is_straight_in_degrees(globe: Globe) -> bool:
    return globe.edges in (None, "linear") and not globe.system.mercator


def _quarters(starts: Floats, stops: Floats, globe: Globe) -> list[Floats]:
    """The places a quarter, a half and three quarters of the way along."""
    if globe.edges in (None, "linear"):
        first, last = globe.system.from_places(starts), globe.system.from_places(stops)
        return [globe.system.to_places(first + way * (last - first)) for way in (0.25, 0.5, 0.75)]
    import pyproj

    earth = pyproj.Geod(ellps="WGS84") if globe.edges == "geodesic" else pyproj.Geod(a=MEAN_RADIUS, f=0)
    start, stop = ((end[:, 0], end[:, 1].clip(-90, 90)) for end in (starts, stops))
    heading, _, length = earth.inv(*start, *stop)
    return [np.column_stack(earth.fwd(*start, heading, way * length)[:2]) for way in (0.25, 0.5, 0.75)]


def _parabola(start: Floats, middle: Floats, stop: Floats, way: float) -> Floats:
    return start + way * (stop - start) + 4 * way * (1 - way) * (middle - (start + stop) / 2)


def _fit(starts: Floats, stops: Floats, globe: Globe) -> tuple[Floats, Floats, Flags]:
    """Each edge's middle and bulge, and whether a parabola follows it, both in space and in degrees."""
    early, middles, late = _quarters(starts, stops, globe)
    start, middle, stop = points_at(starts), points_at(middles), points_at(stops)
    bulges = middle - (start + stop) / 2
    errors = []
    for way, truth in ((0.25, points_at(early)), (0.75, points_at(late))):
        errors.append(_parabola(start, middle, stop, way) - truth)
        if not _is_straight_in_degrees(globe):
            errors.append(points_at(_parabola(starts, _beside(middles, starts), _beside(stops, starts), way)) - truth)
    bulge = np.linalg.norm(bulges, axis=1)
    bulges[bulge < STRAIGHT] = 0
    shallow = bulge < np.maximum(STRAIGHT, SHALLOW * np.linalg.norm(stop - start, axis=1))
    return middles, bulges, shallow & (np.linalg.norm(errors, axis=2).max(axis=0) < TOLERANCE)


def follow(starts: Floats, stops: Floats, globe: Globe) -> Arcs:
    """Halve edges until a parabola fits each."""
    count = len(starts)
    sources: Any = np.arange(count)
    ways: Any = np.zeros(count)
    step, done = 0.5, []
    while len(sources):
        middles, bulges, fits = _fit(starts, stops, globe)
        done.append([column[fits] for column in (ways, sources, starts, middles, stops, bulges)])
        ways, sources = ways[~fits], sources[~fits]
        starts, middles, stops = starts[~fits], middles[~fits], stops[~fits]
        if 2 * len(sources) + sum(len(columns[0]) for columns in done) > count + globe.most_added:
            raise LimitError(f"the edges are so long that they need over {globe.most_added:,} more pieces")
        ways, sources, step = np.concatenate([ways, ways + step]), np.tile(sources, 2), step / 2
        starts, stops = np.concatenate([starts, middles]), np.concatenate([middles, stops])
    ways, *columns = map(np.concatenate, zip(*done, strict=True))
    order = np.lexsort((ways, columns[0]))
    return Arcs(*(column[order] for column in columns))


def interiors(rings: Rings, middles: Floats, globe: Globe) -> Iterator[Block]:
    """Cells in degrees, for rings whose vertices start arcs with these middles."""
    if not _is_straight_in_degrees(globe):
        rings, caps = _unwrapped(rings, middles)
        yield from (cells(cap, MAP) for cap in caps)
    for turn in TURNS:
        moved = rings.vertices + np.resize([360.0 * turn, 0], rings.vertices.shape[1])
        if len(moved) and moved[:, 0].min() <= 180 and moved[:, 0].max() >= -180:
            yield cells(rings._replace(vertices=moved), MAP)


def _unwrapped(rings: Rings, middles: Floats) -> tuple[Rings, list[Rings]]:
    """Curved rings that take the short way across the antimeridian, drawn on past it. Those at a pole come apart."""
    firsts, following = starts_of(rings.sizes), np.arange(1, len(middles) + 1)
    following[firsts + rings.sizes - 1] = firsts
    starts = _beside(rings.vertices, np.zeros(2))
    stops = _beside(starts[following], starts)
    curved = np.linalg.norm(points_at((starts + stops) / 2) - points_at(middles), axis=1) > STRAIGHT
    controls = np.where(curved[:, None], 2 * _beside(middles, starts) - (starts + stops) / 2, starts)
    vertices, wraps = np.hstack([starts, controls]), np.round((stops[:, 0] - starts[following, 0]) / 360)

    polygons = rings.shells.cumsum()
    wrapping = np.isin(polygons, polygons[np.logical_or.reduceat(wraps != 0, firsts)])
    plain = Rings(vertices[~wrapping.repeat(rings.sizes)], *(column[~wrapping] for column in rings[1:]))
    drawn = [plain]
    caps: list[Rings] = []
    for shell in np.flatnonzero(wrapping & rings.shells):
        own = [
            slice(firsts[ring], firsts[ring] + rings.sizes[ring])
            for ring in range(shell, polygons.searchsorted(polygons[shell], "right"))
        ]
        shells, *holes = (_copies(vertices[ring], wraps[ring]) for ring in own)
        loops = [shells[len(shells) // 2], *chain.from_iterable(holes)]
        sizes = np.array(list(map(len, loops)))
        polygon = Rings(
            np.concatenate(loops), sizes, np.arange(len(loops)) == 0, np.full(len(loops), rings.rows[shell])
        )
        (caps if len(shells) == 1 else drawn).append(polygon)
    return Rings._make(map(np.concatenate, zip(*drawn, strict=True))), caps


def _copies(vertices: Floats, wraps: Floats) -> list[Floats]:
    """A ring wherever it may show on the map. One that goes around a pole is a single loop about the smaller side."""
    turns, laps = wraps.cumsum() - wraps, wraps.sum()
    copies = [vertices + np.outer(turns + turn * (laps or 1), (360, 0, 360, 0)) for turn in range(-2, 3)]
    if not laps:
        return copies
    line = np.concatenate(copies)
    beyond_pole = np.copysign(91, laps * np.trapezoid(np.sin(np.radians(line[:, 1])), line[:, 0]))
    return [np.concatenate([line, np.tile([(line[-1, 0], beyond_pole), (line[0, 0], beyond_pole)], 2)])]
