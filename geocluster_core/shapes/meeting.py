"""Which pieces may touch a box."""

import math
from collections.abc import Sequence

import numpy as np

from geocluster_core.runtime.arrays import Flags, Floats
from geocluster_core.shapes import families
from geocluster_core.shapes.crs import Crs
from geocluster_core.shapes.earth import RADIANS, places_of
from geocluster_core.shapes.extents import boxes_of, probe_like, widened
from geocluster_core.shapes.fills import are_fills
from geocluster_core.shapes.forms import Pieces
from geocluster_core.shapes.kinds import CAPSULE, CELL, CYLINDER, ELLIPSE, FILL, KINDS, ROTATED_BOX, cap, fill
from geocluster_core.shapes.kinds.arc import BULGE

type Corner = Sequence[float] | Floats

# The boxes of these kinds are rounded, by no more than this share of their coordinates.
ROUNDED, ROUNDING = [KINDS.index(kind) for kind in (ROTATED_BOX, CAPSULE, ELLIPSE, CYLINDER)], 1e-14
# In degrees of latitude, a centimetre: more than an arc strays from its edge.
STRAY = 1e-7


def meeting_box(pieces: Pieces, dimensions: int, system: Crs, low: Corner, high: Corner) -> Flags:
    """Whether each piece's bounding box meets a box in the index's coordinates. Borders count.

    On the Earth a box with `low[0] > high[0]` crosses the antimeridian. A shape of a family with no `bounds` may be
    anywhere, and meets every box.
    """
    corners = np.array([low, high], np.float64)[:, :dimensions]
    if not len(pieces.rows):
        return np.zeros(0, bool)
    if system.on_earth:
        return _meeting_on_earth(pieces, _in_degrees(corners, system))
    if family := families.of_form(type(pieces)):
        if family.bounds is None:
            return np.ones(len(pieces.rows), bool)
        boxes = pieces.geometry[:, : 2 * dimensions].reshape(-1, 2, dimensions).swapaxes(0, 1)
    else:
        boxes = boxes_of(pieces, probe_like(dimensions, False))
        rounded = np.flatnonzero(np.isin(pieces.kinds, ROUNDED))
        boxes[:, rounded] += np.multiply.outer((-ROUNDING, ROUNDING), np.abs(boxes[:, rounded]).max(axis=0))
    meets = np.ones(len(pieces.rows), bool)
    for axis in range(dimensions):
        meets &= (boxes[0, :, axis] <= corners[1, axis]) & (boxes[1, :, axis] >= corners[0, axis])
    return meets


def fill_boxes(pieces: Pieces, dimensions: int) -> Floats:
    """Shaped (2, pieces, dimensions), as places. Those of pieces that are not fills are zero."""
    boxes = np.zeros((2, len(pieces.rows), dimensions))
    if (cells := pieces.kinds == CELL).any():
        boxes[:, cells] = pieces.geometry[cells, : 2 * dimensions].reshape(-1, 2, dimensions).swapaxes(0, 1)
    if (simplices := pieces.kinds == FILL).any():
        corners = pieces.geometry[simplices, fill.CORNERS : fill.width(dimensions)]
        corners = corners.reshape(-1, dimensions + 1, dimensions)
        boxes[:, simplices] = corners.min(axis=1), corners.max(axis=1)
    return boxes


def _in_degrees(corners: Floats, system: Crs) -> Floats:
    """Each axis of a Mercator map is moved alone, since one far off the map spoils both."""
    if not system.mercator:
        return corners
    places = np.column_stack([system.to_places(np.where(np.arange(2) == axis, corners, 0))[:, axis] for axis in (0, 1)])
    return np.where(np.isfinite(places), places, np.copysign(math.inf, corners))


def _meeting_on_earth(pieces: Pieces, corners: Floats) -> Flags:
    """Boxes in degrees fit far more closely than Earth-centred ones would."""
    (west, south), (east, north) = corners.tolist()
    boxes, arcs = fill_boxes(pieces, 2), ~are_fills(pieces.kinds)
    boxes[:, arcs] = _arc_boxes(pieces.geometry[arcs])
    if pieces.geometry.shape[1] > cap.RADIUS:
        boxes = widened(boxes, pieces.geometry[:, cap.RADIUS] * arcs)
    (left, bottom), (right, top) = boxes[0].T, boxes[1].T
    meets = (bottom - STRAY <= north) & (top + STRAY >= south)
    width = east - west if west <= east else (east - west) % 360
    if not width < 360:
        return np.asarray(meets)
    # At a pole this passes a whole turn, since all longitudes meet there.
    slack = STRAY / np.cos(np.maximum(-bottom, top).clip(max=90) * RADIANS)
    left, span = left - slack, right - left + 2 * slack
    return np.asarray(meets & (((left - west) % 360 <= width) | ((west - left) % 360 <= span)))


def _arc_boxes(geometry: Floats) -> Floats:
    """An arc is a parabola in degrees too, and so lies within its ends and its control point."""
    first, second, bulge = geometry[:, :3], geometry[:, 3:BULGE], geometry[:, BULGE : BULGE + 3]
    start, stop, middle = (
        places_of(np.ascontiguousarray(points)) for points in (first, second, (first + second) / 2 + bulge)
    )
    for other in (stop, middle):
        other[:, 0] -= 360 * np.round((other[:, 0] - start[:, 0]) / 360)
    control = 2 * middle - (start + stop) / 2
    return np.array([np.minimum(np.minimum(start, stop), control), np.maximum(np.maximum(start, stop), control)])
