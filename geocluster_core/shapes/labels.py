"""Checks on the ids and properties that users give their shapes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from geocluster_core.errors import InputError
from geocluster_core.options import plain
from geocluster_core.runtime.arrays import Ints, objects, places_among

Id = str | int


def _column(values: Any, count: int, name: str) -> list[Any]:
    """The values as they will come back from an index: as JSON would give them."""
    try:
        column = msgspec.json.decode(msgspec.json.encode(values, enc_hook=plain))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{name}: {error}") from None
    if not isinstance(column, list) or len(column) != count:
        raise InputError(f"{name} must be a list with one value for each of the {count} shapes")
    return column


def checked_ids(ids: Any, count: int) -> list[Id | None] | None:
    """Ids that are unique but for None, or None if none was given."""
    if isinstance(ids, np.ndarray) and ids.dtype.kind in "iu" and ids.shape == (count,) and count:
        ordered, listed = np.sort(ids), list[Id | None](ids.tolist())
        if (ordered[1:] != ordered[:-1]).all():
            return listed
    given = _column(list(ids) if isinstance(ids, range) else ids, count, "ids")
    if (types := set(map(type, given))) <= {type(None)}:
        return None
    if types <= {str, int} and len(set(given)) == count:
        return given
    rows: dict[Id, int] = {}
    for row, id_ in enumerate(given):
        if type(id_) not in (str, int, type(None)):
            raise InputError(f"an id must be a string or an integer, not {id_!r}", row)
        if id_ is not None and rows.setdefault(id_, row) != row:
            raise InputError(f"duplicate id {id_!r}, which row {rows[id_]} has too", row)
    return given


class Column(NamedTuple):
    """The rows that were given a property, in order, and their values."""

    rows: Ints
    values: list[Any]


NO_VALUES = Column(np.empty(0, np.int64), [])


class Properties(Mapping[str, list[Any]]):
    """Checked properties, which cost what they hold. Looking one up gives a value for each row, or None."""

    def __init__(self, count: int, columns: Mapping[str, Column] | None = None) -> None:
        self.count, self.columns = count, columns or {}

    @classmethod
    def of_columns(cls, columns: Mapping[str, Any], count: int) -> Properties:
        if isinstance(columns, Properties) and columns.count == count:
            return columns
        rows, checked = (
            np.arange(count),
            {str(name): _column(v, count, f"property {name!r}") for name, v in columns.items()},
        )
        return cls(count, {name: Column(rows, values) for name, values in checked.items()})

    @classmethod
    def of_records(cls, records: Sequence[Mapping[str, Any] | None]) -> Properties:
        rows, values = defaultdict(list), defaultdict(list)
        for row, record in enumerate(records):
            for name, value in (record or {}).items():
                rows[name].append(row)
                values[name].append(value)
        checked = {name: _column(given, len(given), f"property {name!r}") for name, given in values.items()}
        return cls(len(records), {name: Column(np.array(rows[name]), given) for name, given in checked.items()})

    @classmethod
    def concat(cls, parts: Sequence[Properties]) -> Properties:
        rows, values, first = defaultdict(list), defaultdict[str, list[Any]](list), 0
        for part in parts:
            for name, column in part.columns.items():
                rows[name].append(column.rows + first)
                values[name] += column.values
            first += part.count
        return cls(first, {name: Column(np.concatenate(rows[name]), given) for name, given in values.items()})

    def take(self, rows: Ints) -> Properties:
        """Some distinct rows, numbered from 0 in the order given. Properties that none of them has are left out."""
        columns = {}
        for name, (given, values) in self.columns.items():
            places = rows if len(given) == self.count else places_among(given, rows)
            if len(owners := np.flatnonzero(places >= 0)):
                columns[name] = Column(owners, list(map(values.__getitem__, places[owners].tolist())))
        return Properties(len(rows), columns)

    def records(self) -> list[dict[str, Any]]:
        """The dict that each row was given."""
        records: list[dict[str, Any]] = [{} for _ in range(self.count)]
        for name, (rows, values) in self.columns.items():
            for row, value in zip(rows.tolist(), values, strict=True):
                records[row][name] = value
        return records

    def naming(self, names: Iterable[str]) -> Properties:
        """With these properties first, even if no row has them."""
        return Properties(self.count, dict.fromkeys(names, NO_VALUES) | dict(self.columns))

    def __contains__(self, name: object) -> bool:
        return name in self.columns

    def __getitem__(self, name: str) -> list[Any]:
        (rows, values), every = self.columns[name], np.full(self.count, None)
        every[rows] = objects(values)
        return list(every)

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)


def to_columns(records: Sequence[Mapping[str, Any] | None]) -> dict[str, list[Any]]:
    """Columns from one dict for each row, with None where a key is missing."""
    names = {name: None for record in records if record for name in record}
    return {name: [record.get(name) if record else None for record in records] for name in names}
