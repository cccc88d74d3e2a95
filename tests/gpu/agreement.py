"""The GPU worker gives the CPU's answers. `test_gpu` runs this on a GPU, and in numba-cuda's simulator."""

import gc
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import torch

from geocluster_core import DeviceError, Index, Shapes
from geocluster_core.devices import gpu_memory
from geocluster_core.search import placement
from geocluster_core.search.gpu import engine
from geocluster_service.builds.local import publish
from geocluster_service.store import Store
from tests.core.scenes import METRICS, probes, scatter, types_in
from tests.gpu import simulator
from tests.service import roads
from tests.service.processes import COMMAND, Launcher, eventually

SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"
POINTS = 8 if SIMULATED else 40_000
on_hardware = pytest.mark.skipif(SIMULATED, reason="needs a GPU")


@pytest.fixture(autouse=True)
def small_enough_to_simulate(monkeypatch):
    if SIMULATED:
        simulator.simulate(monkeypatch.setattr)


@pytest.fixture
def both(tmp_path):
    def load(shapes, **options):
        Index.build(shapes, device="cpu", **options).save(tmp_path / "index.gci")
        return [Index.load(tmp_path / "index.gci", device) for device in ("cpu", "cuda")]

    return load


def assert_same(cpu, gpu, points, **options):
    ask = Index.within if "radius" in options else Index.query
    ours, theirs = ask(cpu, points, **options), ask(gpu, points, **options)
    assert theirs.device == "cuda"
    np.testing.assert_allclose(theirs.distances, ours.distances, rtol=1e-9, atol=1e-7)
    # A GPU fuses multiplications with additions, so shapes that tie to rounding may swap there.
    same = theirs.rows == ours.rows
    assert same.all() if SIMULATED else same.mean() > 0.98
    for field in options.get("fields", ()):
        close = np.isclose(getattr(theirs, field), getattr(ours, field), atol=1e-6, equal_nan=True)[same]
        assert close.all() if SIMULATED else close.mean() > 0.98


@pytest.mark.parametrize("hollow", [False, True])
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dimensions", [2, 3])
def test_every_piece_and_metric(both, dimensions, metric, hollow):
    records = scatter(types_in(dimensions), dimensions, 22, lattice=hollow)
    cpu, gpu = both(Shapes.from_records(records), metric=metric, hollow=hollow)
    points = probes(cpu, POINTS)
    assert_same(cpu, gpu, points)
    assert_same(cpu, gpu, points[::4], k=22, signed=True)


def test_every_search_and_option(both):
    shapes = Shapes.from_records(scatter(["polyline"], 2, 60)).labelled(properties={"lane": np.arange(60) % 3})
    cpu, gpu = both(shapes)
    points = probes(cpu, POINTS)
    for options in (
        {"max_distance": 1.0},
        {"k": 3, "fields": ["closest", "part", "along"]},
        {"epsilon": 0.5, "metric": "l1"},
        {"mode": "learned", "probes": 2},
        {"radius": 15.0, "fields": ["part"]},
        {"where": {"lane": 1}, "exclude": cpu.query(points).ids[:, 0]},
        {"match": {"lane": np.arange(len(points)) % 4}},
    ):
        assert_same(cpu, gpu, points, **options)
    for count in (3, 0, 1, 4):
        np.testing.assert_array_equal(
            gpu.query(points[count : 2 * count]).rows, cpu.query(points[count : 2 * count]).rows
        )
    assert_same(*both(shapes, hidden_layers=1), points, mode="learned")


def test_the_earth(both):
    records = [
        {"type": "polygon", "rings": [[[179, 60], [-179.5, 60], [180, 60.5]]]},
        {"type": "point", "at": [178, 61]},
    ]
    cpu, gpu = both(Shapes.from_records(records, crs=4326, edges="geodesic"))
    points = np.concatenate([np.random.default_rng(0).normal([179.7, 60.2], 0.3, (POINTS, 2)), [[0, -60], [90, 0]]])
    assert_same(cpu, gpu, points, fields=["closest"])


def test_auto_races_the_devices_and_keeps_single_points_on_the_cpu():
    index = Index.build(Shapes.from_records(scatter(["segment"], 2, 30)))
    index.warm()
    assert (index.device, index.query([[0, 0]]).device) == ("cuda", "cpu")
    assert index.query(np.zeros((4 * placement.RACES[-1], 2))).device == "cuda"


def test_running_out_of_memory_fails_only_that_request(both, monkeypatch):
    cpu, gpu = both(Shapes.from_records(scatter(["segment"], 2, 30)))

    def full(*_):
        raise torch.OutOfMemoryError

    with monkeypatch.context() as patch:
        patch.setattr(engine.GpuEngine, "empty", full)
        with pytest.raises(DeviceError, match="out of memory"):
            gpu.query([[0, 0]], k=2)
    assert_same(cpu, gpu, probes(cpu, POINTS), k=2)


def test_a_server_gives_the_right_answers_to_concurrent_clients_across_a_swap(tmp_path):
    versions = {version: roads.Roads(40, seed=version) for version in (1, 2)}
    indexes = [Index.build(Shapes.from_records(each.records), device="cpu") for each in versions.values()]

    def keep_asking(client):
        """Until the second version has answered a few times. Returns the versions that answered."""
        seen = []
        with server.client() as http:
            while seen[-3:] != [2] * 3:
                points = roads.scatter(1 + client**3 * POINTS // 1000, seed=len(seen))
                response = http.post("/query", json={"points": points.tolist()})
                seen.append(response.json().get("version", 1))
                versions[seen[-1]].check(points, response)
        return seen

    with closing(Launcher(tmp_path)) as launcher, ThreadPoolExecutor(8) as clients:
        publish(Store(launcher.models), "default", indexes[0], 0.0)
        command = [sys.executable, "-m", simulator.__name__] if SIMULATED else COMMAND
        server = launcher.server(command=command, device="cuda")
        histories = clients.map(keep_asking, range(8))
        try:
            eventually(lambda: server.metric("batch_requests_sum") >= 16, 60)
        finally:
            publish(Store(launcher.models), "default", indexes[1], 0.0)
        assert {version for seen in histories for version in seen} == {1, 2}
        assert server.metric("batches_total", device="cuda") == server.metric("batches_total") > 0


@on_hardware
def test_a_tensor_gets_tensors_on_the_callers_stream(both):
    cpu, gpu = both(Shapes.from_records(scatter(["segment"], 2, 300)))
    points = probes(cpu, POINTS)
    with torch.cuda.stream(torch.cuda.Stream()):
        found = gpu.query(torch.tensor(points, device="cuda"))
        assert found.distances.is_cuda
        np.testing.assert_allclose(found.distances.cpu(), cpu.query(points).distances, atol=1e-9)


@on_hardware
def test_a_dropped_index_frees_its_memory(both):
    gc.collect()
    before = gpu_memory()
    cpu, gpu = both(Shapes.from_records(scatter(["segment"], 2, 300)))
    gpu.query(probes(cpu, 100))
    assert gpu_memory() > before
    del gpu
    gc.collect()
    assert gpu_memory() <= before
