"""Descent, walk and brute force give the same answer, bit for bit."""

import numpy as np
import pytest
import trimesh

from geocluster_core import Index, Shapes
from geocluster_core.inspect.evaluate import descent_share
from geocluster_core.search.tree import BIAS, LINKS
from tests.core.scenes import METRICS, build, by_brute_force, by_walk, probes, scatter, types_in


def assert_agreement(index, points):
    descended, walked = index.query(points, fields=["part"]), by_walk(index, points, fields=["part"])
    rows, distances = by_brute_force(index, points)
    for found in (descended, walked):
        np.testing.assert_array_equal(found.distances, distances)
        np.testing.assert_array_equal(found.rows, rows)
    np.testing.assert_array_equal(descended.part, walked.part)
    for handful in (slice(0, 1), slice(1, 8), slice(-5, None)):
        found = index.query(points[handful])
        np.testing.assert_array_equal(found.distances, distances[handful])
        np.testing.assert_array_equal(found.rows, rows[handful])


def on_region_boundaries(index, count):
    """Points on a plane of some critic, and a rounding error to either side."""
    random, (frame, _, _, critics, *_) = np.random.default_rng(2), index.forest.proofs[0]
    critics = critics[random.integers(len(critics), size=count), :LINKS].astype(float)
    planes = critics[np.arange(count), random.integers(LINKS, size=count)]
    planes = planes[np.isfinite(planes[:, BIAS]) & planes[:, :BIAS].any(axis=1)]
    normals = planes[:, : index.info.dimensions]
    local = (random.uniform(*index.info.bounds, normals.shape) - frame.origin) * frame.scale
    local -= normals * (((normals * local).sum(axis=1) + planes[:, BIAS]) / (normals**2).sum(axis=1))[:, None]
    points = local / frame.scale + frame.origin
    return np.concatenate([points, np.nextafter(points, np.inf), np.nextafter(points, -np.inf)])


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("dimensions", "kind"), [(axes, kind) for axes in (2, 3) for kind in types_in(axes)])
def test_searches_agree_for_each_type_and_metric(dimensions, kind, metric):
    index = build(scatter([kind], dimensions, 40), metric=metric)
    assert descent_share(index, probes(index, 200)[:200]) > 0.5
    assert_agreement(index, np.concatenate([probes(index, 300), on_region_boundaries(index, 60)]))


@pytest.mark.parametrize("hollow", [False, True])
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dimensions", [2, 3])
def test_searches_agree_on_a_lattice_full_of_ties(dimensions, metric, hollow):
    records = [each for seed in range(5) for each in scatter(types_in(dimensions), dimensions, 22, seed, lattice=True)]
    index = build(records, metric=metric, hollow=hollow)
    points = np.round(2 * probes(index, 1200)) / 2
    assert_agreement(index, points)
    distances = index.query(points, k=2).distances
    assert (distances[:, 0] == distances[:, 1]).sum() > 5


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e-3, 5e6), (1, -1e9), (1e9, 0)])
@pytest.mark.parametrize("dimensions", [2, 3])
def test_searches_agree_at_any_scale(dimensions, scale, shift):
    index = build(scatter(types_in(dimensions), dimensions, 120, scale=scale, shift=shift))
    assert_agreement(index, np.concatenate([probes(index, 400), on_region_boundaries(index, 100)]))


def test_searches_agree_when_one_index_spans_eighteen_orders_of_magnitude():
    random = np.random.default_rng(0)
    ends = random.normal(size=(2, 600, 2)) * np.logspace(-9, 9, 600)[:, None]
    points = random.normal(size=(900, 2)) * np.logspace(-9, 9, 900)[:, None]
    assert_agreement(Index.build(Shapes.segments(*ends)), points)


def test_searches_agree_among_heavily_overlapping_solids():
    records = [shape for seed in range(12) for shape in scatter(["polygon", "ball", "box"], 2, 9, seed)]
    index = build(records)
    assert_agreement(index, probes(index, 3000))


def test_searches_agree_from_inside_a_circle():
    angles = np.linspace(0, 2 * np.pi, 1500, endpoint=False)
    index = Index.build(Shapes.points(np.column_stack([np.cos(angles), np.sin(angles)])))
    assert_agreement(index, np.random.default_rng(0).normal(size=(400, 2)) * np.logspace(-12, 0, 400)[:, None])


