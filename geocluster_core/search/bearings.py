"""Which way a line runs at a point of it, and which side of it another point is on."""

import math
from typing import Any

from geocluster_core.runtime.arrays import Floats
from geocluster_core.runtime.jit import kernel, routine, signed
from geocluster_core.search.memory import Memory
from geocluster_core.search.tree import LEAF, NODE, START, STOP, WIDTH, Tree
from geocluster_core.shapes.earth import RADIANS, earth_only, on_earth, upward
from geocluster_core.shapes.forms import Pieces
from geocluster_core.shapes.groups.globe import TOLERANCE
from geocluster_core.shapes.kinds import KINDS, TRIANGLE, box
from geocluster_core.shapes.kinds.arc import BULGE
from geocluster_core.shapes.kinds.segment import ends
from geocluster_core.shapes.measure import Probe
from geocluster_core.shapes.vectors import (
    Vector,
    absolute,
    add,
    cross,
    dot,
    largest,
    length,
    read,
    scale,
    subtract,
    wedge,
)

TRIANGLES = KINDS.index(TRIANGLE)
# The share of its coordinates by which rounding may put a point off a line that it is on.
ROUNDING = 1e-15


@kernel
def is_drawn(pieces: Pieces, piece: int) -> bool:
    """Whether a piece that is no fill is an edge of a line or a polygon."""
    return bool(pieces.kinds[piece] != TRIANGLES and pieces.turns[piece] != 0 and not math.isnan(pieces.along[piece]))


@earth_only(planar=lambda probe, piece, edge, from_end: edge)
def _tangent(probe: Probe, piece: Floats, edge: Vector, from_end: Vector) -> Vector:
    """Toward the second stored end. `from_end` leads from the first to a point of the piece."""
    bulge, span = read(piece, BULGE, edge), max(dot(edge, edge), 1e-300)
    way = dot(from_end, edge) / span
    way -= 4 * way * (1 - way) * dot(bulge, edge) / span
    return add(edge, scale(bulge, 4 - 8 * way))


@earth_only(planar=lambda space, at, vector: (vector[0], vector[1]))
def on_the_map(space: Any, at: Vector, vector: Vector) -> Vector:
    """How far east and north a vector goes from a point."""
    ring = math.hypot(at[0], at[1])
    east = (-at[1] / ring, at[0] / ring, 0.0) if ring > 0 else (0.0, 1.0, 0.0)
    return dot(vector, east), dot(vector, cross(upward(at), east))


@routine
def _after_repeat(tree: Tree, repeat: int, vertex: Vector, memory: Memory) -> int:
    """For an edge of no length: the next edge of its shape that leaves the vertex, or itself if none does."""
    pieces, local, top, best = tree.pieces, subtract(vertex, tree.frame.anchor), 1, repeat
    memory.slots[0] = 0
    while top > 0:
        top -= 1
        node = memory.slots[top]
        for slot in range(node * WIDTH, (node + 1) * WIDTH):
            if not box.holds(tree.boxes[slot], local):
                continue
            if tree.branches[slot, NODE] != LEAF:
                memory.slots[top] = tree.branches[slot, NODE]
                top += 1
                continue
            for piece in range(tree.branches[slot, START], tree.branches[slot, STOP]):
                is_later = pieces.rows[piece] == pieces.rows[repeat] and pieces.parts[piece] > pieces.parts[repeat]
                if is_later and is_drawn(pieces, piece):
                    a, b = ends(pieces.geometry[piece], vertex)
                    leaves = (length(subtract(a, vertex)) == 0) != (length(subtract(b, vertex)) == 0)
                    if leaves and (best == repeat or pieces.parts[piece] < pieces.parts[best]):
                        best = signed(piece)
    return best


@kernel
def bearing_and_side(tree: Tree, piece: int, probe: Probe, away: Vector, memory: Memory) -> tuple[float, int]:
    """Of a drawn piece. `away` is the probe's offset from it."""
    pieces, nearest = tree.pieces, subtract(probe.point, away)
    a, b = ends(pieces.geometry[piece], away)
    if length(subtract(b, a)) == 0:
        piece = _after_repeat(tree, piece, a, memory)
        a, b = ends(pieces.geometry[piece], away)
    tangent = _tangent(probe, pieces.geometry[piece], subtract(b, a), subtract(nearest, a))
    ahead = on_the_map(probe, nearest, scale(tangent, 1.0 * pieces.turns[piece]))
    if length(ahead) == 0:
        return math.nan, 0
    left = wedge(ahead, on_the_map(probe, nearest, away)) / length(ahead)
    doubt = TOLERANCE if on_earth(probe) else ROUNDING * largest(add(absolute(a), absolute(b)))
    degrees = math.atan2(ahead[0], ahead[1]) / RADIANS
    degrees += 360.0 if degrees < 0 else 0.0
    # A hair west of north rounds to 360.
    return degrees if degrees < 360 else 0.0, int(left > doubt) - int(left < -doubt)
