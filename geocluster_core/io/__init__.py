"""Shapes and query points from files, and answers to files.

Importing this package, or its `options`, loads nothing heavy.
"""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from geocluster_core.io.options import ReadOptions

if TYPE_CHECKING:
    from geocluster_core.shapes.shape_set import ShapeSet


def read_shapes(
    path: str | PathLike[str], format: str | None = None, untrusted: bool = False, **options: Any
) -> ShapeSet:
    """Read a file of shapes. `options` are the fields of `ReadOptions`.

    `untrusted` is for uploads: nothing in the file can make the reader open another file or a URL.
    It changes GDAL's drivers while it runs, so no other thread may be using GDAL.
    """
    from geocluster_core.io.shapes import read

    return read(Path(path), format, ReadOptions.parse(options), untrusted)


def with_labels_of(given: Any, shapes: ShapeSet) -> ShapeSet:
    """The shapes that were made of `given`, with its columns as their ids and properties if it is a GeoDataFrame."""
    if not hasattr(type(given), "columns"):
        return shapes
    from geocluster_core.io.frames import with_columns

    return with_columns(shapes, given)
