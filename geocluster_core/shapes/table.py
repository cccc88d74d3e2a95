"""From shapes to one table of pieces."""

from dataclasses import dataclass

import numpy as np

from geocluster_core.arrays import Floats, Ints
from geocluster_core.errors import InputError, LimitError
from geocluster_core.shapes.forms import Pieces, form_for
from geocluster_core.shapes.kinds import FAMILY, FILL, KINDS
from geocluster_core.shapes.metrics import L2
from geocluster_core.shapes.shapes import Shapes

MAX_PIECES = 100_000_000


@dataclass(frozen=True)
class Table:
    pieces: Pieces
    # The row of a mesh with a hole in it, if there is one.
    open_row: int | None


def tabulate(shapes: Shapes, hollow: bool, max_pieces: int = MAX_PIECES) -> Table:
    lots = [(lot, first) for group, first in shapes.groups for lot in group.lots(hollow) if len(lot.rows)]
    count = sum(len(lot.rows) for lot, _ in lots)
    if not count:
        raise InputError("there are no shapes to index" if not len(shapes) else "every shape is null or empty")
    if count > min(max_pieces, MAX_PIECES):
        raise LimitError(f"the shapes make {count:,} pieces; max_pieces is {min(max_pieces, MAX_PIECES):,}")

    geometry = np.zeros((count, max(lot.geometry.shape[1] for lot, _ in lots)))
    kinds, turns = np.empty(count, np.int8), np.empty(count, np.int8)
    rows, parts, along = np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count)
    start = 0
    for lot, first in lots:
        span = slice(start, start := start + len(lot.rows))
        geometry[span, : lot.geometry.shape[1]] = lot.geometry
        kinds[span] = FILL if lot.kind is None else FAMILY if shapes.family else KINDS.index(lot.kind)
        rows[span], parts[span], turns[span], along[span] = lot.rows + first, lot.parts, lot.turns, lot.along
    if shapes.family:
        return Table(shapes.family.form(geometry, kinds, rows, parts, turns, along, one_each=True), None)
    open_rows = (lot.open_row + first for lot, first in lots if lot.open_row is not None)
    dimensions = 3 if shapes.system.geographic else shapes.dimensions
    return Table(formed([geometry, kinds, rows, parts, turns, along], hollow, dimensions), next(open_rows, None))


def formed(columns: list[Floats | Ints], hollow: bool, dimensions: int) -> Pieces:
    """The columns of `Pieces`, in the form that suits their kinds."""
    codes = np.flatnonzero(np.bincount(columns[1] - FILL)) + FILL
    form = form_for({KINDS[code] for code in codes if code != FILL}, dimensions)
    return form(*columns, bool(FILL in codes), hollow, bool(np.bincount(columns[2]).max() == 1))  # type: ignore[call-arg,arg-type]


def mean_cost(pieces: Pieces, metric: int) -> float:
    """Roughly the nanoseconds of one distance."""
    costs = np.array([kind.cost for kind in KINDS])[pieces.kinds[pieces.kinds != FILL]]
    return float(costs.mean()) * (1 if metric == L2 else 2)


def reordered(pieces: Pieces, order: Ints) -> Pieces:
    columns = {name: field.take(order, axis=0) for name, field in pieces._asdict().items() if np.ndim(field)}
    return pieces._replace(**columns)
