"""Distances on the WGS84 ellipsoid.

Geographic data has two sets of coordinates. A *place* is (longitude, latitude): critics and polygon
interiors use it. A *point* is Earth-centred, in metres: pieces and boxes use it, and it has no seam at
the antimeridian or the poles. For planar data the two are the same vector.

Within `NEAR`, straight chords order shapes as geodesics do, to 5 parts in 100,000. Beyond it the
ellipsoid's flattening matters, and a rank comes from the geodesic itself.
"""

import math

import numpy as np

from geocluster_core.arrays import Floats
from geocluster_core.jit import compiled, kernel, routine
from geocluster_core.shapes.vectors import Vector, add, cross, length, perpendicular, scale, subtract, without, write

EQUATOR = 6_378_137.0
FLATTENING = 1 / 298.257223563
SQUASH = 1 - FLATTENING
MEAN_RADIUS = 6_371_008.8
RADIANS = math.pi / 180

NEAR = 1_500_000.0
# Lambert's formula fails within this chord of the antipode, on the unit sphere.
ANTIPODAL = 0.2


@kernel
def locate(place: Vector, like: Vector) -> Vector:
    """The point at a place."""
    if len(place) == len(like):
        return place
    sine, cosine = math.sin(place[1] * RADIANS), math.cos(place[1] * RADIANS)
    normal = EQUATOR / math.sqrt(cosine * cosine + SQUASH * SQUASH * sine * sine)
    longitude, ring = place[0] * RADIANS, normal * cosine
    return ring * math.cos(longitude), ring * math.sin(longitude), normal * SQUASH * SQUASH * sine


@kernel
def place_of(point: Vector, like: Vector) -> Vector:
    """The inverse of `locate`."""
    if len(point) == len(like):
        return point
    ring = math.hypot(point[0], point[1]) * SQUASH * SQUASH
    return math.atan2(point[1], point[0]) / RADIANS, math.atan2(point[2], ring) / RADIANS


@compiled
def points_at(places: Floats) -> Floats:
    points = np.empty((len(places), 3))
    for row in range(len(places)):
        write(points[row], locate((places[row, 0], places[row, 1]), (0.0, 0.0, 0.0)))
    return points


@compiled
def places_of(points: Floats) -> Floats:
    places = np.empty((len(points), 2))
    for row in range(len(points)):
        write(places[row], place_of((points[row, 0], points[row, 1], points[row, 2]), (0.0, 0.0)))
    return places


@kernel
def wrapped(place: Vector, like: Vector) -> Vector:
    """The same place, with a longitude from -180 to 180."""
    if len(place) == len(like):
        return place
    return place[0] - math.copysign(360.0, place[0]) if abs(place[0]) > 180 else place[0], place[1]


@kernel
def arc_over(chord: float) -> float:
    """The way over the surface for a chord. Past `NEAR` it grows as the chord does, to invert `far_chord`."""
    near = min(chord, NEAR)
    sine = near * (0.5 / MEAN_RADIUS)
    squared = sine * sine
    return chord + near * squared * (1 / 6 + squared * (3 / 40 + squared * (15 / 336)))


NEAR_EXCESS = arc_over(NEAR) - NEAR


@kernel
def is_antipodal(a: Vector, b: Vector) -> bool:
    return length(add(a, b)) < ANTIPODAL * EQUATOR


@routine
def far_chord(a: Vector, b: Vector) -> float:
    """What stands for the chord between two distant points: `arc_over` turns it into their geodesic."""
    start, end = _on_unit_sphere(a), _on_unit_sphere(b)
    return (_by_best_midpoint(start, end) if is_antipodal(a, b) else _lambert(start, end)) - NEAR_EXCESS


@kernel
def _on_unit_sphere(point: Vector) -> Vector:
    stretched = point[0], point[1], point[2] / SQUASH
    return scale(stretched, 1 / length(stretched))


@routine
def _lambert(a: Vector, b: Vector) -> float:
    """Lambert's formula for a long geodesic, between unit vectors at the reduced latitudes."""
    apart, together = length(subtract(a, b)), length(add(a, b))
    angle, sine = 2 * math.atan2(apart, together), apart * together / 2
    mean, change = (a[2] + b[2]) / together, (a[2] - b[2]) / apart
    return EQUATOR * (angle - FLATTENING / 2 * ((angle - sine) * mean**2 + (angle + sine) * change**2))


@kernel
def _by_best_midpoint(a: Vector, b: Vector) -> float:
    """Between near antipodes, search the circle half-way for the midpoint of the shortest route."""
    axis = scale(subtract(a, b), 1 / length(subtract(a, b)))
    ahead = without(add(a, b), axis)
    ahead = scale(ahead, 1 / length(ahead)) if length(ahead) > 1e-9 else perpendicular(axis)
    aside = cross(axis, ahead)
    best, bearing, step, tries = math.inf, 0.0, math.pi / 8, 4
    for _ in range(4):
        around = bearing
        for turn in range(-tries, tries + 1):
            angle = around + turn * step
            middle = add(scale(ahead, math.cos(angle)), scale(aside, math.sin(angle)))
            route = _lambert(a, middle) + _lambert(middle, b)
            if route < best:
                best, bearing = route, angle
        step, tries = step / 3, 1
    return best
