"""A hash table from 64-bit integers to positive numbers, which is asked about whole arrays."""

import numpy as np

from geocluster_core.runtime.arrays import Ints
from geocluster_core.runtime.duplicates import SALT, mix
from geocluster_core.runtime.jit import compiled, unsigned

ABSENT = 0
KEY, NUMBER = range(2)


class IntegerTable:
    """For one thread at a time."""

    def __init__(self) -> None:
        self._entries, self._count = np.zeros((16, 2), np.int64), 0

    def find(self, keys: Ints) -> Ints:
        """The number of each key, or `ABSENT`."""
        return _probe(self._entries, keys, np.zeros(len(keys), np.int64), SALT)

    def add(self, keys: Ints, numbers: Ints) -> None:
        """The keys are distinct and new."""
        self._count += len(keys)
        if 3 * self._count > 2 * len(self._entries):
            old = self._entries[self._entries[:, NUMBER] != ABSENT]
            self._entries = np.zeros((2 << self._count.bit_length(), 2), np.int64)
            keys, numbers = np.append(old[:, KEY], keys), np.append(old[:, NUMBER], numbers)
        _probe(self._entries, keys, numbers, SALT)


@compiled
def _probe(entries: Ints, keys: Ints, numbers: Ints, salt: int) -> Ints:
    """Store each number that is given, and fill in the others."""
    last = len(entries) - 1
    for turn, key in enumerate(keys):
        place = mix(mix(salt, key), 0) & last
        while entries[unsigned(place), NUMBER] != ABSENT and entries[unsigned(place), KEY] != key:
            place = (place + 1) & last
        if numbers[turn] != ABSENT:
            entries[unsigned(place), KEY], entries[unsigned(place), NUMBER] = key, numbers[turn]
        numbers[turn] = entries[unsigned(place), NUMBER]
    return numbers
