"""Shapes as queries on the Earth, against dense sampling of pyproj's geodesics."""

import numpy as np
import pytest

from geocluster_core import Shapes
from tests.core import pair_geodesics
from tests.core.pair_geodesics import WGS84, Edge, from_place, metres, shape_of
from tests.core.scenes import build

EDGES = [("linear", "geodesic"), ("geodesic", "spherical"), ("spherical", "linear")]


def segment(a, b):
    return {"type": "segment", "a": list(a), "b": list(b)}


def polygon(*rings):
    return {"type": "polygon", "rings": list(rings)}


def away(centre, heading, distance):
    """Its longitude runs on from the centre's, so that a linear edge goes the short way."""
    longitude, latitude, _ = WGS84.fwd(*centre, heading, distance)
    return [centre[0] + (longitude - centre[0] + 180) % 360 - 180, latitude]


def triangle(centre, size):
    return [away(centre, heading, size) for heading in (10, 130, 250)]


def around(centre, size, random):
    """A point, a line and a polygon with a hole."""
    places = [away(centre, random.uniform(0, 360), size * random.random()) for _ in range(5)]
    holed = polygon(triangle(places[4], size / 2), triangle(places[4], size / 6))
    return [{"type": "point", "at": places[0]}, {"type": "polyline", "points": places[1:4]}, holed]


def assert_measured(queries, targets, edges):
    """Each distance is the oracle's, and lies between a place on each shape. Returns the product's, by row."""
    index = build(targets, 4326, edges[1], effort="quick")
    found = index.query(Shapes.from_records(queries, 4326, edges[0]), len(targets), fields=["origin", "closest"])
    others = [shape_of(target, edges[1]) for target in targets]
    assert (found.rows >= 0).all()
    for (query, match), row in np.ndenumerate(found.rows):
        one, pair = shape_of(queries[query], edges[0]), (queries[query], targets[row])
        distance, origin, closest = (column[query, match] for column in (found.distances, found.origin, found.closest))
        expected = pair_geodesics.distance(one, others[row])
        assert abs(distance - expected) <= 0.01 + 1e-4 * expected, pair
        assert abs(distance - metres(origin, closest)) <= 0.01 + 1e-4 * expected, pair
        assert max(from_place(origin, one), from_place(closest, others[row])) <= 0.01, pair
    return np.take_along_axis(found.distances, found.rows.argsort(axis=1), 1)


@pytest.mark.parametrize("edges", EDGES, ids=str)
@pytest.mark.parametrize(
    ("here", "there", "size"),
    [
        ((24.9, 60.2), (24.9, 60.2), 30),
        ((-70, -33), (-70, -33), 400_000),
        ((180, -17), (-180, -17), 50_000),
        ((10, 50), (32, 50), 300_000),
        ((10, 50), (-100, 20), 1_000_000),
    ],
    ids=["a street", "a country", "the antimeridian", "where chords give way", "continents"],
)
def test_points_lines_and_polygons_match_geodesics(here, there, size, edges):
    random = np.random.default_rng(EDGES.index(edges))
    assert assert_measured(around(here, size, random), around(there, size, random), edges).any()


@pytest.mark.parametrize("size", [10_000, 500_000])
def test_distances_hold_near_the_antipode(size):
    random = np.random.default_rng(0)
    queries, targets = around((20, 11), size, random), around((-160, -11), size, random)
    assert assert_measured(queries, targets, ("geodesic", "linear")).min() > 1.8e7


@pytest.mark.parametrize("swapped", [False, True])
@pytest.mark.parametrize(("latitude", "half"), [(49, 12), (-70, 0.1), (85, 2), (60, 0.02)])
def test_a_geodesic_is_nearest_to_a_parallel_in_mid_edge_or_crosses_it_twice(latitude, half, swapped):
    ends = np.array([[-half, latitude], [half, latitude]], float)
    rise = Edge(*ends, "geodesic").at(np.array([0.5]))[0, 1] - latitude
    geodesic = [segment(*ends.tolist())]
    parallels = [segment(*[[x * half, latitude + rise * share] for x in (-1.3, 1.7)]) for share in (0.5, 0.95, 1.1, 2)]
    if swapped:
        distances = assert_measured(parallels, geodesic, ("linear", "geodesic"))
    else:
        distances = assert_measured(geodesic, parallels, ("geodesic", "linear"))
    assert (distances.ravel() == 0).tolist() == [True, True, False, False]


