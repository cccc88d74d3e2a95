"""How near anything in a box can be. A box's corners count from an anchor."""

from geocluster_core.runtime.arrays import Floats
from geocluster_core.runtime.jit import kernel
from geocluster_core.runtime.lanes import any_of, each_lane
from geocluster_core.shapes.earth import earth_only, far_chord
from geocluster_core.shapes.kinds.box import box_offset
from geocluster_core.shapes.kinds.segment import ends
from geocluster_core.shapes.measure import Probe, is_far
from geocluster_core.shapes.metrics import rank_of
from geocluster_core.shapes.vectors import Vector, add, larger, length, scale, subtract, uniform

# In metres: under this, the Earth's curvature barely stretches a box's radius.
SMALL_BOX = 100_000.0

# The low corner and the high.
type Extent = tuple[Vector, Vector]


@earth_only(planar=lambda like, first, second: 0.0, inline=False)
def _far_bound(like: Probe, first: Extent, second: Extent) -> float:
    """Far across the Earth a chord says little, so bound the geodesic by the triangle inequality."""
    radii = (length(subtract(first[1], first[0])) + length(subtract(second[1], second[0]))) / 2
    if radii > SMALL_BOX:
        return 0.0
    middles = scale(add(first[0], first[1]), 0.5), scale(add(second[0], second[1]), 0.5)
    chord = far_chord(middles[0], middles[1]) * (1 - 5e-5) - 1.03 * radii
    return chord * chord


@kernel
def _or_far(bound: float, like: Probe, extent: Extent, box: Extent, anchor: Vector) -> float:
    if any_of(is_far(bound, like)):
        placed = add(box[0], anchor), add(box[1], anchor)
        return max(bound, each_lane(_far_bound, is_far(bound, like), (like, extent, placed), 0.0))
    return bound


@kernel
def box_bound(box: Floats, anchor: Vector, probe: Probe) -> float:
    """No piece in the box has a lower rank from the probe."""
    low, high = ends(box, anchor)
    bound = rank_of(box_offset(low, high, subtract(probe.point, anchor)), probe.metric)
    return _or_far(bound, probe, (probe.point, probe.point), (low, high), anchor)


@kernel
def gap_rank(first: Extent, second: Extent, metric: int) -> float:
    gap = larger(subtract(second[0], first[1]), subtract(first[0], second[1]))
    return rank_of(larger(gap, uniform(0.0, gap)), metric)


@kernel
def extent_bound(box: Floats, anchor: Vector, like: Probe, extent: Extent) -> float:
    """No piece in the box has a lower rank from anything in the extent. `like` gives the space and the metric."""
    corners = ends(box, anchor)
    bound = gap_rank((subtract(extent[0], anchor), subtract(extent[1], anchor)), corners, like.metric)
    return _or_far(bound, like, extent, corners, anchor)
