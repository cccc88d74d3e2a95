"""From `where` and `match` to the filter that a search applies to pieces.

What depends only on a layer is kept with the layer, so a new revision works out only what its edit added.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property, partial
from itertools import accumulate
from typing import Any, NamedTuple

import msgspec
import numpy as np

from geocluster_core.query.conditions import Where
from geocluster_core.query.names import check_sort, root_of, tables_for
from geocluster_core.runtime.arrays import Flags, Ints, numbered, places_among
from geocluster_core.runtime.cache import BoundedCache
from geocluster_core.search.batch import NO_MATCH
from geocluster_core.search.filter import NO_NUMBERS, PieceFilter, by_groups, by_rows
from geocluster_core.search.living import NO_BITS, flags_of, words_of
from geocluster_core.storage.contents import Contents, Load
from geocluster_core.storage.labels import PropertyTable
from geocluster_core.storage.layer import Layer, room_for_filters
from geocluster_core.storage.values import NO_CODE

# Dead branches are marked again, for the walk to skip, whenever this share of a layer's pieces has died.
UNMARKED_DEAD = 1 / 16
# What a property may be to say yes, and to say that a line is travelled against its direction, as OpenStreetMap does.
TRUE, BACKWARD = (1, "1", "yes", "true"), (-1, "-1", "reverse")


class Selection(NamedTuple):
    allowed: PieceFilter
    # For each matched property in turn: the keys that occur, in order. A group is a place among the last.
    keys: list[Ints]


class Filters:
    def __init__(self, contents: Contents) -> None:
        self._contents, self._layers = contents, contents.layers
        self._selections = BoundedCache[Selection](room_for_filters(contents.forest))

    def load_kernels(self) -> None:
        self._layers[0].table.dictionary.codes_for([None])
        by_groups(NO_NUMBERS, 0)

    def for_all(self, where: bytes | None) -> PieceFilter:
        """The filter of a `where`, which is JSON."""
        return self._living if where is None else self._selection(where, ()).allowed

    def flags(self, where: bytes | None) -> list[Flags]:
        """For each layer, whether each row is alive and passes."""
        if not len(bits := self.for_all(where).rows):
            return [np.ones(layer.count, bool) for layer in self._layers]
        return [flags_of(bits, layer.first, layer.count) for layer in self._layers]

    @cached_property
    def _living(self) -> PieceFilter:
        contents = self._contents
        if not contents.is_edited:
            return PieceFilter()
        slots = np.concatenate([NO_BITS, *map(self._living_slots, self._layers, contents.loads, strict=True)])
        return self._with_share(contents.living.bits, slots)

    def _living_slots(self, layer: Layer, load: Load) -> Ints:
        """Marks made for one revision serve any other that has no further rows alive."""
        stage = int((1 - load.pieces / max(layer.forest.pieces, 1)) / UNMARKED_DEAD)
        if not stage:
            return np.full(sum(-(-len(tree.branches) // 8) for tree in layer.forest.trees), 255, np.uint8)
        alive, marked = self._contents.living.bits[layer.first // 8 : layer.stop // 8], _kept(layer, stage, self._mark)
        return (self._mark(layer) if (alive & ~marked.rows).any() else marked).slots

    def _mark(self, layer: Layer) -> PieceFilter:
        return by_rows(layer.forest, self._contents.flags_in(layer), layer.first)

    def _with_share(self, rows: Ints, slots: Ints) -> PieceFilter:
        passes, stored = int(np.bitwise_count(rows.view(np.uint64)).sum()), sum(layer.count for layer in self._layers)
        return PieceFilter(rows, slots, passes / max(stored, 1))

    def _where(self, where: bytes) -> PieceFilter:
        test, each = Where(self._contents, msgspec.json.decode(where)), []
        for number, layer in enumerate(self._layers):
            of = partial(_passing, test, number)
            each.append(of(layer) if test.names_ids else _kept(layer, (where, *test.roots), of, 2 * len(where)))
        if not self._contents.is_edited:
            return each[0]
        rows, slots = np.concatenate([one.rows for one in each]), np.concatenate([one.slots for one in each])
        return self._with_share(rows & self._living.rows, slots & self._living.slots)

    def matching(self, where: bytes | None, match: Mapping[str, Sequence[Any]]) -> PieceFilter:
        """From the value of each property that each point must find."""
        allowed, occurring = self._selection(where, tuple(match))
        groups: Any = 0
        for keys, (name, wanted) in zip(occurring, match.items(), strict=True):
            column = self._column(name)
            codes = column.codes_for(wanted)
            groups = np.where(codes == NO_CODE, NO_MATCH, places_among(keys, column.key(groups, codes)))
            if (groups == NO_MATCH).all():
                check_sort(column.tables, name, wanted)
        # The group after the last is empty.
        return allowed._replace(wanted=np.where(groups == NO_MATCH, len(keys), groups).astype(np.int32))

    def groups(self, names: Sequence[str]) -> PieceFilter:
        """With a group for each combination of the properties' values, which no point wants yet."""
        return self._selection(None, tuple(names)).allowed

    def truthy(self, name: str) -> Ints:
        """A bit for each stored row, as in `PieceFilter.rows`: whether the property is true, 1, or such a word."""
        return self._among(name, TRUE)

    def backward(self, name: str) -> Ints:
        """As `truthy`, for the values that allow travel only against a line."""
        return self._among(name, BACKWARD)

    def _among(self, name: str, words: tuple[int | str, ...]) -> Ints:
        if known := self._selections.get((words, name)):
            return known.allowed.rows
        bits, root = [], root_of(self._contents, name)
        for layer, table in zip(self._layers, tables_for(self._contents, name), strict=True):
            bits.append(_kept(layer, (words, name, root), partial(_saying, table, name, words)).rows)
        joined = np.concatenate(bits)
        return self._selections.keep((words, name), Selection(PieceFilter(joined), []), joined.nbytes).allowed.rows

    def _selection(self, where: bytes | None, names: tuple[str, ...]) -> Selection:
        if known := self._selections.get((where, names)):
            return known
        made = self._grouped(where, names) if names else Selection(self._where(where or b"{}"), [])
        size = sum(getattr(part, "nbytes", 0) for part in (*made.allowed, *made.keys)) + len(where or b"")
        return self._selections.keep((where, names), made, size)

    def _grouped(self, where: bytes | None, names: Sequence[str]) -> Selection:
        """A group for each combination of the properties' values."""
        keys, groups = numbered(self._column(names[0]).codes())
        occurring = [keys]
        for column in map(self._column, names[1:]):
            keys, groups = numbered(column.key(groups, column.codes()))
            occurring.append(keys)
        if len(bits := self.for_all(where).rows):
            groups[~flags_of(bits, 0, len(groups))] = NO_MATCH
        return Selection(by_groups(groups[self._contents.forest.piece_rows()], len(keys) + 1), occurring)

    def _column(self, name: str) -> _Column:
        return _Column(self._layers, tables_for(self._contents, name), name)


