"""Cylinders, against linear programs over the prisms that nearly fill them."""

import numpy as np
import pytest

from geocluster_core import Index, Shapes
from geocluster_core.shapes.kinds import CYLINDER
from tests.core.scenes import METRICS, build
from tests.core.test_distances import to_hull

SIDES = 2000
# Along an axis, in a plane of the axes, along each norm's corners and edges, nearly so, and anyhow.
EDGES = [(0, 0, 2), (3, 0, 0), (0, 2, 1), (1, 1, 0), (1, -1, 1), (1e-9, 0, 1), (0.3, -1.1, 2.7), (1e-7, 2e-7, -1e-7)]


def rims(a, b, radius):
    """The corners of the prism, and the outward normals of its sides."""
    angles = np.linspace(0, 2 * np.pi, SIDES, endpoint=False)
    normals = np.column_stack([np.cos(angles), np.sin(angles)]) @ np.linalg.svd((b - a)[None])[2][1:]
    return np.concatenate([a + radius * normals, b + radius * normals]), normals


@pytest.mark.parametrize("metric", ["l1", "linf"])
@pytest.mark.parametrize("edge", EDGES)
def test_distances_from_outside_match_linear_programming(edge, metric):
    random, a = np.random.default_rng(0), np.array([1.0, -2, 0.5])
    near = random.normal(size=(6, 3)) * 10.0 ** random.uniform(0, 1.5, (6, 3))
    points = a + np.concatenate([near, random.integers(-4, 5, (4, 3)), [np.multiply(edge, 3)]])
    found = Index.build(Shapes.cylinders([a], [a + edge], 1.5), effort="quick").query(points, metric=metric)
    assert found.distances[:, 0] == pytest.approx(to_hull(rims(a, a + edge, 1.5)[0], points, metric), abs=1e-5)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("edge", EDGES)
def test_the_depth_is_that_of_the_nearest_supporting_plane(edge, metric):
    random, a, edge = np.random.default_rng(0), np.zeros(3), np.array(edge, float)
    height = np.linalg.norm(edge)
    normals = np.concatenate([rims(a, edge, 0.8)[1], [edge / height, -edge / height]])
    spokes = normals[random.integers(SIDES, size=30)] * np.append(0, random.uniform(0, 0.8, 29))[:, None]
    points = np.outer(random.uniform(0, 1, 30), edge) + spokes
    gaps = np.r_[[0.8] * SIDES, height, 0] - points @ normals.T
    depths = (gaps / np.linalg.norm(normals, {"l2": 2, "l1": np.inf, "linf": 1}[metric], axis=1)).min(axis=1)
    shapes = Shapes.cylinders([a], [edge], 0.8)
    solid, hollow = (Index.build(shapes, effort="quick", hollow=each) for each in (False, True))
    assert not solid.query(points, metric=metric).distances.any()
    assert solid.query(points, metric=metric, signed=True).distances[:, 0] == pytest.approx(-depths, rel=2e-3)
    assert hollow.query(points, metric=metric).distances[:, 0] == pytest.approx(depths, rel=2e-3)


@pytest.mark.parametrize("edge", EDGES)
def test_the_extreme_point_is_on_the_cylinder_and_reaches_its_support(edge):
    a, edge = np.array([1.0, -2, 0.5]), np.array(edge, float)
    piece, corners = np.array([0, 1.5, *a, *(a + edge)]), rims(a, a + edge, 1.5)[0]
    for direction in (*np.random.default_rng(0).normal(size=(8, 3)), edge, -edge, np.zeros(3)):
        point, reach = CYLINDER.extreme(piece, tuple(direction)), (corners @ direction).max()
        assert np.linalg.norm(CYLINDER.offset(piece, point, 0)) < 1e-12
        assert (direction @ point, CYLINDER.support(piece, tuple(direction))) == pytest.approx((reach, reach), abs=1e-5)


@pytest.mark.parametrize("hollow", [False, True])
@pytest.mark.parametrize("dimensions", [2, 3])
def test_a_cylinder_with_no_radius_is_a_segment_or_a_point(dimensions, hollow):
    ends = [([0, 0, 0], [8, 0, 0]), ([0, 4, 0], [0, 4, 0])]
    records = [{"type": "cylinder", "a": a[:dimensions], "b": b[:dimensions], "radius": 0} for a, b in ends]
    found = build(records, hollow=hollow, effort="quick").query([[3, 8, 0][:dimensions]], k=2)
    assert found.distances.tolist() == [[5, 8]]
