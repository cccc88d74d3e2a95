"""What every group of shapes provides."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from geocluster_core.options import Edges
from geocluster_core.runtime.arrays import Floats, Ints
from geocluster_core.shapes.crs import Crs
from geocluster_core.shapes.forms import Pieces
from geocluster_core.shapes.kinds import FILL, Kind, fill
from geocluster_core.shapes.rims import Rims


@dataclass(frozen=True)
class Block:
    """Pieces, in the columns of `Pieces`. The kind may be only a code, or one for each piece."""

    kind: Kind | int | Ints
    geometry: Floats
    rows: Ints
    parts: Ints | int = 0
    turns: Ints | int = 0
    along: Floats | float = np.nan
    rings: Floats | None = None
    rims: Rims | None = None

    @classmethod
    def of(cls, pieces: Pieces) -> Self:
        return cls(pieces.kinds, pieces.geometry, pieces.rows, pieces.parts, pieces.turns, pieces.along, pieces.rings)

    def write_to(self, table: Pieces, span: slice) -> None:
        """All but the kinds and the rings."""
        width = self.geometry.shape[1]
        table.geometry[span, :width], table.geometry[span, width:] = self.geometry, 0
        table.rows[span], table.parts[span] = self.rows, self.parts
        table.turns[span], table.along[span] = self.turns, self.along

    def with_rows(self, rows: Ints) -> Block:
        return replace(self, rows=rows)


def fills(corners: Floats, rows: Ints) -> Block:
    """Fills from simplices."""
    geometry = np.empty((len(corners), fill.width(corners.shape[2])))
    geometry[:, fill.STYLE] = fill.WHOLE
    geometry[:, fill.CORNERS :] = corners.reshape(len(corners), geometry.shape[1] - fill.CORNERS)
    return Block(FILL, geometry, rows, parts=-1)


class Group(Protocol):
    """Shapes that were checked when the group was made."""

    @property
    def rows(self) -> Ints: ...

    @property
    def dimensions(self) -> int: ...

    def blocks(self, hollow: bool) -> Iterator[Block]: ...


@dataclass(frozen=True)
class Globe:
    """Says that shapes lie on the Earth, and how edges run. By default they are straight in the coordinates given."""

    system: Crs
    edges: Edges | None
    # The most pieces that following long edges may add.
    most_added: int = 20_000_000
