"""Edits through the client, against a local index, and queries in chunks while edits go on."""

import asyncio
import itertools
import json
import subprocess
import sys
import threading
from contextlib import ExitStack, closing

import httpx
import numpy as np
import pyarrow as pa
import pytest
import shapely

from geocluster_core import Index, InputError, LimitError, Shapes
from geocluster_service.client import AsyncClient, Client, Edited, ServerError
from geocluster_service.client.records import as_records
from geocluster_service.packing import unpack
from tests.service.processes import PATIENCE, Launcher, eventually
from tests.service.roads import publish

PLAIN = {"timeout": PATIENCE, "trust_env": False, "verify": False}
NAMES = (f"index{number}" for number in itertools.count())


def point(id_, x, y=0, **properties):
    return {"type": "point", "at": [x, y], "id": id_, "properties": properties}


START = [point("a", 1, free=True), point("b", 2, free=False)]


@pytest.fixture(scope="module")
def replicas(tmp_path_factory):
    with closing(Launcher(tmp_path_factory.mktemp("edits"))) as launcher:
        yield [launcher.server(max_points=50, max_answer_bytes=20_000, max_edit_bytes=10**6) for _ in range(2)]


@pytest.fixture
def connect(replicas):
    """Clients of one index of the test's own, which starts as `START`."""
    publish(replicas[0].models, name := next(NAMES), Shapes.from_records(START))
    with ExitStack() as clients:
        yield lambda index=name, **options: clients.enter_context(Client(replicas[0].url, index, **PLAIN | options))


@pytest.fixture
def local():
    return Index.build(Shapes.from_records(START), effort="quick")


class Meddling(httpx.HTTPTransport):
    """Keeps the requests. `meddle(request, number)` may change one, or answer or raise in place of the server."""

    def __init__(self, meddle=lambda request, number: None):
        super().__init__(verify=False)
        self.meddle, self.requests = meddle, []

    def handle_request(self, request):
        self.requests.append(request)
        return self.meddle(request, len(self.requests)) or super().handle_request(request)

    def moments(self):
        documents = [json.loads(unpack(request.content)[0]) for request in self.requests]
        names = "hold", "version", "revision", "min_revision"
        return [{name: document[name] for name in names if name in document} for document in documents]


def problem(status, code):
    return httpx.Response(status, json={"code": code, "status": status, "title": code, "detail": code})


def test_an_edit_gives_what_a_local_index_gives(connect, local):
    record = {"type": "segment", "a": np.array([0, 3.0]), "b": (np.float32(1), 3), "id": np.int64(7)}
    change = {"put": [record, point("7", 5)], "delete": np.array(["a", "z"]), "patch": {"b": {"seats": np.int8(4)}}}
    client, local = connect(), local.edited(**change)
    assert client.edit(**change) == Edited(version=1, revision=1)
    assert client.get([7, "a", "7", "b", 7]) == local.get([7, "a", "7", "b", 7])
    found, near = client.query([0, 0], 3, min_revision=1), client.within([0, 0], 3, min_revision=1, version=1)
    assert (found.lists("ids"), near.lists("ids")) == ([["b", 7, "7"]], [["b", 7]])
    assert (found.revision, near.revision) == (1, 1)


def test_features_are_put_and_expire(connect):
    client, geometry = connect(), {"type": "Point", "coordinates": np.array([3, 4])}
    client.edit(iter([{"type": "Feature", "id": "c", "geometry": geometry, "properties": {"n": 1}}]), ttl=np.inf)
    assert client.get(["c"]) == [point("c", 3, 4, n=1)]
    client.edit(patch={"c": {}}, ttl=np.float32(0.01))
    eventually(lambda: client.get(["c"]) == [None])


@pytest.mark.parametrize(
    "shapes",
    [
        Shapes.points([[3, 4], [5, 6]]),
        Shapes.points(np.empty((0, 2))),
        Shapes.from_shapely(shapely.from_wkt(["POINT (1 9)", None, "POLYGON ((0 0, 4 0, 0 4, 0 0))"])),
        Shapes.points([[24.9, 60.1]], "EPSG:4326"),
        Shapes.from_shapely(shapely.from_wkt(["POINT Z (1 9 5)", "LINESTRING Z (0 0 1, 4 0 1)"]), "EPSG:4326"),
        Shapes.scene(np.eye(3)[None], np.zeros(1, int), []),
    ],
    ids=range(6),
)
def test_shapes_become_the_records_that_an_index_of_them_gives(shapes):
    ids = list(range(len(shapes)))
    shapes = shapes.labelled(ids, {"n": ids})
    assert as_records(shapes) == Index.build(shapes, effort="quick").get(ids)


