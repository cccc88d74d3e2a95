"""Families of shapes that a user defines with one distance function."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from itertools import count
from typing import Any

import numpy as np
from numba.extending import register_jitable

from geocluster_core.errors import InputError
from geocluster_core.options import Metric
from geocluster_core.runtime.arrays import Floats
from geocluster_core.runtime.jit import kernel, routine
from geocluster_core.shapes.forms import Pieces, make_form
from geocluster_core.shapes.kinds import Kind, box
from geocluster_core.shapes.metrics import METRICS, to_rank
from geocluster_core.shapes.vectors import (
    Vector,
    absolute,
    add,
    dot,
    largest,
    length,
    read,
    scale,
    subtract,
    uniform,
    unit,
)

type Distance = Callable[[Floats, Vector], float]
type Bounds = Callable[[Floats], tuple[Any, Any]]

# A file or an upload can only name one of these. Nothing is ever imported on its word.
_DEFINED: dict[str, Family] = {}
_BY_FORM: dict[type[Pieces], Family] = {}
_NUMBERS = count()
# Steps in no special direction.
ASIDES = np.array([[71.0, 43, 59], [-37, 83, -23], [-61, -47, 79], [29, -89, -53]])


@dataclass(frozen=True, eq=False)
class Family:
    """A piece of a family is a box, as its low and high corners, and then the shape's parameters."""

    name: str
    dimensions: int
    parameters: int
    distance: Distance
    bounds: Bounds | None
    true_distance: bool
    metric: Metric
    kind: Kind
    form: type[Pieces]

    def __call__(self, parameters: Any, point: Any) -> float:
        return self.distance(parameters, point)

    @property
    def boxed(self) -> bool:
        """Whether the distance to a piece's box is a lower bound."""
        return self.true_distance and self.bounds is not None


def family(
    *,
    dimensions: int,
    parameters: int,
    true_distance: bool = False,
    metric: Metric = "l2",
    bounds: Bounds | None = None,
    name: str | None = None,
) -> Callable[[Distance], Family]:
    """Make a family from `distance(parameters, point)`, which Numba must be able to compile.

    Args:
        dimensions: 2 or 3; `point` is a tuple of that many floats.
        parameters: The length of the array that describes one shape.
        true_distance: Promises that the function is the distance, in `metric`, to some set of points.
            Exact queries rest on that promise. Without it only `mode="learned"` is offered.
        bounds: `bounds(parameters)` gives the low and high corners of a box around the shape. Without it,
            queries that the descent cannot answer measure every shape.
        name: What records and index files call the family. The default is the function's name.
    """
    if dimensions not in (2, 3) or parameters < 1 or metric not in METRICS:
        raise InputError("a family needs 2 or 3 dimensions, at least one parameter, and a metric of l2, l1 or linf")

    def define(distance: Distance) -> Family:
        kind = _kind(
            f"family{next(_NUMBERS)}", register_jitable(distance), parameters, true_distance and metric == "l2"
        )
        form = make_form(kind.name.title(), [kind], cached=False)
        defined = Family(
            name or distance.__name__, dimensions, parameters, distance, bounds, true_distance, metric, kind, form
        )
        _DEFINED[defined.name] = _BY_FORM[form] = defined
        return defined

    return define


def load_families(modules: str | None) -> None:
    """Import modules that define families, named with commas between them."""
    for module in filter(None, map(str.strip, (modules or "").split(","))):
        try:
            import_module(module)
        except ImportError as error:
            raise InputError(f"cannot import families from {module!r}: {error}") from None


def of_form(form: type[Pieces]) -> Family | None:
    return _BY_FORM.get(form)


def find(name: str) -> Family:
    if name not in _DEFINED:
        raise InputError(
            f"unknown family {name!r}: import the module that defines it, or name that module with `families` "
            f"(defined now: {', '.join(_DEFINED) or 'none'})"
        )
    return _DEFINED[name]


def _kind(name: str, distance: Distance, parameters: int, is_euclidean: bool) -> Kind:
    @routine
    def measure(piece: Floats, point: Vector) -> float:
        return max(0.0, distance(piece[2 * len(point) :], point))

    @kernel
    def rank(piece: Floats, point: Vector, metric: int) -> float:
        return to_rank(measure(piece, point), metric)

    @routine
    def slope_at(piece: Floats, point: Vector, step: float) -> Vector:
        slope = uniform(0.0, point)
        for axis in range(len(point)):
            nudge = scale(unit(axis, point), step)
            change = measure(piece, add(point, nudge)) - measure(piece, subtract(point, nudge))
            slope = add(slope, scale(unit(axis, point), change / (2 * step)))
        return slope

    @routine
    def offset(piece: Floats, point: Vector, metric: int) -> Vector:
        """A Newton step to where the distance vanishes. For a true L2 distance, that is the closest point.

        Where nearest points tie, the slope is a blend that leads to none of them. Just beside there, one of them wins.
        """
        here = measure(piece, point)
        step = 1e-6 * here + 1e-11 * largest(absolute(point)) + 1e-30
        slope = slope_at(piece, point, step)
        best = scale(slope, here / dot(slope, slope) if dot(slope, slope) > 0 else 0.0)
        miss = measure(piece, subtract(point, best)) if is_euclidean else 0.0
        for aside in range(len(ASIDES)):
            if miss <= step:
                break
            slope = slope_at(piece, add(point, scale(read(ASIDES[aside], 0, point), step)), step)
            other = scale(slope, here / max(length(slope), 1e-300))
            other_miss = measure(piece, subtract(point, other))
            if other_miss < miss:
                best, miss = other, other_miss
        return best

    return Kind(
        name, lambda axes: 2 * axes + parameters, 60, offset, box.support, concavity=_unknown_concavity, rank=rank
    )


@kernel
def _unknown_concavity(piece: Floats) -> float:
    return math.inf
