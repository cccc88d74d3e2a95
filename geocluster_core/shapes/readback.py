"""Reading shapes back as records."""

from collections.abc import Sequence

from geocluster_core.shapes.crs import Crs
from geocluster_core.shapes.decoding import Geometry, kept_records
from geocluster_core.shapes.forms import Pieces
from geocluster_core.shapes.recovery.shapes import recovered
from geocluster_core.shapes.sources import Sources


def records_of(sources: Sources, tables: Sequence[Pieces], dimensions: int, system: Crs) -> list[Geometry | None]:
    """A record with no id or properties for each row of `sources`, or None for a null shape.

    `tables` hold all the pieces of the rows that are not kept, in any order, with `rows` as in `sources`. Each table's
    cells must point into its own `rings`. On the Earth `dimensions` is 2.
    """
    records = kept_records(sources, dimensions)
    for row, record in recovered(tables, dimensions, system):
        records[row] = records[row] or record
    return records
