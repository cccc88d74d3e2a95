"""From kept sources to records. The numbers may come from a file, so none is trusted."""

import operator
from typing import Any

import numpy as np

from geocluster_core.errors import IndexFileError
from geocluster_core.runtime.arrays import Floats
from geocluster_core.shapes.checks import MAX_COORDINATE
from geocluster_core.shapes.sources import CODES, HEADER, TYPES, Sources

type Geometry = dict[str, Any]
PART_CODES = {CODES[name] for name in ("point", "segment", "polyline", "polygon", "mesh")}


def kept_records(sources: Sources, dimensions: int) -> list[Geometry | None]:
    """None for each row that is not kept."""
    records: list[Geometry | None] = [None] * len(sources)
    _require(bool((np.abs(sources.numbers.values) <= MAX_COORDINATE).all()))
    for row in np.flatnonzero(sources.types).tolist():
        name, layout = TYPES[sources.types[row]], sources.layouts.at(row).tolist()
        records[row] = _record(name, sources.numbers.at(row), layout, dimensions)
    return records


def _require(sound: bool) -> None:
    if not sound:
        raise IndexFileError("the index file's copy of a shape is damaged")


def _record(name: str, numbers: Floats, layout: list[int], dimensions: int) -> Geometry:
    _require(not layout or name in ("polygon", "mesh", "collection"))
    if name in ("box", "ellipse", "ball", "capsule", "cylinder", "rectangle"):
        return {"type": name} | _solid(name, numbers.tolist(), dimensions)
    _require(len(numbers) > 0 and len(numbers) % dimensions == 0)
    return _drawn(name, numbers.reshape(-1, dimensions).tolist(), layout)


def _solid(name: str, numbers: list[float], dimensions: int) -> Geometry:
    first, second, rest = numbers[:dimensions], numbers[dimensions : 2 * dimensions], numbers[2 * dimensions :]
    if name == "ball":
        _require(len(second) == 1 and second[0] >= 0)
        return {"center": first, "radius": second[0]}
    if name == "rectangle":
        _require(len(second) == dimensions and not rest and all(map(operator.le, first, second, strict=True)))
        return {"low": first, "high": second}
    if name in ("capsule", "cylinder"):
        _require(len(rest) == 1 and rest[0] >= 0)
        return {"a": first, "b": second, "radius": rest[0]}
    _require(len(second) == dimensions and min(second) >= 0 and len(rest) in (0, 1 if dimensions == 2 else 4))
    rotation = {"rotation": rest[0] if dimensions == 2 else rest} if rest else {}
    return {"center": first, "size" if name == "box" else "radii": second, **rotation}


def _drawn(name: str, points: list[list[float]], layout: list[int]) -> Geometry:
    if name == "collection":
        return {"type": name, "parts": _parts(points, layout)}
    if name == "polygon":
        _require(sum(layout) == len(points) and min(layout) >= 0)
        first = 0
        return {"type": name, "rings": [points[first : (first := first + size)] for size in layout]}
    if name == "mesh":
        _require(len(layout) % 3 == 0 and 0 <= min(layout, default=0) <= max(layout, default=0) < len(points))
        return {"type": name, "vertices": points, "faces": [layout[at : at + 3] for at in range(0, len(layout), 3)]}
    _require(not layout and len(points) == {"point": 1, "segment": 2, "triangle": 3}.get(name, len(points)))
    if name == "segment":
        return {"type": name, "a": points[0], "b": points[1]}
    return {"type": name, "at": points[0]} if name == "point" else {"type": name, "points": points}


def _parts(points: list[list[float]], layout: list[int]) -> list[Geometry]:
    parts, at, first = [], 0, 0
    while at < len(layout):
        _require(at + HEADER <= len(layout))
        (code, size, length), at = layout[at : at + HEADER], at + HEADER
        _require(code in PART_CODES and 0 < size <= len(points) - first and 0 <= length <= len(layout) - at)
        parts.append(_drawn(TYPES[code], points[first : first + size], layout[at : at + length]))
        at, first = at + length, first + size
    _require(first == len(points))
    return parts
