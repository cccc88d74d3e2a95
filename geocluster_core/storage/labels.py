"""The ids and properties of an index's shapes, as columns of codes. A column is read only when it is asked for."""

from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, NamedTuple, Self, cast

import numpy as np
from numpy.typing import NDArray

from geocluster_core.runtime.arrays import Flags, Ints, Named, numbered, objects, spread
from geocluster_core.runtime.cache import BoundedCache
from geocluster_core.shapes.labels import Column, Id, Properties
from geocluster_core.storage.soundness import between, require, typed
from geocluster_core.storage.values import Comparison, Values

NO_ROW = -1
# A property that under this share of the rows have is stored as entries, which take three times the room of a cell.
RARE = 1 / 3
# The room for tables of values inside objects and lists, and roughly what a distinct value takes there.
INNER_BYTES, VALUE_BYTES = 1 << 26, 32


def id_order(id_: Id | None) -> tuple[int, Any]:
    """The order of ids' codes: integers, text, and then by their JSON, integers past 64 bits and null."""
    if isinstance(id_, str):
        return 1, id_
    return (0, id_) if id_ is not None and -(2**63) <= id_ < 2**63 else (2, "null" if id_ is None else str(id_))


class Ids:
    """With no codes, each id is its row."""

    def __init__(self, count: int, values: Values, codes: Ints) -> None:
        self.count, self._values, self._codes = count, values, codes

    @classmethod
    def of(cls, count: int, given: Sequence[Id | None] | None) -> Self:
        values, (codes,) = Values.encode([given or []])
        return cls(count, values, codes)

    def at(self, rows: Ints) -> NDArray[Any]:
        """The id of each row, and None for -1. Each is decoded once, when it first matches."""
        ids, known = self._decoded
        if not (found := known.take(rows)).all():
            new = np.unique(rows[~found])
            ids[new] = self._values.decode(self._codes[new]) if len(self._codes) else new
            known[new] = True
        return ids.take(rows)

    def rows_of(self, ids: Sequence[Any]) -> Ints:
        """The row of each id, or `NO_ROW`."""
        values, rows = self._rows_by_code
        return rows[values.codes_for(ids)]

    def following(self, rows: Ints, after: Id | None, limit: int) -> Ints:
        """The first of some rows in `id_order`, from beyond an id or from the start. Rows with no id are left out."""
        values, by_code = self._rows_by_code
        codes, least = self._codes[rows] if len(self._codes) else rows, 0
        if after is not None:
            least = bisect_right(range(values.missing), id_order(after), key=lambda code: id_order(values.at(code)))
        codes = codes[codes >= least]
        return np.asarray(by_code[np.sort(codes[by_code[codes] != NO_ROW])[:limit]])

    def compare(self, test: Comparison, bound: float | str) -> Flags:
        """As `Values.compare`, for each row."""
        values = self._rows_by_code[0]
        return values.compare(np.arange(self.count) if self.are_rows else self._codes, test, bound)

    def lacking(self, rows: Ints) -> Ints:
        """Those of some rows that have no id."""
        return rows[:0] if self.are_rows else np.asarray(rows[self._rows_by_code[1][self._codes[rows]] == NO_ROW])

    @property
    def has_text(self) -> bool:
        return self._values.texts.size > 0

    @property
    def are_rows(self) -> bool:
        return not len(self._codes)

    @cached_property
    def _decoded(self) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        known = np.zeros(self.count + 1, bool)
        known[NO_ROW] = True
        return np.empty(self.count + 1, object), known

    @cached_property
    def _rows_by_code(self) -> tuple[Values, Ints]:
        """The last entry, which `NO_CODE` picks, is for no id."""
        values = self._values if len(self._codes) else Values.counting(self.count)
        rows = np.full(values.missing + 2, NO_ROW, np.int32)
        rows[self._codes if len(self._codes) else slice(self.count)] = np.arange(self.count, dtype=np.int32)
        rows[values.codes_for([None])] = NO_ROW
        return values, rows

    def arrays(self) -> Named:
        return {"codes": self._codes, **self._values.arrays()}

    @classmethod
    def from_arrays(cls, count: int, arrays: Named) -> Self:
        values, codes = Values.from_arrays(arrays), arrays["codes"]
        require(values.holds(codes, (count if codes.size else 0,)), "ids")
        return cls(count, values, codes)


