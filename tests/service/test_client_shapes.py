"""The client takes the shapes that the library takes, and gives the same answers."""

import asyncio
import json
import math
import subprocess
import sys

import geopandas
import numpy as np
import pytest
import shapely

from geocluster_core import Index, InputError, Shapes
from geocluster_core.results import COLUMNS, DETAILS
from geocluster_service.client import AsyncClient, Client
from tests.service.processes import PATIENCE
from tests.service.roads import publish, scatter

PLOTS = shapely.buffer(shapely.points(scatter(9, seed=3)), 25, quad_segs=2)
OPTIONS = {"timeout": PATIENCE, "verify": False, "trust_env": False}
FIELDS = [*DETAILS, "properties", "geometry"]


@pytest.fixture(scope="module")
def local(roads):
    return Index.build(roads.records, effort="quick")


@pytest.fixture
def client(server):
    """It sends a few points or shapes at a time."""
    with Client(server.url, "roads", chunk=8, **OPTIONS) as client:
        yield client


def assert_same(remote, local):
    assert type(remote) is type(local)
    for name in (*COLUMNS, "offsets", "ids", "properties", "geometry"):
        np.testing.assert_array_equal(getattr(remote, name, None), getattr(local, name, None), name)


def everything(source):
    return source.shapes().shapes


@pytest.mark.parametrize(
    "shapes",
    [
        [*PLOTS, None, shapely.Point(), shapely.LinearRing([(0, 0), (9, 0), (9, 9)])],
        PLOTS[0],
        geopandas.GeoSeries(shapely.points(scatter(9))),
        Shapes.from_shapely([*PLOTS, None]),
        [{"type": "segment", "a": np.zeros(2), "b": end} for end in scatter(9)],
        {"type": "LineString", "coordinates": [[0, 0], [9, 9]]},
    ],
    ids=["shapely", "one", "series", "Shapes", "records", "GeoJSON"],
)
def test_shapes_in_any_form_get_the_librarys_answer(client, local, shapes):
    assert_same(client.query(shapes, 2, fields=FIELDS), local.query(shapes, 2, fields=FIELDS))
    radii = np.linspace(10, 60, len(local.query(shapes)))
    assert_same(client.within(shapes, radii), local.within(shapes, radii))


def test_values_for_each_point_follow_it_into_its_chunk(client, local):
    points = scatter(12).reshape(3, 4, 2)
    limits = np.where(np.arange(12) % 3, 60.0, [np.inf, np.nan] * 6).reshape(3, 4)
    exclude = [ids[: row % 3] for row, ids in enumerate(local.query(points, 2).lists("ids"))]
    options = {"heading": [None, *range(0, 330, 30)], "max_distance": limits, "exclude": exclude, "fields": FIELDS}
    found = client.query(points, 2, **options)
    assert found.rows.shape == (3, 4, 2)
    assert_same(found, local.query(points, 2, **options))
    assert_same(client.within([0, 0], math.inf), local.within([0, 0], math.inf))


def test_a_bad_shape_is_numbered_within_the_whole_query(client):
    with pytest.raises(InputError, match=r"^shape 9: "):
        client.query([*PLOTS, shapely.LineString([(0, 0), (math.inf, 1)])])
    with pytest.raises(InputError, match=r"^shape 1: not a shapely"):
        client.query([PLOTS[0], "POINT (1 2)"])


def test_the_async_client_finds_pairs_and_what_contains_a_point(server, local):
    publish(server.models, "plots", Shapes.from_shapely(PLOTS))
    options, points = {"match": ["kind"], "fields": ["origin", "closest", "geometry"]}, scatter(12, seed=3)

    async def ask():
        async with AsyncClient(server.url, "roads", **OPTIONS) as a, AsyncClient(server.url, "plots", **OPTIONS) as b:
            return await asyncio.gather(a.pairs(9, **options), b.contains(points), b.pairs(math.inf), b.pairs(0))

    pairs, holders, every, touching = asyncio.run(ask())
    assert_same(pairs, local.pairs(9, **options))
    assert holders.lists("ids") == [np.flatnonzero(shapely.intersects_xy(PLOTS, *at)).tolist() for at in points]
    assert len(every) == 36
    assert touching.ids.tolist() == np.argwhere(np.triu(shapely.intersects(PLOTS[:, None], PLOTS), 1)).tolist()


@pytest.mark.parametrize("ids", [["a", "b", "c"], ["a", 2, "c"]], ids=["parquet", "records"])
def test_a_frame_keeps_its_crs_ids_and_columns_in_builds_edits_and_queries(server, ids):
    lines = shapely.linestrings([[[24.9 + row / 100, 60.1], [24.9, 60.2 + row / 100]] for row in range(3)])
    frame = geopandas.GeoDataFrame({"id": ids, "lanes": [1.5, None, 3]}, geometry=lines, crs=4326).set_index("id")
    local = Index.build(frame.to_crs(3067), effort="quick")
    with Client(server.url, f"frame-{ids[1]}", **OPTIONS) as client:
        assert client.build(frame.to_crs(3067), effort="quick").info.crs == "EPSG:3067"
        assert everything(client) == everything(local)
        moved = frame.set_geometry(frame.translate(0.01))[1:]
        assert_same(client.query(moved.geometry, 2), local.query(moved.geometry, 2))
        client.edit(put=moved)
        assert everything(client) == everything(local.edited(put=moved))


def test_shapes_keep_their_kinds_and_edges_in_a_build_and_a_query(server):
    solids = Shapes.concat([Shapes.balls([[0, 0]], [1]), Shapes.mesh([[0, 0], [1, 0], [0, 1]], [[0, 1, 2]])])
    route = Shapes.segments([[0, 50]], [[3, 51]], "EPSG:4326", "geodesic").labelled(["route"], {"open": [True]})
    for name, shapes in {"solids": solids, "route": route, "plain": [*PLOTS[:2], None]}.items():
        local = Index.build(shapes, effort="quick")
        with Client(server.url, f"built-{name}", **OPTIONS) as client:
            info = client.build(shapes, effort="quick").info
            assert (info.crs, info.edges, info.pieces) == (local.info.crs, local.info.edges, local.info.pieces)
            assert everything(client) == everything(local)
            if name == "route":
                straight = Shapes.segments([[-2, 52]], [[5, 52]], "EPSG:4326", "linear")
                assert_same(client.query(straight), local.query(straight))


def test_shapely_geometries_are_sent_without_numba(server):
    code = f"""
import json, sys, shapely
from geocluster_service.client import Client
with Client({server.url!r}, "light", trust_env=False, timeout={PATIENCE}) as client:
    client.build([shapely.LineString([(0, 0), (1, 0)])], effort="quick")
    client.edit(put=shapely.LineString([(0, 3), (1, 3)]))
    print(json.dumps([client.query(shapely.box(0, 4, 1, 5), 2).distances.tolist(), "numba" in sys.modules]))
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout) == [[[1, 4]], False]
