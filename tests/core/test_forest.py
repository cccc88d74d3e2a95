"""Any split of a scene into trees gives the answers of one tree."""

import pickle
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from geocluster_core import Index, LimitError, Shapes
from geocluster_core.inspect.evaluate import descent_share, evaluate, uniform_points
from tests.core.scenes import METRICS, by_brute_force, probes, scatter, types_in


def every_option(index, points):
    some_ids = np.arange(len(points)) % len(index)
    return [
        {},
        {"k": 5, "fields": ["part", "properties"]},
        {"k": len(index) + 1},
        {"k": 2, "max_distance": 1.5},
        {"max_distance": 0.5},
        {"k": 3, "signed": True},
        {"k": 2, "metric": "l2" if index.info.geographic else "linf"},
        {"radius": 0},
        {"radius": 6, "fields": ["part"], "signed": True},
        {"radius": np.inf, "where": {"lane": 1}},
        {"where": {"lane": {"ne": 1}}},
        {"where": {"lane": 9}},
        {"k": 2, "match": {"lane": some_ids % 4}, "exclude": some_ids},
        {"exclude": index.query(points).ids[:, 0]},
    ]


def assert_same_answers(whole, split, points):
    for options in every_option(whole, points):
        ask = Index.within if "radius" in options else Index.query
        ours, theirs = ask(split, points, **options), ask(whole, points, **options)
        for column in ("rows", "distances", *options.get("fields", ())):
            np.testing.assert_array_equal(getattr(ours, column), getattr(theirs, column), str(options))


def laned(shapes):
    return shapes.labelled(properties={"lane": np.arange(len(shapes)) % 3})


@pytest.mark.parametrize(("most", "effort"), [(1, "quick"), (7, "standard"), (60, "standard")])
@pytest.mark.parametrize(("metric", "hollow"), [("l2", False), ("l2", True), ("l1", False)])
@pytest.mark.parametrize("dimensions", [2, 3])
def test_a_lattice_of_every_type_full_of_ties(dimensions, metric, hollow, most, effort):
    shapes = laned(Shapes.from_records(scatter(types_in(dimensions), dimensions, 26, lattice=True)))
    whole, split = (
        Index.build(shapes, metric=metric, hollow=hollow, effort=effort, max_tree_pieces=n) for n in (None, most)
    )
    assert max(len(tree.pieces.rows) for tree in split.forest.trees) <= most < split.info.pieces == whole.info.pieces
    assert_same_answers(whole, split, np.round(2 * probes(whole, 120)) / 2)


def test_one_mesh_in_many_trees_keeps_its_inside_and_its_closest_points():
    mesh = trimesh.creation.torus(3, 1)
    whole, split = (Index.build(Shapes.mesh(mesh.vertices, mesh.faces), max_tree_pieces=n) for n in (None, 300))
    points = np.concatenate([uniform_points(whole, 20_000), mesh.vertices])
    ours, theirs = (index.query(points, signed=True, fields=["closest", "part"]) for index in (split, whole))
    assert (ours.distances < 0).mean() > 0.3
    for column in ("distances", "closest", "part"):
        np.testing.assert_array_equal(getattr(ours, column), getattr(theirs, column))
    assert descent_share(split, points) > 0.8


def test_a_polygon_whose_outline_and_inside_are_in_different_trees():
    angles = np.linspace(0, 2 * np.pi, 400, endpoint=False)
    ring = np.column_stack([np.cos(angles), np.sin(angles)]) * (2 + np.sin(7 * angles))[:, None]
    index = Index.build(Shapes.from_records([{"type": "polygon", "rings": [ring]}]), max_tree_pieces=40)
    points = uniform_points(index, 5000)
    np.testing.assert_array_equal(index.query(points).distances, by_brute_force(index, points)[1])


def test_the_earth_across_the_antimeridian_and_from_afar():
    random = np.random.default_rng(0)
    corners = random.normal([180, 60], 0.5, (30, 1, 2)) + random.normal(0, 0.05, (30, 3, 2))
    records = [{"type": "polygon", "rings": [ring]} for ring in corners]
    shapes = laned(Shapes.from_records(records, crs=4326, edges="geodesic"))
    whole, split = (Index.build(shapes, max_tree_pieces=n, memory_budget=200_000) for n in (None, 80))
    assert_same_answers(
        whole, split, np.vstack([random.normal([180, 60], 0.6, (200, 2)), random.uniform(-90, 90, (20, 2))])
    )


