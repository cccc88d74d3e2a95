"""Distances on the WGS84 ellipsoid.

Geographic data has two sets of coordinates. A *place* is (longitude, latitude): critics and polygon
interiors use it. A *point* is Earth-centred, in metres: pieces and boxes use it, and it has no seam at
the antimeridian or the poles. For planar data the two are the same vector.

Within `NEAR`, straight chords order shapes as geodesics do, to 5 parts in 100,000. Beyond it the
ellipsoid's flattening matters, and a rank comes from the geodesic itself.
"""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any, cast

import numpy as np

from geocluster_core.runtime.arrays import Floats
from geocluster_core.runtime.jit import chosen_by_type, compiled, kernel, routine
from geocluster_core.runtime.lanes import select
from geocluster_core.shapes.vectors import (
    Vector,
    add,
    cross,
    dot,
    either,
    length,
    perpendicular,
    scale,
    subtract,
    without,
    write,
)

EQUATOR = 6_378_137.0
FLATTENING = 1 / 298.257223563
SQUASH = 1 - FLATTENING
MEAN_RADIUS = 6_371_008.8
# The ground curves most tightly going north at the equator.
LEAST_RADIUS = EQUATOR * SQUASH * SQUASH
RADIANS = math.pi / 180

NEAR = 1_500_000.0
# Lambert's formula fails within this chord of the antipode, on the unit sphere.
ANTIPODAL = 0.2


class OnEarth:
    """Marks the class of a frame or a probe whose places are degrees. Each class is compiled for separately."""

    __slots__ = ()


def earth_only[Function: Callable[..., Any]](
    planar: Callable[..., Any], inline: bool = True
) -> Callable[[Function], Function]:
    """Make a kernel whose first argument is a frame or a probe. Off the Earth, `planar` is called in its place."""

    def choose_between(earthly: Function) -> Function:
        @wraps(earthly)
        def either(space: Any, *rest: Any) -> Any:
            return (earthly if isinstance(space, OnEarth) else planar)(space, *rest)

        def choose(space: Any, *_: Any) -> Any:
            return earthly if issubclass(space.instance_class, OnEarth) else planar

        return chosen_by_type(cast(Function, either), choose, inline)

    return choose_between


def _unchanged(space: Any, vector: Vector) -> Vector:
    return vector


@earth_only(planar=lambda space: False)
def on_earth(space: Any) -> bool:
    return True


@kernel
def _point_at(place: Vector) -> Vector:
    sine, cosine = math.sin(place[1] * RADIANS), math.cos(place[1] * RADIANS)
    normal = EQUATOR / math.sqrt(cosine * cosine + SQUASH * SQUASH * sine * sine)
    longitude, ring = place[0] * RADIANS, normal * cosine
    return ring * math.cos(longitude), ring * math.sin(longitude), normal * SQUASH * SQUASH * sine


@kernel
def _place_at(point: Vector) -> Vector:
    ring = math.hypot(point[0], point[1]) * SQUASH * SQUASH
    return math.atan2(point[1], point[0]) / RADIANS, math.atan2(point[2], ring) / RADIANS


@earth_only(planar=_unchanged)
def locate(space: Any, place: Vector) -> Vector:
    """The point at a place."""
    return _point_at(place)


@earth_only(planar=_unchanged)
def place_of(space: Any, point: Vector) -> Vector:
    """The inverse of `locate`."""
    return _place_at(point)


@earth_only(planar=_unchanged)
def wrapped(space: Any, place: Vector) -> Vector:
    """The same place, with a longitude from -180 to 180."""
    return select(abs(place[0]) > 180, place[0] - select(place[0] > 0, 360.0, -360.0), place[0]), place[1]


@compiled
def points_at(places: Floats) -> Floats:
    points = np.empty((len(places), 3))
    for row in range(len(places)):
        write(points[row], _point_at((places[row, 0], places[row, 1])))
    return points


