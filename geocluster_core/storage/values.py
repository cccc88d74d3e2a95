"""A dictionary of JSON values, by type and in order. A column holds *codes*, which are places in it.

Codes of one type order as their values do, so a filter looks up its own few values and then compares integers.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, count, repeat
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from geocluster_core.errors import IndexFileError
from geocluster_core.runtime.arrays import Flags, Floats, Ints, Named, objects, places_among
from geocluster_core.runtime.threads import shares
from geocluster_core.storage.soundness import between, require, typed
from geocluster_core.storage.texts import Texts
from geocluster_core.storage.times import TIME, instant_of, start_of

INTEGER, FRACTION, TEXT, INSTANT, DOCUMENT = range(5)
SECTION_OF_TYPE = {int: INTEGER, float: FRACTION, str: TEXT, complex: INSTANT}
# What a filter's value must be to match, by section, and for a document by the first character of its JSON.
SORTS = ("numbers", "numbers", "text", "times")
DOCUMENT_SORTS = {"t": "booleans", "f": "booleans", "[": "lists", "{": "objects", "n": None}
NO_CODE = -1
# Codes that are worked on at once, so that temporary arrays stay small.
BLOCK = 1 << 16

type Comparison = Callable[[Any, Any], bool]


def _sections(cells: NDArray[Any], times: bool) -> Ints:
    """The section of the dictionary that each value belongs in. `times` says whether text may be a time."""
    sections = np.fromiter(map(SECTION_OF_TYPE.get, map(type, cells), repeat(DOCUMENT)), np.int8, len(cells))
    integers, floats = np.flatnonzero(sections == INTEGER), np.flatnonzero(sections == FRACTION)
    numbers = cells[floats].astype(np.float64)
    sections[floats[np.isfinite(numbers) & (numbers == np.floor(numbers))]] = DOCUMENT
    sections[integers[(cells[integers] >= 2**63) | (cells[integers] < -(2**63))]] = DOCUMENT
    if times:
        texts = np.flatnonzero(sections == TEXT)
        sections[texts[np.fromiter(map(bool, map(TIME.fullmatch, cells[texts])), bool, len(texts))]] = DOCUMENT
    return sections


def _plainest(document: Any) -> Any:
    """The one form that stands for all that are equal to a document: 7 for 7.0, a time's instant, sorted keys."""
    if type(document) is str:
        return document if (instant := instant_of(document)) is None else instant
    return int(document) if type(document) is float else msgspec.to_builtins(document, order="sorted")


def sorts_of(value: Any) -> set[str]:
    """What a column must hold for a filter's value to match there."""
    if isinstance(value, str):
        return {"text"} if instant_of(value) is None else {"text", "times"}
    sort = DOCUMENT_SORTS.get(chr(msgspec.json.encode(value)[0]), "numbers")
    return {sort} if sort else set()


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _in_order(items: Sequence[Any]) -> tuple[list[Any], Ints]:
    """The distinct items, sorted, and the place of each item among them."""
    distinct = sorted(dict.fromkeys(items))
    places = dict(zip(distinct, count(), strict=False))
    return distinct, np.fromiter(map(places.__getitem__, items), np.int64, len(items))


def _without_repeats(column: Sequence[Any]) -> tuple[NDArray[Any], Ints | slice]:
    """Fewer values, and the place among them of each, where Python's equality tells apart all that JSON does."""
    types = set(map(type, column)) - {str, type(None)}
    if types not in (set(), {int}, {bool}):
        return objects(column), slice(len(column))
    places = defaultdict[Any, int](count().__next__)
    numbers = np.fromiter(map(places.__getitem__, column), np.int32, len(column))
    return objects(list(places)), numbers


