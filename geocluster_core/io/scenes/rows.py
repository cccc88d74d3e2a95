"""Vertices and their properties as the rows of a layer."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from geocluster_core.errors import InputError, LimitError
from geocluster_core.io.layer import BATCH_ROWS, Layer
from geocluster_core.io.scenes.objects import distinct_names
from geocluster_core.runtime.arrays import Floats

AXES = ("x", "y", "z")
MOST_COLUMNS = 4096
NO_VERTICES = "found no vertices in the file"

# Each has a value for each vertex, or a row of values, which becomes the columns `name_0`, `name_1` and so on.
type Columns = list[tuple[str, Any]]


def mapped(path: Path) -> memoryview:
    """The file's bytes, which are read only when they are used."""
    if not path.stat().st_size:
        raise InputError("the file is empty")
    return np.memmap(path, np.uint8, "r").data


def check_width(columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise LimitError(f"a point has {columns:,} values, and the limit is {MOST_COLUMNS:,}")


def unnamed(table: NDArray[Any]) -> Columns:
    """Columns that are known only by their place."""
    check_width(table.shape[1])
    return [(AXES[place] if place < 3 else f"column_{place + 1}", column) for place, column in enumerate(table.T)]


def axes_first(columns: Columns) -> tuple[list[NDArray[Any]], Columns]:
    """The coordinates, in either case and wherever they are, and the other columns."""
    names = [name for name, _ in columns]
    places = [names.index(name) for axis in AXES for name in [axis if axis in names else axis.upper()] if name in names]
    if [names[place].lower() for place in places[:2]] != ["x", "y"]:
        raise InputError("the points have no properties named x and y")
    axes = [columns[place][1] for place in places]
    if any(not isinstance(axis, np.ndarray) or axis.ndim != 1 or axis.dtype.kind not in "iuf" for axis in axes):
        raise InputError("a coordinate must be one number")
    return axes, [column for place, column in enumerate(columns) if place not in places]


def batch_of(axes: Sequence[Floats], others: Columns, missing: Callable[..., Any] = np.any) -> pa.RecordBatch:
    """Rows of vertices. `missing` says, from which coordinates are NaN, whether a point has no position."""
    with np.errstate(invalid="ignore"):  # Widening a signalling NaN raises the flag.
        coordinates = np.array(axes, np.float64)
    absent = missing(np.isnan(coordinates), axis=0)
    names = list(AXES[: len(axes)])
    arrays = [pa.array(axis, mask=absent if absent.any() else None) for axis in coordinates]
    for name, values in others:
        if isinstance(values, pa.Array):
            names.append(name)
            arrays.append(values)
            continue
        native = values.astype(values.dtype.newbyteorder("="))
        parts = {name: native} if native.ndim == 1 else {f"{name}_{place}": part for place, part in enumerate(native.T)}
        names.extend(parts)
        arrays.extend(map(pa.array, parts.values()))
    return pa.record_batch(arrays, distinct_names(names))


def layer_of(columns: Columns, crs: str | None = "planar", missing: Callable[..., Any] = np.any) -> Layer:
    """Columns are copied a batch at a time, so those that are views of a mapped file stream."""
    axes, others = axes_first(columns)

    def batch(rows: slice) -> pa.RecordBatch:
        return batch_of([axis[rows] for axis in axes], [(name, values[rows]) for name, values in others], missing)

    batches = (batch(slice(start, start + BATCH_ROWS)) for start in range(0, len(axes[0]), BATCH_ROWS))
    return Layer(batch(slice(0)).schema, batches, len(axes[0]), crs=crs)


def streamed(batches: Iterator[pa.RecordBatch], rows: int, crs: str | None) -> Layer:
    """The first batch is read at once, for its schema."""
    first = next(batches, None)
    if first is None:
        raise InputError(NO_VERTICES)
    return Layer(first.schema, chain([first], batches), rows, crs=crs)
