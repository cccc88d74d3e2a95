import asyncio
import gzip
import json

import httpx
import numpy as np
import pyarrow as pa
import pyproj
import pytest
import shapely

from geocluster_core import Shapes
from tests.service.roads import ARROW, arrow, assert_problem, npy, post_npy, publish, records_of, scatter


def post_arrow(server, columns, **params):
    response = server.http.post("/query", params=params, content=arrow(pa.table(columns)), headers=ARROW)
    assert response.headers["content-type"] == ARROW["content-type"], response.text
    return pa.ipc.open_stream(response.content).read_all().to_pydict()


@pytest.mark.parametrize("count", [1, 1000, 30_000])
def test_json_answers_agree_with_shapely(server, roads, count):
    points = scatter(count)
    response = server.query("roads", points)
    roads.check(points, response)
    assert list(response.json().items())[:4] == [("index", "roads"), ("version", 1), ("revision", 0), ("exact", True)]


@pytest.mark.parametrize("options", [{}, {"radius": 5}, {"k": 3, "fields": ["closest", "properties"]}])
def test_no_points_in_gives_no_rows_out(server, options):
    answer = server.query("roads", [], **options).json()
    assert answer["ids"] == answer["distances"] == []


@pytest.mark.parametrize("count", [20, 3000])
def test_lists_are_shorter_when_fewer_shapes_match(server, roads, count):
    points = scatter(count)
    expected = [np.sort(row[row <= 20])[:3] for row in roads.distances(points)]
    answer = server.query("roads", points, k=3, max_distance=20).json()
    assert [len(ids) for ids in answer["ids"]] == [len(row) for row in expected]
    np.testing.assert_allclose(np.concatenate(answer["distances"]), np.concatenate(expected))


@pytest.mark.parametrize("count", [20, 3000])
def test_a_radius_returns_every_shape_in_reach(server, roads, count):
    points = scatter(count)
    expected = [roads.ids[row.argsort()[: (row <= 60).sum()]].tolist() for row in roads.distances(points)]
    assert server.query("roads", points, radius=60).json()["ids"] == expected


@pytest.mark.parametrize("fields", [["closest", "part", "along"], ["closest", "part", "along", "properties"]])
def test_fields_describe_each_match(server, roads, fields):
    points = scatter(50)
    rows, _ = roads.nearest(points)
    answer = {name: np.array(value) for name, value in server.query("roads", points, fields=fields).json().items()}
    along = shapely.line_locate_point(roads.lines[rows], shapely.points(points))
    closest = shapely.get_coordinates(shapely.line_interpolate_point(roads.lines[rows], along))
    np.testing.assert_allclose(answer["along"][:, 0], along, atol=1e-9)
    np.testing.assert_allclose(answer["closest"][:, 0], closest)
    assert set(answer["part"][:, 0]) == {0, 1, 2}
    if "properties" in fields:
        assert answer["properties"][:, 0].tolist() == [roads.records[row]["properties"] for row in rows]


def test_where_match_and_exclude_apply_before_k(server, roads):
    points = scatter(60)
    distances = roads.distances(points)
    kinds = roads.kinds[:60]

    def nearest_among(allowed):
        return roads.ids[np.where(allowed, distances, np.inf).argmin(axis=1), None].tolist()

    wide = np.arange(len(roads.ids)) % 7 >= 5
    assert server.query("roads", points, where={"width": {"gte": 5}}).json()["ids"] == nearest_among(wide)
    matched = server.query("roads", points, match={"kind": kinds.tolist()}).json()
    assert matched["ids"] == nearest_among(roads.kinds == kinds[:, None])
    first = roads.ids[distances.argmin(axis=1)]
    others = server.query("roads", points, exclude=first.tolist()).json()
    assert others["ids"] == nearest_among(roads.ids != first[:, None])


def test_points_in_another_crs_are_reprojected(server):
    publish(server.models, "utm", Shapes.segments([[500_000, 0]], [[500_000, 9e6]], crs="EPSG:32631"))
    east, _ = pyproj.Transformer.from_crs(4326, 32631, always_xy=True).transform(3.01, 45)
    answer = server.query("utm", [[3.01, 45]], crs="EPSG:4326").json()
    assert answer["distances"] == [[pytest.approx(east - 500_000)]]


