"""Parquet and GeoParquet."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import shapely

from geocluster_core.errors import InputError
from geocluster_core.io.declared import crs_of_srid
from geocluster_core.io.geometry import from_geoarrow
from geocluster_core.io.layer import BATCH_ROWS, LONGITUDE_LATITUDE, Layer, reading
from geocluster_core.options import Edges

# The other names are those of algorithms for geodesics on the ellipsoid.
EDGES: dict[str, Edges | None] = {"planar": None, "spherical": "spherical"}
FAILURES = (pa.ArrowException, OSError, ValueError, LookupError, AttributeError)


class GeometryColumn(msgspec.Struct):
    """GeoParquet's description of a column. A missing `crs` means degrees, and a null one unknown."""

    encoding: str = "WKB"
    crs: dict[str, Any] | str | None = LONGITUDE_LATITUDE
    edges: str = "planar"
    geometry_types: list[str] | None = None


class GeoMetadata(msgspec.Struct):
    primary_column: str
    columns: dict[str, GeometryColumn]


def open_parquet(path: Path) -> Layer:
    with reading(path, "parquet", *FAILURES):
        file = pq.ParquetFile(path, pre_buffer=False)
        geometry, column = _geometry_column(file)
        schema = _plain(file.schema_arrow.empty_table(), geometry, column.encoding).schema

    def batches() -> Iterator[pa.RecordBatch]:
        with reading(path, "parquet", *FAILURES), file:
            for batch in file.iter_batches(BATCH_ROWS):
                yield from _plain(pa.table(batch), geometry, column.encoding).to_batches()

    def preview(name: str) -> Iterator[pa.Array]:
        declared = column.geometry_types if name == geometry else None
        if declared and all(kind.startswith("Point") for kind in declared):
            return
        with reading(path, "parquet", *FAILURES), pq.ParquetFile(path, pre_buffer=False) as again:
            for batch in again.iter_batches(BATCH_ROWS, columns=[name]):
                yield from _plain(pa.table(batch), name, column.encoding if name == geometry else "WKB")[name].chunks

    crs = json.dumps(column.crs) if isinstance(column.crs, dict) else column.crs
    edges = EDGES.get(column.edges, "geodesic")
    return Layer(schema, batches(), file.metadata.num_rows, geometry, crs, edges, preview=preview)


def _geometry_column(file: pq.ParquetFile) -> tuple[str | None, GeometryColumn]:
    """What the `geo` metadata says, else what Parquet's own geometry types do."""
    if text := (file.schema_arrow.metadata or {}).get(b"geo"):
        geo = msgspec.json.decode(text, type=GeoMetadata)
        return geo.primary_column, geo.columns[geo.primary_column]
    for column in file.schema:
        kind = json.loads(column.logical_type.to_json())
        if kind["Type"] in ("Geometry", "Geography"):
            edges = kind.get("algorithm", "spherical") if kind["Type"] == "Geography" else "planar"
            return column.name, GeometryColumn(crs=_native_crs(kind.get("crs"), file), edges=edges)
    return None, GeometryColumn(crs=None)


def _native_crs(crs: Any, file: pq.ParquetFile) -> Any:
    """An SRID, the key of PROJJSON in the file's metadata, PROJJSON itself, or a code. With none it is degrees."""
    form, _, value = str(crs).partition(":")
    if form.lower() == "srid":
        return crs_of_srid(int(value))
    if form.lower() == "projjson":
        if (text := (file.metadata.metadata or {}).get(value.encode())) is None:
            raise InputError(f"the file's CRS should be in its metadata under {value!r:.60}, and is not")
        return text.decode()
    return crs or LONGITUDE_LATITUDE


def _plain(table: pa.Table, geometry: str | None, encoding: str) -> pa.Table:
    """The table with WKB geometries and ordinary strings, and no metadata, which would not fit an answer."""
    if geometry:
        column = table[geometry]
        if encoding != "WKB":
            column = pa.array(shapely.to_wkb(from_geoarrow(column, encoding)))
        table = table.set_column(table.column_names.index(geometry), geometry, column.cast(pa.binary()))
    # Arrow cannot take rows from a string view.
    fields = [f.with_type(pa.string()) if f.type == pa.string_view() else f for f in table.schema]
    return table.cast(pa.schema(fields))
