"""Where a polygon's rings end, told from its vertices alone.

A ring ends where it starts. So if just one later vertex of the polygon is at that place, it is the ring's last.
"""

import numpy as np

from geocluster_core.runtime.arrays import Flags, Floats, Ints
from geocluster_core.runtime.jit import compiled, kernel, unsigned

# Each ring takes a pass over the rest of its polygon.
MOST_RINGS = 32
IN_DOUBT = -1


@kernel
def _end_of_ring(vertices: Floats, first: int, stop: int) -> int:
    x, y, returns, end = vertices[first, 0], vertices[first, 1], 0, 0
    for vertex in range(first + 1, stop):
        is_back = (vertices[unsigned(vertex), 0] == x) & (vertices[unsigned(vertex), 1] == y)
        returns, end = returns + is_back, end + vertex * is_back
    return end if returns == 1 else IN_DOUBT


@compiled
def mark_ends(vertices: Floats, sizes: Ints, ringed: Flags) -> tuple[Flags, Flags]:
    """For parts that lie end to end: which vertices surely end a path, and which `ringed` parts may have more such."""
    ends, doubted, stop = np.zeros(len(vertices), np.bool_), np.zeros(len(sizes), np.bool_), 0
    for part, size in enumerate(sizes):
        first, stop, rings = stop, stop + size, 0
        ends[stop - 1] = True
        while ringed[part] and first < stop:
            end = _end_of_ring(vertices, first, stop) if rings < MOST_RINGS else IN_DOUBT
            if end == IN_DOUBT:
                doubted[part] = True
                break
            ends[end], first, rings = True, end + 1, rings + 1
    return ends, doubted
