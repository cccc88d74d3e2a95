"""A *cap* is the ground within some metres of an arc, its *spine*: a circle on the Earth, or a stretch of a capsule.

It is an arc with more columns: the radius; whether it is hollow; and for each end of the spine, whether another cap
carries on from there. A table has those columns only if it has caps, and its plain arcs then have no radius.
Offsets lead from the rim, so a cap is ranked by a chord as any arc is.
"""

import math

from geocluster_core.runtime.arrays import Floats
from geocluster_core.runtime.jit import kernel, routine
from geocluster_core.runtime.lanes import any_of, select
from geocluster_core.shapes.earth import LEAST_RADIUS, heading_of, travelled, upward
from geocluster_core.shapes.kinds.segment import ends
from geocluster_core.shapes.vectors import Vector, add, cross, dot, either, length, read, scale, subtract, uniform

BULGE, RADIUS, HOLLOW, JOINED, WIDTH = 6, 9, 10, 11, 13
# In metres. Up to here the rim is true to a millimetre.
MAX_RADIUS = 1_000_000.0
# In radians: more than a spine turns where two caps join. Each one's outline runs on this far, to leave no gap.
OVERLAP = 1e-4
# In metres: a point of the spine this near to an end is at that end.
AT_END = 1e-6


@kernel
def is_cap(piece: Floats) -> bool:
    """Whether any lane is one."""
    return len(piece) > RADIUS and any_of(piece[RADIUS] > 0)


@routine
def _to_outline(piece: Floats, foot: Vector, heading: Vector) -> Vector:
    """The nearest heading from a point of the spine that leads to the outline. That is round only at a free end."""
    a, b = ends(piece, foot)
    edge = subtract(b, a)
    gone, squared, margin = dot(subtract(foot, a), edge), dot(edge, edge), AT_END * length(edge)
    ahead = heading_of(foot, add(edge, scale(read(piece, BULGE, foot), 4 - 8 * gone / max(squared, 1e-300))))
    least = select((gone <= margin) & (piece[JOINED] == 0), -1.0, -OVERLAP)
    most = select((squared - gone <= margin) & (piece[JOINED + 1] == 0), 1.0, OVERLAP)
    left, forward = cross(upward(foot), ahead), min(max(dot(heading, ahead), least), most)
    sideways = math.sqrt(1 - forward * forward) * select(dot(heading, left) < 0, -1.0, 1.0)
    return either(abs(forward) == OVERLAP, add(scale(ahead, forward), scale(left, sideways)), heading)


@routine
def offset(piece: Floats, point: Vector, from_spine: Vector, hollow: bool) -> Vector:
    foot = subtract(point, from_spine)
    heading = heading_of(foot, from_spine)
    if any_of(hollow):
        heading = either(hollow, _to_outline(piece, foot, heading), heading)
    spoke = travelled(foot, heading, piece[RADIUS])
    held = select(hollow, False, dot(from_spine, from_spine) <= dot(spoke, spoke))
    return either(piece[RADIUS] > 0, either(held, uniform(0.0, point), subtract(from_spine, spoke)), from_spine)


@kernel
def concavity(piece: Floats) -> float:
    """What a radius adds to the spine's: a cap's hull lies under the ground."""
    a, b = ends(piece, (0.0, 0.0, 0.0))
    reach = select(piece[RADIUS] > 0, piece[RADIUS] + length(subtract(b, a)) / 2, 0.0)
    return select(piece[HOLLOW] != 0, math.inf, reach * reach / (2 * LEAST_RADIUS))
