"""What a query may give for each point: a limit, ids to leave out and a heading. Also zones, and leading shapes."""

import numpy as np
import pyproj
import pytest
import shapely
import trimesh

from geocluster_core import Index, InputError, Shapes
from geocluster_core.query.request import Request

RANDOM = np.random.default_rng(0)
POINTS = RANDOM.uniform(0, 50, (600, 2))
ZONES = shapely.buffer(shapely.points(RANDOM.uniform(0, 50, (90, 2))), RANDOM.uniform(1, 8, 90), quad_segs=3)
INSIDE = shapely.covers(ZONES, shapely.points(POINTS)[:, None])
SIGNED = shapely.distance(shapely.points(POINTS)[:, None], shapely.boundary(ZONES)) * np.where(INSIDE, -1, 1)
LINES = RANDOM.uniform(0, 50, (80, 1, 2)) + RANDOM.normal(0, 3, (80, 4, 2)).cumsum(axis=1)
ONEWAY = np.resize(np.array([True, False, "yes", None, "-1", "no", 1], object), 80)


@pytest.fixture(scope="module", params=[{}, {"effort": "quick", "max_tree_pieces": 200}], ids=["proven", "forest"])
def zones(request):
    return Index.build(ZONES, device="cpu", **request.param)


def nearest(distances, k):
    rows = distances.argsort(axis=1, kind="stable")[:, :k]
    return np.where(np.take_along_axis(distances, rows, axis=1) < np.inf, rows, -1).tolist()


@pytest.mark.parametrize("signed", [False, True])
def test_each_point_may_have_its_own_limit(zones, signed):
    limits = np.linspace(-3 * signed, 40, 600) * (np.arange(600) % 3) ** 2 / 4
    distances = SIGNED if signed else SIGNED.clip(0)
    distances = np.where(distances <= limits[:, None], distances, np.inf)
    for k in (1, 3, 70):
        assert zones.query(POINTS, k, max_distance=limits, signed=signed).rows.tolist() == nearest(distances, k)
    expected = [[row for row in rows if row >= 0] for rows in nearest(distances, 90)]
    assert zones.within(POINTS, limits.tolist(), signed=signed).lists("rows") == expected


def test_a_shape_at_exactly_a_points_limit_stays_and_none_is_no_limit(zones):
    far = zones.query(POINTS + 100).distances[:, 0]
    assert (zones.query(POINTS + 100, max_distance=far).rows >= 0).all()
    assert (zones.query(POINTS + 100, max_distance=np.nextafter(far, 0)).rows < 0).all()
    assert (zones.query([[900, 0]] * 2, max_distance=[None, 1]).rows >= 0).tolist() == [[True], [False]]


def test_each_point_may_leave_out_a_list(zones):
    distances = SIGNED.clip(0)
    excluded = [rows[: point % 9][::-1] + ["unknown"] * (point % 2) for point, rows in enumerate(nearest(distances, 9))]
    for line, rows in zip(distances, excluded, strict=True):
        line[[row for row in rows if row != "unknown"]] = np.inf
    assert zones.query(POINTS, 2, exclude=excluded).rows.tolist() == nearest(distances, 2)
    requests = [zones.prepare(POINTS[some], {}, excluded[some]) for some in (slice(0, 7), slice(7, 20))]
    joined = Request.join([requests[0], zones.prepare(POINTS[:1], {}, [None]), requests[1]])
    assert np.delete(zones.run(joined).rows, 7, axis=0).tolist() == nearest(distances[:20], 1)


@pytest.mark.parametrize("hollow", [False, True])
def test_contains_gives_every_shape_that_holds_a_point(hollow):
    index = Index.build(ZONES, hollow=hollow, effort="quick")
    found = index.contains(POINTS)
    assert found.lists("rows") == [np.flatnonzero(line).tolist() for line in INSIDE]
    assert not found.distances.any()
    assert 5 in index.contains(shapely.get_coordinates(ZONES[5])[0]).rows


