"""Circles and capsules on the Earth, whose radii are metres on the ground."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from geocluster_core.runtime.arrays import Floats, Ints, comes_after
from geocluster_core.shapes import checks
from geocluster_core.shapes.earth import points_at
from geocluster_core.shapes.groups.globe import follow
from geocluster_core.shapes.groups.group import Block, Globe
from geocluster_core.shapes.groups.paths import NO_POLYGON, Paths
from geocluster_core.shapes.kinds import ARC
from geocluster_core.shapes.kinds.cap import MAX_RADIUS


@dataclass(frozen=True)
class Caps:
    """A circle is a capsule whose two ends are the same."""

    # Each has two vertices.
    spines: Paths
    radii: Floats
    globe: Globe

    @classmethod
    def of(cls, ends: Floats, radii: Floats, rows: Ints, globe: Globe) -> Self:
        """`ends` are coordinates as they were given, shaped (count, 2, dimensions)."""
        count, _, dimensions = ends.shape
        spines = Paths.of(ends.reshape(-1, dimensions), np.full(count, 2), rows, np.full(count, NO_POLYGON), globe)
        return cls(spines, radii, globe)

    def __post_init__(self) -> None:
        checks.lengths(self.radii, self.rows, "the radius")
        checks.refuse(self.radii > MAX_RADIUS, self.rows, f"a radius on the Earth is at most {MAX_RADIUS:,.0f} metres")

    @property
    def rows(self) -> Ints:
        return self.spines.rows

    @property
    def dimensions(self) -> int:
        return 2

    @property
    def ends(self) -> Floats:
        return self.spines.coordinates.reshape(-1, 2, 2)

    def blocks(self, hollow: bool) -> Iterator[Block]:
        """A cap for each arc of a spine. Spines run in dictionary order, so that equal capsules tie exactly."""
        a, b = self.spines.vertices[::2], self.spines.vertices[1::2]
        swap = comes_after(a, b)[:, None]
        arcs = follow(np.where(swap, b, a), np.where(swap, a, b), self.globe)
        radii, joints = self.radii[arcs.edges], np.diff(arcs.edges, prepend=-1, append=-1) == 0
        spines = points_at(arcs.starts), points_at(arcs.stops), arcs.bulges
        geometry = np.column_stack([*spines, radii, hollow & (radii > 0), joints[:-1], joints[1:]])
        yield Block(ARC, geometry, self.rows[arcs.edges])
