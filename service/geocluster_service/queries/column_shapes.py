"""Query shapes as a column of geometries: WKB, WKT, GeoJSON text or one of GeoArrow's native encodings."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely
from numpy.typing import NDArray

from geocluster_core.errors import InputError
from geocluster_core.io.columns import SPELLINGS, find, is_text
from geocluster_core.io.declared import only_crs
from geocluster_core.io.geometry import NESTING, Geometries, from_geoarrow, geometries
from geocluster_core.io.parquet import EDGES
from geocluster_core.options import Edges
from geocluster_core.results import IndexInfo
from geocluster_core.runtime.threads import shares
from geocluster_service.http.parameters import decoded
from geocluster_service.queries.shapes import QueryShapes, too_many_pieces
from geocluster_service.settings import Settings

EXTENSION, GEOARROW = b"ARROW:extension:name", b"geoarrow."
# Shapely holds the GIL while it parses.
ROWS_AT_ONCE = 4096
VERTEX_BYTES = 16
# From a point in 2D to one with a height and an SRID. A line is longer.
POINT_WKB_BYTES = (21, 33)
POINT_WKT = r"(?i)^(srid[^;]*;)?point[ z]*\("
MALFORMED = (pa.ArrowException, shapely.errors.ShapelyError, ValueError, TypeError, LookupError, AttributeError)


class Metadata(msgspec.Struct):
    """GeoArrow's description of a column."""

    crs: dict[str, Any] | str | None = None
    edges: str = "planar"

    @property
    def crs_name(self) -> str | None:
        return msgspec.json.encode(self.crs).decode() if isinstance(self.crs, dict) else self.crs


_decode_metadata = msgspec.json.Decoder(Metadata).decode


class ColumnShapes(QueryShapes):
    def __init__(
        self, column: pa.ChunkedArray, encoding: str | None, crs: str | None, edges: Edges | None, settings: Settings
    ) -> None:
        """`encoding` is one of `NESTING`, or None for cells of bytes or text."""
        super().__init__(len(column), column.nbytes // VERTEX_BYTES, edges, settings)
        self._column, self._encoding, self._crs = column, encoding, crs

    def read(self, info: IndexInfo) -> tuple[Any, str | None]:
        """An index with no CRS takes coordinates as they are, whatever the column's metadata says."""
        parsed, systems = (self._native(self._encoding), {}) if self._encoding else self._cells()
        # Each piece brings at most two vertices, and points alone are not held to the limit.
        if shapely.get_num_coordinates(parsed).sum() > 2 * self.settings.max_query_pieces + self.count:
            raise too_many_pieces(self.settings)
        return parsed, (info.crs and self._crs) or only_crs(systems)

    def _native(self, encoding: str) -> Geometries:
        try:
            return from_geoarrow(self._column, encoding) if self.count else np.empty(0, object)
        except MALFORMED as error:
            raise InputError(f"the column is not GeoArrow's {encoding}: {error!s:.200}") from None

    def _cells(self) -> tuple[Geometries, dict[str, int]]:
        if not (is_text(self._column) or _is_binary(self._column)):
            raise InputError(f"geometries must be plain bytes or text, or GeoArrow, not {self._column.type}")
        parts = [geometries(self._column[share], share.start) for share in shares(self.count, ROWS_AT_ONCE)]
        systems = {name: row for part in reversed(parts) for name, row in part.systems.items()}
        return np.concatenate([part.geometries for part in parts]), systems


def shapes_in(table: pa.Table, settings: Settings) -> ColumnShapes | None:
    """None if the table is surely of points, which have a quicker way."""
    marked = (field.name for field in table.schema if (field.metadata or {}).get(EXTENSION, b"").startswith(GEOARROW))
    if (name := next(marked, None) or find(table.column_names, SPELLINGS["geometry"])) is None:
        return None
    column, marks = table[name], table.field(name).metadata or {}
    encoding = marks.get(EXTENSION, b"").removeprefix(GEOARROW).decode(errors="replace")
    if not encoding and (pa.types.is_nested(column.type) or _are_points(column)):
        return None
    about = decoded(_decode_metadata, marks.get(b"ARROW:extension:metadata") or b"{}", "the GeoArrow metadata")
    edges = EDGES.get(about.edges, "geodesic")
    return ColumnShapes(column, encoding if encoding in NESTING else None, about.crs_name, edges, settings)


def shapes_of_wkb(arrays: Mapping[str, NDArray[Any]], edges: Edges | None, settings: Settings) -> ColumnShapes:
    """From the bytes of all geometries, and where each starts. One of no bytes is null."""
    data, offsets = arrays["wkb"], arrays.get("offsets", np.empty(0))
    is_typed = data.dtype == np.uint8 and offsets.dtype == np.int64 and data.ndim == offsets.ndim == 1
    if not (is_typed and len(offsets) and offsets[0] == 0 and offsets[-1] == len(data)) or (
        (offsets[1:] < offsets[:-1]).any()
    ):
        raise InputError('"wkb" must be bytes, and "offsets" 64-bit integers that rise from 0 to its length')
    present = np.packbits(np.diff(offsets) > 0, bitorder="little")
    buffers = [pa.py_buffer(array) for array in (present, offsets, data)]
    column = pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)
    return ColumnShapes(pa.chunked_array([column]), None, None, edges, settings)


def _is_binary(column: pa.ChunkedArray) -> bool:
    return column.type in (pa.binary(), pa.large_binary())


def _are_points(column: pa.ChunkedArray) -> bool:
    if column.null_count:
        return False
    if pa.types.is_dictionary(column.type):
        return _are_points(pa.chunked_array([chunk.dictionary for chunk in column.chunks], column.type.value_type))
    if is_text(column):
        return bool(pc.all(pc.match_substring_regex(column, POINT_WKT), min_count=0).as_py())
    if not _is_binary(column):
        return False
    lengths, (least, most) = pc.binary_length(column).to_numpy(), POINT_WKB_BYTES
    return bool(((lengths >= least) & (lengths <= most)).all())
