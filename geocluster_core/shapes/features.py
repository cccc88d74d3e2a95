"""GeoJSON features and geometries as shape records, so that an edit or a query may have either."""

from typing import Any

from geocluster_core.errors import InputError

RECORDS = {"Point": ("point", "at"), "LineString": ("polyline", "points"), "Polygon": ("polygon", "rings")}


def as_record(item: Any, row: int) -> Any:
    """What is not GeoJSON stays as it is. Without an id of its own, a feature has its property `id`, as in a file."""
    if isinstance(item, dict) and ("coordinates" in item or "geometries" in item):
        item = {"type": "Feature", "geometry": item}
    if not (isinstance(item, dict) and item.get("type") == "Feature"):
        return item
    geometry, properties, id_ = item.get("geometry"), item.get("properties"), item.get("id")
    if id_ is None and isinstance(properties, dict):
        id_ = properties.get("id")
    if item.get("crs") or (isinstance(geometry, dict) and geometry.get("crs")):
        raise InputError("a feature may not have its own CRS: give all of them one `crs`", row)
    parts = [] if geometry is None else _parts(geometry, row)
    shape = parts[0] if len(parts) == 1 else {"type": "collection", "parts": parts}
    return shape | {"id": int(id_) if isinstance(id_, float) and id_.is_integer() else id_, "properties": properties}


def _parts(geometry: Any, row: int) -> list[dict[str, Any]]:
    kind = geometry.get("type") if isinstance(geometry, dict) else None
    if kind == "GeometryCollection" and isinstance(members := geometry.get("geometries"), list | tuple):
        return [part for member in members for part in _parts(member, row)]
    single = kind.removeprefix("Multi") if isinstance(kind, str) else None
    if single not in RECORDS or not isinstance(coordinates := geometry.get("coordinates"), list | tuple):
        raise InputError(f"not a GeoJSON geometry: {geometry!r:.60}", row)
    name, member = RECORDS[single]
    return [
        {"type": name, member: each}
        for each in ([coordinates] if kind == single else coordinates)
        if each not in ([], ())
    ]
