"""The point of a simplex that is nearest to zero, which is the step that GJK repeats."""

import math

from geocluster_core.runtime.jit import kernel
from geocluster_core.shapes.vectors import Vector, add, dot, either, scale, subtract, uniform, without

# A squared sine under which an edge adds no new direction.
DEPENDENT = 1e-28

type Corners = tuple[Vector, Vector, Vector]
type Weights = tuple[float, float, float]


@kernel
def _across(edge: Vector, first: Vector, second: Vector) -> Vector:
    """An edge's part at right angles to two that are at right angles. The second pass removes the first's rounding."""
    return without(without(without(without(edge, first), second), first), second)


@kernel
def _share(rest: Vector, edge: Vector, across: Vector) -> float:
    """How much of an edge cancels `rest` along its new direction. It is negative if the edge has none."""
    squared = dot(across, across)
    return -dot(rest, across) / squared if squared > DEPENDENT * dot(edge, edge) else -1.0


@kernel
def _foot(apex: Vector, others: Corners, face: int) -> tuple[bool, Vector, Weights]:
    """Drop zero onto the flat of the apex and those others whose bits are in `face`, by Gram and Schmidt's method.

    Returns whether it lands within that face, where it does, and the others' weights.
    """
    zero = uniform(0.0, apex)
    first = either(face & 1 != 0, subtract(others[0], apex), zero)
    second = either(face & 2 != 0, subtract(others[1], apex), zero)
    third = either(face & 4 != 0, subtract(others[2], apex), zero)
    aside = without(without(second, first), first)
    above = _across(third, first, aside)
    on_third = _share(apex, third, above) if face & 4 else 0.0
    rest = add(apex, scale(third, on_third))
    on_second = _share(rest, second, aside) if face & 2 else 0.0
    rest = add(rest, scale(second, on_second))
    on_first = _share(rest, first, first) if face & 1 else 0.0
    within = min(on_first, on_second, on_third) >= 0 and on_first + on_second + on_third <= 1
    weights = on_first, on_second, on_third
    if not within or (face & 1) + (face >> 1 & 1) + (face >> 2) >= len(apex):
        return within, zero, weights
    return True, without(_across(add(rest, scale(first, on_first)), first, aside), above), weights


@kernel
def nearest_face(apex: Vector, others: Corners, used: int) -> tuple[int, Vector, Weights]:
    """Among the faces that have the apex: the one nearest to zero, its point there, and the others' weights.

    `used` has a bit for each of the others that counts. A face that zero lands in beats its own sides, even where
    rounding could not tell them apart.
    """
    best, least, nearest, weights, beaten = 0, math.inf, apex, (0.0, 0.0, 0.0), 0
    for face in range(used, -1, -1):
        if face & ~used or beaten >> face & 1:
            continue
        within, foot, shares = _foot(apex, others, face)
        if within:
            beaten |= 1 | 1 << (face & 1) | 1 << (face & 2) | 1 << (face & 4)
            if dot(foot, foot) < least:
                best, least, nearest, weights = face, dot(foot, foot), foot, shares
            if least == 0:
                break
    return best, nearest, weights


@kernel
def blend(apex: Vector, others: Corners, weights: Weights) -> Vector:
    first, second, third = subtract(others[0], apex), subtract(others[1], apex), subtract(others[2], apex)
    return add(apex, add(add(scale(first, weights[0]), scale(second, weights[1])), scale(third, weights[2])))


@kernel
def with_corner(others: Corners, bit: int, corner: Vector) -> Corners:
    return either(bit == 1, corner, others[0]), either(bit == 2, corner, others[1]), either(bit == 4, corner, others[2])
