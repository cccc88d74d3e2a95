"""The GPU worker gives the CPU's answers. `test_gpu` runs this on the hosted devices, and on a GPU if there is one."""

import gc
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch

from geocluster_core import DeviceError, Index, LimitError, Shapes, family
from geocluster_core.options import QueryOptions
from geocluster_core.query import placement
from geocluster_core.query.gpu import worker
from geocluster_core.runtime.devices import gpu_count, gpu_memory
from geocluster_core.search.gpu import compiler
from geocluster_core.search.gpu import driver as gpu_driver
from geocluster_core.search.gpu.driver import SORTED_FROM, GpuDriver
from tests.core.scenes import METRICS, holed_ball, probes, scatter, types_in
from tests.gpu import hosted
from tests.gpu.hosted import driver

HOSTED = hosted.folder() is not None
# Enough to be sorted. The slowest searches take fewer.
POINTS = SORTED_FROM
FEW = 500
on_hardware = pytest.mark.skipif(HOSTED, reason="needs torch's CUDA")
on_hosted = pytest.mark.skipif(not HOSTED, reason="looks inside the driver")


@pytest.fixture
def both(tmp_path):
    def load(shapes, **options):
        Index.build(shapes, device="cpu", **options).save(tmp_path / "index.gci")
        return [Index.load(tmp_path / "index.gci", device) for device in ("cpu", "cuda")]

    return load


@pytest.fixture(scope="module")
def segments():
    return Shapes.from_records(scatter(["segment"], 2, 300))


def assert_same(cpu, gpu, points, tolerance=0.0, **options):
    ask = Index.within if "radius" in options else Index.query
    ours, theirs = ask(cpu, points, **options), ask(gpu, points, **options)
    assert theirs.device == "cuda"
    for column in ("rows", "distances", *options.get("fields", ())):
        np.testing.assert_allclose(getattr(theirs, column), getattr(ours, column), rtol=0, atol=tolerance)


@pytest.mark.parametrize("hollow", [False, True])
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dimensions", [2, 3])
def test_every_piece_and_metric(both, dimensions, metric, hollow):
    records = scatter(types_in(dimensions), dimensions, 22, lattice=hollow)
    cpu, gpu = both(Shapes.from_records(records), metric=metric, hollow=hollow)
    assert_same(cpu, gpu, probes(cpu, 4 * FEW))
    assert_same(cpu, gpu, probes(cpu, FEW), k=22, signed=True, fields=["closest"])
    assert_same(cpu, gpu, probes(cpu, FEW), tolerance=1e-12, fields=["bearing", "side", "normal", "barycentric"])


@pytest.mark.parametrize("most", [None, 100, 2])
def test_every_search_and_option(both, monkeypatch, most):
    monkeypatch.setattr(worker, "CHUNK", POINTS + 1000)
    shapes = Shapes.from_records(scatter(["polyline"], 2, 60)).labelled(properties={"lane": np.arange(60) % 3})
    cpu, gpu = both(shapes, max_tree_pieces=most)
    points = probes(cpu, FEW if most == 2 else POINTS + 10_000)
    for options in (
        {},
        {"max_distance": 1.0},
        {"k": 3, "fields": ["closest", "part", "along"]},
        {"epsilon": 0.5, "metric": "l1"},
        {"mode": "learned", "probes": 2},
        {"radius": 9.0, "fields": ["part"]},
        {"where": {"lane": 1}, "exclude": cpu.query(points).ids[:, 0]},
        {"match": {"lane": np.arange(len(points)) % 4}},
    ):
        assert_same(cpu, gpu, points, **options)
    assert_same(cpu, gpu, points[:FEW], k=100, fields=["part"])
    assert_same(*both(shapes, hidden_layers=1), points[:FEW], mode="learned")


@pytest.mark.parametrize("most", [None, 120])
def test_every_crowded_list_and_large_k(both, segments, monkeypatch, most):
    monkeypatch.setattr(gpu_driver, "MOST_ENTRIES", 5000)
    cpu, gpu = both(segments, max_tree_pieces=most)
    for options in ({"k": 70}, {"radius": 25.0, "fields": ["closest"]}):
        assert_same(cpu, gpu, probes(cpu, FEW), **options)
    with pytest.raises(LimitError):
        gpu.run(gpu.prepare(probes(cpu, FEW), {"radius": 25.0}), max_results=1000)


