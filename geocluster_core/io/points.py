"""Query points or shapes from a file, a batch at a time, each with the rest of its row. Readers load when used."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from geocluster_core.errors import InputError
from geocluster_core.io.arrow import with_heights
from geocluster_core.io.cells import with_decimal_points, without_missing_positions
from geocluster_core.io.columns import Position, is_text, locate, numbers
from geocluster_core.io.compressed import unpacked
from geocluster_core.io.declared import only_crs, refuse_other_crs
from geocluster_core.io.delimited import has_no_header, stream_csv
from geocluster_core.io.layer import LONGITUDE_LATITUDE, Layer
from geocluster_core.io.layouts import sized_shapes
from geocluster_core.io.npy import open_npy
from geocluster_core.io.objects import scene_shapes
from geocluster_core.io.options import JSON_FORMATS, MAP_FORMATS, MESH_FORMATS, FileOptions, format_of
from geocluster_core.io.query_shapes import ShapeLayer, record_layer, shape_layer
from geocluster_core.io.scenes import open_vertices, read_objects
from geocluster_core.options import Edges
from geocluster_core.results import IndexInfo
from geocluster_core.runtime.arrays import Floats, Ints
from geocluster_core.shapes.crs import Crs
from geocluster_core.shapes.shape_set import ShapeSet


class Queries(NamedTuple):
    """The rows of a table that have a point or a shape, and those points or shapes."""

    rows: Ints
    asking: Floats | ShapeSet
    # Among geometries, the first row that is more than a point.
    first_shape: int | None = None


@dataclass(frozen=True)
class PointColumns:
    """How a file's rows give points or shapes for one index."""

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
    edges: Edges | None
    # Some row is known to be more than a point. A column of text is not read ahead, so it may hold shapes regardless.
    holds_shapes: bool
    # The coordinates are centres, and other columns give sizes.
    is_sized: bool
    # The shapes of a file that is one batch, and has no position among its columns.
    whole: ShapeSet | None
    typed: Callable[[pa.Array], pa.Array] | None

    def queries(self, table: pa.Table, start: int = 0) -> Queries:
        """Points, unless some row is more than that. Messages count rows from `start`."""
        if not len(table):
            return Queries(np.arange(0), np.empty((0, self.dimensions)))
        if self.whole is not None:
            return Queries(np.arange(len(table)), self.whole)
        located = self.located(table, start)
        if located.ndim == 1:
            import shapely

            sizes = shapely.get_num_coordinates(located)
            with _counted_from(start, rows := np.flatnonzero(sizes)):
                shapes = ShapeSet.from_shapely(located[rows], self.crs, self.edges, self.drop_z or self.takes_heights)
            return Queries(rows, shapes, int(np.argmax(sizes > 1)))
        rows = np.flatnonzero(~np.isnan(located[:, 0]))
        if not self.is_sized:
            return Queries(rows, located[rows])
        with _counted_from(start, rows):
            return Queries(rows, self._sized(table.take(rows)))

    def located(self, table: pa.Table, start: int = 0) -> NDArray[Any]:
        """As `points`; but if some row is more than a point, a flat array of geometries, with None for empty ones."""
        if not self.position.is_geometry:
            return self._fitted(numbers(table, self.position.names, start))
        from geocluster_core.io.geometry import are_points, drawn, geometries, point_coordinates

        items, systems = geometries(table[self.position.names[0]], start)
        for name, row in systems.items() if self.checks_cells else ():
            refuse_other_crs(name, self.cells_crs, row)
        return self._fitted(point_coordinates(items)) if are_points(items) else drawn(items)

    def points(self, table: pa.Table, start: int = 0) -> Floats:
        """A point for each row, and NaN where a row has none. Messages count rows from `start`."""
        if (located := self.located(table, start)).ndim == 2:
            return located
        from geocluster_core.io.geometry import point_coordinates

        return point_coordinates(located, start)

    def measures(self, table: pa.Table, names: Sequence[str], start: int = 0) -> Floats:
        """Sizes, headings or limits, with the file's decimal mark. A row that is blank or NaN has NaN."""
        columns = {name: table[name].combine_chunks() for name in names}
        for name, cells in columns.items():
            cells = self.typed(cells) if self.typed else cells
            if is_text(cells):
                cells = with_decimal_points(without_missing_positions({name: cells}), ",")[name]
            columns[name] = pc.if_else(pc.is_nan(cells), None, cells) if pa.types.is_floating(cells.type) else cells
        return numbers(pa.table(columns), names, start)

    def _sized(self, table: pa.Table) -> ShapeSet:
        centre = Position(self.position.names[:2]) if self.drop_z else self.position
        if (sized := sized_shapes(table, centre, self.crs, self.measures)) is None:
            raise InputError("no column gives a size, such as radius or side, so the rows can only be points")
        return sized[0]

    def _fitted(self, points: NDArray[np.float64]) -> Floats:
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


@contextmanager
def _counted_from(start: int, rows: Ints) -> Iterator[None]:
    """For work on some `rows` of a table, so that its errors name the file's rows."""
    try:
        yield
    except InputError as error:
        error.place(None if error.row is None else start + rows[error.row], "row")
        raise


