"""The one form that every tabular file is read into."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from geocluster_core.errors import InputError
from geocluster_core.io.columns import EXPECTED, Position, listed, locate, printable
from geocluster_core.options import Edges

BATCH_ROWS = 1 << 16
LONGITUDE_LATITUDE = "EPSG:4326"


@dataclass
class Layer:
    """A file's rows, to be read once, and what the file declares about them."""

    schema: pa.Schema
    batches: Iterator[pa.RecordBatch]
    rows: int  # An estimate will do: it serves progress bars.
    geometry: str | None = None  # A column of WKB.
    crs: str | None = None
    edges: Edges | None = None
    key: str | None = None  # The column of ids, if none is named id.
    # Reads a column of WKB apart from the batches. It may give nothing if the file declares that all are points.
    preview: Callable[[str], Iterable[pa.Array]] = lambda _: ()
    # What a column of text stands for, in a file that is streamed as text.
    typed: Callable[[pa.Array], pa.Array] | None = None

    @classmethod
    def of(cls, table: pa.Table, geometry: str | None = None, crs: str | None = None) -> Layer:
        batches = table.to_batches(BATCH_ROWS)
        return cls(table.schema, iter(batches), len(table), geometry, crs, preview=lambda name: table[name].chunks)

    def read(self) -> pa.Table:
        return pa.Table.from_batches(self.batches, self.schema)

    def position(self, columns: str | None, geographic: bool) -> Position:
        """The columns that the user chose, else the declared geometry, else those with telling names."""
        if self.geometry and not columns:
            return Position((self.geometry,))
        if position := locate(self.schema.names, columns, geographic):
            return position
        raise InputError(
            f"found no columns named {EXPECTED}: choose among {listed(self.schema.names)} with the `columns` option"
        )


@contextmanager
def reading(path: Path, format: str, *failures: type[Exception]) -> Iterator[None]:
    """Report a library's `failures` as faults of the file, without giving away where it is kept."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except UnicodeError as error:
        raise InputError(
            f"the {format} file's text cannot be decoded: save it as UTF-8, or for text tables and Shapefiles"
            ' name its encoding, such as `encoding="cp1252"` or `encoding="utf-16"`'
        ) from error
    except failures as error:
        cause = printable(str(error).replace(str(path.absolute()), path.name))
        raise InputError(f"cannot read the file as {format}: {cause:.300}") from error
