import geopandas
import numpy as np
import pandas as pd
import pyproj
import pytest
import shapely
from geopandas.testing import assert_geodataframe_equal

from geocluster_core import InputError
from geocluster_core.dataframes import sjoin_nearest

UTM = "EPSG:32635"


def frame(geometries, crs=UTM, **columns):
    return geopandas.GeoDataFrame(columns, geometry=list(geometries), crs=crs)


@pytest.fixture
def stops():
    points = [*shapely.points(np.random.default_rng(0).uniform(0, 100, (50, 2))), None, shapely.Point()]
    return frame(points, name=range(52)).set_axis([5, 5, *range(50, 0, -1)])


@pytest.fixture
def roads():
    lines = [None, *shapely.linestrings(np.random.default_rng(1).uniform(0, 100, (7, 2, 2)))]
    return frame(lines, name=list("abcdefgh"), lanes=range(8)).set_axis(range(80, 0, -10))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"how": "left", "max_distance": 4, "distance_col": "gap"},
        {"how": "right", "max_distance": 0.5, "distance_col": "gap"},
        {"how": "right", "lsuffix": "stop", "rsuffix": "road"},
        {"lsuffix": "stop", "rsuffix": "road"},
    ],
)
@pytest.mark.parametrize(
    "indexed",
    [
        lambda frame: frame,
        lambda frame: frame.rename_axis("id").rename_geometry("shape"),
        lambda frame: frame.set_axis(pd.MultiIndex.from_arrays([frame.index, frame.index + 1])),
    ],
)
def test_the_join_stands_in_for_that_of_geopandas(stops, roads, options, indexed):
    frames = indexed(stops), indexed(roads)
    assert_geodataframe_equal(sjoin_nearest(*frames, **options), geopandas.sjoin_nearest(*frames, **options))


def assorted(seed, count=120):
    """Geometries of every type, of which some have heights, cross themselves, or are missing or empty."""
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 100, (count, 1, 2)) + random.uniform(-4, 4, (count, 4, 2))
    makers = [
        lambda at: shapely.Point(at[0]),
        shapely.MultiPoint,
        shapely.LineString,
        shapely.Polygon,
        lambda at: shapely.force_3d(shapely.Polygon(at[:3]), 7),
        lambda at: shapely.Point(at[0]).buffer(5, 2).difference(shapely.Point(at[0]).buffer(3, 2)),
        lambda at: shapely.MultiPolygon([shapely.Polygon(at[:3]), shapely.Polygon(at[:3] + 9)]),
        lambda at: shapely.GeometryCollection([shapely.Point(at[0]), shapely.LineString(at[1:])]),
    ]
    drawn = [makers[row % len(makers)](at) for row, at in enumerate(corners)]
    return frame([None, shapely.Polygon(), *drawn], name=range(count + 2))


@pytest.mark.parametrize("how", ["inner", "left", "right"])
@pytest.mark.parametrize("exclusive", [False, True])
def test_any_geometries_join_as_in_geopandas_ties_aside(how, exclusive):
    left = assorted(0)
    right = pd.concat([assorted(1), left[::3], left[::6]], ignore_index=True)
    options = {"how": how, "exclusive": exclusive, "max_distance": 3, "distance_col": "gap"}
    found = "index_left" if how == "right" else "index_right"
    theirs = geopandas.sjoin_nearest(left, right, **options).sort_values(found).sort_index(kind="stable")
    assert_geodataframe_equal(sjoin_nearest(left, right, **options), theirs[~theirs.index.duplicated()])


def test_k_gives_a_row_for_each_neighbour_nearest_first(stops, roads):
    gaps = shapely.distance(stops.geometry.to_numpy()[:50, None], roads.geometry.to_numpy()[1:])
    joined = sjoin_nearest(stops, roads, k=3, distance_col="gap")
    np.testing.assert_allclose(joined["gap"], np.sort(gaps)[:, :3].ravel())


def test_exclusive_leaves_out_every_equal_point():
    points = frame(shapely.points([[0, 0], [0, 0], [3, 4], [3, 5]]))
    joined = sjoin_nearest(points, points, exclusive=True, distance_col="gap")
    assert (joined["index_right"].tolist(), joined["gap"].tolist()) == ([2, 2, 3, 2], [5, 5, 1, 1])


def test_exclusive_leaves_out_copies_however_many_and_however_drawn():
    redrawn = [shapely.LineString([(0, 0), (x, 0), (9, 0)]) for x in range(1, 9)]
    copies, crossing = [shapely.LineString([(9, 0), (0, 0)])] * 20_000, shapely.LineString([(1, -1), (1, 1)])
    lines = frame([*redrawn, *copies, shapely.Point(0, 2), crossing])
    joined = sjoin_nearest(lines.iloc[[0, -1]], lines, exclusive=True, k=2, distance_col="gap")
    assert (joined["index_right"].tolist(), joined["gap"].tolist()) == ([20_009, 20_008, 0, 1], [0, 2, 0, 0])


def test_edges_join_the_vertices_of_both_frames():
    parallel, beside = frame([shapely.LineString([(-20, 60), (20, 60)])], 4326), frame([shapely.Point(0, 60)], 4326)
    earth = pyproj.Geod(ellps="WGS84")
    bulge = earth.inv(0, 60, *earth.npts(-20, 60, 20, 60, 1)[0])[2]
    for how in ("left", "right"):
        for edges, metres in ((None, 0), ("geodesic", bulge)):
            joined = sjoin_nearest(parallel, beside, how, distance_col="gap", edges=edges)
            assert joined["gap"].item() == pytest.approx(metres, abs=0.05)


def test_degrees_give_metres_whatever_the_crs_of_the_points():
    here, there = frame([shapely.Point(24.9, 60.1)], 4326), frame([shapely.Point(25, 60.2)], 4326)
    metres = pyproj.Geod(ellps="WGS84").inv(24.9, 60.1, 25, 60.2)[2]
    for points in (here, here.to_crs(UTM)):
        joined = sjoin_nearest(points, there, distance_col="gap")
        assert (joined.crs, joined["gap"].item()) == (points.crs, pytest.approx(metres, abs=0.01))


def test_empty_frames_join_to_nothing(stops, roads):
    assert sjoin_nearest(stops[:0], roads).empty
    assert sjoin_nearest(stops, roads[:0], how="left")["index_right"].isna().sum() == len(stops)


def test_points_with_blank_coordinates_match_nothing_on_either_side():
    points = frame(geopandas.points_from_xy([np.nan, 3], [np.nan, 4]))
    assert sjoin_nearest(points, points, how="left")["index_right"].fillna(-1).tolist() == [-1, 1]


def test_what_the_join_cannot_do_is_refused(stops, roads):
    endless = frame([None, shapely.LineString([(0, 0), (np.inf, 0)])])
    for how in ("left", "right"):
        with pytest.raises(InputError, match="left_df, row 1: "):
            sjoin_nearest(endless, roads, how)
    with pytest.raises(InputError, match="how must be"):
        sjoin_nearest(stops, roads, how="outer")
    with pytest.raises(InputError, match="needs a geographic crs"):
        sjoin_nearest(stops, roads, edges="geodesic")
    with pytest.raises(InputError, match="only one of the frames has a CRS"):
        sjoin_nearest(stops.set_crs(None, allow_override=True), roads)
