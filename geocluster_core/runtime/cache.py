"""Remembering what was costly to work out, within a number of bytes."""

import random
import threading
from collections.abc import Hashable

# Roughly what Python's own objects add to an entry.
OVERHEAD = 2048


class BoundedCache[Value]:
    """Entries leave at random. So a rotation that is a little too long misses seldom, not every time."""

    def __init__(self, capacity: int) -> None:
        self._values: dict[Hashable, Value] = {}
        self._sizes: dict[Hashable, int] = {}
        self._room, self._lock, self._random = capacity, threading.Lock(), random.Random(0)
        self.get = self._values.get

    def keep(self, key: Hashable, value: Value, size: int) -> Value:
        """Add an entry, even one that is larger than the whole, and return its value."""
        with self._lock:
            if key not in self._values:
                self._room -= size + OVERHEAD
                while self._room < 0 and self._values:
                    dropped = self._random.choice(list(self._values))
                    del self._values[dropped]
                    self._room += self._sizes.pop(dropped)
                self._values[key], self._sizes[key] = value, size + OVERHEAD
        return value
