"""Checked points and options, which a server can split and join into batches."""

import math
import sys
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from geocluster_core.arrays import Floats
from geocluster_core.errors import InputError
from geocluster_core.jit import compiled
from geocluster_core.options import QueryOptions
from geocluster_core.results import Array, on_host
from geocluster_core.search.batch import OPEN_SIEVE, Sieve
from geocluster_core.search.direct import Direct
from geocluster_core.search.engine import for_points
from geocluster_core.shapes.checks import MAX_COORDINATE, MAX_DEGREES, is_in_range

_FLOAT64 = np.dtype(np.float64)


@dataclass(slots=True)
class Request:
    """What `Index.prepare` returns and `Index.run` takes."""

    points: Array
    options: QueryOptions
    sieve: Sieve
    # Requests to one index may be joined if their keys are equal.
    key: Hashable

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, points: slice) -> Self:
        if points.step not in (None, 1):
            raise ValueError("a request is sliced without a step")
        return type(self)(self.points[points], self.options, for_points(self.sieve, points), self.key)

    @classmethod
    def join(cls, requests: Sequence[Self]) -> Self:
        first = requests[0]
        if len(requests) == 1:
            return first
        sieve = first.sieve
        if sieve is not OPEN_SIEVE:
            sieve = sieve._replace(
                wanted=np.concatenate([request.sieve.wanted for request in requests]),
                skipped=np.concatenate([request.sieve.skipped for request in requests]),
            )
        return cls(np.concatenate([request.points for request in requests]), first.options, sieve, first.key)


def as_points(points: Any, dimensions: int) -> Array:
    """Contiguous float64 of shape (n, dimensions), from such an array-like or from one point.

    A CUDA tensor stays on its device.
    """
    if not (type(points) is np.ndarray and points.dtype is _FLOAT64 and points.flags.carray):
        points = _converted(points, dimensions)
    if points.ndim == 2 and points.shape[1] == dimensions:
        return points
    if points.shape[0:1] == (0,) or points.shape == (dimensions,):
        return points.reshape(len(points) // dimensions, dimensions)
    if points.ndim == 2:
        raise InputError(f"point 0: has {points.shape[1]} coordinates, but the index is {dimensions}D")
    raise InputError(f"points must have shape (n, {dimensions}), not {tuple(points.shape)}")


def _converted(points: Any, dimensions: int) -> Array:
    torch = sys.modules.get("torch")
    if torch and isinstance(points, torch.Tensor):
        points = points.detach().double().contiguous()
        return points if points.is_cuda else points.numpy()
    try:
        points = np.asarray(points)
        if points.dtype.kind not in "fiuO":
            raise ValueError
        points = np.ascontiguousarray(points, _FLOAT64)
    except (TypeError, ValueError, OverflowError):
        raise InputError(_what_is_wrong(points, dimensions)) from None
    # Read-only and unaligned arrays would each be compiled for again.
    return points if points.flags.behaved else points.copy()


def _what_is_wrong(points: Any, dimensions: int) -> str:
    for row, point in enumerate(points if isinstance(points, list | tuple) else ()):
        if hasattr(point, "__len__") and len(point) != dimensions:
            return f"point {row}: has {len(point)} coordinates, but the index is {dimensions}D"
    return f"points must be numbers, in shape (n, {dimensions})"


@Direct
@compiled
def _first_beyond(points: Floats, geographic: bool) -> int:
    suspects, surely_allowed = 0, min(MAX_DEGREES) if geographic else MAX_COORDINATE
    for value in points.reshape(-1):
        suspects += not abs(value) <= surely_allowed
    for row in range(len(points) if suspects else 0):
        if not is_in_range(points[row], geographic):
            return row
    return -1


def _extremes(tensor: Array, by_axis: bool) -> Floats:
    """The least and greatest coordinates, or NaN, which are all that need leave the GPU."""
    return on_host(sys.modules["torch"].stack(tensor.aminmax(dim=0 if by_axis else None)).reshape(2, -1))


def check_range(points: Array, geographic: bool) -> None:
    """Refuse NaN, infinity, and coordinates that cannot be degrees where they must be."""
    if type(points) is not np.ndarray:
        if not len(points) or _first_beyond(_extremes(points, geographic), geographic) < 0:
            return
        points = on_host(points)
    row = _first_beyond(points, geographic)
    if row >= 0:
        point = points[row].tolist()
        if not all(map(math.isfinite, point)):
            cause = "a coordinate is NaN" if any(map(math.isnan, point)) else "a coordinate is infinite"
        elif geographic:
            cause = f"{point} cannot be degrees of [longitude, latitude]; give the points' crs"
        else:
            cause = f"a coordinate is beyond the limit of {MAX_COORDINATE:g}"
        raise InputError(f"point {row}: {cause}")
