"""Query points from a file, a batch at a time, each with the rest of its row. Readers load when they are used."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from geocluster_core.errors import InputError
from geocluster_core.io.arrow import coordinates
from geocluster_core.io.columns import Position
from geocluster_core.io.degrees import UNNAMED_DEGREES, could_be_degrees
from geocluster_core.io.delimited import stream_csv
from geocluster_core.io.layer import LONGITUDE_LATITUDE, Layer
from geocluster_core.io.npy import open_npy
from geocluster_core.io.options import JSON_FORMATS, MAP_FORMATS, FileOptions, format_of
from geocluster_core.results import IndexInfo
from geocluster_core.shapes.crs import Crs


@dataclass(frozen=True)
class PointColumns:
    """How a file's rows give points for one index."""

    position: Position
    crs: str | None
    dimensions: int
    drop_z: bool
    # The file names no CRS, and the index is projected far from where degrees would land.
    refuses_degrees: bool

    def points(self, table: pa.Table, start: int = 0) -> NDArray[np.float64]:
        """A point for each row, and NaN where a row has none. Messages count rows from `start`."""
        points = coordinates(table, self.position, start)
        if self.refuses_degrees and could_be_degrees(points):
            raise InputError(f"{UNNAMED_DEGREES}, or to {self.crs} if they are not")
        if self.drop_z:
            points = points[:, :2]
        if points.shape[1] == self.dimensions:
            return points
        if np.isnan(points).all():
            return np.full((len(points), self.dimensions), np.nan)
        advice = ": set the `drop_z` option to leave out heights" if self.dimensions == 2 else ""
        raise InputError(f"the points are {points.shape[1]}D and the index is {self.dimensions}D{advice}")


def open_points(
    path: Path, format: str | None, options: FileOptions, crs: str | None, index: IndexInfo
) -> tuple[Layer, PointColumns]:
    """Open a file of points to query `index` with. Points that name no CRS are in the index's."""
    path.stat()  # A missing file is the same error in every format.
    geographic = Crs.parse(crs).geographic if crs else index.geographic
    layer = _open(path, format_of(path, format), options, geographic)
    position = layer.position(options.columns, geographic)
    system = Crs.parse(crs or layer.crs or (LONGITUDE_LATITUDE if position.degrees else None))
    if system.geographic and index.crs is None:
        raise InputError(
            "the points are longitudes and latitudes, and the index has no CRS to bring them into: build it"
            " with one, or set the `crs` option to planar if the points are already in its coordinates"
        )
    lowest, highest = np.array(index.bounds)
    remote = bool(index.crs and not index.geographic and np.maximum(lowest, -highest).max() > 1000)
    return layer, PointColumns(
        position,
        crs=index.crs and (system.name or index.crs),
        dimensions=index.dimensions,
        drop_z=options.drop_z,
        refuses_degrees=remote and not (crs or system.name),
    )


def _open(path: Path, format: str, options: FileOptions, geographic: bool) -> Layer:
    if format in MAP_FORMATS:
        from geocluster_core.io.maps import open_map

        return open_map(path, format, options, points=True)
    options.refuse(f"{format} files", "layer")
    if format in JSON_FORMATS:
        from geocluster_core.io.documents import document_layer, read_document

        return document_layer(read_document(path, format))
    if format == "csv":
        return stream_csv(path, options, geographic)
    if format == "parquet":
        from geocluster_core.io.parquet import open_parquet

        return open_parquet(path)
    if format == "npy":
        return open_npy(path)
    from geocluster_core.io.meshes import open_vertices

    return open_vertices(path, format)
