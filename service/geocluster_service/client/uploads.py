"""The shapes of a build as the body of a request."""

from typing import Any, NamedTuple

import msgspec

from geocluster_core.errors import InputError
from geocluster_core.options import plain
from geocluster_core.sorts import are_geometries
from geocluster_service.client.edits import crs_name, is_shapes
from geocluster_service.client.geometries import as_parquet, geometry_records, own_crs


class Upload(NamedTuple):
    body: bytes
    # Those that were given, and those that the shapes carry.
    options: dict[str, Any]


def upload_of(shapes: Any, options: dict[str, Any]) -> Upload:
    """For anything but a file. None of the `options` is None."""
    if "crs" in options:
        options = options | {"crs": crs_name(options["crs"])}
    if is_shapes(shapes):
        from geocluster_service.client.records import as_records, stated_crs

        carried = {"edges": shapes.edges, "dimensions": None if len(shapes) else shapes.dimensions}
        return Upload(_as_json(as_records(shapes)), carried | options | {"crs": stated_crs(shapes, options.get("crs"))})
    if are_geometries(shapes):
        if file := as_parquet(shapes):
            return Upload(file, options | {"format": "parquet"})
        return Upload(_as_json(geometry_records(shapes)), {"crs": own_crs(shapes)} | options)
    if not isinstance(shapes, list | tuple | dict):
        sorts = "a path, a Shapes, shapely geometries, a list of records or GeoJSON"
        raise InputError(f"shapes must be {sorts}, not {type(shapes).__name__}")
    return Upload(_as_json(shapes), options)


def _as_json(shapes: Any) -> bytes:
    try:
        return msgspec.json.encode(shapes if isinstance(shapes, dict) else {"shapes": shapes}, enc_hook=plain)
    except TypeError as error:
        raise InputError(f"shapes: {error}") from None