def open_points(
    path: Path, format: str | None, options: FileOptions, crs: str | None, index: IndexInfo, as_shapes: bool = False
) -> tuple[Layer, PointColumns]:
    """Open a file to query `index` with. Coordinates that name no CRS, or are planar, are in the index's.

    With `as_shapes`, a mesh is its objects and not its vertices, a GPX track is a line, and a table gives sizes.
    """
    path.stat()  # A missing file is the same error in every format.
    geographic = Crs.parse(crs).geographic if crs else index.geographic
    with ExitStack() as stack:
        path, format = stack.enter_context(unpacked(path, format_of(path, format)))
        layer = _open(path, format, options, crs, geographic, as_shapes)
        position = layer.position(options.columns, geographic)
        checks_cells = position.is_geometry and not (crs or layer.crs)
        cells_crs = _first_crs(layer, position) if checks_cells else None
        system = Crs.parse(crs or layer.crs or cells_crs or (LONGITUDE_LATITUDE if position.degrees else None))
        if system.geographic and index.crs is None:
            raise InputError(
                "the points are longitudes and latitudes, and the index has no CRS to bring them into: build it"
                ' with one, or pass `crs="planar"` if the points are already in its coordinates'
            )
        written_crs = index.crs and (system.name or index.crs)
        told_crs = written_crs if system.stated else None
        whole = layer.shapes(told_crs) if isinstance(layer, ShapeLayer) else None
        is_sized = as_shapes and len(position.names) > 1
        holds_shapes = whole is not None or is_sized or _previews_shapes(layer, position)
        layer.batches = _then_close(layer.batches, stack.pop_all())
    return layer, PointColumns(
        position,
        crs=told_crs,
        written_crs=written_crs,
        dimensions=index.dimensions,
        drop_z=options.drop_z,
        takes_heights=index.dimensions == 2 and bool(index.crs) and (index.on_earth or system.on_earth),
        checks_cells=checks_cells,
        cells_crs=cells_crs,
        edges=layer.edges if Crs.parse(told_crs).on_earth else None,
        holds_shapes=holds_shapes,
        is_sized=is_sized,
        whole=whole,
        typed=layer.typed,
    )


def _previews_shapes(layer: Layer, position: Position) -> bool:
    """Whether a column of WKB has more than points anywhere, which decides the columns of a CSV answer."""
    if not position.is_geometry or is_text(layer.schema.field(position.names[0])):
        return False
    from geocluster_core.io.geometry import holds_shapes

    return any(map(holds_shapes, layer.preview(position.names[0])))


def _first_crs(layer: Layer, position: Position) -> str | None:
    """The CRS that the first batch with any geometry declares. What is read ahead is put back."""
    from geocluster_core.io.geometry import geometries

    ahead, crs = [], None
    for batch in layer.batches:
        ahead.append(batch)
        if batch[position.names[0]].null_count < len(batch):
            crs = only_crs(geometries(pa.table(batch)[position.names[0]], sum(map(len, ahead[:-1]))).systems)
            break
    layer.batches = chain(ahead, layer.batches)
    return crs


def _then_close(batches: Iterator[pa.RecordBatch], stack: ExitStack) -> Iterator[pa.RecordBatch]:
    with stack:
        yield from batches


def _open(path: Path, format: str, options: FileOptions, crs: str | None, geographic: bool, as_shapes: bool) -> Layer:
    if format in MAP_FORMATS:
        from geocluster_core.io.maps import open_map

        return open_map(path, format, options, points=not as_shapes)
    options.refuse(f"{format} files", "layer")
    if format in JSON_FORMATS:
        return _open_document(path, format, options, crs)
    if as_shapes and format in MESH_FORMATS and (objects := read_objects(path, format)):
        _refuse_placing("meshes", options, crs)
        return shape_layer(scene_shapes(objects, format))
    if format == "csv":
        if has_no_header(path, options):
            return open_vertices(path, "xyz", options.encoding)
        return stream_csv(path, options, geographic)
    if format == "parquet":
        from geocluster_core.io.parquet import open_parquet

        return open_parquet(path)
    if format == "gds":
        from geocluster_core.io.gds import read_layout

        _refuse_placing("gds files", options, crs)
        return shape_layer(read_layout(path, None))
    if format == "npy":
        return open_npy(path)
    return open_vertices(path, format, options.encoding)


def _refuse_placing(subject: str, options: FileOptions, crs: str | None) -> None:
    """For files whose shapes can only be taken as they are."""
    options.refuse(subject, "drop_z", "columns")
    if crs not in (None, "planar"):
        raise InputError(f"the `crs` option does not apply to {subject}")


def _open_document(path: Path, format: str, options: FileOptions, crs: str | None) -> Layer:
    from geocluster_core.io.documents import document_layer, read_document

    document = read_document(path, format, crs)
    first = next((item for item in document.items if item is not None), None)
    if isinstance(first, dict) and "type" in first and not locate(list(first), options.columns):
        options.refuse("shape records", "drop_z")
        return record_layer(document.items, document.crs, document.edges)
    layer = document_layer(document)
    layer.edges = document.edges if document.features else None
    return layer
