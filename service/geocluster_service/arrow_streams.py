"""Opening an Arrow stream that anyone may have written."""

from itertools import islice
from struct import unpack_from
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from geocluster_core.errors import InputError, LimitError
from geocluster_service.problems import RefusalError

MEDIA_TYPE = b"application/vnd.apache.arrow.stream"


def open_table(body: bytes) -> pa.Table:
    try:
        if any(map(is_compressed, pa.ipc.MessageReader.open_stream(body))):
            raise RefusalError("unsupported_encoding", "send Arrow buffers uncompressed; Content-Encoding: gzip works")
        table = pa.ipc.open_stream(body).read_all()
        table.validate(full=True)
        names = table.column_names
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"the body is not an Arrow stream: {error}") from None
    if len(set(names)) < len(names):
        raise InputError("two columns have the same name")
    return table


def scalars(name: str, column: pa.ChunkedArray) -> list[Any]:
    """Only plain columns: in a dictionary or a view, a few bytes can stand for any amount of text."""
    kind = pa.types
    plain = (
        kind.is_integer,
        kind.is_floating,
        kind.is_boolean,
        kind.is_string,
        kind.is_large_string,
        kind.is_null,
        kind.is_timestamp,
        kind.is_date,
    )
    if not any(is_plain(column.type) for is_plain in plain):
        raise InputError(f"column {name!r} must hold plain strings, numbers, times or booleans, not {column.type}")
    try:
        values: list[Any] = (column.cast(pa.string()) if kind.is_temporal(column.type) else column).to_pylist()
    except pa.ArrowException as error:
        raise InputError(f"column {name!r}: {error}") from None
    return values


def scalars_or_lists(name: str, column: pa.ChunkedArray, most: int) -> list[Any]:
    """As `scalars`, or for a column of lists, a list for each row with `most` values in all."""
    if not (pa.types.is_list(column.type) or pa.types.is_large_list(column.type)):
        return scalars(name, column)
    sizes = pc.list_value_length(column).fill_null(0).to_pylist()
    if sum(sizes) > most:
        raise LimitError(f"{name} has more than {most:,} values (max_results)")
    values = iter(scalars(name, pc.list_flatten(column)))
    return [list(islice(values, size)) for size in sizes]


def numbers(name: str, column: pa.ChunkedArray) -> NDArray[np.float64]:
    """A null is NaN."""
    if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type) or pa.types.is_null(column.type)):
        raise InputError(f"column {name!r} must hold numbers, not {column.type}")
    return np.asarray(column.cast(pa.float64(), safe=False).to_numpy())


def is_compressed(message: pa.Message) -> bool:
    """Whether a batch's buffers are compressed. pyarrow does not say, and would inflate them without limit.

    The metadata is a FlatBuffer, already verified: Message.header, [DictionaryBatch.data,] .compression.
    """
    slots = {"record batch": (2, 3), "dictionary": (2, 1, 3)}.get(message.type)
    if slots is None:
        return False
    data = memoryview(message.metadata)
    table = unpack_from("<I", data)[0]
    for slot in slots:
        layout = table - unpack_from("<i", data, table)[0]
        entry = 4 + 2 * slot
        offset = unpack_from("<H", data, layout + entry)[0] if entry < unpack_from("<H", data, layout)[0] else 0
        if not offset:
            return False
        table += offset + unpack_from("<I", data, table + offset)[0]
    return True
