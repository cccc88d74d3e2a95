"""Array types, and the few array idioms that several modules need."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]


def run_starts(values: NDArray[Any]) -> Ints:
    """For each entry of a grouped array, where its run of equal entries starts."""
    places = np.arange(len(values))
    places[1:][values[1:] == values[:-1]] = 0
    return np.maximum.accumulate(places)


def places_in_runs(values: NDArray[Any]) -> Ints:
    """For each entry of a grouped array, how many equal entries come before it."""
    return np.arange(len(values)) - run_starts(values)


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