def test_an_empty_index_on_the_earth_takes_shapes_in_their_own_crs(connect):
    client = connect("drivers")
    assert client.build([], crs="EPSG:4326", effort="quick").info.shapes == 0
    east = Shapes.points([[111_319.49079327357, 0]], "EPSG:3857").labelled(["east"], {"free": [True]})
    client.edit(east)
    client.edit([point("west", -111_319.49079327357)], crs=3857)
    client.edit(pa.table({"id": ["far"], "x": [222_638.98158654713], "y": [0.0]}), crs="EPSG:3857")
    records = client.get(["east", "west", "far"])
    np.testing.assert_allclose([record["at"] for record in records], [[1, 0], [-1, 0], [2, 0]], atol=1e-9)
    assert records[0]["properties"] == {"free": True}
    with pytest.raises(InputError, match="say that they are in EPSG:3857"):
        client.edit(east, crs="EPSG:4326")


def test_stated_edges_are_kept_or_refused(replicas, connect):
    def line(edges):
        return Shapes.segments([[-40, 60]], [[40, 60]], "EPSG:4326", edges).labelled(["line"])

    publish(replicas[0].models, "routes", line("geodesic"))
    client = connect("routes")
    expected = Index.build(line("geodesic"), effort="quick").query([0, 61]).distances
    for edges in (None, "geodesic"):
        client.edit(line(edges))
        np.testing.assert_allclose(client.query([0, 61]).distances, expected)
    with pytest.raises(InputError, match="linear edges"):
        client.edit(line("linear"))


def test_a_table_goes_as_arrow(connect):
    client = connect(transport=(transport := Meddling()))
    kinds = pa.array(["van", "cab"]).dictionary_encode()
    table = pa.table({"id": pa.array(["b", "c"], pa.string_view()), "x": [7, 8.5], "y": [0, 0], "kind": kinds})
    assert [client.edit(put).revision for put in (table, table.to_batches()[0])] == [1, 2]
    assert transport.requests[0].headers["content-type"] == "application/vnd.apache.arrow.stream"
    assert client.get(["b", "c"]) == [point("b", 7, kind="van"), point("c", 8.5, kind="cab")]
    with pytest.raises(InputError, match="by itself"):
        client.edit(table, delete=["a"])


@pytest.mark.parametrize(
    "change",
    [
        {"put": [point("c", 1), point("d", np.nan)]},
        {"put": [point("c", 1), point("d", object())]},
        {"put": [point("c", 1), point(np.nan, 1)]},
        {"put": [point("c", 1), point("c", 2)]},
        {"put": [point("c", 1), {"type": "box", "id": 1, "center": [0, 0], "size": [1, 1], "rotation": np.nan}]},
        {"put": Shapes.points([[1, 2, 3]]).labelled(["c"])},
        {"put": Shapes.points([[1, 2]], "EPSG:4326").labelled(["c"])},
        {"put": point("c", np.nan)},
        {"put": "c"},
        {"put": [point("c", 1)], "delete": ["z", "c"]},
        {"delete": "a"},
        {"delete": ["a", 1.5]},
        {"patch": {"a": {}, "z": {}}},
        {"patch": {"a": {}, "b": {1: 2}}},
        {"patch": {"a": {}, "b": {"n": object()}}},
        {"patch": ["a"]},
        {"patch": {"a": {}}, "ttl": 0},
        {"patch": {"a": {}}, "ttl": np.nan},
    ],
)
def test_a_bad_edit_raises_what_a_local_index_raises_and_changes_nothing(connect, local, change):
    client = connect()
    with pytest.raises(InputError) as expected:
        local.edited(**change)
    with pytest.raises(InputError) as remote:
        client.edit(**change)
    assert (remote.value.row, remote.value.subject) == (expected.value.row, expected.value.subject)
    assert client.describe().revision == 0


def test_an_edit_is_never_split_and_is_sent_again_only_if_it_had_no_effect(connect, monkeypatch):
    def meddle(_, number):
        if number in (1, 5):
            raise httpx.ConnectError("refused") if number == 1 else httpx.ReadError("reset")
        return {2: problem(503, "overloaded"), 3: problem(429, "too_many_jobs"), 6: httpx.Response(504)}.get(number)

    monkeypatch.setattr("geocluster_service.client.steps.FIRST_PAUSE", 0.001)
    client = connect(transport=(transport := Meddling(meddle)))
    assert client.edit(delete=["a"]).revision == 1
    for phrase in ("reset", "504"):
        with pytest.raises(ServerError, match=phrase):
            client.edit(delete=["b"])
    with pytest.raises(LimitError, match="max_edit_bytes"):
        client.edit([point(number, 1, text="x" * 1000) for number in range(1000)])
    assert (len(transport.requests), client.describe().revision) == (7, 1)


