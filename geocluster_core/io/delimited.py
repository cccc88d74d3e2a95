"""CSV as people and spreadsheets save it: any usual separator, titles, blank rows, decimal commas."""

import csv
import functools
import io
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from geocluster_core.errors import InputError
from geocluster_core.io.columns import EXPECTED, distinct, id_column, locate, may_hold
from geocluster_core.io.layer import Layer, reading
from geocluster_core.io.options import FileOptions, ReadOptions

SEPARATORS = ",;\t|"
UNNAMED = "column_"
HEAD_CHARACTERS = 1 << 16
BLOCK_BYTES = 1 << 20

# Cells become numbers only if that loses nothing, so that 007 and long serial numbers stay text.
INTEGER = r"0|-?[1-9]\d{0,14}"
DECIMAL = r"-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]\d\d?)?"
MISSING = pa.array(["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"])
NO_TEXT = pa.scalar(None, pa.string())


class Header(NamedTuple):
    separator: str
    lines_above: int
    names: list[str]
    position: tuple[str, ...]
    ends_the_file: bool


def stream_csv(path: Path, options: FileOptions, geographic: bool) -> Layer:
    """The file a block at a time. Every column is text, since no block can tell a column's type."""
    head = _head(path, options)
    header = _find_header(head, options, geographic)
    rows = path.stat().st_size * len(head.splitlines()) // len(head)
    return Layer(_schema(header), _batches(path, header, options, BLOCK_BYTES), rows)


def read_csv(path: Path, options: ReadOptions, geographic: bool) -> Layer:
    """The whole file, with the columns that hold only numbers or only booleans typed as such."""
    header = _find_header(_head(path, options), options, geographic)
    longest_row = min(path.stat().st_size + BLOCK_BYTES, 64 * BLOCK_BYTES)
    table = pa.Table.from_batches(_batches(path, header, options, longest_row), _schema(header))
    ids = id_column(header.names, options.id_column)
    columns = {
        name: table[name]
        for name in header.names
        if not (name.startswith(UNNAMED) and table[name].null_count == len(table))
    }
    for name, column in columns.items():
        if name == ids:
            columns[name] = column.cast(pa.int64()) if _all_match(column, INTEGER) else column
        elif name not in header.position[:2]:
            columns[name] = _typed(column.combine_chunks(), header.separator)
    return Layer.of(pa.table(columns))


def _head(path: Path, options: FileOptions) -> str:
    with reading(path, "csv", LookupError), path.open(encoding=options.encoding or "utf-8-sig") as file:
        return file.read(HEAD_CHARACTERS)


def _find_header(head: str, options: FileOptions, geographic: bool) -> Header:
    """The first line that, split by some separator, names the position's columns."""
    lines = io.StringIO(head).readlines()
    for number, line in enumerate(lines):
        splits = {separator: next(csv.reader([line], delimiter=separator)) for separator in SEPARATORS}
        for separator, cells in sorted(splits.items(), key=lambda split: -len(split[1])):
            cells = [cell.strip(' \t"') for cell in cells]
            if options.columns and options.columns.split(",")[0].casefold() not in map(str.casefold, cells):
                continue
            if position := locate(cells, options.columns, geographic):
                names = distinct(cell or f"{UNNAMED}{i + 1}" for i, cell in enumerate(cells))
                ends_the_file = not line.endswith("\n") and len(head) < HEAD_CHARACTERS
                return Header(separator, number, names, position.names, ends_the_file)
    if not head.strip():
        raise InputError("the csv file is empty")
    raise InputError(
        f"no line of the csv file names the columns {options.columns or EXPECTED}: add such a header, or"
        f" name the file's own with the `columns` option. The file starts {lines[0].strip()[:100]!r}"
    )


def _schema(header: Header) -> pa.Schema:
    return pa.schema(dict.fromkeys(header.names, pa.string()))


def _batches(path: Path, header: Header, options: FileOptions, block_bytes: int) -> Iterator[pa.RecordBatch]:
    """Rows that are not blank, with cells trimmed, empty cells null, and decimal points in coordinates."""
    if header.ends_the_file:
        return  # Arrow refuses a lone line with no end.
    last_cell = b""
    with reading(path, "csv", pa.ArrowException):
        for batch in pyarrow.csv.open_csv(
            path,
            pyarrow.csv.ReadOptions(
                skip_rows=header.lines_above,
                block_size=block_bytes,
                encoding=options.encoding or "utf8",
                use_threads=False,  # So that errors carry their line number.
            ),
            pyarrow.csv.ParseOptions(delimiter=header.separator, newlines_in_values=True, invalid_row_handler=_ragged),
            pyarrow.csv.ConvertOptions(default_column_type=pa.binary()),
        ):
            columns = dict(zip(header.names, map(_text, batch.columns), strict=True))
            if len(header.position) > 1:
                columns |= {n: _with_decimal_points(columns[n], header.separator) for n in header.position}
            blank = functools.reduce(pc.and_, (column.is_null() for column in columns.values()))
            yield pa.record_batch(columns).filter(pc.invert(blank))
            last_cell = batch.columns[-1][-1].as_py() if len(batch) else last_cell
    _refuse_open_quote(path, last_cell)


def _ragged(row: pyarrow.csv.InvalidRow) -> str:
    """A row with too few or too many cells is an error, unless they are all empty."""
    return "error" if row.text.strip(SEPARATORS + ' "') else "skip"


def _refuse_open_quote(path: Path, last_cell: bytes) -> None:
    """Arrow lets a quote that is never closed swallow the rest of the file into one cell."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 1024, 0))
        if b"\n" in last_cell and not file.read().rstrip(b"\0 \t\r\n").endswith(b'"'):
            raise InputError(f"a quote is never closed, before {last_cell[:60].decode(errors='replace')!r}")


def _text(column: pa.Array) -> pa.Array:
    try:
        text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    except pa.ArrowInvalid as error:
        raise UnicodeError(error) from None
    return pc.if_else(pc.equal(text, ""), NO_TEXT, text)


def _all_match(column: pa.Array, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(column, f"^({pattern})$")).as_py())


def _with_decimal_points(column: pa.Array, separator: str) -> pa.Array:
    """Turn decimal commas into points, unless the commas may separate thousands."""
    if not may_hold(column, ","):
        return column
    commas = column.filter(pc.match_substring(column, ","))
    if pc.any(pc.match_substring_regex(column, r"^[-+]?\d*\.\d+$")).as_py() or (
        separator != ";" and _all_match(commas, r"[-+]?[1-9]\d{0,2}(,\d{3})+")
    ):
        return column
    return pc.replace_substring_regex(column, r"^([-+]?\d*),(\d+([eE][-+]?\d+)?)$", r"\1.\2")


def _typed(column: pa.Array, separator: str) -> pa.Array:
    values = pc.if_else(pc.is_in(column, MISSING), NO_TEXT, column)
    if separator != ",":
        values = _with_decimal_points(values, separator)
    for pattern, kind in ((INTEGER, pa.int64()), (DECIMAL, pa.float64()), ("(?i)true|false", pa.bool_())):
        if _all_match(values, pattern):
            return values.cast(kind)
    return column
