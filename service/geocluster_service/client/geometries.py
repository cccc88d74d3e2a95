"""Shapely's geometries and GeoPandas' frames, in forms that travel. The library is not loaded for them."""

import sys
from contextlib import suppress
from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geocluster_core.errors import InputError
from geocluster_core.results import Record
from geocluster_core.shapes.features import as_record


def own_crs(given: Any) -> str | None:
    """That of a GeoSeries or a GeoDataFrame."""
    crs = getattr(given, "crs", None)
    return None if crs is None else str(crs.to_string())


def as_wkb(given: Any) -> list[bytes]:
    """None has no bytes."""
    return [cell or b"" for cell in sys.modules["shapely"].to_wkb(_as_array(given))]


def geometry_records(given: Any) -> list[Record]:
    """A GeoDataFrame's column `id` gives the ids, and its other columns the properties."""
    geometries = _as_array(given)
    rows: list[dict[str, Any]] = [{} for _ in geometries]
    if hasattr(given, "columns"):
        frame = _plain_frame(given)
        rows = frame.drop(columns=frame.geometry.name).to_dict("records") or rows
    name = next((name for name in ("id", "ID", "Id") if rows and name in rows[0]), "id")
    features = (
        {"type": "Feature", "geometry": _as_geojson(geometry), "id": _as_id(row.pop(name, None)), "properties": row}
        for geometry, row in zip(geometries, rows, strict=True)
    )
    return [as_record(feature, row) for row, feature in enumerate(features)]


def as_parquet(given: Any) -> bytes | None:
    """Far quicker than records. None for plain geometries, an empty frame, or one with a column of several types."""
    if hasattr(given, "crs") and len(given):
        import pyarrow as pa

        frame = _plain_frame(given if hasattr(given, "columns") else given.reset_index(drop=True).to_frame("geometry"))
        with suppress(pa.ArrowException, OverflowError):
            frame.to_parquet(file := BytesIO(), index=False)
            return file.getvalue()
    return None


def _plain_frame(frame: Any) -> Any:
    """As the library reads one: a named index is a column, and further geometries are WKT."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = (frame.reset_index(named) if named else frame).rename(columns=str)
    others = (name for name in frame.select_dtypes("geometry") if name != frame.geometry.name)
    return frame.assign(**{name: frame[name].to_wkt(rounding_precision=-1) for name in others})


def _as_array(given: Any) -> NDArray[np.object_]:
    shapely = sys.modules["shapely"]
    given = [given] if isinstance(given, shapely.Geometry) else getattr(given, "geometry", given)
    array = np.fromiter(given, object)
    for row in np.flatnonzero(~shapely.is_valid_input(array))[:1]:
        raise InputError("not a shapely geometry or None", row)
    return array


def _as_id(value: Any) -> Any:
    """Pandas has NaN for a missing one."""
    return None if isinstance(value, float) and np.isnan(value) else value


def _as_geojson(geometry: Any) -> dict[str, Any] | None:
    if geometry is None or geometry.is_empty:
        return None
    if geometry.geom_type == "GeometryCollection":
        return {"type": "GeometryCollection", "geometries": list(filter(None, map(_as_geojson, geometry.geoms)))}
    kind = "LineString" if geometry.geom_type == "LinearRing" else geometry.geom_type
    return {"type": kind, "coordinates": list(geometry.__geo_interface__["coordinates"])}