def test_many_ids_and_long_pages_fit_urls_and_the_servers_limits(connect, local):
    records = [point(f"é/&+ {number}" if number % 2 else number, number, 1, n=number % 3) for number in range(1500)]
    client, local = connect(transport=(transport := Meddling())), local.edited(records)
    client.edit(records)
    ids = ["absent", *(record["id"] for record in reversed(records))]
    assert client.get(ids) == local.get(ids)
    assert max(len(str(request.url)) for request in transport.requests) < 8000
    for asked in (
        {},
        {"limit": 20_000},
        {"bbox": np.array([[4, 0.5], [np.inf, 2]]), "where": {"n": np.int64(1)}, "limit": 7, "after": 100},
        {"after": local.shapes(limit=800).next},
    ):
        assert client.shapes(**asked) == local.shapes(**asked)
    client.edit([point("huge", 0, text="x" * 30_000)])
    with pytest.raises(LimitError, match="max_answer_bytes"):
        client.get(["a", "huge"])
    with pytest.raises(LimitError, match="too long"):
        client.get(["x" * 70_000])


@pytest.mark.parametrize("asked", [{"bbox": []}, {"bbox": [1, 2, 3]}, {"limit": 0}, {"after": 1.5}, {"where": [1]}])
def test_a_bad_page_is_refused(connect, asked):
    with pytest.raises(InputError, match=next(iter(asked))):
        connect().shapes(**asked)


def test_the_async_client_edits_reads_and_compacts(replicas, connect):
    async def work():
        async with AsyncClient(replicas[0].url, connect().index, **PLAIN) as client:
            edits = await asyncio.gather(*(client.edit([point(number, number)]) for number in range(3)))
            return edits, await client.compact(), await client.get([2]), await client.shapes(), await client.jobs()

    edits, description, records, page, jobs = asyncio.run(work())
    assert sorted(edited.revision for edited in edits) == [1, 2, 3]
    assert (description.version, description.revision, description.info.shapes) == (1, 3, 5)
    assert (records, len(page.shapes)) == ([point(2, 2)], 5)
    assert (jobs[0].kind, jobs[0].status) == ("compaction", "succeeded")


def test_only_a_query_of_several_chunks_holds_its_revision(connect):
    client = connect(transport=(transport := Meddling()))
    client.query(np.zeros((50, 2)))
    client.query(np.zeros((80, 2)), min_revision=np.int64(0))
    least = {"min_revision": 0}
    assert transport.moments() == [{}, least, least | {"hold": True}, {"version": 1, "revision": 0}]


def test_a_query_starts_again_if_its_revision_is_gone(connect):
    def lose_it_once(_, number):
        return connect().edit(delete=["a"]) and problem(409, "conflict") if number == 2 else None

    found = connect(transport=Meddling(lose_it_once), chunk=1).query(np.zeros((3, 2)))
    assert (found.revision, found.lists("ids")) == (1, [["b"]] * 3)
    always = Meddling(lambda _, number: None if number % 2 else problem(409, "conflict"))
    with pytest.raises(ServerError, match="every attempt"):
        connect(transport=always, chunk=1, retries=2).query(np.zeros((3, 2)))
    assert len(always.requests) == 6


@pytest.mark.parametrize("servers", [1, 2])
def test_a_query_in_chunks_sees_one_revision_while_every_shape_keeps_moving(replicas, connect, servers):
    """At revision r, shape i is at (10 i, r). At least one edit comes between any two chunks."""
    mover, moved, stop, across = connect(), threading.Event(), threading.Event(), 10.0 * np.arange(200)

    def move(height):
        table = pa.table({"id": np.arange(200), "x": across, "y": np.full(200, height)})
        assert mover.edit(table).revision == height

    def keep_moving():
        for height in itertools.takewhile(lambda _: not stop.is_set(), itertools.count(3)):
            move(height)
            moved.set()

    def alternate(request, number):
        request.url = request.url.copy_with(port=replicas[number % servers].port)
        moved.clear()
        assert moved.wait(PATIENCE)

    mover.edit(delete=["a", "b"])
    move(2)
    client, points = connect(transport=Meddling(alternate), retries=0), np.column_stack([across, np.zeros(200)])
    (thread := threading.Thread(target=keep_moving)).start()
    try:
        first = client.query(points, min_revision=2)
        second = client.query(points, min_revision=first.revision + 3)
    finally:
        stop.set()
        thread.join()
    for found in (first, second):
        assert found.ids.ravel().tolist() == list(range(200))
        assert set(found.distances.ravel()) == {found.revision}
    assert second.revision >= first.revision + 3


def test_editing_loads_nothing_heavy(replicas, connect):
    code = (
        "import sys; from geocluster_service.client import Client;"
        "client = Client(*sys.argv[1:], trust_env=False, verify=False);"
        f"client.edit({START}, ['z'], ttl=900); client.get(['a']); client.shapes([0, 0, 1, 1]); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code, replicas[0].url, connect().index], text=True)
    assert not {"torch", "numba", "pyarrow"} & set(loaded.split())
