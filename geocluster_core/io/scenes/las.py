"""LAS and LAZ, through laspy."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyproj.exceptions import CRSError

from geocluster_core.errors import InputError, MissingExtraError, require
from geocluster_core.io.layer import BATCH_ROWS, Layer
from geocluster_core.io.scenes.las_sizes import check_sizes
from geocluster_core.io.scenes.rows import batch_of, mapped, streamed

laspy = require("laspy", "files")

BATCH_BYTES = 1 << 25
# GeoTIFF's key for the kind of CRS, and its value for a projected one.
MODEL_TYPE, PROJECTED = 1024, 1


def open_vertices(path: Path) -> Layer:
    if check_sizes(mapped(path)):
        require("lazrs", "files")
    with _reader(path) as reader:
        rows, crs = reader.header.point_count, _crs(reader.header)
    return streamed(_batches(path), rows, crs)


def _batches(path: Path) -> Iterator[pa.RecordBatch]:
    with _reader(path) as reader:
        layout = reader.header.point_format
        names = [name for name in layout.dimension_names if name not in ("X", "Y", "Z")]
        for points in reader.chunk_iterator(min(BATCH_ROWS, BATCH_BYTES // layout.size)):
            with np.errstate(all="ignore"):
                axes = [np.asarray(points[axis]) for axis in "xyz"]
                others = [(name, np.asarray(points[name])) for name in names]
            yield batch_of(axes, others)


@contextmanager
def _reader(path: Path) -> Iterator[Any]:
    """The parallel decompressor is not used, since it allocates whatever a chunk's header asks for."""
    with path.open("rb") as file:
        try:
            yield laspy.open(file, closefd=False, laz_backend=laspy.LazBackend.Lazrs)
        except InputError, MissingExtraError, MemoryError:
            raise
        except BaseException as error:
            # A panic in Rust is no `Exception`, and its class cannot be imported.
            if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
                raise
            part = "header or its records are" if type(error).__module__.startswith("laspy") else "data is"
            raise InputError(f"cannot read the file as LAS: its {part} damaged or cut short") from error


def _crs(header: Any) -> str | None:
    try:
        crs = header.parse_crs()
    except CRSError as error:
        raise InputError("the CRS that the LAS file declares cannot be understood") from error
    if crs is None:
        return None
    keys = {key.id: key.value_offset for record in header.vlrs.get("GeoKeyDirectoryVlr") for key in record.geo_keys}
    # For a projection with no EPSG code, laspy gives the degrees that it is based on.
    return None if crs.is_geographic and keys.get(MODEL_TYPE) == PROJECTED else str(crs.to_string())
