"""Applying a change. Rows that it replaces die, and its own rows start a layer, which absorbs the smaller ones.

So layers at least half as large again as the next remain, a shape is rebuilt only a few times, and the work for an
edit does not grow with the index.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from geocluster_core.build.walkable import TreeInput, corners_of, walkable
from geocluster_core.edit.change import Change
from geocluster_core.errors import InputError
from geocluster_core.results import IndexInfo
from geocluster_core.runtime.arrays import Floats, Ints
from geocluster_core.search.forest import Forest
from geocluster_core.search.living import NONE_STORED, WORD
from geocluster_core.shapes import rims
from geocluster_core.shapes.labels import Properties
from geocluster_core.shapes.stock import NO_EXPIRIES, Stock
from geocluster_core.shapes.table import check_piece_count, tabulate
from geocluster_core.storage.contents import Contents, Load, load_of
from geocluster_core.storage.labels import NO_ROW
from geocluster_core.storage.layer import Layer
from geocluster_core.storage.lookup import stored_rows
from geocluster_core.storage.roster import EnrolledIds, Register

# A layer is absorbed unless it has this many times the pieces of the new one, and more than `SMALLEST` in any case.
RATIO, SMALLEST = 1.5, 256
# A roster is begun again once it has this many more ids than twice those that are in use.
SPARE_IDS = 4096


class Rows(NamedTuple):
    """Shapes on their way to a new layer, with their numbers in the roster."""

    stock: Stock
    numbers: Ints


def revised(contents: Contents, change: Change, max_pieces: int) -> Contents:
    roster, puts, patches = contents.register.roster, len(change.put_ids), len(change.patch)
    ids = [*change.put_ids, *change.patch] if patches else change.put_ids
    numbers, deleted = roster.enrol(ids), list(dict.fromkeys(change.delete))
    named = np.concatenate([numbers, roster.find(deleted)]) if deleted else numbers
    rows = stored_rows(contents, ids + deleted if deleted else ids, named)

    new = []
    if change.put:
        expiries = _or_else(change.expiries[:puts], NO_EXPIRIES) if len(change.expiries) else NO_EXPIRIES
        new.append(
            Rows(Stock.of(change.put, contents.report.hollow, max_pieces)._replace(expiries=expiries), numbers[:puts])
        )
    if patches:
        new.append(Rows(_patched(contents, change, rows[puts : puts + patches]), numbers[puts:]))
    contents = _without(contents, rows[rows != NO_ROW], change.next_id)
    if added := sum(each.stock.pieces for each in new):
        check_piece_count(added + sum(load.pieces for load in contents.loads), max_pieces)
    return _with_layer(contents, named, new)


def _patched(contents: Contents, change: Change, rows: Ints) -> Stock:
    """The same pieces, with new properties."""
    for place in np.flatnonzero(rows == NO_ROW)[:1]:
        raise InputError(f"no shape has the id {list(change.patch)[place]!r:.60}", place, "patch")
    stock = _taken(contents, rows)
    records = [old | given for old, given in zip(stock.properties.records(), change.patch.values(), strict=True)]
    expiries = change.expiries[len(change.put_ids) :]
    expiries = _or_else(expiries, stock.expiries) if len(expiries) else stock.expiries
    return stock._replace(properties=Properties.of_records(records), expiries=expiries)


def _or_else(expiries: Floats, earlier: Floats) -> Floats:
    return np.where(np.isnan(expiries), earlier if len(earlier) else math.inf, expiries)


def _taken(contents: Contents, rows: Ints) -> Stock:
    """Some distinct stored rows, at least one, in the order given."""
    found = [(places, contents.layers[number].take(own)) for number, places, own in contents.by_layer(rows)]
    stock = Stock.concat([stock for _, stock in found])
    return stock.reordered(np.concatenate([places for places, _ in found])) if found[1:] else stock


def _without(contents: Contents, rows: Ints, next_id: int | None) -> Contents:
    living = contents.living if contents.is_edited else NONE_STORED.followed_by(0, contents.layers[0].count)
    loads = list(contents.loads)
    for number, _, own in contents.by_layer(rows):
        lost = load_of(contents.layers[number].sizes.take(own))
        loads[number] = Load(loads[number].pieces - lost.pieces, loads[number].empty - lost.empty)
    return replace(contents, living=living.without(rows), loads=tuple(loads), next_id=next_id)


def _first_to_merge(contents: Contents, weight: int) -> int:
    """The layers from this one on are rebuilt. So is any that is over half dead."""
    layers, loads, before = contents.layers, contents.loads, contents.living.before
    start = len(layers)
    for number, (layer, load) in enumerate(zip(layers, loads, strict=True)):
        alive = before[layer.stop // WORD] - before[layer.first // WORD]
        if 2 * load.pieces < layer.forest.pieces or 2 * alive < layer.count:
            start = number
            break
    weight += sum(load.weight for load in loads[start:])
    while start and weight and loads[start - 1].weight < max(RATIO * weight, SMALLEST):
        start, weight = start - 1, weight + loads[start - 1].weight
    return start


def _with_layer(contents: Contents, named: Ints, new: list[Rows]) -> Contents:
    """`named` are the numbers of all the ids whose rows have died."""
    layers, register = contents.layers, contents.register
    start = _first_to_merge(contents, sum(max(rows.stock.pieces, rows.stock.size) for rows in new))
    enrolled = [number for number, layer in enumerate(layers) if isinstance(layer.ids, EnrolledIds)]
    in_use = len(named) + sum(layers[number].count for number in enrolled)
    if is_stale := len(register.roster) > 2 * in_use + SPARE_IDS:
        start = min([start, *enrolled])
    if start == len(layers) and not new:
        return replace(contents, register=register.moved(named, named[:0], 0))

    joined = [*map(partial(_survivors, contents), layers[start:]), *new]
    stock, numbers = Stock.concat([rows.stock for rows in joined]), np.concatenate([rows.numbers for rows in joined])
    if is_stale:
        ids, register = register.roster.ids_of(numbers).tolist(), Register.empty()
        numbers, named = register.roster.enrol(ids), named[:0]
    # A property stays known when its last shape goes, so that filters on it stay valid.
    names = [name for layer in layers[start:] for name in layer.properties]
    stock = stock._replace(properties=stock.properties.naming(names)) if names else stock
    first = layers[start - 1].stop if start else 0
    layer = _layer_of(stock, EnrolledIds(register.roster, numbers), first, contents.report)
    return replace(
        contents,
        layers=(*layers[:start], layer),
        loads=(*contents.loads[:start], load_of(layer.sizes)),
        living=contents.living.followed_by(first, layer.count),
        has_build=contents.has_build and start > 0,
        register=register.moved(named, numbers, first),
        source=contents.source if start else None,
    )


def _survivors(contents: Contents, layer: Layer) -> Rows:
    rows, ids = contents.alive_in(layer), layer.ids
    if isinstance(ids, EnrolledIds):
        return Rows(layer.take(rows), ids.numbers.take(rows))
    return Rows(layer.take(rows), contents.register.roster.enrol(ids.at(rows).tolist()))


def _layer_of(stock: Stock, ids: EnrolledIds, first: int, report: IndexInfo) -> Layer:
    space = report.dimensions, report.on_earth
    tables = tabulate(stock.parts, report.hollow, report.axes, first)
    inputs = [TreeInput.of(pieces, *space, report.metric) for pieces in tables]
    trees = [walkable(given, given.domain())[0] for given in inputs]
    forest = Forest(*space, rims=rims.shifted(stock.rims, first)).with_trees((tree, None) for tree in trees)
    places = corners_of(inputs, report.dimensions)
    return Layer(first, stock.size, forest, places, ids, stock.properties, stock.sources, stock.expiries)
