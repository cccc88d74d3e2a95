"""A `Shapes` as records. This loads the library, which whoever has a `Shapes` has done already."""

import numpy as np

from geocluster_core.errors import InputError
from geocluster_core.results import IndexInfo, Record, labelled_record
from geocluster_core.shapes.crs import Crs
from geocluster_core.shapes.forms import Pieces
from geocluster_core.shapes.readback import records_of
from geocluster_core.shapes.shape_set import ShapeSet
from geocluster_core.shapes.table import ends_of_records, parts_of, subset, tabulate


def as_records(shapes: ShapeSet) -> list[Record]:
    rows = zip(bare_records(shapes), shapes.ids or [None] * len(shapes), shapes.properties.records(), strict=True)
    return [labelled_record(*row) for row in rows]


def bare_records(shapes: ShapeSet) -> list[Record | None]:
    """With no ids or properties, and None for a null shape."""
    return records_of(shapes.sources, _pieces_not_kept(shapes), shapes.dimensions, shapes.system)


def _pieces_not_kept(shapes: ShapeSet) -> list[Pieces]:
    lost = ~shapes.sources.kept
    if not lost.any():
        return []
    tables = tabulate(parts_of(shapes, False), False, 3 if shapes.system.on_earth else shapes.dimensions)
    chosen = [(table, np.flatnonzero(lost[table.rows])) for table in tables]
    return [subset(table, places, ends_of_records(table)) for table, places in chosen if len(places)]


def stated_crs(shapes: ShapeSet, crs: str | None) -> str | None:
    """The `crs` of the request: the shapes' own, or else the one that was given."""
    if not shapes.system.stated:
        return crs
    own = shapes.crs or "planar"
    if crs and not shapes.system.is_like(Crs.parse(crs)):
        raise InputError(f"the shapes say that they are in {own}, not {crs}")
    return own


def check_edges(shapes: ShapeSet, info: IndexInfo) -> None:
    """Records get the index's edges, so shapes that state others would change."""
    if info.on_earth and shapes.edges not in (None, edges := info.edges or "linear"):
        raise InputError(f"the shapes have {shapes.edges} edges, but those of an edit are the index's: {edges}")
