"""From the points and shapes that a caller gives to the places that kernels see, and back."""

from collections.abc import Callable
from typing import Any

import numpy as np

from geocluster_core.errors import InputError
from geocluster_core.query.arguments import as_points
from geocluster_core.query.request import check_range
from geocluster_core.results import Array, IndexInfo, on_host
from geocluster_core.runtime.arrays import Floats
from geocluster_core.shapes.crs import Crs, could_be_degrees
from geocluster_core.shapes.given import as_shapes
from geocluster_core.shapes.groups.paths import Paths
from geocluster_core.shapes.shape_set import ShapeSet
from geocluster_core.storage.contents import system_of

# Degrees would land within this many units of a projection's origin.
NEAR_ORIGIN = 1000


class Places:
    def __init__(self, info: IndexInfo) -> None:
        self.system, self._info, self._dimensions = system_of(info), info, info.dimensions
        self._on_earth = info.on_earth
        # The data's low and high corners.
        self.bounds = self.system.to_places(np.array(info.bounds))

    def of(self, given: Array, crs: Any) -> Array:
        """Checked places for points in `crs`, or in the index's. On the Earth, heights are dropped."""
        system, on_earth = self.system, self._on_earth
        points = as_points(given, self._dimensions, on_earth or crs is not None)
        if crs is not None:
            check_range(points, geographic=False)
            if points.shape[1] > self._dimensions and not (on_earth or Crs.parse(crs).on_earth):
                points = as_points(points, self._dimensions)
            points = _like(points, system.reproject(on_host(points), crs))
        elif system.name and not system.geographic and len(points) and abs(points[0, 0]) < NEAR_ORIGIN:
            refuse_degrees(self._info, points, "points")
        if points.shape[1] > self._dimensions:
            points = as_points(points[:, :2], 2)
        if system.mercator:
            check_range(points, geographic=False)
            places = system.to_places(on_host(points))
            # A map that is panned around the world gives coordinates past its edge.
            places[:, 0] = np.fmod(places[:, 0], 360)
            points = _like(points, places)
        check_range(points, on_earth)
        return points

    def of_shapes(self, given: Any, crs: Any) -> ShapeSet:
        try:
            return placed_for(self._info, given, crs, lambda: self._info)
        except InputError as error:
            error.place(error.row, "shape")
            raise

    def back(self, places: Array) -> Array:
        """Places in the index's own coordinates."""
        return _like(places, self.system.from_places(on_host(places))) if self.system.mercator else places


def placed_for(report: IndexInfo, given: Any, crs: str | None, info: Callable[[], IndexInfo]) -> ShapeSet:
    """Shapes in any form, in an index's coordinates. They are in `crs`, or else their own, or else the index's.

    `info` is the report with today's bounds, which few calls need.
    """
    system = system_of(report)
    if crs is not None and not isinstance(given, ShapeSet) and hasattr(given, "crs"):
        given = np.asarray(getattr(given, "geometry", given))
    shapes = as_shapes(given, system if crs is None and report.geographic else crs, report.edges)
    if crs is not None and not shapes.system.is_like(stated := Crs.parse(crs)):
        if shapes.system.name:
            raise InputError(f"the shapes are in {shapes.system.name}, but `crs` is {crs}")
        shapes = shapes.placed(stated, report.edges)
    for group, _ in shapes.groups if report.crs and not (crs or shapes.system.stated or report.geographic) else ():
        if isinstance(group, Paths):
            refuse_degrees(info(), group.vertices, "shapes")
    shapes = shapes.placed(system, report.edges)
    for group, first in shapes.groups if len(shapes) else ():
        if group.dimensions != report.dimensions:
            raise InputError(
                f"the shape is {group.dimensions}D, but the index is {report.dimensions}D", first + group.rows[0]
            )
    return shapes


def refuse_degrees(info: IndexInfo, coordinates: Array, subject: str) -> None:
    """For coordinates that name no CRS, and a projected index that lies far from where degrees would land."""
    (left, bottom, *_), (right, top, *_) = info.bounds
    # A world map's origin is at sea, even if its data lies all around.
    away = max(map(abs, (left, bottom, right, top))) if info.mercator else max(left, bottom, -right, -top)
    if away > NEAR_ORIGIN and could_be_degrees(on_host(coordinates)):
        raise InputError(
            f'the index is in {info.crs}, and these {subject} could be degrees: pass `crs="EPSG:4326"` if they'
            f' are longitude and latitude, or `crs="{info.crs}"` if they are not'
        )


def _like(original: Array, values: Floats) -> Array:
    """On the device that the original is on."""
    return values if isinstance(original, np.ndarray) else original.new_tensor(values)
