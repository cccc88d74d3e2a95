"""Bulk queries: a file of points or shapes in, and the same rows with their nearest shapes out."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, cast

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from geocluster_core.bulk.labels import Labels, columns_of, table_of
from geocluster_core.errors import InputError, LimitError
from geocluster_core.index import Index
from geocluster_core.io.arrow import match_table
from geocluster_core.io.columns import named
from geocluster_core.io.deviations import Scale, triangles_of, write_deviations
from geocluster_core.io.options import FileOptions
from geocluster_core.io.points import PointColumns, Queries, open_points
from geocluster_core.io.writers import WRITERS
from geocluster_core.options import QueryOptions
from geocluster_core.query.request import Request
from geocluster_core.results import DETAILS, Found, Within
from geocluster_core.runtime.arrays import Ints
from geocluster_core.runtime.files import replacing, sync_folder
from geocluster_core.shapes.shape_set import ShapeSet

# The most matches held at once, unless one point has more.
MAX_MATCHES = 1 << 18

# Called with the work done and an estimate of the whole.
type Tally = Callable[[int, int], None]


@dataclass(frozen=True, kw_only=True)
class BulkQuery:
    """What to ask of each point, and how to read and write the files."""

    options: QueryOptions = field(default_factory=QueryOptions)
    reading: FileOptions = field(default_factory=FileOptions)
    format: str | None = None
    output_format: str = "csv"
    # For each property, the column whose value a point's shapes must have.
    match: Mapping[str, str] = field(default_factory=dict)
    # The column with the id of the shape that each point leaves out.
    exclude: str | None = None
    # The columns with each point's heading, and with its own `radius` if the options have one, or `max_distance`.
    heading: str | None = None
    limits: str | None = None
    # As for `open_points`.
    as_shapes: bool = False
    # The distance at which the colours of a PLY file end. If None, the largest.
    color_limit: float | None = None
    # The modules that a process must import before it can load the index.
    families: str | None = None

    def __post_init__(self) -> None:
        options = self.options
        if self.output_format != "ply":
            if self.color_limit is not None:
                raise InputError("only a .ply output has colours to limit")
        elif self.has_ranks:
            raise InputError("a PLY file has one distance for each point: leave out `k`, `radius` and `contains`")
        elif not set(options.fields) <= set(DETAILS):
            raise InputError("a PLY file holds only numbers: leave properties and geometry out of `fields`")
        elif self.color_limit is not None and not 0 < self.color_limit < math.inf:
            raise InputError("the colour limit must be a positive number")

    @property
    def has_ranks(self) -> bool:
        return self.options.k > 1 or self.options.radius is not None


class Runner:
    """Runs a bulk query on one index, for any number of files."""

    def __init__(self, asked: BulkQuery, index: Index) -> None:
        self.asked, self.index = asked, index
        # That of the last PLY file written.
        self.scale: Scale | None = None

    def write(self, source: Path, file: BinaryIO, progress: Tally | None = None) -> int:
        """Stream the answers for the rows of `source` to `file`, and count the rows."""
        asked, crs = self.asked, cast("str | None", self.asked.options.crs)
        layer, columns = open_points(source, asked.format, asked.reading, crs, self.index.info, asked.as_shapes)
        done = 0

        def answers() -> Iterator[pa.Table]:
            nonlocal done
            for batch in chain(layer.batches, [layer.schema.empty_table()]):
                yield from self._answers(pa.table(batch), columns, done)
                done += len(batch)
                if progress:
                    progress(done, max(done, layer.rows))

        if asked.output_format == "ply":
            triangles = triangles_of(source, asked.format)
            self.scale = write_deviations(file, answers(), columns, triangles, asked.options.signed, asked.color_limit)
        else:
            WRITERS[asked.output_format](file, answers(), columns)
        return done

    def write_file(self, source: Path, target: Path, progress: Tally | None = None) -> int:
        """As `write`, to a file that appears only once it is complete."""
        if target.exists() and target.samefile(source):
            raise InputError(f"{target} is the input: write the answers to another file")
        target.parent.stat()  # Else the error would name the hidden draft.
        with replacing(target) as file:
            return self.write(source, file, progress)

    def write_member(self, source: Path, target: Path) -> int:
        """As `write_file`, for one file of many, so that errors name it."""
        try:
            return self.write_file(source, target)
        except InputError as error:
            raise type(error)(f"{source}: {error}") from None

    def write_folder(self, source: Path, target: Path, progress: Tally) -> int:
        """Answer a folder of Parquet files, one after another. Progress counts files."""
        points = 0
        with mirrored(source, target) as pairs:
            for done, pair in enumerate(pairs, start=1):
                points += self.write_member(*pair)
                progress(done, len(pairs))
        return points

    def _answers(self, table: pa.Table, columns: PointColumns, start: int) -> Iterator[pa.Table]:
        """Each row once for each of its matches. A row without a point, or without a match, stays."""
        queries, is_ply = columns.queries(table, start), self.asked.output_format == "ply"
        if is_ply and (columns.holds_shapes or isinstance(queries.asking, ShapeSet)):
            raise InputError("a PLY file shows points, and these queries are other shapes: write CSV or Parquet")
        present, request = queries.rows, self._request(table, queries, columns, start)
        if is_ply:
            table = table.select(list(columns.position.names))
        done = first = 0
        for result in self._results(request):
            answered, done = present[done : done + len(result)], done + len(result)
            stop = present[done] if done < len(present) else len(table)
            yield self._joined(table[first:stop], answered - first, match_table(result))
            first = stop

    def _results(self, request: Request) -> Iterator[Found | Within]:
        """Halve the request until the matches of each part fit in memory."""
        if len(request) <= 1:
            yield self.index.run(request)
            return
        if len(request) * request.plan.options.k <= MAX_MATCHES:
            with suppress(LimitError):
                yield self.index.run(request, MAX_MATCHES)
                return
        yield from self._results(request[: len(request) // 2])
        yield from self._results(request[len(request) // 2 :])

    def _request(self, table: pa.Table, queries: Queries, columns: PointColumns, start: int) -> Request:
        def cells(column: str, shapes_text: set[str] | None) -> list[Any]:
            return _values(table[named(table.column_names, column)].take(queries.rows), shapes_text)

        asked = self.asked
        match = {name: cells(column, self._property_texts[name]) for name, column in asked.match.items()}
        exclude = cells(asked.exclude, self._id_texts) if asked.exclude else None
        heading, limits = (
            columns.measures(table, [named(table.column_names, column)], start)[queries.rows, 0] if column else None
            for column in (asked.heading, asked.limits)
        )
        options = replace(asked.options, crs=columns.crs)
        try:
            return self.index.prepare(queries.asking, options, exclude, match or None, heading, limits)
        except InputError as error:
            # The index counts from the start of its batch.
            if error.row is not None and error.subject in ("point", "shape"):
                error.place(start + queries.rows[error.row], "row")
            elif queries.first_shape is not None and (asked.heading or options.signed or options.contains):
                error.place(start + queries.first_shape, "row")
            raise

    def _joined(self, table: pa.Table, present: Ints, matches: pa.Table) -> pa.Table:
        """The table beside the matches of its `present` rows, and beside nulls in the others."""
        rows = present[matches["point"].to_numpy()]
        if len(present) < len(table):
            rows = np.concatenate([rows, np.setdiff1d(np.arange(len(table)), present)])
            order = rows.argsort(kind="stable")
            rows, matches = rows[order], matches.take(pa.array(order, mask=order >= len(matches)))
        if len(rows) > len(table):
            table = table.take(rows)
        answers = matches.drop_columns(["point", "row"] if self.asked.has_ranks else ["point", "row", "rank"])
        ids, *labels = self._labels.at(matches["row"], "nearest")
        return table_of([*columns_of(table), ids, *columns_of(answers), *labels])

    @cached_property
    def _labels(self) -> Labels:
        return Labels(self.index, self.asked.options.fields, self.asked.options.text_ids)

    @cached_property
    def _id_texts(self) -> set[str] | None:
        return _texts(self.index.ids.tolist())

    @cached_property
    def _property_texts(self) -> dict[str, set[str] | None]:
        return {name: _texts(self.index.properties.get(name, ())) for name in self.asked.match}


def _texts(values: Iterable[Any]) -> set[str] | None:
    """The values that are text, or None if all of them are."""
    given = [value for value in values if value is not None]
    texts = [value for value in given if isinstance(value, str)]
    return set(texts) if len(texts) < len(given) else None


def _values(column: pa.ChunkedArray, shapes_text: set[str] | None) -> list[Any]:
    """Cells as the shapes have them. CSV cannot tell 7 from "7", so among numbers it is text only if a shape's is."""

    def value(text: str | None) -> Any:
        if text is not None and shapes_text is not None and text not in shapes_text:
            with suppress(msgspec.DecodeError):
                return msgspec.json.decode(text.lower(), type=int | float | bool)
        return text

    try:
        cells = column.cast(pa.string()).combine_chunks().dictionary_encode(null_encoding="encode")
    except pa.ArrowException:
        raise InputError(f"a column of {column.type} cannot be compared with ids or properties") from None
    distinct_values = np.array([value(text) for text in cells.dictionary.to_pylist()], object)
    return list(distinct_values[cells.indices.to_numpy()])


@contextmanager
def mirrored(source: Path, target: Path) -> Iterator[list[tuple[Path, Path]]]:
    """Pair each Parquet file under `source` with a draft of its answers, under the same name.

    The drafts become the new folder `target` if the block succeeds, and are deleted if not.
    """
    source, target = source.resolve(strict=True), target.resolve()
    root = source if source.is_dir() else source.parent
    files = sorted(root.rglob("[!._]*.parquet")) if source.is_dir() else [source]
    if not (files := [file for file in files if file.is_file()]):
        raise InputError(f"there are no .parquet files in {source}")
    if target.is_relative_to(source) or (target.exists() and any(target.iterdir())):
        raise InputError(f"{target} must be a new or empty folder, outside {source}")
    with TemporaryDirectory(prefix=f".{target.name}.", dir=target.parent, ignore_cleanup_errors=True) as scratch:
        draft = Path(scratch, "answers")
        pairs = [(file, draft / file.relative_to(root)) for file in files]
        for _, answers in pairs:
            answers.parent.mkdir(parents=True, exist_ok=True)
        yield pairs
        for unfinished in list(draft.rglob(".*.tmp")):  # Left by a worker that was killed.
            unfinished.unlink()
        draft.replace(target)
        sync_folder(target.parent)