@pytest.mark.parametrize("most", [None, 5])
def test_every_option_after_edits_and_with_no_trees(both, most):
    records = [record | {"id": row} for row, record in enumerate(scatter(["triangle", "mesh", "convex"], 3, 150))]
    cpu, gpu = both(Shapes.from_records(records[:120]), hollow=True, effort="quick", max_tree_pieces=most and 200)
    points, changes = probes(cpu, FEW // 2), {row: {"open": row % 2 == 0} for row in range(1, 30, 3)}
    edits = [{"delete": range(0, 60, 3)}, {"put": records[110:]}, {"patch": changes}, {"delete": range(150)}]
    asked = [{}, {"k": 3, "signed": True, "fields": ["closest"]}, {"radius": 2.0}, {"k": 70}, {"mode": "learned"}]
    for edit in edits:
        cpu, gpu = cpu.edited(**edit), gpu.edited(**edit)
        for options in asked + [{"where": {"open": True}}] * ("patch" in edit):
            assert_same(cpu, gpu, points, **options)
    assert not gpu.forest.trees


def test_open_and_solid_meshes(both):
    cpu, gpu = both(Shapes.concat([Shapes.mesh(*holed_ball(seed)) for seed in range(12)]), solid=True)
    for options in ({}, {"k": 3, "signed": True, "fields": ["closest"]}, {"radius": -0.1, "signed": True}):
        assert_same(cpu, gpu, probes(cpu, FEW), **options)


def test_every_value_for_each_point(both):
    lines = Shapes.from_records(scatter(["polyline"], 2, 60)).labelled(properties={"oneway": np.arange(60) % 3 - 1})
    cpu, gpu = both(lines)
    points = probes(cpu, FEW)
    numbers = np.linspace(0, 9, len(points))
    for options in (
        {"max_distance": numbers},
        {"radius": numbers},
        {"exclude": cpu.query(points, 3).rows},
        {"heading": 40 * numbers, "oneway": "oneway", "fields": ["side", "origin"]},
    ):
        assert_same(cpu, gpu, points, **options)
    assert_same(cpu, gpu, points, tolerance=1e-12, fields=["bearing"])


@pytest.mark.parametrize("most", [None, 30])
def test_every_search_with_shapes(both, monkeypatch, most):
    monkeypatch.setattr(worker, "CHUNK", 100)
    asked = scatter(types_in(2), 2, 60, seed=1)
    cpu, gpu = both(
        Shapes.from_records(scatter(types_in(2), 2, 90)), effort="quick", hollow=bool(most), max_tree_pieces=most
    )
    for options in ({}, {"k": 3, "metric": "l1", "fields": ["origin", "closest"]}, {"k": 70}, {"radius": 30.0}):
        assert_same(cpu, gpu, asked, **options)
    np.testing.assert_array_equal(gpu.pairs(2.0).rows, cpu.pairs(2.0).rows)


def test_every_shape_in_space_and_on_the_earth(both):
    cpu, gpu = both(Shapes.from_records(scatter(types_in(3), 3, 33, scale=4)), effort="quick", solid=True)
    asked = scatter(
        types_in(3), 3, 400, seed=1, scale=0.1, shift=cpu.get([types_in(3).index("mesh")])[0]["vertices"][0]
    )
    assert_same(cpu, gpu, asked, k=3, metric="linf")
    cpu, gpu = both(Shapes.from_records(scatter(["polygon", "ball"], 2, 20, scale=0.01), 4326), effort="quick")
    assert_same(cpu, gpu, scatter(["polyline", "capsule"], 2, 20, seed=1, scale=0.01), tolerance=1e-6, k=3)


def test_every_size_of_graph(both, segments):
    cpu, gpu = both(segments)
    points = probes(cpu, POINTS)[::-1]
    gpu.query(points[:FEW], epsilon=10.0)
    for count in (FEW, 3, 0, 1, 257, worker.LARGEST_GRAPH, worker.LARGEST_GRAPH + 1):
        assert_same(cpu, gpu, points[:count])
    assert not HOSTED or driver.graph_launches[0] >= 5


def test_the_earth(both):
    records = [
        {"type": "polygon", "rings": [[[179, 60], [-179.5, 60], [180, 60.5]]]},
        {"type": "point", "at": [178, 61]},
        {"type": "ball", "center": [179.6, 60.3], "radius": 9000},
        {"type": "capsule", "a": [179.5, 59.8], "b": [-179.8, 59.9], "radius": 4000},
    ]
    cpu, gpu = both(shapes := Shapes.from_records(records, crs=4326, edges="geodesic"))
    points = np.concatenate([np.random.default_rng(0).normal([179.7, 60.2], 0.3, (FEW, 2)), [[0, -60], [90, 0]]])
    # Each device has sines of its own.
    assert_same(cpu, gpu, points, tolerance=1e-6, fields=["closest", "bearing"])
    assert_same(*both(shapes, max_tree_pieces=40), points, tolerance=1e-6)
    assert_same(cpu, gpu, points, tolerance=1e-6, k=2, signed=True)


def test_a_family(both):
    @family(dimensions=2, parameters=2, true_distance=True, metric="l1")
    def crossroads(shape, point):
        return abs(point[0] - shape[0]) + abs(point[1] - shape[1])

    cpu, gpu = both(Shapes.custom(crossroads, [[0, 0], [3, 1], [9, 9]]), metric="l1", effort="quick")
    assert_same(cpu, gpu, np.random.default_rng(0).uniform(0, 9, (FEW, 2)), k=2)


def test_threads_share_indexes_while_others_are_warmed_and_dropped(both, segments, tmp_path):
    cpu, gpu = both(segments)
    points = probes(cpu, FEW)

    def work(turn):
        fresh = Index.load(tmp_path / "index.gci", "cuda")
        fresh.warm()
        for index in (fresh, gpu):
            assert_same(cpu, index, points[: 20 * turn + 1])

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(work, range(40)))


