"""The ids and properties of an index's shapes. They stay as JSON until something reads them."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from geocluster_core.arrays import Ints
from geocluster_core.errors import IndexFileError
from geocluster_core.shapes import Shapes
from geocluster_core.shapes.labels import Id


def _objects(values: list[Any]) -> NDArray[Any]:
    """The values and then None, which is what row -1 picks."""
    return np.fromiter([*values, None], object, len(values) + 1)


def as_key(value: Any) -> Hashable:
    """A key that is equal for equal JSON values. In Python alone, True would equal 1."""
    return msgspec.json.encode(value, order="sorted") if isinstance(value, bool | list | dict) else value


class Catalog:
    def __init__(self, count: int, ids: bytes, properties: bytes) -> None:
        self.count, self.ids_json, self.properties_json = count, ids, properties

    @classmethod
    def of(cls, shapes: Shapes) -> Self:
        return cls(len(shapes), msgspec.json.encode(shapes.ids), msgspec.json.encode(shapes.properties))

    def _decoded(self, text: bytes, layout: Any) -> Any:
        try:
            return msgspec.json.decode(text, type=layout)
        except (ValueError, RecursionError) as error:
            raise IndexFileError(f"the index's ids or properties are damaged: {error}") from None

    def _column(self, values: list[Any]) -> NDArray[Any]:
        if len(values) != self.count:
            raise IndexFileError("the index's ids or properties do not match its shapes")
        return _objects(values)

    @cached_property
    def ids(self) -> NDArray[Any]:
        given = self._decoded(self.ids_json, list[Id] | None)
        return self._column(list(range(self.count)) if given is None else given)

    @cached_property
    def rows_by_id(self) -> dict[Id, int]:
        return {id_: row for row, id_ in enumerate(self.ids[:-1])}

    @cached_property
    def columns(self) -> dict[str, NDArray[Any]]:
        columns = self._decoded(self.properties_json, dict[str, list[Any]])
        return {name: self._column(values) for name, values in columns.items()}

    def ids_at(self, rows: Ints) -> NDArray[Any]:
        return self.ids.take(rows)

    def properties_at(self, rows: Ints) -> NDArray[Any]:
        """A dict for each row, and None for -1. Matches with one shape share a dict."""
        distinct, places = np.unique(rows, return_inverse=True)
        records = [
            {name: column[row] for name, column in self.columns.items()} if row >= 0 else None for row in distinct
        ]
        return _objects(records).take(places.reshape(rows.shape))
