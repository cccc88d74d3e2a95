"""Where each piece lies."""

import math

import numpy as np

from geocluster_core.arrays import Floats
from geocluster_core.jit import compiled, kernel
from geocluster_core.shapes.earth import EQUATOR, RADIANS, locate, place_of
from geocluster_core.shapes.forms import Pieces, support
from geocluster_core.shapes.kinds import fill
from geocluster_core.shapes.measure import Probe, is_fill
from geocluster_core.shapes.vectors import Vector, add, scale, subtract, uniform, unit, write


@kernel
def _wave_range(low: float, high: float, crest: float) -> tuple[float, float]:
    """The range of `cos(angle - crest)` over angles from `low` to `high` degrees."""
    first, last = math.cos((low - crest) * RADIANS), math.cos((high - crest) * RADIANS)
    least = -1.0 if (crest + 180 - low) % 360 <= high - low else min(first, last)
    return least, 1.0 if (crest - low) % 360 <= high - low else max(first, last)


@kernel
def _box_of_places(low: Vector, high: Vector, like: Vector) -> tuple[Vector, Vector]:
    """A box around the points of all places from `low` to `high`."""
    if len(low) == len(like):
        return low, high
    south, north = locate((0.0, low[1]), like), locate((0.0, high[1]), like)
    narrow, wide = min(south[0], north[0]), EQUATOR if low[1] < 0 < high[1] else max(south[0], north[0])
    x, y = _wave_range(low[0], high[0], 0.0), _wave_range(low[0], high[0], 90.0)
    return (
        (min(x[0] * narrow, x[0] * wide), min(y[0] * narrow, y[0] * wide), south[2]),
        (max(x[1] * narrow, x[1] * wide), max(y[1] * narrow, y[1] * wide), north[2]),
    )


@compiled
def extents(pieces: Pieces, like: Probe) -> tuple[Floats, Floats]:
    """Each piece's box, shaped (count, 2, dimensions), and a place at its middle."""
    count = len(pieces.rows)
    boxes, centres = np.empty((count, 2, len(like.point))), np.empty((count, len(like.place)))
    for piece in range(count):
        if is_fill(pieces, piece):
            first, last = fill.extent(pieces.geometry[piece], like.place)
            low, high = _box_of_places(first, last, like.point)
            centre = scale(add(first, last), 0.5)
        else:
            low = high = uniform(0.0, like.point)
            for axis in range(len(like.point)):
                ahead = unit(axis, like.point)
                low = subtract(low, scale(ahead, support(pieces, piece, scale(ahead, -1.0))))
                high = add(high, scale(ahead, support(pieces, piece, ahead)))
            centre = place_of(scale(add(low, high), 0.5), like.place)
        write(boxes[piece, 0], low)
        write(boxes[piece, 1], high)
        write(centres[piece], centre)
    return boxes, centres