@pytest.mark.parametrize("squash", [1, 1e-7])
def test_searches_agree_around_a_fine_mesh_in_large_regions(squash):
    mesh = trimesh.creation.icosphere(4)
    vertices = mesh.vertices * (1 + 0.25 * np.sin(4 * mesh.vertices).prod(axis=1, keepdims=True)) * (1, 1, squash)
    index = Index.build(Shapes.mesh(vertices, mesh.faces), memory_budget=400_000)
    points = np.concatenate([probes(index, 20_000), on_region_boundaries(index, 2000), vertices])
    assert descent_share(index, points) > 0.5
    descended, walked = index.query(points, fields=["part"]), by_walk(index, points, fields=["part"])
    np.testing.assert_array_equal(descended.distances, walked.distances)
    np.testing.assert_array_equal(descended.part, walked.part)


@pytest.mark.parametrize("metric", ["l2", "linf"])
def test_points_far_from_a_mesh_descend_and_agree(metric):
    mesh = trimesh.creation.icosphere(2)
    vertices = 1e4 + mesh.vertices * (1 + 0.25 * np.sin(4 * mesh.vertices).prod(axis=1, keepdims=True))
    index = Index.build(Shapes.mesh(vertices, mesh.faces), metric=metric, memory_budget=2_000_000)
    directions = trimesh.unitize(np.random.default_rng(0).normal(size=(6000, 3)))
    points = 1e4 + directions * np.geomspace(2, 30, 6000)[:, None]
    assert descent_share(index, points) > 0.9
    assert_agreement(index, np.concatenate([points, np.round(points), 1e4 + 100 * directions[:50]]))


def test_a_hundred_thousand_identical_shapes_tie_to_the_first():
    index = Index.build(Shapes.segments(np.zeros((100_000, 2)), [3, 4]))
    points = probes(index, 8)
    assert_agreement(index, points)
    assert (index.query(points, k=3).rows == [0, 1, 2]).all()


@pytest.mark.parametrize("budget", [0, 3_000, 40_000])
def test_any_memory_budget_is_kept_and_leaves_a_correct_index(budget):
    index = build(scatter(["segment"], 2, 1500), memory_budget=budget)
    (tree,), (proof,) = index.forest.trees, index.forest.proofs
    added = proof.critics.nbytes - tree.critics.nbytes + proof.shortlists.nbytes + proof.grid.entries.nbytes
    assert added <= budget + 1100
    assert_agreement(index, probes(index, 300))


def test_lines_that_share_a_vertex_or_an_edge_tie_to_the_lower_row():
    a, b, c = [0.1, 0.7], [3.3, 1.9], [-2.2, 4.1]
    for lines in ([[a, b], [b, a]], [[b, a], [a, b]], [[c, a], [a, b]], [[a, b], [c, a]]):
        index = build([{"type": "polyline", "points": line} for line in lines])
        points = np.random.default_rng(0).normal([0, -3], 0.1, (50, 2))
        assert (index.query(points).rows == 0).all()


def test_centimetres_decide_at_utm_coordinates():
    lines = [[[400_000, 6_000_000 + y], [400_020, 6_000_000 + y]] for y in (0.03, 0.05)]
    found = build([{"type": "polyline", "points": line} for line in lines]).query([[400_007, 6_000_000.041]])
    assert found.rows[0, 0] == 1
    assert found.distances[0, 0] == pytest.approx(0.009, abs=1e-8)


@pytest.mark.parametrize("options", [{"k": 4}, {"max_distance": 1.0}, {"k": 2, "metric": "l1", "max_distance": 3}])
def test_a_few_points_get_the_answers_of_a_large_batch(options):
    index = Index.build(Shapes.from_records(scatter(["polyline"], 2, 300)))
    points = probes(index, 600)
    whole = index.query(points, **options)
    for few in (slice(0, 1), slice(-30, None)):
        found = index.query(points[few], **options)
        np.testing.assert_array_equal(found.rows, whole.rows[few])
        np.testing.assert_array_equal(found.distances, whole.distances[few])


def test_a_points_answer_does_not_depend_on_its_batch_or_the_threads():
    index = Index.build(Shapes.from_records(scatter(["polyline"], 2, 300)), threads=3)
    points = probes(index, 20_000)
    for k in (1, 3):
        whole = index.query(points, k=k)
        alone = [index.query(point, k=k).distances[0] for point in points[::500]]
        np.testing.assert_array_equal(whole.distances[::500], alone)