class _Column:
    """A property through all the layers.

    Codes run through the layers' dictionaries in turn, and a value has its code in the first that knows it.
    """

    def __init__(self, layers: Sequence[Layer], tables: list[PropertyTable], name: str) -> None:
        self._layers, self.tables, self._name = layers, tables, name
        self._first_codes = list(accumulate((table.dictionary.missing + 1 for table in tables), initial=0))

    def codes_for(self, wanted: Sequence[Any]) -> Ints:
        codes = self.tables[0].dictionary.codes_for(wanted)
        for table, first in zip(self.tables[1:], self._first_codes[1:], strict=False):
            if len(unknown := np.flatnonzero(codes == NO_CODE)):
                found = table.dictionary.codes_for([wanted[at] for at in unknown.tolist()])
                codes[unknown] = np.where(found == NO_CODE, NO_CODE, first + found)
        return codes

    def codes(self) -> Ints:
        """For each stored row."""
        codes, (first, *later) = self.tables[0].comparable(self._name), self._layers
        if not later:
            return codes
        joined = np.zeros(later[-1].first + later[-1].count, np.int64)
        joined[: first.count] = codes
        for layer, table in zip(later, self.tables[1:], strict=True):
            own, places = numbered(table.codes(self._name))
            values = table.dictionary.decode(own).tolist()
            joined[layer.first : layer.first + layer.count] = self.codes_for(values)[places]
        return joined

    def key(self, groups: Ints, codes: Ints) -> Ints:
        """One number for a group so far and a code of this property. It is negative where the group is."""
        return np.asarray(np.int64(self._first_codes[-1]) * groups + codes)


def _passing(test: Where, number: int, layer: Layer) -> PieceFilter:
    return by_rows(layer.forest, test.passing(number), layer.first)


def _saying(table: PropertyTable, name: str, words: tuple[int | str, ...], _: Layer) -> PieceFilter:
    """Letter case is ignored, and true equals 1."""
    codes, places = numbered(table.codes(name))
    values = table.dictionary.decode(codes)
    passes = np.array([(value.lower() if type(value) is str else value) in words for value in values], bool)
    return PieceFilter(words_of(passes[places]).view(np.uint8))


def _kept(layer: Layer, key: Hashable, make: Callable[[Layer], PieceFilter], extra_bytes: int = 0) -> PieceFilter:
    if (known := layer.filters.get(key)) is not None:
        return known
    made = make(layer)
    return layer.filters.keep(key, made, made.rows.nbytes + made.slots.nbytes + extra_bytes)
