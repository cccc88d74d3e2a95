"""Every kind of shape against every kind, beside support functions, shapely, FCL and a linear program."""

from itertools import product

import fcl
import numpy as np
import pytest
import shapely
import trimesh
from scipy.optimize import linprog

from tests.core import pair_oracle, pair_scenes
from tests.core.pair_oracle import ORDERS, ROUND, from_point, shape_of
from tests.core.scenes import METRICS, build

# As shares of the shapes' size.
FLAT_ERROR, ROUND_ERROR = 1e-10, 1e-8
BUILDS = [(2, {}), (2, {"hollow": True}), (3, {}), (3, {"hollow": True}), (3, {"solid": True})]
each_build = pytest.mark.parametrize(("dimensions", "options"), BUILDS, ids=str)


def by_row(found, name="distances"):
    """A column of an answer that lists every shape, in the order of their rows."""
    assert (found.rows >= 0).all()
    return getattr(found, name)[np.arange(len(found))[:, None], found.rows.argsort(axis=1)]


def measured(queries, targets, metric="l2", **options):
    return by_row(build(targets, effort="quick", **options).query(queries, len(targets), metric=metric))


def assert_proven(queries, targets, metric, options, size=1.0, zero=0.0):
    """Each distance is the oracle's, and lies between a point of each shape. Returns the oracle's."""
    index = build(targets, effort="quick", **options)
    found = index.query(queries, len(targets), metric=metric, fields=["origin", "closest"])
    distances, origins, closest = (by_row(found, name) for name in ("distances", "origin", "closest"))
    ones, others = [shape_of(query, zero) for query in queries], [shape_of(t, zero, **options) for t in targets]
    expected = np.array([[pair_oracle.distance(one, other, metric) for other in others] for one in ones])
    for query, target in np.ndindex(expected.shape):
        pair, at = (queries[query], targets[target]), (query, target)
        errors = {
            "distance": abs(distances[at] - expected[at]),
            "span": abs(distances[at] - np.linalg.norm(origins[at] - closest[at], ORDERS[metric])),
            "origin": from_point(origins[at] - zero, ones[query]),
            "closest": from_point(closest[at] - zero, others[target]),
        }
        share = ROUND_ERROR if any(shape["type"] in ROUND for shape in pair) else FLAT_ERROR
        assert np.max([*errors.values()]) <= share * size + 8 * np.spacing(np.max(zero)), (errors, pair)
    return expected


@each_build
@pytest.mark.parametrize("scene", pair_scenes.SCENES)
def test_each_distance_is_proven_from_below_and_above(scene, dimensions, options):
    """The metrics take turns, so that each meets every scene and every build."""
    turn = pair_scenes.SCENES.index(scene) + BUILDS.index((dimensions, options))
    queries, targets = scene(np.random.default_rng(turn), dimensions)
    assert assert_proven(queries, targets, METRICS[turn % 3], options).any()


@each_build
@pytest.mark.parametrize("metric", METRICS)
def test_shapes_that_touch_on_a_lattice_are_at_exactly_zero(metric, dimensions, options):
    queries, targets = pair_scenes.lattice(np.random.default_rng(METRICS.index(metric)), dimensions)
    touching = assert_proven(queries, targets, metric, options) < 1e-11
    index = build(targets, effort="quick", **options)
    np.testing.assert_array_equal(by_row(index.query(queries, len(targets), metric=metric)) == 0, touching)
    assert index.within(queries, 0, metric=metric).lists("rows") == [row.nonzero()[0].tolist() for row in touching]
    assert 0 < touching.mean() < 1


def ellipse(center, radii):
    return {"type": "ellipse", "center": center, "radii": radii}


