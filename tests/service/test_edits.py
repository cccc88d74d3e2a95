"""Edits over HTTP, on one server."""

import asyncio
from contextlib import closing
from urllib.parse import quote

import httpx
import numpy as np
import pyarrow as pa
import pytest
import shapely

from geocluster_core import Index, Shapes
from tests.service.processes import Launcher, eventually
from tests.service.roads import ARROW, arrow, assert_problem, post_npy, publish, records_of

KEYS = {"api_key": "all", "query_key": "ask"}


def point(id_, x, y=0, **properties):
    return {"type": "point", "at": [x, y], "id": id_, "properties": properties}


class Fleet:
    """An index of one test's own, which starts with `a` at 1 and `b` at 2."""

    def __init__(self, server, name):
        self.server, self.http, self.name, self.path = server, server.http, name, f"/index/{name}/shapes"

    def edit(self, **document):
        return self.http.post(self.path, json=document)

    def ask(self, **options):
        response = self.server.query(self.name, [[0, 0]], **{"k": 500} | options)
        assert response.status_code == 200, response.text
        return response.json()

    def ids(self, **options):
        return self.ask(**options)["ids"][0]


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with closing(Launcher(tmp_path_factory.mktemp("live"))) as launcher:
        yield launcher.server(max_edit_bytes=200_000, max_pieces=5000, **KEYS)


@pytest.fixture
def fleet(live, request):
    name = f"fleet{abs(hash(request.node.name))}"
    publish(live.models, name, Shapes.from_records([point("a", 1, free=True), point("b", 2, free=False)]))
    return Fleet(live, name)


def test_an_edit_is_served_as_soon_as_it_is_acknowledged(fleet):
    answer = fleet.edit(
        put=[point("c", 0.5, free=True)], delete=["a", "z"], patch=[{"id": "b", "properties": {"n": 1}}]
    )
    assert (answer.status_code, answer.json()) == (200, {"version": 1, "revision": 1})
    found = fleet.ask(fields=["properties"])
    assert (found["revision"], found["ids"], found["distances"]) == (1, [["c", "b"]], [[0.5, 2]])
    assert found["properties"] == [[{"free": True}, {"free": False, "n": 1}]]
    state = fleet.http.get(f"/index/{fleet.name}").json()
    assert (state["revision"], state["info"]["shapes"], state["info"]["properties"]) == (1, 2, ["free", "n"])
    binary = post_npy(fleet.http, np.zeros((1, 2)), index=fleet.name, k=2)
    assert (binary.headers["x-index-revision"], records_of(binary)["row"].tolist()) == ("1", [[0, 1]])


@pytest.mark.parametrize("id_", ["c", "a/b c?#%", "é\n", "007"])
def test_one_shape_is_put_read_patched_and_deleted(fleet, id_):
    path = f"{fleet.path}/{quote(id_, safe='')}"
    assert fleet.http.put(path, json={"type": "ball", "center": [0, 9], "radius": 1}).json()["revision"] == 1
    assert fleet.http.patch(path, json={"properties": {"free": None}}).json()["revision"] == 2
    expected = {"type": "ball", "center": [0, 9], "radius": 1, "id": id_, "properties": {"free": None}}
    assert fleet.http.get(path).json() == expected
    assert fleet.http.delete(path).json()["revision"] == 3
    for method, body in (("GET", None), ("DELETE", None), ("PATCH", {"properties": {}})):
        assert_problem(fleet.http.request(method, path, json=body), 404, "unknown_shape")
    assert fleet.ask()["revision"] == 3


def test_a_number_in_a_path_is_the_id_that_exists_or_else_of_the_first_ids_type(fleet):
    shape = {"type": "Point", "coordinates": [3, 0]}
    fleet.edit(put=[point(7, 9)])
    for text in ("7", "8"):
        fleet.http.put(f"{fleet.path}/{text}", json=shape)
    fleet.http.put(f"{fleet.path}/9", json=point(9, 4))
    assert fleet.ids() == ["a", "b", 7, "8", 9]
    assert_problem(fleet.http.put(f"{fleet.path}/x", json=point("y", 4)), 422, "invalid_input", "the path has 'x'")