class Entries(NamedTuple):
    """The values of rare properties, in order of their rows. `keys` are places among the properties' names."""

    rows: Ints
    keys: Ints
    codes: Ints


class Members(NamedTuple):
    """A row for each member of each distinct list that a property has, and the code of that list."""

    table: PropertyTable
    lists: Ints


def _inside(value: Any, keys: Sequence[str]) -> list[Any]:
    """What some keys lead to through nested objects, as a list of one, or of none if they lead nowhere."""
    for key in keys:
        if not (isinstance(value, dict) and key in value):
            return []
        value = value[key]
    return [value]


class PropertyTable(Collection[str]):
    """It is a collection of the properties' names."""

    def __init__(self, names: Sequence[str], values: Values, common: Ints, cells: Ints, rare: Entries) -> None:
        """`common` are the keys that have a line in `cells`, with a code for each row."""
        self._keys, self._names = {name: key for key, name in enumerate(names)}, objects(names)
        self.dictionary, self._common, self._cells, self._rare = values, common, cells, rare
        self._sorts: dict[str, set[str]] = {}

    @classmethod
    def of(cls, properties: Properties) -> Self:
        columns, count = list(properties.columns.values()), properties.count
        values, by_key = Values.encode((column.values for column in columns), times=True)
        sizes = np.array([len(column.rows) for column in columns], np.int64)
        is_common, code_type = sizes >= RARE * count, values.same_as.dtype
        common, rare = np.flatnonzero(is_common).astype(np.int32), np.flatnonzero(~is_common).astype(np.int32)
        cells = np.full((len(common), count), values.missing, code_type)
        for line, key in zip(cells, common, strict=True):
            line[columns[key].rows] = by_key[key]
        rows = np.concatenate([rare[:0], *(columns[key].rows for key in rare)]).astype(np.int32)
        codes = np.concatenate([np.empty(0, code_type), *(by_key[key] for key in rare)])
        order = rows.argsort(kind="stable")
        entries = Entries(rows[order], rare.repeat(sizes[rare])[order], codes[order])
        return cls(list(properties), values, common, cells, entries)

    def codes(self, name: str) -> Ints:
        """A property's code for each row. Other layers may have properties that this one has never seen."""
        key = self._keys.get(name, -1)
        for line in np.flatnonzero(self._common == key):
            return np.asarray(self._cells[line])
        codes, given = np.full(self._cells.shape[1], self.dictionary.missing, self._cells.dtype), self._rare.keys == key
        codes[self._rare.rows[given]] = self._rare.codes[given]
        return codes

    def comparable(self, name: str) -> Ints:
        return self.dictionary.comparable(self.codes(name))

    def nested(self, root: str, name: str) -> PropertyTable:
        """A table of the one property `name`, which is `root` and then keys with dots before them.

        It lacks that name if no row has such a value.
        """
        if (known := self._inner.get((root, name))) is not None:
            return cast("PropertyTable", known)
        (codes, places), keys = numbered(self.codes(root)), name[len(root) + 1 :].split(".")
        found = [_inside(value, keys) for value in self.dictionary.decode(codes)]
        table = self._of_one([name] * any(found), [each[0] if each else None for each in found], places)
        self._inner.keep((root, name), table, table._cells.nbytes + VALUE_BYTES * len(found) + len(name))
        return table

    def members(self, name: str) -> Members:
        if (known := self._inner.get(name)) is not None:
            return cast("Members", known)
        codes = numbered(self.codes(name))[0]
        lists = [value if isinstance(value, list) else [] for value in self.dictionary.decode(codes)]
        values = list(chain.from_iterable(lists))
        members = Members(self._of_one([name], values, np.arange(len(values))), codes.repeat(list(map(len, lists))))
        self._inner.keep(name, members, VALUE_BYTES * len(values))
        return members

    @classmethod
    def _of_one(cls, names: Sequence[str], values: Sequence[Any], places: Ints) -> Self:
        """With one property or none. `places` say which of the values each row has."""
        dictionary, (codes,) = Values.encode([values], times=True)
        common = np.arange(len(names), dtype=np.int32)
        cells = codes[places][None][: len(names)]
        return cls(names, dictionary, common, cells, Entries(common[:0], common[:0], codes[:0]))

    @cached_property
    def _inner(self) -> BoundedCache[PropertyTable | Members]:
        return BoundedCache(INNER_BYTES)

    def sorts_in(self, name: str) -> set[str]:
        """The sorts of value that a property has."""
        if name in self._keys and name not in self._sorts:
            self._sorts[name] = self.dictionary.sorts_among(self.comparable(name))
        return self._sorts.get(name, set())

    def at(self, rows: Ints) -> NDArray[Any]:
        """The dict that each row was given. Matches with one shape share a dict."""
        shapes, places = np.unique(rows, return_inverse=True)
        owners, keys, codes = self._given_to(shapes.astype(np.int32))
        pairs = list(zip(self._names[keys].tolist(), self.dictionary.decode(codes).tolist(), strict=True))
        ends = owners.searchsorted(np.arange(len(shapes) + 1)).tolist()
        records = [dict(pairs[start:stop]) for start, stop in pairwise(ends)]
        return objects(records).take(places)

    def take(self, rows: Ints) -> Properties:
        """As `Properties.take`."""
        owners, keys, codes = self._given_to(rows.astype(np.int32))
        order = keys.argsort(kind="stable")
        owners, values = owners[order], self.dictionary.decode(codes[order])
        present, starts = np.unique(keys[order], return_index=True)
        spans = zip(self._names[present].tolist(), pairwise([*starts.tolist(), len(order)]), strict=True)
        return Properties(len(rows), {name: Column(owners[a:b], values[a:b].tolist()) for name, (a, b) in spans})

    def _given_to(self, shapes: Ints) -> Entries:
        """Every value of some rows, which the entries name by their places among them."""
        cells = self._cells[:, shapes].T
        owners, lines = np.nonzero(cells != self.dictionary.missing)
        starts = self._rare.rows.searchsorted(shapes)
        sizes = self._rare.rows.searchsorted(shapes, "right") - starts
        rare_owners, rare = np.arange(len(shapes)).repeat(sizes), spread(starts, sizes)
        common = owners, self._common[lines], cells[owners, lines]
        joined = [
            *map(np.concatenate, zip(common, (rare_owners, self._rare.keys[rare], self._rare.codes[rare]), strict=True))
        ]
        order = (joined[0] * len(self) + joined[1]).argsort(kind="stable")
        return Entries._make(column[order] for column in joined)

    def __contains__(self, name: object) -> bool:
        return name in self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._names)

    def arrays(self) -> Named:
        return {"common": self._common, "cells": self._cells, **self._rare._asdict(), **self.dictionary.arrays()}

    @classmethod
    def from_arrays(cls, count: int, names: Sequence[str], arrays: Named) -> Self:
        values, cells, codes = Values.from_arrays(arrays), arrays["cells"], arrays["codes"]
        common, rows, keys = (typed(arrays, name, np.int32) for name in ("common", "rows", "keys"))
        require(values.holds(cells, (len(common), count)) and values.holds(codes, rows.shape), "properties")
        require(between(common, 0, len(names)) and between(keys, 0, len(names)), "properties")
        require(len(keys) == len(rows) and between(rows, 0, count) and (rows[:-1] <= rows[1:]).all(), "properties")
        return cls(names, values, common, cells, Entries(rows, keys, codes))
