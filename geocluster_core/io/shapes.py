"""From a file to `Shapes`, with their CRS, ids and properties."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import shapely
from numpy.typing import NDArray

from geocluster_core.errors import InputError
from geocluster_core.io.columns import JSON, Position, id_column, locate, named, numbers
from geocluster_core.io.compressed import unpacked
from geocluster_core.io.declared import only_crs
from geocluster_core.io.delimited import has_no_header, read_csv
from geocluster_core.io.documents import Document, document_layer, read_document
from geocluster_core.io.geometry import from_geojson, geometries
from geocluster_core.io.layer import LONGITUDE_LATITUDE, Layer, reading
from geocluster_core.io.layouts import sized_shapes, taken_from
from geocluster_core.io.npy import open_npy
from geocluster_core.io.objects import scene_shapes
from geocluster_core.io.options import JSON_FORMATS, MAP_FORMATS, MESH_FORMATS, SCAN_FORMATS, ReadOptions, format_of
from geocluster_core.io.parquet import open_parquet
from geocluster_core.io.scenes import open_vertices, read_objects
from geocluster_core.io.times import with_iso_times
from geocluster_core.options import Edges
from geocluster_core.shapes.crs import Crs, could_be_degrees
from geocluster_core.shapes.labels import Properties
from geocluster_core.shapes.shape_set import ShapeSet


def read(path: Path, format: str | None, options: ReadOptions, untrusted: bool) -> ShapeSet:
    format = format_of(path, format)
    path.stat()  # A missing file is the same error in every format.
    with unpacked(path, format) as (plain, format), reading(plain, format):
        return _read(plain, format, options, untrusted)


def _read(path: Path, format: str, options: ReadOptions, untrusted: bool) -> ShapeSet:
    if format in MAP_FORMATS:
        return _from_map(path, format, options, untrusted)
    options.refuse(f"{format} files", "layer")
    if format == "csv" and has_no_header(path, options):
        format = "xyz"
    if format in (*MESH_FORMATS, *SCAN_FORMATS):
        return _from_scene(path, format, options)
    if format in JSON_FORMATS:
        return _from_document(read_document(path, format, options.crs), options)
    if format == "csv":
        return _from_layer(read_csv(path, options, _prefers_degrees(options)), options)
    return _from_cloud(open_npy(path), options) if format == "npy" else _from_layer(open_parquet(path), options)


def _from_map(path: Path, format: str, options: ReadOptions, untrusted: bool) -> ShapeSet:
    from geocluster_core.io.maps import confined, open_map

    with confined(path, format) if untrusted else nullcontext(path) as source:
        return _from_layer(open_map(source, format, options, False, options.id_column), options)


def _from_scene(path: Path, format: str, options: ReadOptions) -> ShapeSet:
    """A shape for each object, under its name. A lone point cloud is a shape for each point."""
    objects = read_objects(path, format)
    if not objects:
        return _from_cloud(open_vertices(path, format, options.encoding), options)
    options.refuse("meshes", "edges", "drop_z", "columns", "id_column")
    if options.crs != "planar":
        options.refuse("meshes", "crs")
    return scene_shapes(objects, format)


def _from_cloud(layer: Layer, options: ReadOptions) -> ShapeSet:
    """A shape for each point. Colours and the like would outweigh the index, and are left out."""
    position = layer.position(options.columns, _prefers_degrees(options))
    ids = [] if options.id_column in (None, "none", "") else [named(layer.schema.names, options.id_column or "")]
    kept = list(dict.fromkeys([*position.names, *ids]))
    slim = replace(
        layer, schema=pa.schema(map(layer.schema.field, kept)), batches=(batch.select(kept) for batch in layer.batches)
    )
    shapes = _from_layer(slim, options)
    return replace(shapes, properties=Properties(len(shapes)))


def _from_document(document: Document, options: ReadOptions) -> ShapeSet:
    crs, edges = document.crs, options.edges or document.edges
    if features := document.features:
        options.refuse("GeoJSON shapes", "columns")
        shapes = _from_geometries(from_geojson([feature.geometry for feature in features]), crs, edges, options)
        properties = Properties.of_records([feature.properties for feature in features])
        ids = [feature.id for feature in features]
        if options.id_column is not None or set(ids) == {None}:
            ids = properties.get(id_column(list(properties), options.id_column) or "", [])
        return replace(_labelled(shapes, ids, properties), read_as="GeoJSON features")
    first = document.items[0] if document.items else {}
    if isinstance(first, list) or (isinstance(first, dict) and locate(list(first), options.columns)):
        return _from_layer(document_layer(document), options)
    options.refuse("shape records", "drop_z", "id_column")
    return replace(ShapeSet.from_records(document.items, crs, edges), read_as="shape records")


def _from_layer(layer: Layer, options: ReadOptions) -> ShapeSet:
    position = layer.position(options.columns, _prefers_degrees(options))
    crs = options.crs or layer.crs or (LONGITUDE_LATITUDE if position.degrees else None)
    if len(position.names) == 3:
        # Three coordinates are not degrees, unless the file or the user says so.
        crs = crs or "planar"
        if options.drop_z or Crs.parse(crs).on_earth:
            position = Position(position.names[:2], position.degrees)
    table = layer.read()
    used = position.names
    if position.is_geometry:
        items, systems = geometries(table[used[0]])
        shapes = _from_geometries(items, crs or only_crs(systems), options.edges or layer.edges, options)
        shapes = replace(shapes, read_as=taken_from("geometries", used))
    elif not options.columns and (sized := sized_shapes(table, position, crs)):
        shapes, used = sized
    else:
        shapes = replace(_from_coordinates(numbers(table, used), crs, options), read_as=taken_from("points", used))
    properties = {
        name: msgspec.json.decode(JSON.encode(with_iso_times(table[name]).to_pylist()))
        for name in table.column_names
        if name not in used
    }
    ids = properties.pop(layer.key or id_column(list(properties), options.id_column) or "", [])
    return _labelled(shapes, ids, properties)


def _prefers_degrees(options: ReadOptions) -> bool:
    return options.crs is None or Crs.parse(options.crs).geographic


def _from_coordinates(at: NDArray[np.float64], crs: str | None, options: ReadOptions) -> ShapeSet:
    blank = np.isnan(at[:, 0])
    if blank.any():
        return _from_geometries(np.where(blank, np.array(None), shapely.points(at)), crs, None, options)
    if crs is None:
        _refuse_unnamed_degrees(at)
    return ShapeSet.points(at, crs)


def _from_geometries(items: NDArray[Any], crs: str | None, edges: Edges | None, options: ReadOptions) -> ShapeSet:
    if crs is None:
        _refuse_unnamed_degrees(shapely.get_coordinates(items))
    return ShapeSet.from_shapely(items, crs, edges, options.drop_z)


def _refuse_unnamed_degrees(coordinates: NDArray[np.float64]) -> None:
    """Without a CRS a file is planar, and longitudes and latitudes would give distances in degrees."""
    if could_be_degrees(coordinates) and (coordinates % 1 > 0).any():
        raise InputError(
            'the file names no CRS, and its coordinates could be degrees: pass `crs="EPSG:4326"` if they are'
            ' longitude and latitude, or `crs="planar"` if they are not'
        )


def _labelled(shapes: ShapeSet, ids: Sequence[Any], properties: Mapping[str, list[Any]]) -> ShapeSet:
    shapes = shapes.labelled(properties=properties)
    # Tables store whole numbers as floats when some are missing.
    ids = [int(value) if isinstance(value, float) and value.is_integer() else value for value in ids]
    try:
        return shapes.labelled(ids or None)
    except InputError as error:
        advice = 'set `id_column` to another column, or pass `id_column="none"` for row numbers'
        raise InputError(f"{error.cause}; {advice}", error.row) from None