@pytest.mark.skipif(gpu_count() < 2, reason="needs two GPUs")
def test_an_index_uses_its_own_gpu_whatever_the_thread_used_last(both, segments, tmp_path):
    cpu, first = both(segments)
    second, points = Index.load(tmp_path / "index.gci", torch.device("cuda:1")), probes(cpu, FEW)
    assert second.device == "cuda:1"
    for number, index in [(1, second), (0, first), (1, second)]:
        before = driver.launches[number], driver.graph_launches[number]
        for k in (1, 2):
            assert_same(cpu, index, points, k=k)
        assert not HOSTED or min(driver.launches[number] - before[0], driver.graph_launches[number] - before[1]) > 0
    with pytest.raises(DeviceError, match="the last GPU is cuda:"):
        Index.load(tmp_path / "index.gci", f"cuda:{gpu_count()}")


def test_auto_opens_the_gpu_only_once_the_cpu_has_spent_as_long(segments, monkeypatch):
    index, many = Index.build(segments), np.zeros((4 * placement.RACES[-1], 2))
    assert (index.device, index.query(many).device) == ("cuda", "cpu")
    monkeypatch.setattr(placement, "OPENING_SECONDS", 0.0)
    assert (index.query(many).device, index.query([[0, 0]]).device) == ("cuda", "cpu")


@on_hosted
def test_auto_leaves_a_full_gpu_unused(segments):
    index = Index.build(segments)
    with hosted.fault("full"), pytest.warns(UserWarning, match="out of memory"):
        index.warm()
    assert (index.device, index.query(np.zeros((4 * placement.RACES[-1], 2))).device) == ("cpu", "cpu")


@on_hosted
@pytest.mark.parametrize(("fault", "message"), [("full", "out of memory"), ("lost", "the GPU failed")])
def test_the_drivers_errors_are_device_errors(both, segments, fault, message):
    cpu, gpu = both(segments)
    with hosted.fault(fault), pytest.raises(DeviceError, match=message):
        gpu.query([[0, 0]], k=2)
    assert_same(cpu, gpu, probes(cpu, FEW), k=2)


def test_running_out_of_memory_fails_only_that_request(both, segments, monkeypatch):
    cpu, gpu = both(segments)

    def full(*_):
        raise torch.OutOfMemoryError

    with monkeypatch.context() as patch:
        patch.setattr(GpuDriver, "empty", full)
        with pytest.raises(DeviceError, match="out of memory"):
            gpu.query([[0, 0]], k=2)
    assert_same(cpu, gpu, probes(cpu, FEW), k=2)


def test_after_a_warm_a_second_process_compiles_nothing_and_a_damaged_kernel_is_replaced(both, segments, tmp_path):
    both(segments)[1].warm()
    script = f"""
import sys, numpy as np
from geocluster_core import Index
from geocluster_core.search.gpu import compiler
to_ptx = compiler.to_ptx
compiler.to_ptx = lambda entry, *rest: print(entry.__name__) or to_ptx(entry, *rest)
index, points = Index.load(sys.argv[1], "cuda"), np.zeros(({POINTS}, 2))
index.query(points, fields=["part"]), index.query(points, mode="learned"), index.within(points, 1, signed=True)
"""

    def compiled():
        return subprocess.check_output([sys.executable, "-c", script, tmp_path / "index.gci"], text=True).split()

    assert compiled() == []
    for path in compiler.folder().glob("count_buckets-*"):
        path.write_bytes(path.read_bytes()[:-9])
    assert compiled() == ["count_buckets"]


def test_a_tensor_gets_tensors(both, segments):
    cpu, gpu = both(segments)
    points = probes(cpu, POINTS)
    tensor = torch.tensor(points, device="cpu" if HOSTED else "cuda")
    found = gpu.run(replace(gpu.prepare(points, QueryOptions(k=2)), points=tensor))
    assert found.distances.device == tensor.device
    np.testing.assert_array_equal(found.distances.cpu(), cpu.query(points, k=2).distances)


@on_hardware
def test_a_tensor_is_searched_on_the_callers_stream(both, segments):
    cpu, gpu = both(segments)
    points = probes(cpu, POINTS)
    with torch.cuda.stream(torch.cuda.Stream()):
        found = gpu.query(torch.tensor(points, device="cuda"))
        del gpu
        np.testing.assert_array_equal(found.distances.cpu(), cpu.query(points).distances)


@on_hardware
def test_a_dropped_index_frees_its_memory(both, segments):
    gc.collect()
    before = torch.cuda.memory_allocated()
    cpu, gpu = both(segments)
    gpu.query(probes(cpu, 100))
    assert gpu_memory() > before
    del gpu
    gc.collect()
    assert gpu_memory() <= before


@on_hardware
def test_training_on_the_gpu_gives_an_exact_index(segments):
    with torch.autocast("cuda"):
        gpu = Index.build(segments, device="cuda")
    cpu = Index.build(segments, device="cpu")
    assert_same(cpu, gpu, probes(cpu, POINTS))
