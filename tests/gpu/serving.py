"""A real server on the GPU. `test_gpu` runs this as it does `agreement`."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import igl
import numpy as np
import pytest
import trimesh

from tests.gpu import hosted
from tests.service import roads
from tests.service.processes import PATIENCE, Launcher, eventually

CLIENTS = 64


@pytest.fixture
def launch(tmp_path):
    with closing(Launcher(tmp_path)) as launcher:
        yield launcher


def test_uploads_answer_many_clients_across_a_swap(launch):
    versions, mesh = {number: roads.Roads(40, seed=number) for number in (1, 2)}, trimesh.creation.torus(3, 1)
    server, swapped = launch.server(device="cuda"), threading.Event()
    server.upload("roads", versions[1].records, effort="standard").raise_for_status()
    record = {"type": "mesh", "vertices": mesh.vertices.tolist(), "faces": mesh.faces.tolist()}
    server.upload("ring", [record]).raise_for_status()

    def keep_asking(client):
        """Returns the versions of the roads that answered."""
        seen, random = set(), np.random.default_rng(client)
        with server.client() as http:
            while 2 not in seen and not swapped.wait(1 if seen else 0):
                points = roads.scatter(1 + client**2 // 8, seed=random.integers(2**32))
                response = http.post("/query", json={"index": "roads", "points": points.tolist()})
                seen.add(version := response.json().get("version", 1))
                versions[version].check(points, response)
                points = random.uniform(-5, 5, (1 + client, 3))
                answer = http.post("/query", json={"index": "ring", "points": points.tolist()}).json()
                squares = igl.point_mesh_squared_distance(points, mesh.vertices, mesh.faces)[0]
                np.testing.assert_allclose(np.ravel(answer["distances"]), np.sqrt(squares), atol=1e-12)
        return seen

    with ThreadPoolExecutor(CLIENTS) as clients:
        histories = clients.map(keep_asking, range(CLIENTS), timeout=PATIENCE)
        try:
            eventually(lambda: server.metric("batch_requests_sum") >= 2 * CLIENTS, 60)
            server.upload("roads", versions[2].records).raise_for_status()
            assert set.union(*histories) == {1, 2}
        finally:
            swapped.set()
    far = {"type": "segment", "id": "far", "a": [-900, 3], "b": [-900, 4]}
    server.http.post("/index/roads/shapes", json={"put": [far], "delete": ["2-0"]}).raise_for_status()
    assert server.query("roads", [[-900, 0]], k=99).json()["ids"][0][0] == "far"
    assert "2-0" not in server.query("roads", [[0, 0]], k=99).json()["ids"][0]
    assert server.metric("batches_total", device="cuda") == server.metric("batches_total") > 0


@pytest.mark.skipif(hosted.folder() is None, reason="injects faults in the driver")
def test_a_full_gpu_is_a_503_and_a_lost_one_stops_the_server(launch):
    town, points = roads.Roads(40), roads.scatter(5)
    town.publish(launch.models, "roads")
    server = launch.server(device="cuda")
    with hosted.fault("full"):
        roads.assert_problem(server.query("roads", points, k=2), 503, "device_error", "out of memory")
        town.publish(launch.models, "more")
        roads.assert_problem(server.query("more", points), 503, "index_unavailable", "out of memory")
        assert server.http.get("/healthz").status_code == 200
    town.check(points, server.query("roads", points))
    with hosted.fault("lost"):
        assert server.child.wait(30) == 1
    assert "error: the GPU is lost" in server.log.read_text()
