"""Critics: a node's affine scores for its children."""

from geocluster_core.arrays import Floats
from geocluster_core.jit import kernel
from geocluster_core.search.tree import BIAS
from geocluster_core.shapes.vectors import Vector, dot, read


@kernel
def scores(critic: Floats, local: Vector) -> tuple[float, float, float, float]:
    """Weights are float32 and the sums float64, so the regions are those of the weights as stored."""
    return (
        0.0,
        dot(read(critic[0], 0, local), local) + critic[0, BIAS],
        dot(read(critic[1], 0, local), local) + critic[1, BIAS],
        dot(read(critic[2], 0, local), local) + critic[2, BIAS],
    )


@kernel
def best_child(critic: Floats, local: Vector) -> int:
    """The first child with the highest score, found without a branch."""
    first, second, third, fourth = scores(critic, local)
    early, late = int(second > first), 2 + int(fourth > third)
    return early + (late - early) * int(max(third, fourth) > max(first, second))
