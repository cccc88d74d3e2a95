"""Longitude and latitude in, metres out, against pyproj's geodesics."""

import numpy as np
import pytest
import shapely
from pyproj import Geod, Transformer

from geocluster_core import Index, InputError, Shapes
from tests.core.scenes import build, by_walk

WGS84 = Geod(ellps="WGS84")


def geodesics(points, places):
    """Metres from each point to each place."""
    starts, stops = np.broadcast_arrays(np.asarray(points, float)[:, None], np.asarray(places, float))
    return WGS84.inv(starts[..., 0], starts[..., 1], stops[..., 0], stops[..., 1])[2]


def assert_metres(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=0.01)


def anywhere(count, seed):
    random = np.random.default_rng(seed)
    return np.column_stack([random.uniform(-180, 180, count), np.degrees(np.arcsin(random.uniform(-1, 1, count)))])


def along_edge(start, stop, ways, edges):
    if edges == "linear":
        return np.add(start, ways[..., None] * np.subtract(stop, start))
    heading, _, length = WGS84.inv(*start, *stop)
    return np.stack(WGS84.fwd(*np.broadcast_arrays(*start, heading, ways * length))[:2], axis=-1)


def to_edge(points, start, stop, edges):
    """The least geodesic from each point to an edge, by zooming in along it."""
    ways, span = np.full((len(points), 1), 0.5), 0.5
    for _ in range(8):
        tried = (ways + np.linspace(-span, span, 41)).clip(0, 1)
        gaps = geodesics(points, along_edge(start, stop, tried, edges))
        ways, span = np.take_along_axis(tried, gaps.argmin(axis=1)[:, None], 1), span / 20
    return gaps.min(axis=1)


@pytest.mark.parametrize("count", [1, 5, 400])
def test_points_match_geodesics_at_any_range(count):
    places = anywhere(count, count)
    antipodes = (places[:5] * (1, -1) + (180, 0))[:, None] + np.random.default_rng(0).normal(0, 0.4, (40, 2))
    points = np.concatenate([anywhere(300, 0), antipodes.reshape(-1, 2), places + 1e-6, [[0, 90], [77, -90], [180, 0]]])
    index, expected = Index.build(Shapes.points(places, crs="EPSG:4326")), np.sort(geodesics(points, places))
    assert_metres(index.query(points).distances, expected[:, :1])
    assert_metres(index.query(points, k=min(count, 3)).distances, expected[:, :3])


def test_a_small_cluster_is_ranked_rightly_from_the_far_side_of_the_earth():
    places = np.random.default_rng(0).normal([10, 45], 0.5, (500, 2))
    points = np.concatenate([anywhere(150, 1), np.random.default_rng(1).normal([-170, -45], 1, (50, 2))])
    found = Index.build(Shapes.points(places, crs=4326)).query(points)
    assert_metres(found.distances[:, 0], geodesics(points, places).min(axis=1))


@pytest.mark.parametrize(
    ("start", "stop", "edges"),
    [
        ((1.5, 42.5), (1.5004, 42.5002), "linear"),
        ((-120, 49), (-95, 49), "linear"),
        ((-100, 89.9), (60, 89.5), "linear"),
        ((170, -20), (-160, 35), "geodesic"),
        ((10, 85), (-170, 80), "geodesic"),
    ],
)
def test_edges_are_followed_to_a_centimetre(start, stop, edges):
    random = np.random.default_rng(0)
    beside = along_edge(start, stop, random.random(120), edges)
    beside += random.normal(size=beside.shape) * np.logspace(-8, 0, len(beside))[:, None]
    points = np.concatenate([beside.clip((-360, -90), (360, 90)), anywhere(30, 2)])
    index = build([{"type": "segment", "a": start, "b": stop}], "EPSG:4326", edges)
    found = index.query(points, fields=["closest"])
    assert_metres(found.distances[:, 0], to_edge(points, start, stop, edges))
    assert_metres(found.distances[:, 0], geodesics(points, found.closest)[:, 0])
    np.testing.assert_array_equal(found.distances, by_walk(index, points).distances)


def test_along_is_in_metres():
    line = [[20, 60], [20, 61], [20, 63]]
    found = build([{"type": "polyline", "points": line}], 4326).query([[20, 62]], fields=["along", "part"])
    assert_metres(found.along, geodesics([[20, 60]], [[20, 62]]))
    assert found.part[0, 0] == 1


