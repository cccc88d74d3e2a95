"""GeoPackage, Shapefile, FlatGeobuf and GPX, through GDAL."""

import re
import shutil
import sqlite3
import tempfile
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path, PurePosixPath

import pyarrow as pa
import shapely

from geocluster_core.errors import InputError, LimitError, require
from geocluster_core.io.columns import distinct, id_column, listed
from geocluster_core.io.compressed import MAX_UNPACKED_BYTES
from geocluster_core.io.geometry import geometries
from geocluster_core.io.layer import BATCH_ROWS, Layer, reading
from geocluster_core.io.options import FileOptions

pyogrio = require("pyogrio", "files")

DRIVERS = {"gpkg": "GPKG", "zip": "ESRI Shapefile", "fgb": "FlatGeobuf", "gpx": "GPX"}
GPX_SHAPES = ("tracks", "routes", "waypoints")
GPX_POINTS = ("track_points", "route_points", "waypoints")
# What GDAL makes of a GeoPackage's srs_id -1 and 0.
UNDEFINED_CRS = re.compile(r'\w+\["Undefined (Cartesian |geographic )?SRS"', re.IGNORECASE)
# pyogrio raises UnboundLocalError on a CRS that it cannot decode.
FAILURES = (UnboundLocalError, RuntimeError, OSError, ValueError, sqlite3.Error, zipfile.BadZipFile)

# The driver's own Arrow reader aborts the process when it meets a null geometry.
pyogrio.set_gdal_config_options({"OGR_FLATGEOBUF_STREAM_BASE_IMPL": "YES"})


def open_map(path: Path, format: str, options: FileOptions, points: bool, ids: str | None = None) -> Layer:
    """One layer of the file. With `points`, a GPX track is its points rather than a line.

    GDAL hides a GeoPackage's primary key; it is kept if it gives the ids. `ids` is the `id_column` option.
    """
    with _through_gdal(path, format):
        source, name = _choose_layer(path, format, options.layer, points)
        if format == "shp":
            _refuse_short_shapefile(path)
        info = pyogrio.read_info(source, layer=name)
        key = info["fid_column"] if format == "gpkg" else ""
        asked = key.casefold() == (ids or "id").strip().casefold()
        keyed = bool(key) and (asked or not (points or ids is not None or id_column(list(info["fields"]), None)))
        stream = partial(
            pyogrio.open_arrow,
            source,
            layer=name,
            encoding=options.encoding,
            return_fids=keyed,
            datetime_as_string=True,
            batch_size=BATCH_ROWS,
            use_pyarrow=True,
        )
        with stream() as (_, reader):
            schema = reader.schema

    def batches() -> Iterator[pa.RecordBatch]:
        rows = 0
        with ExitStack() as stack, reading(path, format, *FAILURES):
            with _through_gdal(path, format):
                _, reader = stack.enter_context(stream())
            for batch in reader:
                rows += len(batch)
                yield batch
        if format == "fgb" and rows < info["features"]:  # GDAL stops there without a word.
            raise InputError(f"the file is cut short, after {rows:,} of its {info['features']:,} features")

    def preview(column: str) -> Iterator[pa.Array]:
        if column != geometry or not info["geometry_type"].startswith("Point"):
            yield from (batch[column] for batch in batches())

    crs = None if UNDEFINED_CRS.match(info["crs"] or "") else info["crs"]
    geometry = info["geometry_name"] or "wkb_geometry"
    layer = Layer(schema, batches(), info["features"], geometry, crs, key=key if keyed else None, preview=preview)
    return _without_unused_columns(layer) if format == "gpx" else layer


@contextmanager
def _through_gdal(path: Path, format: str) -> Iterator[None]:
    """pyogrio warns that it drops M, which is ignored anyway."""
    with reading(path, format, *FAILURES), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Measured")
        yield


def _refuse_short_shapefile(path: Path) -> None:
    """GDAL would give null geometries for what is missing. The header has the length, in 16-bit words."""
    with path.open("rb") as file:
        if path.stat().st_size < 2 * int.from_bytes(file.read(28)[24:], "big"):
            raise InputError("the Shapefile is cut short")


