"""A JSON query whose points travel beside it as an array, answered with the columns of its result."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geocluster_core.errors import InputError
from geocluster_core.results import COLUMNS, IndexInfo
from geocluster_service.catalog import Served
from geocluster_service.packing import MEDIA_TYPE, pack_text, unpack
from geocluster_service.queries.batcher import Share
from geocluster_service.queries.json import JsonBody
from geocluster_service.queries.json_text import list_in_pieces, object_in_pieces


class PackedBody(JsonBody):
    media_type = MEDIA_TYPE.encode()

    def open(self, body: bytes) -> None:
        document, arrays = unpack(body)
        super().open(document)
        if self.count or "points" not in arrays or arrays["points"].ndim != 2:
            raise InputError('"points" must be an array of shape (n, dimensions), and [] in the JSON')
        self._points = arrays["points"]
        self.count = len(self._points)

    def points(self, info: IndexInfo) -> NDArray[Any]:
        return self._points

    def encode(self, served: Served, answer: Share) -> memoryview:
        """Ids and properties are sent once for each of the `distinct` rows, however often it matched."""
        result = answer.result[answer.points]
        # Asked for no counts, NumPy would hash the rows, and hold the GIL meanwhile.
        distinct, _ = np.unique(result.rows, return_counts=True)
        head = {"job": served.version.job, "exact": result.exact, "device": result.device, "unit": result.unit}
        head |= {"version": served.version.number, "revision": served.revision}
        labels = {name: labels_in_pieces(look_up, distinct) for name, look_up in result.lookups.items()}
        document = self.text_of(object_in_pieces(head, {"labels": object_in_pieces({}, labels)}))
        columns = {name: getattr(result, name, None) for name in (*COLUMNS, "offsets")}
        arrays = {name: column for name, column in columns.items() if column is not None}
        return pack_text(document, {"distinct": distinct, **arrays})


def labels_in_pieces(look_up: Callable[[NDArray[np.int64]], NDArray[Any]], rows: NDArray[np.int64]) -> Iterator[bytes]:
    return list_in_pieces(len(rows), lambda share: look_up(rows[share]).tolist())
