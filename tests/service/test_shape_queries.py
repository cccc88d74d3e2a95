"""Shapes, headings and limits in each body, and the self-join, against shapely and the library."""

import json
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import geopandas
import numpy as np
import pyarrow as pa
import pytest
import shapely

from geocluster_core import Index, Shapes
from geocluster_core.results import DETAILS
from geocluster_service import packing
from tests.service.processes import PATIENCE, Launcher, eventually
from tests.service.roads import ARROW, arrow, assert_problem, post_npy, publish, records_of, scatter

PLOTS = shapely.buffer(shapely.points(scatter(12, seed=3)), 25, quad_segs=2)
SHAPES = np.array([*PLOTS, shapely.LineString([(0, 0), (90, 40)]), shapely.MultiPoint([(5, 5), (900, 900)])])
SEGMENT = {"type": "segment", "a": [0, 0], "b": [1, 1]}


@pytest.fixture(scope="module")
def local(roads):
    return Index.build(roads.records, effort="quick")


@pytest.fixture(scope="module")
def strict(tmp_path_factory, roads):
    with closing(Launcher(tmp_path_factory.mktemp("strict"))) as launcher:
        roads.publish(launcher.models, "roads")
        publish(launcher.models, "earth", Shapes.points([[0, 0], [24, 60]], "EPSG:4326"))
        publish(launcher.models, "long", Shapes.from_records([zigzag(1000), zigzag(20_000, 50)]))
        limits = {"max_query_pieces": 100, "max_points": 500, "max_results": 600, "max_answer_bytes": 100_000}
        yield launcher.server(api_key="all", query_key="some", query_timeout=PATIENCE, **limits)


def zigzag(count, height=0):
    return {"type": "polyline", "points": [[step / 7, height + step % 2] for step in range(count + 1)]}


def ask(server, shapes, index="roads", **options):
    return server.http.post("/query", json={"index": index, "shapes": shapes} | options)


def ask_arrow(server, table, index="roads", **params):
    return server.http.post("/query", params={"index": index} | params, content=arrow(pa.table(table)), headers=ARROW)


def table_of(response):
    assert response.status_code == 200, response.text
    return pa.ipc.open_stream(response.content).read_all()


def as_json(result, name):
    return json.loads(json.dumps(result.lists(name)).replace("NaN", "null"))


def test_records_geometries_and_features_find_what_shapely_does(server, roads):
    geometries = [json.loads(text) for text in shapely.to_geojson(SHAPES)]
    shapes = [*geometries[:-1], {"type": "Feature", "geometry": geometries[-1]}, SEGMENT, None]
    answer = ask(server, shapes, k=2, fields=["origin", "closest", "geometry"]).json()
    asked = np.append(SHAPES, shapely.LineString([(0, 0), (1, 1)]))
    gaps = shapely.distance(asked[:, None], roads.lines)
    assert answer["ids"][-1] == answer["geometry"][-1] == []
    np.testing.assert_allclose(answer["distances"][:-1], np.sort(gaps)[:, :2], atol=1e-9)
    origins, closest = (shapely.points(answer[name][:-1]) for name in ("origin", "closest"))
    np.testing.assert_allclose(shapely.distance(origins, closest), answer["distances"][:-1], atol=1e-9)
    assert shapely.distance(origins, asked[:, None]).max() < 1e-9
    by_id = {record["id"]: record for record in roads.records}
    assert answer["geometry"] == [[by_id[id_] for id_ in ids] for ids in answer["ids"]]
    assert [ask(server, given).json()["ids"] for given in ([], [None])] == [[], [[]]]


@pytest.mark.parametrize("form", ["wkb", "wkt", "interleaved", "separated"])
def test_an_arrow_column_may_hold_any_geometries(server, roads, form):
    radii, shapes = np.linspace(0, 40, len(PLOTS) + 1), [*PLOTS, None]
    if form in ("wkb", "wkt"):
        table = pa.table({"geometry": shapely.to_wkb(shapes) if form == "wkb" else shapely.to_wkt(shapes, -1)})
    else:
        frame = geopandas.GeoDataFrame({"plot": shapes}, geometry="plot")
        table = pa.table(frame.to_arrow(geometry_encoding="geoarrow", interleaved=form == "interleaved"))
    found = table_of(ask_arrow(server, table.append_column("radius", [radii]), fields="origin,geometry"))
    near = np.argwhere(shapely.distance(PLOTS[:, None], roads.lines) <= radii[:-1, None])
    matches = [match for match in found.to_pylist() if match["id"]]
    assert sorted([match["point"], match["row"]] for match in matches) == near.tolist()
    assert all(json.loads(match["geometry"]) == roads.records[match["row"]] for match in matches)
    assert all(PLOTS[m["point"]].distance(shapely.Point(m["origin_x"], m["origin_y"])) < 1e-9 for m in matches)


