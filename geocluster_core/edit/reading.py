"""Reading shapes back: by id, by expiry, or a page at a time."""

import heapq
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from geocluster_core.errors import InputError
from geocluster_core.results import Page, Record, labelled_record
from geocluster_core.runtime.arrays import Flags, Ints, objects
from geocluster_core.shapes import checks
from geocluster_core.shapes.labels import Id
from geocluster_core.shapes.meeting import meeting_box
from geocluster_core.shapes.readback import records_of
from geocluster_core.shapes.table import tabulate
from geocluster_core.storage.contents import Contents
from geocluster_core.storage.labels import Ids, id_order
from geocluster_core.storage.layer import Layer

# Where a page starts: after an id, or after so many of the shapes that have none.
type Cursor = Id | tuple[int] | None


def records_at(contents: Contents, rows: Ints) -> list[Record | None]:
    """For stored rows, or None for `NO_ROW`."""
    distinct, places = np.unique(rows, return_inverse=True)
    records: list[Record | None] = [None] * len(distinct)
    for number, chosen, own in contents.by_layer(distinct):
        for place, record in zip(chosen.tolist(), _records(contents, contents.layers[number], own), strict=True):
            records[place] = record
    return [records[place] for place in places.tolist()]


def records_for_users(contents: Contents, rows: Ints) -> NDArray[Any]:
    """For users' rows in any shape, or None for -1. Matches with one shape share a record."""
    return objects(records_at(contents, _stored(contents, rows))).reshape(rows.shape)


def record_sizes(contents: Contents, rows: Ints) -> Ints:
    """For users' rows, without making their records: how many numbers each has, or its pieces if it is not kept."""
    sizes = np.zeros(len(rows), np.int64)
    for number, places, own in contents.by_layer(_stored(contents, rows)):
        layer = contents.layers[number]
        if len(offsets := layer.sources.numbers.offsets):
            sizes[places] = offsets[own + 1] - offsets[own]
        if (lost := sizes[places] == 0).any():
            sizes[places[lost]] = layer.sizes[own[lost]]
    return sizes


def _stored(contents: Contents, rows: Ints) -> Ints:
    stored = rows.flatten()
    if contents.is_edited:
        stored[stored >= 0] = contents.living.stored(stored[stored >= 0])
    return stored


def _records(contents: Contents, layer: Layer, rows: Ints) -> Iterator[Record]:
    report, sources = contents.report, layer.sources.take(rows)
    lost = np.flatnonzero(~sources.kept)
    parts = [part._replace(block=part.block.with_rows(lost[part.block.rows])) for part in layer.pieces_of(rows[lost])]
    tables = tabulate(parts, report.hollow, report.axes)
    shapes = records_of(sources, tables, report.dimensions, contents.system)
    for shape, id_, given in zip(shapes, layer.ids.at(rows), layer.properties.take(rows).records(), strict=True):
        yield labelled_record(shape, id_, _copied(given))


def _copied(properties: dict[str, Any]) -> Any:
    """A caller may change what it is given."""
    return msgspec.json.decode(msgspec.json.encode(properties))


def expired(contents: Contents, now: float) -> list[Id]:
    due = [(layer, np.flatnonzero(layer.expiries <= now)) for layer in contents.layers if layer.soonest_expiry <= now]
    if contents.is_edited:
        due = [(layer, rows[contents.living.has(rows + layer.first)]) for layer, rows in due]
    return [id_ for layer, rows in due for id_ in layer.ids.at(rows).tolist() if id_ is not None]


def page(contents: Contents, passing: Sequence[Flags], bbox: Any, limit: int, after: Any) -> Page:
    """In `id_order`, which edits do not disturb. `passing` has a flag for each row of each layer."""
    if not isinstance(limit, int | np.integer) or limit < 1:
        raise InputError("limit must be a whole number from 1 up")
    cursor, boxes = _cursor(after), _meeting(contents, bbox)
    chosen = [np.flatnonzero(flags & box) for flags, box in zip(passing, boxes, strict=True)]
    layers, named = list(zip(contents.layers, chosen, strict=True)), list[tuple[Any, int]]()
    if not isinstance(cursor, tuple):
        named = heapq.nsmallest(limit + 1, chain(*(_following(*pair, cursor, limit + 1) for pair in layers)))
    rows, skipped = np.array([row for _, row in named], np.int64), cursor[0] if isinstance(cursor, tuple) else 0
    if len(rows) <= limit:
        nameless = np.concatenate([layer.first + layer.ids.lacking(own) for layer, own in layers])
        rows = np.concatenate([rows, nameless[skipped:][: limit + 1]])
    records = [record for record in records_at(contents, rows[:limit]) if record]
    if len(rows) <= limit:
        return Page(records, None)
    last = records[-1]["id"]
    return Page(records, msgspec.json.encode([int(skipped + limit) - len(named)] if last is None else last).decode())


def _cursor(after: Any) -> Cursor:
    """From a page's `next`, or from an id."""
    if type(after) not in (str, int, type(None)):
        raise InputError("after must be the `next` of a page, or an id")
    with suppress(msgspec.DecodeError, TypeError, UnicodeError):
        cursor: Cursor = msgspec.json.decode(after, type=str | int | tuple[int])
        return after if isinstance(cursor, tuple) and cursor[0] < 0 else cursor
    return after  # type: ignore[no-any-return]


def _following(layer: Layer, rows: Ints, after: Id | None, limit: int) -> Iterator[tuple[Any, int]]:
    """The order and the stored row of ids that come after one, among which are the first so many."""
    if isinstance(layer.ids, Ids):
        rows = layer.ids.following(rows, after, limit)
    least = (-1, None) if after is None else id_order(after)
    for id_, row in zip(layer.ids.at(rows).tolist(), (rows + layer.first).tolist(), strict=True):
        if id_ is not None and (order := id_order(id_)) > least:
            yield order, row


def _meeting(contents: Contents, bbox: Any) -> Iterator[Flags | bool]:
    report = contents.report
    if bbox is None:
        yield from [True] * len(contents.layers)
        return
    corners, axes = checks.numbers(bbox, "bbox").ravel(), report.dimensions
    if len(corners) != 2 * axes or np.isnan(corners).any():
        raise InputError(f"bbox is the low corner and then the high: {2 * axes} numbers")
    low, high = corners.reshape(2, axes)
    if (low > high)[report.on_earth :].any():
        raise InputError("bbox has its low corner above its high one")
    for layer in contents.layers:
        flags = np.zeros(layer.count, bool)
        for tree in layer.forest.trees:
            flags[tree.pieces.rows[meeting_box(tree.pieces, axes, contents.system, low, high)] - layer.first] = True
        yield flags
