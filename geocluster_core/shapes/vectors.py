"""Vectors as tuples of two or three floats, or lanes of floats, which live in registers.

The compiler knows a tuple's length, so `if len(vector) == 2` costs nothing. That holds only where the
vector is an argument of the function that asks.
"""

import math

from geocluster_core.runtime.arrays import Floats
from geocluster_core.runtime.jit import kernel
from geocluster_core.runtime.lanes import select

type Vector = tuple[float, ...]


@kernel
def read(row: Floats, at: int, like: Vector) -> Vector:
    """The vector that starts at column `at`."""
    if len(like) == 2:
        return row[at], row[at + 1]
    return row[at], row[at + 1], row[at + 2]


@kernel
def write(row: Floats, vector: Vector) -> None:
    for axis in range(len(vector)):
        row[axis] = vector[axis]


@kernel
def uniform(value: float, like: Vector) -> Vector:
    if len(like) == 2:
        return value, value
    return value, value, value


@kernel
def unit(axis: int, like: Vector) -> Vector:
    if len(like) == 2:
        return 1.0 * (axis == 0), 1.0 * (axis == 1)
    return 1.0 * (axis == 0), 1.0 * (axis == 1), 1.0 * (axis == 2)


@kernel
def add(a: Vector, b: Vector) -> Vector:
    if len(a) == 2:
        return a[0] + b[0], a[1] + b[1]
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@kernel
def subtract(a: Vector, b: Vector) -> Vector:
    if len(a) == 2:
        return a[0] - b[0], a[1] - b[1]
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@kernel
def multiply(a: Vector, b: Vector) -> Vector:
    if len(a) == 2:
        return a[0] * b[0], a[1] * b[1]
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@kernel
def divide(a: Vector, b: Vector) -> Vector:
    if len(a) == 2:
        return a[0] / b[0], a[1] / b[1]
    return a[0] / b[0], a[1] / b[1], a[2] / b[2]


@kernel
def scale(a: Vector, factor: float) -> Vector:
    if len(a) == 2:
        return a[0] * factor, a[1] * factor
    return a[0] * factor, a[1] * factor, a[2] * factor


@kernel
def fraction(a: Vector, numerator: float, denominator: float) -> Vector:
    """`a * numerator / denominator`, dividing last, so that whole numbers give exact results and ties."""
    return divide(scale(a, numerator), uniform(denominator, a))


@kernel
def either(condition: bool, a: Vector, b: Vector) -> Vector:
    if len(a) == 2:
        return select(condition, a[0], b[0]), select(condition, a[1], b[1])
    return select(condition, a[0], b[0]), select(condition, a[1], b[1]), select(condition, a[2], b[2])


@kernel
def larger(a: Vector, b: Vector) -> Vector:
    if len(a) == 2:
        return max(a[0], b[0]), max(a[1], b[1])
    return max(a[0], b[0]), max(a[1], b[1]), max(a[2], b[2])


@kernel
def smaller(a: Vector, b: Vector) -> Vector:
    if len(a) == 2:
        return min(a[0], b[0]), min(a[1], b[1])
    return min(a[0], b[0]), min(a[1], b[1]), min(a[2], b[2])


@kernel
def absolute(a: Vector) -> Vector:
    if len(a) == 2:
        return abs(a[0]), abs(a[1])
    return abs(a[0]), abs(a[1]), abs(a[2])


@kernel
def signs(a: Vector) -> Vector:
    """1 or -1 for each component. Zero counts as positive."""
    if len(a) == 2:
        return 1.0 - 2.0 * (a[0] < 0), 1.0 - 2.0 * (a[1] < 0)
    return 1.0 - 2.0 * (a[0] < 0), 1.0 - 2.0 * (a[1] < 0), 1.0 - 2.0 * (a[2] < 0)


@kernel
def total(a: Vector) -> float:
    if len(a) == 2:
        return a[0] + a[1]
    return a[0] + a[1] + a[2]


@kernel
def largest(a: Vector) -> float:
    if len(a) == 2:
        return max(a[0], a[1])
    return max(max(a[0], a[1]), a[2])


@kernel
def dot(a: Vector, b: Vector) -> float:
    if len(a) == 2:
        return a[0] * b[0] + a[1] * b[1]
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def length(a: Vector) -> float:
    return math.sqrt(dot(a, a))


@kernel
def wedge(a: Vector, b: Vector) -> float:
    """The signed area between two vectors in the plane."""
    return a[0] * b[1] - a[1] * b[0]


@kernel
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel
def without(a: Vector, direction: Vector) -> Vector:
    """`a` less its part along `direction`, which may be zero."""
    squared = dot(direction, direction)
    return subtract(a, scale(direction, dot(a, direction) / squared)) if squared > 0 else a


@kernel
def perpendicular(a: Vector) -> Vector:
    """Some unit vector at right angles to `a`, which may be zero."""
    across = without(unit(0 if abs(a[0]) <= abs(a[1]) else 1, a), a)
    return scale(across, 1 / length(across))


@kernel
def into_axes(row: Floats, at: int, a: Vector) -> Vector:
    """The coordinates of `a` along the unit axes that are stored from column `at`."""
    if len(a) == 2:
        return dot(read(row, at, a), a), dot(read(row, at + 2, a), a)
    return dot(read(row, at, a), a), dot(read(row, at + 3, a), a), dot(read(row, at + 6, a), a)


@kernel
def out_of_axes(row: Floats, at: int, a: Vector) -> Vector:
    """The inverse of `into_axes`."""
    result = uniform(0.0, a)
    for axis in range(len(a)):
        result = add(result, scale(read(row, at + axis * len(a), a), a[axis]))
    return result
