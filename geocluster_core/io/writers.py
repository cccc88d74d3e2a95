"""Answers as CSV, Parquet or GeoJSON, written a table at a time with no Python for each row.

What only one format needs is imported there, since for a small file imports are most of the time.
"""

import json
from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from geocluster_core.io.columns import JSON, NUMBER, distinct, is_text, may_hold
from geocluster_core.io.layer import LONGITUDE_LATITUDE
from geocluster_core.io.points import PointColumns
from geocluster_core.io.times import with_iso_times
from geocluster_core.options import Edges
from geocluster_core.runtime.arrays import Floats
from geocluster_core.shapes.crs import Crs

# Each takes at least one table, all with the same columns.
type Writer = Callable[[BinaryIO, Iterable[pa.Table], PointColumns], None]

FORMULA_STARTS = "-+=@\t\r"
NEED_QUOTES = '",;\t\r\n'
PARQUET_EDGES: dict[Edges | None, str] = {"spherical": "spherical", "geodesic": "karney"}


def write_csv(file: BinaryIO, tables: Iterable[pa.Table], source: PointColumns) -> None:
    write_csv_tables(file, (_without_wkb(table, source) for table in tables))


def write_csv_tables(file: BinaryIO, tables: Iterable[pa.Table]) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    for number, table in enumerate(tables):
        if number == 0:
            header = _csv_cells(pa.array(table.column_names))
            file.write((",".join(header.to_pylist()) + "\n").encode())
        cells = [_csv_cells(column.combine_chunks()) for column in table.columns]
        _write_rows(file, *_between(",", cells), "\n")


def _without_wkb(table: pa.Table, source: PointColumns) -> pa.Table:
    """A binary geometry column, which CSV cannot hold, replaced by the points' coordinates, or by WKT for shapes."""
    if not source.position.is_geometry or is_text(table[name := source.position.names[0]]):
        return table
    place = table.column_names.index(name)
    if source.holds_shapes:
        import shapely

        from geocluster_core.io.geometry import geometries

        text = shapely.to_wkt(geometries(table[name]).geometries, rounding_precision=-1)
        return table.set_column(place, name, pa.array(text, pa.string()))
    axes = _axes(source.points(table), source)
    labels = (("lon", "lat", "z") if Crs.parse(source.written_crs).geographic else "xyz")[: len(axes)]
    table = table.remove_column(place)
    for label, axis in reversed(list(zip(labels, axes, strict=True))):
        label = distinct([*table.column_names, label])[-1]
        table = table.add_column(place, label, pa.array(axis, from_pandas=True))
    return table


def _axes(points: Floats, source: PointColumns) -> Floats:
    """As many as the index has, since one table of a file may have heights and the next none."""
    return points.T[: source.dimensions]


def _csv_cells(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type):
        return with_iso_times(column).cast(pa.string())
    if not is_text(column):
        column = pc.if_else(column.is_valid(), pc.utf8_trim(_json_cells(column), '"'), None)
    text = column.cast(pa.string())
    if may_hold(text, FORMULA_STARTS):
        formulas = pc.and_not(
            pc.match_substring_regex(text, f"^[{FORMULA_STARTS}]"), pc.match_substring_regex(text, NUMBER)
        )
        if formulas.true_count:
            text = pc.if_else(formulas, pc.binary_join_element_wise("'", text, ""), text)
    if may_hold(text, NEED_QUOTES):
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
        text = pc.if_else(pc.match_substring_regex(text, f"[{NEED_QUOTES}]"), quoted, text)
    return text


def write_parquet(file: BinaryIO, tables: Iterable[pa.Table], source: PointColumns) -> None:
    """GeoParquet, if the queries came from a geometry column."""
    write_parquet_tables(file, (_for_parquet(table, source) for table in tables))


def write_parquet_tables(file: BinaryIO, tables: Iterable[pa.Table]) -> None:
    import pyarrow.parquet as pq

    first = next(typed := iter(tables))
    with pq.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], typed):
            writer.write_table(table)


