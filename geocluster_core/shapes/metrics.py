"""The three norms.

Searches compare *ranks*, which order as distances do. Under L2 a rank is the squared distance, which
saves a root for each piece; under L1 and L∞ it is the distance.
"""

import math

from geocluster_core.runtime.jit import kernel
from geocluster_core.runtime.lanes import select
from geocluster_core.shapes.vectors import Vector, absolute, add, dot, either, largest, scale, total, unit

L2, L1, LINF = range(3)
METRICS = {"l2": L2, "l1": L1, "linf": LINF}


@kernel
def rank_of(offset: Vector, metric: int) -> float:
    if metric == L2:
        return dot(offset, offset)
    return total(absolute(offset)) if metric == L1 else largest(absolute(offset))


@kernel
def to_norm(rank: float, metric: int) -> float:
    return math.sqrt(rank) if metric == L2 else rank


@kernel
def to_rank(norm: float, metric: int) -> float:
    return norm * norm if metric == L2 else norm


@kernel
def norm_of(offset: Vector, metric: int) -> float:
    return to_norm(rank_of(offset, metric), metric)


@kernel
def dual_of(metric: int) -> int:
    return L2 if metric == L2 else L1 + LINF - metric


@kernel
def dual_norm(slope: Vector, metric: int) -> float:
    """The most that `slope · x` grows over a step of length one."""
    return norm_of(slope, dual_of(metric))


@kernel
def shorter(first: Vector, second: Vector, metric: int) -> Vector:
    """The shorter offset, or the first if they tie."""
    return either(rank_of(second, metric) < rank_of(first, metric), second, first)


@kernel
def steepest(normal: Vector, metric: int) -> Vector:
    """A direction of the shortest way off a plane. Under L1 and L∞ it has length one."""
    if metric == L2:
        return normal
    direction, most = scale(normal, 0.0), largest(absolute(normal))
    for axis in range(len(normal) - 1, -1, -1):
        step = scale(unit(axis, normal), select(normal[axis] < 0, -1.0, 1.0))
        if metric == L1:
            direction = either(abs(normal[axis]) == most, step, direction)
        else:
            direction = either(normal[axis] != 0, add(direction, step), direction)
    return direction
