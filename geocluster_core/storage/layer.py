"""A layer: a run of an index's stored rows, with their trees and labels. A build makes one, and edits add more."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from geocluster_core.runtime.arrays import Floats, Ints, spread
from geocluster_core.runtime.cache import BoundedCache
from geocluster_core.search.filter import PieceFilter, by_groups
from geocluster_core.search.forest import Forest
from geocluster_core.search.living import WORD
from geocluster_core.shapes import families, rims
from geocluster_core.shapes.labels import Properties
from geocluster_core.shapes.sources import Sources
from geocluster_core.shapes.stock import Stock
from geocluster_core.shapes.table import Part, block_of, ends_of_records
from geocluster_core.storage.labels import Ids, PropertyTable
from geocluster_core.storage.roster import EnrolledIds
from geocluster_core.storage.trees import arrays_of

# The room for remembered filters. A `where` takes about a bit for each row, and a `match` eight bytes for each piece.
LEAST_FILTER_BYTES, FILTER_BYTES_PER_PIECE = 1 << 24, 64
# Under this share of a layer's rows, their pieces are looked up. More are found by going through all.
FEW_ROWS = 1 / 16


def room_for_filters(forest: Forest) -> int:
    return max(LEAST_FILTER_BYTES, FILTER_BYTES_PER_PIECE * forest.pieces)


@dataclass(frozen=True, eq=False)
class Layer:
    """Its trees have the index's stored rows. All else here counts rows from its own `first`."""

    # A multiple of `WORD`. The rows between two layers are dead.
    first: int
    count: int
    forest: Forest
    # The low and high corners of its pieces, as places.
    places: Floats
    ids: Ids | EnrolledIds
    # An edit leaves them as they were given, until a query needs `table`.
    properties: PropertyTable | Properties
    sources: Sources
    # When each row expires, in seconds since 1970. Empty if none does.
    expiries: Floats

    @property
    def stop(self) -> int:
        """Where the next layer starts."""
        return self.first + self.count + -self.count % WORD

    @cached_property
    def table(self) -> PropertyTable:
        return self.properties if isinstance(self.properties, PropertyTable) else PropertyTable.of(self.properties)

    @cached_property
    def filters(self) -> BoundedCache[PieceFilter]:
        """What queries have worked out about these rows, for every revision that has them."""
        return BoundedCache(room_for_filters(self.forest))

    @cached_property
    def sizes(self) -> Ints:
        """The number of pieces in each row."""
        return np.bincount(self.forest.piece_rows() - self.first, minlength=self.count).astype(np.int32)

    @cached_property
    def soonest_expiry(self) -> float:
        return float(self.expiries.min(initial=math.inf))

    @cached_property
    def tree_bytes(self) -> int:
        sections = map(arrays_of, self.forest.trees, self.forest.proofs, strict=True)
        return sum(array.nbytes for section in sections for array in section.values())

    def take(self, rows: Ints) -> Stock:
        """Some distinct rows, numbered from 0 in the order given."""
        expiries = self.expiries[rows] if len(self.expiries) else self.expiries
        holes = rims.taken(self.forest.rims, rows + self.first)
        parts = list(self.pieces_of(rows))
        return Stock(len(rows), parts, holes, self.properties.take(rows), self.sources.take(rows), expiries)

    def pieces_of(self, rows: Ints) -> Iterator[Part]:
        """Their rows are places among those given."""
        chosen = self._looked_up(rows) if len(rows) < FEW_ROWS * self.count else self._sifted(rows)
        for tree, record_ends, (pieces, owners) in zip(self.forest.trees, self._record_ends, chosen, strict=True):
            if len(pieces):
                yield Part(families.of_form(type(tree.pieces)), block_of(tree.pieces, pieces, owners, record_ends), 0)

    def _sifted(self, rows: Ints) -> Iterator[tuple[Ints, Ints]]:
        places = np.full(self.count, -1, np.int32)
        places[rows] = np.arange(len(rows), dtype=np.int32)
        for tree in self.forest.trees:
            owners = places.take(tree.pieces.rows - self.first)
            pieces = np.flatnonzero(owners >= 0)
            yield pieces, owners.take(pieces)

    def _looked_up(self, rows: Ints) -> Iterator[tuple[Ints, Ints]]:
        (members, starts), sizes = self._pieces_by_row, self.sizes[rows]
        pieces, owners = members[spread(starts[rows], sizes)], np.arange(len(rows), dtype=np.int32).repeat(sizes)
        for tree in self.forest.trees:
            own = (pieces >= tree.first_piece) & (pieces < tree.first_piece + len(tree.pieces.rows))
            yield pieces[own] - tree.first_piece, owners[own]

    @cached_property
    def _pieces_by_row(self) -> tuple[Ints, Ints]:
        grouped = by_groups(self.forest.piece_rows() - self.first, self.count)
        return grouped.members, grouped.starts

    @cached_property
    def _record_ends(self) -> list[Ints]:
        return [ends_of_records(tree.pieces) for tree in self.forest.trees]
