"""Columns of WKT, WKB and GeoJSON as shapely geometries, and their coordinates."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely
from numpy.typing import NDArray

from geocluster_core.errors import InputError
from geocluster_core.io import nesting, well_known
from geocluster_core.io.columns import is_text, listed, printable
from geocluster_core.io.declared import crs_of_member, crs_of_srid
from geocluster_core.io.layer import LONGITUDE_LATITUDE

type Geometries = NDArray[np.object_]

# How many lists deep each GeoArrow encoding keeps its coordinates.
NESTING = {
    "point": 0,
    "linestring": 1,
    "multipoint": 1,
    "polygon": 2,
    "multilinestring": 2,
    "multipolygon": 3,
}
# The WKB of two vertices: a byte order, a type, a count and four doubles.
SHORTEST_LINE_BYTES = 41
UNREADABLE = (shapely.errors.ShapelyError, NotImplementedError, *well_known.MALFORMED)
SRID = r"(?i)^SRID\s*=\s*(?P<srid>-?\d{1,9})\s*;"
BYTEA = re.compile(r"(?:\\+|0)x([0-9a-fA-F]*)")
ESCAPE = re.compile(r"\\(?:x([0-9a-fA-F]{2})|([0-3][0-7]{2})|\\)")


class Parsed(NamedTuple):
    geometries: Geometries
    # Each CRS that cells declare, and the first row that is in it.
    systems: dict[str, int]


def geometries(column: pa.ChunkedArray, start: int = 0) -> Parsed:
    """A column of WKB, or of text in any of the forms that databases export. `start` is its first row in its file."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    rows = np.arange(start, start + len(column))
    if not is_text(column):
        return _from_binary(column.to_numpy(), rows)
    initials = pc.utf8_slice_codeunits(column, 0, 1)
    binary, objects = (pc.is_in(initials, pa.array(list(marks))).to_numpy() for marks in ("0\\", "{"))
    words = ~(binary | objects) & pc.not_equal(initials, "").fill_null(False).to_numpy()
    parsed, systems = np.full(len(column), None), dict[str, int]()
    for chosen, parse in ((words, _from_text), (binary, _from_spelled_binary), (objects, _from_json_text)):
        if chosen.any():
            parsed[chosen], declared = parse(column.filter(chosen), rows[chosen])
            systems = declared | systems
    return Parsed(parsed, systems)


def _from_binary(cells: NDArray[Any], rows: NDArray[Any]) -> Parsed:
    nesting.check_binary(cells, rows)
    parsed = _parsed(cells, shapely.from_wkb, lambda place: well_known.from_wkb(cells[place]), rows)
    return Parsed(parsed, _systems(shapely.get_srid(parsed), rows))


def _from_spelled_binary(column: pa.ChunkedArray, rows: NDArray[Any]) -> Parsed:
    cells = column.to_numpy()
    for place in np.flatnonzero(pc.match_substring_regex(column, r"^(\\|0x)").to_numpy()):
        cells[place] = _unescaped(cells[place])
    return _from_binary(cells, rows)


def _unescaped(cell: str) -> str | bytes:
    """PostgreSQL writes one \\x and then digits. DuckDB writes one for each byte that is not a plain character."""
    if digits := BYTEA.fullmatch(cell):
        return digits[1]
    text = ESCAPE.sub(
        lambda byte: chr(int(byte[1], 16) if byte[1] else int(byte[2], 8)) if byte.lastindex else "\\", cell
    )
    return text.encode("latin-1", errors="replace")


def _from_text(column: pa.ChunkedArray, rows: NDArray[Any]) -> Parsed:
    systems = {}
    if pc.any(pc.starts_with(column, "S", ignore_case=True)).as_py():
        srids = pc.struct_field(pc.extract_regex(column, SRID), "srid").cast(pa.int64()).fill_null(0)
        systems, column = _systems(srids.to_numpy(), rows), pc.replace_substring_regex(column, SRID, "")
    cells = column.to_numpy()
    nesting.check_text(cells, rows)
    return Parsed(_parsed(cells, shapely.from_wkt, lambda place: well_known.from_wkt(cells[place]), rows), systems)


def _from_json_text(column: pa.ChunkedArray, rows: NDArray[Any]) -> Parsed:
    objects, systems = [], dict[str, int]()
    for row, cell in zip(rows.tolist(), column.to_pylist(), strict=True):
        try:
            objects.append(msgspec.json.decode(cell))
        except (msgspec.DecodeError, RecursionError) as error:
            raise InputError(f"cannot read the geometry {listed([cell])}: {error}", row) from None
        systems.setdefault(crs_of_member(objects[-1].get("crs")) or LONGITUDE_LATITUDE, row)
    return Parsed(from_geojson(objects, rows), systems)


def _systems(srids: NDArray[Any], rows: NDArray[Any]) -> dict[str, int]:
    codes, firsts = np.unique(srids, return_index=True)
    names = map(crs_of_srid, codes.tolist())
    return {name: row for name, row in zip(names, rows[firsts].tolist(), strict=True) if name}


