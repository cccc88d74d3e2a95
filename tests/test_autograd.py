"""Gradients against finite differences, and values against trimesh."""

import numpy as np
import pytest
import torch
import trimesh
from torch.autograd import gradcheck

from geocluster_core import Index, InputError, Shapes
from geocluster_core.autograd import distance, point_to_mesh
from tests.core.scenes import build, scatter, types_in

BALL = trimesh.creation.icosphere(0)


def normal(*shape, seed=0):
    return torch.tensor(np.random.default_rng(seed).normal(size=shape))


def lumpy(*batch):
    return (torch.tensor(BALL.vertices) + 0.1 * normal(*batch, 12, 3, seed=1)).requires_grad_()


@pytest.fixture(scope="module")
def discs():
    return Index.build(Shapes.balls([[0, 0], [10, 0]], 1).labelled(properties={"far": [False, True]}), effort="quick")


@pytest.mark.parametrize(
    "options", [{}, {"signed": True}, {"squared": True}, {"signed": True, "squared": True, "k": 3}]
)
@pytest.mark.parametrize("dimensions", [2, 3])
def test_the_gradient_of_every_type_of_shape(dimensions, options):
    index = build(scatter(types_in(dimensions), dimensions, 11), effort="quick")
    around = np.random.default_rng(0).uniform(*index.info.bounds, (40, dimensions))
    near = torch.tensor(index.query(around, fields=["closest"]).closest[:, 0]) + 0.3 * normal(40, dimensions)
    assert gradcheck(lambda points: distance(index, points, **options), near.reshape(2, 20, -1).requires_grad_())


@pytest.mark.parametrize("options", [{}, {"signed": True}, {"squared": True}])
@pytest.mark.parametrize("batch", [(), (2,)])
def test_the_gradient_of_points_and_vertices(batch, options):
    given = normal(*batch, 12, 3).requires_grad_(), lumpy(*batch)
    assert gradcheck(lambda points, vertices: point_to_mesh(points, vertices, BALL.faces, **options), given)


def test_the_gradient_of_a_flat_mesh():
    given = normal(20, 2).requires_grad_(), (2 * normal(3, 2, seed=3)).requires_grad_()
    assert gradcheck(lambda points, vertices: point_to_mesh(points, vertices, [[2, 0, 1]], signed=True), given)


def test_each_mesh_of_a_padded_batch_has_its_own_distances():
    points, vertices, faces = normal(2, 3, 10, 3), lumpy(2), torch.tensor(BALL.faces).repeat(2, 1, 1)
    faces[1, 7:] = -1
    found = point_to_mesh(points, vertices, faces)
    assert found.shape == (2, 3, 10)
    for mesh, count in enumerate((20, 7)):
        surface = trimesh.Trimesh(vertices[mesh].detach(), BALL.faces[:count], process=False)
        expected = trimesh.proximity.closest_point_naive(surface, points[mesh].reshape(-1, 3).numpy())[1]
        np.testing.assert_allclose(found[mesh].detach().ravel(), expected, atol=1e-9)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize("shape", [(), (0,), (5,), (2, 0), (2, 1, 3)])
def test_the_result_has_the_points_shape_and_dtype(discs, shape, dtype):
    flat, solid = (torch.full((*shape, axes), 3, dtype=dtype, requires_grad=True) for axes in (2, 3))
    for points, found in [(flat, distance(discs, flat)), (solid, point_to_mesh(solid, lumpy(), BALL.faces))]:
        found.sum().backward()
        assert (found.shape, found.dtype, points.grad.dtype) == (shape, dtype, dtype)


def test_options_are_those_of_a_query(discs):
    assert distance(discs, [[0.5, 0]], signed=True).tolist() == [-0.5]
    assert distance(discs, torch.tensor([[2, 0]]), where={"far": True}, squared=True).tolist() == [49]
    assert distance(discs, [2, 0], k=3).tolist() == [1, 7, np.inf]


@pytest.mark.parametrize("squared", [False, True])
def test_no_distance_and_no_match_have_no_gradient(discs, squared):
    points = torch.tensor([[0.0, 0], [1, 0], [50, 50]], requires_grad=True)
    found = distance(discs, points, squared=squared, max_distance=5)
    found.square().sum().backward()
    assert (found.tolist(), points.grad.tolist()) == ([0, 0, np.inf], [[0, 0]] * 3)
    vertices = lumpy()
    points = torch.cat([vertices.detach(), torch.full((1, 3), 9.0)]).requires_grad_()
    point_to_mesh(points, vertices, BALL.faces, squared=squared, max_distance=1).square().sum().backward()
    assert not torch.cat([points.grad, vertices.grad]).any()


def test_second_derivatives_are_an_error(discs):
    points = torch.tensor([[2.0, 1]], requires_grad=True)
    (gradient,) = torch.autograd.grad(distance(discs, points).square().sum(), points, create_graph=True)
    with pytest.raises(RuntimeError, match="differentiate twice"):
        gradient.sum().backward()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda discs: distance(discs, [[0, 0]], metric="l1"), "only L2 distances"),
        (lambda discs: distance(discs, [[0, 0]], crs=4326), "`crs` option"),
        (lambda discs: distance(discs, [[0, 0]], fields=["part"]), "`fields` option"),
        (lambda discs: distance(discs, [[0, 0]], k=0), "bad option"),
        (lambda discs: distance(discs, torch.zeros(2, 3)), r"shape \(\.\.\., 2\), not \(2, 3\)"),
        (lambda discs: distance(discs, [[0, np.nan]]), "point 0"),
        (lambda discs: distance(discs, "here"), "points"),
        (lambda _: distance(Index.build(Shapes.points([[9, 9]], 4326), effort="quick"), [0, 0]), "on the Earth"),
        (lambda _: point_to_mesh(normal(2, 3), lumpy(2), BALL.faces), "a batch of 2 meshes"),
        (lambda _: point_to_mesh(normal(2, 3), lumpy(), [[0, 1, 12]]), "names vertex 12"),
        (lambda _: point_to_mesh(normal(2, 3), lumpy(), []), "no faces"),
        (lambda _: point_to_mesh(normal(2, 3), lumpy() * np.nan, BALL.faces), "coordinate"),
    ],
)
def test_what_cannot_be_differentiated_is_refused(discs, call, message):
    with pytest.raises(InputError, match=message):
        call(discs)
