"""Shapes that are broken into pieces and are in no tree yet. Builds and edits both make their trees from these."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np

from geocluster_core.runtime.arrays import Floats, Ints
from geocluster_core.shapes import rims
from geocluster_core.shapes.labels import Properties
from geocluster_core.shapes.rims import Rims
from geocluster_core.shapes.shape_set import ShapeSet
from geocluster_core.shapes.sources import Sources
from geocluster_core.shapes.table import Part, parts_of

NO_EXPIRIES = np.empty(0)


class Stock(NamedTuple):
    """All that an index keeps of some rows, but their ids."""

    size: int
    parts: list[Part]
    rims: Rims
    properties: Properties
    sources: Sources
    # When each row expires, in seconds since 1970. Empty if none does.
    expiries: Floats = NO_EXPIRIES

    @classmethod
    def of(cls, shapes: ShapeSet, hollow: bool, most_pieces: int) -> Self:
        parts = parts_of(shapes, hollow, most_pieces)
        holes = [rims.shifted(block.rims, first) for _, block, first in parts if block.rims]
        return cls(len(shapes), parts, rims.joined(holes), shapes.properties, shapes.sources)

    @classmethod
    def concat(cls, stocks: Sequence[Self]) -> Self:
        if len(stocks) == 1:
            return stocks[0]
        *firsts, size = accumulate((stock.size for stock in stocks), initial=0)
        placed, expiries = list(zip(stocks, firsts, strict=True)), NO_EXPIRIES
        if any(len(stock.expiries) for stock in stocks):
            expiries = np.concatenate([s.expiries if len(s.expiries) else np.full(s.size, math.inf) for s in stocks])
        return cls(
            size,
            [Part(family, block, first + shift) for stock, first in placed for family, block, shift in stock.parts],
            rims.joined([rims.shifted(stock.rims, first) for stock, first in placed if len(stock.rims.rows)]),
            Properties.concat([stock.properties for stock in stocks]),
            Sources.concat([stock.sources for stock in stocks]),
            expiries,
        )

    def reordered(self, rows: Ints) -> Self:
        """With each row moved to the place that `rows` has for it."""
        order, holes = rows.argsort(), self.rims._replace(rows=rows[self.rims.rows].astype(np.int32))
        parts = [Part(family, block.with_rows(rows[first + block.rows]), 0) for family, block, first in self.parts]
        expiries = self.expiries[order] if len(self.expiries) else self.expiries
        return type(self)(self.size, parts, holes, self.properties.take(order), self.sources.take(order), expiries)

    @property
    def pieces(self) -> int:
        return sum(len(part.block.rows) for part in self.parts)
