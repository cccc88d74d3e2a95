"""Two segments in the plane, in any norm. It takes lanes."""

from geocluster_core.runtime.jit import kernel
from geocluster_core.runtime.lanes import select
from geocluster_core.shapes.kinds.segment import segment_offset
from geocluster_core.shapes.metrics import dual_of, rank_of, to_rank
from geocluster_core.shapes.vectors import (
    Vector,
    absolute,
    add,
    either,
    fraction,
    larger,
    largest,
    smaller,
    subtract,
    total,
    wedge,
)

# More than rounding can move a product, as a share of it.
ROUNDING = 1e-14

# A rank and its origin.
type Meeting = tuple[float, Vector]


@kernel
def nearer(first: Meeting, second: Meeting) -> Meeting:
    """The first, if they tie."""
    return min(first[0], second[0]), either(second[0] < first[0], second[1], first[1])


@kernel
def _from_first(point: Vector, c: Vector, d: Vector, metric: int) -> Meeting:
    return rank_of(segment_offset(c, d, point, metric), metric), point


@kernel
def _from_second(a: Vector, b: Vector, point: Vector, metric: int) -> Meeting:
    away = segment_offset(a, b, point, metric)
    return rank_of(away, metric), subtract(point, away)


@kernel
def _is_beside(a: Vector, b: Vector, c: Vector, d: Vector, metric: int, reach: float) -> bool:
    """Whether c and d are both out of reach, on one side of the line through a and b."""
    edge, to_c, to_d = subtract(b, a), subtract(c, a), subtract(d, a)
    first, second = wedge(edge, to_c), wedge(edge, to_d)
    noise = ROUNDING * total(absolute(edge)) * total(add(add(absolute(to_c), absolute(to_d)), absolute(edge)))
    height = max(min(first, second), -max(first, second)) - noise
    return (height > 0) & (to_rank(height, metric) > reach * rank_of(edge, dual_of(metric)))


@kernel
def are_apart(a: Vector, b: Vector, c: Vector, d: Vector, metric: int, reach: float) -> bool:
    """True only if their rank is above `reach`. This takes no division."""
    return _is_beside(a, b, c, d, metric, reach) | _is_beside(c, d, a, b, metric, reach)


@kernel
def between_segments(a: Vector, b: Vector, c: Vector, d: Vector, metric: int) -> Meeting:
    """From a to b, and from c to d. Unless they cross, an end of one is nearest.

    Along one line the sides are noise, so a crossing also needs their boxes to meet.
    """
    best = nearer(_from_first(a, c, d, metric), _from_first(b, c, d, metric))
    best = nearer(best, nearer(_from_second(a, b, c, metric), _from_second(a, b, d, metric)))
    first, second = subtract(b, a), subtract(d, c)
    at_a, at_b = wedge(second, subtract(a, c)), wedge(second, subtract(b, c))
    straddle = max(at_a * at_b, wedge(first, subtract(c, a)) * wedge(first, subtract(d, a))) <= 0
    gap = subtract(larger(smaller(a, b), smaller(c, d)), smaller(larger(a, b), larger(c, d)))
    crosses = straddle & (largest(gap) <= 0)
    crossing = add(a, fraction(first, at_a, select(at_a == at_b, 1.0, at_a - at_b)))
    return select(crosses, 0.0, best[0]), either(crosses, nearer(best, _from_first(crossing, c, d, metric))[1], best[1])