def test_every_format_of_answer_names_the_unit(server):
    publish(server.models, "feet", Shapes.segments([[1e6, 2e5]], [[1e6, 3e5]], crs="EPSG:2263"))
    for count in (1, 30_000):
        assert server.query("feet", [[1e6, 1e5]] * count).json()["unit"] == "US survey foot"
    body = arrow(pa.table({"x": [1e6], "y": [1e5]}))
    assert server.http.post("/query?index=feet", content=body, headers=ARROW).headers["x-unit"] == "US survey foot"
    assert post_npy(server.http, np.array([[1e6, 1e5]]), index="feet").headers["x-unit"] == "US survey foot"
    assert server.query("roads", [[1, 2]]).json()["unit"] is None
    assert "x-unit" not in post_npy(server.http, scatter(1), index="roads").headers


def test_a_signed_distance_is_negative_inside(server):
    square = {"type": "polygon", "rings": [[[0, 0], [10, 0], [10, 10], [0, 10]]]}
    publish(server.models, "square", Shapes.from_records([square]), hollow=True)
    assert server.query("square", [[5, 2], [5, -3]], signed=True).json()["distances"] == [[-2], [3]]


def test_a_learned_answer_is_not_called_exact(server):
    assert server.query("roads", [[1, 2]], mode="learned").json()["exact"] is False
    assert post_npy(server.http, scatter(1), index="roads", mode="learned").headers["x-exact"] == "false"


@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, np.float32, np.int64, lambda a: a.astype(">f8")])
def test_an_npy_body_gets_records_back(server, roads, convert):
    points = convert(scatter(500))
    response = post_npy(server.http, points, index="roads", k=2, fields="closest,part")
    records, distances = records_of(response), roads.distances(points.astype(float))
    assert records.dtype.names == ("row", "distance", "closest", "part")
    assert response.headers["x-index-version"] == "1"
    np.testing.assert_array_equal(records["row"], distances.argsort()[:, :2])
    np.testing.assert_allclose(np.linalg.norm(records["closest"] - points[:, None], axis=2), records["distance"])


def test_an_npy_radius_answer_names_the_point_of_each_match(server, roads):
    points = scatter(200)
    records = records_of(post_npy(server.http, points, index="roads", radius=30, where='{"kind": "path"}'))
    expected = np.argwhere((roads.distances(points) <= 30) & (roads.kinds == "path"))
    assert sorted(zip(records["point"], records["row"], strict=True)) == list(map(tuple, expected))
    assert len(records_of(post_npy(server.http, np.empty((0, 2)), index="roads"))) == 0


def test_an_arrow_stream_gets_an_arrow_stream(server, roads):
    points = scatter(100)
    order = roads.distances(points).argsort()
    columns = {"x": points[:, 0], "y": points[:, 1]}
    assert post_arrow(server, columns, index="roads")["id"] == roads.ids[order[:, 0]].tolist()
    second = post_arrow(server, columns | {"exclude": roads.ids[order[:, 0]]}, index="roads")
    assert second["row"] == order[:, 1].tolist()
    paths = post_arrow(server, columns | {"match.kind": ["path"] * 100}, index="roads", radius=200)
    assert len(paths["row"]) == (roads.distances(points)[:, roads.kinds == "path"] <= 200).sum()


def test_bodies_as_people_send_them_are_understood(server, roads):
    points = scatter(3)
    text = json.dumps({"points": points.tolist()}, indent=1).encode()
    for content, headers in [
        (text, {"content-type": "application/x-www-form-urlencoded"}),
        (b"\xef\xbb\xbf" + text, {}),
        (gzip.compress(text), {"content-encoding": "gzip"}),
        (iter([text[:9], text[9:]]), {}),
    ]:
        roads.check(points, server.http.post("/query?index=roads", content=content, headers=headers))


def test_options_in_the_body_and_the_query_string_add_up(server):
    answer = server.http.post("/query?index=roads&k=3", json={"points": [[1, 2]], "fields": ["part"]}).json()
    assert len(answer["part"][0]) == 3


