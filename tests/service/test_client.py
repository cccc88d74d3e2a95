import asyncio
import json
import subprocess
import sys
import time
from contextlib import closing

import httpx
import numpy as np
import pytest

from geocluster_core import Index, InputError, LimitError, Shapes
from geocluster_service.client import AsyncClient, Client, ServerError
from geocluster_service.packing import MEDIA_TYPE, pack
from tests.service.processes import PATIENCE, Launcher
from tests.service.roads import assert_problem, publish, scatter

KEY = "a-key-for-tests"
POINTS = scatter(500)
# As text, the first two would be the same. The last does not fit in 64 bits with a sign.
ODD_IDS = [7, "7", "<b>é</b>", 2**63 + 1]


@pytest.fixture(scope="module")
def shapes(roads):
    return Shapes.from_records(roads.records).labelled([*ODD_IDS, *roads.ids[len(ODD_IDS) :].tolist()])


@pytest.fixture(scope="module")
def local(shapes):
    return Index.build(shapes, effort="quick")


@pytest.fixture(scope="module")
def strict(tmp_path_factory, shapes):
    """A server with a key, which takes less at once than the tests ask."""
    with closing(Launcher(tmp_path_factory.mktemp("client"))) as launcher:
        publish(launcher.models, "roads", shapes)
        yield launcher.server(api_key=KEY, max_points=200, max_results=2000)


@pytest.fixture
def connect(strict):
    clients = []

    def client(index="roads", **options):
        options = {"api_key": KEY, "timeout": PATIENCE, "trust_env": False, "verify": False} | options
        clients.append(Client(strict.url, index, **options))
        return clients[-1]

    yield client
    for each in clients:
        each.close()


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(time, "sleep", taken.append)
    return taken


class Flaky(httpx.HTTPTransport):
    """Gives each of `mishaps` in turn, raising those that are errors, and then reaches the server."""

    def __init__(self, *mishaps):
        super().__init__(verify=False)
        self.mishaps = list(mishaps)

    def handle_request(self, request):
        mishap = self.mishaps.pop(0) if self.mishaps else None
        if isinstance(mishap, Exception):
            raise mishap
        return mishap or super().handle_request(request)


def busy(retry_after):
    problem = {"code": "overloaded", "status": 503, "title": "Service Unavailable", "detail": "too much"}
    return httpx.Response(503, headers={"retry-after": retry_after}, json=problem)


def assert_same(remote, expected):
    assert (type(remote), len(remote), remote.exact) == (type(expected), len(expected), expected.exact)
    for name in ("rows", "distances", "ids", "properties", "closest", "part", "along", "offsets"):
        np.testing.assert_array_equal(getattr(remote, name, None), getattr(expected, name, None), strict=True)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"k": 30, "fields": ["closest", "part", "along", "properties"]},
        {"k": 4, "max_distance": 20, "fields": ["properties"]},
        {"k": 2, "where": {"kind": ["road", "path"], "width": {"gte": np.int64(3)}}, "metric": "l1"},
        {"mode": "learned", "probes": 2},
        {"k": 300, "exclude": [7, "7", None, "0-9"] * 125, "match": {"width": np.arange(500) % 2}},
    ],
)
def test_a_query_in_chunks_gives_what_a_local_index_gives(connect, local, options):
    assert_same(connect().query(POINTS, **options), local.query(POINTS, **options))


@pytest.mark.parametrize("radius", [0, 25, 200])
def test_a_radius_query_gives_what_a_local_index_gives(connect, local, radius):
    options = {"radius": radius, "fields": ["closest", "properties"]}
    assert_same(connect().within(POINTS, **options), local.within(POINTS, **options))


@pytest.mark.parametrize("points", [[], [3, 4], [[3, 4]], POINTS[::7, ::-1], POINTS.astype(np.float32)])
def test_points_may_have_any_form_that_a_local_index_takes(connect, local, points):
    assert_same(connect().query(points), local.query(points))


def test_a_result_has_the_unit_of_its_index(strict, connect):
    publish(strict.models, "feet", Shapes.segments([[1e6, 2e5]], [[1e6, 3e5]], crs="EPSG:2263"))
    client, points = connect("feet", chunk=1), [[1e6, 1e5]] * 2
    assert client.query(points).unit == client.within(points, 1).unit == "US survey foot"
    assert connect().query(POINTS).unit is None


def test_ids_keep_their_types(connect, roads):
    found = connect().query([record["points"][1] for record in roads.records[:4]])
    assert found.lists("ids") == [[id] for id in ODD_IDS]


@pytest.mark.parametrize(
    ("points", "options"),
    [
        (np.where(np.arange(500)[:, None] == 432, np.nan, POINTS), {}),
        ([[1, 2, 3]], {}),
        (POINTS, {"k": 0}),
        (POINTS, {"radius": 3}),
        (POINTS, {"exclude": [1, 2]}),
        (POINTS, {"where": {"colour": "red"}}),
    ],
)
def test_bad_input_raises_what_a_local_index_raises(connect, local, points, options):
    with pytest.raises(InputError) as expected:
        local.query(points, **options)
    with pytest.raises(InputError) as remote:
        connect().query(points, **options)
    assert str(remote.value) == str(expected.value)