def test_values_for_each_point_and_every_field_are_the_librarys_in_each_format(server, local, roads):
    points = scatter(4)
    each = {"heading": [10, None, 200.5, 90], "max_distance": [200, 80, None, 0]}
    each["exclude"] = [ids[:count] for count, ids in enumerate(local.query(points, 3).lists("ids"))]
    options = {"k": 2, "oneway": "width", "heading_tolerance": 30, "fields": list(DETAILS)}
    expected = local.query(points, **options, **each)
    answer = server.query("roads", points, **options, **each).json()
    for name in ("ids", "distances", *DETAILS):
        assert answer[name] == as_json(expected, name), name

    params = options | {"fields": ",".join(DETAILS)}
    table = table_of(ask_arrow(server, {"x": points[:, 0], "y": points[:, 1]} | each, **params))
    matched = expected.rows >= 0
    for name, values in {"row": expected.rows, "bearing": expected.bearing, "side": expected.side}.items():
        assert table[name].drop_null().to_pylist() == values[matched].tolist()

    records = records_of(post_npy(server.http, points, index="roads", heading=90, **params))
    for name in DETAILS:
        np.testing.assert_array_equal(records[name], getattr(local.query(points, heading=90, **options), name))
    assert_problem(post_npy(server.http, points, index="roads", fields="geometry"), 422, "invalid_input", "numbers")

    radii = [0, 30, 60, 90]
    counts = (roads.distances(points) <= np.array(radii)[:, None]).sum(axis=1)
    assert list(map(len, server.query("roads", points, radius=radii).json()["ids"])) == counts.tolist()


def test_contains_lists_the_zones_that_hold_each_point_in_any_crs(server):
    zones = shapely.box([24, 24.5], 60, [25, 26], 61)
    publish(server.models, "zones", Shapes.from_shapely(zones, "EPSG:4326"))
    points = [[24.2, 60.5], [24.7, 60.5], [0, 0]]
    assert server.query("zones", points, contains=True, crs=4326).json()["ids"] == [[0], [0, 1], []]
    frame = geopandas.GeoDataFrame(geometry=shapely.points(points), crs=4326).to_crs(3857)
    found = table_of(ask_arrow(server, frame.to_arrow(), "zones", contains=True))
    assert found["id"].to_pylist() == [0, 0, 1, None]


@pytest.mark.parametrize(
    ("body", "phrase"),
    [
        ({"shapes": [SEGMENT, {"type": "ball", "center": [0, 0], "radius": -1}]}, "shape 1: "),
        ({"shapes": [SEGMENT, {"type": "segment", "a": [0, 0]}]}, "shape 1: "),
        ({"shapes": [SEGMENT, {"type": "Blob", "coordinates": []}]}, "shape 1: "),
        ({"shapes": [SEGMENT, SEGMENT | {"b": [0, float("nan")]}]}, "shape 1: "),
        ({"shapes": [SEGMENT | {"a": [0, 0, 0], "b": [1, 1, 1]}]}, "shape 0: the shape is 3D"),
        ({"shapes": [SEGMENT], "heading": 5}, "is for points"),
        ({"shapes": [SEGMENT], "points": []}, "both"),
        ({"points": [[0, 0]] * 2, "radius": [1, -1]}, "point 1: "),
        ({"points": [[0, 0]], "radius": [1, 2]}, "each of the 1 points"),
        ({"points": [[0, 0]], "radius": 1, "max_distance": [1]}, "leave out `max_distance`"),
    ],
)
def test_bad_queries_are_refused_with_their_row(server, body, phrase):
    response = server.http.post("/query", content=json.dumps({"index": "roads"} | body))
    assert_problem(response, 422, "invalid_input", phrase)


def test_bad_geometry_columns_are_refused_and_crash_nothing(server):
    line = shapely.to_wkb(SHAPES[-2])
    nested = struct.pack("<BII", 1, 7, 1) * 200_000 + line
    for cells in ([line, line[:-3]], [line, nested], ["POINT (1 2)", "GEOMETRYCOLLECTION (" * 100_000]):
        assert_problem(ask_arrow(server, {"geometry": cells}), 422, "invalid_input", "shape 1: cannot read")
    for offsets in ([], [0, 99], [0, 50, 41], [1, 41]):
        arrays = {"wkb": np.frombuffer(line, np.uint8), "offsets": np.array(offsets, np.int64)}
        body = packing.pack({"index": "roads", "shapes": []}, arrays)
        response = server.http.post("/query", content=body, headers={"content-type": packing.MEDIA_TYPE})
        assert_problem(response, 422, "invalid_input", "offsets")


@pytest.mark.parametrize("seconds", ["-1", "nan", "soon"])
def test_a_timeout_that_is_no_length_of_time_is_bad_input(server, seconds):
    response = server.http.post("/query", json={"points": []}, headers={"x-timeout": seconds})
    assert_problem(response, 422, "invalid_input", "X-Timeout")


def test_a_query_is_limited_by_its_pieces_and_its_shapes(strict):
    assert ask(strict, [zigzag(100)]).is_success
    assert ask(strict, [{"type": "point", "at": [0, 0]}] * 500).is_success
    for response in (
        ask(strict, [zigzag(60), zigzag(41)]),
        ask(strict, [zigzag(100_000)]),
        ask(strict, [{"type": "segment", "a": [-80, -70], "b": [80, 70]}] * 90, "earth"),
        ask_arrow(strict, {"geometry": shapely.to_wkb([shapely.LineString(scatter(999))])}),
    ):
        assert_problem(response, 413, "limit_exceeded", "max_query_pieces")
    assert_problem(ask(strict, [None] * 501), 413, "limit_exceeded", "501 shapes", "max_points")