@pytest.mark.parametrize("hollow", [False, True])
@pytest.mark.parametrize(
    ("one", "other"),
    [
        (ellipse([-1, 0], [2, 2]), {"type": "segment", "a": [1, -2], "b": [1, 2]}),
        (ellipse([1, 1], [1, 1]), {"type": "triangle", "points": [[-3, 2], [0, 0], [0, 1]]}),
        (ellipse([0, 1, 0], [2, 1, 1]), ellipse([2, 0, 0], [2, 0, 1])),
        (ellipse([0, 1, 0], [2, 1, 1]), {"type": "ball", "center": [0, 1, -2], "radius": 1}),
        (ellipse([1, 0, 0], [1, 2, 1]), {"type": "segment", "a": [0, -1, 1], "b": [2, 1, 1]}),
        (ellipse([0, 0, 0], [1, 2, 3]), {"type": "cylinder", "a": [3, -1, -2], "b": [3, 1, 2], "radius": 2}),
    ],
)
def test_a_tangent_touches(one, other, hollow):
    for query, target in ((one, other), (other, one)):
        index = build([target], effort="quick", hollow=hollow)
        for metric in METRICS:
            assert index.query([query], metric=metric).distances == 0
            assert index.within([query], 0, metric=metric).lists("rows") == [[0]]


@pytest.mark.parametrize("metric", METRICS)
def test_a_gap_of_a_trillionth_is_not_a_touch(metric):
    wall = {"type": "triangle", "points": [[1 + 1e-12, -1, -1], [1 + 1e-12, 2, 0], [1 + 1e-12, 0, 2]]}
    near = [{"type": "box", "center": [0, 0, 0], "size": [2, 1, 1]}, {"type": "ball", "center": [0, 0, 0], "radius": 1}]
    np.testing.assert_allclose(measured(near, [wall], metric), 1e-12, rtol=0.05)


@pytest.mark.parametrize("dimensions", [2, 3])
@pytest.mark.parametrize(
    ("size", "zero", "metric"), [(1e-9, 0, "l2"), (1e9, 0, "l1"), (1, 6e6, "linf"), (1, 6e6, "l2")]
)
def test_scale_and_offset_cost_no_more_than_the_rounding_of_coordinates(size, zero, metric, dimensions):
    scene = pair_scenes.scattered(np.random.default_rng(dimensions), dimensions)
    queries, targets = (pair_scenes.moved(shapes, size, zero) for shapes in scene)
    assert assert_proven(queries, targets, metric, {"hollow": metric == "l2"}, size, zero).any()


@pytest.mark.parametrize("kind", ["capsule", "cylinder"])
def test_a_rod_that_is_nearly_centred_in_a_tube_is_nearest_on_the_side_that_it_leans_to(kind):
    axis, shifts = (
        np.array([2, 3, 6]) / 7,
        np.random.default_rng(0).normal(size=(8, 3)) * np.logspace(-5, -2, 8)[:, None],
    )
    tube = {"type": kind, "a": -3 * axis, "b": 3 * axis, "radius": 1}
    rods = [{"type": kind, "a": shift - 2 * axis, "b": shift + 2 * axis, "radius": 0.9} for shift in shifts]
    expected = 0.1 - np.linalg.norm(np.cross(shifts, axis), axis=1)
    np.testing.assert_allclose(measured(rods, [tube], hollow=True)[:, 0], expected, rtol=0, atol=1e-10)


def test_a_solid_mesh_holds_what_is_in_its_body_and_not_what_is_in_its_hole():
    torus = trimesh.creation.torus(4, 2, major_sections=4, minor_sections=3)
    target = {"type": "mesh", "vertices": torus.vertices.tolist(), "faces": torus.faces.tolist()}
    random = np.random.default_rng(0)
    for centre, held in (([3.6, 0, 0], True), ([0, 0, 0], False)):
        queries = [pair_scenes.record(kind, random, np.array(centre), 0.1) for kind in pair_scenes.kinds_in(3)]
        assert ((assert_proven(queries, [target], "l2", {"solid": True}) == 0) == held).all()
        assert measured(queries, [target]).min() > 0


def without_round(shapes):
    return [shape for shape in shapes if shape["type"] not in ROUND]


def in_shapely(record):
    if record["type"] == "collection":
        return shapely.GeometryCollection([*map(in_shapely, record["parts"])])
    if record["type"] == "polygon":
        return shapely.Polygon(record["rings"][0], record["rings"][1:])
    return shapely.union_all([shapely.MultiPoint(part.corners).convex_hull for part in shape_of(record).parts])


