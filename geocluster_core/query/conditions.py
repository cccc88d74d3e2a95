"""From a `where` to a test of each layer's rows."""

import operator
from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Any

import numpy as np

from geocluster_core.errors import InputError, LimitError
from geocluster_core.query.names import check_sort, is_property, root_of, tables_for
from geocluster_core.runtime.arrays import Flags, Ints
from geocluster_core.storage.contents import Contents
from geocluster_core.storage.labels import NO_ROW, Ids, PropertyTable
from geocluster_core.storage.lookup import rows_to_exclude, spells_an_integer
from geocluster_core.storage.times import start_of
from geocluster_core.storage.values import NO_CODE, Comparison

ORDERINGS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
ID, OR = "$id", "$or"
# How deep `$or` or comparisons may nest, and how many alternatives there may be. Each takes a pass over the rows.
MAX_DEPTH, MAX_ALTERNATIVES = 8, 1000

# From a layer's number to whether each of its rows passes.
type Test = Callable[[int], Flags]


class Where:
    """A checked filter, for one revision. A property that is named `$id` or `$or` takes the place of that form."""

    def __init__(self, contents: Contents, given: dict[str, Any]) -> None:
        self._contents, self._alternatives = contents, 0
        # The property that each name leads into. Revisions that agree on these agree on a layer's rows.
        self.roots: list[str] = []
        # Which row has an id depends on the revision too.
        self.names_ids = False
        self.passing = self._where(given, 0)

    def _joined(self, tests: Iterable[Test], all_must_pass: bool) -> Test:
        each, layers, join = list(tests), self._contents.layers, operator.iand if all_must_pass else operator.ior
        return lambda layer: reduce(join, (test(layer) for test in each), np.full(layers[layer].count, all_must_pass))

    def _where(self, given: dict[str, Any], depth: int) -> Test:
        return self._joined((self._entry(name, condition, depth) for name, condition in given.items()), True)

    def _entry(self, name: str, condition: Any, depth: int) -> Test:
        if name in (ID, OR) and not is_property(self._contents, name):
            self.names_ids |= name == ID
            return self._either(condition, depth) if name == OR else self._condition(_Ids(self._contents), condition)
        self.roots.append(root_of(self._contents, name))
        return self._condition(_Property(tables_for(self._contents, name), name), condition)

    def _either(self, alternatives: Any, depth: int) -> Test:
        if not (isinstance(alternatives, list) and all(isinstance(each, dict) for each in alternatives)):
            raise InputError(f'where: "$or" needs a list of filters, such as [{{"a": 1}}], not {alternatives!r:.60}')
        self._alternatives += len(alternatives)
        if depth == MAX_DEPTH or self._alternatives > MAX_ALTERNATIVES:
            raise LimitError(f'where: "$or" may nest {MAX_DEPTH} deep, with {MAX_ALTERNATIVES:,} alternatives in all')
        return self._joined((self._where(each, depth + 1) for each in alternatives), False)

    def _condition(self, subject: _Property | _Ids, condition: Any, depth: int = 0) -> Test:
        """A value, a list of values, or a dict of comparisons."""
        if not isinstance(condition, dict):
            return subject.among(_listed(condition))
        if depth == MAX_DEPTH:
            raise LimitError(f"where[{subject.name!r}]: comparisons may nest {MAX_DEPTH} deep")
        return self._joined((self._comparison(subject, *pair, depth) for pair in condition.items()), True)

    def _comparison(self, subject: _Property | _Ids, test: str, bound: Any, depth: int) -> Test:
        at = f"where[{subject.name!r}]"
        if test in ("eq", "ne"):
            equals = self._condition(subject, bound, depth + 1)
            return equals if test == "eq" else lambda layer: ~equals(layer)
        if test == "contains":
            if isinstance(bound, dict):
                raise InputError(f"{at}: contains needs a value or a list of values, not {bound!r:.60}")
            return subject.containing(_listed(bound))
        if test not in ORDERINGS:
            raise InputError(f"{at}: unknown comparison {test!r}; use eq, ne, {', '.join(ORDERINGS)}, contains")
        if type(bound) not in (int, float, str):
            raise InputError(f"{at}: {test} needs a number, a string or a time, not {bound!r}")
        return subject.compared(ORDERINGS[test], bound)


def _listed(values: Any) -> list[Any]:
    return values if isinstance(values, list) else [values]


class _Property:
    """Tests of a property's values, given its table in each layer."""

    def __init__(self, tables: list[PropertyTable], name: str) -> None:
        self._tables, self.name = tables, name

    def among(self, wanted: list[Any]) -> Test:
        check_sort(self._tables, self.name, wanted)

        def test(layer: int) -> Flags:
            table = self._tables[layer]
            codes, known = table.comparable(self.name), table.dictionary.codes_for(wanted)
            return np.isin(codes, known[known != NO_CODE].astype(codes.dtype))

        return test

    def compared(self, order: Comparison, bound: float | str) -> Test:
        tables = self._tables
        check_sort(tables, self.name, [bound], isinstance(bound, str) and start_of(bound) is not None)
        return lambda layer: tables[layer].dictionary.compare(tables[layer].comparable(self.name), order, bound)

    def containing(self, wanted: list[Any]) -> Test:
        held = {sort for table in self._tables for sort in table.sorts_in(self.name)}
        if held and "lists" not in held:
            raise InputError(
                f"where[{self.name!r}]: contains looks in lists, and it holds {' and '.join(sorted(held))}"
            )
        members = [table.members(self.name) for table in self._tables]
        is_wanted = _Property([each.table for each in members], self.name).among(wanted)
        return lambda layer: np.isin(self._tables[layer].codes(self.name), members[layer].lists[is_wanted(layer)])


class _Ids:
    """The same tests, of ids. Text may spell an integer, and None stands for a shape with no id."""

    name = ID

    def __init__(self, contents: Contents) -> None:
        self._contents = contents

    def among(self, wanted: list[Any]) -> Test:
        for value in wanted:
            if not (value is None or type(value) in (int, str) or (type(value) is float and value.is_integer())):
                raise InputError(f"where[{ID!r}]: an id is a string or an integer, not {value!r:.60}")
        rows = rows_to_exclude(self._contents, wanted)
        return partial(self._at, rows[rows != NO_ROW], None in wanted)

    def _at(self, rows: Ints, or_lacking: bool, number: int) -> Flags:
        layer = self._contents.layers[number]
        passes = np.zeros(layer.count, bool)
        passes[rows[(rows >= layer.first) & (rows < layer.stop)] - layer.first] = True
        if or_lacking:
            passes[layer.ids.lacking(np.arange(layer.count))] = True
        return passes

    def compared(self, order: Comparison, bound: float | str) -> Test:
        def test(number: int) -> Flags:
            layer = self._contents.layers[number]
            ids = layer.ids
            ids = ids if isinstance(ids, Ids) else Ids.of(layer.count, ids.at(np.arange(layer.count)).tolist())
            passes = ids.compare(order, bound)
            return passes | ids.compare(order, int(bound)) if spells_an_integer(bound) else passes

        return test

    def containing(self, wanted: list[Any]) -> Test:
        raise InputError(f"where[{ID!r}]: contains looks in lists, and an id is a string or an integer")
