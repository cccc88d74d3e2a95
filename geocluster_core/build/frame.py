"""The proven domain, and the local coordinates that keep float32 precise within it."""

import math
import operator
from dataclasses import dataclass

import numpy as np

from geocluster_core.runtime.arrays import Floats
from geocluster_core.search.tree import Frame, frame_of

# The domain reaches this share of the data's longest side beyond the data.
MARGIN = 0.1
# The domain's sides are whole numbers of cells at this resolution, and at every finer one.
COARSEST = 16


@dataclass(frozen=True)
class Domain:
    frame: Frame
    # The domain's far corner in local coordinates. No side is longer than one.
    size: Floats
    # More than rounding can move a distance, and a local coordinate.
    slack: float
    local_slack: float

    def to_local(self, places: Floats) -> Floats:
        return (places - self.frame.origin) * self.frame.scale

    def to_places(self, local: Floats) -> Floats:
        return local / self.frame.scale + self.frame.origin


def domain_around(places: Floats, points: Floats, geographic: bool) -> Domain:
    """From the data's two extreme corners, as places and as points."""
    # An edit makes a domain too, and for so few numbers plain floats are several times quicker than arrays.
    (low, high), (least, most) = places.tolist(), points.tolist()
    axes, stretch = range(len(low)), [1.0] * len(low)
    if geographic:
        stretch[0] = max(math.cos(math.radians((low[1] + high[1]) / 2)), 0.05)
    largest = [max(abs(low[axis]), abs(high[axis])) for axis in axes]
    longest = max(*((high[axis] - low[axis]) * stretch[axis] for axis in axes), 1e-9 * max(largest), 1e-30)
    origin = [low[axis] - MARGIN * longest / stretch[axis] for axis in axes]
    far = [high[axis] + MARGIN * longest / stretch[axis] for axis in axes]
    if geographic:
        origin, far = (
            list(map(max, origin, (-180, -90), strict=True)),
            list(map(min, far, (180.001, 90.001), strict=True)),
        )
    widest = max((far[axis] - origin[axis]) * stretch[axis] for axis in axes)
    scale = [each / widest for each in stretch]
    cells = [math.ceil((far[axis] - origin[axis]) * scale[axis] * COARSEST) for axis in axes]
    size = np.array([min(max(count, 1), COARSEST) / COARSEST for count in cells])
    frame = frame_of(origin, scale, ((a + b) / 2 for a, b in zip(least, most, strict=True)), geographic)
    slack = 1e-11 * max(map(operator.sub, most, least, strict=True)) + 2e-14 * max(map(abs, least + most)) + 1e-37
    return Domain(frame, size, slack, 1e-12 + 2e-15 * max(map(operator.mul, largest, scale, strict=True)))
