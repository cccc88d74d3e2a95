"""A nearest join for GeoPandas."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np
import shapely

from geocluster_core.errors import InputError, require
from geocluster_core.index import Index
from geocluster_core.inputs import Shapes
from geocluster_core.io.geometry import Geometries, are_points, drawn, point_coordinates
from geocluster_core.options import Edges, Effort, QueryOptions
from geocluster_core.runtime.arrays import Flags, Floats, Ints

geopandas = require("geopandas", "geopandas")
pandas = require("pandas", "geopandas")

type GeoDataFrame = Any


def sjoin_nearest(
    left_df: GeoDataFrame,
    right_df: GeoDataFrame,
    how: Literal["inner", "left", "right"] = "inner",
    max_distance: float | None = None,
    lsuffix: str = "left",
    rsuffix: str = "right",
    distance_col: str | None = None,
    exclusive: bool = False,
    *,
    k: int = 1,
    edges: Edges | None = None,
    effort: Effort = "quick",
) -> GeoDataFrame:
    """Join each geometry of `left_df` to its `k` nearest in `right_df`, nearest first; with "right", the other way.

    The arguments and the columns are those of `geopandas.sjoin_nearest`. Unlike there, a tie gives only the first of
    its rows, a geographic CRS or a world Mercator gives metres on the ground, and `left_df` is measured in the CRS of
    `right_df`. `edges` says how the vertices of both are joined on the Earth.
    """
    if not all(isinstance(frame, geopandas.GeoDataFrame) for frame in (left_df, right_df)):
        raise InputError("left_df and right_df must be GeoDataFrames")
    if how not in ("inner", "left", "right"):
        raise InputError(f'how must be "inner", "left" or "right", not {how!r}')
    left, right, crs = left_df.geometry, right_df.geometry, right_df.crs
    if (left.crs is None) != (crs is None):
        raise InputError("only one of the frames has a CRS: give the other its own with set_crs")
    if left.crs != crs:
        left = left.to_crs(crs)
    options = QueryOptions.parse({"k": k, "max_distance": max_distance})

    sides = [("left_df", left_df, left, lsuffix), ("right_df", right_df, right, rsuffix)]
    (name, frame, queries, suffix), (other_name, other, targets, other_suffix) = sides[:: -1 if how == "right" else 1]
    with _faults_of(other_name):
        search = _Search(drawn(targets.to_numpy()), crs, edges, options, exclusive, effort)
    with _faults_of(name):
        rows, distances = search.nearest(drawn(queries.to_numpy()))

    kept = rows >= 0
    if how != "inner":
        kept[:, 0] |= ~kept.any(axis=1)
    joined = _side_by_side(frame.iloc[kept.nonzero()[0]], other, rows[kept], suffix, other_suffix, how == "right")
    if distance_col is not None:
        joined[distance_col] = np.where(rows >= 0, distances, np.nan)[kept]
    return joined


class _Search:
    """The nearest of some geometries. If `exclusive`, those that equal the one that asks are passed over."""

    def __init__(
        self, targets: Geometries, crs: Any, edges: Edges | None, options: QueryOptions, exclusive: bool, effort: Effort
    ) -> None:
        self.edges, self.options, self.exclusive = edges, options, exclusive
        self.targets = _without_spare_copies(targets, options.k) if exclusive else targets
        shapes = Shapes.from_shapely(self.targets, crs, edges, drop_z=True)
        self.crs = shapes.crs
        self.index = Index.build(shapes, effort=effort) if shapely.get_num_coordinates(targets).any() else None

    def nearest(self, queries: Geometries) -> tuple[Ints, Floats]:
        """Rows of the targets and their distances, a line for each query, with -1 in the places to skip."""
        k = self.options.k
        rows, distances = np.full((len(queries), k), -1), np.full((len(queries), k), np.inf)
        asking, width = np.flatnonzero(shapely.get_num_coordinates(queries)), k + self.exclusive
        # Only those whose equals crowded out the rest ask again, for twice as many.
        while self.index is not None and len(asking):
            found, apart = self._ask(self.index, queries, asking, width)
            if not self.exclusive:
                rows[asking], distances[asking] = found, apart
                break
            is_full = found[:, -1] >= 0
            found[_are_equal(queries[asking], self.targets, found)] = -1
            firsts = (found < 0).argsort(axis=1, kind="stable")[:, :k]
            rows[asking], distances[asking] = (np.take_along_axis(each, firsts, axis=1) for each in (found, apart))
            asking, width = asking[is_full & (rows[asking, -1] < 0)], 2 * width
        return rows, distances

    def _ask(self, index: Index, queries: Geometries, asking: Ints, k: int) -> tuple[Ints, Floats]:
        chosen = queries[asking]
        try:
            given = (
                point_coordinates(chosen)[:, :2]
                if are_points(chosen)
                else Shapes.from_shapely(chosen, self.crs, self.edges, drop_z=True)
            )
            found = index.query(given, k, max_distance=self.options.max_distance, crs=self.crs)
        except InputError as error:
            error.place(None if error.row is None else asking[error.row], "row")
            raise
        return found.rows, found.distances


@contextmanager
def _faults_of(frame: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        error.place(error.row, f"{frame}, row")
        raise


def _without_spare_copies(geometries: Geometries, k: int) -> Geometries:
    """None for each copy of a geometry past the first `k`, which would lose every tie to those."""
    written = pandas.Series(shapely.to_wkb(geometries, output_dimension=2))
    return np.where(written.groupby(written, sort=False, dropna=False).cumcount() < k, geometries, np.array(None))


def _are_equal(queries: Geometries, targets: Geometries, rows: Ints) -> Flags:
    """Whether each query covers the same ground as each of its `rows`. An invalid one must have the same vertices."""
    lines, places = np.nonzero(rows >= 0)
    first, second = queries[lines], targets[rows[lines, places]]
    alike = (shapely.bounds(first) == shapely.bounds(second)).all(axis=1)
    lines, places, first, second = lines[alike], places[alike], first[alike], second[alike]
    equal = shapely.equals_exact(first, second)
    doubtful = np.flatnonzero(~equal)
    doubtful = doubtful[shapely.is_valid(first[doubtful]) & shapely.is_valid(second[doubtful])]
    equal[doubtful] = shapely.equals(first[doubtful], second[doubtful])
    flags = np.zeros(rows.shape, bool)
    flags[lines, places] = equal
    return flags


def _side_by_side(
    frame: GeoDataFrame, other: GeoDataFrame, rows: Ints, suffix: str, other_suffix: str, other_first: bool
) -> GeoDataFrame:
    """`frame` beside those `rows` of `other`, blank for -1, with suffixes on the names that they share."""
    levels = other.index.names
    names = [
        f"index_{other_suffix}{number if len(levels) > 1 else ''}" if name is None else name
        for number, name in enumerate(levels)
    ]
    other = other.drop(columns=other.geometry.name).reset_index(names=names).reindex(rows)
    shared = {*frame.columns, *frame.index.names} & set(other.columns)
    renamed = {name: f"{name}_{suffix}" for name in shared - {frame.geometry.name}}
    frame = frame.rename(columns=renamed).rename_axis(index=renamed)
    other = other.rename(columns={name: f"{name}_{other_suffix}" for name in shared})
    joined = frame.reset_index(drop=True).join(other.reset_index(drop=True)).set_axis(frame.index)
    return joined.iloc[:, np.roll(np.arange(joined.shape[1]), other.shape[1])] if other_first else joined
