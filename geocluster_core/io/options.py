"""The file formats, and the options that say how to read one."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from geocluster_core.errors import InputError
from geocluster_core.options import Edges, Options

MAP_FORMATS = ("gpkg", "shp", "zip", "fgb", "gpx")
MESH_FORMATS = ("obj", "stl", "ply", "glb")
JSON_FORMATS = ("json", "geojson", "jsonl")
FORMATS = (*JSON_FORMATS, "csv", "parquet", "npy", *MAP_FORMATS, *MESH_FORMATS)

ALIASES = {
    "ndjson": "jsonl",
    "geojsonl": "jsonl",
    "tsv": "csv",
    "txt": "csv",
    "geoparquet": "parquet",
    "pq": "parquet",
    "geopackage": "gpkg",
    "flatgeobuf": "fgb",
}
# Refused by name, since failing to read them as JSON would only puzzle.
UNSUPPORTED = ("xlsx", "xls", "kml", "kmz", "gml", "dxf", "gltf", "step", "stp", "las", "laz", "gz", "vrt")


class FileOptions(Options, frozen=True, kw_only=True):
    """Where in a file the shapes or the points are."""

    layer: Annotated[str, Meta(description="The layer to read, if there are several")] | None = None
    columns: Annotated[str, Meta(description="The geometry column, or coordinates as x,y[,z]")] | None = None
    drop_z: Annotated[bool, Meta(description="Read 3D coordinates as 2D")] = False
    encoding: Annotated[str, Meta(description="Of a CSV file or Shapefile, such as cp1252")] | None = None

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


def format_of(path: Path, format: str | None = None) -> str:
    """The format that was asked for, else the one that the suffix names, else JSON."""
    name = (format or path.suffix).lower().removeprefix(".")
    name = ALIASES.get(name, name)
    if name in FORMATS:
        return name
    if format or name in UNSUPPORTED:
        raise InputError(f"unknown format {name!r}; the formats are {', '.join(FORMATS)}")
    return "json"