@dataclass(frozen=True, eq=False)
class Values:
    """Codes run through the five sections in turn. One more, `missing`, is for a row that was given no value."""

    integers: Ints
    # Floats that are not whole.
    fractions: Floats
    texts: Texts
    # As `instant_of` gives them. No row has these codes: its time is a document that is the same as one.
    instants: NDArray[np.complex128]
    # All else, as JSON: null, booleans, lists, objects, times, whole floats and integers past 64 bits.
    documents: Texts
    # For each document, and last for `missing`, the code of the plainest form that is equal to it.
    same_as: Ints

    @classmethod
    def encode(cls, columns: Iterable[Sequence[Any]], times: bool = False) -> tuple[Self, list[Ints]]:
        """The dictionary of some columns' values, and the codes of each column."""
        reduced = list(map(_without_repeats, columns))
        cells = np.concatenate([*(cells for cells, _ in reduced), objects([None])])
        sections = _sections(cells, times)
        given = np.flatnonzero(sections == DOCUMENT)
        documents, of_given = _in_order(list(map(msgspec.json.encode, cells[given])))
        plainest = objects([_plainest(msgspec.json.decode(text)) for text in documents])
        cells, sections = np.concatenate([cells, plainest]), np.concatenate([sections, _sections(plainest, False)])

        integers, of_integers = np.unique(cells[sections == INTEGER].astype(np.int64), return_inverse=True)
        fractions, of_fractions = np.unique(cells[sections == FRACTION].astype(np.float64), return_inverse=True)
        instants, of_instants = np.unique(cells[sections == INSTANT].astype(complex), return_inverse=True)
        texts, of_texts = _in_order(cells[sections == TEXT].tolist())
        written, of_documents = _in_order(list(map(msgspec.json.encode, cells[sections == DOCUMENT])))
        values = cls(
            integers,
            fractions,
            Texts.of(list(map(str.encode, texts))),
            instants,
            Texts.of(written),
            np.empty(0, np.int64),
        )
        codes = np.empty(len(cells), np.min_scalar_type(values.missing))
        for section, places in enumerate((of_integers, of_fractions, of_texts, of_instants, of_documents)):
            codes[sections == section] = values.starts[section] + places
        # The last cell that was given is null, which `missing` is the same as.
        same_as = np.append(np.arange(values.starts[DOCUMENT], values.missing), codes[given[-1]]).astype(codes.dtype)
        same_as[codes[given] - values.starts[DOCUMENT]] = codes[len(cells) - len(plainest) + of_given]
        firsts = accumulate((len(cells) for cells, _ in reduced), initial=0)
        return replace(values, same_as=same_as), [
            codes[first:][places] for first, (_, places) in zip(firsts, reduced, strict=False)
        ]

    @classmethod
    def counting(cls, size: int) -> Self:
        """The dictionary in which each number under `size` is its own code."""
        return replace(cls.encode([])[0], integers=np.arange(size), same_as=np.array([size, size]))

    @cached_property
    def starts(self) -> list[int]:
        """The first code of each section, and then `missing`."""
        sizes = len(self.integers), len(self.fractions), self.texts.size, len(self.instants), self.documents.size
        return list(accumulate(sizes, initial=0))

    @property
    def missing(self) -> int:
        return self.starts[-1]

    def decode(self, codes: Ints) -> NDArray[Any]:
        """The value of each code, as it was given, and None for `missing`."""
        distinct, places = np.unique(codes, return_inverse=True)
        ends = distinct.searchsorted(self.starts).tolist()
        integers, fractions, texts, instants, documents = (
            distinct[ends[section] : ends[section + 1]].astype(np.int64) - self.starts[section] for section in range(5)
        )
        try:
            values = [
                *self.integers[integers].tolist(),
                *self.fractions[fractions].tolist(),
                *map(str, self.texts.at(texts), repeat("utf-8")),
                *[None] * len(instants),
                *map(msgspec.json.decode, self.documents.at(documents)),
                None,
            ]
        except (ValueError, RecursionError) as error:
            raise IndexFileError(f"the index's ids or properties are damaged: {error}") from None
        return objects(values)[places].reshape(codes.shape)

    def comparable(self, codes: Ints) -> Ints:
        """Codes that are equal wherever their values are. A missing value equals null."""
        same, first = codes.copy(), self.starts[DOCUMENT]
        for block in (same[share] for share in shares(len(same), BLOCK)):
            documents = np.flatnonzero(block >= first)
            block[documents] = self.same_as[block[documents] - first]
        return same

    def codes_for(self, wanted: Sequence[Any]) -> Ints:
        """The comparable code of each value, or `NO_CODE`."""
        cells, types = objects(wanted), set(map(type, wanted))
        # Ids are mostly of one plain type, and need no sorting into sections.
        if types == {int} or (types == {str} and not len(self.instants)):
            with suppress(OverflowError):
                return self._codes_in(SECTION_OF_TYPE[types.pop()], cells)
        sections = _sections(cells, times=bool(len(self.instants)))
        documents = sections == DOCUMENT
        cells[documents] = objects(list(map(_plainest, cells[documents])))
        sections[documents] = _sections(cells[documents], False)
        codes = np.empty(len(cells), np.int64)
        for section in np.unique(sections).tolist():
            codes[sections == section] = self._codes_in(section, cells[sections == section])
        return codes

    def _codes_in(self, section: int, cells: NDArray[Any]) -> Ints:
        places = self._places_in(section, cells)
        return np.where(places < 0, NO_CODE, self.starts[section] + places)

    def _places_in(self, section: int, cells: NDArray[Any]) -> Ints:
        if (numbers := self._numbers.get(section)) is not None:
            return places_among(numbers, cells.astype(numbers.dtype))
        texts, spelled = (self.texts, _utf8) if section == TEXT else (self.documents, msgspec.json.encode)
        return texts.places_of(list(map(spelled, cells)))

    def compare(self, codes: Ints, test: Comparison, bound: float | str) -> Flags:
        """Which comparable codes stand for a value of the bound's sort that passes, say, `operator.lt`."""
        passes, upward = np.zeros(len(codes), bool), test(1, 0)
        bounds: dict[int, Any] = {TEXT: bound} if isinstance(bound, str) else {INTEGER: bound, FRACTION: bound}
        if isinstance(bound, str) and (instant := start_of(bound)) is not None:
            bounds[INSTANT] = instant.real, instant.imag
        for section, limit in bounds.items():
            start, stop = self.starts[section : section + 2]
            turn = start + bisect_left(range(start, stop), True, key=lambda code: test(self.at(code), limit) == upward)
            low, high = (turn, stop) if upward else (start, turn)
            if low < high:
                passes |= (low <= codes) & (codes < high)
        if not isinstance(bound, str) and (long := [code for code, n in self._long_integers if test(n, bound)]):
            passes |= np.isin(codes, long)
        return passes

    def sorts_among(self, codes: Ints) -> set[str]:
        """The sorts of value that some comparable codes stand for."""
        present = np.zeros(self.missing + 1, bool)
        present[codes] = True
        *sections, documents, _ = np.split(present, self.starts[1:])
        openings = np.unique(self.documents.data[self.documents.offsets[:-1][documents]]).tolist()
        sorts = [sort for sort, section in zip(SORTS, sections, strict=True) if section.any()]
        return {*sorts, *filter(None, (DOCUMENT_SORTS.get(chr(opening), "numbers") for opening in openings))}

    @property
    def _numbers(self) -> dict[int, NDArray[Any]]:
        return {INTEGER: self.integers, FRACTION: self.fractions, INSTANT: self.instants}

    def at(self, code: int) -> Any:
        """A value in a form that orders as the codes of its section do."""
        if self.starts[INSTANT] <= code < self.starts[DOCUMENT]:
            instant = self.instants[code - self.starts[INSTANT]]
            return instant.real, instant.imag
        return self.decode(np.array([code]))[0]

    @cached_property
    def _long_integers(self) -> list[tuple[int, int]]:
        codes = np.arange(self.starts[DOCUMENT], self.missing)
        first_bytes = self.documents.data[self.documents.offsets[:-1]]
        codes = codes[(self.same_as[:-1] == codes) & (first_bytes >= ord("-")) & (first_bytes <= ord("9"))]
        return list(zip(codes.tolist(), self.decode(codes), strict=True))

    def arrays(self) -> Named:
        texts = {
            f"{name} {part}": getattr(getattr(self, name), part)
            for name in ("texts", "documents")
            for part in Texts._fields
        }
        numbers = {"integers": self.integers, "fractions": self.fractions, "instants": self.instants.view(np.float64)}
        return {**numbers, "same_as": self.same_as, **texts}

    @classmethod
    def from_arrays(cls, arrays: Named) -> Self:
        texts, documents = (_checked_texts(arrays, name, least) for name, least in (("texts", 0), ("documents", 1)))
        numbers = typed(arrays, "integers", np.int64), typed(arrays, "fractions", np.float64)
        instants = typed(arrays, "instants", np.float64)
        require(len(instants) % 2 == 0, "values")
        values = cls(*numbers, texts, instants.view(complex), documents, arrays["same_as"])
        require(values.holds(values.same_as, (documents.size + 1,)), "values")
        return values

    def holds(self, codes: Ints, shape: tuple[int, ...]) -> bool:
        """Whether an array from a file is of codes."""
        right_type = codes.dtype == np.min_scalar_type(self.missing)
        return right_type and codes.shape == shape and between(codes, 0, self.missing + 1)


def _checked_texts(arrays: Named, name: str, shortest: int) -> Texts:
    data, offsets = typed(arrays, f"{name} data", np.uint8), typed(arrays, f"{name} offsets", np.int64)
    require(len(offsets) and between(offsets, 0, len(data) + 1) and (np.diff(offsets) >= shortest).all(), "values")
    return Texts(data, offsets)
