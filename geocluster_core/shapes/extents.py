"""Where each piece lies."""

import math
from typing import NamedTuple

import numpy as np

from geocluster_core.runtime.arrays import Floats
from geocluster_core.runtime.direct import direct_for
from geocluster_core.runtime.jit import compiled, kernel
from geocluster_core.shapes.earth import EQUATOR, RADIANS, degrees_within, earth_only, locate, place_of
from geocluster_core.shapes.fills import fill_extent, is_fill
from geocluster_core.shapes.forms import Pieces, margin, support
from geocluster_core.shapes.kinds.segment import ends
from geocluster_core.shapes.measure import EarthProbe, Probe
from geocluster_core.shapes.metrics import L2
from geocluster_core.shapes.vectors import Vector, add, larger, read, scale, smaller, subtract, uniform, unit, write

SOUTH_WEST, NORTH_EAST = (-180.0, -90.0), (180.0, 90.0)


class Extents(NamedTuple):
    # A place at the middle of each piece.
    centres: Floats
    # The low and high corners of all the data, as points and as places.
    points: Floats
    places: Floats


@kernel
def _wave_range(low: float, high: float, crest: float) -> tuple[float, float]:
    """The range of `cos(angle - crest)` over angles from `low` to `high` degrees."""
    first, last = math.cos((low - crest) * RADIANS), math.cos((high - crest) * RADIANS)
    least = -1.0 if (crest + 180 - low) % 360 <= high - low else min(first, last)
    return least, 1.0 if (crest - low) % 360 <= high - low else max(first, last)


@earth_only(planar=lambda like, low, high: (low, high))
def _box_of_places(like: Probe, low: Vector, high: Vector) -> tuple[Vector, Vector]:
    """A box around the points of all places from `low` to `high`."""
    south, north = locate(like, (0.0, low[1])), locate(like, (0.0, high[1]))
    narrow, wide = min(south[0], north[0]), EQUATOR if low[1] < 0 < high[1] else max(south[0], north[0])
    x, y = _wave_range(low[0], high[0], 0.0), _wave_range(low[0], high[0], 90.0)
    return (
        (min(x[0] * narrow, x[0] * wide), min(y[0] * narrow, y[0] * wide), south[2]),
        (max(x[1] * narrow, x[1] * wide), max(y[1] * narrow, y[1] * wide), north[2]),
    )


@kernel
def box_of(pieces: Pieces, piece: int, like: Probe) -> tuple[Vector, Vector]:
    """A piece's low and high corners, as points."""
    if is_fill(pieces, piece):
        first, last = fill_extent(pieces, piece, like.place)
        return _box_of_places(like, first, last)
    low = high = uniform(0.0, like.point)
    for axis in range(len(like.point)):
        ahead = unit(axis, like.point)
        low = subtract(low, scale(ahead, support(pieces, piece, scale(ahead, -1.0))))
        high = add(high, scale(ahead, support(pieces, piece, ahead)))
    return low, high


@earth_only(planar=lambda like, pieces, piece, centre: (centre, centre))
def _places_spanned(like: Probe, pieces: Pieces, piece: int, centre: Vector) -> tuple[Vector, Vector]:
    """The low and high corners of an arc's ends and its radius, or of a fill. In the plane, points say as much."""
    if is_fill(pieces, piece):
        first, last = fill_extent(pieces, piece, like.place)
        return larger(smaller(first, NORTH_EAST), SOUTH_WEST), larger(smaller(last, NORTH_EAST), SOUTH_WEST)
    a, b = ends(pieces.geometry[piece], like.point)
    first, last = (centre, centre) if a == b else (place_of(like, a), place_of(like, b))
    low, high, radius = smaller(first, last), larger(first, last), margin(pieces, piece)
    if radius == 0:
        return low, high
    reach = degrees_within(max(-low[1], high[1]), radius)
    low, high = subtract(low, reach), add(high, reach)
    if low[0] < -180 or high[0] > 180 or high[0] - low[0] > 180:
        low, high = (-180.0, low[1]), (180.0, high[1])
    return larger(low, SOUTH_WEST), smaller(high, NORTH_EAST)


@compiled
def widened(boxes: Floats, radii: Floats) -> Floats:
    """Boxes of places, shaped (2, count, 2), grown to hold all within so many metres. They may run off the map."""
    grown = boxes.copy()
    for box in range(len(radii)):
        if radii[box] > 0:
            reach = degrees_within(max(-boxes[0, box, 1], boxes[1, box, 1]), radii[box])
            write(grown[0, box], subtract(read(boxes[0, box], 0, reach), reach))
            write(grown[1, box], add(read(boxes[1, box], 0, reach), reach))
    return grown


@compiled
def _measure(pieces: Pieces, like: Probe, centres: Floats) -> tuple[Floats, Floats]:
    points, places = np.empty((2, len(like.point))), np.empty((2, len(like.place)))
    least, most = uniform(math.inf, like.point), uniform(-math.inf, like.point)
    least_place, most_place = uniform(math.inf, like.place), uniform(-math.inf, like.place)
    for piece in range(len(centres)):
        low, high = box_of(pieces, piece, like)
        if is_fill(pieces, piece):
            first, last = fill_extent(pieces, piece, like.place)
            centre = scale(add(first, last), 0.5)
        else:
            centre = place_of(like, scale(add(low, high), 0.5))
        write(centres[piece], centre)
        first, last = _places_spanned(like, pieces, piece, centre)
        least, most = smaller(least, low), larger(most, high)
        least_place, most_place = smaller(least_place, first), larger(most_place, last)
    write(points[0], least)
    write(points[1], most)
    write(places[0], least_place)
    write(places[1], most_place)
    return points, places


@compiled
def boxes_of(pieces: Pieces, like: Probe) -> Floats:
    """Shaped (2, pieces, dimensions)."""
    boxes = np.empty((2, len(pieces.rows), len(like.point)))
    for piece in range(len(pieces.rows)):
        low, high = box_of(pieces, piece, like)
        write(boxes[0, piece], low)
        write(boxes[1, piece], high)
    return boxes


def probe_like(dimensions: int, geographic: bool) -> Probe:
    """It stands for a space, by its type."""
    zeros = (0.0,) * dimensions
    return EarthProbe(zeros, (0.0, 0.0, 0.0), L2) if geographic else Probe(zeros, zeros, L2)


def extents_of(pieces: Pieces, dimensions: int, geographic: bool) -> Extents:
    centres = np.empty((len(pieces.rows), dimensions))
    points, places = direct_for(_measure, type(pieces), dimensions, geographic)(
        pieces, probe_like(dimensions, geographic), centres
    )
    return Extents(centres, points, places if geographic else points)
