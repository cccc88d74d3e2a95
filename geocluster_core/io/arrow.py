"""Points from Arrow tables, and results as Arrow tables."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from geocluster_core.errors import InputError
from geocluster_core.io.columns import EXPECTED, Position, json_column, listed, locate, numbers
from geocluster_core.io.declared import only_crs
from geocluster_core.results import DETAILS, Found, IndexInfo, Matches, Within
from geocluster_core.runtime.threads import shares
from geocluster_core.shapes.crs import Crs

LABELS_AT_ONCE = 4096


def table_points(table: pa.Table, index: IndexInfo, crs: str | None = None) -> NDArray[np.float64]:
    """The points of a table: its coordinate columns, its geometry column, or its one column of lists.

    They are in `crs`, or without it in the index's own, into which geometries with an SRID are brought.
    """
    system = Crs.parse(crs)
    if table.num_columns == 1 and pa.types.is_nested(table[0].type):
        table = _unnested(table, index.dimensions)
    position = locate(table.column_names, geographic=system.geographic if crs else index.geographic)
    if position is None:
        raise InputError(f"the points need columns named {EXPECTED}, not {listed(table.column_names)}")
    points, systems = coordinates(table, position)
    if not len(points):
        return np.empty((0, index.dimensions))
    declared = None if crs else only_crs(systems)
    if index.dimensions == 2 and (index.on_earth or system.on_earth or Crs.parse(declared).on_earth):
        points = with_heights(points)
    elif points.shape[1] != index.dimensions:
        raise InputError(f"the point is {points.shape[1]}D and the index is {index.dimensions}D", 0)
    if declared:
        return np.ascontiguousarray(Crs.parse(index.crs).reproject(points, declared)[:, : index.dimensions])
    return points


def with_heights(points: NDArray[np.float64]) -> NDArray[np.float64]:
    """On the Earth, a point that has no height among others that do is on the ground."""
    if points.shape[1] == 3:
        points[np.isnan(points[:, 2]) & ~np.isnan(points[:, 0]), 2] = 0
    return points


def _unnested(table: pa.Table, dimensions: int) -> pa.Table:
    """A column of structs or of lists as one column for each coordinate."""
    if pa.types.is_struct(table[0].type):
        return pa.Table.from_struct_array(table[0])
    for width in (dimensions, 3):
        with suppress(pa.ArrowException, ValueError):
            flat = table[0].cast(pa.list_(pa.float64(), width)).combine_chunks().flatten()
            axes = flat.to_numpy(zero_copy_only=False).reshape(len(table), width).T
            return pa.table(dict(zip("xyz", axes, strict=False)))
    raise InputError(f"each point must be a list of {dimensions} numbers")


def coordinates(table: pa.Table, position: Position, start: int = 0) -> tuple[NDArray[np.float64], dict[str, int]]:
    """One point for each row, with NaN where a row has none; and each CRS that cells declare, with its first row."""
    if position.is_geometry:
        from geocluster_core.io.geometry import geometries, point_coordinates

        points, systems = geometries(table[position.names[0]], start)
        return point_coordinates(points, start), systems
    return numbers(table, position.names, start), {}


def result_table(result: Found | Within) -> pa.Table:
    """One row for each match, as `match_table` has it, with ids and with properties and records as JSON text."""
    table = match_table(result)
    labels = {name: labels_at(look_up, table["row"]) for name, look_up in result.lookups.items()}
    table = table.add_column(3, "id", labels.pop("ids"))
    for name, column in labels.items():
        table = table.append_column(name, column)
    return table


def labels_at(look_up: Callable[[NDArray[np.int64]], NDArray[Any]], rows: pa.ChunkedArray) -> pa.Array:
    """Python objects are made once for each shape, and a few at a time, so that other threads get the GIL."""
    encoded = rows.combine_chunks().dictionary_encode()
    distinct = encoded.dictionary.to_numpy()
    pieces = [json_column(look_up(distinct[share]).tolist()) for share in shares(len(distinct), LABELS_AT_ONCE)]
    given = {piece.type for piece in pieces if piece.null_count < len(piece)}
    common = given.pop() if len(given) == 1 else pa.string()
    return pa.chunked_array([piece.cast(common) for piece in pieces], common).combine_chunks().take(encoded.indices)


def detail_table(result: Matches) -> pa.Table:
    """A row for each entry: the distance, the fields that are one number, and then a column for each vector's parts."""
    numbers, vectors = {"distance": result.distances}, {}
    for name in DETAILS:
        if (values := getattr(result, name)) is None:
            continue
        if values.ndim == result.distances.ndim:
            numbers[name] = values
        else:
            parts = ("012" if name == "barycentric" else "xyz")[: values.shape[-1]]
            vectors |= {f"{name}_{part}": values[..., place] for place, part in enumerate(parts)}
    return pa.table({name: pa.array(each.reshape(-1), from_pandas=True) for name, each in (numbers | vectors).items()})


def match_table(result: Found | Within) -> pa.Table:
    """One row for each match, by `point` and `rank`, and one of nulls for a point that has no match."""
    table = detail_table(result).add_column(0, "row", [result.rows.reshape(-1)])
    if isinstance(result, Found) and result.rows.min(initial=0) >= 0:
        point, rank = np.indices(result.rows.shape).reshape(2, -1)
        return table.add_column(0, "point", [point]).add_column(1, "rank", [rank + 1])

    if isinstance(result, Within):
        firsts, counts = result.offsets[:-1], np.diff(result.offsets)
    else:
        firsts, counts = np.arange(len(result)) * result.rows.shape[1], (result.rows >= 0).sum(axis=1)
    heights = np.maximum(counts, 1)
    point = np.repeat(np.arange(len(result)), heights)
    rank = np.arange(len(point)) - (heights.cumsum() - heights)[point]
    unmatched = counts[point] == 0
    table = table.take(pa.array(firsts[point] + rank, mask=unmatched))
    return table.add_column(0, "point", [point]).add_column(1, "rank", pa.array(rank + 1, mask=unmatched))