def test_features_of_every_sort_measure_as_shapely_says(fleet):
    texts = [
        "MULTIPOINT (3 4, 9 9)",
        "POLYGON ((-9 -9, 9 -9, 9 9, -9 9, -9 -9), (-6 -6, 6 -6, 6 6, -6 6, -6 -6))",
        "MULTILINESTRING ((7 -1, 7 1), (20 0, 21 0))",
        "GEOMETRYCOLLECTION (POINT (0 8), MULTIPOLYGON (((30 0, 31 0, 31 1, 30 0))))",
    ]
    shapes = shapely.from_wkt(texts)
    features = [
        {"type": "Feature", "geometry": s.__geo_interface__, "properties": {"id": n}} for n, s in enumerate(shapes)
    ]
    assert fleet.edit(
        put=[*features, {"type": "Feature", "geometry": None, "id": "null"}], delete=["a", "b"]
    ).is_success
    found = fleet.ask()
    assert (found["ids"], found["distances"]) == (
        [[0, 1, 2, 3]],
        [shapely.distance(shapely.Point(0, 0), shapes).tolist()],
    )


def test_an_arrow_table_puts_points_with_properties(fleet):
    table = pa.table({"ID": ["b", "c"], "X": [0.5, 3], "Y": [0, 0], "free": [True, None]})
    assert fleet.http.post(fleet.path, content=arrow(table), headers=ARROW).json()["revision"] == 1
    assert (fleet.ids(), fleet.ids(where={"free": True})) == (["b", "a", "c"], ["b", "a"])
    bad = pa.table({"id": ["d", "e"], "x": [1, None], "y": [1.0, 2]})
    assert_problem(fleet.http.post(fleet.path, content=arrow(bad), headers=ARROW), 422, "invalid_input", "row 1")


@pytest.mark.parametrize(
    ("body", "status", "phrase"),
    [
        ('{"put": [{"type": "point", "at": [1, 1], "id": 1}, {"type": "point", "at": [NaN, 1]}]}', 422, "row 1"),
        ('{"put": [{"type": "point", "at": [1, 1], "id": 1}, {"type": "blob"}]}', 422, "row 1"),
        ('{"put": [{"type": "point", "at": [1, 1, 1], "id": 1}]}', 422, "row 0: the shape is 3D"),
        ('{"put": [{"type": "point", "at": [1, 1]}]}', 422, "row 0: it needs an id"),
        ('{"put": [{"type": "Feature", "id": 1, "geometry": {"type": "Circle"}}]}', 422, "row 0: not a GeoJSON"),
        (
            '{"put": [{"type": "box", "id": 1, "center": [0, 0], "size": [1, 1], "rotation": NaN}]}',
            422,
            "row 0: the rot",
        ),
        ('{"delete": ["a", null]}', 422, "delete 1"),
        ('{"delete": ["a"], "patch": [{"id": "b", "properties": {}}, {"id": "z", "properties": {}}]}', 422, "patch 1"),
        ('{"patch": [{"id": "b", "properties": {}}, {"id": "b", "properties": {}}]}', 422, "patch 1: duplicate"),
        ('{"delete": ["a"], "ttl": -1}', 422, "ttl"),
        ('{"remove": ["a"]}', 422, "remove"),
        ('{"delete": ["a"', 400, "the edit"),
        ('{"delete": ["a"]}' + " " * 200_000, 413, "max_edit_bytes"),
        (
            '{"delete": ["a"], "put": [{"type": "polyline", "id": 1, "points": %s}]}' % [[n, 0] for n in range(5002)],
            413,
            "max_pieces",
        ),
    ],
    ids=range(14),
)
def test_a_bad_edit_is_refused_and_changes_nothing(fleet, body, status, phrase):
    response = fleet.http.post(fleet.path, content=body)
    assert_problem(response, status, response.json()["code"], phrase)
    assert (fleet.ask()["revision"], fleet.ids()) == (0, ["a", "b"])


def test_the_query_key_reads_shapes_and_cannot_edit(fleet):
    asking = {"authorization": "Bearer ask"}
    assert fleet.http.get(f"{fleet.path}/a", headers=asking).json()["id"] == "a"
    calls = [("POST", fleet.path), ("POST", f"/index/{fleet.name}/compact")]
    for method, path in [*calls, *((method, f"{fleet.path}/a") for method in ("PUT", "PATCH", "DELETE"))]:
        assert_problem(fleet.http.request(method, path, headers=asking, json={}), 403, "forbidden")
    assert_problem(fleet.http.post("/index/nowhere/shapes", json={}), 404, "unknown_index")
    assert_problem(fleet.http.delete(fleet.path), 405, "method_not_allowed")


