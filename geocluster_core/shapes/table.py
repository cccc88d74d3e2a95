"""From shapes to tables of pieces."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from geocluster_core.errors import LimitError
from geocluster_core.runtime.arrays import Floats, Ints, spread, starts_of
from geocluster_core.shapes.families import Family
from geocluster_core.shapes.forms import NO_RINGS, Pieces, blank_pieces, form_for
from geocluster_core.shapes.groups.custom import CustomShapes
from geocluster_core.shapes.groups.group import Block, Group
from geocluster_core.shapes.kinds import CELL, FAMILY, FILL, KINDS, POINT, SEGMENT, TRIANGLE, Kind
from geocluster_core.shapes.metrics import L2
from geocluster_core.shapes.shape_set import ShapeSet

MAX_PIECES = 100_000_000
COLUMNS = ("geometry", "kinds", "rows", "parts", "turns", "along")


class Part(NamedTuple):
    """A block of one family or of built-in shapes, and the row that its own rows count from."""

    family: Family | None
    block: Block
    first: int


def check_piece_count(count: int, most: int) -> None:
    if count > min(most, MAX_PIECES):
        raise LimitError(f"the shapes make {count:,} pieces; `max_pieces` is {min(most, MAX_PIECES):,}")


def parts_of(shapes: ShapeSet, hollow: bool, most: int = MAX_PIECES) -> list[Part]:
    """Shapes that make over `most` pieces are refused."""
    parts = [
        Part(group.family if isinstance(group, CustomShapes) else None, block, first)
        for group, first in (shapes.groups if len(shapes) else ())
        for block in _limited(group, most).blocks(hollow)
        if len(block.rows)
    ]
    check_piece_count(sum(len(part.block.rows) for part in parts), most)
    return parts


def _limited(group: Any, most: int) -> Group:
    """On the Earth a few long edges can make millions of pieces, so they are counted as they are cut."""
    globe = getattr(group, "globe", None)
    limited: Group = (
        replace(group, globe=replace(globe, most_added=most)) if globe and most < globe.most_added else group
    )
    return limited


def tabulate(parts: Sequence[Part], hollow: bool, axes: int, first: int = 0) -> list[Pieces]:
    """A table of the built-in shapes, if there are any, and then one for each family. Rows count from `first`."""
    sorts: dict[Family | None, list[tuple[Block, int]]] = {None: []}
    for family, block, shift in parts:
        sorts.setdefault(family, []).append((block, first + shift))
    return [_table(blocks, family, hollow, axes) for family, blocks in sorts.items() if blocks]


def _table(blocks: list[tuple[Block, int]], family: Family | None, hollow: bool, axes: int) -> Pieces:
    pieces = _as_it_is(*blocks[0]) if len(blocks) == 1 else None
    pieces = pieces or _joined(blocks, family)
    present, count = kinds_among(pieces.kinds), len(pieces.rows)
    if present == {POINT, SEGMENT} and axes == 2:
        # Segments alone are measured in lanes, so the points become segments of no length.
        pieces, points, present = _joined([(Block.of(pieces), 0)], None), pieces.kinds == KINDS.index(POINT), {SEGMENT}
        pieces.geometry[points, 2:4] = pieces.geometry[points, :2]
        pieces.kinds[points], pieces.turns[points] = KINDS.index(SEGMENT), 1
    form = family.form if family else form_for(present, axes)
    one_each = count <= pieces.rows.max(initial=0) + 1 and np.count_nonzero(np.bincount(pieces.rows)) == count
    return flagged(form(*pieces), hollow, bool(one_each))


def _joined(blocks: list[tuple[Block, int]], family: Family | None) -> Pieces:
    count, start, recorded = sum(len(block.rows) for block, _ in blocks), 0, 0
    table = blank_pieces(count, max(block.geometry.shape[1] for block, _ in blocks))
    rings: list[Floats] = [NO_RINGS]
    for block, first in blocks:
        block.write_to(table, span := slice(start, start := start + len(block.rows)))
        table.kinds[span] = (
            FAMILY if family else KINDS.index(block.kind) if isinstance(block.kind, Kind) else block.kind
        )
        table.rows[span] += first
        if block.rings is not None:
            table.along[span] += recorded * (table.kinds[span] == CELL)
            rings.append(block.rings)
            recorded += len(block.rings)
    return table._replace(rings=np.concatenate(rings))


def _as_it_is(block: Block, first: int) -> Pieces | None:
    """A block that has every column, in the table's types, needs no copy."""
    columns: Any = block.geometry, block.kind, block.rows, block.parts, block.turns, block.along, block.rings
    blanks: Any = blank_pieces(0, 0)
    for column, blank in zip(columns, blanks, strict=False):
        if not (isinstance(column, np.ndarray) and column.dtype == blank.dtype and column.flags.carray):
            return None
    return None if first else Pieces(*columns)