def test_a_mesh_contains_the_points_inside_it():
    ball = trimesh.creation.icosphere(1)
    index = Index.build(Shapes.mesh(ball.vertices, ball.faces), effort="quick")
    assert index.contains([[0.1, 0.2, 0.3], [1, 1, 1]]).lists("rows") == [[0], []]


@pytest.mark.parametrize("oneway", [None, "oneway"])
@pytest.mark.parametrize("crs", [None, 4326])
def test_a_heading_keeps_the_segments_that_run_that_way(crs, oneway):
    scale, shift = ((2e-5, 1e-5), (24, 60)) if crs else (1, 0)
    lines, points = LINES * scale + shift, POINTS * scale + shift
    starts, stops = lines[:, :-1].reshape(-1, 2), lines[:, 1:].reshape(-1, 2)
    bearings = (
        pyproj.Geod(ellps="WGS84").inv(*starts.T, *stops.T)[0] if crs else np.degrees(np.arctan2(*(stops - starts).T))
    )
    segments = Index.build(Shapes.segments(starts, stops, crs), effort="quick").query(points, len(starts))
    distances = np.take_along_axis(segments.distances, segments.rows.argsort(axis=1), axis=1)

    headings = np.where(np.arange(600) % 10, np.linspace(-400, 400, 600), np.nan)
    off = np.abs((headings[:, None] - bearings + 180) % 360 - 180)
    ways = ONEWAY.repeat(3) if oneway else np.full(len(starts), None)
    allowed = ((off <= 30) & (ways != "-1")) | ((off >= 150) & (ways != "yes") & (ways != 1)) | np.isnan(off)
    expected = np.where(allowed, distances, np.inf).reshape(600, 80, 3).min(axis=2)

    # A repeated vertex runs no way at all.
    drawn = shapely.linestrings(lines[:, [0, 0, 1, 2, 3]])
    index = Index.build(Shapes.from_shapely(drawn, crs).labelled(properties={"oneway": ONEWAY}), effort="quick")
    found = index.query(points, 2, heading=headings, heading_tolerance=30, oneway=oneway)
    assert found.rows.tolist() == nearest(expected, 2)
    np.testing.assert_allclose(found.distances, np.sort(expected)[:, :2])


def test_a_line_at_exactly_the_tolerance_passes():
    index = Index.build(Shapes.segments([[0, 0]], [[1, 0]]), effort="quick")
    assert index.query([[0, 1]] * 3, heading=[45, 44.9, None]).rows.tolist() == [[0], [-1], [0]]


def test_points_may_have_any_leading_shape(zones):
    limits = np.linspace(0, 9, 600)
    flat = zones.query(POINTS, 2, fields=["closest"], max_distance=limits)
    for points in (POINTS.reshape(4, 15, 10, 2), POINTS.reshape(4, 15, 10, 2).tolist()):
        found = zones.query(points, 2, fields=["closest"], max_distance=limits.reshape(4, 15, 10))
        assert (found.ids.shape, found.closest.shape) == ((4, 15, 10, 2), (4, 15, 10, 2, 2))
        np.testing.assert_array_equal(found.distances.reshape(600, 2), flat.distances)
        assert found.lists("closest") == flat.lists("closest")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_distance": [1, -1]}, "point 1: `max_distance` must be a number, and only with `signed` a negative one"),
        ({"max_distance": [1]}, "must have a number for each of the 2 points"),
        ({"heading": [0, "north"]}, "heading must have a number for each"),
        ({"heading": [0, np.inf]}, "point 1: the heading is infinite"),
        ({"heading": 0, "signed": True}, "`heading` is for lines"),
        ({"heading": 0, "oneway": "oneway"}, "unknown property 'oneway'"),
        ({"oneway": "oneway"}, "`oneway` applies only with `heading`"),
        ({"contains": True}, "call contains"),
    ],
)
def test_bad_values_are_refused(zones, options, message):
    with pytest.raises(InputError, match=message):
        zones.query(POINTS[:2], **options)
