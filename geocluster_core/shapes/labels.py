"""Checks on the ids and properties that users give their shapes."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from geocluster_core.errors import InputError
from geocluster_core.options import plain

Id = str | int


def _column(values: Any, count: int, name: str) -> list[Any]:
    """The values as they will come back from the index file, which holds them as JSON."""
    try:
        column = msgspec.json.decode(msgspec.json.encode(values, enc_hook=plain))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{name}: {error}") from None
    if not isinstance(column, list) or len(column) != count:
        raise InputError(f"{name} must be a list with one value for each of the {count} shapes")
    return column


def checked_ids(ids: Any, count: int) -> list[Id] | None:
    """Unique ids, or None if none was given."""
    given = _column(list(ids) if isinstance(ids, range) else ids, count, "ids")
    if given.count(None) == count:
        return None
    rows: dict[Id, int] = {}
    for row, id_ in enumerate(given):
        id_ = row if id_ is None else id_
        if type(id_) not in (str, int):
            raise InputError(f"row {row}: an id must be a string or an integer, not {id_!r}")
        if rows.setdefault(id_, row) != row:
            raise InputError(f"row {row}: duplicate id {id_!r}, which row {rows[id_]} has too")
    return list(rows)


def checked_columns(properties: Mapping[str, Any], count: int) -> dict[str, list[Any]]:
    return {str(name): _column(values, count, f"property {name!r}") for name, values in properties.items()}


def to_columns(records: Sequence[Mapping[str, Any] | None]) -> dict[str, list[Any]]:
    """Columns from one dict for each row, with None where a key is missing."""
    names = {name: None for record in records if record for name in record}
    return {name: [record.get(name) if record else None for record in records] for name in names}
