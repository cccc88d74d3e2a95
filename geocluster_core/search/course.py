"""The filter on headings: which lines run the way that each point is going."""

import math
from typing import Any, NamedTuple

import numpy as np

from geocluster_core.runtime.arrays import Floats, Ints
from geocluster_core.runtime.jit import kernel, signed, unsigned
from geocluster_core.search.living import NO_BITS, is_set
from geocluster_core.search.tree import Frame
from geocluster_core.shapes.earth import SQUASH, earth_only
from geocluster_core.shapes.forms import Pieces
from geocluster_core.shapes.kinds import KINDS, TRIANGLE
from geocluster_core.shapes.kinds.segment import ends
from geocluster_core.shapes.vectors import Vector, add, cross, dot, length, scale, subtract

# The kinds before this one are those of lines.
SURFACES = KINDS.index(TRIANGLE)


class Course(NamedTuple):
    # For each point: a unit vector of east and north, or zeros if it has no heading. It is empty if none has.
    headings: Floats = np.empty((0, 2))
    least_cosine: float = -1.0
    # A bit for each row that may be travelled as it is drawn, and against that. Empty if all may.
    forward: Ints = NO_BITS
    backward: Ints = NO_BITS


@earth_only(planar=lambda space, point, step: (step[0], step[1]))
def east_and_north(space: Any, point: Vector, step: Vector) -> Vector:
    """The parts of a step from a point."""
    up, east = (point[0], point[1], point[2] / (SQUASH * SQUASH)), (-point[1], point[0], 0.0)
    return dot(step, east) / length(east), dot(step, cross(up, east)) / (length(up) * length(east))


@kernel
def _direction_of(pieces: Pieces, piece: int, frame: Frame) -> Vector:
    """A unit vector of east and north at a line's middle, as it is drawn. It is NaN for any other piece."""
    at = unsigned(piece)
    if not 0 <= pieces.kinds[at] < SURFACES or math.isnan(pieces.along[at]):
        return math.nan, math.nan
    a, b = ends(pieces.geometry[at], frame.anchor)
    step = east_and_north(frame, scale(add(a, b), 0.5), subtract(b, a))
    return scale(step, pieces.turns[at] / length(step))


@kernel
def keeps_course(course: Course, point: int, frame: Frame, pieces: Pieces, piece: int) -> bool:
    heading, row = course.headings[unsigned(point)], signed(pieces.rows[unsigned(piece)])
    east, north = _direction_of(pieces, piece, frame)
    cosine = heading[0] * east + heading[1] * north
    ahead = (cosine >= course.least_cosine) & is_set(course.forward, row)
    behind = (-cosine >= course.least_cosine) & is_set(course.backward, row)
    return ahead | behind | ((heading[0] == 0) & (heading[1] == 0))  # type: ignore[no-any-return]
