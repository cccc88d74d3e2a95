"""Shapes that a user defines with one function."""

import math

import numpy as np
import pytest

from geocluster_core import Index, IndexFileError, InputError, Shapes, family
from geocluster_core.evaluate import accuracy, descent_share, uniform_points
from geocluster_core.shapes import families


def test_a_true_distance_with_no_bounds_is_exact_and_survives_saving(tmp_path, monkeypatch):
    @family(dimensions=2, parameters=3, true_distance=True)
    def hoop(shape, point):
        return abs(math.hypot(point[0] - shape[0], point[1] - shape[1]) - shape[2])

    hoops = np.random.default_rng(0).uniform([0, 0, 0.1], [60, 60, 3], (300, 3))
    Index.build(Shapes.custom(hoop, hoops)).save(tmp_path / "hoops.gci")
    index = Index.load(tmp_path / "hoops.gci")
    points = np.concatenate([uniform_points(index, 2000), uniform_points(index, 200, scale=5)])
    truth = np.abs(np.linalg.norm(points[:, None] - hoops[:, :2], axis=2) - hoops[:, 2])
    assert descent_share(index, points[:2000]) > 0.95
    np.testing.assert_array_equal(index.query(points).rows[:, 0], truth.argmin(axis=1))
    assert index.query(points, k=3).distances == pytest.approx(np.sort(truth)[:, :3])

    with pytest.raises(InputError, match="measures in l2"):
        index.query(points, metric="l1")
    with pytest.raises(InputError, match="row 1: a family's shapes cannot share"):
        Shapes.from_records(
            [{"type": "custom", "family": "hoop", "parameters": [0, 0, 1]}, {"type": "point", "at": [0, 0]}]
        )
    monkeypatch.setattr(families, "_DEFINED", {})
    with pytest.raises(IndexFileError, match="unknown family 'hoop': import the module"):
        Index.load(tmp_path / "hoops.gci")


def test_any_other_function_gets_only_the_learned_search():
    @family(dimensions=2, parameters=3)
    def weighted(shape, point):
        return shape[2] * ((point[0] - shape[0]) ** 2 + (point[1] - shape[1]) ** 2)

    shapes = Shapes.custom(weighted, np.random.default_rng(0).uniform([0, 0, 1], [60, 60, 2], (500, 3)))
    index = Index.build(shapes, effort="quick")
    assert accuracy(index, uniform_points(index, 1000)) > 0.85
    with pytest.raises(InputError, match=r'not declared a true distance.*mode="learned"'):
        index.query([[1, 1]])


def test_a_function_that_cannot_be_compiled_is_named():
    @family(dimensions=2, parameters=1)
    def wordy(shape, point):
        return float(repr(object()))

    with pytest.raises(InputError, match="cannot compile the distance of family 'wordy'"):
        Index.build(Shapes.custom(wordy, [[1]]))
