"""From `where`, `match` and `exclude` to the labels that a walk sieves pieces by."""

import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import numpy as np

from geocluster_core.arrays import Flags, Ints
from geocluster_core.catalog import Catalog, as_key
from geocluster_core.errors import InputError
from geocluster_core.options import plain
from geocluster_core.search.batch import NO_MATCH, OPEN_SIEVE, Sieve, sieve_of

ORDERINGS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
# Each remembered filter holds up to eight bytes for each piece.
REMEMBERED = 8


class Coded(NamedTuple):
    """A property's distinct values, and the place among them of each row's."""

    values: list[Any]
    codes: Ints


class Labelling(NamedTuple):
    sieve: Sieve
    # The label of each combination of the matched properties' values. One more label has no pieces.
    labels: dict[tuple[Hashable, ...], int]


class Filters:
    def __init__(self, catalog: Catalog, piece_rows: Ints) -> None:
        # The caches hold no reference back to this object, so an index is freed as soon as it is dropped.
        coded = lru_cache(maxsize=None)(lambda name: _coded(catalog, name))
        self._labelling = lru_cache(maxsize=REMEMBERED)(
            lambda where, names: _labelling(coded, catalog.count, piece_rows, msgspec.json.decode(where), names)
        )
        self._catalog = catalog

    def sieve(self, count: int, where: Mapping[str, Any] | None, match: Any, exclude: Any) -> Sieve:
        """The sieve for `count` points."""
        sieve = OPEN_SIEVE
        if match is not None and not isinstance(match, Mapping):
            raise InputError('match must map each property to one value for each point, as in {"kind": ["road"]}')
        if where or match:
            names = tuple(match or ())
            sieve, labels = self._labelling(msgspec.json.encode(where or {}, order="sorted"), names)
            if match:
                columns = (map(as_key, _per_point(match[name], count, f"match[{name!r}]")) for name in names)
                wanted = [labels.get(values, len(labels)) for values in zip(*columns, strict=True)]
                sieve = sieve._replace(wanted=np.array(wanted, np.int32))
        if exclude is not None:
            rows = self._catalog.rows_by_id
            skipped = [rows.get(as_key(id_), NO_MATCH) for id_ in _per_point(exclude, count, "exclude")]  # type: ignore[call-overload]
            sieve = sieve._replace(skipped=np.array(skipped, np.int32))
        return sieve


def _per_point(values: Any, count: int, name: str) -> Sequence[Any]:
    try:
        listed = msgspec.to_builtins(list(values) if isinstance(values, range) else values, enc_hook=plain)
    except TypeError as error:
        raise InputError(f"{name}: {error}") from None
    if not isinstance(listed, list | tuple) or len(listed) != count:
        raise InputError(f"{name} must be a list with one value for each of the {count} points")
    return listed


def _coded(catalog: Catalog, name: str) -> Coded:
    if name not in catalog.columns:
        raise InputError(f"unknown property {name!r}; the index has: {', '.join(catalog.columns) or 'none'}")
    column, places = catalog.columns[name][:-1], dict[Hashable, int]()
    codes = np.array([places.setdefault(as_key(value), len(places)) for value in column])
    return Coded(list(column[np.unique(codes, return_index=True)[1]]), codes)


def _labelling(
    coded: Callable[[str], Coded], count: int, piece_rows: Ints, where: Mapping[str, Any], names: Sequence[str]
) -> Labelling:
    passes = np.ones(count, dtype=bool)
    for name, condition in where.items():
        passes &= _satisfy(coded(name).values, condition, name)[coded(name).codes]
    by_row, firsts = np.zeros(count, np.int64), np.zeros(1, np.int64)
    for name in names:
        _, firsts, by_row = np.unique(by_row * count + coded(name).codes, return_index=True, return_inverse=True)
    keys = (tuple(as_key(coded(name).values[coded(name).codes[row]]) for name in names) for row in firsts)

    labels = np.where(passes, by_row, NO_MATCH).astype(np.int32)[piece_rows]
    sieve = sieve_of(labels, len(firsts) + 1)
    return Labelling(sieve, {key: label for label, key in enumerate(keys)})


def _satisfy(values: Sequence[Any], condition: Any, name: str) -> Flags:
    """Which values meet a condition: a value, a list of values, or a dict of comparisons."""
    if not isinstance(condition, dict):
        allowed = set(map(as_key, condition if isinstance(condition, list) else [condition]))
        return np.array([as_key(value) in allowed for value in values])
    passes = np.ones(len(values), dtype=bool)
    for test, bound in condition.items():
        if test in ("eq", "ne"):
            passes &= _satisfy(values, bound, name) == (test == "eq")
        elif test not in ORDERINGS:
            raise InputError(f"where[{name!r}]: unknown comparison {test!r}; use eq, ne, {', '.join(ORDERINGS)}")
        elif type(bound) not in (int, float, str):
            raise InputError(f"where[{name!r}]: {test} needs a number or a string, not {bound!r}")
        else:
            alike = (str,) if isinstance(bound, str) else (int, float)
            passes &= [type(value) in alike and ORDERINGS[test](value, bound) for value in values]
    return passes
