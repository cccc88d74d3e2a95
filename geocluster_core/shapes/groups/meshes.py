"""Triangle meshes, and what gives each its inside."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from geocluster_core.errors import InputError
from geocluster_core.runtime.arrays import Flags, Floats, Ints, places_in_runs
from geocluster_core.runtime.duplicates import first_equal
from geocluster_core.runtime.jit import compiled
from geocluster_core.shapes import checks
from geocluster_core.shapes.groups.group import Block, fills
from geocluster_core.shapes.kinds import SEGMENT, TRIANGLE
from geocluster_core.shapes.rims import Rims
from geocluster_core.shapes.windings import windings_of

# Winding numbers are taken modulo 256, so this weight counts crossings as odd or even.
BY_PARITY = -128
# A face's edges, as places among its sorted corners, and whether each runs with the face or against it.
EDGES, SENSES = np.array([[0, 1], [1, 2], [0, 2]]), np.array([1, 1, -1])


def corners_of(vertices: Floats, faces: Any, row: int) -> Floats:
    """The corners of one mesh's faces."""
    places = checks.numbers(faces, "faces")
    if places.size and (places.ndim != 2 or places.shape[1] != 3):
        raise InputError(f"faces must have shape (n, 3), not {places.shape}", row)
    wrong = np.argwhere(~((places >= 0) & (places < len(vertices)) & (places == places.round())))
    if len(wrong):
        raise InputError(
            f"face {wrong[0][0]} names vertex {places[tuple(wrong[0])]:g}, but they run from 0 to {len(vertices) - 1}",
            row,
        )
    return vertices[places.astype(np.int64).reshape(-1, 3)]


@dataclass(frozen=True)
class Meshes:
    """Faces, shaped (count, 3, dimensions), in the order of their rows."""

    corners: Floats
    rows: Ints
    # False for faces that were never meant to enclose anything.
    encloses: bool = True
    # The number that a file gives each face, if that is not its place.
    parts: Ints | None = None
    # False for faces that the user did not give. They are wound outward, or in the plane clockwise.
    numbered: bool = True

    def __post_init__(self) -> None:
        checks.finite(self.corners, self.rows, "a coordinate")

    @property
    def dimensions(self) -> int:
        return int(self.corners.shape[2])

    def blocks(self, hollow: bool) -> Iterator[Block]:
        corners, places, senses = _sorted_corners(np.ascontiguousarray(self.corners))
        faces, parts = _welded(corners, self.rows), places_in_runs(self.rows) if self.parts is None else self.parts
        turns, rims, numbered = np.zeros_like(senses), None, self._are_given(parts)
        if self.dimensions == 2:
            rim = (_excess(faces, senses)[0] % 2 != 0) | (senses == 0)[:, None]
            owners, sides = np.nonzero(rim)
            ends = owners[:, None], EDGES[sides]
            windings = windings_of(places[ends], numbered[owners])
            yield Block(SEGMENT, corners[ends].reshape(-1, 4), self.rows[owners], parts[owners], along=windings)
            if hollow:
                yield fills(corners, self.rows)
                return
        elif self.encloses:
            excess, firsts = _excess(faces, senses)
            is_open, is_muddled = (
                np.isin(self.rows, self.rows[np.flatnonzero(odd) // 3]) for odd in (excess & 1, excess)
            )
            turns = np.where(is_muddled & ~is_open, BY_PARITY, senses)
            rims = self._rims(corners, excess * firsts * is_open[:, None], is_open)
        windings = windings_of(places, numbered)
        yield Block(TRIANGLE, corners.reshape(len(faces), -1), self.rows, parts, turns, windings, rims=rims)

    def _are_given(self, parts: Ints) -> Flags:
        """Whether each triangle is a face that the user gave, and not a share of one that has more corners."""
        shared = np.zeros(len(parts) + 1, bool)
        shared[1:-1] = (parts[1:] == parts[:-1]) & (self.rows[1:] == self.rows[:-1])
        return np.asarray(~(shared[1:] | shared[:-1]) & self.numbered)

    def _rims(self, corners: Floats, excess: Ints, is_open: Flags) -> Rims | None:
        """`excess` is for each side of each face, and is zero but once for each edge of a rim."""
        owners, sides = np.nonzero(excess)
        if not len(owners):
            return None
        edges = np.column_stack([corners[owners[:, None], EDGES[sides]].reshape(-1, 6), excess[owners, sides]])
        rows, sizes = np.unique(self.rows[owners], return_counts=True)
        starts, held = self.rows[is_open].searchsorted(rows), corners[is_open]
        boxes = np.hstack(
            [np.minimum.reduceat(held.min(axis=1), starts), np.maximum.reduceat(held.max(axis=1), starts)]
        )
        return Rims(rows, boxes, sizes, edges)


@compiled
def _sorted_corners(corners: Floats) -> tuple[Floats, Ints, Ints]:
    """Each face's corners in dictionary order, and the place that each had. Then 1 if that order runs as the face
    does, -1 if not, and 0 if two corners are equal."""
    # Adding zero makes a negative zero a plain one.
    ordered, senses = corners + 0.0, np.ones(len(corners), np.int64)
    places = np.empty((len(corners), 3), np.int8)
    for number, face in enumerate(ordered):
        given = places[number]
        given[0], given[1], given[2] = 0, 1, 2
        for first, second in ((0, 1), (1, 2), (0, 1)):
            axis = 0
            while axis < face.shape[1] - 1 and face[first, axis] == face[second, axis]:
                axis += 1
            step = face[second, axis] - face[first, axis]
            senses[number] *= (step > 0) - (step < 0)
            if step < 0:
                given[first], given[second] = given[second], given[first]
                for axis in range(face.shape[1]):
                    face[first, axis], face[second, axis] = face[second, axis], face[first, axis]
    return ordered, places, senses


def _welded(corners: Floats, rows: Ints) -> Ints:
    """A number for each corner of each face, which is the same for one shape's corners at one place."""
    return first_equal(corners.reshape(-1, corners.shape[2]).view(np.int64), rows.repeat(3)).reshape(-1, 3)


def _excess(faces: Ints, senses: Ints) -> tuple[Ints, Flags]:
    """For each side of each face: how many more faces run up that edge than down it, and whether it is first there."""
    edges = first_equal(faces[:, EDGES[:, 0]].reshape(-1, 1), faces[:, EDGES[:, 1]].ravel())
    excess = np.bincount(edges, np.outer(senses, SENSES).ravel()).astype(np.int64)[edges]
    return excess.reshape(-1, 3), (edges == np.arange(len(edges))).reshape(-1, 3)
