"""The file formats, and the options that say how to read one."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from geocluster_core.errors import InputError
from geocluster_core.options import BuildOptions, Edges, Options

MAP_FORMATS = ("gpkg", "shp", "zip", "fgb", "gpx")
MESH_FORMATS = ("obj", "stl", "ply", "off", "glb", "gltf")
SCAN_FORMATS = ("xyz", "pts", "pcd", "las", "laz")
JSON_FORMATS = ("json", "geojson", "jsonl")
FORMATS = (*JSON_FORMATS, "csv", "parquet", "npy", *MAP_FORMATS, *MESH_FORMATS, *SCAN_FORMATS, "gds")
# An index file is not read as shapes. It is restored wherever shapes could be built.
INDEX_FORMAT = "gci"
SOURCE_FORMATS = (*FORMATS, INDEX_FORMAT)
GZIP = ".gz"

ALIASES = {
    "ndjson": "jsonl",
    "geojsonl": "jsonl",
    "geojsons": "jsonl",
    "tsv": "csv",
    "txt": "csv",
    "geoparquet": "parquet",
    "pq": "parquet",
    "geopackage": "gpkg",
    "flatgeobuf": "fgb",
    "gds2": "gds",
    "gdsii": "gds",
}
# Refused by name, since failing to read them as JSON would only puzzle.
UNSUPPORTED = ("xlsx", "xls", "kml", "kmz", "gml", "dxf", "step", "stp", "vrt")


class FileOptions(Options, frozen=True, kw_only=True):
    """Where in a file the shapes or the points are."""

    layer: Annotated[str, Meta(description="The layer to read, if there are several")] | None = None
    columns: Annotated[str, Meta(description="The geometry column, or coordinates as x,y[,z]")] | None = None
    drop_z: Annotated[bool, Meta(description="Read 3D coordinates as 2D")] = False
    encoding: Annotated[str, Meta(description="Of text or a Shapefile, such as cp1252")] | None = None

    def refuse(self, subject: str, *names: str) -> None:
        """Fail if one of these options is set, rather than ignore it."""
        for name in names:
            if getattr(self, name):
                raise InputError(f"the `{name}` option does not apply to {subject}")


class ReadOptions(FileOptions, frozen=True, kw_only=True):
    """What a file of shapes may leave unsaid. Each option overrides what the file does say."""

    crs: Annotated[str, Meta(description="The file's CRS, such as EPSG:4326, or planar")] | None = None
    edges: Annotated[Edges, Meta(description="How edges run between longitudes and latitudes")] | None = None
    id_column: Annotated[str, Meta(description="The column of ids, or none for row numbers")] | None = None
    cell: Annotated[str, Meta(description="The GDSII cell to read, in place of every top cell")] | None = None


def format_of(path: Path, format: str | None = None, known: tuple[str, ...] = FORMATS) -> str:
    """The format that was asked for, else the one that the suffix names, else JSON. That of a gzip file ends in .gz."""
    file_name, asked = path.name.lower(), (format or "").lower()
    name = (asked.removesuffix(GZIP) if asked else Path(file_name.removesuffix(GZIP)).suffix).removeprefix(".")
    name = ALIASES.get(name, name)
    if name not in known:
        if format or name in UNSUPPORTED:
            raise unknown_format(name, known=known)
        name = "json"
    return name + GZIP if file_name.endswith(GZIP) or asked.endswith(GZIP) else name


def is_index_file(format: str) -> bool:
    return format.removesuffix(GZIP) == INDEX_FORMAT


def refuse_beside_index_file(given: Iterable[str]) -> None:
    """Fail if one of these names is an option of reading or building, even one that is set to its default."""
    for name in given:
        if name in (*ReadOptions.__struct_fields__, *BuildOptions.__struct_fields__):
            raise InputError(f"the `{name}` option does not apply to an index file, which is restored as it was built")


def unknown_format(name: str, remark: str = "", known: tuple[str, ...] = FORMATS) -> InputError:
    subject = f"unknown format {name!r:.40}" if name else "unknown format"
    return InputError(f"{subject}{remark}; the formats are {', '.join(known)}, and `format` names one")
