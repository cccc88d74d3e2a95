"""Where each piece lies."""

import math
from typing import NamedTuple

import numpy as np

from geocluster_core.runtime.arrays import Floats
from geocluster_core.runtime.direct import direct_for
from geocluster_core.runtime.jit import compiled, kernel
from geocluster_core.shapes.earth import EQUATOR, RADIANS, earth_only, locate, place_of, places_of
from geocluster_core.shapes.fills import are_fills, fill_extent, is_fill
from geocluster_core.shapes.forms import Pieces, support
from geocluster_core.shapes.kinds import CELL, cell
from geocluster_core.shapes.kinds.arc import BULGE
from geocluster_core.shapes.measure import EarthProbe, Probe
from geocluster_core.shapes.metrics import L2
from geocluster_core.shapes.vectors import Vector, add, larger, scale, smaller, subtract, uniform, unit, write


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


@compiled
def _measure(pieces: Pieces, like: Probe, centres: Floats) -> Floats:
    corners = np.empty((2, len(like.point)))
    least, most = uniform(math.inf, like.point), uniform(-math.inf, like.point)
    for piece in range(len(centres)):
        low, high = box_of(pieces, piece, like)
        if is_fill(pieces, piece):
            first, last = fill_extent(pieces, piece, like.place)
            write(centres[piece], scale(add(first, last), 0.5))
        else:
            write(centres[piece], place_of(like, scale(add(low, high), 0.5)))
        least, most = smaller(least, low), larger(most, high)
    write(corners[0], least)
    write(corners[1], most)
    return corners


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
    points = direct_for(_measure, type(pieces), dimensions, geographic)(
        pieces, probe_like(dimensions, geographic), centres
    )
    if not geographic:
        return Extents(centres, points, points)
    ends = places_of(pieces.geometry[~are_fills(pieces.kinds), :BULGE].reshape(-1, 3))
    corners = pieces.geometry[pieces.kinds == CELL, : cell.WIDTH].reshape(-1, 2).clip((-180, -90), (180, 90))
    places = np.vstack([ends, corners]).T
    return Extents(centres, points, np.array([places.min(axis=1), places.max(axis=1)]))