@pytest.mark.parametrize("metric", METRICS)
def test_approximate_searches_keep_their_promises(metric):
    index = Index.build(Shapes.from_records(scatter(["polyline"], 2, 600)), metric=metric, max_tree_pieces=250)
    points = uniform_points(index, 1000)
    exact, rough = by_brute_force(index, points, k=3)[1], index.query(points, k=3, epsilon=0.5).distances
    assert ((exact <= rough) & (rough <= 1.5 * exact)).all()
    assert (index.query(points, mode="learned").distances == exact[:, :1]).mean() > 0.8
    np.testing.assert_array_equal(index.query(points, k=3, mode="learned", probes=32).distances, exact)
    assert 0.8 < evaluate(index, 200).within_top["1"] <= 1


def squared_distance(line, point):
    """In exact arithmetic."""

    def to_segment(a, b):
        edge, offset = np.subtract(b, a).astype(object), np.subtract(point, a).astype(object)
        way = min(max(Fraction(offset @ edge, edge @ edge or 1), 0), 1)
        return sum((offset - way * edge) ** 2)

    return min(to_segment(a, b) for a, b in pairwise([*line, line[-1]]))


spots = st.tuples(st.integers(0, 8), st.integers(0, 8))
# Along the axes, where float64 is exact too.
steps = st.lists(st.integers(-4, 4), max_size=3)


@st.composite
def staircases(draw):
    line = [draw(spots)]
    for turn, step in enumerate(draw(steps)):
        line.append((line[-1][0] + step * (turn % 2), line[-1][1] + step * (1 - turn % 2)))
    return [*line, line[-1]]


@given(st.lists(staircases(), min_size=1, max_size=12), st.lists(spots, max_size=6), st.integers(1, 9), st.data())
def test_the_merge_agrees_with_exact_arithmetic(lines, points, most, data):
    shapes = laned(Shapes.from_records([{"type": "polyline", "points": line} for line in lines]))
    effort = data.draw(st.sampled_from(["quick"] * 4 + ["standard"]))
    index = Index.build(shapes, effort=effort, max_tree_pieces=most)
    dead = data.draw(st.sets(st.integers(0, len(lines) - 1)))
    index = index.edited(delete=dead)
    k, reach, lanes = data.draw(st.tuples(st.integers(1, 4), st.integers(0, 9), st.sets(st.integers(0, 2))))
    where = {"lane": {"ne": sorted(lanes)}} if lanes else None

    living = [row for row in range(len(lines)) if row not in dead and row % 3 not in lanes]
    ranked = [sorted((squared_distance(lines[row], point), row) for row in living) for point in points]
    in_reach = [[(square, row) for square, row in pairs if square <= reach**2] for pairs in ranked]
    for found, expected in (
        (index.query(points, k, where=where), [pairs[:k] for pairs in ranked]),
        (index.query(points, k, where=where, max_distance=reach), [pairs[:k] for pairs in in_reach]),
        (index.within(points, reach, where=where), in_reach),
    ):
        assert found.lists("ids") == [[row for _, row in pairs] for pairs in expected]
        assert found.lists("distances") == [[np.sqrt(float(square)) for square, _ in pairs] for pairs in expected]


@pytest.mark.parametrize("most", [None, 200])
def test_dead_rows_never_match_and_stay_dead_in_a_file(most):
    records = scatter(["polygon"], 2, 40)
    index = Index.build(laned(Shapes.from_records(records)), max_tree_pieces=most)
    thinned = pickle.loads(pickle.dumps(index.edited(delete=range(0, 40, 4))))
    kept = [row for row in range(40) if row % 4]
    survivors = Shapes.from_records([records[row] for row in kept]).labelled(kept, {"lane": np.array(kept) % 3})
    assert_same_answers(Index.build(survivors), thinned, probes(index, 300))


@pytest.mark.parametrize("dimensions", [2, 3])
def test_an_index_of_no_shapes_finds_nothing(dimensions, tmp_path):
    Index.build(Shapes.points(np.empty((0, dimensions)))).save(tmp_path / "empty.gci")
    index, points = Index.load(tmp_path / "empty.gci"), np.ones((2, dimensions))
    index.warm()
    found = index.query(points, k=2, signed=True, fields=["closest", "properties"], exclude=["a", 0])
    assert (len(index), index.info.trees, found.rows.tolist()) == (0, 0, [[-1, -1]] * 2)
    assert np.isinf(found.distances).all()
    assert found.lists("ids") == found.lists("properties") == index.within(points, np.inf).lists("ids") == [[], []]


def test_too_many_trees_are_refused_at_once():
    with pytest.raises(LimitError, match="over 10,000 trees"):
        Index.build(Shapes.points(np.zeros((20_001, 2))), max_tree_pieces=2)
