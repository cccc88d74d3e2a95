"""What queries return. Nothing here needs an index, so the HTTP client returns the same types."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, Self, get_args

import msgspec
import numpy as np
from numpy.typing import NDArray

from geocluster_core.options import Detail

# A NumPy array, or a CUDA tensor if the points were one.
type Array = Any
type Lookups = Mapping[str, Callable[[NDArray[np.int64]], NDArray[Any]]]
# A shape as JSON has it, with its id and properties.
Record = dict[str, Any]

DETAILS: tuple[str, ...] = get_args(Detail)
COLUMNS = ("rows", "distances", *DETAILS)
SHARED = ("lookups", "exact", "device", "unit", "revision")


class IndexInfo(msgspec.Struct, frozen=True, kw_only=True):
    """The report of a build."""

    shapes: int
    empty_shapes: int
    pieces: int
    dimensions: int
    metric: str
    effort: str
    hollow: bool
    solid: bool = False
    seed: int
    hidden_layers: int = 0
    # The names of users' families, with commas between.
    family: str | None = None
    crs: str | None
    unit: str | None
    # Points are longitudes and latitudes; or they are on a world map, and distances are on the ground all the same.
    geographic: bool
    mercator: bool = False
    # How vertices on the Earth are joined, if the shapes said so.
    edges: Literal["linear", "geodesic", "spherical"] | None = None
    # What a file's rows were taken for.
    read_as: str | None = None
    bounds: list[list[float]]
    properties: list[str]
    trees: int = 1
    clusters: int
    shortlists: int
    bytes: int

    @property
    def on_earth(self) -> bool:
        return self.geographic or self.mercator

    @property
    def axes(self) -> int:
        """Those of its pieces, which on the Earth lie in space."""
        return 3 if self.on_earth else self.dimensions


class Page(msgspec.Struct):
    """Some of an index's shapes, in the order of their ids."""

    shapes: list[Record]
    # The `after` of the next page, if there is one.
    next: str | None


def labelled_record(geometry: Record | None, id_: str | int | None, properties: dict[str, Any]) -> Record:
    """A shape with no geometry is an empty polyline."""
    return {**(geometry or {"type": "polyline", "points": []}), "id": id_, "properties": properties}


def on_host(array: Array) -> NDArray[Any]:
    """A NumPy array as it is, and a tensor copied from its device."""
    return array if isinstance(array, np.ndarray) else np.asarray(array.cpu())


@dataclass(eq=False)
class Matches:
    """Columns with one entry for each match. Fields that were not asked for are None.

    `lookups` turns rows into ids, properties and records, which cost nothing until they are read.
    """

    rows: Array
    distances: Array
    lookups: Lookups = field(repr=False)
    exact: bool = True
    device: str = "cpu"
    # That of the distances, if the index knows it.
    unit: str | None = None
    # From a server: the number of edits that the index had.
    revision: int | None = None
    closest: Array = None
    part: Array = None
    along: Array = None
    origin: Array = None
    bearing: Array = None
    side: Array = None
    normal: Array = None
    barycentric: Array = None

    @cached_property
    def ids(self) -> NDArray[Any]:
        """The ids that the shapes were given, and None where the row is -1."""
        return self.lookups["ids"](on_host(self.rows))

    @cached_property
    def properties(self) -> NDArray[Any] | None:
        """A dict for each match."""
        return self.lookups["properties"](on_host(self.rows)) if "properties" in self.lookups else None

    @cached_property
    def geometry(self) -> NDArray[Any] | None:
        """The record of each match."""
        return self.lookups["geometry"](on_host(self.rows)) if "geometry" in self.lookups else None

    def _remade(self, make: Callable[[str], Array], **more: Array) -> Self:
        columns = {name: make(name) for name in COLUMNS if getattr(self, name) is not None}
        return type(self)(**columns, **more, **{name: getattr(self, name) for name in SHARED})

    @classmethod
    def _joined(cls, results: Sequence[Self], **more: Array) -> Self:
        return results[0]._remade(lambda name: np.concatenate([getattr(r, name) for r in results]), **more)


class Found(Matches):
    """The k nearest shapes of each point. Columns have shape (points, k); -1 and inf pad short answers."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, points: slice) -> Self:
        return self._remade(lambda name: getattr(self, name)[points])

    @classmethod
    def join(cls, results: Sequence[Self]) -> Self:
        """One result for the points of several, in order."""
        return cls._joined(results)

    def shaped(self, leading: tuple[int, ...]) -> Self:
        """With this shape in place of the one axis of points."""
        return self._remade(lambda name: getattr(self, name).reshape(*leading, *getattr(self, name).shape[1:]))

    def lists(self, name: str) -> list[list[Any]]:
        """A column as one list for each point, without padding."""
        column, rows = getattr(self, name), on_host(self.rows)
        if rows.ndim > 2:
            column, rows = (each.reshape(-1, *each.shape[rows.ndim - 1 :]) for each in (column, rows))
        lists: list[list[Any]] = column.tolist()
        if rows.size and rows.item(rows.argmin()) < 0:
            for point in (rows[:, -1] < 0).nonzero()[0]:
                del lists[point][(rows[point] >= 0).sum() :]
        return lists


@dataclass(eq=False, kw_only=True)
class Within(Matches):
    """Every shape in reach, nearest first. Columns are flat: point i has `offsets[i]:offsets[i + 1]`."""

    offsets: Array

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, points: slice) -> Self:
        start, stop, _ = points.indices(len(self))
        offsets = self.offsets[start : max(start, stop) + 1]
        first, last = offsets[0], offsets[-1]
        return self._remade(lambda name: getattr(self, name)[first:last], offsets=offsets - first)

    def as_one_point(self, matches: slice) -> Self:
        """Some of the matches, as if a single point had found them."""
        offsets = np.array([0, len(self.rows[matches])])
        return self._remade(lambda name: getattr(self, name)[matches], offsets=offsets)

    @classmethod
    def join(cls, results: Sequence[Self]) -> Self:
        """One result for the points of several, in order."""
        counts = np.concatenate([[0], *(np.diff(result.offsets) for result in results)])
        return cls._joined(results, offsets=counts.cumsum())

    def lists(self, name: str) -> list[list[Any]]:
        """A column as one list for each point."""
        flat = getattr(self, name).tolist()
        return [flat[start:stop] for start, stop in pairwise(self.offsets.tolist())]


class Pairs(Matches):
    """Pairs of an index's own shapes. `rows` has shape (pairs, 2), with the lower first; `origin` is on that one."""

    def __len__(self) -> int:
        return len(self.rows)
