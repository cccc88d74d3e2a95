"""Numbers for the ids that edits have put, so that merging layers moves integers and looks nothing up."""

import threading
from collections.abc import Sequence
from itertools import count, repeat
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from geocluster_core.runtime.arrays import Ints, objects
from geocluster_core.shapes.labels import Id
from geocluster_core.storage.labels import NO_ROW

# The number of None, and of any id that has none.
NOBODY = 0


class Roster:
    """It only grows, and says nothing of what is alive. So every revision of an index, on any branch, can share it."""

    def __init__(self) -> None:
        self._numbers: dict[Id | None, int] = {None: NOBODY}
        self._ids, self._lock = np.empty(1, object), threading.Lock()

    def __len__(self) -> int:
        return len(self._numbers)

    def find(self, ids: Sequence[Any]) -> Ints:
        return np.fromiter(map(self._numbers.get, ids, repeat(NOBODY)), np.int64, len(ids))

    def enrol(self, ids: Sequence[Id | None]) -> Ints:
        """As `find`, after numbering the ids that are new."""
        if (numbers := self.find(ids)).all():
            return numbers
        with self._lock:
            unknown = [ids[at] for at in np.flatnonzero(numbers == NOBODY).tolist()]
            new, first = [id_ for id_ in dict.fromkeys(unknown) if id_ not in self._numbers], len(self)
            if first + len(new) > len(self._ids):
                self._ids = np.concatenate([self._ids, np.empty(first + len(new), object)])
            self._ids[first : first + len(new)] = objects(new)
            self._numbers.update(zip(new, count(first), strict=False))
        numbers[numbers == NOBODY] = self.find(unknown)
        return numbers

    def ids_of(self, numbers: Ints) -> NDArray[Any]:
        return self._ids.take(numbers)


class EnrolledIds(NamedTuple):
    """The ids of a layer's rows."""

    roster: Roster
    numbers: Ints

    def at(self, rows: Ints) -> NDArray[Any]:
        return self.roster.ids_of(self.numbers[rows])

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
