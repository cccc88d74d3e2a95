"""Coordinate reference systems. Planar data never imports pyproj."""

import math
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np

from geocluster_core.errors import InputError
from geocluster_core.runtime.arrays import Floats

# PROJ opens the files that a definition names, and definitions come from uploads and requests.
_NAMES_A_FILE = re.compile(r"init\s*=\s*(?!epsg:\d)|grids(?!=@null\b)|(\b|parameter)file\b|\\u00[0-7]", re.IGNORECASE)


# Within this many degrees of (0, 0) there is only open sea.
OPEN_SEA = 4


@dataclass(frozen=True, eq=False)
class Crs:
    """What coordinates mean. The default is a plane with no name."""

    name: str | None = None
    # The unit of distances.
    unit: str | None = None
    # Coordinates are longitudes and latitudes; or they are on a Mercator map of the world.
    geographic: bool = False
    mercator: bool = False
    # Somebody said so, if only that it is planar.
    stated: bool = False

    @classmethod
    def parse(cls, crs: Any) -> Self:
        """From "planar", None, or anything that pyproj takes."""
        if isinstance(crs, cls):
            return crs
        if crs is None or (isinstance(crs, str) and crs.lower() == "planar"):
            return cls._plane(crs is not None)
        return cls._named(crs) if type(crs) in (str, int) else cls._defined(crs)

    @classmethod
    @lru_cache(maxsize=2)
    def _plane(cls, stated: bool) -> Self:
        return cls(stated=stated)

    @classmethod
    @lru_cache(maxsize=32)
    def _named(cls, crs: str | int) -> Self:
        return cls._defined(crs)

    @classmethod
    def _defined(cls, crs: Any) -> Self:
        known = _definition(crs)
        axis, geographic, mercator = next(iter(known.axis_info), None), known.is_geographic, _is_world_mercator(known)
        in_degrees = axis is not None and math.isclose(axis.unit_conversion_factor, math.radians(1), rel_tol=1e-9)
        if geographic and not (in_degrees and _is_the_earth(known)):
            raise InputError(f"crs {known.name!r} is not degrees on the Earth: reproject to EPSG:4326 first")
        unit = "metre" if geographic or mercator else axis.unit_name if axis else None
        return cls(known.to_string(), unit, geographic, mercator, stated=True)

    @property
    def on_earth(self) -> bool:
        """Whether distances are on the ground. Kernels then see longitudes and latitudes."""
        return self.geographic or self.mercator

    def is_like(self, other: Crs) -> bool:
        """Whether coordinates mean the same in both, whatever their names. Axes are always east, then north."""
        if self.name is None or other.name is None or self.name == other.name:
            return self.name == other.name
        return _are_alike((self.name, self.on_earth), (other.name, other.on_earth))

    def to_places(self, coordinates: Floats) -> Floats:
        """Coordinates as kernels see them. Longitudes run on past the map's edge."""
        return _moved(_onto_globe(self.name), coordinates, "FORWARD") if self.mercator else coordinates

    def from_places(self, places: Floats) -> Floats:
        """The inverse of `to_places`. Coordinates are the last axis."""
        return _moved(_onto_globe(self.name), places, "INVERSE") if self.mercator else places

    def reproject(self, points: Floats, source: str) -> Floats:
        """Points from the CRS `source` in this one. Heights go along, and change only where either CRS has its own."""
        if source == self.name or (self.name is None and source.lower() == "planar"):
            return points
        if self.name is None:
            raise InputError(f"the points are in {source}, but the index has no crs: build it with one")
        moved = _moved(_transformer(source, self.name), points, "FORWARD")
        for row in np.flatnonzero(~np.isfinite(moved).all(axis=1))[:1]:
            raise InputError(f"{points[row].tolist()} in {source} has no place in {self.name}", row, "point")
        return moved


def could_be_degrees(coordinates: Floats) -> bool:
    """Whether these are all in range for places on a map, and not all at sea."""
    reach = np.nanmax(np.abs(coordinates[:, :2]), axis=0, initial=0)
    return bool((reach <= (180.001, 90.001)).all() and reach.max() > OPEN_SEA)


@lru_cache(maxsize=32)
def _are_alike(first: tuple[str, bool], second: tuple[str, bool]) -> bool:
    """Each is a name, and whether its heights are ignored."""
    mine, theirs = (_definition(name).to_2d() if flat else _definition(name) for name, flat in (first, second))
    return bool(mine.equals(theirs, ignore_axis_order=True))


def _is_the_earth(known: Any) -> bool:
    return bool(known.ellipsoid and abs(known.ellipsoid.semi_major_metre - 6_378_137) <= 1000)


def _is_world_mercator(known: Any) -> bool:
    """A Mercator projection that was made for one region is nearly true to scale there."""
    flat = known.to_2d()
    flat = flat.source_crs if flat.is_bound else flat
    method = flat.coordinate_operation.method_name if flat.is_projected else ""
    if not (re.match("(Popular Visualisation Pseudo )?Mercator", method) and _is_the_earth(flat)):
        return False
    return flat.area_of_use is None or bool(flat.area_of_use.north - flat.area_of_use.south > 90)


def _moved(transformer: Any, coordinates: Floats, direction: str) -> Floats:
    axes = coordinates.reshape(-1, coordinates.shape[-1]).T.copy()
    transformer.transform(*axes, direction=direction, inplace=True)
    return np.where(np.isnan(coordinates), np.nan, axes.T.reshape(coordinates.shape)).copy(order="C")


@lru_cache(maxsize=32)
def _onto_globe(mercator: str) -> Any:
    import pyproj

    known = _definition(mercator).to_2d()
    return pyproj.Transformer.from_crs(known, known.geodetic_crs, always_xy=True, force_over=True)


def _definition(crs: Any) -> Any:
    import pyproj

    try:
        if not _NAMES_A_FILE.search(str(crs)):
            return pyproj.CRS.from_user_input(crs)
    except (pyproj.exceptions.ProjError, ValueError, TypeError) as error:
        raise InputError(f'unknown crs {str(crs)[:80]!r}: give a code such as "EPSG:4326", or "planar"') from error
    raise InputError('a crs may not name a file: give a code such as "EPSG:4326"')


@lru_cache(maxsize=32)
def _transformer(source: str, target: str) -> Any:
    import pyproj

    try:
        return pyproj.Transformer.from_crs(_definition(source), _definition(target), always_xy=True)
    except pyproj.exceptions.ProjError as error:
        raise InputError(f"no way to reproject from {source} to {target}") from error
