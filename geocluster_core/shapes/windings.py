"""The order in which a face's corners were given, which is lost when a piece sorts them.

A *winding* is `3 * first + second`, where those are the given places of the piece's first two corners. It is negative
if users do not know the corners, as on a hull, and so only the way round counts. Triangles and the rims of flat meshes
keep it in the column `along`. It is NaN in index files that did not keep it.
"""

import numpy as np

from geocluster_core.runtime.arrays import Flags, Floats, Ints
from geocluster_core.runtime.jit import kernel


def windings_of(places: Ints, numbered: Flags) -> Floats:
    """From the given place of each stored corner, along the last axis."""
    return np.asarray((3 * places[..., 0] + places[..., 1]) * np.where(numbered, 1.0, -1.0))


def as_given(corners: Floats, windings: Floats, turns: Ints) -> Floats:
    """Triangles' sorted corners, in their own order again. With no winding, a weight of -1 in `turns` reverses them."""
    first, second = np.divmod(np.abs(np.where(np.isnan(windings), 1 + (turns == -1), windings)), 3)
    order = np.column_stack([first, second, 3 - first - second]).argsort(axis=1)
    return np.take_along_axis(corners, order[:, :, None], axis=1)


@kernel
def is_numbered(winding: float) -> bool:
    return winding > 0


@kernel
def given_corners(winding: float) -> tuple[int, int, int]:
    """The given place of each stored corner."""
    first, second = int(abs(winding)) // 3, int(abs(winding)) % 3
    return first, second, 3 - first - second


@kernel
def sense_of(winding: float) -> float:
    """1 if the stored corners run as the face does, else -1."""
    first, second, _ = given_corners(winding)
    return 1.0 if second == (first + 1) % 3 else -1.0
