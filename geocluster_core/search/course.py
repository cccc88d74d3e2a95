"""The filter on headings: which lines run the way that each point is going."""

import math
from typing import NamedTuple

import numpy as np

from geocluster_core.runtime.arrays import Floats, Ints
from geocluster_core.runtime.jit import kernel, signed, unsigned
from geocluster_core.search.bearings import is_drawn, on_the_map
from geocluster_core.search.living import NO_BITS, is_set
from geocluster_core.search.tree import Frame
from geocluster_core.shapes.fills import is_fill
from geocluster_core.shapes.forms import Pieces
from geocluster_core.shapes.kinds.segment import ends
from geocluster_core.shapes.vectors import Vector, add, length, scale, subtract


class Course(NamedTuple):
    # For each point: a unit vector of east and north, or zeros if it has no heading. It is empty if none has.
    headings: Floats = np.empty((0, 2))
    least_cosine: float = -1.0
    # A bit for each row that may be travelled as it is drawn, and against that. Empty if all may.
    forward: Ints = NO_BITS
    backward: Ints = NO_BITS


@kernel
def _direction_of(pieces: Pieces, piece: int, frame: Frame) -> Vector:
    """A unit vector of east and north at a line's middle, as it is drawn. It is NaN for any other piece."""
    if is_fill(pieces, piece) or not is_drawn(pieces, piece):
        return math.nan, math.nan
    a, b = ends(pieces.geometry[unsigned(piece)], frame.anchor)
    step = on_the_map(frame, scale(add(a, b), 0.5), subtract(b, a))
    return scale(step, pieces.turns[unsigned(piece)] / length(step))


@kernel
def keeps_course(course: Course, point: int, frame: Frame, pieces: Pieces, piece: int) -> bool:
    heading, row = course.headings[unsigned(point)], signed(pieces.rows[unsigned(piece)])
    east, north = _direction_of(pieces, piece, frame)
    cosine = heading[0] * east + heading[1] * north
    ahead = (cosine >= course.least_cosine) & is_set(course.forward, row)
    behind = (-cosine >= course.least_cosine) & is_set(course.backward, row)
    return ahead | behind | ((heading[0] == 0) & (heading[1] == 0))  # type: ignore[no-any-return]