@pytest.mark.parametrize("side", [1, -1])
def test_shapes_may_pass_over_a_pole_or_hold_it(side):
    cap = polygon([[longitude, side * 88] for longitude in (0, 120, -120)])
    over, beside = segment([30, side * 89.5], [-150, side * 89.5]), segment([100, side * 89.9], [-100, side * 89.9])
    shapes = [cap, over, beside, {"type": "point", "at": [77, side * 90]}, segment([20, side * 85], [160, side * 80])]
    distances = assert_measured(shapes, shapes, ("geodesic", "spherical"))
    assert (distances[0] == 0).tolist() == (distances[:, 0] == 0).tolist() == [True, True, True, True, False]


@pytest.mark.parametrize("edges", EDGES, ids=str)
@pytest.mark.parametrize("centre", [(8, 47), (180, -40)])
def test_a_polygon_holds_what_is_in_its_body_and_not_what_is_in_its_hole(centre, edges):
    holed = [polygon(triangle(centre, 200_000), triangle(centre, 40_000))]
    small = [polygon(triangle(place, 5000)) for place in (away(centre, 10, 90_000), centre)]
    for queries, targets in ((small, holed), (holed, small)):
        assert (assert_measured(queries, targets, edges).ravel() == 0).tolist() == [True, False]


def test_a_hollow_polygon_is_measured_to_its_outline():
    ring, inner = triangle((8, 47), 50_000), [segment([8, 47], [8.1, 47.05])]
    expected = assert_measured(inner, [{"type": "polyline", "points": [*ring, ring[0]]}], ("linear", "linear"))
    assert build([polygon(ring)], 4326, hollow=True, effort="quick").query(inner).distances == expected > 0


@pytest.mark.parametrize("edges", ["linear", "geodesic", "spherical"])
def test_shapes_that_share_a_vertex_or_an_edge_or_that_cross_are_at_exactly_zero(edges):
    index = build([polygon([[0, 50], [2, 50], [1, 51]]), segment([0, 50], [2, 50])], 4326, edges, effort="quick")
    queries = [segment([2, 50], [4, 48]), polygon([[2, 50], [0, 50], [1, 49]]), segment([0.7, 49], [0.9, 52])]
    assert index.within(Shapes.from_records(queries, 4326, edges), 0).lists("rows") == [[0, 1]] * 3


def test_a_vertex_on_an_edge_is_within_a_centimetre_of_it():
    index = build([segment([0, 50], [2, 50]), segment([179, 10], [180, 10])], 4326, effort="quick")
    queries = [segment([0.7, 50], [0.7, 49]), segment([-180, 10], [-179, 10]), segment([0.3, 50], [0.3, 50])]
    assert index.within(queries, 0.01).lists("rows") == [[0], [1], [0]]


def rounded(centre, size, random):
    """A circle and a capsule."""
    places = [away(centre, random.uniform(0, 360), size * random.random()) for _ in range(3)]
    radii = size * random.uniform(0.05, 0.3, 2)
    return [
        {"type": "ball", "center": places[0], "radius": radii[0]},
        {"type": "capsule", "a": places[1], "b": places[2], "radius": radii[1]},
    ]


@pytest.mark.parametrize(
    ("here", "there", "size", "edges"),
    [
        ((24.9, 60.2), (24.9, 60.2), 30, EDGES[0]),
        ((180, -17), (-180, -17), 50_000, EDGES[1]),
        ((10, 50), (32, 50), 300_000, EDGES[2]),
        ((10, 50), (-100, 20), 1_000_000, EDGES[0]),
    ],
    ids=["a street", "the antimeridian", "where chords give way", "continents"],
)
def test_circles_and_capsules_are_their_spines_less_their_radii(here, there, size, edges):
    random = np.random.default_rng(0)
    circles, others = rounded(here, size, random), rounded(there, size, random) + around(there, size, random)
    assert assert_measured(circles, others, edges).any()
    assert assert_measured(others[2:], circles, edges).any()


def test_a_circle_holds_and_is_held():
    def circle(centre, radius):
        return {"type": "ball", "center": centre, "radius": radius}

    large = [circle([0, 89], 500_000), polygon([[longitude, 84] for longitude in (0, 120, -120)])]
    small = [circle([170, 89], 1000), circle([20, 88], 0), segment([90, 89], [-90, 89.5])]
    for queries, targets in ((small, large), (large, small)):
        assert not assert_measured(queries, targets, ("geodesic", "geodesic")).any()