def test_records_count_against_the_answers_size_for_each_match(strict):
    assert strict.query("long", [[0, 0]], fields=["geometry"]).json()["geometry"][0][0]["id"] == 0
    for points in ([[0, 0]] * 6, [[0, 0]] * 400, [[0, 50]]):
        assert_problem(strict.query("long", points, fields=["geometry"]), 413, "limit_exceeded", "max_answer_bytes")


def test_pairs_are_those_that_shapely_finds(server, roads):
    body = {"radius": 8, "differ": ["kind"], "fields": ["origin", "closest", "properties", "geometry"]}
    answer = server.http.post("/index/roads/pairs", json=body).json()
    gaps = shapely.distance(roads.lines[:, None], roads.lines)
    rows = np.argwhere(np.triu((gaps <= 8) & (roads.kinds[:, None] != roads.kinds)))
    expected = dict(zip(map(tuple, roads.ids[rows].tolist()), gaps[*rows.T], strict=True))
    assert len(answer["ids"]) == len(expected) > 20
    assert dict(zip(map(tuple, answer["ids"]), answer["distances"], strict=True)) == pytest.approx(expected)
    assert np.linalg.norm(np.subtract(answer["origin"], answer["closest"]), axis=1) == pytest.approx(
        answer["distances"]
    )
    assert [[record["id"] for record in pair] for pair in answer["geometry"]] == answer["ids"]
    assert all(first["kind"] != second["kind"] for first, second in answer["properties"])
    assert_problem(server.http.post("/index/absent/pairs", json=body), 404, "unknown_index")


def test_pairs_need_only_the_query_key_and_are_limited_as_queries_are(strict):
    def post(radius, key, **headers):
        headers["authorization"] = f"Bearer {key}"
        return strict.http.post("/index/roads/pairs", json={"radius": radius}, headers=headers)

    assert post(1, "some").is_success
    assert_problem(post(1, "none"), 401, "unauthorized")
    assert_problem(post(500, "some"), 413, "limit_exceeded")
    assert_problem(post(1, "some", **{"x-timeout": "0"}), 503, "deadline_exceeded")
    assert strict.http.post("/index/pairs/rollback", headers={"authorization": "Bearer some"}).status_code == 403
    eventually(lambda: not strict.metric("queued_points"))


def test_shapes_may_ask_an_index_that_is_empty_or_edited(server):
    server.upload("changing-shapes", []).raise_for_status()
    path, seen = "/index/changing-shapes", []
    put = [SEGMENT | {"id": "a"}, SEGMENT | {"id": "b"}, {"type": "point", "at": [1, 2], "id": "c"}]
    for edit in ({"delete": ["z"]}, {"put": put}, {"delete": ["a"]}, {"delete": ["b", "c"]}):
        server.http.post(f"{path}/shapes", json=edit).raise_for_status()
        (records,) = ask(server, [SEGMENT], "changing-shapes", k=2, fields=["geometry"]).json()["geometry"]
        pairs = server.http.post(f"{path}/pairs", json={"radius": 1, "fields": ["geometry"]}).json()["geometry"]
        seen.append(["".join(record["id"] for record in some) for some in (records, *pairs)])
    assert seen == [[""], ["ab", "ab", "ac", "bc"], ["bc", "bc"], [""]]


def test_a_slow_shape_holds_up_nobody_and_stops_when_its_client_leaves(server, roads):
    """Every point of the ring is about as far from each of the star's pieces, so none can be ruled out."""
    ring = np.exp(2j * np.pi * np.arange(100_000) / 100_000).view(float).reshape(-1, 2)
    publish(server.models, "hoop", Shapes.segments(ring, 2 * ring))
    star = {"type": "polyline", "points": np.random.default_rng(0).normal(0, 1e-9, (200_000, 2)).tolist()}
    body, left = (
        json.dumps({"index": "hoop", "shapes": [star]}).encode(),
        server.metric("errors_total", code="client_left"),
    )
    with server.connect() as connection:
        connection.sendall(
            b"POST /query HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)
        )
        eventually(lambda: server.metric("queued_points") >= 199_999)
        with ThreadPoolExecutor(4) as threads:
            for response in threads.map(lambda _: ask_alone(server, SEGMENT), range(40)):
                assert response.is_success
        roads.check(scatter(3), server.query("roads", scatter(3)))
        assert server.metric("queued_points") >= 199_999
    eventually(
        lambda: server.metric("errors_total", code="client_left") > left and not server.metric("queued_points"), 30
    )
    # This needs the same thread, which is free only if the search has stopped.
    assert ask(server, [star | {"points": star["points"][:200]}], "hoop").json()["distances"] == [[pytest.approx(1)]]


def ask_alone(server, shape):
    with server.client() as http:
        return http.post("/query", json={"index": "roads", "shapes": [shape]})