def _for_parquet(table: pa.Table, source: PointColumns) -> pa.Table:
    """The table with its position as numbers, or as WKB that GeoParquet's metadata describes."""
    import pyproj
    import shapely

    from geocluster_core.io.geometry import geometries

    for name in source.position.names:
        if is_text(column := table[name]):
            column = (
                pa.array(shapely.to_wkb(geometries(column).geometries), pa.binary())
                if source.position.is_geometry
                else column.cast(pa.float64())
            )
            table = table.set_column(table.column_names.index(name), name, column)
    if not source.position.is_geometry:
        return table
    crs = source.written_crs and pyproj.CRS(source.written_crs).to_json_dict()
    described: dict[str, Any] = {"encoding": "WKB", "geometry_types": [], "crs": crs}
    if source.edges in PARQUET_EDGES:
        described["edges"] = PARQUET_EDGES[source.edges]
    geo = {"version": "1.1.0", "primary_column": name, "columns": {name: described}}
    return table.replace_schema_metadata({"geo": json.dumps(geo)})


def write_geojson(file: BinaryIO, tables: Iterable[pa.Table], source: PointColumns) -> None:
    """A feature for each row, with its query's geometry."""
    file.write(f'{{"type":"FeatureCollection",{_crs_member(source.written_crs)}"features":['.encode())
    written = 0
    for table in filter(len, tables):
        geometry = _geojson_geometries(table, source).fill_null("null")
        properties = table.drop_columns(list(source.position.names))
        members = [
            pc.binary_join_element_wise(json.dumps(name), _json_cells(column), ":")
            for name, column in zip(properties.column_names, properties.columns, strict=True)
        ]
        commas = pc.if_else(np.arange(written, written + len(table)) > 0, ",", "")
        opening = '\n{"type":"Feature","geometry":'
        _write_rows(file, commas, opening, geometry, ',"properties":{', *_between(",", members), "}}")
        written += len(table)
    file.write(b"\n]}\n")


def _geojson_geometries(table: pa.Table, source: PointColumns) -> pa.Array:
    """GeoJSON has no solids or meshes. A shape with a size lies at its centre, and a record or an object nowhere."""
    if source.whole is not None:
        return pa.nulls(len(table), pa.string())
    if (located := source.located(table)).ndim == 1:
        import shapely

        return pa.array(
            shapely.to_geojson(shapely.force_2d(located) if source.dimensions == 2 else located), pa.string()
        )
    axes = [pa.array(axis, from_pandas=True).cast(pa.string()) for axis in _axes(located, source)]
    return pc.binary_join_element_wise('{"type":"Point","coordinates":[', *_between(",", axes), "]}", "")


def _crs_member(crs: str | None) -> str:
    """GeoJSON without one is in degrees. The format's first edition gave the others, and null for planar."""
    import pyproj

    if crs and pyproj.CRS(crs).equals(LONGITUDE_LATITUDE, ignore_axis_order=True):
        return ""
    member = crs and {"type": "name", "properties": {"name": pyproj.CRS(crs).to_string()}}
    return f'"crs":{json.dumps(member)},'


def _json_cells(column: pa.Array) -> pa.Array:
    lines = pa.array([JSON.encode_lines(with_iso_times(column).to_pylist())], pa.string())
    return pc.split_pattern(lines, "\n").flatten()[:-1]


def _between(separator: str, items: list[Any]) -> list[Any]:
    return [part for item in items for part in (separator, item)][1:]


def _write_rows(file: BinaryIO, *parts: pa.Array | str) -> None:
    """Join the parts row by row, with nothing for a null. The joined column's buffer is the text."""
    rows = pc.binary_join_element_wise(*parts, "", null_handling="replace")
    if len(rows):
        file.write(rows.buffers()[2][: pc.sum(pc.binary_length(rows)).as_py()])


WRITERS: dict[str, Writer] = {"csv": write_csv, "parquet": write_parquet, "geojson": write_geojson}
# For tables that have no position.
TABLE_WRITERS = {"csv": write_csv_tables, "parquet": write_parquet_tables}
