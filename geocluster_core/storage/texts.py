"""Sorted strings of bytes in two flat arrays, as in Arrow's large strings."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from geocluster_core.runtime.arrays import Ints
from geocluster_core.runtime.jit import compiled, kernel, signed


class Texts(NamedTuple):
    """Text i is `data[offsets[i]:offsets[i + 1]]`."""

    data: Ints
    offsets: Ints

    @classmethod
    def of(cls, texts: Sequence[bytes]) -> Self:
        offsets = np.zeros(len(texts) + 1, np.int64)
        np.fromiter(map(len, texts), np.int64, len(texts)).cumsum(out=offsets[1:])
        return cls(np.frombuffer(bytearray().join(texts), np.uint8), offsets)

    @property
    def size(self) -> int:
        return len(self.offsets) - 1

    def at(self, places: Ints) -> list[memoryview]:
        data, ends = self.data.data, (self.offsets[places].tolist(), self.offsets[1:][places].tolist())
        return [data[start:stop] for start, stop in zip(*ends, strict=True)]

    def places_of(self, wanted: Sequence[bytes]) -> Ints:
        """Where each wanted text is, or -1."""
        return _search(self, Texts.of(wanted)) if self.size else np.full(len(wanted), -1)


@kernel
def _order(first: Ints, second: Ints) -> int:
    for at in range(min(len(first), len(second))):
        if first[at] != second[at]:
            return signed(first[at]) - signed(second[at])
    return len(first) - len(second)


@compiled
def _search(known: Texts, wanted: Texts) -> Ints:
    places = np.empty(len(wanted.offsets) - 1, np.int64)
    for number in range(len(places)):
        text = wanted.data[wanted.offsets[number] : wanted.offsets[number + 1]]
        low, high, places[number] = 0, len(known.offsets) - 1, -1
        while low < high:
            middle = (low + high) // 2
            order = _order(known.data[known.offsets[middle] : known.offsets[middle + 1]], text)
            if order == 0:
                places[number] = middle
                break
            low, high = (middle + 1, high) if order < 0 else (low, middle)
    return places
