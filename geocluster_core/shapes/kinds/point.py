"""A point: its coordinates."""

from geocluster_core.runtime.arrays import Floats
from geocluster_core.runtime.jit import kernel
from geocluster_core.shapes.kinds.kind import Kind
from geocluster_core.shapes.vectors import Vector, dot, read, subtract


@kernel
def offset(piece: Floats, point: Vector, metric: int) -> Vector:
    return subtract(point, read(piece, 0, point))


@kernel
def support(piece: Floats, direction: Vector) -> float:
    return dot(read(piece, 0, direction), direction)


@kernel
def extreme(piece: Floats, direction: Vector) -> Vector:
    return read(piece, 0, direction)


POINT = Kind("point", lambda dimensions: dimensions, 1.5, offset, support, extreme=extreme)
