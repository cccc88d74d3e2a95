"""Queries and answers as JSON. Many points are converted a piece at a time, as their answers are."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw
from msgspec.json import Decoder
from numpy.typing import NDArray

from geocluster_core.errors import InputError, LimitError
from geocluster_core.options import Edges, QueryOptions
from geocluster_core.results import IndexInfo, Matches
from geocluster_service.catalog import Served
from geocluster_service.http.parameters import (
    BYTE_ORDER_MARK,
    MAX_OPTION_BYTES,
    check_option_bytes,
    decoded,
    members,
    without_nan,
)
from geocluster_service.problems import RefusalError
from geocluster_service.queries.batcher import BATCH_RESULTS, Share
from geocluster_service.queries.body import LIMITS, MOMENT_FIELDS, Body, Moment, text_of
from geocluster_service.queries.json_shapes import JsonShapes
from geocluster_service.queries.json_text import column, column_in_pieces, object_in_pieces, to_json

PIECE_BYTES = 2**17

Exclude = list[str | int | list[str | int | None] | None]
Numbers = list[float | None]
Match = dict[str, list[str | int | float | bool | None]]


class Bulk(msgspec.Struct):
    """The members that grow with the points."""

    points: Raw = Raw()
    shapes: Raw = Raw()
    exclude: Raw = Raw()
    match: Raw = Raw()
    heading: Raw = Raw()
    radius: Raw = Raw()
    max_distance: Raw = Raw()


decode_bulk = Decoder(Bulk).decode
decode_rows = Decoder(list[Raw]).decode
decode_name = Decoder(str).decode
decode_options = Decoder(QueryOptions).decode
decode_moment = Decoder(Moment).decode
decode_edges = Decoder(Edges | None).decode
decode_per_point = {
    "exclude": Decoder(Exclude | None).decode,
    "match": Decoder(Match | None).decode,
    "heading": Decoder(float | Numbers | None).decode,
    **dict.fromkeys(LIMITS, Decoder(Numbers).decode),
}
UNCOMMON = frozenset([*decode_per_point, "shapes", "edges"])
decode_points: dict[int, Callable[[bytes], Sequence[Sequence[float]]]] = {
    2: Decoder(list[tuple[float, float]]).decode,
    3: Decoder(list[tuple[float, float, float]]).decode,
}


class JsonBody(Body):
    media_type = b"application/json"

    def open(self, body: bytes) -> None:
        body = body.removeprefix(BYTE_ORDER_MARK)
        try:
            given = bounded_members(body)
        except RefusalError:
            # A NaN among the points deserves the message that names its row.
            given = bounded_members(without_nan(body))
            if "shapes" in given:
                JsonShapes(given["shapes"], None, self.settings).records()
            if b"null" not in bytes(given.get("points", b"")):
                raise
        if "points" in given:
            self._text = bytes(given.pop("points"))
            self.count = max(self._text.count(b"[") - 1, 0)
        elif "shapes" in given:
            edges = decoded(decode_edges, given.pop("edges", b"null"), "edges")
            self.shapes = JsonShapes(given.pop("shapes"), edges, self.settings)
            self.count = self.shapes.count
        else:
            raise InputError('the body needs "points", such as [[1.5, 2.5]], or "shapes"')
        if "index" in given:
            self.index = decoded(decode_name, given.pop("index"), "index")
        if given and (moment := {name: given.pop(name) for name in MOMENT_FIELDS.intersection(given)}):
            moment = msgspec.to_builtins(self.moment or {}) | moment
            self.moment = decoded(decode_moment, msgspec.json.encode(moment), "bad option")
        if given:
            if not UNCOMMON.isdisjoint(given):
                self.per_point = _take_per_point(given)
            given = msgspec.to_builtins(self.options) | given
            self.options = decoded(decode_options, msgspec.json.encode(given), "bad option")
            if self.per_point:
                self.expect_limits(self.per_point)

    def points(self, info: IndexInfo) -> NDArray[np.float64]:
        dimensions, model, text = info.dimensions, "the index", self._text
        if (info.on_earth or self.options.crs) and text.count(b",", 0, text.find(b"]")) == 2:
            dimensions, model = 3, "the first point"
        if len(text) <= PIECE_BYTES:
            return to_array(text, dimensions, model, 0)
        arrays, row = [], 0
        for piece in pieces(text):
            arrays.append(to_array(piece, dimensions, model, row))
            row += len(arrays[-1])
        return np.concatenate(arrays)

    def values_of(self, name: str, given: Any) -> Any:
        if bytes(given).count(b",") > self.settings.max_results:
            raise LimitError(f"{name} has more than {self.settings.max_results:,} values (max_results)")
        return decoded(decode_per_point[name], given, name)

    def encode(self, served: Served, answer: Share) -> bytes | memoryview:
        result, points, columns = answer
        document = head_of(served, result)
        names = ("ids", "distances", *self.options.fields)
        if result.rows.size > BATCH_RESULTS:
            own = result[points]
            large = {name: column_in_pieces(own, name) for name in names}
            return text_of(object_in_pieces(document, large), self.settings)
        for name in names:
            if name not in columns:
                columns[name] = column(result, name)
            document[name] = columns[name][points]
        return to_json(document)


def _take_per_point(given: dict[str, Raw]) -> dict[str, Raw]:
    """Take out the members that are no options. A limit is an option unless it is a list."""
    if "shapes" in given:
        raise InputError('the body has both "points" and "shapes"')
    if "edges" in given:
        raise InputError('`edges` applies only to "shapes"')
    names = [name for name in decode_per_point if name in given]
    return {name: given.pop(name) for name in names if name not in LIMITS or memoryview(given[name])[0] == ord("[")}


def head_of(served: Served, result: Matches) -> dict[str, Any]:
    """The members of an answer that are not columns."""
    return {
        "index": served.name,
        "version": served.version.number,
        "revision": served.revision,
        "exact": result.exact,
        "unit": result.unit,
    }


def bounded_members(body: bytes) -> dict[str, Raw]:
    if len(body) > MAX_OPTION_BYTES:
        bulk = decoded(decode_bulk, body, "the body")
        check_option_bytes(len(body) - sum(map(len, msgspec.structs.astuple(bulk))))
    return members(body)


def pieces(text: bytes) -> Iterator[bytes]:
    """Cut a JSON array of flat arrays into shorter ones."""
    start, last = 0, text.rfind(b"[")
    opening = b""
    while 0 <= (end := text.find(b"]", start + PIECE_BYTES)) < last:
        yield b"%b%b]" % (opening, text[start : end + 1])
        start, opening = text.find(b",", end) + 1, b"["
    yield opening + text[start:]


def to_array(text: bytes, dimensions: int, model: str, first_row: int) -> NDArray[np.float64]:
    """`model` is what decided the dimensions."""
    try:
        rows = decode_points[dimensions](text)
    except msgspec.DecodeError as error:
        row, cause = first_fault(text, dimensions) or (0, error)
        reason = str(cause).partition(" - at ")[0].replace("`null`", "null, NaN or infinity")
        expected = f"{model} is {dimensions}D, so points is a list of lists of {dimensions} finite numbers"
        raise InputError(f"{expected} ({reason})", first_row + row, "point") from None
    return np.fromiter(chain.from_iterable(rows), np.float64, len(rows) * dimensions).reshape(-1, dimensions)


def first_fault(text: bytes, dimensions: int) -> tuple[int, Exception] | None:
    """The first bad point of a JSON array, and what is wrong with it. None if the text is no array at all."""
    with suppress(msgspec.DecodeError):
        for row, point in enumerate(decode_rows(text)):
            try:
                decode_points[dimensions](b"[%b]" % point)
            except msgspec.DecodeError as error:
                return row, error
    return None
