"""What a kind of piece provides."""

from collections.abc import Callable
from dataclasses import dataclass

from geocluster_core.runtime.arrays import Floats
from geocluster_core.runtime.jit import kernel
from geocluster_core.shapes.vectors import Vector


@kernel
def _never(piece: Floats, point: Vector) -> int:
    return 0


@kernel
def _nothing(piece: Floats, point: Vector) -> bool:
    return False


@kernel
def _convex(piece: Floats) -> float:
    return 0.0


@kernel
def _no_margin(piece: Floats) -> float:
    return 0.0


@dataclass(frozen=True)
class Kind:
    """Kernels over a piece, which is one row of floats.

    Attributes:
        width: The floats in a piece, for a number of dimensions.
        cost: Roughly the nanoseconds that one L2 distance takes; it steers how far the proof refines.
        offset: `(piece, point, metric)`: the point less the piece's closest point.
        support: `(piece, direction)`: the most that `direction · x` reaches on the piece, or more.
        crossing: `(piece, point)`: what the piece adds to its shape's winding number at the point.
        holds: `(piece, point)`: whether the point is inside the piece itself, be that solid or hollow.
        outline_offset: As `offset`, if the shape were hollow. None if that makes no difference.
        concavity: `(piece)`: how far the piece strays from some convex set.
        rank: `(piece, point, metric)`: the rank of the offset, if there is a better way than finding it.
        extreme: `(piece, direction)`: a point of the piece's convex *core* that is furthest that way. The direction may
            have any length, even none. None if the piece is not convex.
        margin: `(piece)`: the solid piece is all that lies within this L2 distance of its core. On the Earth it is
            metres over the ground, and the core is an arc.
    """

    name: str
    width: Callable[[int], int]
    cost: float
    offset: Callable[[Floats, Vector, int], Vector]
    support: Callable[[Floats, Vector], float]
    crossing: Callable[[Floats, Vector], int] = _never
    holds: Callable[[Floats, Vector], bool] = _nothing
    outline_offset: Callable[[Floats, Vector, int], Vector] | None = None
    concavity: Callable[[Floats], float] = _convex
    rank: Callable[[Floats, Vector, int], float] | None = None
    extreme: Callable[[Floats, Vector], Vector] | None = None
    margin: Callable[[Floats], float] = _no_margin