@pytest.mark.parametrize(
    ("members", "phrases"),
    [
        ('"points": [[1, 2], [NaN, 2]]', ["point 1", "NaN"]),
        ('"points": [[1, 2], [1, 2], [1, -Infinity]]', ["point 2", "finite"]),
        ('"points": [[1e999, 2]]', ["point 0", "finite"]),
        ('"points": [[1, 2], [1, 2, 3]]', ["point 1", "2D"]),
        ('"points": [' + "[1, 2], " * 50_000 + '[1, "2"]]', ["point 50000"]),
        ('"points": [1, 2]', ["point 0", "list of lists"]),
        ('"k": 1', ["points"]),
        ('"points": [[1, 2]], "neighbours": 2', ["neighbours"]),
        ('"points": [[1, 2]], "k": -1', ["`k`"]),
        ('"points": [[1, 2]], "fields": ["colour"]', ["colour"]),
        ('"points": [[1, 2]], "k": 2, "radius": 1', ["radius"]),
        ('"points": [[1, 2]], "where": {"colour": 1}', ["colour"]),
        ('"points": [[1, 2]], "exclude": ["a", "b"]', ["exclude"]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_query_is_told_its_row_and_cause(server, members, phrases):
    response = server.http.post("/query", content=f'{{"index": "roads", {members}}}')
    assert_problem(response, 422, "invalid_input", *phrases)


def test_bad_binary_bodies_are_refused(server):
    points = scatter(5)
    assert_problem(post_npy(server.http, npy(points)[:-1], index="roads"), 422, "invalid_input", "length")
    assert_problem(post_npy(server.http, points.astype(object), index="roads"), 422, "invalid_input", "object")
    points[3, 1] = np.nan
    assert_problem(post_npy(server.http, points, index="roads"), 422, "invalid_input", "point 3")
    assert_problem(server.http.post("/query", content=b"text", headers=ARROW), 422, "invalid_input", "Arrow")
    packed = arrow(pa.table({"x": [1.0], "y": [2.0]}), compression="zstd")
    assert_problem(server.http.post("/query", content=packed, headers=ARROW), 415, "unsupported_encoding")


def test_every_other_error_is_a_problem_too(server):
    assert_problem(server.query("rivers", [[1, 2]]), 404, "unknown_index", "rivers")
    assert_problem(server.http.post("/query", content="{"), 400, "invalid_json")
    assert_problem(server.http.get("/query"), 405, "method_not_allowed")
    assert_problem(server.http.put("/index"), 405, "method_not_allowed")
    assert_problem(server.http.get("/nowhere"), 404, "not_found")
    assert_problem(server.http.get("/jobs/none"), 404, "unknown_job")


def test_concurrent_clients_share_batches_and_each_gets_its_own_answer(server, roads):
    """Each round is written to all 64 connections before any is read, with bad queries among the good."""
    points = scatter(64 * 10).reshape(10, 64, 1, 2)

    def request(point, k):
        body = json.dumps({"index": "roads", "points": point.tolist(), "k": k}).encode()
        return b"POST /query HTTP/1.1\r\nhost: localhost\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body)

    async def response(reader):
        head = await reader.readuntil(b"\r\n\r\n")
        length = int(head.split(b"content-length: ")[1].split()[0])
        return httpx.Response(int(head.split()[1]), content=await reader.readexactly(length))

    async def clients():
        connections = [await asyncio.open_connection("127.0.0.1", server.port) for _ in range(65)]
        for batch in points:
            with server.paused():
                for (_, writer), point in zip(connections, batch, strict=False):
                    writer.write(request(point, 1))
                connections[64][1].write(request(batch[0], 0))
            for (reader, _), point in zip(connections, batch, strict=False):
                roads.check(point, await response(reader))
            assert (await response(connections[64][0])).status_code == 422
        for _, writer in connections:
            writer.close()
            await writer.wait_closed()

    requests, batches = server.metric("batch_requests_sum"), server.metric("batch_requests_count")
    asyncio.run(clients())
    assert server.metric("batch_requests_sum") - requests == 640
    assert server.metric("batch_requests_count") - batches <= 640 / 4


def test_pipelined_answers_come_in_order_with_or_without_a_body(server):
    body = b'{"index": "roads", "points": [[0, 0]]}'
    query = b"POST /query HTTP/1.1\r\nhost: localhost\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body)
    bodiless = b"HEAD /openapi.json HTTP/1.1\r\nhost: localhost\r\n%b\r\n"
    with server.connect() as connection, connection.makefile("rb") as answers:
        connection.sendall(bodiless % b"")
        assert answers.readline() == b"HTTP/1.1 200 OK\r\n"
        connection.sendall(query + bodiless % b"connection: close\r\n")
        _, answered, last = answers.read().split(b"HTTP/1.1 200 OK\r\n")
    assert answered.endswith(b"]]}")
    assert last.endswith(b"\r\n\r\n")
