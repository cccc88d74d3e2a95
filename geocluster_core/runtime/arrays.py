"""Array types, and the few array idioms that several modules need."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.integer[Any]]
type Flags = NDArray[np.bool_]
type Named = dict[str, NDArray[Any]]

CACHE_LINE = 64
# A table this many times as long as some keys is quicker than sorting them.
DENSE = 32


def run_starts(values: NDArray[Any]) -> Ints:
    """For each entry of a grouped array, where its run of equal entries starts."""
    places = np.arange(len(values))
    places[1:][values[1:] == values[:-1]] = 0
    return np.maximum.accumulate(places)


def places_in_runs(values: NDArray[Any]) -> Ints:
    """For each entry of a grouped array, how many equal entries come before it."""
    return np.arange(len(values)) - run_starts(values)


def starts_of(sizes: Ints) -> Ints:
    """Where each of some lists starts, if they are kept end to end."""
    return np.cumsum(sizes) - sizes


def spread(starts: Ints, sizes: Ints, step: int = 1) -> Ints:
    """The place of every member of the lists that begin at `starts`."""
    return np.asarray(np.repeat(starts - starts_of(sizes) * step, sizes) + np.arange(sizes.sum()) * step)


def comes_after(first: Floats, second: Floats) -> Flags:
    """Whether each row of `first` follows that of `second` in dictionary order."""
    after = np.zeros(len(first), dtype=bool)
    for axis in reversed(range(first.shape[1])):
        after = (first[:, axis] > second[:, axis]) | ((first[:, axis] == second[:, axis]) & after)
    return after


def in_order(simplices: Floats) -> Floats:
    """Simplices, shaped (count, corners, dimensions), with the corners of each in dictionary order."""
    order = np.lexsort(np.moveaxis(simplices, 2, 0)[::-1], axis=1)
    return np.take_along_axis(simplices, order[:, :, None], axis=1)


def objects(values: Sequence[Any]) -> NDArray[Any]:
    """One entry for each value, even if the values are lists."""
    return np.fromiter(values, object, len(values))


def places_among(known: NDArray[Any], wanted: NDArray[Any]) -> Ints:
    """Where each wanted value is in a sorted array, or -1."""
    if not len(known):
        return np.full(len(wanted), -1)
    places = known.searchsorted(wanted).clip(max=len(known) - 1)
    return np.where(known[places] == wanted, places, -1)


def aligned_zeros(size: int) -> Ints:
    """Bytes that start on a cache line."""
    spare = np.zeros(size + CACHE_LINE, np.uint8)
    return spare[-spare.ctypes.data % CACHE_LINE :][:size]


def numbered(keys: Ints) -> tuple[Ints, Ints]:
    """The distinct keys in order, and the place among them of each key. Keys that lie close together are not sorted."""
    if not len(keys) or int(keys.max()) > DENSE * len(keys):
        distinct, places = np.unique(keys, return_inverse=True)
        return distinct.astype(np.int64), places.astype(np.int32)
    table = np.zeros(int(keys.max()) + 1, bool)
    table[keys] = True
    distinct = np.flatnonzero(table)
    numbers = np.empty(distinct[-1] + 1, np.min_scalar_type(len(distinct)))
    numbers[distinct] = np.arange(len(distinct), dtype=numbers.dtype)
    return distinct, numbers[keys].astype(np.int32)
