"""Answers as a PLY file for a viewer: each query point with its distance, and a colour that shows it."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from geocluster_core.io.arrow import coordinates
from geocluster_core.io.compressed import unpacked
from geocluster_core.io.layer import BATCH_ROWS
from geocluster_core.io.options import GZIP, MESH_FORMATS, format_of
from geocluster_core.io.points import PointColumns
from geocluster_core.io.scenes import read_objects
from geocluster_core.runtime.arrays import Floats

CHANNELS = ("red", "green", "blue")
GREY, WHITE = (128, 128, 128), (255, 255, 255)
# Evenly spaced, and nowhere near the grey of a point with no match.
SEQUENTIAL = ((255, 255, 200), (255, 190, 70), (230, 70, 30), (120, 0, 30))
DIVERGING = ((0, 40, 150), (70, 150, 230), WHITE, (240, 110, 70), (150, 0, 20))
FACE = np.dtype([("size", "u1"), ("corners", "<i4", 3)])
NO_TRIANGLES = np.empty((0, 3, 3))


class Scale(NamedTuple):
    """Distances past the limit have the colour of the limit."""

    signed: bool
    limit: float

    def colors(self, distances: Floats) -> NDArray[np.uint8]:
        stops, limit = np.array(DIVERGING if self.signed else SEQUENTIAL), self.limit or 1.0
        places = np.linspace(-limit * self.signed, limit, len(stops))
        mixed = np.column_stack([np.interp(distances, places, channel) for channel in stops.T])
        return np.where(np.isnan(distances)[:, None], GREY, mixed).round().astype(np.uint8)

    def __str__(self) -> str:
        low = f"blue at {-self.limit:g}, white at 0" if self.signed else "pale yellow at 0"
        return f"{low}, dark red at {self.limit:g}, grey for no match"


def write_deviations(
    file: BinaryIO,
    tables: Iterable[pa.Table],
    source: PointColumns,
    triangles: Floats,
    signed: bool,
    limit: float | None,
) -> Scale:
    """Each table has the position, `nearest_id`, `distance` and perhaps more numbers. There is at least one.

    `triangles` are faces among the points. With no `limit`, the colours end at the largest distance. That and the
    header's count are known only at the end, so the vertices wait in a temporary file.
    """
    with TemporaryFile() as waiting:
        count, largest, points = 0, 0.0, [np.empty((0, 3))]
        for table in tables:
            vertices = _vertices(table, source)
            waiting.write(vertices.tobytes())
            count, largest = count + len(vertices), np.nanmax(np.abs(vertices["distance"]), initial=largest)
            if len(triangles):
                points.append(np.column_stack([vertices[axis] for axis in "xyz"]))
        scale, faces = Scale(signed, limit or float(largest)), _faces(triangles, np.concatenate(points))
        file.write(_header(vertices.dtype, count, len(faces), scale))
        for batch in _read_back(waiting, vertices.dtype):
            for channel, values in zip(CHANNELS, scale.colors(batch["distance"]).T, strict=True):
                batch[channel] = values
            file.write(batch.tobytes())
    file.write(faces.tobytes())
    return scale


def triangles_of(path: Path, format: str | None) -> Floats:
    """Those of every object of a mesh file, and none for other files."""
    if (format := format_of(path, format)).removesuffix(GZIP) not in MESH_FORMATS:
        return NO_TRIANGLES
    with unpacked(path, format) as (plain, format):
        return np.concatenate([NO_TRIANGLES, *(item.triangles for item in read_objects(plain, format))])


def _vertices(table: pa.Table, source: PointColumns) -> NDArray[Any]:
    """With no colours yet. Rows with no point are left out, since they would spoil a viewer's bounds."""
    points = coordinates(table, source.position)[0]
    answers = table.drop_columns([*source.position.names, "nearest_id"])
    fields = [*((axis, "<f8") for axis in "xyz"), *((channel, "u1") for channel in CHANNELS)]
    vertices = np.zeros(len(table), [*fields, *((name, "<f8") for name in answers.column_names)])
    for axis, values in zip("xyz", points.T, strict=False):
        vertices[axis] = np.nan_to_num(values) if axis == "z" else values
    for name in answers.column_names:
        vertices[name] = answers[name].cast(pa.float64()).to_numpy()
    return vertices[~np.isnan(vertices["x"])]


def _faces(triangles: Floats, points: Floats) -> NDArray[Any]:
    """Each corner is the first point in its place. A triangle with a corner that is at no point is left out."""

    def keys(places: Floats) -> pa.Array:
        exact = np.ascontiguousarray(places + 0.0)  # Adding zero makes -0 into 0.
        return pa.FixedSizeBinaryArray.from_buffers(pa.binary(24), len(exact), [None, pa.py_buffer(exact)])

    corners = pc.index_in(keys(triangles.reshape(-1, 3)), keys(points)).fill_null(-1).to_numpy().reshape(-1, 3)
    faces = np.zeros(len(corners), FACE)
    faces["size"], faces["corners"] = 3, corners
    return faces[(corners >= 0).all(axis=1)]


def _header(vertex: np.dtype[Any], vertices: int, faces: int, scale: Scale) -> bytes:
    lines = ["ply", "format binary_little_endian 1.0", f"comment {scale}", f"element vertex {vertices}"]
    lines += [f"property {'uchar' if name in CHANNELS else 'double'} {name}" for name in vertex.names or ()]
    lines += [f"element face {faces}", "property list uchar int vertex_indices"] if faces else []
    return "\n".join([*lines, "end_header", ""]).encode()


def _read_back(file: IO[bytes], vertex: np.dtype[Any]) -> Iterator[NDArray[Any]]:
    file.seek(0)
    for block in iter(partial(file.read, BATCH_ROWS * vertex.itemsize), b""):
        yield np.frombuffer(block, vertex).copy()