def test_a_polygon_larger_than_a_hemisphere_keeps_its_inside():
    sea = shapely.box(-180, -70, 180, 90).difference(shapely.box(0, 0, 30, 30))
    index, points = Index.build(Shapes.from_shapely([sea], crs=4326)), anywhere(2000, 3)
    assert ((index.query(points).distances[:, 0] == 0) == shapely.contains_xy(sea, *points.T)).all()
    assert_metres(index.query([[15, 1]]).distances, geodesics([[15, 1]], [[15, 0]]))


@pytest.mark.parametrize("ring", [[[170, 50], [-160, 50], [-160, 60], [170, 60]], [[5, 75], [125, 70], [-115, 80]]])
@pytest.mark.parametrize("winding", [1, -1])
def test_geodesic_polygons_wrap_the_antimeridian_and_the_pole(ring, winding):
    shape = [{"type": "polygon", "rings": [ring[::winding]]}]
    solid, outline = build(shape, 4326, "geodesic"), build(shape, 4326, "geodesic", hollow=True, effort="quick")
    ways = np.linspace(0.01, 0.99, 200)
    for start, stop in zip(ring, np.roll(ring, -1, axis=0), strict=True):
        rim = along_edge(start, stop, ways, "geodesic")
        heading = WGS84.inv(*rim.T, *np.broadcast_to(stop, rim.shape).T)[0]
        for metres in (0.05, 3, 500):
            left, right = (
                np.column_stack(WGS84.fwd(*rim.T, heading + turn, ways * 0 + metres)[:2]) for turn in (-90, 90)
            )
            assert (solid.query(left).distances == 0).all()
            assert_metres(solid.query(right).distances, metres)
            assert_metres(outline.query(left, signed=True).distances, -metres)
    middle = [180, 55] if len(ring) == 4 else [33, 90]
    assert (solid.query([middle, [0, 0]]).distances[:, 0] == 0).tolist() == [True, False]


def test_longitudes_may_run_from_0_to_360():
    index = build([{"type": "polygon", "rings": [[[170, 0], [200, 0], [200, 10], [170, 10]]]}], 4326)
    assert index.query([[-170, 5], [190, 5], [175, 5]]).distances.tolist() == [[0]] * 3


def test_points_in_another_crs_are_reprojected():
    index = Index.build(Shapes.points([[1.5, 42.5], [1.6, 42.6]], crs="EPSG:4326"), effort="quick")
    points = np.array([[1.52, 42.51], [1.61, 42.58]])
    utm = np.column_stack(Transformer.from_crs(4326, 32631, always_xy=True).transform(*points.T))
    assert index.query(utm, crs="EPSG:32631").distances == pytest.approx(index.query(points).distances)
    assert (index.info.crs, index.info.unit) == ("EPSG:4326", "metre")
    assert Index.build(Shapes.points([[0, 0]], crs=2263), effort="quick").info.unit == "US survey foot"


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"type": "point", "at": [376028, 4704687]}, 'row 0: .* cannot be degrees.*crs="planar"'),
        ({"type": "segment", "a": [179, 0], "b": [-179, 0]}, 'row 0: .* 180 degrees.*edges="geodesic"'),
        ({"type": "box", "center": [0, 0], "size": [1, 1]}, "row 0: a box needs a planar crs"),
    ],
)
def test_what_cannot_be_geographic_is_refused(record, message):
    with pytest.raises(InputError, match=message):
        Shapes.from_records([record], crs="EPSG:4326")


def test_queries_that_make_no_sense_on_the_earth_are_refused():
    index = Index.build(Shapes.points([[0, 0]], crs=4326), effort="quick")
    with pytest.raises(InputError, match=r"point 1: .* cannot be degrees"):
        index.query([[0, 0], [42, 120]])
    with pytest.raises(InputError, match="needs a planar crs"):
        index.query([[0, 0]], metric="l1")


@pytest.mark.parametrize("crs", ["+init=notes.txt:1", "+proj=longlat +ellps=WGS84 +nadgrids=./shift.gsb"])
def test_a_crs_cannot_name_a_file(crs):
    with pytest.raises(InputError, match="may not name a file"):
        Shapes.points([[0, 0]], crs=crs)
