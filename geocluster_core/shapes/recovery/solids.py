"""Boxes, ellipses, capsules, cylinders, hulls and meshes."""

import math

import numpy as np

from geocluster_core.runtime.arrays import Floats, Ints
from geocluster_core.shapes import keeping
from geocluster_core.shapes.decoding import Geometry
from geocluster_core.shapes.kinds import BOX, CAPSULE, CYLINDER, ELLIPSE, ROTATED_BOX, Kind, capsule

SOLIDS = (BOX, ROTATED_BOX, CAPSULE, ELLIPSE, CYLINDER)


def solid(kind: Kind, piece: Floats, dimensions: int) -> Geometry:
    """The shape that is one piece of a kind in `SOLIDS`."""
    if kind is BOX:
        low, high = piece[: 2 * dimensions].reshape(2, -1)
        return {"type": "box", "center": ((low + high) / 2).tolist(), "size": (high - low).tolist()}
    if kind in (CAPSULE, CYLINDER):
        a, b = piece[capsule.SPINE :][: 2 * dimensions].reshape(2, -1).tolist()
        return spined(kind.name, a, b, float(piece[capsule.RADIUS]))
    # An ellipse starts with whether it is hollow.
    vectors = piece[int(kind is ELLIPSE) :][: dimensions * (2 + dimensions)].reshape(-1, dimensions)
    center, half, rotation = vectors[0].tolist(), vectors[1], _rotation(vectors[2:])
    if kind is ELLIPSE:
        return {"type": "ellipse", "center": center, "radii": half.tolist(), **rotation}
    return {"type": "box", "center": center, "size": (2 * half).tolist(), **rotation}


def spined(name: str, a: list[float], b: list[float], radius: float) -> Geometry:
    return ({"type": "ball", "center": a} if a == b else {"type": name, "a": a, "b": b}) | {"radius": radius}


def _rotation(axes: Floats) -> Geometry:
    """The record's member for these unit axes, if it needs one."""
    if (axes == np.eye(len(axes))).all():
        return {}
    if len(axes) == 2:
        return {"rotation": round(math.degrees(math.atan2(axes[0, 1], axes[0, 0])), 12)}
    # Four times the product of each pair of the quaternion's components. Any row is then a multiple of it.
    twist, trace = np.array([axes[1, 2] - axes[2, 1], axes[2, 0] - axes[0, 2], axes[0, 1] - axes[1, 0]]), axes.trace()
    products = np.block([[axes + axes.T + (1 - trace) * np.eye(3), twist[:, None]], [twist, 1 + trace]])
    largest = products[products.diagonal().argmax()]
    return {"rotation": (largest / np.linalg.norm(largest)).tolist()}


def surface(corners: Floats, turns: Ints, may_be_hull: bool, filled: bool) -> Geometry:
    """From triangles with sorted corners. A mesh's face has no weight in `turns` only if two of its corners meet."""
    is_proper = (corners[:, 1:] != corners[:, :-1]).any(axis=2).all(axis=1)
    if not may_be_hull or turns.any() or not (is_proper.any() or len(corners) == 1):
        return mesh(np.where((turns == -1)[:, None, None], corners[:, [0, 2, 1]], corners))
    if len(corners) == 1 and not filled:
        return {"type": "triangle", "points": corners[0].tolist()}
    return {"type": "convex", "points": keeping.welded(corners)[0].tolist()}


def mesh(corners: Floats) -> Geometry:
    vertices, faces = keeping.welded(corners)
    return {"type": "mesh", "vertices": vertices.tolist(), "faces": faces.tolist()}
