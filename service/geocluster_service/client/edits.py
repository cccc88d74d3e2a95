"""The arguments of `Index.edited` as the body of a request. The server checks all that JSON can carry to it."""

import math
import sys
from numbers import Integral, Real
from typing import Any

import msgspec

from geocluster_core.edit.arguments import listed_ids, listed_patches, listed_records
from geocluster_core.errors import InputError
from geocluster_core.options import as_builtins, plain

ARROW_TYPE = "application/vnd.apache.arrow.stream"
# The most that a server takes, which is over three centuries.
LONGEST_TTL = 1e10

_encode = msgspec.json.Encoder(enc_hook=plain).encode


def is_shapes(put: Any) -> bool:
    module = sys.modules.get("geocluster_core.shapes.shape_set")
    return module is not None and isinstance(put, module.ShapeSet)


def is_table(put: Any) -> bool:
    arrow = sys.modules.get("pyarrow")
    return arrow is not None and isinstance(put, arrow.Table | arrow.RecordBatch)


def checked_ttl(ttl: Any) -> float | None:
    if ttl is None:
        return None
    if not isinstance(seconds := as_builtins(ttl, "ttl"), int | float) or not seconds > 0:
        each = ", one for the whole edit" if isinstance(seconds, list | tuple) else ""
        raise InputError(f"ttl must be a positive number of seconds{each}")
    return float(min(seconds, LONGEST_TTL))


def crs_name(crs: Any) -> str | None:
    """For anything that pyproj takes as a code or can print."""
    return None if crs is None else f"EPSG:{crs}" if isinstance(crs, Integral) else str(crs)


def json_body(put: Any, delete: Any, patch: Any) -> bytes:
    """`put` is records or GeoJSON features."""
    records = listed_records(put)
    parts = {"put": _json_list(records, "row")}
    if b"null" in bytes(parts["put"]):
        _refuse_hidden_nan(records)
    parts["delete"] = _json_list(listed_ids(delete, "delete"), "delete")
    parts["patch"] = _json_list([{"id": id_, "properties": given} for id_, given in listed_patches(patch)], "patch")
    return _encode(parts)


def record_texts(records: list[Any]) -> list[bytes]:
    """The JSON of each."""
    _refuse_hidden_nan(records)
    return [bytes(_json_item(record, row, "row")) for row, record in enumerate(records)]


def arrow_body(table: Any) -> bytes:
    """A server takes only plain columns, so categories and views are spelled out."""
    import pyarrow as pa

    columns = [column.cast(_plain_type(column.type)) for column in table.columns]
    spelled, sink = pa.table(columns, table.schema.names), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, spelled.schema) as writer:
        writer.write_table(spelled)
    return bytes(sink.getvalue())


def _plain_type(kind: Any) -> Any:
    import pyarrow as pa

    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.large_string() if pa.types.is_string_view(kind) else kind


def _json_list(items: list[Any], subject: str) -> msgspec.Raw:
    try:
        return msgspec.Raw(_encode(items))
    except TypeError, ValueError, RecursionError:
        return msgspec.Raw(_encode([_json_item(item, place, subject) for place, item in enumerate(items)]))


def _json_item(item: Any, place: int, subject: str) -> msgspec.Raw:
    try:
        return msgspec.Raw(_encode(item))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(str(error), place, subject) from None


def _refuse_hidden_nan(records: list[Any]) -> None:
    """JSON has null for NaN and infinity, and in these members a server would take that for no value."""
    for row, record in enumerate(records):
        for name in ("id", "rotation") if isinstance(record, dict) else ():
            value = record.get(name)
            if isinstance(value, Real) and not isinstance(value, Integral) and not math.isfinite(value):
                raise InputError(f"the {name} is {'NaN' if math.isnan(value) else 'infinite'}", row)
