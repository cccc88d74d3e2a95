"""Numbers for the ids that edits have put, so that merging layers moves integers and looks nothing up."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from geocluster_core.runtime.arrays import Ints, objects
from geocluster_core.runtime.integer_table import ABSENT, IntegerTable
from geocluster_core.shapes.labels import Id
from geocluster_core.storage.labels import NO_ROW

# The number of None, and of any id that has none.
NOBODY = ABSENT


def _fits_64_bits(id_: Id | None) -> bool:
    return type(id_) is int and -(2**63) <= id_ < 2**63


class Roster:
    """It only grows, and says nothing of what is alive. So every revision of an index, on any branch, can share it."""

    def __init__(self) -> None:
        # A dict takes several cache misses for each id, so integers have a table that takes one.
        self._integers, self._others = IntegerTable(), dict[Id | None, int]()
        self._ids, self._count, self._lock = np.empty(1, object), 1, threading.Lock()

    def __len__(self) -> int:
        return self._count

    @property
    def has_text(self) -> bool:
        """Or else an integer past 64 bits."""
        return bool(self._others)

    def find(self, ids: Sequence[Id | None]) -> Ints:
        with self._lock:
            return self._find(ids)

    def enrol(self, ids: Sequence[Id | None]) -> Ints:
        """As `find`, after numbering the ids that are new. But for None, they are distinct."""
        with self._lock:
            if (numbers := self._find(ids)).all():
                return numbers
            places = [at for at in np.flatnonzero(numbers == NOBODY).tolist() if ids[at] is not None]
            new, first, stop = objects([ids[at] for at in places]), self._count, self._count + len(places)
            if stop > len(self._ids):
                self._ids = np.concatenate([self._ids, np.empty(stop, object)])
            self._ids[first:stop], numbers[places], self._count = new, (given := np.arange(first, stop)), stop
            fits = np.fromiter(map(_fits_64_bits, new), bool, len(new))
            self._integers.add(new[fits].astype(np.int64), given[fits])
            self._others.update(zip(new[~fits].tolist(), given[~fits].tolist(), strict=True))
            return numbers

    def _find(self, ids: Sequence[Id | None]) -> Ints:
        if int not in (types := set(map(type, ids))):
            return np.fromiter(map(self._others.get, ids, repeat(NOBODY)), np.int64, len(ids))
        if len(types) == 1:
            with suppress(OverflowError):
                return self._integers.find(np.fromiter(ids, np.int64, len(ids)))
        given, fits = objects(ids), np.fromiter(map(_fits_64_bits, ids), bool, len(ids))
        numbers = np.empty(len(ids), np.int64)
        numbers[fits] = self._integers.find(given[fits].astype(np.int64))
        numbers[~fits] = [self._others.get(id_, NOBODY) for id_ in given[~fits]]
        return numbers

    def ids_of(self, numbers: Ints) -> NDArray[Any]:
        return self._ids.take(numbers)


class EnrolledIds(NamedTuple):
    """The ids of a layer's rows."""

    roster: Roster
    numbers: Ints

    def at(self, rows: Ints) -> NDArray[Any]:
        return self.roster.ids_of(self.numbers[rows])

    @property
    def has_text(self) -> bool:
        return self.roster.has_text

    def lacking(self, rows: Ints) -> Ints:
        """Those of some rows that have no id."""
        return rows.compress(self.numbers[rows] == NOBODY)


class Register(NamedTuple):
    """In one revision: the stored row of each enrolled id, or `NO_ROW`. The last entry is for later numbers."""

    roster: Roster
    rows: Ints

    @classmethod
    def empty(cls) -> Self:
        return cls(Roster(), np.full(1, NO_ROW, np.int32))

    def rows_of(self, numbers: Ints) -> Ints:
        return self.rows.take(numbers, mode="clip")

    def moved(self, gone: Ints, numbers: Ints, first: int) -> Self:
        """With no rows for the numbers that are `gone`, and with rows from `first` on for the others."""
        rows = np.empty(len(self.roster) + 1, np.int32)
        rows[: len(self.rows)], rows[len(self.rows) :] = self.rows, NO_ROW
        rows[gone] = NO_ROW
        rows[numbers] = np.arange(first, first + len(numbers), dtype=np.int32)
        rows[NOBODY] = NO_ROW
        return self._replace(rows=rows)
