"""Shape records: JSON objects such as `{"type": "ball", "center": [0, 0], "radius": 1}`."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Annotated, Any, get_args

import msgspec

from geocluster_core.errors import InputError
from geocluster_core.options import plain
from geocluster_core.shapes import array_records, families

Position = Annotated[list[float], msgspec.Meta(min_length=2, max_length=3)]
A_PLANE = 'a planar crs, not degrees or Mercator; `crs="planar"` keeps the units of the coordinates'
Rotation = float | tuple[float, float, float, float] | None


class Record(msgspec.Struct, tag=str.lower, kw_only=True, forbid_unknown_fields=True, gc=False):
    id: str | int | None = None
    properties: dict[str, Any] | None = None

    def positions(self) -> Sequence[list[float]]:
        """Every list in the record that has one number for each dimension."""
        raise NotImplementedError

    def runs(self) -> Sequence[Sequence[list[float]]]:
        """The positions, in the lists that hold them. `parse` may leave such a list as an array of float64."""
        return (self.positions(),)


class Point(Record):
    at: Position

    def positions(self) -> Sequence[list[float]]:
        return [self.at]


class Segment(Record):
    a: Position
    b: Position

    def positions(self) -> Sequence[list[float]]:
        return [self.a, self.b]


class Capsule(Segment):
    radius: float


class Cylinder(Capsule):
    pass


class Polyline(Record):
    points: list[Position]

    def positions(self) -> Sequence[list[float]]:
        return self.points


class Convex(Polyline):
    pass


class Triangle(Polyline):
    points: Annotated[list[Position], msgspec.Meta(min_length=3, max_length=3)]


class Polygon(Record):
    rings: list[list[Position]]

    def positions(self) -> Sequence[list[float]]:
        return list(chain.from_iterable(self.rings))

    def runs(self) -> Sequence[Sequence[list[float]]]:
        return self.rings


class Box(Record):
    center: Position
    size: Position
    rotation: Rotation = None

    def positions(self) -> Sequence[list[float]]:
        return [self.center, self.size]


class Rectangle(Record):
    low: Position
    high: Position

    def positions(self) -> Sequence[list[float]]:
        return [self.low, self.high]


class Ellipse(Record):
    center: Position
    radii: Position
    rotation: Rotation = None

    def positions(self) -> Sequence[list[float]]:
        return [self.center, self.radii]


class Ball(Record):
    center: Position
    radius: float

    def positions(self) -> Sequence[list[float]]:
        return [self.center, self.center]


class Mesh(Record):
    vertices: list[Position]
    faces: list[tuple[int, int, int]]

    def positions(self) -> Sequence[list[float]]:
        return self.vertices


class Custom(Record):
    family: str
    parameters: list[float]

    def positions(self) -> Sequence[list[float]]:
        return [[0.0] * families.find(self.family).dimensions]


class Part(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """A record within a collection, which has no id or properties of its own."""


class PointPart(Part, tag="point"):
    at: Position


class SegmentPart(Part, tag="segment"):
    a: Position
    b: Position


class PolylinePart(Part, tag="polyline"):
    points: list[Position]


class PolygonPart(Part, tag="polygon"):
    rings: list[list[Position]]


class MeshPart(Part, tag="mesh"):
    vertices: list[Position]
    faces: list[tuple[int, int, int]]


AnyPart = PointPart | SegmentPart | PolylinePart | PolygonPart | MeshPart
RECORD_OF_PART: dict[type[Part], type[Record]] = {
    PointPart: Point,
    SegmentPart: Segment,
    PolylinePart: Polyline,
    PolygonPart: Polygon,
    MeshPart: Mesh,
}


class Collection(Record):
    parts: list[AnyPart]

    def members(self) -> list[Record]:
        """The parts, as records."""
        return [RECORD_OF_PART[type(part)](**msgspec.structs.asdict(part)) for part in self.parts]

    def positions(self) -> Sequence[list[float]]:
        return list(chain.from_iterable(self.runs()))

    def runs(self) -> Sequence[Sequence[list[float]]]:
        return [run for member in self.members() for run in member.runs()]


AnyRecord = (
    Custom
    | Point
    | Segment
    | Polyline
    | Polygon
    | Box
    | Rectangle
    | Ball
    | Ellipse
    | Capsule
    | Cylinder
    | Convex
    | Triangle
    | Mesh
    | Collection
)
DECODED = frozenset([*get_args(AnyRecord), type(None)])


class _Row(msgspec.Struct):
    """msgspec works out a struct's types once, but a bare union's at every call."""

    record: AnyRecord | None


class _Rows(msgspec.Struct):
    records: list[AnyRecord | None]


def parse(records: Iterable[Any]) -> list[Record | None]:
    """Check the fields of each record, unless msgspec has decoded it. None stands for a shape with no geometry."""
    try:
        given = list(records)
    except TypeError as error:
        raise InputError(f"the records must be a list: {error}") from None
    if DECODED.issuperset(map(type, given)):
        return given
    try:
        return list(msgspec.convert({"records": given}, _Rows).records)
    except msgspec.ValidationError, TypeError, OverflowError:
        return parse_each(given)


def parse_each(records: Sequence[Any]) -> list[Record | None]:
    """The slow way, which takes NumPy's values and types in capitals, and names the row at fault."""
    return [_parsed(record, row) for row, record in enumerate(records)]


def _parsed(record: Any, row: int) -> Record | None:
    try:
        rest, arrays = array_records.lifted(record)
        value = msgspec.to_builtins(rest, enc_hook=plain)
        parts = value.get("parts") if isinstance(value, dict) else None
        for each in (value, *(parts if isinstance(parts, list | tuple) else ())):
            if isinstance(each, dict) and isinstance(each.get("type"), str):
                each["type"] = each["type"].lower()
        parsed = msgspec.convert({"record": value}, _Row).record
    except (msgspec.ValidationError, TypeError, OverflowError) as error:
        raise InputError(str(error).replace(" - at `$.record`", "").replace(" - at `$.record.", " at `"), row) from None
    array_records.put_back(parsed, arrays)
    return parsed
