"""Checked points or shapes with their plan and their filter, which a server can split and join into batches."""

import math
import sys
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from geocluster_core.errors import InputError
from geocluster_core.query.plan import Plan
from geocluster_core.query.shapes import joined_shapes
from geocluster_core.results import Array, on_host
from geocluster_core.runtime.arrays import Floats, Ints
from geocluster_core.runtime.deadline import NEVER
from geocluster_core.runtime.direct import Direct
from geocluster_core.runtime.jit import compiled
from geocluster_core.search.askers import Askers
from geocluster_core.search.filter import PieceFilter, differs_by_point, for_points, joined_filters
from geocluster_core.shapes.checks import MAX_COORDINATE, MAX_DEGREES, is_in_range


@dataclass(slots=True)
class Request:
    """What `Index.prepare` returns and `Index.run` takes."""

    points: Array
    plan: Plan
    allowed: PieceFilter
    # Requests to one index may be joined if their keys are equal.
    key: Hashable = None
    # Once this has passed, a search on the CPU raises `OverdueError`. Slices and joins do not keep it.
    deadline: Floats = field(default_factory=lambda: NEVER)
    # For each point, in place of the plan's limit.
    limits: Array = None
    # Where shapes ask, each has one of the points, which only stands for it.
    shapes: Askers | None = None

    def __len__(self) -> int:
        return len(self.points)

    @property
    def pieces(self) -> int:
        """How many pieces ask. A point is one."""
        return len(self) if self.shapes is None else int(self.shapes.member_spans()[1].sum())

    @property
    def is_uniform(self) -> bool:
        """Whether only points ask, and all ask the same."""
        return self.limits is None and self.shapes is None and not differs_by_point(self.allowed)

    def __getitem__(self, points: slice | Ints) -> Self:
        if isinstance(points, slice) and points.step not in (None, 1):
            raise ValueError("a request is sliced without a step")
        return type(self)(
            self.points[points],
            self.plan,
            for_points(self.allowed, points),
            self.key,
            limits=None if self.limits is None else self.limits[points],
            shapes=self.shapes and self.shapes.some(points),
        )

    @classmethod
    def join(cls, requests: Sequence[Self]) -> Self:
        first = requests[0]
        if len(requests) == 1:
            return first
        points = np.concatenate([request.points for request in requests])
        whole = cls(points, first.plan, joined_filters([request.allowed for request in requests]), first.key)
        if first.limits is not None:
            whole.limits = np.concatenate([request.limits for request in requests])
        if first.shapes:
            whole.shapes = joined_shapes([request.shapes for request in requests if request.shapes], points.shape[1])
        return whole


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
            cause = f"{point} cannot be degrees of [longitude, latitude]; give the points' `crs`"
        else:
            cause = f"a coordinate is beyond the limit of {MAX_COORDINATE:g}"
        raise InputError(cause, row, "point")
