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
    [{}, {"how": "left", "max_distance": 4, "distance_col": "gap"}, {"lsuffix": "stop", "rsuffix": "road"}],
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


def test_k_gives_a_row_for_each_neighbour_nearest_first(stops, roads):
    gaps = shapely.distance(stops.geometry.to_numpy()[:50, None], roads.geometry.to_numpy()[1:])
    joined = sjoin_nearest(stops, roads, k=3, distance_col="gap")
    np.testing.assert_allclose(joined["gap"], np.sort(gaps)[:, :3].ravel())


def test_exclusive_leaves_out_every_equal_point():
    points = frame(shapely.points([[0, 0], [0, 0], [3, 4], [3, 5]]))
    joined = sjoin_nearest(points, points, exclusive=True, distance_col="gap")
    assert (joined["index_right"].tolist(), joined["gap"].tolist()) == ([2, 2, 3, 2], [5, 5, 1, 1])


def test_degrees_give_metres_whatever_the_crs_of_the_points():
    here, there = frame([shapely.Point(24.9, 60.1)], 4326), frame([shapely.Point(25, 60.2)], 4326)
    metres = pyproj.Geod(ellps="WGS84").inv(24.9, 60.1, 25, 60.2)[2]
    for points in (here, here.to_crs(UTM)):
        joined = sjoin_nearest(points, there, distance_col="gap")
        assert (joined.crs, joined["gap"].item()) == (points.crs, pytest.approx(metres, abs=0.01))


def test_empty_frames_join_to_nothing(stops, roads):
    assert sjoin_nearest(stops[:0], roads).empty
    assert sjoin_nearest(stops, roads[:0], how="left")["index_right"].isna().sum() == len(stops)


def test_what_the_join_cannot_do_is_refused(stops, roads):
    with pytest.raises(InputError, match="row 1: queries are points"):
        sjoin_nearest(roads, stops)
    with pytest.raises(InputError, match="points on the left"):
        sjoin_nearest(stops, roads, how="right")
    with pytest.raises(InputError, match="only one of the frames has a CRS"):
        sjoin_nearest(stops.set_crs(None, allow_override=True), roads)
