"""Which rows of one layer's properties meet a `where`."""

import operator
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from geocluster_core.errors import InputError
from geocluster_core.runtime.arrays import Flags, Ints
from geocluster_core.storage.labels import PropertyTable
from geocluster_core.storage.times import start_of
from geocluster_core.storage.values import NO_CODE, Values

ORDERINGS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}


def tests_in(name: str, condition: Any) -> Iterator[tuple[list[Any], bool]]:
    """Check a condition's form. Gives the values of each test, and whether they bound a time."""
    if not isinstance(condition, dict):
        yield condition if isinstance(condition, list) else [condition], False
        return
    for test, bound in condition.items():
        if test in ("eq", "ne"):
            yield from tests_in(name, bound)
        elif test not in ORDERINGS:
            raise InputError(f"where[{name!r}]: unknown comparison {test!r}; use eq, ne, {', '.join(ORDERINGS)}")
        elif type(bound) not in (int, float, str):
            raise InputError(f"where[{name!r}]: {test} needs a number, a string or a time, not {bound!r}")
        else:
            yield [bound], isinstance(bound, str) and start_of(bound) is not None


def passing(table: PropertyTable, count: int, where: Mapping[str, Any]) -> Flags:
    """The conditions' forms have been checked."""
    passes = np.ones(count, bool)
    for name, condition in where.items():
        passes &= _satisfy(table.dictionary, table.dictionary.comparable(table.codes(name)), condition)
    return passes


def _satisfy(values: Values, codes: Ints, condition: Any) -> Flags:
    """Which of a property's codes meet a condition: a value, a list of values, or a dict of comparisons."""
    if not isinstance(condition, dict):
        known = values.codes_for(condition if isinstance(condition, list) else [condition])
        return np.isin(codes, known[known != NO_CODE].astype(codes.dtype))
    passes = np.ones(len(codes), dtype=bool)
    for test, bound in condition.items():
        if test in ORDERINGS:
            passes &= values.compare(codes, ORDERINGS[test], bound)
        else:
            passes &= _satisfy(values, codes, bound) == (test == "eq")
    return passes
