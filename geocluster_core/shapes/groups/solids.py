"""Boxes, ellipses and capsules: shapes that a few numbers describe."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from geocluster_core.runtime.arrays import Floats, Ints, comes_after
from geocluster_core.shapes import checks
from geocluster_core.shapes.groups.group import Block
from geocluster_core.shapes.groups.meshes import Meshes
from geocluster_core.shapes.kinds import BOX, CAPSULE, ELLIPSE, POINT, ROTATED_BOX

# The faces of a square and of a cube, as places among corners listed in binary order.
FACES = {
    2: [[0, 1, 3], [0, 3, 2]],
    3: [
        face
        for a, b, c, d in [(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)]
        for face in ([a, b, c], [a, c, d])
    ],
}
# The kernels divide by an ellipse's radii, so a flat one is given this share of its length.
THINNEST = 1e-12


def no_rotation(dimensions: int) -> float | tuple[float, ...]:
    return 0.0 if dimensions == 2 else (0.0, 0.0, 0.0, 1.0)


@dataclass(frozen=True)
class _Posed:
    centers: Floats
    sizes: Floats
    # Degrees in 2D, quaternions in 3D.
    rotations: Floats
    rows: Ints

    def __post_init__(self) -> None:
        checks.finite(self.centers, self.rows, "a coordinate")
        checks.lengths(self.sizes, self.rows, "a size or radius")
        checks.finite(self.rotations, self.rows, "the rotation")
        if self.dimensions == 3:
            checks.refuse(np.linalg.norm(self.rotations, axis=1) == 0, self.rows, "the rotation's quaternion is zero")

    @property
    def dimensions(self) -> int:
        return int(self.centers.shape[1])

    def _axes(self) -> Floats:
        """Each shape's unit axes, as rows. Quarter turns come out exact."""
        if self.dimensions == 2:
            angles = np.radians(self.rotations % 360)
            axes = np.stack([np.cos(angles), np.sin(angles), -np.sin(angles), np.cos(angles)], axis=1).reshape(-1, 2, 2)
        else:
            units = self.rotations / np.linalg.norm(self.rotations, axis=1, keepdims=True)
            vector, scalar = units[:, None, :3], units[:, None, 3:]
            twist = 2 * np.cross(vector, np.eye(3))
            axes = np.eye(3) + scalar * twist + np.cross(vector, twist)
        return np.where(np.abs(axes - axes.round()).max(axis=(1, 2), keepdims=True) < 1e-15, axes.round(), axes)


class Boxes(_Posed):
    def blocks(self, hollow: bool) -> Iterator[Block]:
        axes, half = self._axes(), self.sizes / 2
        if hollow:
            signs = np.array(list(product((-1, 1), repeat=self.dimensions)))
            corners = self.centers[:, None] + (signs * half[:, None]) @ axes
            faces = corners[:, FACES[self.dimensions]]
            rows = self.rows.repeat(faces.shape[1])
            yield from Meshes(faces.reshape(-1, 3, self.dimensions), rows, numbered=False).blocks(hollow)
            return
        aligned = (axes == axes.round()).all(axis=(1, 2))
        reach = np.einsum("ij,ijk->ik", half, np.abs(axes))
        yield Block(BOX, np.hstack([self.centers - reach, self.centers + reach])[aligned], self.rows[aligned])
        turned = np.hstack([self.centers, half, axes.reshape(len(axes), -1)])
        yield Block(ROTATED_BOX, turned[~aligned], self.rows[~aligned])


class Ellipses(_Posed):
    def blocks(self, hollow: bool) -> Iterator[Block]:
        longest = self.sizes.max(axis=1, keepdims=True)
        radii, sized = np.maximum(self.sizes, THINNEST * longest), longest[:, 0] > 1e-100
        geometry = np.hstack([np.full_like(longest, hollow), self.centers, radii, self._axes().reshape(len(radii), -1)])
        yield Block(ELLIPSE, geometry[sized], self.rows[sized])
        yield Block(POINT, self.centers[~sized], self.rows[~sized])


@dataclass(frozen=True)
class Capsules:
    """Capsules, and balls, whose two ends are the same."""

    a: Floats
    b: Floats
    radii: Floats
    rows: Ints

    def __post_init__(self) -> None:
        checks.finite(self.a, self.rows, "a coordinate")
        checks.finite(self.b, self.rows, "a coordinate")
        checks.lengths(self.radii, self.rows, "the radius")

    @property
    def dimensions(self) -> int:
        return int(self.a.shape[1])

    def blocks(self, hollow: bool) -> Iterator[Block]:
        ends = np.where(comes_after(self.a, self.b)[:, None], np.hstack([self.b, self.a]), np.hstack([self.a, self.b]))
        geometry = np.column_stack([np.full(len(ends), hollow), self.radii, ends])
        yield Block(CAPSULE, geometry, self.rows)