def from_geojson(objects: Sequence[Any], rows: NDArray[Any] | None = None) -> Geometries:
    """Decoded GeoJSON geometries, or None. `rows` are their rows in their file, if not their places."""
    texts = np.array([None if item is None else msgspec.json.encode(item).decode() for item in objects], object)
    rows = np.arange(len(texts)) if rows is None else rows
    return _parsed(texts, shapely.from_geojson, lambda place: well_known.from_geojson(objects[place]), rows)


@np.errstate(invalid="ignore")  # GEOS raises the flag on a straight arc.
def _parsed(cells: NDArray[Any], parse: Any, fall_back: Callable[[int], Any], rows: NDArray[Any]) -> Geometries:
    """Parse all cells at once, then go through the failures to mend or report each."""
    try:
        parsed: Geometries = parse(cells, on_invalid="ignore")
    except UNREADABLE:  # One curve is enough.
        parsed = np.full(len(cells), None)
        for place, cell in enumerate(cells):
            with suppress(*UNREADABLE):
                parsed[place] = parse(cell, on_invalid="ignore")
    for place in np.flatnonzero(shapely.get_type_id(parsed) == shapely.GeometryType.GEOMETRYCOLLECTION).tolist():
        if _hides_curves(parsed[place]):
            parsed[place] = None
    for place in np.flatnonzero(shapely.is_missing(parsed)).tolist():
        try:
            parsed[place] = None if cells[place] is None else fall_back(place)
        except UNREADABLE as error:
            raise _unreadable(cells[place], parse, error, rows[place]) from None
    return parsed


def _hides_curves(collection: shapely.Geometry) -> bool:
    """Shapely parses curves inside a collection, and fails only once they are taken out."""
    try:
        return any(_hides_curves(part) for part in collection.geoms if part.geom_type == "GeometryCollection")
    except NotImplementedError:
        return True


def _unreadable(cell: Any, parse: Any, error: Exception, row: int) -> InputError:
    """Shapely's account of a fault is the clearer, if it has one."""
    try:
        parse(cell)
    except NotImplementedError:
        pass
    except UNREADABLE as refusal:
        error = refusal
    shown = f"of {len(cell):,} bytes" if isinstance(cell, bytes) else listed([str(cell)])
    return InputError(f"cannot read the geometry {shown}: {printable(str(error)).strip():.200}", row)


def from_geoarrow(column: pa.ChunkedArray, encoding: str) -> Geometries:
    """A column in one of GeoArrow's native encodings: nested lists of coordinates, as structs or interleaved."""
    array, offsets = column.combine_chunks(), []
    for _ in range(NESTING[encoding]):
        offsets.append(array.offsets.to_numpy())
        array = array.values
    if pa.types.is_fixed_size_list(array.type):
        width = array.type.list_size
        values = array.values.to_numpy(zero_copy_only=False).reshape(-1, width)
        axes = list(values.T[: 2 if array.type.value_field.name == "xym" else 3])
    else:
        axes = [array.field(axis).to_numpy(zero_copy_only=False) for axis in "xyz" if axis in array.type.names]
    kind = shapely.GeometryType[encoding.upper()]
    parsed = shapely.from_ragged_array(kind, np.column_stack(axes), offsets[::-1] or None)
    return np.where(column.is_null().to_numpy(), np.array(None), parsed)


def are_points(geometries: Geometries) -> bool:
    """Whether none is more than one point."""
    return bool(shapely.get_num_coordinates(geometries).max(initial=0) <= 1)


def drawn(geometries: Geometries) -> Geometries:
    """With None for those that are empty, and for points at NaN, which is what blank coordinates become."""
    return np.where(np.isnan(shapely.bounds(geometries)[:, 0]), np.array(None), geometries)


def holds_shapes(cells: pa.Array) -> bool:
    """Whether a column has more than points. Of WKB, only the cells that are long enough for that are parsed."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary
    if cells.type in (pa.binary(), pa.large_binary()):
        cells = cells.filter(pc.greater_equal(pc.binary_length(cells), SHORTEST_LINE_BYTES))
    try:
        return not are_points(geometries(pa.chunked_array([cells])).geometries)
    except InputError:  # It is reported, with its row, when its turn comes.
        return True


def point_coordinates(points: Geometries, start: int = 0) -> NDArray[np.float64]:
    """The coordinates of point geometries, and NaN for those that are null or empty."""
    counts = shapely.get_num_coordinates(points)
    for row in np.flatnonzero(counts > 1)[:1]:
        raise InputError(f"queries are points, and this is a {points[row].geom_type}", start + row)
    present = shapely.get_coordinates(points, include_z=shapely.has_z(points).any())
    coordinates = np.full((len(points), present.shape[1]), np.nan)
    coordinates[counts == 1] = present
    return coordinates
