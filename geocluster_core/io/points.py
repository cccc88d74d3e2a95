"""Query points from a file, a batch at a time, each with the rest of its row. Readers load when they are used."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from geocluster_core.errors import InputError
from geocluster_core.io.arrow import coordinates, with_heights
from geocluster_core.io.columns import Position
from geocluster_core.io.compressed import unpacked
from geocluster_core.io.declared import only_crs, refuse_other_crs
from geocluster_core.io.delimited import has_no_header, stream_csv
from geocluster_core.io.layer import LONGITUDE_LATITUDE, Layer
from geocluster_core.io.npy import open_npy
from geocluster_core.io.options import JSON_FORMATS, MAP_FORMATS, FileOptions, format_of
from geocluster_core.io.scenes import open_vertices
from geocluster_core.results import IndexInfo
from geocluster_core.shapes.crs import Crs


@dataclass(frozen=True)
class PointColumns:
    """How a file's rows give points for one index."""

    position: Position
    # What to tell the index. None if neither the file nor the user names a CRS, or if the index has none.
    crs: str | None
    # What the coordinates are taken to be in, named or not.
    written_crs: str | None
    dimensions: int
    drop_z: bool
    # A 2D index takes these points with their heights.
    takes_heights: bool
    # Only the cells can name a CRS, so all must agree with the first ones, which named `cells_crs`.
    checks_cells: bool
    cells_crs: str | None

    def points(self, table: pa.Table, start: int = 0) -> NDArray[np.float64]:
        """A point for each row, and NaN where a row has none. Messages count rows from `start`."""
        points, systems = coordinates(table, self.position, start)
        if self.checks_cells:
            for name, row in systems.items():
                refuse_other_crs(name, self.cells_crs, row)
        if self.drop_z:
            points = points[:, :2]
        if self.takes_heights:
            return with_heights(points)
        if points.shape[1] == self.dimensions:
            return points
        if np.isnan(points).all():
            return np.full((len(points), self.dimensions), np.nan)
        advice = ": pass `drop_z=True` to leave out heights" if self.dimensions == 2 else ""
        raise InputError(f"the points are {points.shape[1]}D and the index is {self.dimensions}D{advice}")


def open_points(
    path: Path, format: str | None, options: FileOptions, crs: str | None, index: IndexInfo
) -> tuple[Layer, PointColumns]:
    """Open a file of points to query `index` with. Points that name no CRS, or are planar, are in the index's."""
    path.stat()  # A missing file is the same error in every format.
    geographic = Crs.parse(crs).geographic if crs else index.geographic
    with ExitStack() as stack:
        path, format = stack.enter_context(unpacked(path, format_of(path, format)))
        layer = _open(path, format, options, crs, geographic)
        position = layer.position(options.columns, geographic)
        checks_cells = position.is_geometry and not (crs or layer.crs)
        cells_crs = _first_crs(layer, position) if checks_cells else None
        system = Crs.parse(crs or layer.crs or cells_crs or (LONGITUDE_LATITUDE if position.degrees else None))
        if system.geographic and index.crs is None:
            raise InputError(
                "the points are longitudes and latitudes, and the index has no CRS to bring them into: build it"
                ' with one, or pass `crs="planar"` if the points are already in its coordinates'
            )
        layer.batches = _then_close(layer.batches, stack.pop_all())
    written_crs = index.crs and (system.name or index.crs)
    return layer, PointColumns(
        position,
        crs=written_crs if system.stated else None,
        written_crs=written_crs,
        dimensions=index.dimensions,
        drop_z=options.drop_z,
        takes_heights=index.dimensions == 2 and bool(index.crs) and (index.on_earth or system.on_earth),
        checks_cells=checks_cells,
        cells_crs=cells_crs,
    )


def _first_crs(layer: Layer, position: Position) -> str | None:
    """The CRS that the first batch with any geometry declares. What is read ahead is put back."""
    ahead, crs = [], None
    for batch in layer.batches:
        ahead.append(batch)
        if batch[position.names[0]].null_count < len(batch):
            crs = only_crs(coordinates(pa.table(batch), position, sum(map(len, ahead[:-1])))[1])
            break
    layer.batches = chain(ahead, layer.batches)
    return crs


def _then_close(batches: Iterator[pa.RecordBatch], stack: ExitStack) -> Iterator[pa.RecordBatch]:
    with stack:
        yield from batches


def _open(path: Path, format: str, options: FileOptions, crs: str | None, geographic: bool) -> Layer:
    if format in MAP_FORMATS:
        from geocluster_core.io.maps import open_map

        return open_map(path, format, options, points=True)
    options.refuse(f"{format} files", "layer")
    if format in JSON_FORMATS:
        from geocluster_core.io.documents import document_layer, read_document

        return document_layer(read_document(path, format, crs))
    if format == "csv":
        if has_no_header(path, options):
            return open_vertices(path, "xyz", options.encoding)
        return stream_csv(path, options, geographic)
    if format == "parquet":
        from geocluster_core.io.parquet import open_parquet

        return open_parquet(path)
    if format == "gds":
        raise InputError("a gds file holds polygons, not points")
    if format == "npy":
        return open_npy(path)
    return open_vertices(path, format, options.encoding)
