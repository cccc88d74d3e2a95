"""Which of an edited index's stored rows are alive, and the numbers that users know those by.

Users' rows count only the living. So they are the same however the shapes are divided among trees.
"""

from typing import NamedTuple, Self

import numpy as np

from geocluster_core.runtime.arrays import Flags, Ints
from geocluster_core.runtime.jit import kernel, signed, unsigned

WORD = 64
NO_BITS = np.empty(0, np.uint8)


class Living(NamedTuple):
    # A bit for each stored row.
    words: Ints
    # How many are alive before each word, and then in all.
    before: Ints

    @classmethod
    def of_words(cls, words: Ints) -> Self:
        before = np.zeros(len(words) + 1, np.int64)
        np.bitwise_count(words.view(np.uint64)).cumsum(out=before[1:])
        return cls(words, before)

    @property
    def bits(self) -> Ints:
        return self.words.view(np.uint8)

    def has(self, rows: Ints) -> Flags:
        return np.asarray(self.words[rows >> 6] >> (rows & 63) & 1 != 0)

    def flags(self, first: int, count: int) -> Flags:
        """For some rows that start at a word."""
        return flags_of(self.bits, first, count)

    def without(self, rows: Ints) -> Self:
        """The rows must be distinct and alive."""
        words = self.words.copy()
        np.subtract.at(words, rows >> 6, np.int64(1) << (rows & 63))
        return self.of_words(words)

    def followed_by(self, first: int, count: int) -> Self:
        """The rows before `first`, which starts a word, and then so many that are alive."""
        added = np.full(-(-count // WORD), -1)
        if count % WORD:
            added[-1] = ~(-1 << count % WORD)
        return self.of_words(np.concatenate([self.words[: first // WORD], added]))

    def stored(self, rows: Ints) -> Ints:
        """The inverse of `row_for_users`."""
        if len(rows) > len(self.words):
            return np.flatnonzero(self.flags(0, WORD * len(self.words)))[rows]
        words = self.before.searchsorted(rows, "right") - 1
        counts = np.unpackbits(self.words[words].view(np.uint8), bitorder="little").reshape(-1, WORD).cumsum(axis=1)
        return np.asarray(WORD * words + (counts > (rows - self.before[words])[:, None]).argmax(axis=1))


NONE_STORED = Living.of_words(np.empty(0, np.int64))


def flags_of(bits: Ints, first: int, count: int) -> Flags:
    """For some rows that start at a byte."""
    return np.unpackbits(bits[first // 8 :].view(np.uint8), count=count, bitorder="little").view(bool)


def words_of(flags: Flags) -> Ints:
    words = np.zeros(-(-len(flags) // WORD), np.int64)
    words.view(np.uint8)[: -(-len(flags) // 8)] = np.packbits(flags, bitorder="little")
    return words


@kernel
def is_set(bits: Ints, number: int) -> bool:
    """With no bits at all, every one is set."""
    return True if len(bits) == 0 else bits[unsigned(number >> 3)] >> (number & 7) & 1 != 0


@kernel
def ones_in(bits: int) -> int:
    bits -= bits >> 1 & 0x5555555555555555
    bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333)
    bits = (bits + (bits >> 4)) & 0x0F0F0F0F0F0F0F0F
    return signed(unsigned(bits) * unsigned(0x0101010101010101) >> unsigned(56))


@kernel
def row_for_users(living: Living, row: int) -> int:
    """A negative row, which is no match, stays."""
    if row < 0:
        return row
    word = unsigned(row >> 6)
    return signed(living.before[word]) + ones_in(living.words[word] & ~(-1 << (row & 63)))
