"""A query's points, and the values that go with each, as callers may give them. The HTTP client shares this."""

import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geocluster_core.errors import InputError
from geocluster_core.options import as_builtins
from geocluster_core.results import Array

_FLOAT64 = np.dtype(np.float64)


class PerPoint(NamedTuple):
    """What a query may give for each point or shape. `exclude` and `match` hold JSON values, and NaN is no number."""

    exclude: Sequence[Any] | None
    match: dict[str, Sequence[Any]]
    heading: NDArray[np.float64] | None
    # In place of `radius` or `max_distance`.
    limits: NDArray[np.float64] | None


def as_points(points: Any, dimensions: int | None, or_heights: bool = False) -> Array:
    """Contiguous float64 of shape (n, dimensions), from one point or from an array-like with any leading shape.

    A CUDA tensor stays on its device. With no `dimensions`, any number of them passes, and with `or_heights`, three do.
    """
    if not (type(points) is np.ndarray and points.dtype is _FLOAT64 and points.flags.carray):
        points = _converted(points, dimensions)
    if points.ndim == 2 and dimensions in (points.shape[1], None):
        return points
    if or_heights and points.shape[-1:] == (3,):
        return as_points(points, 3)
    if points.shape[0:1] == (0,):
        return points.reshape(0, dimensions or 0)
    if points.ndim == 1 and dimensions in (len(points), None):
        return points[None]
    if points.ndim > 2:
        return as_points(points.reshape(math.prod(points.shape[:-1]), points.shape[-1]), dimensions)
    if points.ndim == 2:
        raise _miscounted(0, points.shape[1], dimensions)
    raise InputError(f"points must have shape (n, {dimensions or 'dimensions'}), not {tuple(points.shape)}")


def _converted(points: Any, dimensions: int | None) -> Array:
    torch = sys.modules.get("torch")
    if torch and isinstance(points, torch.Tensor):
        points = points.detach().double().contiguous()
        return points if points.is_cuda else points.numpy()
    try:
        array = np.asarray(points)
        if array.dtype.kind in "fiuO":
            # Read-only and unaligned arrays would each be compiled for again.
            return np.require(array, _FLOAT64, ["C", "A", "W", "E"])
    except TypeError, ValueError, OverflowError:
        for row, point in enumerate(points if dimensions and isinstance(points, list | tuple) else ()):
            if hasattr(point, "__len__") and len(point) != dimensions:
                raise _miscounted(row, len(point), dimensions) from None
    raise InputError(f"points must be numbers, in shape (n, {dimensions or 'dimensions'})")


def _miscounted(row: int, coordinates: int, dimensions: int | None) -> InputError:
    return InputError(f"has {coordinates} coordinates, but the index is {dimensions}D", row, "point")


def leading_shape(points: Any) -> tuple[int, ...] | None:
    """That of points which are in more than one list."""
    if type(points) in (list, tuple):
        is_nested = len(points) and type(points[0]) in (list, tuple, np.ndarray) and np.ndim(points[0][:1]) > 1
        return np.shape(points)[:-1] if is_nested else None
    return tuple(points.shape[:-1]) if getattr(points, "ndim", 0) > 2 else None


def apart_from_limits(options: dict[str, Any], name: str) -> tuple[dict[str, Any], Any]:
    """Options with no limit in place of one that is given for each point, and that one or None."""
    limits = options.get(name)
    if not hasattr(limits, "__len__") or isinstance(limits, str) or getattr(limits, "ndim", 1) == 0:
        return options, None
    return options | {name: math.inf if name == "radius" else None}, limits


def per_point(count: int, exclude: Any, match: Any, heading: Any = None, limits: Any = None) -> PerPoint:
    if not isinstance(match, Mapping | None):
        raise InputError('match must map each property to one value for each point, as in {"kind": ["road"]}')
    matched = {name: _one_each(values, count, f"match[{name!r}]") for name, values in (match or {}).items()}
    degrees = None if heading is None else _numbers(heading, count, "heading")
    for point in np.flatnonzero(np.isinf(degrees))[:1] if degrees is not None else ():
        raise InputError("the heading is infinite", point, "point")
    return PerPoint(
        None if exclude is None else _one_each(exclude, count, "exclude"),
        matched,
        degrees,
        None if limits is None else _numbers(limits, count, "a list of distances"),
    )


def _numbers(values: Any, count: int, name: str) -> NDArray[np.float64]:
    """One number may stand for all."""
    try:
        is_plain = isinstance(values, np.ndarray) and values.dtype.kind in "fiu"
        numbers = np.array(values if is_plain else as_builtins(values, name), np.float64)
        if numbers.ndim == 0 or numbers.size == count:
            return np.resize(numbers, count) if numbers.ndim else np.full(count, numbers)
    except TypeError, ValueError, OverflowError:
        pass
    raise InputError(f"{name} must have a number for each of the {count} points")


def _one_each(values: Any, count: int, name: str) -> Sequence[Any]:
    if getattr(values, "ndim", 1) > 1 and len(values) != count:
        values = values.reshape(-1)
    listed = as_builtins(list(values) if isinstance(values, range) else values, name)
    if not isinstance(listed, list | tuple) or len(listed) != count:
        raise InputError(f"{name} must be a list with one value for each of the {count} points")
    return listed
