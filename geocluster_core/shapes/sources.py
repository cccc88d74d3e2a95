"""The geometry of each row as it was given, in flat arrays.

A row has a type, a run of float64 *numbers*, and a run of integers, its *layout*.

| Type | Numbers | Layout |
|---|---|---|
| point, segment, polyline, triangle, convex | The vertices | |
| polygon | The vertices | Each ring's number of vertices |
| mesh | The vertices | The faces |
| box, ellipse | The centre, the sizes, and the rotation if one was given | |
| ball, capsule, cylinder | The centre or the ends, then the radius | |
| rectangle | The low corner, then the high | |
| collection | Its parts' vertices | For each part: its type, its number of vertices, its layout's length, its layout |
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geocluster_core.runtime.arrays import Flags, Floats, Ints, Named, spread

# Index files hold places in this tuple, so its order is fixed.
TYPES = (
    "not kept",
    "point",
    "segment",
    "polyline",
    "polygon",
    "triangle",
    "convex",
    "mesh",
    "box",
    "ellipse",
    "ball",
    "capsule",
    "collection",
    "cylinder",
    "rectangle",
)
CODES = {name: code for code, name in enumerate(TYPES)}
NOT_KEPT = 0
# The integers before each part's layout in a collection's.
HEADER = 3
PREFIX = "source "


class Runs(NamedTuple):
    """A list for each row, end to end. If every list is empty, so is `offsets`."""

    # Where each list starts, and then where the last one ends.
    offsets: Ints
    values: NDArray[Any]

    @classmethod
    def of(cls, sizes: Ints, values: NDArray[Any]) -> Runs:
        if not len(values):
            return cls(NO_OFFSETS, values)
        offsets = np.zeros(len(sizes) + 1, np.int64)
        np.cumsum(sizes, out=offsets[1:])
        return cls(offsets, values)

    def sizes(self, count: int) -> Ints:
        return self.offsets[1:] - self.offsets[:-1] if len(self.values) else np.zeros(count, np.int64)

    def at(self, row: int) -> NDArray[Any]:
        return self.values[self.offsets[row] : self.offsets[row + 1]] if len(self.values) else self.values

    def take(self, rows: Ints) -> Runs:
        if not len(self.values):
            return self
        starts = self.offsets[:-1][rows]
        sizes = self.offsets[1:][rows] - starts
        return Runs.of(sizes, self.values[spread(starts, sizes)])


NO_OFFSETS, NO_TYPES = np.empty(0, np.int64), np.empty(0, np.uint8)
NO_NUMBERS, NO_LAYOUTS = Runs(NO_OFFSETS, np.empty(0)), Runs(NO_OFFSETS, np.empty(0, np.int32))


class Sources:
    """Rows that are never changed. One that is *not kept* is null, or is recovered from its pieces.

    If no row is kept, the arrays are all empty.
    """

    __slots__ = ("count", "layouts", "numbers", "types")

    def __init__(
        self, count: int, types: Ints = NO_TYPES, numbers: Runs = NO_NUMBERS, layouts: Runs = NO_LAYOUTS
    ) -> None:
        self.count, self.types, self.numbers, self.layouts = count, types, numbers, layouts

    @classmethod
    def not_kept(cls, count: int) -> Sources:
        return cls(count)

    @classmethod
    def alike(cls, name: str, numbers: Floats) -> Sources:
        """Shapes of one type with no layout, from a row of numbers for each."""
        count, width = numbers.shape
        if not count:
            return cls(0)
        offsets = np.arange(0, numbers.size + 1, width, dtype=np.int64)
        return cls(count, np.full(count, CODES[name], np.uint8), Runs(offsets, numbers.ravel()))

    def __len__(self) -> int:
        return self.count

    @property
    def codes(self) -> Ints:
        """Each row's place in `TYPES`."""
        return self.types if len(self.types) else np.zeros(self.count, np.uint8)

    @property
    def kept(self) -> Flags:
        return np.asarray(self.codes != NOT_KEPT)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays().values())

    def take(self, rows: Ints) -> Sources:
        if not len(self.types) or not (types := self.types[rows]).any():
            return Sources(len(rows))
        return Sources(len(rows), types, self.numbers.take(rows), self.layouts.take(rows))

    @classmethod
    def concat(cls, parts: Sequence[Sources]) -> Sources:
        count, keeps = 0, 0
        for part in parts:
            count, keeps = count + part.count, keeps + len(part.types)
        if not keeps:
            return cls(count)
        if len(parts) == 1:
            return parts[0]
        numbers = _joined([(part.numbers, part.count) for part in parts])
        layouts = _joined([(part.layouts, part.count) for part in parts])
        return cls(count, np.concatenate([part.codes for part in parts]), numbers, layouts)

    def arrays(self) -> Named:
        arrays: Named = {"types": self.types}
        for name, runs in (("number", self.numbers), ("layout", self.layouts)):
            arrays |= {f"{name} offsets": runs.offsets, f"{name}s": runs.values}
        return {PREFIX + name: array for name, array in arrays.items() if len(array)}

    @classmethod
    def from_arrays(cls, count: int, arrays: Mapping[str, NDArray[Any]]) -> Sources:
        """The inverse of `arrays`, which ignores other keys. Raises ValueError if they do not fit together."""
        own = {name.removeprefix(PREFIX): array for name, array in arrays.items() if name.startswith(PREFIX)}
        if not own:
            return cls(count)
        types = _popped(own, "types", NO_TYPES)
        if len(types) != count or types.max(initial=0) >= len(TYPES):
            raise ValueError("the shapes' source types are damaged")
        numbers, layouts = _checked(own, "number", NO_NUMBERS, count), _checked(own, "layout", NO_LAYOUTS, count)
        if own:
            raise ValueError(f"unknown array {PREFIX + min(own)!r}")
        return cls(count, types, numbers, layouts)


def _joined(parts: Sequence[tuple[Runs, int]]) -> Runs:
    values = np.concatenate([runs.values for runs, _ in parts])
    return Runs.of(np.concatenate([runs.sizes(count) for runs, count in parts]) if len(values) else NO_OFFSETS, values)


def _popped(arrays: Named, name: str, empty: NDArray[Any]) -> NDArray[Any]:
    array = arrays.pop(name, empty)
    if array.ndim != 1 or array.dtype != empty.dtype:
        raise ValueError(f"the shapes' source {name} have the wrong type or shape")
    return array


def _checked(arrays: Named, name: str, empty: Runs, count: int) -> Runs:
    offsets, values = _popped(arrays, f"{name} offsets", empty.offsets), _popped(arrays, f"{name}s", empty.values)
    if not len(offsets) and not len(values):
        return empty
    if len(offsets) != count + 1 or offsets[0] or offsets[-1] != len(values) or (offsets[1:] < offsets[:-1]).any():
        raise ValueError(f"the shapes' source {name} offsets are damaged")
    return Runs(offsets, values)