def flagged(pieces: Pieces, hollow: bool, one_each: bool) -> Pieces:
    """With the flags that follow from the columns, and these two."""
    codes, triangle = _codes_among(pieces.kinds), KINDS.index(TRIANGLE)
    shells = triangle in codes and bool(pieces.turns[pieces.kinds == triangle].any())
    return pieces._replace(
        has_fills=FILL in codes or CELL in codes, has_shells=shells, hollow=hollow, one_each=one_each
    )


def _codes_among(codes: Ints) -> dict[int, int]:
    """Each that occurs, and how often."""
    if len(codes) and not np.count_nonzero(codes != codes[0]):
        return {int(codes[0]): len(codes)}
    counts = ((code, int(np.count_nonzero(codes == code))) for code in range(CELL, len(KINDS)))
    return {code: count for code, count in counts if count}


def kinds_among(codes: Ints) -> set[Kind]:
    """The built-in kinds that some pieces have."""
    return {kind for code in _codes_among(codes) for kind in KINDS[code : code + 1] if code >= 0}


def mean_cost(pieces: Pieces, metric: int) -> float:
    """Roughly the nanoseconds of one distance."""
    counts = {KINDS[code]: count for code, count in _codes_among(pieces.kinds).items() if code >= 0}
    return sum(kind.cost * count for kind, count in counts.items()) / sum(counts.values()) * (1 if metric == L2 else 2)


def reordered(pieces: Pieces, order: Ints) -> Pieces:
    return pieces._replace(**{name: getattr(pieces, name).take(order, axis=0) for name in COLUMNS})


def block_of(pieces: Pieces, chosen: Ints, rows: Ints, record_ends: Ints) -> Block:
    """Some pieces, with new rows and with only their own cells' records. `record_ends` is from `ends_of_records`."""
    geometry, kinds, along = pieces.geometry.take(chosen, axis=0), pieces.kinds.take(chosen), pieces.along.take(chosen)
    parts, turns = pieces.parts.take(chosen), pieces.turns.take(chosen)
    if not len(pieces.rings):
        return Block(kinds, geometry, rows, parts, turns, along)
    is_cell = kinds == CELL
    starts = along[is_cell].astype(np.int64)
    sizes = record_ends[record_ends.searchsorted(starts, "right")] - starts
    along[is_cell] = starts_of(sizes)
    return Block(kinds, geometry, rows, parts, turns, along, pieces.rings[spread(starts, sizes)])


def subset(pieces: Pieces, chosen: Ints, record_ends: Ints) -> Pieces:
    """As `block_of`, in the same form and with the same rows."""
    some = block_of(pieces, chosen, pieces.rows[chosen], record_ends)
    rings = NO_RINGS if some.rings is None else some.rings
    columns: Any = some.geometry, some.kind, some.rows, some.parts, some.turns, some.along, rings
    return flagged(type(pieces)(*columns), pieces.hollow, pieces.one_each)


def ends_of_records(pieces: Pieces) -> Ints:
    if not len(pieces.rings):
        return np.zeros(1, np.int64)
    return np.append(np.sort(pieces.along[pieces.kinds == CELL]), len(pieces.rings)).astype(np.int64)