def test_one_point_past_a_limit_is_a_limit_error(connect):
    with pytest.raises(LimitError, match="max_results"):
        connect().query(POINTS, k=2001)


def test_the_async_client_answers_many_tasks_at_once(strict, local):
    async def ask():
        async with AsyncClient(strict.url, "roads", api_key=KEY, trust_env=False, verify=False) as client:
            return await asyncio.gather(*(client.query(POINTS, k) for k in (1, 2, 3)), client.describe())

    *results, description = asyncio.run(ask())
    for k, result in enumerate(results, 1):
        assert_same(result, local.query(POINTS, k))
    assert description.info == local.info


def test_an_index_is_built_replaced_rolled_back_and_deleted(strict, connect, roads, tmp_path):
    client, reports = connect("new", transport=Flaky(busy("0"))), []
    (file := tmp_path / "lines.CSV").write_text('id,wkt\nlane,"LINESTRING (0 0, 9 0)"\n')
    first = client.build(file, lambda *report: reports.append(report), effort="quick", hollow=True)
    assert (first.version, first.info.hollow) == (1, True)
    assert (reports[0], reports[-1]) == (("uploading", 0.0), ("done", 1.0))
    assert len(reports) > 2

    async def replace():
        async with AsyncClient(strict.url, "new", api_key=KEY, trust_env=False, verify=False) as other:
            return await other.build(roads.records, effort="quick")

    assert asyncio.run(replace()).info.shapes == len(roads.records)
    assert client.roll_back().version == 1
    assert client.query([4, 3]).lists("ids") == [["lane"]]
    client.delete()
    assert "new" not in [description.name for description in client.indexes()]
    with pytest.raises(InputError, match="no index named 'new'"):
        client.query([4, 3])


def test_a_failed_build_raises_its_cause(connect, tmp_path):
    (file := tmp_path / "table.csv").write_text("name,size\nfirst,3\n")
    with pytest.raises(InputError, match="name"):
        connect("bad").build(file, effort="quick")


def test_a_query_never_mixes_two_versions(strict, connect):
    def swap_once(_):
        if not swapped:
            swapped.append(publish(strict.models, "moving", Shapes.segments([[0, 0]], [[1, 0]]).labelled(["new"])))
            strict.http.get("/index/moving")

    swapped = []
    publish(strict.models, "moving", Shapes.segments([[0, 0]], [[0, 1]]).labelled(["old"]))
    found = connect("moving", chunk=100, event_hooks={"response": [swap_once]}).query(POINTS)
    assert set(found.ids.ravel()) == {"old"}
    assert connect("moving").query([0, 0]).lists("ids") == [["new"]]


def test_a_wrong_key_is_not_retried(connect, pauses):
    with pytest.raises(ServerError) as error:
        connect(api_key="wrong").query(POINTS)
    assert (error.value.code, pauses) == ("unauthorized", [])


def test_retries_back_off_and_wait_as_long_as_they_are_told(connect, local, pauses):
    soon = time.strftime("%a, %d %b %Y %H:%M:%S GMT", time.gmtime(time.time() + 50))
    transport = Flaky(httpx.ReadError("reset"), httpx.Response(502), busy("7"), busy(soon))
    assert_same(connect(transport=transport).query(POINTS), local.query(POINTS))
    assert len(pauses) == 4
    assert pauses[0] < pauses[1] < 7 <= pauses[2] < 9 < pauses[3]


@pytest.mark.parametrize(("mishaps", "waits"), [([busy("1")] * 3, 2), ([busy("3600")], 0)])
def test_retries_end_with_the_servers_reason(connect, pauses, mishaps, waits):
    with pytest.raises(ServerError, match="too much") as error:
        connect(transport=Flaky(*mishaps), retries=2).query(POINTS)
    assert (error.value.code, len(pauses)) == ("overloaded", waits)


def test_a_change_that_may_have_happened_is_not_sent_again(connect, pauses):
    with pytest.raises(ServerError, match="reset"):
        connect(transport=Flaky(httpx.ConnectError("refused"), httpx.ReadError("reset"))).roll_back()
    assert len(pauses) == 1


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"not safetensors",
        pack({"index": "roads", "points": []}, {"points": POINTS})[:-1],
        pack({"index": "roads", "points": []}, {}),
        pack({"index": "roads", "points": []}, {"points": POINTS[0]}),
        pack({"index": "roads", "points": []}, {"points": POINTS[:9] > 0}),
        pack({"index": "roads", "points": [[1, 2]]}, {"points": POINTS[:9]}),
        pack({"index": "roads", "points": []}, {"points": np.zeros((9, 0))}),
    ],
    ids=range(8),
)
def test_a_malformed_packed_body_is_refused(strict, body):
    response = strict.http.post("/query", content=body, headers={"content-type": MEDIA_TYPE})
    assert_problem(response, 422, "invalid_input")


def test_importing_the_client_loads_nothing_heavy():
    code = "import json, sys, geocluster_service.client; print(json.dumps(list(sys.modules)))"
    loaded = json.loads(subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout)
    assert not {"torch", "numba", "fastapi", "pydantic", "pyarrow"} & set(loaded)