def test_edits_that_share_a_sync_succeed_and_fail_alone(fleet):
    def document(number):
        return {"put": [point(number % 150, 1e99 if number % 10 == 3 else number)], "ttl": [None, 900][number % 2]}

    async def together():
        headers, limits = dict(fleet.http.headers), httpx.Limits(max_connections=40)
        async with httpx.AsyncClient(base_url=fleet.server.url, headers=headers, limits=limits, timeout=600) as http:
            return await asyncio.gather(*(http.post(fleet.path, json=document(number)) for number in range(200)))

    responses = asyncio.run(together())
    assert [response.status_code for response in responses] == [422 if n % 10 == 3 else 200 for n in range(200)]
    order = sorted((response.json()["revision"], n) for n, response in enumerate(responses) if response.is_success)
    assert [revision for revision, _ in order] == list(range(1, 181))
    for revision in (180, 77):
        expected, found = {n % 150: n for _, n in order[:revision]}, fleet.ask(revision=revision)
        assert dict(zip(found["ids"][0], found["distances"][0], strict=True)) == expected | {"a": 1, "b": 2}


def test_a_query_can_wait_for_a_revision_or_stay_on_one(fleet):
    fleet.edit(delete=["a"])
    assert fleet.ids(hold=True) == ["b"]
    fleet.edit(delete=["b"])
    assert (fleet.ids(revision=1), fleet.ids(revision=0), fleet.ids(min_revision=2)) == (["b"], ["a", "b"], [])
    body = {"index": fleet.name, "points": [[0, 0]], "min_revision": 3}
    assert_problem(fleet.http.post("/query", json=body, headers={"x-timeout": "0.2"}), 503, "deadline_exceeded")
    assert_problem(fleet.server.query(fleet.name, [[0, 0]], revision=3), 409, "conflict")
    publish(fleet.server.models, fleet.name, Shapes.from_records([point("new", 1)]))
    assert (fleet.ids(min_revision=3, version=1), fleet.ids(revision=1, version=1)) == (["new"], ["b"])


def test_shapes_expire_unless_they_are_renewed(fleet):
    fleet.edit(put=[point("c", 3), point("d", 4)], ttl=3)
    assert fleet.http.patch(f"{fleet.path}/d?ttl=900", json={"properties": {}}).is_success
    assert eventually(lambda: "c" not in (ids := fleet.ids()) and ids) == ["a", "b", "d"]
    assert fleet.ask()["revision"] == 3


def test_pages_by_box_and_filter(fleet):
    fleet.edit(put=[point(number, number, 1, free=number % 2 == 0) for number in range(30)])
    asked, listed = {"bbox": "4,0.5,20,9", "where": '{"free": true}', "limit": 4}, []
    while (page := fleet.http.get(fleet.path, params=asked).json())["next"]:
        listed, asked = listed + page["shapes"], asked | {"after": page["next"]}
    assert listed + page["shapes"] == [point(number, number, 1, free=True) for number in range(4, 21, 2)]
    chosen = fleet.http.get(fleet.path, params={"ids": '["b", "z", 3]'}).json()
    assert ([record["id"] for record in chosen["shapes"]], chosen["revision"]) == (["b", 3], 1)
    for bad in ({"bbox": "1,2,3"}, {"bbox": "a,b,c,d"}, {"where": "[1]"}, {"limit": 0}, {"where": '{"x": 1}'}):
        assert_problem(fleet.http.get(fleet.path, params=bad), 422, "invalid_input")


def test_a_backup_has_the_edits_and_restores(fleet, tmp_path):
    fleet.edit(put=[point("c", 0.5)], delete=["a"], ttl=900)
    response = fleet.http.get(f"/index/{fleet.name}/file")
    (tmp_path / "copy.gci").write_bytes(response.content)
    saved = Index.load(tmp_path / "copy.gci")
    assert (response.headers["x-index-revision"], saved.ids.tolist(), saved.expired(1e18)) == ("1", ["b", "c"], ["c"])
    assert fleet.http.post("/index?name=copy&format=gci&wait=true", content=response.content).status_code == 201
    assert Fleet(fleet.server, "copy").ids() == ["c", "b"]


def test_a_new_index_may_start_empty_on_the_earth(live):
    assert live.upload("drivers", [], crs="EPSG:4326").status_code == 201
    drivers = Fleet(live, "drivers")
    assert drivers.ids(where={"free": True}) == []
    drivers.edit(put=[point("a", 0, 1), {"type": "polygon", "id": "z", "rings": [[[5, 5, 1], [6, 5, 1], [6, 6, 1]]]}])
    drivers.edit(put=[point("b", 111_319.49079327357, 0)], crs="EPSG:3857")
    np.testing.assert_allclose(drivers.ask(k=2)["distances"], [[110_574.39, 111_319.49]], rtol=1e-4)
    assert_problem(live.upload("drivers", [], crs="EPSG:4326"), 422, "invalid_input", "no shapes")
    assert live.upload("drones", [], dimensions=3).json()["info"]["dimensions"] == 3
