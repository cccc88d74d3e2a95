"""Text as lines, words and numbers, a whole array at a time."""

import io
import re
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from geocluster_core.errors import InputError
from geocluster_core.io.scenes.dialects import NUMBER
from geocluster_core.runtime.arrays import Floats, Ints, spread, starts_of

BLOCK_CHARACTERS = 1 << 22
# Windows ends some text with a control-Z.
PADDING = " \t\r\n\f\v\0\x1a"


class Words(NamedTuple):
    """The words of some lines, end to end."""

    words: pa.Array
    starts: Ints
    sizes: Ints

    @classmethod
    def of(cls, lines: pa.Array, separator: str | None = None) -> Words:
        lists = pc.split_pattern(lines, separator) if separator else pc.ascii_split_whitespace(lines)
        words = pc.ascii_trim(lists.flatten(), PADDING + '"') if separator else lists.flatten()
        sizes = np.diff(lists.offsets.to_numpy()).astype(np.int64)
        return cls(words, starts_of(sizes), sizes)

    def firsts(self) -> pa.Array:
        return self.words.take(self.starts)

    def table(self, rows: Ints, skip: int = 0) -> Floats:
        """The numbers of some lines after their first `skip` words. Short lines are filled with NaN."""
        sizes = self.sizes[rows] - skip
        values = numbers(self.words.take(spread(self.starts[rows] + skip, sizes)))
        width = int(sizes.max(initial=0))
        if len(rows) * width > 8 * len(values):
            raise InputError(f"a vertex has {width:,} numbers, far more than the others")
        table = np.full((len(rows), width), np.nan)
        table[np.arange(width) < sizes[:, None]] = values
        return table


def as_text(file: IO[bytes], encoding: str | None = None) -> IO[str]:
    """Only names and comments go beyond ASCII, so bytes that cannot be decoded are no reason to refuse a file."""
    return io.TextIOWrapper(file, encoding or "utf-8-sig", errors="replace")


def blocks(file: IO[str]) -> Iterator[str]:
    """The text in pieces of whole lines."""
    while block := file.read(BLOCK_CHARACTERS):
        yield block + file.readline()


def lines_of(text: str) -> pa.Array:
    """The lines that are not blank, trimmed."""
    lines = pc.ascii_trim(pc.split_pattern(pa.array([text], pa.large_string()), "\n").flatten(), PADDING)
    return lines.filter(pc.not_equal(lines, ""))


def without_comments(text: str) -> str:
    return re.sub("#.*", "", text)


def numbers(words: pa.Array) -> Floats:
    try:
        return np.asarray(words.cast(pa.float64()).to_numpy(zero_copy_only=False))
    except pa.ArrowInvalid:
        others = words.filter(pc.invert(pc.match_substring_regex(words, f"^{NUMBER.pattern}$", ignore_case=True)))
        raise InputError(f"expected a number, and found {quoted(others[0].as_py() if len(others) else '')}") from None


def whole(values: Floats | Ints, subject: str) -> Ints:
    integers = values.astype(np.int64)
    if (wrong := integers != values).any():
        raise InputError(f"{subject} must be a whole number, not {values[wrong][0]}")
    return integers


def count_of(word: str, subject: str) -> int:
    """A count that a header gives."""
    if not re.fullmatch("[0-9]{1,18}", word):
        raise InputError(f"expected {subject}, and found {quoted(word)}")
    return int(word)


def quoted(word: str) -> str:
    """A word of the file, fit for a message."""
    if not word:
        return "nothing"
    return repr(word[:40]) if word.isprintable() and "\ufffd" not in word else "something that is not text"