@pytest.mark.parametrize("scene", [pair_scenes.scattered, pair_scenes.small_in_large, pair_scenes.large_around_small])
def test_flat_shapes_agree_with_shapely(scene):
    for seed in range(3):
        queries, targets = map(without_round, scene(np.random.default_rng(seed), 2))
        ones, others = (np.array([*map(in_shapely, shapes)]) for shapes in (queries, targets))
        expected = shapely.distance(ones[:, None], others)
        np.testing.assert_allclose(measured(queries, targets), expected, rtol=0, atol=1e-13)
        np.testing.assert_allclose(measured(ones, targets), expected, rtol=0, atol=1e-13)


def in_fcl(record):
    kind = record["type"]
    if kind == "mesh":
        model = fcl.BVHModel()
        model.beginModel()
        model.addSubModel(np.array(record["vertices"]), np.array(record["faces"]))
        model.endModel()
        return fcl.CollisionObject(model)
    if kind in ("capsule", "cylinder"):
        a, b = np.array([record["a"], record["b"]])
        solid = (fcl.Capsule if kind == "capsule" else fcl.Cylinder)(record["radius"], np.linalg.norm(b - a))
        return fcl.CollisionObject(
            solid, fcl.Transform(trimesh.geometry.align_vectors([0, 0, 1], b - a)[:3, :3], (a + b) / 2)
        )
    solid = fcl.Box(*record["size"]) if kind == "box" else fcl.Sphere(record["radius"])
    return fcl.CollisionObject(solid, fcl.Transform(pair_oracle.turn_of(record), np.array(record["center"])))


@pytest.mark.parametrize(
    ("kinds", "error"),
    [
        (("mesh", "mesh"), 1e-12),
        (("ball", "box"), 1e-12),
        (("ball", "cylinder"), 1e-12),
        (("capsule", "capsule"), 1e-12),
        # FCL iterates for these, and stops early.
        (("box", "box"), 1e-5),
        (("box", "mesh"), 1e-5),
    ],
    ids=str,
)
def test_solids_agree_with_fcl(kinds, error):
    random = np.random.default_rng(0)
    queries, targets = ([pair_scenes.record(kind, random, random.normal(0, 2, 3)) for _ in range(10)] for kind in kinds)
    expected = [max(fcl.distance(in_fcl(query), in_fcl(target)), 0) for query, target in product(queries, targets)]
    np.testing.assert_allclose(measured(queries, targets).ravel(), expected, rtol=0, atol=error)


def by_linear_program(corners, others, metric):
    """The unknowns are each corner's weight, then bounds on the sizes of the gap's components."""
    gap = np.concatenate([corners, -others]).T
    bounds = np.eye(len(gap)) if metric == "l1" else np.ones((len(gap), 1))
    owners = np.repeat(np.eye(3), [len(corners), len(others), bounds.shape[1]], axis=1)
    within = np.block([[gap, -bounds], [-gap, -bounds]])
    return linprog(owners[2], within, np.zeros(len(within)), owners[:2], [1, 1]).fun


@pytest.mark.parametrize("dimensions", [2, 3])
@pytest.mark.parametrize("metric", ["l1", "linf"])
@pytest.mark.parametrize("scene", [pair_scenes.scattered, pair_scenes.lattice])
def test_polytopes_agree_with_a_linear_program(scene, metric, dimensions):
    queries, targets = (
        [shape for shape in shapes if shape["type"] in ("point", "segment", "triangle", "box", "convex")]
        for shapes in scene(np.random.default_rng(7), dimensions)
    )
    ones, others = ([shape_of(shape).parts[0].corners for shape in shapes] for shapes in (queries, targets))
    expected = [by_linear_program(one, other, metric) for one, other in product(ones, others)]
    np.testing.assert_allclose(measured(queries, targets, metric).ravel(), expected, rtol=0, atol=1e-12)
