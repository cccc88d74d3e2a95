"""From rows to ids and properties, and from ids to rows, across an index's layers."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geocluster_core.runtime.arrays import Ints, objects
from geocluster_core.shapes.labels import Id
from geocluster_core.storage.contents import Contents
from geocluster_core.storage.labels import NO_ROW, Ids
from geocluster_core.storage.layer import Layer


def spells_an_integer(id_: Any) -> bool:
    return isinstance(id_, str) and bool(re.fullmatch("0|-?[1-9][0-9]{0,99}", id_))


def _as_id(value: Any) -> Id | None:
    if type(value) is float and value.is_integer():
        return int(value)
    return value if type(value) in (str, int) else None


def stored_rows(contents: Contents, ids: Sequence[Any], numbers: Ints | None = None) -> Ints:
    """The stored row of each living id, or `NO_ROW`. `numbers` are those that the roster has for them."""
    register = contents.register
    rows = register.rows_of(register.roster.find(ids) if numbers is None else numbers)
    for layer in contents.layers:
        if isinstance(layer.ids, Ids) and layer.count and len(unknown := np.flatnonzero(rows == NO_ROW)):
            found = layer.ids.rows_of([ids[at] for at in unknown.tolist()])
            unknown, found = unknown[found != NO_ROW], found[found != NO_ROW] + layer.first
            rows[unknown] = np.where(contents.living.has(found), found, NO_ROW) if contents.is_edited else found
    return rows


def rows_to_exclude(contents: Contents, given: Sequence[Any]) -> Ints:
    """As `stored_rows`, for any JSON values. Text that is no id may spell an integer that is."""
    ids = list(given) if set(map(type, given)) <= {str, int, type(None)} else list(map(_as_id, given))
    rows = stored_rows(contents, ids)
    if spelled := [at for at in np.flatnonzero(rows == NO_ROW).tolist() if spells_an_integer(ids[at])]:
        rows[spelled] = stored_rows(contents, [int(str(ids[at])) for at in spelled])
    return rows


class Lookup(Mapping[str, NDArray[Any]]):
    """Rows here are users' rows, and -1 gives None. Looking a property up gives its value for each row, or None."""

    def __init__(self, contents: Contents) -> None:
        self._contents, first = contents, contents.layers[0]
        self._only_ids = first.ids if isinstance(first.ids, Ids) and not contents.is_edited else None

    @property
    def may_have_text_ids(self) -> bool:
        return any(layer.ids.has_text for layer in self._contents.layers)

    def ids_at(self, rows: Ints) -> NDArray[Any]:
        return self._only_ids.at(rows) if self._only_ids else self._each(rows, lambda layer, own: layer.ids.at(own))

    def texts_at(self, rows: Ints) -> NDArray[Any]:
        """As `ids_at`, with integers spelled out, for callers whose numbers stop being exact at 2^53."""
        return objects([None if id_ is None else str(id_) for id_ in self.ids_at(rows.ravel())]).reshape(rows.shape)

    def properties_at(self, rows: Ints) -> NDArray[Any]:
        """The dict that each row was given. Matches with one shape share a dict."""
        return self._each(rows, lambda layer, own: layer.table.at(own))

    def _each(self, rows: Ints, look_up: Callable[[Layer, Ints], NDArray[Any]]) -> NDArray[Any]:
        contents, flat = self._contents, rows.ravel()
        values, matched = np.empty(len(flat), object), np.flatnonzero(flat != NO_ROW)
        stored = contents.living.stored(flat[matched]) if contents.is_edited else flat[matched]
        for number, places, own in contents.by_layer(stored):
            values[matched[places]] = look_up(contents.layers[number], own)
        return values.reshape(rows.shape)

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self:
            raise KeyError(name)
        tables = ((layer.table, self._contents.alive_in(layer)) for layer in self._contents.layers)
        return np.concatenate([table.dictionary.decode(table.codes(name)[rows]) for table, rows in tables])

    def __contains__(self, name: object) -> bool:
        return any(name in layer.properties for layer in self._contents.layers)

    def __iter__(self) -> Iterator[str]:
        return iter(self._contents.info.properties)

    def __len__(self) -> int:
        return len(self._contents.info.properties)
