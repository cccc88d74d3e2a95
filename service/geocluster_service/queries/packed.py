"""A JSON query whose points or geometries travel beside it as arrays, answered with the columns of its result."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geocluster_core.errors import InputError
from geocluster_core.results import COLUMNS, IndexInfo, Matches
from geocluster_service.catalog import Served
from geocluster_service.packing import MEDIA_TYPE, pack_text, unpack
from geocluster_service.queries.batcher import Share
from geocluster_service.queries.body import LIMITS, text_of
from geocluster_service.queries.column_shapes import shapes_of_wkb
from geocluster_service.queries.json import JsonBody
from geocluster_service.queries.json_text import list_in_pieces, object_in_pieces
from geocluster_service.settings import Settings


class PackedBody(JsonBody):
    media_type = MEDIA_TYPE.encode()
    repeats_labels = False

    def open(self, body: bytes) -> None:
        document, arrays = unpack(body)
        super().open(document)
        if self.shapes is None:
            if self.count or "points" not in arrays or arrays["points"].ndim != 2:
                raise InputError('"points" must be an array of shape (n, dimensions), and [] in the JSON')
            self._points = arrays["points"]
            self.count = len(self._points)
        elif "wkb" in arrays:
            if self.count:
                raise InputError('beside the array "wkb", "shapes" must be [] in the JSON')
            self.shapes = shapes_of_wkb(arrays, self.shapes.edges, self.settings)
            self.count = self.shapes.count
        if tensors := {name: arrays[name] for name in ("heading", *LIMITS) if name in arrays}:
            self.expect_limits(tensors)
            self.per_point = {**self.per_point, **tensors}

    def values_of(self, name: str, given: Any) -> Any:
        return given if isinstance(given, np.ndarray) else super().values_of(name, given)

    def points(self, info: IndexInfo) -> NDArray[Any]:
        return self._points

    def encode(self, served: Served, answer: Share) -> memoryview:
        return packed_answer(served, answer.result[answer.points], self.settings)


def packed_answer(served: Served, result: Matches, settings: Settings) -> memoryview:
    """Ids, properties and records are sent once for each of the `distinct` rows, however often it matched."""
    # Asked for no counts, NumPy would hash the rows, and hold the GIL meanwhile.
    distinct, _ = np.unique(result.rows, return_counts=True)
    head = {"job": served.version.job, "exact": result.exact, "device": result.device, "unit": result.unit}
    head |= {"version": served.version.number, "revision": served.revision}
    labels = {name: labels_in_pieces(look_up, distinct) for name, look_up in result.lookups.items()}
    document = text_of(object_in_pieces(head, {"labels": object_in_pieces({}, labels)}), settings)
    columns = {name: getattr(result, name, None) for name in (*COLUMNS, "offsets")}
    arrays = {name: column for name, column in columns.items() if column is not None}
    return pack_text(document, {"distinct": distinct, **arrays})


def labels_in_pieces(look_up: Callable[[NDArray[np.int64]], NDArray[Any]], rows: NDArray[np.int64]) -> Iterator[bytes]:
    return list_in_pieces(len(rows), lambda share: look_up(rows[share]).tolist())
