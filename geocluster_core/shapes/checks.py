"""Checks on users' numbers. Each failure names a row."""

from typing import Any

import numpy as np

from geocluster_core.errors import InputError
from geocluster_core.runtime.arrays import Flags, Floats, Ints
from geocluster_core.runtime.jit import kernel

# Kernels form up to the sixth power of a length, which must not overflow.
MAX_COORDINATE = 1e30
# Files often round a pole or the antimeridian slightly outward.
MAX_DEGREES = (360 + 1e-6, 90 + 1e-6)


@kernel
def is_in_range(point: Floats, geographic: bool) -> bool:
    """False for NaN too."""
    within = True
    for axis in range(len(point)):
        within &= abs(point[axis]) <= (MAX_DEGREES[axis] if geographic else MAX_COORDINATE)
    return within


def refuse(wrong: Flags, rows: Ints, cause: str) -> None:
    """Raise for the first entry with anything `wrong` in it."""
    if wrong.any():
        raise InputError(cause, rows[np.argwhere(wrong)[0][0]])


def numbers(values: Any, name: str) -> Floats:
    """A float64 copy of an array-like."""
    try:
        return np.array(values.detach().cpu().numpy() if hasattr(values, "detach") else values, np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be a regular array of numbers: {error}") from None


def vectors(values: Any, name: str) -> Floats:
    array = numbers(values, name)
    if array.ndim != 2 or array.shape[1] not in (2, 3):
        raise InputError(f"{name} must have shape (n, 2) or (n, 3), not {array.shape}")
    return array


def one_each(values: Any, shape: tuple[int, ...], name: str) -> Floats:
    """An array of `shape`, from one that has it or from a value that all rows share."""
    array = numbers(values, name)
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise InputError(f"{name} must have shape {shape}, not {array.shape}") from None


def finite(values: Floats, rows: Ints, name: str, sizes: Ints | int = 1) -> None:
    """`sizes` says how many of the values each of the rows has."""
    if values.size and not -MAX_COORDINATE <= values.min() <= values.max() <= MAX_COORDINATE:
        rows = np.repeat(rows, sizes)
        refuse(np.isnan(values), rows, f"{name} is NaN")
        refuse(np.isinf(values), rows, f"{name} is infinite")
        refuse(np.abs(values) > MAX_COORDINATE, rows, f"{name} is beyond the limit of {MAX_COORDINATE:g}")


def lengths(values: Floats, rows: Ints, name: str) -> None:
    finite(values, rows, name)
    refuse(values < 0, rows, f"{name} is negative")
