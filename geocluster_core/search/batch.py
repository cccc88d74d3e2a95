"""What a search reads and writes for each point."""

from typing import NamedTuple

import numpy as np

from geocluster_core.arrays import Floats, Ints
from geocluster_core.jit import kernel

NO_MATCH = UNLIMITED = -1
# In a point's first row: no search has answered it yet; more shapes are in reach than there are columns.
UNANSWERED, OVERFLOW = -2, -3


class Batch(NamedTuple):
    points: Floats
    metric: int
    max_distance: float
    epsilon: float
    # How many clusters a search may scan, or `UNLIMITED`.
    probes: int
    # Outputs, shaped (points, k). `hits` are pieces. Until a point is done, its distances hold ranks.
    rows: Ints
    distances: Floats
    hits: Ints


class Sieve(NamedTuple):
    """Which pieces each point may match. Empty arrays mean no such restriction.

    A filter gives each piece a label, and a point matches only pieces with the label that it wants.
    """

    labels: Ints
    # The pieces with label `l` are `members[starts[l]:starts[l + 1]]`, in order.
    members: Ints
    starts: Ints
    # For each point: the label that it wants, and a row that it skips.
    wanted: Ints
    skipped: Ints


OPEN_SIEVE = Sieve._make([np.empty(0, np.int32)] * len(Sieve._fields))


def sieve_of(labels: Ints, count: int) -> Sieve:
    """From each piece's label, which is under `count`, or `NO_MATCH`."""
    members = np.flatnonzero(labels >= 0).astype(np.int32)
    members = members[labels[members].argsort(kind="stable")]
    starts = labels[members].searchsorted(np.arange(count + 1)).astype(np.int32)
    return OPEN_SIEVE._replace(labels=labels, members=members, starts=starts)


@kernel
def _label_wanted(sieve: Sieve, point: int) -> int:
    return int(sieve.wanted[point]) if len(sieve.wanted) else 0


@kernel
def skips(sieve: Sieve, point: int, row: int) -> bool:
    return len(sieve.skipped) > 0 and bool(row == sieve.skipped[point])


@kernel
def admits(sieve: Sieve, point: int, piece: int, rows: Ints) -> bool:
    if skips(sieve, point, rows[piece]):
        return False
    return len(sieve.labels) == 0 or bool(sieve.labels[piece] == _label_wanted(sieve, point))


@kernel
def admits_any(sieve: Sieve, point: int, start: int, stop: int) -> bool:
    """Whether a range of pieces holds the wanted label. This keeps a rare filter from walking everywhere."""
    label = _label_wanted(sieve, point)
    if len(sieve.labels) == 0 or (start < stop and sieve.labels[start] == label):
        return True
    low, high = int(sieve.starts[label]), int(sieve.starts[label + 1])
    while low < high:
        middle = (low + high) // 2
        if sieve.members[middle] < start:
            low = middle + 1
        elif sieve.members[middle] >= stop:
            high = middle
        else:
            return True
    return False
