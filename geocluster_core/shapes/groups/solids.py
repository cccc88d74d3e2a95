"""Boxes, ellipses, capsules and cylinders: shapes that a few numbers describe."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from geocluster_core.runtime.arrays import Floats, Ints, comes_after
from geocluster_core.shapes import checks
from geocluster_core.shapes.groups.group import Block
from geocluster_core.shapes.groups.meshes import Meshes
from geocluster_core.shapes.kinds import BOX, CAPSULE, CYLINDER, ELLIPSE, POINT, ROTATED_BOX
from geocluster_core.shapes.kinds.capsule import SPINE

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
# A shorter length counts as none, since its square may underflow.
SHORTEST = 1e-100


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


def _hollow_boxes(corners: Floats, rows: Ints) -> Iterator[Block]:
    """From each box's corners, in binary order."""
    dimensions = corners.shape[2]
    faces = corners[:, FACES[dimensions]]
    return Meshes(faces.reshape(-1, 3, dimensions), rows.repeat(faces.shape[1])).blocks(hollow=True)


@dataclass(frozen=True)
class Rectangles:
    """Boxes along the axes, whose pieces have exactly the corners given."""

    # Shaped (count, 2, dimensions): the low corner and the high.
    corners: Floats
    rows: Ints

    def __post_init__(self) -> None:
        checks.finite(self.corners, self.rows, "a coordinate")
        checks.refuse(self.corners[:, 0] > self.corners[:, 1], self.rows, "`low` is above `high`")

    @property
    def dimensions(self) -> int:
        return int(self.corners.shape[2])

    def blocks(self, hollow: bool) -> Iterator[Block]:
        if hollow:
            ends = list(product((0, 1), repeat=self.dimensions))
            yield from _hollow_boxes(self.corners[:, ends, np.arange(self.dimensions)], self.rows)
        else:
            yield Block(BOX, self.corners.reshape(-1, 2 * self.dimensions), self.rows)


class Boxes(_Posed):
    def blocks(self, hollow: bool) -> Iterator[Block]:
        axes, half = self._axes(), self.sizes / 2
        if hollow:
            signs = np.array(list(product((-1, 1), repeat=self.dimensions)))
            yield from _hollow_boxes(self.centers[:, None] + (signs * half[:, None]) @ axes, self.rows)
            return
        aligned = (axes == axes.round()).all(axis=(1, 2))
        reach = np.einsum("ij,ijk->ik", half, np.abs(axes))
        yield Block(BOX, np.hstack([self.centers - reach, self.centers + reach])[aligned], self.rows[aligned])
        turned = np.hstack([self.centers, half, axes.reshape(len(axes), -1)])
        yield Block(ROTATED_BOX, turned[~aligned], self.rows[~aligned])


class Ellipses(_Posed):
    def blocks(self, hollow: bool) -> Iterator[Block]:
        longest = self.sizes.max(axis=1, keepdims=True)
        radii, sized = np.maximum(self.sizes, THINNEST * longest), longest[:, 0] > SHORTEST
        geometry = np.hstack([np.full_like(longest, hollow), self.centers, radii, self._axes().reshape(len(radii), -1)])
        yield Block(ELLIPSE, geometry[sized], self.rows[sized])
        yield Block(POINT, self.centers[~sized], self.rows[~sized])


@dataclass(frozen=True)
class _Spined:
    # Shaped (count, 2, dimensions).
    ends: Floats
    radii: Floats
    rows: Ints

    def __post_init__(self) -> None:
        checks.finite(self.ends, self.rows, "a coordinate")
        checks.lengths(self.radii, self.rows, "the radius")

    @property
    def dimensions(self) -> int:
        return int(self.ends.shape[2])

    def _geometry(self, hollow: bool) -> Floats:
        a, b = self.ends[:, 0], self.ends[:, 1]
        ends = np.where(comes_after(a, b)[:, None], np.hstack([b, a]), np.hstack([a, b]))
        return np.column_stack([np.full(len(ends), hollow), self.radii, ends])


class Capsules(_Spined):
    """Capsules, and balls, whose two ends are the same."""

    def blocks(self, hollow: bool) -> Iterator[Block]:
        yield Block(CAPSULE, self._geometry(hollow), self.rows)


class Cylinders(_Spined):
    """One with no radius is a capsule. In 2D any other is the box that it covers."""

    def __post_init__(self) -> None:
        super().__post_init__()
        is_flat = np.abs(self.ends[:, 1] - self.ends[:, 0]).max(axis=1) <= SHORTEST
        cause = "a cylinder whose ends `a` and `b` are the same has no axis; a flat `ellipse` is a disc"
        checks.refuse(is_flat & (self.radii > SHORTEST), self.rows, cause)

    def blocks(self, hollow: bool) -> Iterator[Block]:
        geometry, wide = self._geometry(hollow), self.radii > SHORTEST
        yield Block(CAPSULE, geometry[~wide], self.rows[~wide])
        if self.dimensions == 3:
            yield Block(CYLINDER, geometry[wide], self.rows[wide])
        elif wide.any():
            a, b = np.hsplit(geometry[wide, SPINE:], 2)
            (run, rise), widths = (b - a).T, 2 * self.radii[wide]
            sizes, turns = np.column_stack([np.hypot(run, rise), widths]), np.degrees(np.arctan2(rise, run))
            yield from Boxes((a + b) / 2, sizes, turns, self.rows[wide]).blocks(hollow)