@compiled
def places_of(points: Floats) -> Floats:
    places = np.empty((len(points), 2))
    for row in range(len(points)):
        write(places[row], _place_at((points[row, 0], points[row, 1], points[row, 2])))
    return places


@kernel
def arc_over(chord: float) -> float:
    """The way over the surface for a chord. Past `NEAR` it grows as the chord does, to invert `far_chord`."""
    near = min(chord, NEAR)
    sine = near * (0.5 / MEAN_RADIUS)
    squared = sine * sine
    return chord + near * squared * (1 / 6 + squared * (3 / 40 + squared * (15 / 336)))


NEAR_EXCESS = arc_over(NEAR) - NEAR


@kernel
def chord_under(distance: float) -> float:
    """The inverse of `arc_over`, by Newton's method."""
    near = min(distance, NEAR + NEAR_EXCESS)
    chord = min(near, NEAR)
    for _ in range(3):
        sine = chord * (0.5 / MEAN_RADIUS)
        chord -= (arc_over(chord) - near) * math.sqrt(1 - sine * sine)
    return chord + (distance - near)


@kernel
def _gradient(vector: Vector) -> Vector:
    """The ground is where `dot(point, _gradient(point))` is the square of `EQUATOR`."""
    return vector[0], vector[1], vector[2] * (1 / (SQUASH * SQUASH))


@kernel
def upward(point: Vector) -> Vector:
    return scale(_gradient(point), 1 / length(_gradient(point)))


@routine
def heading_of(point: Vector, direction: Vector) -> Vector:
    """The level unit vector at a point that is nearest to a direction in metres. If none is, any will do."""
    up = upward(point)
    left = cross(up, direction)
    spare = cross(up, either(abs(up[2]) < 0.9, (0.0, 0.0, 1.0), (1.0, 0.0, 0.0)))
    ahead = cross(either(dot(left, left) > 1e-16, left, spare), up)
    return scale(ahead, 1 / length(ahead))


@routine
def travelled(start: Vector, heading: Vector, metres: float) -> Vector:
    """The chord of a way over the ground, in the upright plane of a level unit vector.

    The ground's curvature half-way gives the chord's length, and that gives how steeply it must dip to end on the
    ground. Each depends slightly on the other, so they are found in turns.
    """
    gradient, up = _gradient(start), upward(start)
    way, chord, level, size = heading, metres, dot(start, gradient), length(gradient)
    for _ in range(3):
        middle, bend = add(start, scale(way, chord / 2)), dot(way, _gradient(way))
        normal = _gradient(middle)
        # The square of half the angle that the way turns through.
        turn = metres * metres * bend * bend * dot(middle, normal) / (4 * level * dot(normal, normal))
        # The curvature's own second derivative adds 3 cm over 1,000 km.
        tilt = normal[2] * normal[2] / dot(normal, normal) - way[2] * way[2]
        turn *= 1 + 0.6 * turn * (1 / (SQUASH * SQUASH) - 1) * tilt
        chord = metres * (1 - turn * (1 / 6 - turn * (1 / 120 - turn * (1 / 5040 - turn * (1 / 362880)))))
        dip = chord * bend / (2 * size)
        way = subtract(scale(heading, math.sqrt(max(1 - dip * dip, 0.0))), scale(up, dip))
    return scale(way, chord)


@kernel
def toward(a: Vector, b: Vector, metres: float) -> Vector:
    """The point of the ground so many metres from `a` on the way to `b`, or away from it if they are negative.

    If `b` is `a` or its antipode, the way is some fixed one.
    """
    return add(a, travelled(a, heading_of(a, subtract(b, a)), metres))


@kernel
def degrees_within(latitude: float, metres: float) -> Vector:
    """At most how far longitude and latitude change within some metres of a place. Around a pole, the first is 180."""
    angle = metres / LEAST_RADIUS
    if abs(latitude) + angle / RADIANS >= 90:
        return 180.0, angle / RADIANS
    return math.asin(min(math.sin(angle) / math.cos(latitude * RADIANS), 1.0)) / RADIANS, angle / RADIANS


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