def _without_unused_columns(layer: Layer) -> Layer:
    """GDAL gives a GPX file every field that the standard knows."""
    table = layer.read()
    used = [name for name in table.column_names if table[name].null_count < len(table)]
    return Layer.of(table.select(used), layer.geometry, layer.crs)


def _choose_layer(path: Path, format: str, wanted: str | None, points: bool) -> tuple[str, str | None]:
    """What to ask GDAL for: a data source, and a layer in it."""
    source = str(path.absolute())
    if format == "zip":
        with zipfile.ZipFile(path) as archive:
            members = [PurePosixPath(name) for name in archive.namelist()]
        shapefiles = [m for m in members if m.suffix.lower() == ".shp" and not m.name.startswith(".")]
        layers = dict(zip(distinct(member.stem for member in shapefiles), shapefiles, strict=True))
        return f"/vsizip/{{{source}}}/{layers[_only(list(layers), wanted)]}", None
    names = [name for name, geometry_type in pyogrio.list_layers(source) if geometry_type]
    if len(names) == 1 and not wanted:
        return source, names[0]
    if wanted and wanted in names and _has_shapes(source, wanted):
        return source, wanted
    if format == "gpx" and not wanted:
        names = list(GPX_POINTS if points else GPX_SHAPES)
    filled = [name for name in names if _has_shapes(source, name)]
    if wanted in names:
        advice = f": set the `layer` option to one of {listed(filled)}" if filled else ""
        raise InputError(f"the layer {wanted!r} is empty{advice}")
    if names and not filled:
        raise InputError(f"the file's layers are all empty: {listed(names)}")
    return source, _only(filled, wanted)


def _has_shapes(source: str, layer: str) -> bool:
    """GDAL counts a GPX route with no points as a feature."""
    with pyogrio.open_arrow(source, layer=layer, batch_size=64, use_pyarrow=True) as (about, reader):
        columns = (pa.table(batch)[about["geometry_name"] or "wkb_geometry"] for batch in reader)
        return any(shapely.get_num_coordinates(geometries(column).geometries).any() for column in columns)


def _only(layers: Sequence[str], wanted: str | None) -> str:
    if not layers:
        raise InputError("the file has no layer with geometries; a zip archive must hold a Shapefile")
    if wanted in layers or (not wanted and len(layers) == 1):
        return wanted or layers[0]
    problem = f"there is no layer {wanted!r}" if wanted else "the file has several layers"
    raise InputError(f"{problem}: set the `layer` option to one of {listed(layers)}")


@contextmanager
def confined(path: Path, format: str) -> Iterator[Path]:
    """A copy of an upload that GDAL can open without being led to any other file, or to a URL.

    The copy is alone in its folder, so it has no side files. GDAL picks a driver by content, and
    several follow links, so for the time being all but the format's own are removed from the process.
    """
    if format == "shp":
        raise InputError("a Shapefile is several files: upload them together as a zip archive")
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(shutil.copyfile(path, Path(folder, f"upload.{format}")))
        with reading(copy, format, *FAILURES):
            if format == "zip":
                _refuse_zip_bomb(copy)
            elif format == "gpkg":
                _refuse_linked_tables(copy)
        _skip_drivers(",".join(set(pyogrio.list_drivers()) - {DRIVERS[format]}))
        try:
            yield copy
        finally:
            _skip_drivers(None)


def _skip_drivers(names: str | None) -> None:
    pyogrio.set_gdal_config_options({"GDAL_SKIP": names})
    pyogrio.core._register_drivers()


def _refuse_zip_bomb(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise LimitError(f"the archive unpacks to more than {MAX_UNPACKED_BYTES >> 30} GiB")


def _refuse_linked_tables(path: Path) -> None:
    """GDAL's SQLite has virtual tables that show other files. Python's has none, and fails on them."""
    with closing(sqlite3.connect(path)) as database:
        for (name,) in database.execute("SELECT name FROM pragma_table_list").fetchall():
            database.execute(f"""SELECT * FROM "{name.replace('"', '""')}" LIMIT 0""")
