"""Query shapes as JSON: records, GeoJSON geometries and features. They are decoded one by one, to share the GIL."""

from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.json import Decoder

from geocluster_core.errors import InputError, LimitError
from geocluster_core.options import Edges
from geocluster_core.results import IndexInfo
from geocluster_core.shapes import records
from geocluster_core.shapes.features import as_record
from geocluster_service.http.parameters import MAX_OPTION_BYTES, decoded
from geocluster_service.queries.shapes import QueryShapes
from geocluster_service.settings import Settings

# Decoded JSON takes many times the memory of its text, so a long text is first held to what its pieces could need.
# A mesh of loose triangles has the most lists for each, and the values leave room for ids and a few properties.
LISTS_PER_PIECE, VALUES_PER_PIECE = 4, 16
# So many take about as much memory as a point in flight does.
VALUES_PER_POINT = 2

_decode_list = Decoder(list[Raw]).decode
_decode_record = Decoder(records.AnyRecord | None).decode


class JsonShapes(QueryShapes):
    def __init__(self, given: Raw, edges: Edges | None, settings: Settings) -> None:
        text, most = bytes(given), settings.max_query_pieces
        values, is_long = text.count(b","), len(text) > MAX_OPTION_BYTES
        if is_long and (values > VALUES_PER_PIECE * most or text.count(b"[") > LISTS_PER_PIECE * most):
            raise LimitError(f"the shapes hold more values than {most:,} pieces need (max_query_pieces)")
        self._texts = decoded(_decode_list, given, "shapes")
        super().__init__(len(self._texts), values // VALUES_PER_POINT, edges, settings)

    def read(self, info: IndexInfo) -> tuple[Any, str | None]:
        return self.records(), None

    def records(self) -> list[records.Record | None]:
        return [_record(text, row) for row, text in enumerate(self._texts)]


def _record(text: Raw, row: int) -> records.Record | None:
    with suppress(msgspec.DecodeError, UnicodeError):
        record: records.Record | None = _decode_record(text)
        return record
    try:
        return records.parse([as_record(decoded(msgspec.json.decode, text, "bad JSON"), row)])[0]
    except InputError as error:
        error.place(row, "shape")
        raise
