"""CSV as people and spreadsheets save it: any usual separator, titles, blank rows, decimal commas."""

import csv
import functools
import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from geocluster_core.errors import InputError
from geocluster_core.io import cells
from geocluster_core.io.columns import EXPECTED, distinct, id_column, listed, locate
from geocluster_core.io.layer import Layer, reading
from geocluster_core.io.options import FileOptions, ReadOptions
from geocluster_core.io.scenes import is_headerless

SEPARATORS = ",;\t|"
UNNAMED = "column_"
HEAD_CHARACTERS = 1 << 16
BLOCK_BYTES = 1 << 20
# How many rows show which decimal mark a file has.
SAMPLE_ROWS = 10_000
# The start of a coordinate or of a geometry, which no column's name has.
VALUE = re.compile(r"[-+]?[.,]?\d|[\\{]|SRID=|[A-Z ]+\([\s(]*[-+.\d]+\s", re.IGNORECASE)


class Header(NamedTuple):
    separator: str
    lines_above: int
    names: list[str]
    position: tuple[str, ...]
    ends_the_file: bool


def has_no_header(path: Path, options: FileOptions) -> bool:
    """Whether the file is only rows of numbers, as a scanner writes."""
    return is_headerless(_head(path, options))


def stream_csv(path: Path, options: FileOptions, geographic: bool) -> Layer:
    """The file a block at a time. Every column is text, since no block can tell a column's type."""
    head = _head(path, options)
    header = _find_header(head, options, geographic)
    rows = path.stat().st_size * len(head.splitlines()) // len(head)
    blocks = (
        dict(zip(header.names, batch.columns, strict=True)) for batch in _batches(path, header, options, BLOCK_BYTES)
    )
    first = list(itertools.islice(blocks, 1))
    batches = (pa.record_batch(_with_decimal_points(block, header)) for block in itertools.chain(first, blocks))
    mark = _decimal_mark(first[0], header) if first else None
    typed = functools.partial(cells.typed, separator=header.separator, file_mark=mark)
    return Layer(_schema(header), batches, rows, typed=typed)


def read_csv(path: Path, options: ReadOptions, geographic: bool) -> Layer:
    """The whole file, with the columns that hold only numbers or only booleans typed as such."""
    header = _find_header(_head(path, options), options, geographic)
    longest_row = min(path.stat().st_size + BLOCK_BYTES, 64 * BLOCK_BYTES)
    table = pa.Table.from_batches(_batches(path, header, options, longest_row), _schema(header))
    ids = id_column(header.names, options.id_column)
    # A column of geometries may hold more text than one array can.
    written = {
        name: table[name] if (name,) == header.position else table[name].combine_chunks()
        for name in header.names
        if not (name.startswith(UNNAMED) and table[name].null_count == len(table))
    }
    columns, mark = _with_decimal_points(written, header), _decimal_mark(written, header)
    for name, column in columns.items():
        if name == ids:
            columns[name] = cells.as_ids(column)
        elif name not in header.position[:2]:
            columns[name] = cells.typed(column, header.separator, "." if name in header.position else mark)
    return Layer.of(pa.table(columns))


def _with_decimal_points(columns: dict[str, pa.Array], header: Header) -> dict[str, pa.Array]:
    if len(header.position) == 1:
        return columns
    return columns | cells.with_decimal_points({name: columns[name] for name in header.position}, header.separator)


def _decimal_mark(columns: dict[str, pa.Array], header: Header) -> str | None:
    """That of the coordinates, else that of the other columns. Between commas, "1,2" is more likely a list."""
    if any(column is not columns[name] for name, column in _with_decimal_points(columns, header).items()):
        return ","
    if header.separator == ",":
        return "."
    samples = {name: column[:SAMPLE_ROWS] for name, column in columns.items() if (name,) != header.position}
    coordinates = [samples[name] for name in header.position if name in samples]
    return cells.decimal_mark(coordinates) or cells.decimal_mark(samples.values())


def _head(path: Path, options: FileOptions) -> str:
    with reading(path, "csv", LookupError), path.open(encoding=options.encoding or "utf-8-sig") as file:
        head = file.read(HEAD_CHARACTERS)
        if "\0" in head.partition("\n")[0]:  # As in UTF-16.
            raise UnicodeError
    return head


def _find_header(head: str, options: FileOptions, geographic: bool) -> Header:
    """The last line before the data that names the position's columns. A title above it may name them too."""
    lines = io.StringIO(head).readlines()
    found: Header | InputError | None = None
    for number, line in enumerate(lines):
        splits = {
            separator: [cell.strip(' \t"') for cell in next(csv.reader([line], delimiter=separator))]
            for separator in SEPARATORS
        }
        if found and _is_data(splits, found):
            break
        ends_the_file = not line.endswith("\n") and len(head) < HEAD_CHARACTERS
        try:
            found = _as_header(splits, number, ends_the_file, options, geographic) or found
        except InputError as error:
            found = error
    if isinstance(found, InputError):
        raise found
    if found:
        return found
    if not head.strip():
        raise InputError("the csv file is empty")
    raise InputError(
        f"no line of the csv file names the columns {options.columns or EXPECTED}: add such a header, or"
        f" name the file's own with the `columns` option. The file starts {listed([lines[0].strip()])}"
    )


def _as_header(
    splits: dict[str, list[str]], number: int, ends_the_file: bool, options: FileOptions, geographic: bool
) -> Header | None:
    for separator, row in sorted(splits.items(), key=lambda split: -len(split[1])):
        if options.columns and options.columns.split(",")[0].casefold() not in map(str.casefold, row):
            continue
        if position := locate(row, options.columns, geographic):
            names = distinct(cell or f"{UNNAMED}{i + 1}" for i, cell in enumerate(row))
            return Header(separator, number, names, position.names, ends_the_file)
    return None


def _is_data(splits: dict[str, list[str]], above: Header | InputError) -> bool:
    """Whether a line has a value under the header above it, or anywhere if that header was at fault."""
    if isinstance(above, InputError):
        return any(VALUE.match(cell) for row in splits.values() for cell in row)
    row = splits[above.separator]
    if len(row) != len(above.names):
        return False
    under = [cell for name, cell in zip(above.names, row, strict=True) if name in above.position]
    return any(map(VALUE.match, under)) or (any(row) and not any(under) and any(map(VALUE.match, row)))


def _schema(header: Header) -> pa.Schema:
    return pa.schema(dict.fromkeys(header.names, pa.string()))


def _batches(path: Path, header: Header, options: FileOptions, block_bytes: int) -> Iterator[pa.RecordBatch]:
    """Rows that are not blank, with cells trimmed, and null for those that are empty or errors."""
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
            blank = functools.reduce(pc.and_, (column.is_null() for column in columns.values()))
            position = cells.without_missing_positions({name: columns[name] for name in header.position})
            columns = {
                name: position[name] if name in position else cells.without_errors(columns[name]) for name in columns
            }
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
            raise InputError(f"a quote is never closed, before {listed([last_cell[:60].decode(errors='replace')])}")


def _text(column: pa.Array) -> pa.Array:
    try:
        text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    except pa.ArrowInvalid as error:
        raise UnicodeError(error) from None
    return pc.if_else(pc.equal(text, ""), cells.NO_TEXT, text)
