"""Convex hulls in 3D: a surface of triangles around tetrahedra."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from geocluster_core.runtime.arrays import Floats, Ints, in_order
from geocluster_core.shapes import checks
from geocluster_core.shapes.groups.group import Block, fills
from geocluster_core.shapes.groups.meshes import Meshes

# A cloud this much thinner than it is long has no volume, or no area.
FLAT = 1e-11


@dataclass(frozen=True)
class Hulls:
    clouds: Sequence[Floats]
    rows: Ints
    dimensions: int = 3

    def __post_init__(self) -> None:
        checks.finite(np.concatenate(self.clouds), self.rows.repeat(list(map(len, self.clouds))), "a coordinate")

    def blocks(self, hollow: bool) -> Iterator[Block]:
        surfaces, solid = zip(*map(_surface, self.clouds), strict=True)
        sizes = list(map(len, surfaces))
        faces, rows, inside = np.concatenate(surfaces), self.rows.repeat(sizes), np.repeat(solid, sizes)
        yield from Meshes(faces, rows, encloses=False, numbered=False).blocks(hollow)
        middles = np.repeat([surface.mean(axis=(0, 1)) for surface in surfaces], sizes, axis=0)
        yield fills(in_order(np.concatenate([faces, middles[:, None]], axis=1)[inside]), rows[inside])


def _surface(cloud: Floats) -> tuple[Floats, bool]:
    """The faces of a cloud's hull, wound outward, and whether they enclose a volume."""
    from scipy.spatial import ConvexHull

    spread = cloud - cloud[0]
    _, sizes, axes = np.linalg.svd(spread, full_matrices=False)
    rank = int((sizes > FLAT * sizes[0]).sum())
    # Along its own axes and scaled to unit size, a thin cloud does not trouble Qhull.
    local = spread @ axes[:rank].T / sizes[:rank]
    if rank == 3:
        hull = ConvexHull(local)
        a, b, c = local[hull.simplices.T]
        # The cloud's own axes may be a mirror image.
        outward = np.einsum("ij,ij->i", np.cross(b - a, c - a), hull.equations[:, :3]) * np.linalg.det(axes) > 0
        return cloud[np.where(outward[:, None], hull.simplices, hull.simplices[:, ::-1])], True
    if rank == 2:
        first, *rim = ConvexHull(local).vertices
        return cloud[np.column_stack([np.full(len(rim) - 1, first), rim[:-1], rim[1:]])], False
    ends = spread @ axes[0]
    return cloud[[ends.argmin(), ends.argmax(), ends.argmax()]][None], False
