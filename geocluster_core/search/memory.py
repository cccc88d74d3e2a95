"""A thread's working memory, which each driver provides."""

from typing import NamedTuple

from geocluster_core.runtime.arrays import Floats, Ints
from geocluster_core.search.collect import Kept
from geocluster_core.search.tree import UNITS

# The room in `values` and in `ranges`.
VALUES, RANGES = 2 * UNITS, 80


class Memory(NamedTuple):
    """For a packet, `bounds` and `kept` have lanes."""

    # A stack of the slots still to visit, and a bound or cost for each.
    slots: Ints
    bounds: Floats
    # For a critic's hidden layers, and for the ranges that a sort has yet to do.
    values: Floats
    ranges: Ints
    # As many entries as `collect.room_for` says.
    kept: Kept
    # The hits of the point that this thread answered last, or `NO_MATCH`. If it is empty, walks start from nothing.
    seeds: Ints
    # Lanes that count from 0 where a shape's pieces may walk in packets, or else a lone 0.
    lanes: int
