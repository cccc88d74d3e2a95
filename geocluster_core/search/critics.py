"""Critics: a node's scores for its children."""

from geocluster_core.runtime.arrays import Floats
from geocluster_core.runtime.jit import kernel, routine
from geocluster_core.search.tree import BIAS, UNITS, WIDTH, Tree
from geocluster_core.shapes.vectors import Vector, dot, read, write

type Scores = tuple[float, float, float, float]


@kernel
def scores(critic: Floats, local: Vector) -> Scores:
    """Weights are float32 and the sums float64, so the regions are those of the weights as stored."""
    return (
        0.0,
        dot(read(critic[0], 0, local), local) + critic[0, BIAS],
        dot(read(critic[1], 0, local), local) + critic[1, BIAS],
        dot(read(critic[2], 0, local), local) + critic[2, BIAS],
    )


@routine
def _through_layers(layers: Floats, local: Vector, values: Floats) -> int:
    """Run a point through ReLU layers, using the halves of `values` in turn. Returns where the output starts."""
    write(values, local)
    source, inputs = 0, len(local)
    for depth in range(len(layers)):
        last, target = depth == len(layers) - 1, UNITS - source
        for unit in range(WIDTH if last else UNITS):
            value = 0.0 + layers[depth, unit, UNITS]
            for column in range(inputs):
                value += layers[depth, unit, column] * values[source + column]
            values[target + unit] = value if last else max(value, 0.0)
        source, inputs = target, UNITS
    return source


@kernel
def trained_scores(tree: Tree, node: int, local: Vector, values: Floats) -> Scores:
    """A trained node's scores, with its hidden layers' if it has any. `values` is room for two layers."""
    first, second, third, fourth = scores(tree.critics[node], local)
    if tree.hidden.shape[1] == 0:
        return first, second, third, fourth
    at = _through_layers(tree.hidden[node], local, values)
    return first + values[at], second + values[at + 1], third + values[at + 2], fourth + values[at + 3]


@kernel
def best_child(critic: Floats, local: Vector) -> int:
    return highest(scores(critic, local))


@kernel
def highest(rated: Scores) -> int:
    """The first child with the highest score, found without a branch."""
    first, second, third, fourth = rated
    # The compiler would turn a choice between the two winners into a branch, but not a shift.
    winners, half = int(second > first) | int(fourth > third) << 1, int(max(third, fourth) > max(first, second))
    return half << 1 | winners >> half & 1
